//! Writes a handover, and follows it.

use remuda_engine::{Fault, Objects};
use remuda_model::time::Time;
use remuda_model::version::minor_of;
use serde_json::{Value, json};

use super::awaited::Awaited;
use super::edits::ObjectEdit;
use super::plan::{Handover, Roll, image_of};
use crate::json::{annotation, edit, name, namespace, remove, replicas, text, timestamp, title};
use crate::keys::{AWAITED, NUDGED};
use crate::kinds::{KUBEADM_CONTROL_PLANE, MACHINE_DEPLOYMENT, METAL_TEMPLATE, RefRole};
use crate::rotate::{self, OwnerStatus, Pruned, RefChange};
use crate::{Pending, naming};

pub(super) const PAUSED: &str = "anywhere.eks.amazonaws.com/paused";
/// Beside a pause that is remuda's, so that the next run lifts it if this one is killed.
const PAUSED_BY: &str = "remuda.dev/paused";

pub(super) fn is_paused_by_us(cluster: &Value) -> bool {
    annotation(cluster, PAUSED_BY).is_some()
}

/// Writes the file's changes into EKS Anywhere's objects, and returns their titles.
///
/// Its controller is paused meanwhile, so that no machine rolls twice. It does not watch templates, so only the end
/// of that pause tells it of an edit to one. `has_written` says whether an earlier attempt may have made edits, and
/// is set once this one leaves that in doubt.
pub(crate) fn write(
    objects: &dyn Objects,
    handover: &Handover,
    has_written: &mut bool,
) -> Result<Vec<String>, Fault> {
    let Some(cluster) = &handover.cluster else {
        return Ok(Vec::new());
    };
    let mark = |value: Option<&str>| json!({"metadata": {"annotations": {PAUSED: value, PAUSED_BY: value}}});
    if !handover.is_under_way() {
        edit(objects, cluster, |stored| {
            (annotation(stored, PAUSED) != Some("true")).then(|| mark(Some("true")))
        })?;
        note_awaited(
            objects,
            cluster,
            Awaited::on(cluster).with(&handover.rolls).as_deref(),
        )?;
    }
    let unpause = || {
        edit(objects, cluster, |stored| {
            is_paused_by_us(stored).then(|| mark(None))
        })
    };
    let make = |each: &ObjectEdit| match &each.stored {
        Some(stored) => edit(objects, stored, |_| Some(each.patch())),
        None => objects.apply(&each.wanted).map(drop),
    };
    for (at, each) in handover.edits.iter().enumerate() {
        let Err(fault) = make(each) else { continue };
        if let Fault::Transient(cause) = fault {
            *has_written = true;
            return Err(Fault::Transient(format!(
                "{cause}; {} stays paused until all is written",
                title(cluster)
            )));
        }
        // Half of a change must not be acted on. A killed run's half cannot be taken back, nor a write that may count.
        let is_whole = !is_paused_by_us(cluster) && !*has_written;
        let undo = |done: &ObjectEdit| {
            done.reversed()
                .map_or_else(|| remove(objects, &done.wanted), |reversed| make(&reversed))
        };
        let is_undone = is_whole
            && handover.edits[..at]
                .iter()
                .rev()
                .try_for_each(undo)
                .and_then(|()| unpause())
                .is_ok();
        return Err(Fault::Fatal(match is_undone {
            true => format!("{fault}; nothing was changed"),
            false => format!(
                "{fault}; apply again, as {} may stay paused until then",
                title(cluster)
            ),
        }));
    }
    *has_written = true;
    unpause()?;
    Ok(handover
        .edits
        .iter()
        .map(|edit| title(&edit.wanted))
        .collect())
}

fn note_awaited(objects: &dyn Objects, cluster: &Value, value: Option<&str>) -> Result<(), Fault> {
    edit(objects, cluster, |stored| {
        (annotation(stored, AWAITED) != value)
            .then(|| json!({"metadata": {"annotations": {AWAITED: value}}}))
    })
}

fn owner_now(
    objects: &dyn Objects,
    handover: &Handover,
    roll: &Roll,
) -> Result<Option<Value>, Fault> {
    let kind = if roll.desired.group.is_some() {
        MACHINE_DEPLOYMENT
    } else {
        KUBEADM_CONTROL_PLANE
    };
    objects.get(kind, &handover.api.namespace, &roll.owner_name)
}

fn version_of(holder: &Value) -> Option<u32> {
    let spec = &holder["spec"];
    minor_of(
        spec["version"]
            .as_str()
            .unwrap_or(text(&spec["template"]["spec"]["version"])),
    )
}

/// Points an owner at a copy of its template that has the new image, and returns the copy, if that was still to do.
/// With a new version the controller does it, as both must arrive together.
pub(crate) fn rotate_image(
    objects: &dyn Objects,
    handover: &Handover,
    roll: &Roll,
) -> Result<Option<Value>, Fault> {
    let (Some(owner), Some(image)) = (owner_now(objects, handover, roll)?, &roll.desired.image)
    else {
        return Ok(None);
    };
    let Some((running, old)) = image_of(objects, &owner)?.filter(|(text, _)| text != image) else {
        return Ok(None);
    };
    if version_of(&owner).is_some_and(|version| Some(version) != minor_of(&roll.desired.version)) {
        let refusal = format!(
            "{} runs another version, and no EKS Anywhere is here to upgrade it; use `remuda rotate`",
            title(&owner)
        );
        return if handover.cluster.is_some() {
            Ok(None)
        } else {
            Err(Fault::Fatal(refusal))
        };
    }
    let metadata = json!({"name": name(&old), "namespace": namespace(&old)});
    let mut template = json!({"apiVersion": old["apiVersion"], "kind": old["kind"], "metadata": metadata, "spec": old["spec"]});
    let actions = &mut template["spec"]["template"]["spec"]["templateOverride"];
    *actions = remuda_tinkerbell::workflow::replace_image(text(actions), &running, image).into();
    template["metadata"]["name"] = naming::of_template(&roll.owner_name, &template).into();
    let moved = RefChange {
        role: RefRole::Infrastructure,
        from: name(&old).to_owned(),
        template: template.clone(),
        changes: Vec::new(),
    };
    rotate::start(objects, &owner, &[moved], None)?;
    Ok(Some(template))
}

/// One group, at one look.
pub(crate) struct GroupStatus {
    /// EKS Anywhere's Cluster, if there is one.
    cluster: Option<Value>,
    owner: Option<OwnerStatus>,
    /// The image that its next machine gets.
    image: Option<String>,
}

impl GroupStatus {
    pub(crate) fn read(
        objects: &dyn Objects,
        handover: &Handover,
        roll: &Roll,
    ) -> Result<GroupStatus, Fault> {
        let cluster = handover
            .cluster
            .as_ref()
            .map_or(Ok(None), |cluster| objects.stored(cluster))?;
        let Some(owner) = owner_now(objects, handover, roll)? else {
            return Ok(GroupStatus {
                cluster,
                owner: None,
                image: None,
            });
        };
        let image = image_of(objects, &owner)?.map(|(image, _)| image);
        Ok(GroupStatus {
            cluster,
            owner: Some(OwnerStatus::read(objects, owner)?),
            image,
        })
    }

    /// What EKS Anywhere has yet to do. An edit that was accepted and ignored never counts as done.
    pub(crate) fn unheeded(&self, roll: &Roll) -> Option<Pending> {
        let name = roll.owner_name.clone();
        let owner = match (&self.owner, roll.is_dropped) {
            (None, true) => return None,
            (None, false) => return Some(Pending::GroupCreation { owner: name }),
            (Some(_), true) => return Some(Pending::GroupDeletion { owner: name }),
            (Some(status), false) => &status.owner,
        };
        let desired = &roll.desired;
        let has_old_image =
            self.image.is_some() && desired.image.is_some() && self.image != desired.image;
        let is_untouched = roll.replaces()
            && roll
                .owner
                .as_ref()
                .is_some_and(|before| before["spec"] == owner["spec"]);
        let is_behind = version_of(owner)
            .is_some_and(|version| Some(version) != minor_of(&desired.version))
            || desired.count.is_some_and(|count| count != replicas(owner));
        (has_old_image && !desired.is_in_place
            || is_untouched
            || is_behind && self.cluster.is_some())
        .then_some(Pending::GroupUpdate { owner: name })
    }

    /// What Cluster API has yet to do.
    pub(crate) fn unsettled(&self) -> Option<Pending> {
        let status @ OwnerStatus {
            owner, machines, ..
        } = self.owner.as_ref()?;
        let is_old = |machine| {
            version_of(machine)
                .zip(version_of(owner))
                .is_some_and(|(own, wanted)| own != wanted)
        };
        let is_unsettled =
            machines.len() != replicas(owner) as usize || machines.iter().any(is_old);
        status.pending().or_else(|| {
            is_unsettled.then(|| Pending::Settling {
                owner: title(owner),
            })
        })
    }

    /// EKS Anywhere's own error.
    pub(crate) fn complaint(&self) -> Option<String> {
        self.cluster.as_ref()?["status"]["failureMessage"]
            .as_str()
            .map(str::to_owned)
    }

    /// Makes EKS Anywhere look again.
    pub(crate) fn nudge(&self, objects: &dyn Objects, now: Time) -> Result<(), Fault> {
        let patch = json!({"metadata": {"annotations": {NUDGED: timestamp(now)}}});
        self.cluster
            .iter()
            .try_for_each(|cluster| edit(objects, cluster, |_| Some(patch.clone())))
    }
}

/// Deletes the templates that this run or a killed one has replaced, and its note of what it awaited.
pub(crate) fn prune(objects: &dyn Objects, handover: &Handover) -> Result<Vec<Pruned>, Fault> {
    if let Some(cluster) = &handover.cluster {
        note_awaited(objects, cluster, None)?;
    }
    rotate::prune(
        objects,
        &objects.list(METAL_TEMPLATE, &handover.api.namespace)?,
    )
}
