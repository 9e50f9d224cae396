//! Starts a rotation, follows it, and prunes what it leaves behind.

use std::collections::HashMap;

use remuda_engine::{Fault, Objects};
use serde_json::{Value, json};

use super::FieldChange;
use super::plan::{RefChange, version_pointer};
use super::rename::refers_to;
use crate::Pending;
use crate::cluster::machines_of;
use crate::json::{
    annotation, edit, follow, is_deleting, kind_of, name, namespace, remove, replicas, text, title,
};
use crate::keys::{CLONED_FROM, SUPERSEDED_BY};
use crate::kinds::*;

/// Puts a value into a merge patch.
fn put(patch: &mut Value, pointer: &str, value: Value) {
    *pointer
        .split('/')
        .skip(1)
        .fold(patch, |inner, key| &mut inner[key]) = value;
}

/// Makes an owner's new templates, marks the old ones, and then points it at the new ones in one write.
pub(crate) fn start(
    objects: &dyn Objects,
    owner: &Value,
    moves: &[RefChange],
    version: Option<&FieldChange>,
) -> Result<(), Fault> {
    let mut patch = json!({});
    for each in moves {
        let template = &each.template;
        let new = name(&each.template);
        let stored = objects.apply(template)?;
        let mark =
            |value: Option<&str>| json!({"metadata": {"annotations": {SUPERSEDED_BY: value}}});
        edit(objects, &stored, |stored| {
            annotation(stored, SUPERSEDED_BY).map(|_| mark(None))
        })?;
        let unused = || {
            Fault::Fatal(format!(
                "{} refers to no {}",
                title(owner),
                text(&template["kind"])
            ))
        };
        let (pointer, old) = each.role.find(owner).ok_or_else(unused)?;
        if let Some(old) = follow(objects, owner, old)?.filter(|_| each.from != new) {
            edit(objects, &old, |_| Some(mark(Some(new))))?;
        }
        let version = if old["apiGroup"].is_string() {
            CoreVersion::V1Beta2
        } else {
            CoreVersion::V1Beta1
        };
        let mut reference = version.reference(template);
        ["uid", "resourceVersion"]
            .into_iter()
            .filter(|key| !old[key].is_null())
            .for_each(|key| reference[key] = Value::Null);
        put(&mut patch, pointer, reference);
    }
    if let Some(change) = version {
        put(&mut patch, version_pointer(owner), json!(change.to));
    }
    edit(objects, owner, |_| Some(patch.clone()))
}

/// An owner and its Machines, at one look. Its own status may be stale, so this goes by them.
pub(crate) struct OwnerStatus {
    pub owner: Value,
    pub machines: Vec<Value>,
    /// How many of them are from other templates, or on their way out.
    outdated: usize,
}

impl OwnerStatus {
    pub(crate) fn read(objects: &dyn Objects, owner: Value) -> Result<OwnerStatus, Fault> {
        let machines = machines_of(objects, &owner)?;
        let cloned = cloned_from_another(objects, &owner, &machines)?;
        let outdated = machines
            .iter()
            .filter(|machine| is_deleting(machine) || cloned.contains(machine))
            .count();
        Ok(OwnerStatus {
            owner,
            machines,
            outdated,
        })
    }

    /// What its rollout has left to do.
    pub(crate) fn pending(&self) -> Option<Pending> {
        // A MachinePool's provider replaces machines out of sight.
        if self.machines.is_empty()
            && (kind_of(&self.owner) == MACHINE_POOL || self.owner["status"].is_null())
        {
            return None;
        }
        let owner = title(&self.owner);
        let joined = self
            .machines
            .iter()
            .filter(|machine| machine["status"]["nodeRef"].is_object())
            .count();
        match (
            self.outdated,
            self.machines.len().max(replicas(&self.owner) as usize) - joined,
        ) {
            (0, 0) => None,
            (0, machines) => Some(Pending::Joining { owner, machines }),
            (machines, _) => Some(Pending::Replacing { owner, machines }),
        }
    }
}

/// Those of an owner's Machines that were made from other templates than it now has.
pub(crate) fn cloned_from_another<'a>(
    objects: &dyn Objects,
    owner: &Value,
    machines: &'a [Value],
) -> Result<Vec<&'a Value>, Fault> {
    let mut listings = HashMap::new();
    let mut found = Vec::new();
    for machine in machines {
        let mut is_outdated = false;
        for role in RefRole::ALL
            .into_iter()
            .filter(|role| role.find(owner).is_some() && role.find(machine).is_some())
        {
            let reference = role.of(machine);
            if !listings.contains_key(text(&reference["kind"])) {
                listings.insert(
                    text(&reference["kind"]),
                    objects.list(kind_of(reference), namespace(owner))?,
                );
            }
            let copy = listings[text(&reference["kind"])]
                .iter()
                .find(|copy| reference["name"] == name(copy));
            is_outdated |= copy
                .and_then(|copy| annotation(copy, CLONED_FROM))
                .is_some_and(|source| role.of(owner)["name"] != source);
        }
        found.extend(is_outdated.then_some(machine));
    }
    Ok(found)
}

/// What became of a template that a rotation replaced.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Pruned {
    Deleted(String),
    /// The template, and what still refers to it.
    Kept(String, String),
}

/// Deletes the replaced templates of these templates' kinds that nothing refers to any more.
pub(crate) fn prune(objects: &dyn Objects, templates: &[Value]) -> Result<Vec<Pruned>, Fault> {
    let mut places = Vec::from_iter(templates.iter().map(|template| {
        (
            namespace(template),
            kind_of(template).group,
            kind_of(template).name,
        )
    }));
    places.sort_unstable();
    places.dedup();
    let mut outcomes = Vec::new();
    for (within, group, kind) in places {
        let all = objects.list(remuda_engine::ObjectKind { group, name: kind }, within)?;
        let replaced = Vec::from_iter(
            all.iter()
                .filter(|template| annotation(template, SUPERSEDED_BY).is_some()),
        );
        let holders = if replaced.is_empty() {
            Vec::new()
        } else {
            holders(objects, within)?
        };
        for template in replaced {
            outcomes.push(
                match holders.iter().find(|holder| refers_to(holder, template)) {
                    Some(holder) => Pruned::Kept(title(template), title(holder)),
                    None => remove(objects, template).map(|()| Pruned::Deleted(title(template)))?,
                },
            );
        }
    }
    Ok(outcomes)
}

/// Every object in a namespace that may refer to a template.
fn holders(objects: &dyn Objects, within: &str) -> Result<Vec<Value>, Fault> {
    let mut all = Vec::new();
    for kind in [
        MACHINE_DEPLOYMENT,
        MACHINE_POOL,
        MACHINE_SET,
        KUBEADM_CONTROL_PLANE,
        CLUSTER_CLASS,
        ETCD_CLUSTER,
    ] {
        all.extend(objects.list(kind, within)?);
    }
    for cluster in objects.list(CLUSTER, within)? {
        all.extend(follow(
            objects,
            &cluster,
            &cluster["spec"]["controlPlaneRef"],
        )?);
    }
    Ok(all)
}
