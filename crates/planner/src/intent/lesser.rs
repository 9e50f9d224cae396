//! The fields that a file can come to state without its pool needing new machines.

use super::Options;
use remuda_model::adoption::Candidate;
use remuda_model::cloud::Owned;
use remuda_model::fleet::{MachineSpec, Pool};
use remuda_model::generation::{Pins, hash_in, is_earlier_release};
use remuda_model::record::PoolRecord;

/// A spec without some of its fields, under which the pool's machines may be running already.
pub(super) struct Lesser {
    pub spec: MachineSpec,
    /// What a plan says if they are.
    pub note: Option<String>,
}

/// The names and pins of a pool's present generation, and then of any that has groups.
pub(super) fn running_generations<'a>(
    entry: &'a PoolRecord,
    groups: &'a [&'a Owned],
) -> impl Iterator<Item = (&'a str, &'a Pins)> {
    let previous = entry.previous.iter().filter(|it| groups.iter().any(|group| group.generation == it.name));
    let recorded = entry.current.iter().chain(previous).map(|it| (it.name.as_str(), &it.pins));
    recorded.chain(groups.iter().map(|it| (it.generation.as_str(), &it.pins)))
}

/// An eksctl file keeps the release that its group was created with, while updates move the group on. Going back to
/// that release is nobody's wish. Returns what a plan says of it.
pub(super) fn drop_stale_release(
    pool: &mut Pool,
    entry: &PoolRecord,
    groups: &[&Owned],
    candidates: &[Candidate],
) -> Option<String> {
    let stated = pool.machine.release_version.as_ref().filter(|_| pool.is_translated)?;
    // Once a file has chosen the pool's release, an earlier one there is an edit.
    if entry.current.as_ref().is_some_and(|it| it.spec.release_version.is_some()) {
        return None;
    }
    let to_adopt = candidates.iter().find(|it| Some(&it.name) == pool.adopts.as_ref()).map(|it| &it.pins);
    let running = running_generations(entry, groups).map(|(_, pins)| pins).chain(to_adopt).next()?.release.as_ref()?;
    let note = format!("The file's release {stated} is passed over, as the nodes run the later {running}.");
    is_earlier_release(stated, running).then(|| {
        pool.machine.release_version = None;
        note
    })
}

/// The lesser form of a pool's spec under which some of its machines run.
pub(super) fn lesser_form(
    pool: &Pool,
    spec: &MachineSpec,
    entry: &PoolRecord,
    groups: &[&Owned],
    options: &Options,
) -> Option<Lesser> {
    running_generations(entry, groups).find_map(|(name, pins)| {
        lesser_forms(pool, spec, pins, options).into_iter().find(|form| form.spec.hash() == hash_in(name))
    })
}

fn lesser_forms(pool: &Pool, spec: &MachineSpec, running: &Pins, options: &Options) -> Vec<Lesser> {
    let mut forms = Vec::new();
    if spec.release_version.is_some() && running.release == spec.release_version {
        forms.push(Lesser { spec: MachineSpec { release_version: None, ..spec.clone() }, note: None });
    }
    // Generations are on record that were made from such a file without these fields. The file need not have changed.
    let (release_version, placement, efa, capacity_reservation) = Default::default();
    let mut plain = MachineSpec { release_version, placement, efa, capacity_reservation, ..spec.clone() };
    plain.volumes.iter_mut().for_each(|volume| volume.disk.snapshot = None);
    if pool.is_translated && !options.update_images && plain != *spec {
        let kept = plain.fields();
        let waiting = Vec::from_iter(spec.fields().into_keys().filter(|field| !kept.contains_key(field)));
        let note = format!(
            "The pool's generation was made without {}, which the next one will have. --update-images makes that now.",
            waiting.join(", ")
        );
        forms.push(Lesser { spec: plain, note: Some(note) });
    }
    forms
}
