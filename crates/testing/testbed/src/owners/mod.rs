//! Stand-ins for tools that own machines, and the real ones beside a made-up infrastructure.
//!
//! A stand-in is a function from all objects to its next writes, so it runs on a real API server and on one in memory.

pub mod cluster_api;
pub mod karpenter;

use serde_json::{Value, json};

use crate::object::{self, items};
use crate::poller::Poller;
use crate::upstream::Running;
use crate::{Api, Kind};

/// It holds an object until its controller has ended the machine.
const FINALIZER: &str = "testbed.remuda.dev/machine";

/// A write of a controller's. Each but the first is refused if the object has changed since it was read.
#[derive(Debug, Clone)]
pub enum Write {
    Create(Value),
    Merge(Value, Value),
    Delete(Value),
    /// Deletes it, whatever finalizers it has.
    Finalize(Value),
}

/// What a controller would write, given these objects.
pub type Reconcile = fn(&[Value]) -> Vec<Write>;

/// Running controllers. Dropping this ends them.
#[must_use = "the controllers stop when they are dropped"]
pub struct Owners {
    _poller: Poller,
    /// The real program, if it is one.
    pub real: Option<Running>,
}

fn all<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

/// The write that gives an object's field a value, if it has another.
fn set(object: &Value, path: &[&str], value: Value) -> Option<Write> {
    let present = path.iter().fold(object, |inner, key| &inner[key]);
    (*present != value).then(|| {
        let patch = path
            .iter()
            .rev()
            .fold(value, |inner, key| json!({*key: inner}));
        Write::Merge(object.clone(), patch)
    })
}

/// Takes a machine's Node away, and then the object that stands for it.
fn terminate(objects: &[Value], machine: &Value, provider_id: &Value) -> Write {
    let node = all(objects, "Node").find(|node| node["spec"]["providerID"] == *provider_id);
    Write::Finalize(node.unwrap_or(machine).clone())
}

fn send(api: &Api, kinds: &[Kind], write: Write) {
    let kind = |object: &Value| {
        *kinds
            .iter()
            .find(|kind| object["kind"] == kind.name)
            .expect("a listed kind")
    };
    let path = |object: &Value| kind(object).path(&object::key(object));
    let merge = |object: &Value, mut patch: Value| {
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        api.send("PATCH", &path(object), &patch)
    };
    // A conflict only means another round.
    _ = match write {
        Write::Create(object) => api.send(
            "POST",
            &kind(&object).collection(object::namespace(&object)),
            &object,
        ),
        Write::Merge(object, patch) => merge(&object, patch),
        Write::Finalize(object) if !items(&object["metadata"]["finalizers"]).is_empty() => {
            merge(&object, json!({"metadata": {"finalizers": null}}))
        }
        Write::Delete(object) | Write::Finalize(object) => {
            api.send("DELETE", &path(&object), &Value::Null)
        }
    };
}

/// Runs a controller on these kinds. As a kubelet would, it also reports each Node that has no condition as Ready.
fn run(api: &Api, kinds: Vec<Kind>, reconcile: Reconcile, real: Option<Running>) -> Owners {
    let api = api.clone();
    let poller = Poller::start(move || {
        let objects = Vec::from_iter(kinds.iter().flat_map(|kind| api.list(*kind)));
        for node in all(&objects, "Node").filter(|node| object::condition(node, "Ready").is_none())
        {
            let status = json!({"status": {"conditions": [crate::build::ready_condition("True")]}});
            _ = api.try_patch_status(Kind::NODE, object::name(node), &status);
        }
        reconcile(&objects)
            .into_iter()
            .for_each(|write| send(&api, &kinds, write));
    });
    Owners {
        _poller: poller,
        real,
    }
}
