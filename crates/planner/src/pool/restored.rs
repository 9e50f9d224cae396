//! Tells a record that is older than its pool's machines, as one from a backup is.

use super::{Member, ObservedPool, Origin};
use remuda_model::fleet::Strategy;
use remuda_model::generation::hash_in;
use remuda_model::names;
use remuda_model::phrase::{comment, counted};
use remuda_model::prerequisite::{Prerequisite, Remedy};
use remuda_model::record::PoolRecord;

/// A blocker if a run would undo a rollout that the `stored` record does not know of.
///
/// A rollout is stored before its first launch, and stays until every other generation's machines are gone.
pub fn stale_record(pool: &ObservedPool<'_>, stored: Option<&PoolRecord>) -> Option<Prerequisite> {
    let target = &pool.launch()?.generation.name;
    let own = pool
        .members
        .iter()
        .filter(|member| member.is_alive() && member.node.is_some());
    let own = own.filter_map(|member| {
        if let Origin::Own(group) = member.origin {
            Some((&group.generation, member))
        } else {
            None
        }
    });
    let launched = |member: &Member<'_>| member.machine.map(|machine| machine.launched);
    let newest_of_target = own
        .clone()
        .filter(|(name, _)| *name == target)
        .map(|(_, machine)| launched(machine))
        .max()
        .flatten();
    let (generation, _) = own
        .clone()
        .filter(|(name, _)| *name != target)
        .max_by_key(|(_, machine)| launched(machine))?;
    let machines = own
        .filter(|(name, _)| *name == generation)
        .map(|(_, machine)| machine);
    let is_newer = machines.clone().map(launched).min().flatten() > newest_of_target;

    let is_unknown = match stored {
        Some(entry) => {
            let is_retargeted = entry
                .current
                .as_ref()
                .is_none_or(|current| current.name != *target);
            // A backend's own update is not stored as a rollout, and cannot be called off.
            let is_delegated = pool.goal.pool.rollout.strategy == Strategy::Delegate;
            entry.is_settled() && !is_retargeted && !is_delegated
        }
        // With no record, the file cannot tell two images of one spec apart.
        None => hash_in(generation) == hash_in(target) && is_newer,
    };
    let name = &pool.goal.pool.name;
    is_unknown.then(|| Prerequisite {
        remedy: Remedy::Blocks,
        pool: Some(name.clone()),
        subject: format!("record of pool {name}"),
        message: format!(
            "Pool {name} has {} of generation {generation}, but its record knows of no rollout to that. The record may \
             have been lost, or restored from a backup, and going on would reverse that rollout, to generation {target}.",
            counted(machines.count(), "machine")
        ),
        fix: Some(format!(
            "kubectl get nodes -L {}{}",
            names::GENERATION,
            comment("then apply the file that began it, with its --update-images or --retry; to go back, --allow-blocked")
        )),
    })
}
