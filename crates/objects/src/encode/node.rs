//! Nodes, and patches to them.

use remuda_model::api::{Kind, Labels, Node, Readiness, Taint};
use remuda_model::{format, names};
use serde_json::{Map, Value, json};

use super::{condition, item, json_text, labels, list, object, quantities, time, unless_empty};

pub(crate) fn node(node: &Node) -> Value {
    let ready = match node.readiness {
        Readiness::Ready => "True",
        Readiness::NotReady => "False",
        Readiness::Unreachable => "Unknown",
    };
    let metadata = object! {
        "name": &*node.name,
        "uid": &*node.uid,
        "creationTimestamp": node.created.map(time),
        "labels": labels(&node.labels),
        "annotations": labels(&annotations(node)),
    };
    let spec = object! {
        "providerID": node.provider_id.as_deref(),
        "unschedulable": node.unschedulable.then_some(true),
        "taints": list(&node.taints, taint),
    };
    let status = object! {
        "allocatable": quantities(&node.allocatable),
        "conditions": [condition("Ready", ready, node.readiness_since)],
        "nodeInfo": unless_empty(object! {
            "kubeletVersion": node.kubelet_version.as_deref(),
            "osImage": node.os_image.as_deref(),
            "bootID": node.boot_id.as_deref(),
        }),
        "volumesAttached": list(&node.volumes_attached, |name| object! { "name": &**name }),
    };
    item(
        Kind::Node,
        object! { "metadata": metadata, "spec": spec, "status": status },
    )
}

/// The JSON merge patch for what [`Node::apply`] changes. It is `{}` if nothing did.
///
/// A merge patch replaces the whole list of taints, so the sender should add the `resourceVersion` of `before`.
pub fn node_patch(before: &Node, after: &Node) -> Value {
    let metadata = object! {
        "labels": difference(&before.labels, &after.labels),
        "annotations": difference(&annotations(before), &annotations(after)),
    };
    let mut spec = Map::new();
    if before.unschedulable != after.unschedulable {
        spec.insert("unschedulable".to_owned(), after.unschedulable.into());
    }
    if before.taints != after.taints {
        spec.insert("taints".to_owned(), list(&after.taints, taint));
    }
    object! { "metadata": unless_empty(metadata), "spec": unless_empty(spec.into()) }
}

fn annotations(node: &Node) -> Labels {
    let all = [
        (
            names::SCALE_DOWN_DISABLED,
            node.scale_down_disabled.then(|| "true".to_owned()),
        ),
        (
            names::FORMAT,
            node.has_newer_notes
                .then(|| (format::VERSION + 1).to_string()),
        ),
        (names::MACHINE_OWNER, node.machine_owner.clone()),
        (
            names::DO_NOT_DISRUPT,
            node.do_not_disrupt.then(|| "true".to_owned()),
        ),
        (names::HELD, node.is_held.then(|| "true".to_owned())),
        (names::MARKS, node.marks.as_ref().map(json_text)),
        (names::MANAGED, node.managed.as_ref().map(json_text)),
        (
            names::MOVED,
            (!node.moved.is_empty()).then(|| json_text(&node.moved)),
        ),
    ];
    all.into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?)))
        .collect()
}

/// The keys that changed, with null for each that went.
fn difference(before: &Labels, after: &Labels) -> Value {
    let changed = before
        .keys()
        .chain(after.keys())
        .filter(|key| before.get(*key) != after.get(*key));
    unless_empty(changed.map(|key| (key, after.get(key).cloned())).collect())
}

fn taint(taint: &Taint) -> Value {
    object! { "key": &*taint.key, "value": &*taint.value, "effect": json!(taint.effect) }
}
