//! Asks the API server whether it would create a pod's replacement. Nothing is stored.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use http::Method;
use remuda_model::api::{Kind, OwnerKind, Pod, parse_quantity};
use remuda_model::state::PodEntry;
use remuda_objects::redact;
use serde_json::{Value, json};

use crate::client::Client;
use crate::failure::RequestError;
use crate::resource::collection;
use crate::review::is_allowed_in;
use crate::rights::Right;
use crate::{Connection, pages};

const AT_ONCE: usize = 8;
/// For all pods together. It outlasts the 10 s that the API server gives a webhook by default.
const TIMEOUT: Duration = Duration::from_secs(15);
/// A shorter value is no secret, and hiding it would garble the message.
const SHORTEST_SECRET: usize = 4;

impl Connection {
    /// The pods whose replacements the API server refuses, each with its words. It can only add to what is known, so
    /// a pod is passed over if the user may not create one like it, or if no clear answer comes in time.
    pub fn dry_run<'a>(&self, pods: &[&'a PodEntry]) -> Vec<(&'a PodEntry, String)> {
        let client = &self.client;
        self.block_on(async {
            let deadline = tokio::time::Instant::now() + TIMEOUT;
            let namespaces = pods
                .iter()
                .map(|entry| &*entry.pod.template.namespace)
                .collect();
            let allowed = tokio::time::timeout_at(deadline, open_namespaces(client, namespaces))
                .await
                .unwrap_or_default();
            let asked = pods
                .iter()
                .filter(|entry| allowed.contains(&*entry.pod.template.namespace));
            let answers = stream::iter(asked)
                .map(|entry| async move { Some((*entry, refusal(client, &entry.pod).await?)) });
            let answers = answers
                .buffer_unordered(AT_ONCE)
                .take_until(tokio::time::sleep_until(deadline));
            answers.filter_map(std::future::ready).collect().await
        })
    }
}

/// Those in which the user may create pods. Asking first keeps refused writes out of the audit log.
async fn open_namespaces<'a>(client: &Client, namespaces: BTreeSet<&'a str>) -> BTreeSet<&'a str> {
    let need = &Right::on("create", Kind::Pod);
    if namespaces.is_empty() || is_allowed_in(client, need, None).await == Ok(true) {
        return namespaces;
    }
    let reviews = stream::iter(namespaces).map(|namespace| async move {
        is_allowed_in(client, need, Some(namespace))
            .await
            .ok()?
            .then_some(namespace)
    });
    reviews
        .buffer_unordered(AT_ONCE)
        .filter_map(std::future::ready)
        .collect()
        .await
}

async fn refusal(client: &Client, pod: &Pod) -> Option<String> {
    let namespace = &pod.template.namespace;
    let running = read(client, Kind::Pod, namespace, &pod.name).await?;
    let template = controllers_template(client, pod).await;
    let copy = replacement(&running, template.as_ref())?;
    let path = format!("{}?dryRun=All", collection(Kind::Pod, namespace));
    let failure = client.send(Method::POST, &path, &copy).await.err()?;
    is_refusal(&failure, template.is_some())
        .then(|| redact::message(&without_settings(failure.to_string(), &copy)))
}

/// It lists by name, as the roles grant no `get`.
async fn read(client: &Client, kind: Kind, namespace: &str, name: &str) -> Option<Value> {
    pages::best_effort(
        client,
        &collection(kind, namespace),
        &format!("metadata.name={name}"),
    )
    .await
    .pop()
}

/// The truest source of a replacement: admission has already changed the running pod, and may refuse to do so twice.
async fn controllers_template(client: &Client, pod: &Pod) -> Option<Value> {
    let owner = pod.template.owner.as_ref()?;
    let kind = match owner.kind {
        OwnerKind::ReplicaSet => Kind::ReplicaSet,
        OwnerKind::StatefulSet => Kind::StatefulSet,
        OwnerKind::ReplicationController => Kind::ReplicationController,
        OwnerKind::Job => Kind::Job,
        _ => return None,
    };
    read(client, kind, &pod.template.namespace, &owner.name)
        .await?
        .pointer("/spec/template")
        .cloned()
}

fn replacement(running: &Value, template: Option<&Value>) -> Option<Value> {
    let source = template.unwrap_or(running);
    let mut spec = source["spec"].as_object()?.clone();
    for set_later in [
        "nodeName",
        "ephemeralContainers",
        "priority",
        "preemptionPolicy",
        "overhead",
    ] {
        spec.remove(set_later);
    }
    // A StatefulSet adds the volumes of its claim templates to each pod.
    let mut volumes = Vec::from_iter(elements(&source["spec"]["volumes"]).cloned());
    for claim in elements(&running["spec"]["volumes"])
        .filter(|volume| volume["persistentVolumeClaim"].is_object())
    {
        if volumes.iter().all(|volume| volume["name"] != claim["name"]) {
            volumes.push(claim.clone());
        }
    }
    spec.insert("volumes".to_owned(), volumes.into());
    // `blockOwnerDeletion` would take a right on the owner.
    let owners = elements(&running["metadata"]["ownerReferences"]).map(|owner| {
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["name"], "uid": owner["uid"], "controller": owner["controller"]})
    });
    let name = running["metadata"]["name"].as_str()?;
    let metadata = json!({
        "generateName": running["metadata"]["generateName"].as_str().map_or_else(|| format!("{name}-"), str::to_owned),
        "labels": running["metadata"]["labels"],
        "annotations": source["metadata"]["annotations"],
        "ownerReferences": Value::from_iter(owners),
    });
    Some(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
}

fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Whether the pod's controller would be refused too.
fn is_refusal(failure: &RequestError, is_from_template: bool) -> bool {
    if failure.is_denied_by_admission() || failure.says("failed calling webhook") {
        return true;
    }
    if failure.says("exceeded quota: ") {
        return is_over_quota(&failure.to_string());
    }
    match failure.code() {
        Some(403) => {
            !(failure.lacks_right()
                || failure.says("status unknown for quota")
                || failure.says("being terminated"))
                && failure.says("is forbidden")
        }
        Some(422) => is_from_template,
        _ => false,
    }
}

/// The old pod still counts in a dry run, so only a quota that is exceeded without the new one is a finding.
/// The message ends as in `used: cpu=3,pods=4, limited: cpu=2,pods=4`.
fn is_over_quota(message: &str) -> bool {
    let amounts = |list: &str| -> Vec<_> {
        list.split(',')
            .map(|pair| parse_quantity(pair.split_once('=')?.1, 3))
            .collect()
    };
    let lists = message
        .split_once(", used: ")
        .and_then(|(_, rest)| rest.split_once(", limited: "));
    lists.is_some_and(|(used, limited)| {
        amounts(used)
            .into_iter()
            .zip(amounts(limited))
            .any(|(used, most)| most.is_some() && used > most)
    })
}

/// A webhook may quote the environment values, commands and annotations that it has seen.
fn without_settings(message: String, pod: &Value) -> String {
    let containers = ["containers", "initContainers"]
        .into_iter()
        .flat_map(|field| elements(&pod["spec"][field]));
    let settings = containers.flat_map(|container| {
        elements(&container["env"])
            .map(|variable| &variable["value"])
            .chain(elements(&container["command"]))
            .chain(elements(&container["args"]))
    });
    let annotations = pod["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flat_map(|map| map.values());
    // By the word, because the message has been put on one line.
    let words = settings
        .chain(annotations)
        .filter_map(Value::as_str)
        .flat_map(str::split_whitespace);
    let mut secrets = Vec::from_iter(words.filter(|word| word.len() >= SHORTEST_SECRET));
    secrets.sort_by_key(|word| std::cmp::Reverse(word.len()));
    let is_cut = message.ends_with("...");
    let hidden = secrets
        .into_iter()
        .fold(message, |message, secret| message.replace(secret, "***"));
    // What is left of a value that was cut would not be found.
    hidden
        .rsplit_once(' ')
        .filter(|_| is_cut)
        .map_or(hidden.clone(), |(whole, _)| format!("{whole} ..."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_would_stop_the_controller_is_a_refusal() {
        let refuses = |code, message: &str| {
            is_refusal(
                &RequestError::Status {
                    code,
                    message: message.to_owned(),
                    about: String::new(),
                },
                false,
            )
        };
        let quota = |used| {
            format!(
                "pods \"a\" is forbidden: exceeded quota: q, requested: cpu=1,pods=1, used: {used}, limited: cpu=2,pods=4"
            )
        };
        assert!(refuses(403, &quota("cpu=2100m,pods=4")) && !refuses(403, &quota("cpu=2,pods=4")));
        assert!(refuses(
            403,
            "pods \"a\" is forbidden: violates PodSecurity \"restricted:latest\""
        ));
        assert!(refuses(
            400,
            "admission webhook \"a\" denied the request: no"
        ));
        assert!(refuses(
            500,
            "Internal error occurred: failed calling webhook \"a\""
        ));
        assert!(!refuses(
            403,
            "pods is forbidden: User \"a\" cannot create resource \"pods\""
        ));
        assert!(!refuses(
            400,
            "admission webhook \"a\" does not support dry run"
        ));
        assert!(
            !refuses(403, "the server answered 403 Forbidden")
                && !refuses(500, "etcd is down")
                && !refuses(422, "is invalid")
        );
    }

    #[test]
    fn a_message_loses_the_pods_settings() {
        let pod = json!({"spec": {"containers": [{"env": [{"value": "hunter2"}, {"value": "1"}], "args": ["--pin 31337"]}]}});
        assert_eq!(
            without_settings("rule 1 forbids hunter2 and 31337".to_owned(), &pod),
            "rule 1 forbids *** and ***"
        );
        assert_eq!(
            without_settings("it forbids hunt...".to_owned(), &pod),
            "it forbids ..."
        );
    }
}
