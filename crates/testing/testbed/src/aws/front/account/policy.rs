//! Evaluates an identity policy that only allows.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::object::{items, text};

/// One action on one resource, with the condition keys that AWS would supply.
#[derive(Clone, Debug, Default)]
pub(super) struct Need {
    pub action: String,
    pub resource: String,
    pub context: BTreeMap<String, String>,
}

pub(super) fn allows(policy: &Value, need: &Need) -> bool {
    items(&policy["Statement"]).iter().any(|statement| {
        let mut conditions = statement["Condition"].as_object().into_iter().flatten();
        statement["Effect"] == "Allow"
            && each(&statement["Action"]).any(|pattern| is_like(pattern, &need.action))
            && each(&statement["Resource"]).any(|pattern| is_like(pattern, &need.resource))
            && conditions.all(|(operator, keys)| holds(operator, keys, need))
    })
}

/// An operator that is not known here allows nothing.
fn holds(operator: &str, keys: &Value, need: &Need) -> bool {
    keys.as_object().into_iter().flatten().all(|(key, wanted)| {
        each(wanted).any(|wanted| match (operator, need.context.get(key)) {
            ("Null", value) => value.is_none().to_string() == wanted,
            ("StringEquals", Some(value)) => value == wanted,
            ("StringLike", Some(value)) => is_like(wanted, value),
            _ => false,
        })
    })
}

fn each(value: &Value) -> impl Iterator<Item = &str> {
    value
        .as_str()
        .into_iter()
        .chain(items(value).iter().map(text))
}

fn is_like(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    text.strip_prefix(start).is_some_and(|text| {
        (0..=text.len())
            .filter_map(|at| text.get(at..))
            .any(|end| is_like(rest, end))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_action_the_resource_and_every_condition_must_match() {
        let condition = json!({"StringEquals": {"fleet": ["shop"]}, "Null": {"cluster": "false"}});
        let statement = json!({"Effect": "Allow", "Action": ["a:Do"], "Resource": "arn:*:thing/*", "Condition": condition});
        let allowed = |action: &str, resource: &str, context: &[(&str, &str)]| {
            let context = context
                .iter()
                .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()))
                .collect();
            allows(
                &json!({"Statement": [statement]}),
                &Need {
                    action: action.into(),
                    resource: resource.into(),
                    context,
                },
            )
        };
        let both = [("fleet", "shop"), ("cluster", "")];
        assert!(allowed("a:Do", "arn:1:thing/x", &both));
        assert!(
            !allowed("a:Undo", "arn:1:thing/x", &both) && !allowed("a:Do", "arn:1:other/x", &both)
        );
        assert!(
            !allowed("a:Do", "arn:1:thing/x", &both[..1])
                && !allowed("a:Do", "arn:1:thing/x", &[("fleet", "x"), both[1]])
        );
    }
}
