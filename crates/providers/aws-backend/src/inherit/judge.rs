//! What a plan says of the groups that a generation follows: what it inherits, and what would be lost.

use std::collections::BTreeSet;

use remuda_aws::Aws;
use remuda_aws::bootstrap::Inherited;
use remuda_aws::spec::{OnAws, Os};
use remuda_model::adoption::Predecessor;
use remuda_model::cloud::{ForeignSetting, Launch};
use remuda_model::prerequisite::{Demand, Prerequisite, Remedy};
use remuda_provider::{Fault, Generations};

use super::Lineage;
use super::source::{Ancestry, SourceGroup};
use crate::fault::one_line;
use crate::finding::About;
use crate::inherit;
use crate::session::Session;
use crate::settings::{Inheritance, machine, stated};
use crate::template;
use crate::template::managed;

/// What a disk has when its pool says nothing. The throughput is in MiB/s.
const GP3_IOPS: u32 = 3000;
const GP3_THROUGHPUT: u32 = 125;

/// Checks each pool that gives a group up, or gets a new one after others. Changes nothing.
pub(crate) async fn check(
    session: &Session,
    demands: &[Demand],
) -> Result<Vec<Prerequisite>, Fault> {
    let mut found = Vec::new();
    for Demand {
        launch,
        launches,
        new_groups,
        ..
    } in demands
    {
        let all = &launch.succession.predecessors;
        let target = Some(&launch.generation.name);
        let comes_back =
            all.is_empty() && launch.succession.has_history && launches + new_groups > 0;
        let adds_group = !all.is_empty() && *new_groups > 0;
        if !comes_back
            && !adds_group
            && all
                .iter()
                .all(|predecessor| predecessor.generation.as_ref() == target)
        {
            continue;
        }
        match Box::pin(Lineage::read(session, launch)).await {
            Ok(lineage) => found.extend(Box::pin(judge(session, launch, &lineage)).await?),
            // A policy that only reads, and predates inheritance, has never needed this.
            Err(fault @ Fault::Fatal(_)) if template::is_listing_denied(session).await => {
                let about =
                    About::pool(&launch.pool, format!("what pool {} inherits", launch.pool));
                found.push(
                    about
                        .unverified("whether it inherits anything", &fault)
                        .prerequisite,
                );
            }
            Err(fault) => return Err(fault),
        }
    }
    Ok(found)
}

/// What a pool's groups have that no field of a pool says, as phrases. It goes when the pool is deleted.
pub(crate) async fn unstated(
    session: &Session,
    pool: &str,
    groups: &[Predecessor],
) -> Result<Vec<String>, Fault> {
    let mut found = BTreeSet::new();
    for group in groups {
        let Some(SourceGroup {
            inheritance, lost, ..
        }) = Box::pin(SourceGroup::read(session, pool, group)).await?
        else {
            continue;
        };
        let of_group = inheritance
            .group
            .iter()
            .filter(|setting| !setting.is_irrelevant_elsewhere())
            .map(|setting| setting.outline());
        found.extend(of_group.chain(lost).map(|setting| phrase(&setting)));
        found.extend(
            inheritance
                .machine
                .iter()
                .map(|setting| setting.name().to_owned()),
        );
        found.extend(
            (!Inherited::read(&inheritance.user_data).is_empty()).then(|| "user data".to_owned()),
        );
    }
    Ok(Vec::from_iter(found))
}

async fn judge(
    session: &Session,
    launch: &Launch,
    lineage: &Lineage,
) -> Result<Vec<Prerequisite>, Fault> {
    let inheritance = lineage.inheritance(session, launch);
    let mut found = Vec::new();
    let theirs = managed::users_template(
        session,
        &launch.generation.spec,
        launch.generation.pins.template_version,
    );
    let theirs = theirs.await?;
    let mut has = inheritance.clone();
    if let Some(theirs) = &theirs {
        has.machine = machine::read(&theirs.data).0;
        has.user_data = theirs.user_data_bytes();
    }
    for source in &lineage.earlier {
        let mut lost = Vec::new();
        if !launch.succession.keeps_groups {
            lost.extend(of_group(source, launch, &has));
        }
        // EKS's own update leaves the template of an adopted group as it is.
        let keeps_template = launch.succession.keeps_groups && source.origin != Ancestry::Own
            || theirs
                .as_ref()
                .is_some_and(|version| source.template.as_ref() == Some(&version.template.id));
        if !keeps_template {
            lost.extend(of_template(session, source, launch, &has));
        }
        let name = &source.names[0];
        let denied = source.denied.join(", ");
        let unverified =
            format!("AWS denied {denied}, which the policy of `remuda render iam` allows");
        match (
            denied.is_empty() || launch.succession.keeps_groups,
            source.origin,
        ) {
            (true, _) => {}
            (false, Ancestry::Own) => {
                let message = format!(
                    "remuda cannot tell whether anyone has added to group {name}: {unverified}."
                );
                found.push(
                    About::pool(&launch.pool, format!("group {name}"))
                        .warns(message)
                        .prerequisite,
                );
            }
            (false, _) => lost.push(format!(
                "perhaps settings that remuda cannot read ({unverified})"
            )),
        }
        let message = format!(
            "Group {name} has what the pool's new machines would lack: {}.",
            lost.join("; ")
        );
        found.extend((!lost.is_empty()).then(|| launch.loss(&source.names, message)));
    }
    if !lineage.has_groups {
        found.extend(unrestorable(launch, &inheritance));
        found.extend(note(launch, &inheritance));
    }
    Ok(found)
}

fn phrase(it: &ForeignSetting) -> String {
    one_line(&format!("{}: {}", it.field, it.value))
}

/// A phrase for a setting that is not inherited, unless the pool's file has dealt with it.
fn unkept(it: &ForeignSetting, launch: &Launch) -> Option<String> {
    let hint = stated::field_for(&it.field, launch)
        .map(|field| format!(", which the pool can state in `{field}`"));
    (!stated::is_settled(it, launch)).then(|| phrase(it) + &hint.unwrap_or_default())
}

fn of_group(source: &SourceGroup, launch: &Launch, has: &Inheritance) -> Vec<String> {
    let left = source
        .inheritance
        .group
        .iter()
        .filter(|setting| !has.group.contains(setting) && !setting.is_irrelevant_elsewhere());
    let left = left.filter(|setting| !stated::is_overruled(setting, launch));
    let beyond_template = source
        .lost
        .iter()
        .filter(|setting| !source.lost_with_template.contains(setting))
        .cloned();
    let mut lost = Vec::from_iter(
        left.map(|setting| setting.outline())
            .chain(beyond_template)
            .filter_map(|setting| unkept(&setting, launch)),
    );
    for setting in source
        .stated
        .iter()
        .filter(|setting| is_unstated(setting, source.origin, launch))
    {
        let text = format!("{}, which the pool can state", phrase(setting));
        lost.extend((!lost.contains(&text)).then_some(text));
    }
    lost
}

fn of_template(
    session: &Session,
    source: &SourceGroup,
    launch: &Launch,
    has: &Inheritance,
) -> Vec<String> {
    let left = source
        .inheritance
        .machine
        .iter()
        .filter(|setting| !has.machine.contains(setting));
    let left = left
        .filter_map(|setting| stated::rest_of(setting, launch))
        .filter(|setting| !has.machine.contains(setting));
    let mut lost = Vec::from_iter(left.map(|setting| setting.name().to_owned()));
    lost.extend(
        source
            .lost_with_template
            .iter()
            .filter_map(|setting| unkept(setting, launch)),
    );
    let user_data = Inherited::read(&source.inheritance.user_data);
    if !user_data.is_empty() && !user_data.does_the_same_as(&Inherited::read(&has.user_data)) {
        let why = inherit::objection(session, launch, &user_data);
        lost.push(format!(
            "user data ({})",
            why.as_deref()
                .unwrap_or("the pool's machines have other user data")
        ));
    }
    lost
}

/// Whether the pool's file is silent on a setting. Where it gives another value, that is the user's choice.
fn is_unstated(setting: &ForeignSetting, origin: Ancestry, launch: &Launch) -> bool {
    let spec = &launch.generation.spec;
    let settings = &launch.settings;
    let value = &setting.value;
    // An adopted group matched its pool in the fields of a machine, so the plan shows each change to one.
    let is_new_machine = origin == Ancestry::Foreign && spec.aws().launch_template.is_none();
    match setting.field.as_str() {
        _ if Aws::OFFLINE.keeps(launch, setting) => false,
        "targetGroups" => true,
        "securityGroups" => {
            spec.aws().security_groups.is_empty() && spec.aws().launch_template.is_none()
        }
        "spot" => origin == Ancestry::Foreign,
        "keyPair" => is_new_machine && spec.aws().key_pair.is_none(),
        "volumes" => is_new_machine && !(spec.aws().os == Os::Bottlerocket && value == "/dev/xvdb"),
        "disk.kmsKey" => is_new_machine && spec.aws().disk.kms_key.is_none(),
        "disk.sizeGiB" => {
            is_new_machine
                && spec.aws().disk.size_gib.is_none()
                && value
                    .parse()
                    .is_ok_and(|number: u32| number > spec.aws().root_gib())
        }
        "disk.iops" => {
            is_new_machine
                && spec.aws().disk.iops.is_none()
                && value.parse().is_ok_and(|number: u32| number > GP3_IOPS)
        }
        "disk.throughput" => {
            is_new_machine
                && spec.aws().disk.throughput.is_none()
                && value
                    .parse()
                    .is_ok_and(|number: u32| number > GP3_THROUGHPUT)
        }
        // A take-over is rehearsed with the pool's own labels and taints, and its plan lists the others.
        "labels" => {
            origin == Ancestry::Adopted
                && !settings.labels.contains_key(value)
                && !launch.succession.selector.contains_key(value)
        }
        "taints" => {
            origin == Ancestry::Adopted && settings.taints.iter().all(|taint| taint.key != *value)
        }
        field => field
            .strip_prefix("tags.")
            .is_some_and(|key| key != "Name" && !settings.tags.contains_key(key)),
    }
}

/// Stops a return to a deleted group's generation that would be only a likeness of it.
fn unrestorable(launch: &Launch, inheritance: &Inheritance) -> Option<Prerequisite> {
    let original = inheritance.original.as_ref()?;
    let name = &inheritance.from;
    // Its user data comes back as it was, with its labels and taints.
    let unstated = original
        .stated
        .iter()
        .filter(|setting| setting.field == "targetGroups" || setting.field.starts_with("tags."));
    let gone = original
        .lost
        .iter()
        .filter(|setting| !stated::is_settled(setting, launch));
    let lost = Vec::from_iter(
        gone.chain(unstated.filter(|setting| is_unstated(setting, Ancestry::Adopted, launch)))
            .map(phrase),
    );
    let message = format!(
        "Generation {} was group {name}, which is deleted, and remuda cannot restore all that it had: {}. \
         `apply --retry` keeps the generation in the file.",
        launch.generation.name,
        lost.join("; ")
    );
    (!lost.is_empty()).then(|| launch.loss(std::slice::from_ref(name), message))
}

fn note(launch: &Launch, inheritance: &Inheritance) -> Option<Prerequisite> {
    let kept = inheritance.outline();
    (!kept.is_empty()).then(|| Prerequisite {
        remedy: Remedy::Informs,
        pool: Some(launch.pool.clone()),
        subject: format!("group {}", inheritance.from),
        message: format!(
            "The new groups inherit from group {}: {}.",
            inheritance.from,
            kept.join("; ")
        ),
        fix: None,
    })
}

impl Inheritance {
    /// A phrase for each setting.
    pub(crate) fn outline(&self) -> Vec<String> {
        let user_data =
            (!Inherited::read(&self.user_data).is_empty()).then(|| "user data".to_owned());
        let machine = self.machine.iter().map(|setting| setting.name().to_owned());
        user_data
            .into_iter()
            .chain(self.group.iter().map(|setting| phrase(&setting.outline())))
            .chain(machine)
            .collect()
    }
}
