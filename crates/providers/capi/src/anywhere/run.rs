//! Writes a handover, and follows it.

use std::time::{Duration, Instant};

use remuda_engine::{Fault, Objects};
use remuda_model::version::minor_of;
use serde_json::{Value, json};

use super::awaited::Awaited;
use super::edits::Edit;
use super::plan::{Handover, Roll, image_of};
use crate::cluster::machines_of;
use crate::json::{annotation, edit, name, namespace, remove, replicas, text, title};
use crate::keys::{AWAITED, NUDGED};
use crate::kinds::{KUBEADM_CONTROL_PLANE, MACHINE_DEPLOYMENT, METAL_TEMPLATE, Role};
use crate::rotate::{self, Move, Pruned, Switch};
use crate::{Pending, naming};

pub(super) const PAUSED: &str = "anywhere.eks.amazonaws.com/paused";
/// Beside a pause that is remuda's, so that the next run lifts it if this one is killed.
const PAUSED_BY: &str = "remuda.dev/paused";

pub(super) fn is_paused_by_us(cluster: &Value) -> bool {
    annotation(cluster, PAUSED_BY).is_some()
}

const NUDGE_INTERVAL: Duration = Duration::from_secs(15);

/// Makes the controller look again while a run waits for it, as it may have read a template before its cache had the edit.
pub struct Nudges(Instant);

impl Default for Nudges {
    fn default() -> Nudges {
        Nudges(Instant::now())
    }
}

impl Nudges {
    fn send(&mut self, objects: &dyn Objects, cluster: &Value) -> Result<(), Fault> {
        if cluster.is_null() || self.0.elapsed() < NUDGE_INTERVAL {
            return Ok(());
        }
        self.0 = Instant::now();
        edit(objects, cluster, |_| {
            Some(json!({"metadata": {"annotations": {NUDGED: jiff::Timestamp::now().to_string()}}}))
        })
    }
}

/// Writes the file's changes into EKS Anywhere's objects, and returns their titles.
///
/// Its controller is paused meanwhile, so that no machine rolls twice. It does not watch templates, so only the end
/// of that pause tells it of an edit to one.
pub fn write(objects: &dyn Objects, handover: &Handover) -> Result<Vec<String>, Fault> {
    let Some(cluster) = &handover.cluster else { return Ok(Vec::new()) };
    let mark = |value: Option<&str>| json!({"metadata": {"annotations": {PAUSED: value, PAUSED_BY: value}}});
    if !handover.is_under_way() {
        edit(objects, cluster, |it| (annotation(it, PAUSED) != Some("true")).then(|| mark(Some("true"))))?;
        note_awaited(objects, cluster, Awaited::on(cluster).with(&handover.rolls).as_deref())?;
    }
    let unpause = || edit(objects, cluster, |it| is_paused_by_us(it).then(|| mark(None)));
    let make = |each: &Edit| match &each.stored {
        Some(stored) => edit(objects, stored, |_| Some(each.patch())),
        None => objects.apply(&each.wanted).map(drop),
    };
    for (at, each) in handover.edits.iter().enumerate() {
        let Err(fault) = make(each) else { continue };
        // Half of a change must not be acted on. A killed run's half cannot be taken back, nor a write that may count.
        let is_whole = !is_paused_by_us(cluster) && !matches!(fault, Fault::Transient(_));
        let undo = |done: &Edit| done.reversed().map_or_else(|| remove(objects, &done.wanted), |it| make(&it));
        let is_undone =
            is_whole && handover.edits[..at].iter().rev().try_for_each(undo).and_then(|()| unpause()).is_ok();
        return Err(Fault::Fatal(match is_undone {
            true => format!("{fault}; nothing was changed"),
            false => format!("{fault}; apply again, as {} may stay paused until then", title(cluster)),
        }));
    }
    unpause()?;
    Ok(handover.edits.iter().map(|it| title(&it.wanted)).collect())
}

fn note_awaited(objects: &dyn Objects, cluster: &Value, value: Option<&str>) -> Result<(), Fault> {
    edit(objects, cluster, |it| {
        (annotation(it, AWAITED) != value).then(|| json!({"metadata": {"annotations": {AWAITED: value}}}))
    })
}

fn owner_now(objects: &dyn Objects, handover: &Handover, roll: &Roll) -> Result<Option<Value>, Fault> {
    let kind = if roll.wish.group.is_some() { MACHINE_DEPLOYMENT } else { KUBEADM_CONTROL_PLANE };
    objects.get(kind, &handover.api.namespace, &roll.owner_name)
}

fn version_of(holder: &Value) -> Option<u32> {
    let spec = &holder["spec"];
    minor_of(spec["version"].as_str().unwrap_or(text(&spec["template"]["spec"]["version"])))
}

/// Points an owner at a copy of its template that has the new image, and returns the copy, if that was still to do.
/// With a new version the controller does it, as both must arrive together.
pub fn rotate_image(objects: &dyn Objects, handover: &Handover, roll: &Roll) -> Result<Option<Value>, Fault> {
    let (Some(owner), Some(image)) = (owner_now(objects, handover, roll)?, &roll.wish.image) else { return Ok(None) };
    let Some((running, old)) = image_of(objects, &owner)?.filter(|(it, _)| it != image) else { return Ok(None) };
    if version_of(&owner).is_some_and(|it| Some(it) != minor_of(&roll.wish.version)) {
        let refusal = format!(
            "{} runs another version, and no EKS Anywhere is here to upgrade it; use `remuda rotate`",
            title(&owner)
        );
        return if handover.cluster.is_some() { Ok(None) } else { Err(Fault::Fatal(refusal)) };
    }
    let metadata = json!({"name": name(&old), "namespace": namespace(&old)});
    let mut template =
        json!({"apiVersion": old["apiVersion"], "kind": old["kind"], "metadata": metadata, "spec": old["spec"]});
    let actions = &mut template["spec"]["template"]["spec"]["templateOverride"];
    *actions = remuda_tinkerbell::workflow::replace_image(text(actions), &running, image).into();
    template["metadata"]["name"] = naming::of_template(&roll.owner_name, &template).into();
    let moved = Move {
        role: Role::Infrastructure,
        from: name(&old).to_owned(),
        template: template.clone(),
        changes: Vec::new(),
    };
    rotate::start(objects, &Switch { owner, moves: vec![moved], version: None, machines: Vec::new(), surge: 0 })?;
    Ok(Some(template))
}

/// What one group has left to do, as a phrase. An edit that was accepted and ignored never counts as done.
pub fn unfinished(
    objects: &dyn Objects,
    handover: &Handover,
    roll: &Roll,
    nudges: &mut Nudges,
) -> Result<Option<Pending>, Fault> {
    let cluster = handover.cluster.as_ref().map(|it| objects.stored(it)).transpose()?.flatten().unwrap_or_default();
    let mut awaits = |verb: &str| {
        nudges.send(objects, &cluster)?;
        let complaint = cluster["status"]["failureMessage"].as_str().map(str::to_owned);
        Ok(Some(Pending { what: format!("EKS Anywhere to {verb} {}", roll.owner_name), complaint }))
    };
    let owner = match (owner_now(objects, handover, roll)?, roll.is_dropped) {
        (None, true) => return Ok(None),
        (None, false) => return awaits("create"),
        (Some(_), true) => return awaits("delete"),
        (Some(owner), false) => owner,
    };
    let wish = &roll.wish;
    let has_old_image = image_of(objects, &owner)?.zip(wish.image.as_ref()).is_some_and(|((from, _), to)| from != *to);
    let is_untouched = roll.replaces() && roll.owner.as_ref().is_some_and(|it| it["spec"] == owner["spec"]);
    let is_behind = version_of(&owner).is_some_and(|it| Some(it) != minor_of(&wish.version))
        || wish.count.is_some_and(|it| it != replicas(&owner));
    if has_old_image && !wish.is_in_place || is_untouched || is_behind && handover.cluster.is_some() {
        return awaits("update");
    }
    let machines = machines_of(objects, &owner)?;
    let is_old = |it: &Value| version_of(it).zip(version_of(&owner)).is_some_and(|(own, wanted)| own != wanted);
    let is_unsettled = machines.len() != replicas(&owner) as usize || machines.iter().any(is_old);
    let settling = is_unsettled.then(|| format!("{} to settle", title(&owner)));
    Ok(rotate::unfinished(objects, &owner)?.or(settling).map(Pending::from))
}

/// Deletes the templates that this run or a killed one has replaced, and its note of what it awaited.
pub fn prune(objects: &dyn Objects, handover: &Handover) -> Result<Vec<Pruned>, Fault> {
    if let Some(cluster) = &handover.cluster {
        note_awaited(objects, cluster, None)?;
    }
    rotate::prune(objects, &objects.list(METAL_TEMPLATE, &handover.api.namespace)?)
}
