//! The Warning events that say why a pod does not come up, and those that a run leaves on Nodes.

use std::time::Duration;

use http::Method;
use remuda_model::time::Time;
use remuda_objects::redact;
use serde_json::Value;
use serde_json::json;

use crate::client::Client;
use crate::failure::one_line;
use crate::pages;
use crate::resource::collection_at;

/// The run is over, and the user is waiting for its last words.
const TIMEOUT: Duration = Duration::from_secs(3);
const MOST: usize = 3;
/// The reasons whose messages never quote a container's command, environment or output.
const PLAIN_REASONS: [&str; 14] = [
    "BackOff",
    "ErrImageNeverPull",
    "Evicted",
    "FailedAttachVolume",
    "FailedBinding",
    "FailedCreate",
    "FailedCreatePodSandBox",
    "FailedMapVolume",
    "FailedMount",
    "FailedScheduling",
    "InspectFailed",
    "NetworkNotReady",
    "NodeNotReady",
    "ProvisioningFailed",
];
/// How the harmless messages of other reasons begin, or those of a probe go on.
const PLAIN_STARTS: [&str; 10] = [
    "Failed to pull image ",
    "Error: ErrImagePull",
    "Error: ImagePullBackOff",
    "Error: secret ",
    "Error: configmap ",
    "Error: couldn't find key ",
    "Pod was rejected: ",
    "HTTP probe failed with statuscode",
    "Get \"http",
    "dial tcp ",
];

/// The object that events are about.
pub(crate) struct InvolvedObject<'a> {
    pub namespace: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub uid: Option<&'a str>,
}

/// Newest first, and one for each reason.
pub(crate) async fn warnings(client: &Client, about: InvolvedObject<'_>) -> Vec<String> {
    let InvolvedObject {
        namespace,
        kind,
        name,
        uid,
    } = about;
    let uid = uid
        .map(|uid| format!(",involvedObject.uid={uid}"))
        .unwrap_or_default();
    let mut events = list(
        client,
        namespace,
        &format!("involvedObject.kind={kind},involvedObject.name={name}{uid}"),
    )
    .await;
    if kind == "Deployment" {
        let is_own = |event: &Value| {
            let set = event["involvedObject"]["name"].as_str().unwrap_or_default();
            set.rsplit_once('-')
                .is_some_and(|(deployment, _hash)| deployment == name)
        };
        events.extend(
            list(client, namespace, "involvedObject.kind=ReplicaSet")
                .await
                .into_iter()
                .filter(is_own),
        );
    }
    summarise(events)
}

async fn list(client: &Client, namespace: &str, fields: &str) -> Vec<Value> {
    let events = collection_at("v1", namespace, "events");
    pages::best_effort(
        &client.within(TIMEOUT),
        &events,
        &format!("type=Warning,{fields}"),
    )
    .await
}

fn summarise(mut events: Vec<Value>) -> Vec<String> {
    events.sort_by(|a, b| last_seen(b).cmp(&last_seen(a)));
    let mut reasons = Vec::new();
    let mut lines = Vec::new();
    for event in &events {
        let [reason, message] =
            ["reason", "message"].map(|field| event[field].as_str().unwrap_or_default());
        if !reasons.contains(&reason) && lines.len() < MOST {
            reasons.push(reason);
            lines.push(one_line(&format!(
                "{reason}: {}",
                redact::message(fit_to_show(reason, message))
            )));
        }
    }
    lines
}

/// The times are all in UTC, so their text sorts as they do, to within a second.
fn last_seen(event: &Value) -> Option<&str> {
    let fields = [
        "/series/lastObservedTime",
        "/lastTimestamp",
        "/eventTime",
        "/metadata/creationTimestamp",
    ];
    fields
        .into_iter()
        .find_map(|field| event.pointer(field)?.as_str())
}

fn fit_to_show<'a>(reason: &str, message: &'a str) -> &'a str {
    let is_plain = |text: &str| PLAIN_STARTS.iter().any(|start| text.starts_with(start));
    match message.split_once(": ") {
        _ if PLAIN_REASONS.contains(&reason) || is_plain(message) => message,
        Some((probe, output)) if reason == "Unhealthy" => {
            if is_plain(output) {
                message
            } else {
                probe
            }
        }
        _ => "see kubectl describe",
    }
}

pub(crate) fn on_node(
    (name, uid): (&str, Option<&str>),
    reason: &str,
    is_trouble: bool,
    message: &str,
    now: Time,
) -> Value {
    let time = jiff::Timestamp::from_second(now.0 / 1000)
        .unwrap_or_default()
        .to_string();
    json!({
        "metadata": {"generateName": "remuda."},
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid},
        "type": if is_trouble { "Warning" } else { "Normal" },
        "reason": reason,
        "message": one_line(message),
        "source": {"component": "remuda"},
        "reportingComponent": "remuda",
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    })
}

/// An Event only informs, so a failure is of no account. Those of Nodes live in `default`.
pub(crate) async fn post(client: Client, event: Value) {
    let (client, events) = (
        client.within(TIMEOUT),
        collection_at("v1", "default", "events"),
    );
    _ = tokio::time::timeout(TIMEOUT, client.send(Method::POST, &events, &event)).await;
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_newest_of_each_reason_is_shown_without_a_containers_words() {
        let event = |second: u8, reason: &str, message: &str| json!({"lastTimestamp": format!("2026-01-01T00:00:0{second}Z"), "reason": reason, "message": message});
        let events = vec![
            event(1, "FailedMount", "older"),
            event(2, "FailedMount", "driver name ebs.csi.aws.com not found"),
            event(
                4,
                "Unhealthy",
                "Readiness probe failed: cannot log in with hunter2",
            ),
            event(
                3,
                "FailedPostStartHook",
                "Exec lifecycle hook ([login hunter2]) failed",
            ),
            event(0, "BackOff", "one too many"),
        ];
        let shown = [
            "Unhealthy: Readiness probe failed",
            "FailedPostStartHook: see kubectl describe",
            "FailedMount: driver name ebs.csi.aws.com not found",
        ];
        assert_eq!(summarise(events), shown);
    }
}
