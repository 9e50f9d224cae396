//! Which generation a pool's spec stands for, and making that the record's target.

use super::equivalent::PoolHistory;
use super::{Existing, Options};
use remuda_model::api::Node;
use remuda_model::cloud::Owned;
use remuda_model::fleet::{MachineSpec, Pool};
use remuda_model::generation::{Generation, hash_in};
use remuda_model::ids::GenerationName;
use remuda_model::names;
use remuda_model::record::PoolRecord;

/// Fills in a missing version: the one that the pool already runs if nothing else changed, or else the cluster's.
pub(super) fn versioned_spec(
    fleet: &str,
    pool: &Pool,
    history: PoolHistory<'_>,
    existing: Existing<'_>,
    options: &Options,
) -> MachineSpec {
    let PoolHistory {
        provider,
        entry,
        groups,
    } = history;
    if pool.machine.kubernetes_version.is_some() {
        return pool.machine.clone();
    }
    let at = |version: Option<String>| MachineSpec {
        kubernetes_version: version,
        ..pool.machine.clone()
    };
    let recorded = entry.generations();
    let known: Vec<&GenerationName> = recorded
        .clone()
        .map(|generation| &generation.name)
        .chain(groups.iter().map(|owned| &owned.generation))
        .collect();
    let of_pool = |node: &&Node| {
        node.label(names::FLEET) == Some(fleet) && node.label(names::POOL) == Some(&pool.name)
    };
    let running = existing
        .state
        .nodes()
        .map(|(_, node)| node)
        .filter(of_pool)
        .take(20)
        .filter_map(Node::minor_version);
    let mut earlier = recorded
        .filter_map(|generation| generation.spec.kubernetes_version.clone())
        .chain(running)
        .map(Some)
        .map(at);
    let is_known = |spec: &MachineSpec| {
        known
            .iter()
            .any(|name| hash_in(name) == provider.hash(spec))
    };
    let has_equivalent = |spec: &MachineSpec| history.equivalent(pool, spec, options).is_some();
    earlier
        .find(|spec| !options.update_images && (is_known(spec) || has_equivalent(spec)))
        .unwrap_or_else(|| at(existing.cluster_version.map(str::to_owned)))
}

/// The generation that exists for the spec of one that was just looked up, with its own pins.
pub(super) fn known_target(
    fresh: &Generation,
    entry: &PoolRecord,
    groups: &[&Owned],
    options: &Options,
    notes: &mut Vec<String>,
) -> Option<Generation> {
    let is_same = |name: &str| {
        if options.update_images {
            fresh.name == name
        } else {
            hash_in(name) == hash_in(&fresh.name)
        }
    };
    let recorded = entry
        .generations()
        .find(|generation| is_same(&generation.name))
        .cloned();
    let known = recorded.or_else(|| {
        // The record is lost, so the groups' tags stand in for it.
        let first = groups.iter().find(|owned| is_same(&owned.generation))?;
        let mut pins = first.pins.clone();
        let siblings = groups
            .iter()
            .filter(|owned| owned.generation == first.generation);
        pins.subnets
            .extend(siblings.flat_map(|owned| owned.pins.subnets.clone()));
        Some(Generation {
            name: first.generation.clone(),
            spec: fresh.spec.clone(),
            pins,
        })
    })?;
    if known.pins.image != fresh.pins.image {
        notes.push(format!(
            "A newer image is available: {} (the pool runs {}). --update-images replaces the nodes with it.",
            fresh.pins.image, known.pins.image
        ));
    }
    Some(known)
}

/// A generation that the pool runs, if that lacks only fields which need no new machines.
pub(super) fn equivalent_target(
    pool: &Pool,
    fresh: &Generation,
    history: PoolHistory<'_>,
    options: &Options,
    notes: &mut Vec<String>,
) -> Option<Generation> {
    let form = history.equivalent(pool, &fresh.spec, options)?;
    let generation = history.provider.generation(form.spec, fresh.pins.clone());
    let known = known_target(&generation, history.entry, history.groups, options, notes)?;
    notes.extend(form.note);
    Some(known)
}

/// Makes `target` the record's current generation, unless it has failed before. Returns whether that is a change.
pub(super) fn aim_at(
    entry: &mut PoolRecord,
    target: Generation,
    options: &Options,
    notes: &mut Vec<String>,
) -> bool {
    let retried = options.retry && entry.failure_of(&target.name).is_some();
    if retried {
        entry
            .failed
            .retain(|failure| failure.generation != target.name);
        entry.proven.retain(|name| *name != target.name);
    }
    if let Some(failure) = entry.failure_of(&target.name) {
        let what = failure
            .cause
            .as_ref()
            .map_or("was rolled back".to_owned(), |cause| {
                format!("failed its canary ({cause})")
            });
        notes.push(format!(
            "Generation {} {what}. Change the pool, or pass --retry to try it again.",
            target.name
        ));
        return false;
    }
    let current = entry.current.clone();
    let previous = entry.previous.clone();
    if current
        .as_ref()
        .is_some_and(|generation| generation.name == target.name)
    {
        if retried {
            entry.retarget(current, previous);
        }
        return retried;
    }
    // A generation that never proved itself is no place to roll back to.
    let settled = entry.settled.as_ref().map(|settled| &settled.generation);
    let sound = entry.is_proven()
        || current
            .as_ref()
            .is_some_and(|generation| Some(&generation.name) == settled);
    let previous = previous.filter(|generation| generation.name != target.name);
    entry.retarget(Some(target), if sound { current } else { previous });
    true
}
