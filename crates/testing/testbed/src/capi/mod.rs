//! A stand-in for Cluster API, its AWS and Tinkerbell providers, Keos's operator and EKS Anywhere's.
//!
//! Where the real ones may pick any machine to remove, it picks the busiest, so that leaving the choice to them shows.

pub mod anywhere;
mod crds;
mod deployments;
mod keos;
mod pools;

use std::error::Error;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::object::{self, annotation};
use crate::poller::Poller;
use crate::{Api, AwsClient, Kind, Seeded};
pub use crds::{install, kind};

/// The namespace of every object, and the name of the Cluster.
pub const NAMESPACE: &str = "cluster-shop";
/// The name of the Cluster that the stand-in runs.
pub const CLUSTER: &str = "shop";

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// The management cluster, as a test reads and writes it.
#[derive(Clone)]
pub struct Management {
    pub api: Api,
    /// The version of Cluster API's own kinds.
    pub version: &'static str,
    namespace: &'static str,
}

impl Management {
    /// The objects in one namespace of a cluster that serves their kinds already.
    pub fn of(api: &Api, version: &'static str, namespace: &'static str) -> Management {
        Management {
            api: api.clone(),
            version,
            namespace,
        }
    }

    fn kind(&self, name: &str) -> Kind {
        kind(name, self.version)
    }

    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace)
    }

    /// All objects of a kind.
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.api.list(self.kind(kind))
    }

    /// Their names.
    pub fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind)
            .iter()
            .map(|object| object::name(object).to_owned())
            .collect()
    }

    /// One object, if it exists.
    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.api.get(self.kind(kind), &self.key(name))
    }

    /// An object of a kind, with these fields beside its name.
    pub fn object(&self, kind: &str, name: &str, mut fields: Value) -> Value {
        fields["apiVersion"] = self.kind(kind).api_version.into();
        fields["kind"] = kind.into();
        fields["metadata"]["name"] = name.into();
        fields["metadata"]["namespace"] = self.namespace.into();
        fields
    }

    /// A reference to an object, as this version writes them.
    pub fn reference(&self, kind: &str, name: &str) -> Value {
        let api_version = self.kind(kind).api_version;
        match self.version {
            "v1beta1" => json!({"apiVersion": api_version, "kind": kind, "name": name}),
            _ => json!({"apiGroup": api_version.split('/').next(), "kind": kind, "name": name}),
        }
    }

    /// Creates an object.
    #[track_caller]
    pub fn create(&self, object: &Value) {
        self.try_create(object)
            .unwrap_or_else(|error| panic!("cannot create {}: {error}", object::key(object)));
    }

    fn try_create(&self, object: &Value) -> Outcome {
        self.api.send(
            "POST",
            &self
                .kind(object::text(&object["kind"]))
                .collection(Some(self.namespace)),
            object,
        )?;
        Ok(())
    }

    /// Applies a merge patch.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: &Value) {
        self.api.patch(self.kind(kind), &self.key(name), patch);
    }

    /// Patches an object as it was read, if that changes it.
    fn update(&self, object: &Value, pointer: &str, value: Value) -> Outcome {
        if object.pointer(pointer) != Some(&value) {
            let mut patch =
                json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}});
            *pointer
                .split('/')
                .skip(1)
                .fold(&mut patch, |inner, key| &mut inner[key]) = value;
            self.api.send(
                "PATCH",
                &self
                    .kind(object::text(&object["kind"]))
                    .path(&object::key(object)),
                &patch,
            )?;
        }
        Ok(())
    }

    fn delete(&self, kind: &str, name: &str) {
        self.api.delete(self.kind(kind), &self.key(name));
    }

    fn follow(&self, reference: &Value) -> Option<Value> {
        self.get(reference["kind"].as_str()?, reference["name"].as_str()?)
    }

    /// Starts the controllers. MachinePools need an account, and a [`Joiner`](crate::Joiner) for their instances.
    pub fn start(&self, workload: &Api, account: Option<(AwsClient, Seeded)>) -> Controllers {
        let forced = Arc::new(Mutex::new(Vec::new()));
        let mut state = State {
            management: self.clone(),
            workload: workload.clone(),
            forced: forced.clone(),
            serial: 0,
            groups: Vec::new(),
        };
        let poller = Poller::start(move || {
            let is_paused = |object: Value| {
                object["spec"]["paused"] == true
                    || annotation(&object, "cluster.x-k8s.io/paused").is_some()
            };
            if state
                .management
                .get("Cluster", CLUSTER)
                .is_some_and(is_paused)
            {
                return;
            }
            let pools = account
                .as_ref()
                .map_or(Ok(()), |(aws, seeded)| state.reconcile_pools(aws, seeded));
            // A conflict only means another round.
            let outcomes = [
                state.reconcile_keos(),
                state.reconcile_anywhere(),
                state.reconcile_deployments(),
                pools,
            ];
            for error in outcomes.into_iter().filter_map(Result::err) {
                eprintln!("cluster api: {error}");
            }
        });
        Controllers {
            forced,
            _poller: poller,
        }
    }
}

/// The running controllers.
#[must_use = "the controllers stop when they are dropped"]
pub struct Controllers {
    forced: Arc<Mutex<Vec<String>>>,
    _poller: Poller,
}

impl Controllers {
    /// Each time that they removed a machine with pods on it, or left AWS to pick one.
    pub fn forced_removals(&self) -> Vec<String> {
        self.forced.lock().unwrap().clone()
    }
}

struct State {
    management: Management,
    workload: Api,
    forced: Arc<Mutex<Vec<String>>>,
    serial: u32,
    /// The infrastructure pools that have a group in AWS.
    groups: Vec<Value>,
}

/// The labels that a bootstrap object makes a kubelet register with, as `a=b,c=d`.
fn node_labels(config: &Value) -> String {
    let text = config["spec"].to_string();
    let rest = [
        "--node-labels=",
        r#""node-labels":""#,
        r#""node-labels","value":""#,
    ]
    .iter()
    .find_map(|start| text.split_once(start));
    rest.and_then(|(_, rest)| rest.split('"').next())
        .unwrap_or_default()
        .to_owned()
}
