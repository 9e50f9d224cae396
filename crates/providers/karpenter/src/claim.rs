//! The NodeClaim of an old node's successor.

use remuda_model::api::Labels;
use remuda_model::names;
use remuda_provider::json::{annotation, items, name, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{CAPACITY_TYPE, POOL_LABEL};

/// Without these, Karpenter would never see the claim drift.
const HASHES: [&str; 2] = [
    "karpenter.sh/nodepool-hash",
    "karpenter.sh/nodepool-hash-version",
];

/// What a group's successors are to be like. It is stored in clusters: rename nothing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Like {
    pub node_pool: String,
    /// An old node's values for the keys that its NodePool has requirements on, and its type and place.
    pub labels: Labels,
    /// What it offers. They are asked for where the NodePool no longer admits its type.
    pub requests: Labels,
}

fn admits(requirement: &Value, value: &str) -> bool {
    let values = Vec::from_iter(items(&requirement["values"]).iter().map(text));
    let order = || {
        Some(
            value
                .parse::<i64>()
                .ok()?
                .cmp(&values.first()?.parse().ok()?),
        )
    };
    match text(&requirement["operator"]) {
        "In" => values.contains(&value),
        "NotIn" => !values.contains(&value),
        "Exists" => true,
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Gte" => order().is_some_and(|order| order.is_ge()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        "Lte" => order().is_some_and(|order| order.is_le()),
        _ => false,
    }
}

pub(crate) fn requirements(pool: &Value) -> &[Value] {
    items(&pool["spec"]["template"]["spec"]["requirements"])
}

/// Whether a label is the user's own, and says nothing of the machine.
fn is_custom(key: &str) -> bool {
    !names::is_system_key(key) && !names::domain_of(key).contains("karpenter")
}

impl Like {
    /// The old node's value of a label, if the NodePool still admits that.
    fn kept<'a>(&'a self, pool: &Value, key: &str) -> Option<&'a String> {
        let mut own = requirements(pool)
            .iter()
            .filter(|requirement| requirement["key"] == key);
        self.labels
            .get(key)
            .filter(|value| own.all(|requirement| admits(requirement, value)))
    }

    /// Whether the NodePool still admits the old node's type of machine.
    pub(crate) fn keeps_type(&self, pool: &Value) -> bool {
        let of_type = |key: &&String| {
            !is_custom(key) && ![names::ZONE, CAPACITY_TYPE].contains(&key.as_str())
        };
        self.labels
            .keys()
            .filter(of_type)
            .all(|key| self.kept(pool, key).is_some())
    }

    /// The labels that a successor gets from its NodePool.
    pub(crate) fn own_labels(&self, pool: &Value) -> Labels {
        let mut labels = Labels::new();
        for requirement in requirements(pool)
            .iter()
            .filter(|requirement| is_custom(text(&requirement["key"])))
        {
            let key = text(&requirement["key"]);
            let first = requirement["values"][0]
                .as_str()
                .filter(|_| requirement["operator"] == "In");
            labels.extend(
                self.kept(pool, key)
                    .map(String::as_str)
                    .or(first)
                    .map(|value| (key.to_owned(), value.to_owned())),
            );
        }
        let stated = pool["spec"]["template"]["metadata"]["labels"]
            .as_object()
            .into_iter()
            .flatten();
        labels.extend(stated.map(|(key, value)| (key.clone(), text(value).to_owned())));
        labels
    }

    /// Karpenter copies its annotations to the node, which so is not consolidated away while it is still empty.
    pub(crate) fn claim(&self, pool: &Value, claim_name: &str) -> Value {
        let template = &pool["spec"]["template"];
        let class = &template["spec"]["nodeClassRef"];
        let mut labels = self.own_labels(pool);
        labels.insert(POOL_LABEL.to_owned(), name(pool).to_owned());
        labels.insert(
            format!(
                "{}/{}",
                text(&class["group"]),
                text(&class["kind"]).to_lowercase()
            ),
            text(&class["name"]).to_owned(),
        );
        let mut annotations = template["metadata"]["annotations"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        annotations.extend(
            HASHES
                .into_iter()
                .filter_map(|key| Some((key.to_owned(), annotation(pool, key)?.into()))),
        );
        if !annotations.contains_key(names::DO_NOT_DISRUPT) {
            annotations.extend(
                [names::DO_NOT_DISRUPT, names::HELD].map(|key| (key.to_owned(), "true".into())),
            );
        }
        let keeps_type = self.keeps_type(pool);
        let pinned = [names::ZONE, CAPACITY_TYPE]
            .into_iter()
            .chain(keeps_type.then_some(names::INSTANCE_TYPE));
        // A reservation may be full while the old node has its place.
        let pinned = pinned.filter_map(|key| {
            Some((
                key,
                self.kept(pool, key).filter(|value| *value != "reserved")?,
            ))
        });
        let pinned = Vec::from_iter(
            pinned.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]})),
        );
        let others = requirements(pool)
            .iter()
            .filter(|own| pinned.iter().all(|pin| pin["key"] != own["key"]));
        let mut all = Vec::from_iter(others.cloned().chain(pinned.iter().cloned()));
        all.iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|requirement| _ = requirement.remove("minValues"));
        let mut spec = template["spec"].as_object().cloned().unwrap_or_default();
        spec.insert("requirements".to_owned(), all.into());
        spec.extend(
            (!keeps_type).then(|| ("resources".to_owned(), json!({"requests": self.requests}))),
        );
        let owner = json!({
            "apiVersion": pool["apiVersion"], "kind": "NodePool", "name": name(pool), "uid": pool["metadata"]["uid"],
            "blockOwnerDeletion": true,
        });
        json!({
            "apiVersion": pool["apiVersion"],
            "kind": "NodeClaim",
            "metadata": {"name": claim_name, "labels": labels, "annotations": annotations, "ownerReferences": [owner]},
            "spec": spec,
        })
    }
}
