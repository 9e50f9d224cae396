//! Whether a group that exists is what a pool describes, and what adopting it changes.

use std::collections::BTreeSet;

use remuda_model::adoption::{Adoption, Candidate};
use remuda_model::fleet::{MachineSpec, Pool, Settings, Size};
use remuda_model::generation::{Generation, Pins, is_under};
use serde_json::Value;

use crate::hash::{fields, hash};
use crate::spec::{CLUSTER_GROUPS, OnAws, Os};

/// One of [`Candidate::guards`]. Records hold it, so its words must stay.
pub const SUSPENDS_REBALANCING: &str = "suspends its process AZRebalance";
/// Where a pool leaves these out, it takes whatever the group has.
const LEFT_OPEN: [&str; 6] = [
    "nodeRole",
    "instanceProfile",
    "subnets",
    "securityGroups",
    "launchTemplate.version",
    "releaseVersion",
];
/// The same for these, which later generations inherit. Like `instanceMetadata`, only a launch template shows them.
const INHERITED: [&str; 3] = ["placement", "efa", "capacityReservation"];
/// A group does not show these. They apply from the pool's next generation on.
const UNSEEN: [&str; 3] = ["createRole", "kubelet", "bootstrap"];
/// One of [`Candidate::guards`]. Records hold it, so its words must stay.
pub const PROTECTS: &str = "turns on scale-in protection for its machines, running and new";

/// What adoption changes on a group that has none of remuda's guards yet.
pub(crate) fn usual_guards(needs_protection: bool) -> Vec<String> {
    [SUSPENDS_REBALANCING]
        .into_iter()
        .chain(needs_protection.then_some(PROTECTS))
        .map(str::to_owned)
        .collect()
}

/// Adopts it if its machines are what the pool describes. If not, says why, as a sentence.
pub(crate) fn adopt(candidate: &Candidate, pool: &Pool) -> Result<Adoption, String> {
    let mut spec = pool.machine.clone();
    spec.kubernetes_version = spec
        .kubernetes_version
        .or_else(|| candidate.spec.kubernetes_version.clone());
    let name = &candidate.name;
    let differences = differences(candidate, &spec, &pool.settings.zones);
    if !differences.is_empty() {
        return Err(format!(
            "Group {name} is not adopted, because it differs: {}.",
            differences.join("; ")
        ));
    }
    if !candidate.adoptable {
        return Err(format!(
            "Group {name} cannot be adopted. {}",
            candidate.gaps.join(" ")
        )
        .trim_end()
        .to_owned());
    }
    let is_inherited = spec.aws().subnets.is_empty() || spec.aws().security_groups.is_empty();
    let pins = Pins {
        is_inherited,
        ..candidate.pins.clone()
    };
    Ok(Adoption {
        candidate: candidate.clone(),
        effects: effects(candidate, &pool.settings),
        notes: notes(candidate, &spec),
        generation: Generation::new(&hash(&spec), spec, pins),
    })
}

fn differences(candidate: &Candidate, wanted: &MachineSpec, zones: &[String]) -> Vec<String> {
    let spec = wanted.aws();
    let mut has = fields(&candidate.spec);
    let wants = fields(wanted);
    // Only an `amiType` goes by version, and the group's fields lack that where its image is unknown.
    has.remove("kubernetesVersion");
    if let Some(version) = candidate
        .spec
        .kubernetes_version
        .as_deref()
        .filter(|_| spec.ami_type.is_some())
    {
        has.insert("kubernetesVersion".to_owned(), version.into());
    }
    has.extend(
        candidate
            .pins
            .release
            .clone()
            .map(|release| ("releaseVersion".to_owned(), release.into())),
    );
    let is_unknown = |field: &str| {
        candidate
            .unknown
            .iter()
            .any(|unknown| is_under(field, unknown))
    };
    let is_inherited = |field: &str| INHERITED.iter().any(|parent| is_under(field, parent));
    let is_alike = |field: &str| match (field, has.get(field), wants.get(field)) {
        (_, _, wants)
            if is_inherited(field) && (wants.is_none() || is_unknown("instanceMetadata")) =>
        {
            true
        }
        // Replacing such a group takes `--accept settings-lost`.
        (_, _, None) if field.ends_with(".snapshot") => true,
        ("releaseVersion", _, Some(Value::String(wants))) => {
            match (&candidate.pins.release, &candidate.build) {
                (Some(release), _) => release == wants,
                (None, Some(build)) => wants.ends_with(build),
                (None, None) => is_unknown("image"),
            }
        }
        // Its nodes show only the types that happen to run.
        ("instanceTypes", ..) if is_unknown(field) => candidate
            .spec
            .aws()
            .instance_types
            .iter()
            .all(|instance_type| spec.instance_types.contains(instance_type)),
        // Even a node shows whether it runs Windows.
        ("os", ..) if is_unknown(field) => {
            (candidate.spec.aws().os == Os::Windows) == (spec.os == Os::Windows)
        }
        _ if is_unknown(field) || UNSEEN.iter().any(|unseen| is_under(field, unseen)) => true,
        (_, _, None) if LEFT_OPEN.contains(&field) => true,
        ("securityGroups", ..)
            if spec
                .security_groups
                .iter()
                .any(|security_group| security_group == CLUSTER_GROUPS) =>
        {
            spec.security_groups.iter().all(|security_group| {
                security_group == CLUSTER_GROUPS
                    || candidate.pins.security_groups.contains(security_group)
            })
        }
        ("nodeRole" | "instanceProfile", Some(Value::String(has)), Some(Value::String(wants))) => {
            has.rsplit('/').next() == wants.rsplit('/').next()
        }
        (_, has, wants) => has == wants,
    };
    let spell = |value: Option<&Value>| {
        value.map_or("none".to_owned(), |object| {
            object.to_string().replace('"', "")
        })
    };
    let fields: BTreeSet<&String> = has
        .keys()
        .chain(wants.keys())
        .filter(|field| !is_alike(field))
        .collect();
    let mut found: Vec<String> = fields
        .into_iter()
        .map(|field| {
            format!(
                "{field} is {}, not {}",
                spell(has.get(field)),
                spell(wants.get(field))
            )
        })
        .collect();
    let stray = candidate
        .settings
        .zones
        .iter()
        .filter(|zone| !zones.is_empty() && !zones.contains(zone));
    found.extend(stray.map(|zone| format!("it launches in {zone}")));
    found
}

/// What changes on the group, as phrases.
fn effects(candidate: &Candidate, settings: &Settings) -> Vec<String> {
    let Candidate {
        guards,
        discovery_tags,
        settings: had,
        ..
    } = candidate;
    let mut effects = guards.clone();
    effects.push(
        "adds remuda's tags, remuda.dev/*, to it and to its machines and their volumes".to_owned(),
    );
    let name =
        (!had.tags.contains_key("Name") && !settings.tags.contains_key("Name")).then_some("Name");
    let set = settings
        .tags
        .iter()
        .filter(|(key, value)| had.tags.get(*key) != Some(value));
    let set = Vec::from_iter(set.map(|(key, _)| key.as_str()).chain(name));
    effects.extend((!set.is_empty()).then(|| format!("sets the tags {}", set.join(", "))));
    match settings.size {
        Size::Range { .. } => {
            effects.push("sets Cluster Autoscaler's tags, k8s.io/cluster-autoscaler/*".to_owned())
        }
        Size::Fixed(_) if discovery_tags.is_empty() => {}
        Size::Fixed(_) => effects.push(format!(
            "removes the tags by which Cluster Autoscaler finds it: {}",
            discovery_tags.join(", ")
        )),
    }
    let attached = settings
        .target_groups
        .iter()
        .filter(|arn| !had.target_groups.contains(arn));
    effects.extend(attached.map(|arn| format!("attaches target group {arn}")));
    let hooks = settings
        .aws()
        .lifecycle_hooks
        .iter()
        .filter(|hook| !had.aws().lifecycle_hooks.contains(hook));
    effects.extend(hooks.map(|hook| format!("sets lifecycle hook {}", hook.name)));
    let sets_repair =
        settings.aws().node_repair.is_some() && settings.aws().node_repair != had.aws().node_repair;
    effects.extend(sets_repair.then(|| "sets its node repair".to_owned()));
    effects
}

/// What a plan says of it.
fn notes(candidate: &Candidate, spec: &MachineSpec) -> Vec<String> {
    let Candidate {
        name,
        unknown,
        gaps,
        ..
    } = candidate;
    let mut notes = vec![format!(
        "Group {name} is adopted as it is, and no node is replaced. From then on, change it only with remuda."
    )];
    let stated = fields(spec);
    let unseen = UNSEEN
        .into_iter()
        .filter(|unseen| stated.keys().any(|field| is_under(field, unseen)));
    let assumed: BTreeSet<&str> = unknown.iter().map(String::as_str).chain(unseen).collect();
    if !assumed.is_empty() {
        let fields = Vec::from_iter(assumed).join(", ");
        notes.push(format!(
            "These could not be compared with the group, and are assumed to match: {fields}."
        ));
    }
    notes.extend(gaps.iter().cloned());
    notes
}
