//! Empties a cluster between scenarios.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::api::Api;
use super::kind::Kind;
use super::object::{self, key, name};
use crate::{PATIENCE, wait_until};

/// Webhooks come first, as they could refuse the rest; then owners, before what they own.
const SWEPT: &[Kind] = &[
    Kind::VALIDATING_WEBHOOK,
    Kind::MUTATING_WEBHOOK,
    Kind::QUOTA,
    Kind::AUTOSCALER,
    Kind::BUDGET,
    Kind::DEPLOYMENT,
    Kind::STATEFUL_SET,
    Kind::DAEMON_SET,
    Kind::JOB,
    Kind::REPLICATION_CONTROLLER,
    Kind::REPLICA_SET,
    Kind::SERVICE,
    Kind::POD,
    Kind::NODE,
    Kind::CONTROLLER_REVISION,
    Kind::ENDPOINT_SLICE,
    Kind::VOLUME_ATTACHMENT,
    Kind::CLAIM,
    Kind::VOLUME,
    Kind::STORAGE_CLASS,
    Kind::CSI_NODE,
    Kind::CSI_DRIVER,
    Kind::PRIORITY_CLASS,
    Kind::CONFIG_MAP,
    Kind::SECRET,
    Kind::LEASE,
    Kind::ROLE_BINDING,
    Kind::ROLE,
    Kind::CLUSTER_ROLE_BINDING,
    Kind::CLUSTER_ROLE,
];

/// Spares Kubernetes' own roles, without reading them each time.
const NOT_BOOTSTRAPPED: &str = "!kubernetes.io/bootstrapping";

/// Deletes all that tests made, until a whole pass finds nothing: a controller that has not yet
/// seen its object go may still make a pod.
pub(super) fn reset(api: &Api) {
    wait_until("the cluster is empty", PATIENCE, || {
        SWEPT.iter().map(|kind| sweep(api, *kind)).sum::<usize>() == 0
    });
}

/// Deletes the objects of one kind, and returns how many it found. Failed deletions are
/// tried again by the next pass.
fn sweep(api: &Api, kind: Kind) -> usize {
    let (spared, doomed): (Vec<_>, Vec<_>) = api
        .select(kind, NOT_BOOTSTRAPPED)
        .into_iter()
        .partition(|object| is_built_in(kind, object));
    let at_once = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
    let paths: BTreeSet<_> = doomed
        .iter()
        .map(|object| match spared.is_empty() {
            true => {
                let selector = crate::form::escape(NOT_BOOTSTRAPPED);
                format!(
                    "{}?labelSelector={selector}",
                    kind.collection(object::namespace(object))
                )
            }
            false => kind.path(&key(object)),
        })
        .collect();
    for path in paths {
        let _ = api.send("DELETE", &path, &at_once);
    }
    for held in doomed
        .iter()
        .filter(|object| !object["metadata"]["finalizers"].is_null())
    {
        let _ = api.send(
            "PATCH",
            &kind.path(&key(held)),
            &json!({"metadata": {"finalizers": null}}),
        );
    }
    doomed.len()
}

/// Whether the API server made the object, and would make it again.
fn is_built_in(kind: Kind, object: &Value) -> bool {
    match kind {
        Kind::SERVICE | Kind::ENDPOINT_SLICE => key(object) == "default/kubernetes",
        Kind::PRIORITY_CLASS => name(object).starts_with("system-"),
        Kind::LEASE => object::label(object, "apiserver.kubernetes.io/identity").is_some(),
        Kind::CONFIG_MAP => matches!(
            name(object),
            "extension-apiserver-authentication"
                | "kube-apiserver-legacy-service-account-token-tracking"
        ),
        _ => false,
    }
}
