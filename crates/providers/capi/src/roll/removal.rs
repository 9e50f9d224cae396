//! Shrinks a MachineDeployment by chosen Machines.
//!
//! With a lower size, Cluster API picks which MachineSet shrinks. With a Machine deleted, it makes another. So both
//! controllers are paused while the sizes fall and the Machines go. The first write notes all that is to follow, and
//! the last removes that note, so any later run can finish what a killed one began.

use std::collections::BTreeMap;

use remuda_engine::{Fault, Objects};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::{self, annotation, is_deleting, label, name, namespace, replicas};
use crate::keys::{DELETE_MACHINE, PAUSED, REMOVING, SET_NAME};
use crate::kinds::{MACHINE, MACHINE_SET};

const OURS: &str = "remuda";

/// It is stored in clusters: rename nothing.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Removal {
    pub machines: Vec<String>,
    /// The size of each MachineSet that shrinks.
    sets: BTreeMap<String, u32>,
}

impl Removal {
    pub(super) fn of(deployment: &Value) -> Option<Removal> {
        serde_json::from_str(annotation(deployment, REMOVING)?).ok()
    }
}

/// `live` are all its Machines that are not being deleted.
pub(super) fn begin(
    objects: &dyn Objects,
    deployment: &Value,
    live: &[Value],
    doomed: &[&Value],
    size: u32,
) -> Result<(), Fault> {
    let mut removal = Removal {
        machines: doomed
            .iter()
            .map(|machine| name(machine).to_owned())
            .collect(),
        ..Removal::default()
    };
    for set in objects.list(MACHINE_SET, namespace(deployment))? {
        let is_in = |machine: &Value| label(machine, SET_NAME) == Some(name(&set));
        let going = doomed.iter().filter(|machine| is_in(machine)).count() as u32;
        let staying = live.iter().filter(|machine| is_in(machine)).count() as u32 - going;
        if going > 0 {
            removal.sets.insert(
                name(&set).to_owned(),
                replicas(&set).saturating_sub(going).max(staying),
            );
        }
    }
    let annotations = json!({PAUSED: OURS, REMOVING: json!(removal).to_string()});
    finish(
        objects,
        &objects.patch(
            deployment,
            json!({"metadata": {"annotations": annotations}, "spec": {"replicas": size}}),
        )?,
    )
}

/// Does what is left of the removal that is noted on it, if one is.
pub(super) fn finish(objects: &dyn Objects, deployment: &Value) -> Result<(), Fault> {
    let Some(removal) = Removal::of(deployment) else {
        return Ok(());
    };
    let within = namespace(deployment);
    let mut machines = Vec::new();
    for name in &removal.machines {
        machines.extend(
            objects
                .get(MACHINE, within, name)?
                .filter(|machine| !is_deleting(machine)),
        );
    }
    // A MachineSet whose cache is behind then picks the same one.
    for machine in &machines {
        json::edit(objects, machine, |_| {
            Some(json!({"metadata": {"annotations": {DELETE_MACHINE: OURS}}}))
        })?;
    }
    let mut sets = Vec::new();
    for (name, size) in &removal.sets {
        let Some(set) = objects.get(MACHINE_SET, within, name)? else {
            continue;
        };
        if !machines.is_empty() {
            let pause = |set: &Value| annotation(set, PAUSED).unwrap_or(OURS).to_owned();
            json::edit(objects, &set, |set| {
                Some(
                    json!({"metadata": {"annotations": {PAUSED: pause(set)}}, "spec": {"replicas": size}}),
                )
            })?;
        }
        sets.push(set);
    }
    machines
        .iter()
        .try_for_each(|machine| json::remove(objects, machine))?;
    for object in sets.iter().chain([deployment]) {
        json::edit(objects, object, |stored| {
            let mut annotations = json!({REMOVING: null});
            if annotation(stored, PAUSED) == Some(OURS) {
                annotations[PAUSED] = Value::Null;
            }
            Some(json!({"metadata": {"annotations": annotations}}))
        })?;
    }
    Ok(())
}
