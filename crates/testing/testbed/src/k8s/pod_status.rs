//! The status that a kubelet reports for a running pod.

use serde_json::{Value, json};

use super::object::{condition, items, now};

/// A status patch for a pod whose containers run. It gives the pod no address, so that the API
/// server has nothing to dial for a webhook.
pub(super) fn running(pod: &Value, bound_at: &str, ready: bool) -> Value {
    let now = now();
    let transition = |kind: &str, holds: bool, at: &str| {
        json!({
            "type": kind,
            "status": if holds { "True" } else { "False" },
            "reason": (!holds).then_some("ContainersNotReady"),
            "lastTransitionTime": at,
        })
    };
    let mut conditions = vec![
        transition("ContainersReady", ready, &now),
        transition("Ready", ready, &now),
    ];
    for kind in ["PodScheduled", "Initialized", "PodReadyToStartContainers"] {
        if condition(pod, kind).is_none() {
            conditions.push(transition(kind, true, bound_at));
        }
    }
    let container = |spec: &Value| {
        json!({
            "name": spec["name"], "image": spec["image"], "imageID": "",
            "ready": ready, "started": true, "restartCount": 0,
            "state": {"running": {"startedAt": now}},
        })
    };
    let containers: Vec<_> = items(&pod["spec"]["containers"])
        .iter()
        .map(container)
        .collect();
    json!({
        "phase": "Running",
        "startTime": pod["status"]["startTime"].as_str().unwrap_or(bound_at),
        "conditions": conditions,
        "containerStatuses": containers,
    })
}

/// The least that makes a pod count as running, and as ready or not.
pub(super) fn minimal(ready: bool) -> Value {
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}]})
}
