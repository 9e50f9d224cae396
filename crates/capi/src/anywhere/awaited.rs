//! What remuda has asked of EKS Anywhere's controller, kept on its Cluster until that has acted.
//!
//! Once an edit is written, the stored objects equal the file. Without this a later run would see nothing left to do.

use std::collections::BTreeMap;

use remuda_core::generation::digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::plan::Roll;
use crate::json::{annotation, name};
use crate::keys::AWAITED;

/// By the name of a KubeadmControlPlane or a MachineDeployment.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Awaited(BTreeMap<String, Request>);

#[derive(Debug, Serialize, Deserialize)]
struct Request {
    /// The worker group's name.
    group: Option<String>,
    /// A digest of the owner's spec as it was. The controller has acted once that differs.
    spec: String,
    /// What the machines have, of the fields whose change replaces them.
    from: BTreeMap<String, Value>,
}

impl Awaited {
    pub fn on(cluster: &Value) -> Awaited {
        annotation(cluster, AWAITED).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default()
    }

    /// The annotation's value, if any machines are to be replaced or any group deleted.
    pub fn describe(rolls: &[Roll]) -> Option<String> {
        let request = |roll: &Roll| {
            // The machine template itself tells of the image.
            let replacing = roll.changes.iter().filter(|it| it.replaces_nodes && it.field != "image");
            let from = BTreeMap::from_iter(replacing.map(|it| (it.field.clone(), it.from.clone())));
            let owner = roll.owner.as_ref().filter(|_| roll.is_dropped || !from.is_empty())?;
            Some((roll.owner_name.clone(), Request { group: roll.wish.group.clone(), spec: spec_digest(owner), from }))
        };
        let awaited = Awaited(rolls.iter().filter_map(request).collect());
        serde_json::to_string(&awaited).ok().filter(|_| !awaited.0.is_empty())
    }

    /// The worker groups that it names.
    pub fn groups(&self) -> impl Iterator<Item = &String> {
        self.0.values().filter_map(|it| it.group.as_ref())
    }

    /// The value that an owner's machines still have, if the controller has yet to act on a change to this field.
    pub fn value_in_use(&self, owner: &Value, field: &str) -> Option<&Value> {
        self.0.get(name(owner)).filter(|it| it.spec == spec_digest(owner))?.from.get(field)
    }
}

/// An autoscaler may change the count at any time, so that is left out.
fn spec_digest(owner: &Value) -> String {
    let fields = owner["spec"].as_object().into_iter().flatten().filter(|(key, _)| *key != "replicas");
    digest(Value::from_iter(fields.map(|(key, value)| (key.clone(), value.clone()))).to_string().as_bytes(), 16)
}
