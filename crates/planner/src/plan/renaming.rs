//! A pool or a Fleet under a new name is another one, and inherits nothing from the pool that is pruned.

use crate::pool::{Aim, ObservedPool};
use remuda_model::accept;
use remuda_model::adoption::Predecessor;
use remuda_model::finding::BlockReason;
use remuda_model::ids::NO_ZONE;
use remuda_model::prerequisite::{Prerequisite, Remedy};
use remuda_model::state::ClusterState;

/// Whether a pool is pruned as its work passes on: to a pool that is new or names its group, or to another Fleet's namesake.
pub fn seems_renamed(
    pool: &ObservedPool<'_>,
    all: &[ObservedPool<'_>],
    fleet: &str,
    state: &ClusterState,
) -> bool {
    if !matches!(pool.aim, Aim::Delete) {
        return false;
    }
    let is_its_group = |name: &String| {
        pool.groups
            .iter()
            .any(|own| own.group.id.rsplit('/').next() == Some(name))
    };
    let follows = |other: &ObservedPool<'_>| {
        other.launch().is_some()
            && (other.entry.is_none_or(|entry| entry.settled.is_none())
                || other.goal.pool.adopts.iter().any(is_its_group))
    };
    let mut other_fleets = state
        .records
        .values()
        .filter(|record| record.fleet != fleet);
    all.iter().any(follows)
        || other_fleets.any(|record| record.pools.contains_key(&pool.goal.pool.name))
}

/// Its groups in a cloud.
pub fn groups_of(pool: &ObservedPool<'_>) -> Vec<Predecessor> {
    let in_a_cloud = pool.groups.iter().filter(|own| own.owned.zone != NO_ZONE);
    let groups = in_a_cloud.map(|own| Predecessor {
        group: own.group.id.clone(),
        generation: Some(own.owned.generation.clone()),
        settings: Vec::new(),
    });
    groups.collect()
}

/// The finding for a renamed pool whose groups have these settings beyond its fields, if they have any.
pub fn loss(pool: &ObservedPool<'_>, unstated: &[String]) -> Option<Prerequisite> {
    let name = &pool.goal.pool.name;
    let accept = &pool.goal.pool.rollout.drain.accept;
    let is_accepted = accept.cover(BlockReason::SettingsLost, || [name]);
    (!unstated.is_empty()).then(|| Prerequisite {
        remedy: if is_accepted { Remedy::Accepted } else { Remedy::Loses },
        pool: Some(name.clone()),
        subject: format!("pool {name}"),
        message: format!(
            "Pool {name} is deleted, and no pool of another name or Fleet inherits what it has: {}.",
            unstated.join("; ")
        ),
        fix: (!is_accepted).then(|| accept::fix(BlockReason::SettingsLost, name, "or keep the name")),
    })
}
