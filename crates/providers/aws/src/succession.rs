//! What a pool's next generation takes from the machines before it, and when it needs none.

use std::collections::BTreeSet;

use remuda_model::adoption::Succession;
use remuda_model::cloud::{ForeignSetting, Launch};
use remuda_model::fleet::{MachineSpec, Pool};
use remuda_model::generation::{Generation, Pins, is_earlier_release};
use remuda_model::record::PoolRecord;
use remuda_provider::Equivalent;

use crate::hash::fields;
use crate::spec::{OnAws, is_on_aws};

/// Gives a new generation the network of the machines before it, where its pool leaves that open.
/// Returns what a plan says of it.
pub(crate) fn keep_network(
    succession: &Succession,
    pool: &Pool,
    entry: &PoolRecord,
    new: &mut Generation,
) -> Vec<String> {
    let Generation { spec, pins, .. } = new;
    let found = pins.clone();
    let names_no_groups = |spec: &MachineSpec| {
        spec.aws().security_groups.is_empty() && spec.aws().launch_template.is_none()
    };
    let earlier = entry.current.as_ref();
    let inherited =
        earlier.filter(|generation| generation.pins.is_inherited || pool.adopts.is_some());
    // What a generation was given by default is kept only once it has worked: it may be why that one failed.
    if let Some(earlier) = inherited
        .or(entry.last_sound())
        .filter(|generation| is_on_aws(&generation.spec))
    {
        if names_no_groups(spec) && names_no_groups(&earlier.spec) {
            pins.security_groups
                .clone_from(&earlier.pins.security_groups);
        }
        if spec.aws().subnets.is_empty()
            && earlier.spec.aws().subnets.is_empty()
            && !earlier.pins.subnets.is_empty()
        {
            pins.subnets.clone_from(&earlier.pins.subnets);
        }
    }
    let first = succession
        .predecessors
        .iter()
        .find(|predecessor| predecessor.generation.is_none());
    let theirs = first
        .into_iter()
        .flat_map(|predecessor| &predecessor.settings)
        .filter(|setting| setting.field == "securityGroups");
    let theirs = Vec::from_iter(theirs.map(|setting| setting.value.clone()));
    // A template may also call a group by its name, which one in a VPC cannot.
    let are_ids = !theirs.is_empty() && theirs.iter().all(|id| id.starts_with("sg-"));
    if earlier.is_none() && names_no_groups(spec) && are_ids {
        pins.security_groups = theirs;
    }
    let groups = |pins: &Pins| BTreeSet::from_iter(pins.security_groups.clone());
    let subnets = |pins: &Pins| BTreeSet::from_iter(pins.subnets.values().flatten().cloned());
    let kept = [
        ("securityGroups", groups(&found), groups(pins)),
        ("subnets", subnets(&found), subnets(pins)),
    ];
    let notes = kept
        .into_iter()
        .filter(|(_, usual, kept)| usual != kept)
        .map(|(field, _, kept)| {
            let kept = Vec::from_iter(kept).join(", ");
            format!(
                "The pool names no `{field}`, so new machines keep those of the old ones: {kept}."
            )
        });
    let notes = Vec::from_iter(notes);
    pins.is_inherited = !notes.is_empty();
    notes
}

/// Whether the pool's own fields have a setting of another group.
pub(crate) fn keeps(launch: &Launch, ForeignSetting { field, value }: &ForeignSetting) -> bool {
    let spec = launch.generation.spec.aws();
    let settings = &launch.settings;
    match field.as_str() {
        "targetGroups" => settings.target_groups.contains(value),
        "securityGroups" => launch.generation.pins.security_groups.contains(value),
        "keyPair" => spec.key_pair.as_ref() == Some(value),
        "instanceProfile" => spec
            .instance_profile
            .as_ref()
            .is_some_and(|own| own.rsplit('/').next() == value.rsplit('/').next()),
        "spot" => spec.spot.is_some(),
        "volumes" => spec
            .volumes
            .iter()
            .any(|volume| value.contains(&volume.device)),
        other => other
            .strip_prefix("tags.")
            .is_some_and(|key| settings.tags.get(key) == Some(value)),
    }
}

/// Whether a field of a pool can say a group's setting.
pub(crate) fn has_field(setting: &ForeignSetting) -> bool {
    let fields = [
        "targetGroups",
        "securityGroups",
        "keyPair",
        "instanceProfile",
        "spot",
        "volumes",
    ];
    fields.contains(&setting.field.as_str()) || setting.field.starts_with("tags.")
}

/// An eksctl file keeps the release that its group was created with, while updates move the group on. Nobody means
/// to go back to that release. Returns what a plan says of it.
pub(crate) fn drop_stale_release(
    pool: &mut Pool,
    current: Option<&Generation>,
    running: &Pins,
) -> Option<String> {
    let stated = pool
        .machine
        .aws()
        .release_version
        .as_ref()
        .filter(|_| pool.is_translated)?;
    // Once a file has chosen the pool's release, an earlier one there is an edit.
    if current.is_some_and(|generation| generation.spec.aws().release_version.is_some()) {
        return None;
    }
    let running = running.release.as_ref()?;
    let note = format!(
        "The file's release {stated} is passed over, as the nodes run the later {running}."
    );
    is_earlier_release(stated, running).then(|| {
        pool.machine.aws_mut().release_version = None;
        note
    })
}

/// The spec without the fields that a file can come to state with no need of new machines.
pub(crate) fn equivalents(
    pool: &Pool,
    spec: &MachineSpec,
    running: &Pins,
    update_images: bool,
) -> Vec<Equivalent> {
    let mut forms = Vec::new();
    let mut plain = spec.clone();
    plain.aws_mut().release_version = None;
    if running.release.is_some() && running.release == spec.aws().release_version {
        forms.push(Equivalent {
            spec: plain.clone(),
            note: None,
        });
    }
    // Generations are on record that were made from such a file without these fields. The file need not have changed.
    let mut machine = plain.aws_mut();
    machine.placement = Default::default();
    machine.efa = false;
    machine.capacity_reservation = Default::default();
    machine
        .volumes
        .iter_mut()
        .for_each(|volume| volume.disk.snapshot = None);
    drop(machine);
    if pool.is_translated && !update_images && plain != *spec {
        let kept = fields(&plain);
        let waiting = Vec::from_iter(
            fields(spec)
                .into_keys()
                .filter(|field| !kept.contains_key(field)),
        );
        let note = format!(
            "The pool's generation was made without {}, which the next one will have. --update-images makes that now.",
            waiting.join(", ")
        );
        forms.push(Equivalent {
            spec: plain,
            note: Some(note),
        });
    }
    forms
}
