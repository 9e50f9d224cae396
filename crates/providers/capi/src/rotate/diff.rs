//! What differs between two templates, without the values that may be secrets.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;
use similar::{DiffTag, TextDiff};

const HIDDEN: &str = "(not shown)";
/// Nothing at or below a key with one of these in its name is shown.
const SENSITIVE: [&str; 14] = [
    "pass",
    "pwd",
    "secret",
    "token",
    "credential",
    "auth",
    "key",
    "content",
    "command",
    "cmd",
    "userdata",
    "user_data",
    "dockerconfig",
    "cert",
];

/// One field that differs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FieldChange {
    /// Its path. Within text such as `templateOverride`, the key of the line follows.
    pub field: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

fn is_sensitive(path: &str) -> bool {
    let path = path.to_lowercase();
    SENSITIVE.iter().any(|word| path.contains(word))
}

/// A URL may hold a password or a signature, and a list of arguments anything.
fn shown(path: &str, value: &str) -> String {
    let is_one_word = !value.contains(char::is_whitespace);
    let url = value
        .split_once("://")
        .filter(|(scheme, _)| is_one_word && scheme.chars().all(char::is_alphanumeric));
    match url {
        _ if is_sensitive(path) => HIDDEN.to_owned(),
        Some((scheme, rest)) => {
            let (user, rest) = rest
                .rsplit_once('@')
                .map_or((String::new(), rest), |(_, text)| {
                    (format!("{HIDDEN}@"), text)
                });
            let is_cut = rest.contains('?');
            // What follows an `@` within a query is still the query.
            let rest = if value.find('?') < value.rfind('@') && value.contains('?') {
                ""
            } else {
                rest
            };
            let query = if is_cut {
                format!("?{HIDDEN}")
            } else {
                String::new()
            };
            format!(
                "{scheme}://{user}{}{query}",
                rest.split('?').next().unwrap_or_default()
            )
        }
        None if is_sensitive(value) && value.contains(['=', ':', ' ']) || value.contains("://") => {
            HIDDEN.to_owned()
        }
        None => value.to_owned(),
    }
}

/// The changes from one value to another.
pub(super) fn between(path: &str, from: &Value, to: &Value) -> Vec<FieldChange> {
    let is_text = |value: &Value| value.as_str().is_some_and(|text| text.contains('\n'));
    match (from, to) {
        _ if from == to => Vec::new(),
        // A list of pairs, as of arguments or variables.
        _ if !is_sensitive(path)
            && [from, to].iter().any(|side| {
                side.get("value").is_some() && side["name"].as_str().is_some_and(is_sensitive)
            }) =>
        {
            let spell = |value: &Value| (!value.is_null()).then(|| HIDDEN.to_owned());
            vec![FieldChange {
                field: path.to_owned(),
                from: spell(from),
                to: spell(to),
            }]
        }
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let keys = BTreeSet::from_iter(
                [from, to]
                    .into_iter()
                    .filter_map(Value::as_object)
                    .flat_map(|fields| fields.keys()),
            );
            let inner = Vec::from_iter(
                keys.into_iter()
                    .flat_map(|key| between(&format!("{path}.{key}"), &from[key], &to[key])),
            );
            // An empty map can be a switch, as `spotMarketOptions` is.
            let is_switched = inner.is_empty() && from.is_null() != to.is_null();
            let spell = |value: &Value| value.as_object().map(|_| "{}".to_owned());
            if is_switched {
                vec![FieldChange {
                    field: path.to_owned(),
                    from: spell(from),
                    to: spell(to),
                }]
            } else {
                inner
            }
        }
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) => {
            let length = [from, to]
                .into_iter()
                .filter_map(Value::as_array)
                .map(Vec::len)
                .max()
                .unwrap_or(0);
            (0..length)
                .flat_map(|at| between(&format!("{path}[{at}]"), &from[at], &to[at]))
                .collect()
        }
        _ if (is_text(from) || is_text(to)) && !is_sensitive(path) => in_text(
            path,
            from.as_str().unwrap_or_default(),
            to.as_str().unwrap_or_default(),
        ),
        _ => {
            let spell = |value: &Value| match value {
                Value::Null => None,
                Value::String(text) => Some(shown(path, text)),
                Value::Object(_) | Value::Array(_) => Some(HIDDEN.to_owned()),
                other => Some(shown(path, &other.to_string())),
            };
            vec![FieldChange {
                field: path.to_owned(),
                from: spell(from),
                to: spell(to),
            }]
        }
    }
}

/// A line of YAML, which Go's templates keep from being parsed.
struct Line {
    key: String,
    value: String,
}

fn lines(text: &str) -> Vec<Line> {
    let mut above: Vec<(usize, &str)> = Vec::new();
    let read = |line| {
        let content: &str = str::trim_start_matches(line, [' ', '-']);
        let indent = line.len() - content.len();
        above.retain(|(outer, _)| *outer < indent || content.is_empty());
        if let Some((_, key)) = above.iter().find(|(_, key)| is_sensitive(key)) {
            return Line {
                key: (*key).to_owned(),
                value: HIDDEN.to_owned(),
            };
        }
        let (key, value) = content
            .split_once(": ")
            .or(content.strip_suffix(':').map(|key| (key, "")))
            .unwrap_or(("", content));
        above.push((indent, key));
        Line {
            key: key.to_owned(),
            value: shown(key, value.trim().trim_matches(['"', '\''])),
        }
    };
    text.lines().map(read).collect()
}

fn in_text(path: &str, from: &str, to: &str) -> Vec<FieldChange> {
    let (old, new, mut changes) = (lines(from), lines(to), Vec::new());
    let difference =
        TextDiff::from_slices(&Vec::from_iter(from.lines()), &Vec::from_iter(to.lines()))
            .ops()
            .to_vec();
    let change = |key: &str, from: Option<&Line>, to: Option<&Line>| FieldChange {
        field: if key.is_empty() {
            path.to_owned()
        } else {
            format!("{path}: {key}")
        },
        from: from.map(|line| line.value.clone()),
        to: to.map(|line| line.value.clone()),
    };
    for step in difference
        .iter()
        .filter(|step| step.tag() != DiffTag::Equal)
    {
        let mut added = Vec::from_iter(&new[step.new_range()]);
        for line in &old[step.old_range()] {
            let successor = added
                .iter()
                .position(|other| other.key == line.key)
                .map(|at| added.remove(at));
            changes.push(change(&line.key, Some(line), successor));
        }
        changes.extend(
            added
                .into_iter()
                .map(|line| change(&line.key, None, Some(line))),
        );
    }
    changes.dedup();
    changes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spelt(from: Value, to: Value) -> Vec<String> {
        let spell = |change: FieldChange| {
            format!(
                "{} {} -> {}",
                change.field,
                change.from.unwrap_or_default(),
                change.to.unwrap_or_default()
            )
        };
        between("spec", &from, &to).into_iter().map(spell).collect()
    }

    #[test]
    fn a_line_within_text_is_named_by_its_key() {
        let workflow = |url: &str| json!({"override": format!("tasks:\n- environment:\n    DISK: {{{{ index . 0 }}}}\n    IMG_URL: {url}\n")});
        assert_eq!(
            spelt(workflow("http://a/1.gz"), workflow("http://a/2.gz")),
            ["spec.override: IMG_URL http://a/1.gz -> http://a/2.gz"]
        );
    }

    #[test]
    fn no_secret_is_shown() {
        let template = |secret: &str| {
            json!({
                "override": format!("env:\n  CONTENTS: |\n    a: {secret}\n\n    {secret}\n  PASSWORD: {secret}\n  URL: https://me:{secret}@a/b?sig={secret}\n"),
                "files": [{"content": secret}], "preKubeadmCommands": [secret], "flags": [format!("--token={secret}")],
            })
        };
        let changes = spelt(template("hunter1"), template("hunter2"));
        assert!(
            changes.len() == 6 && changes.iter().all(|change| !change.contains("hunter")),
            "{changes:#?}"
        );
    }

    #[test]
    fn nor_is_one_beside_a_url_or_a_name() {
        let forms: [fn(&str) -> Value; 6] = [
            |secret| json!(format!("--server=https://a --token={secret}")),
            |secret| {
                json!(format!(
                    "a: b\nARGS: --password {secret} --url http://a/b\n"
                ))
            },
            |secret| json!(format!("a: b\nREGISTRY_PWD: {secret}\n")),
            |secret| json!(format!("https://me:{secret}?x@a/b")),
            |secret| json!(format!("https://a/b?sig=x@{secret}")),
            |secret| json!([{"name": "bootstrap-token", "value": secret}]),
        ];
        for form in forms {
            let changes = spelt(json!({"a": form("hunter1")}), json!({"a": form("hunter2")}));
            assert!(
                changes.len() == 1 && !changes[0].contains("hunter"),
                "{changes:?}"
            );
        }
    }

    #[test]
    fn an_empty_map_counts_and_an_empty_list_does_not() {
        assert_eq!(
            spelt(json!({}), json!({"spot": {}, "groups": []})),
            ["spec.spot  -> {}"]
        );
    }
}
