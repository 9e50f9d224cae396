//! Commands that are safe to paste, whatever names a dump holds.

use std::borrow::Cow;

use crate::model::OwnerKind;
use crate::state::{ClassId, ClusterState};

/// Makes text one word for a POSIX shell. Control characters, which no Kubernetes name has, become `?`.
pub fn quote(text: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@%+".contains(c);
    if !text.is_empty() && !text.starts_with('=') && text.chars().all(plain) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("'{}'", text.replace(char::is_control, "?").replace('\'', r"'\''")))
}

/// A trailing comment. It has no character that a shell would act on if it did not know `#`, as zsh may not.
pub(crate) fn comment(text: &str) -> String {
    let harmless = |c: char| c.is_alphanumeric() || " -_./:=,@%+".contains(c);
    format!(
        "  # {}",
        text.replace(';', ",")
            .replace('!', "no ")
            .replace('>', " above ")
            .replace('<', " below ")
            .replace(|c| !harmless(c), "")
    )
}

/// Such as `kubectl -n shop describe pod web-1`.
pub(crate) fn kubectl(namespace: &str, verb: &str, resource: &str, name: &str) -> String {
    // A name that starts with a dash would be read as a flag.
    let joint = if name.starts_with('-') { '/' } else { ' ' };
    format!("kubectl -n {} {verb} {resource}{joint}{}", quote(namespace), quote(name))
}

/// A command on the controller of a class, if that is one with a scale and a pod template.
pub(super) fn on_workload(state: &ClusterState, class: ClassId, verb: &str) -> Option<String> {
    let key = &state.workload_of(class)?.key;
    let resource = match key.kind {
        OwnerKind::Deployment => "deployment",
        OwnerKind::StatefulSet => "statefulset",
        OwnerKind::ReplicaSet => "replicaset",
        OwnerKind::ReplicationController => "replicationcontroller",
        _ => return None,
    };
    Some(kubectl(&key.namespace, verb, resource, &key.name))
}

/// Applies a JSON patch to the controller of a class.
pub(crate) fn spec_patch(state: &ClusterState, class: ClassId, operations: serde_json::Value) -> Option<String> {
    Some(format!("{} --type=json -p {}", on_workload(state, class, "patch")?, quote(&operations.to_string())))
}

/// Raises a controller's replicas, through its HorizontalPodAutoscaler if it has one.
pub(super) fn scale(state: &ClusterState, class: ClassId, replicas: u32) -> Option<String> {
    let key = &state.workload_of(class)?.key;
    let Some(autoscaler) = state.autoscaler_of(key) else {
        return Some(format!("{} --replicas={replicas}", on_workload(state, class, "scale")?));
    };
    let bounds = serde_json::json!({"minReplicas": replicas, "maxReplicas": autoscaler.max_replicas.max(replicas)});
    Some(merge_patch(&key.namespace, "hpa", &autoscaler.name, bounds))
}

/// Merges fields into an object's `spec`.
pub(super) fn merge_patch(namespace: &str, resource: &str, name: &str, spec: serde_json::Value) -> String {
    let patch = serde_json::json!({ "spec": spec }).to_string();
    format!("{} --type=merge -p {}", kubectl(namespace, "patch", resource, name), quote(&patch))
}
