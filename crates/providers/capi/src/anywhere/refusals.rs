//! What EKS Anywhere would not carry out.
//!
//! Its webhooks refuse a write. Its controller takes one, and then rolls the machines whenever its objection has gone,
//! with nobody watching.

use std::collections::BTreeSet;

use remuda_engine::{Admission, Fault, ObjectKind, Objects};
use remuda_model::api::Labels;
use remuda_model::prerequisite::{Prerequisite, Remedy, obstacle};
use serde::Deserialize;
use serde_json::Value;

use super::desired::{is_cluster, named_workers, plain, selects, spell};
use super::edits::ObjectEdit;
use super::plan::{Handover, Roll, SYSTEM, release};
use crate::cluster::kubectl;
use crate::hardware::seems_free;
use crate::json::{items, label, name, text, title};
use crate::kinds::HARDWARE;

const BMC: ObjectKind<'static> = ObjectKind {
    group: "bmc.tinkerbell.org",
    name: "Machine",
};
const SKIP_CONTACT_CHECK: &str = "bmc.tinkerbell.org/skip-contact-check";

/// All of them. What could not be checked is a warning.
pub(super) fn refusals(
    objects: &dyn Objects,
    handover: &Handover,
) -> Result<Vec<Prerequisite>, Fault> {
    let rolls = &handover.rolls;
    let mut found = Vec::from_iter(
        handover
            .edits
            .iter()
            .flat_map(frozen_fields)
            .chain(resizes_in_an_upgrade(rolls)),
    );
    if found.is_empty() {
        found = dry_runs(objects, &handover.edits)?;
    }
    let staying = Vec::from_iter(rolls.iter().filter(|roll| !roll.is_dropped));
    found.extend(staying.iter().filter_map(|roll| misnamed_image(roll)));
    found.extend(
        staying
            .iter()
            .filter_map(|roll| mismatch(roll, staying.first()?)),
    );
    found.extend(
        objects
            .list(HARDWARE, SYSTEM)?
            .iter()
            .filter_map(|server| selected_twice(server, &staying)),
    );
    let can_skip = release(objects)?.is_none_or(|release| knows_skip_label(&release));
    match objects.list(BMC, SYSTEM) {
        Ok(all) => found.extend(all.iter().filter_map(|bmc| out_of_contact(bmc, can_skip))),
        Err(Fault::Fatal(why)) => found.push(unverified(format!(
            "It is unknown whether every BMC answers: {why}."
        ))),
        Err(fault) => return Err(fault),
    }
    Ok(found)
}

fn unverified(message: String) -> Prerequisite {
    Prerequisite {
        remedy: Remedy::Warns,
        pool: None,
        subject: "EKS Anywhere's checks".to_owned(),
        message,
        fix: None,
    }
}

/// The webhook lifts this rule for a paused Cluster, as remuda's is while it writes. That is no leave to break it.
fn frozen_fields(edit: &ObjectEdit) -> Vec<Prerequisite> {
    let Some(stored) = edit.stored.as_ref().filter(|stored| is_cluster(stored)) else {
        return Vec::new();
    };
    let had = named_workers(stored);
    let has = named_workers(&edit.wanted);
    let workers = has.iter().filter_map(|new| {
        Some((
            format!("group {}", text(&new["name"])),
            had.iter().find(|group| group["name"] == new["name"])?,
            new,
        ))
    });
    let [old, new] =
        [stored, &edit.wanted].map(|cluster| &cluster["spec"]["controlPlaneConfiguration"]);
    let mut found = Vec::new();
    for (group, old, new) in workers.chain([("the control plane".to_owned(), old, new)]) {
        for field in ["labels", "taints"]
            .into_iter()
            .filter(|field| plain(&old[field]) != plain(&new[field]))
        {
            let message =
                format!("On bare metal, EKS Anywhere does not change the {field} of {group}.");
            let fix = "# put them back; a new worker group may have others".to_owned();
            found.push(obstacle(format!("{field} of {group}"), message, fix));
        }
    }
    found
}

fn resizes_in_an_upgrade(rolls: &[Roll]) -> Vec<Prerequisite> {
    let is_upgrade = rolls
        .first()
        .is_some_and(|plane| plane.changes("kubernetesVersion"));
    let refusal = |roll: &Roll| {
        let verb = match roll.owner {
            _ if roll.is_dropped => is_upgrade.then_some("delete"),
            None => is_upgrade.then_some("create"),
            Some(_) => (roll.changes("size") && (is_upgrade || roll.changes("kubernetesVersion")))
                .then_some("resize"),
        };
        let message = format!(
            "EKS Anywhere does not {} {} during an upgrade.",
            verb?,
            roll.subject()
        );
        Some(obstacle(
            roll.subject(),
            message,
            "# change the groups and the version one after the other".to_owned(),
        ))
    };
    rolls.iter().filter_map(refusal).collect()
}

fn dry_runs(objects: &dyn Objects, edits: &[ObjectEdit]) -> Result<Vec<Prerequisite>, Fault> {
    let mut found = Vec::new();
    let mut untried = Vec::new();
    for edit in edits {
        let subject = title(&edit.wanted);
        let admission = match &edit.stored {
            Some(stored) => objects.admission(stored, Some(&edit.patch()))?,
            None => objects.admission(&edit.wanted, None)?,
        };
        match admission {
            Admission::Admitted => {}
            Admission::Refused(why) => {
                let message = format!(
                    "The change to {subject} is refused: {}.",
                    why.trim_end_matches('.')
                );
                found.push(obstacle(subject, message, "# correct the file".to_owned()));
            }
            Admission::Unknown => untried.push(subject),
        }
    }
    let unknown = format!(
        "It takes the right to patch to ask EKS Anywhere's webhooks about {}.",
        untried.join(", ")
    );
    found.extend((!untried.is_empty()).then(|| unverified(unknown)));
    Ok(found)
}

fn misnamed_image(roll: &Roll) -> Option<Prerequisite> {
    let desired = &roll.desired;
    let bare = |text: &str| text.replace(['.', '-', '_'], "");
    let lack = match &desired.stated_image {
        Some(url) => (!bare(url).contains(&bare(&desired.version)))
            .then_some("does not hold its Kubernetes version"),
        None => (desired.os_family != "bottlerocket").then_some("is missing"),
    };
    let message = format!(
        "The osImageURL of {} {}, so EKS Anywhere would not go on.",
        roll.subject(),
        lack?
    );
    let fix = format!(
        "# name an image like ubuntu-{}.gz there, even beside a template",
        desired.version
    );
    Some(obstacle(
        format!("image of {}", roll.subject()),
        message,
        fix,
    ))
}

fn mismatch(roll: &Roll, plane: &Roll) -> Option<Prerequisite> {
    let own = &roll.desired;
    let theirs = &plane.desired;
    let rules = [
        (
            own.os_family != theirs.os_family,
            "another osFamily than the control plane",
        ),
        (
            own.is_in_place != theirs.is_in_place,
            "another type of upgradeRolloutStrategy than the control plane",
        ),
        (
            own.is_in_place && own.count.is_none(),
            "both InPlace and an autoscalingConfiguration",
        ),
    ];
    let (_, what) = rules.into_iter().find(|(is_broken, _)| *is_broken)?;
    let message = format!(
        "{} has {what}, so EKS Anywhere would not go on.",
        roll.subject()
    );
    Some(obstacle(
        roll.subject(),
        message,
        "# correct the file".to_owned(),
    ))
}

fn selected_twice(hardware: &Value, rolls: &[&Roll]) -> Option<Prerequisite> {
    let labels = Labels::deserialize(&hardware["metadata"]["labels"])
        .ok()
        .filter(seems_free)?;
    let selectors = rolls
        .iter()
        .flat_map(|roll| roll.desired.selectors())
        .filter(|selector| selects(selector, &labels));
    let matching = Vec::from_iter(BTreeSet::from_iter(selectors.map(spell)));
    let message = format!(
        "Server {} is free and matches both {}, so EKS Anywhere would not go on.",
        name(hardware),
        matching.get(..2)?.join(" and ")
    );
    Some(obstacle(
        title(hardware),
        message,
        kubectl("edit", hardware) + "  # leave it the labels of one selector",
    ))
}

fn knows_skip_label(release: &semver::Version) -> bool {
    let number = (release.major, release.minor, release.patch);
    number >= (0, 23, 6) && number != (0, 24, 0)
}

/// Any in its namespace counts, even one of another cluster's.
fn out_of_contact(bmc: &Value, can_skip: bool) -> Option<Prerequisite> {
    let is_down =
        |condition: &Value| condition["type"] == "Contactable" && condition["status"] == "False";
    let counts = !can_skip || label(bmc, SKIP_CONTACT_CHECK) != Some("true");
    (counts && items(&bmc["status"]["conditions"]).iter().any(is_down)).then(|| {
        let message = format!(
            "BMC {} does not answer, so EKS Anywhere would not go on.",
            name(bmc)
        );
        let fix = match can_skip {
            true => format!(
                "{} {SKIP_CONTACT_CHECK}=true  # or fix it",
                kubectl("label", bmc)
            ),
            false => kubectl("describe", bmc) + "  # and fix it",
        };
        obstacle(format!("BMC {}", name(bmc)), message, fix)
    })
}
