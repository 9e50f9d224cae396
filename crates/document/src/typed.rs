//! Documents of Tinkerbell and EKS Anywhere as their schemas type them, so that a bare `1.30` or `0644` stays as written.

use serde_json::Value;

use crate::yaml::{Content, Node};

const NUMBERS: [&str; 8] = [
    "count",
    "minCount",
    "maxCount",
    "maxSurge",
    "maxUnavailable",
    "weight",
    "timeout",
    "global_timeout",
];
const FLAGS: [&str; 2] = ["isoBoot", "skipLoadBalancerDeployment"];
/// Maps whose keys are the user's own.
const OF_TEXTS: [&str; 4] = ["labels", "hardwareSelector", "matchLabels", "environment"];

/// The value of the field `key`, which is empty for a whole document.
pub fn to_json(node: &Node, key: &str) -> Value {
    convert(node, key, "")
}

fn convert(node: &Node, key: &str, holder: &str) -> Value {
    let is_of_texts = OF_TEXTS.contains(&holder);
    match &node.content {
        Content::Scalar { text, .. }
            if !is_of_texts && (NUMBERS.contains(&key) || FLAGS.contains(&key)) =>
        {
            Node::plain(node.span, text).to_json()
        }
        Content::Scalar { text, .. } => text.as_str().into(),
        Content::List(items) => items.iter().map(|node| convert(node, "", key)).collect(),
        Content::Map(entries) => entries
            .iter()
            .map(|entry| (entry.key.clone(), convert(&entry.value, &entry.key, key)))
            .collect(),
        Content::Null if is_of_texts => "".into(),
        Content::Null | Content::Broken => Value::Null,
    }
}
