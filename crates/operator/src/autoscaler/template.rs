//! A group's next node, as Kubernetes encodes it.

use std::collections::BTreeMap;

use prost::Message;
use remuda_model::api::{Node, format_quantity};

use super::wire;

/// The node in both of the fields that autoscalers read.
pub(super) fn template(node: &Node) -> wire::Template {
    let quantity = |(name, amount): (&str, i64)| {
        (
            name.to_owned(),
            wire::Quantity {
                string: format_quantity(name, amount),
            },
        )
    };
    let allocatable: BTreeMap<_, _> = node.allocatable.iter().map(quantity).collect();
    let taints = node.taints.iter().map(|taint| wire::Taint {
        key: taint.key.clone(),
        value: taint.value.clone(),
        effect: taint.effect.to_string(),
    });
    let ready = wire::Condition {
        r#type: "Ready".to_owned(),
        status: "True".to_owned(),
    };
    let node = wire::Node {
        metadata: Some(wire::Metadata {
            name: node.name.clone(),
            labels: node.labels.clone(),
        }),
        spec: Some(wire::NodeSpec {
            taints: taints.collect(),
        }),
        status: Some(wire::NodeStatus {
            capacity: allocatable.clone(),
            allocatable,
            conditions: vec![ready],
        }),
    };
    wire::Template {
        node_bytes: node.encode_to_vec(),
        node_info: Some(node),
    }
}
