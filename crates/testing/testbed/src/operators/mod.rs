//! Stand-ins for the operators that take part in a drain, each with one installation in the namespace `default`.
//!
//! Each does what its project's source says, only sooner, and notes any harm that a drain does. Their own pods run on
//! the node `system`.

mod kafka;
mod postgres;
mod recovery;
mod servers;
mod zones;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::build::{self, WorkloadBuilder};
use crate::k8s::webhook::EvictionWebhook;
use crate::object::{self, is_cordoned, is_ready, node_of};
use crate::poller::Poller;
use crate::{Api, Kind};
pub use kafka::{Cleaner, strimzi};
pub use postgres::{Database, cloud_native_pg, zalando};
pub use recovery::{eck, rook};
pub use servers::{Vm, kubevirt, longhorn};
pub use zones::{ingesters, rollout_operator};

/// Whether an operator can do its part, or has a reason to hold its pods that only it knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Sound,
    Stuck,
}

/// What an operator has done and seen, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn note(&self, line: impl Into<String>) {
        let (mut lines, line) = (self.0.lock().expect("no thread panicked"), line.into());
        if lines.last() != Some(&line) {
            lines.push(line);
        }
    }
}

/// A running stand-in.
#[must_use = "the operator stops when it is dropped"]
pub struct StandIn {
    log: Log,
    _reconciler: Poller,
    webhook: Option<EvictionWebhook>,
}

impl StandIn {
    /// Runs a Deployment of this name, and `reconcile` again and again.
    fn start(
        api: &Api,
        name: &str,
        mut reconcile: impl FnMut(&Api, &Log) + Send + 'static,
    ) -> StandIn {
        if api.get(Kind::NODE, "system").is_none() {
            api.create(&build::node("system").taint("system:NoSchedule").build());
        }
        api.create(&build::deployment(name, 1).on_node("system").build());
        api.wait_for_ready_pods(&format!("app={name}"), 1);
        let log = Log::default();
        let (api, notes) = (api.clone(), log.clone());
        StandIn {
            log,
            _reconciler: Poller::start(move || reconcile(&api, &notes)),
            webhook: None,
        }
    }

    /// What it has done, and each harm that it has seen, which starts with `harm:`.
    pub fn log(&self) -> Vec<String> {
        self.log.0.lock().expect("no thread panicked").clone()
    }
}

/// Makes a custom resource, and returns the `ownerReferences` of what it controls.
fn custom_owner(
    api: &Api,
    api_version: &'static str,
    kind: &'static str,
    plural: &'static str,
    name: &str,
) -> Value {
    let custom = Kind {
        api_version,
        name: kind,
        plural,
        namespaced: true,
    };
    api.define(&[custom]);
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    let made = api
        .send("POST", &custom.collection(Some("default")), &object)
        .expect("make a custom resource");
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": object::uid(&made), "controller": true}])
}

/// Makes an object for an owner, unless it exists.
fn ensure(api: &Api, mut object: Value, owner: &Value) {
    if api.get(Kind::of(&object), object::name(&object)).is_none() {
        object["metadata"]["ownerReferences"] = owner.clone();
        _ = api.try_create(&object);
    }
}

/// Gives the pods this `app` label, and keeps them on different nodes.
fn apart(pods: WorkloadBuilder, app: &str) -> WorkloadBuilder {
    let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    pods.label("app", app).pod_spec("affinity", affinity)
}

fn pods_of(api: &Api, app: &str) -> Vec<Value> {
    api.select(Kind::POD, &format!("app={app}"))
}

fn are_all_ready(pods: &[Value], count: usize) -> bool {
    pods.len() == count && pods.iter().all(is_ready)
}

fn is_on_cordoned_node(api: &Api, pod: &Value) -> bool {
    node_of(pod)
        .and_then(|name| api.get(Kind::NODE, name))
        .is_some_and(|node| is_cordoned(&node))
}

/// Patches an object that may have just gone.
fn try_patch(api: &Api, kind: Kind, name: &str, patch: &Value) {
    _ = api.send("PATCH", &kind.path(name), patch);
}
