//! Whether a change can be left to a backend's own update.

use std::collections::BTreeSet;

use crate::intent::Existing;
use crate::spans::may_host_zonal_volumes;
use remuda_model::cloud::{Group, Launch, Owned};
use remuda_model::generation::{Generation, is_earlier_release, is_under};
use remuda_model::ids::PoolName;
use remuda_model::record::PoolRecord;
use remuda_model::version::minor_of;
use remuda_provider::Registry;

/// Why remuda replaces a pool's nodes itself, although the pool asks for its backend's own update.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Fields(Vec<String>),
    /// No backend updates to an older version or image.
    Backwards,
    Zones,
    /// It relies on the rebalancing of zones to put a node where the old one was, and remuda keeps that suspended.
    ZonalVolumes,
    /// The pool's groups are of a generation that is not on record, or stand beside their replacements.
    UnderWay,
}

/// The groups to update to `launch`, which are all that are of another generation.
pub(crate) fn groups_to_update<'a>(
    providers: &Registry,
    launch: &Launch,
    entry: &PoolRecord,
    groups: &[&'a Owned],
) -> Result<Vec<&'a Owned>, Obstacle> {
    let target = &launch.generation;
    let old: Vec<&Owned> = groups
        .iter()
        .copied()
        .filter(|owned| owned.generation != target.name)
        .collect();
    if old.is_empty() {
        return Ok(old);
    }
    let previous = entry
        .previous
        .as_ref()
        .filter(|previous| old.iter().all(|owned| owned.generation == previous.name));
    let previous = previous
        .filter(|_| entry.rollout.is_none())
        .ok_or(Obstacle::UnderWay)?;
    let minor = |generation: &Generation| {
        generation
            .spec
            .kubernetes_version
            .as_deref()
            .and_then(minor_of)
    };
    let provider = providers.of(&previous.spec);
    let running = provider
        .traits(&previous.spec)
        .release
        .or_else(|| previous.pins.release.clone());
    let is_older = launch
        .traits
        .release
        .as_ref()
        .zip(running)
        .is_some_and(|(chosen, running)| is_earlier_release(chosen, &running));
    if entry.failure_of(&previous.name).is_some() || minor(target) < minor(previous) || is_older {
        return Err(Obstacle::Backwards);
    }

    let from = provider.fields(&previous.spec);
    let to = providers.of(&target.spec).fields(&target.spec);
    let is_supported = |field: &str| {
        // A group launches either its own image or its backend's, for good.
        let changes_kind = field == "image" && from.contains_key(field) != to.contains_key(field);
        !changes_kind
            && launch
                .abilities
                .delegates
                .iter()
                .any(|delegate| is_under(field, delegate))
    };
    let changed = from
        .keys()
        .chain(to.keys())
        .filter(|field| from.get(*field) != to.get(*field));
    let unsupported: BTreeSet<&String> = changed.filter(|field| !is_supported(field)).collect();
    if !unsupported.is_empty() {
        return Err(Obstacle::Fields(unsupported.into_iter().cloned().collect()));
    }

    let mut covered: Vec<&str> = groups.iter().flat_map(|owned| owned.zone.zones()).collect();
    let mut wanted: Vec<&str> = launch.settings.zones.iter().map(String::as_str).collect();
    covered.sort_unstable();
    wanted.sort_unstable();
    if covered == wanted {
        Ok(old)
    } else {
        Err(Obstacle::Zones)
    }
}

/// Refuses to start on a group of several zones whose pods may be tied to one. An update that has begun goes on.
pub(crate) fn check_volumes(
    launch: &Launch,
    old: &[&Owned],
    existing: Existing<'_>,
) -> Result<(), Obstacle> {
    let has_begun = existing.inventory.groups.iter().any(|group| {
        let own = group
            .owned
            .as_ref()
            .filter(|owned| owned.pool == launch.pool);
        own.is_some_and(|owned| {
            owned.generation == launch.generation.name || group.backend_update.is_some()
        })
    });
    let spans_zones = old.iter().any(|owned| owned.zone.zones().count() > 1);
    let may_strand = spans_zones && !has_begun && may_host_zonal_volumes(launch, existing.state);
    if may_strand {
        Err(Obstacle::ZonalVolumes)
    } else {
        Ok(())
    }
}

/// What a plan says of a change that is left to the backend.
pub(crate) fn note(backend: &str) -> String {
    format!(
        "Backend {backend} replaces these nodes by its own update; remuda checks for blockers, starts it and watches. \
         It keeps disruption budgets. It does not keep maxSurge, the canary, the waits for load balancers and \
         volumes, or the pace of workloads with no budget, and `pause` and `rollback` do not stop it."
    )
}

/// What a plan says of a group that stays in generation `target` after its update to another has failed.
pub(crate) fn note_on_mixed(group: &Group, pool: &PoolName, target: &str) -> Option<String> {
    group
        .owned
        .as_ref()
        .filter(|owned| owned.pool == pool && owned.generation == target)?;
    let failed = group
        .backend_update
        .as_ref()
        .filter(|update| update.failure.is_some())?;
    Some(format!(
        "An update of group {} to generation {} failed, and machines that it launched may remain. They are assumed to be \
         of the group's generation, and go when that is next replaced.",
        group.id, failed.generation
    ))
}

impl Obstacle {
    pub(crate) fn note(&self, backend: &str) -> String {
        let why = match self {
            Obstacle::Fields(fields) => format!("cannot change {}", fields.join(", ")),
            Obstacle::Backwards => "cannot go back to an earlier version or image".to_owned(),
            Obstacle::Zones => "cannot change zones".to_owned(),
            Obstacle::ZonalVolumes => {
                "may not replace a node in the zone of its pods' volumes".to_owned()
            }
            Obstacle::UnderWay => "cannot take over a rollout that has begun".to_owned(),
        };
        format!("Backend {backend}'s own update {why}, so remuda replaces the nodes itself.")
    }
}
