//! Pods that meet the `restricted` Pod Security Standard.

use remuda_capi::json::compact;
use serde_json::{Value, json};

use crate::NAMESPACE;

/// An object in the namespace. `body` has its other fields.
pub(crate) fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = api_version.into();
    body["kind"] = kind.into();
    body["metadata"]["name"] = name.into();
    body["metadata"]["namespace"] = NAMESPACE.into();
    compact(body)
}

/// A pod's spec, with one container and no privileges.
pub(crate) fn pod(account: &str, mut container: Value, volumes: Value) -> Value {
    container["securityContext"] = json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    json!({
        "serviceAccountName": account, "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": 65534, "fsGroup": 65534,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container], "volumes": volumes,
    })
}

pub(crate) fn deployment(name: &str, labels: &Value, replicas: u32, template: Value) -> Value {
    let mut spec =
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    spec["template"]["metadata"]["labels"] = labels.clone();
    object(
        "apps/v1",
        "Deployment",
        name,
        json!({"metadata": {"labels": labels}, "spec": spec}),
    )
}

pub(crate) fn mount(volume: &str, path: &str) -> Value {
    json!({"name": volume, "mountPath": path, "readOnly": true})
}
