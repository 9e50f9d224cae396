//! The fields that a file can come to state without its pool needing new machines.

use super::Options;
use crate::fleet::{MachineSpec, Pool};
use crate::generation::Pins;

/// A spec without some of its fields, under which the pool's machines may be running already.
pub(super) struct Lesser {
    pub spec: MachineSpec,
    /// What a plan says if they are.
    pub note: Option<String>,
}

/// The lesser forms of a pool's spec. `running` has the pins of the pool's present generation.
pub(super) fn lesser_forms(pool: &Pool, spec: &MachineSpec, running: Option<&Pins>, options: &Options) -> Vec<Lesser> {
    let mut forms = Vec::new();
    if spec.release_version.is_some() && running.is_some_and(|pins| pins.release == spec.release_version) {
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
