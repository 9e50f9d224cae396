//! What Kubernetes and remuda demand of a Fleet, whatever its providers.
//!
//! Messages never name the pool, so that a mistake in the defaults reads the same for all and is told once.

mod layer;
mod pool;
mod pools;

use remuda_document::problem::Problems;
use remuda_document::shape::Item;
use remuda_provider::{Registry, StatedFleet};

/// Checks all that involves more than one value, and has the providers do so.
pub(crate) fn check(providers: &Registry, fleet: &StatedFleet<'_>, problems: &mut Problems) {
    let spec = fleet.spec;
    for written in spec.get("defaults").into_iter().chain(spec.list("pools")) {
        layer::check(written, problems);
    }
    providers
        .all()
        .for_each(|provider| provider.check_fleet(fleet, problems));
    // Unreadable defaults may hold anything, so nothing can be said of the merged pools.
    if spec.get("defaults").is_none_or(Item::is_valid) && !fleet.misplaced.contains("defaults") {
        fleet
            .pools
            .iter()
            .for_each(|stated| pool::check(providers, stated, fleet, problems));
    }
    pools::check(spec, fleet.pools, problems);
}
