//! The groups that a plan creates, adopts, shrinks and deletes.

use crate::pool::{Aim, ObservedPool};
use remuda_model::ids::{GenerationName, GroupId, ZoneSet};
use remuda_model::report::{GroupAction, GroupPlan};
use remuda_provider::Registry;

pub(super) fn of_pool(providers: &Registry, pool: &ObservedPool<'_>) -> Vec<GroupPlan> {
    if matches!(pool.aim, Aim::Hold | Aim::Failed(_)) || pool.is_delegated() {
        return Vec::new();
    }
    let group = |action,
                 name: Option<&GroupId>,
                 generation: Option<&GenerationName>,
                 span: &ZoneSet| GroupPlan {
        action,
        name: name.cloned(),
        generation: generation.cloned(),
        zones: span.real_zones().map(str::to_owned).collect(),
        changes: Vec::new(),
    };
    let mut groups = Vec::new();
    if let Some(launch) = pool.launch() {
        let target = Some(&launch.generation.name);
        groups.extend(pool.goal.adoption.iter().map(|adoption| GroupPlan {
            changes: adoption.effects.clone(),
            ..group(
                GroupAction::Adopt,
                Some(&adoption.candidate.group.id),
                target,
                &adoption.candidate.span(),
            )
        }));
        groups.extend(new_spans(pool).map(|span| group(GroupAction::Create, None, target, span)));
        let mut shrinking = Vec::from_iter(
            providers
                .all()
                .flat_map(|provider| provider.takeover_effects()),
        );
        shrinking.push("lowers its size, and its minimum if need be".to_owned());
        let foreign = launch
            .succession
            .predecessors
            .iter()
            .filter(|predecessor| predecessor.generation.is_none());
        groups.extend(foreign.map(|predecessor| GroupPlan {
            changes: shrinking.clone(),
            ..group(
                GroupAction::Shrink,
                Some(&predecessor.group),
                None,
                &ZoneSet::default(),
            )
        }));
    }
    // A retreat keeps the groups that still have a machine which stays.
    let stays = |id: &GroupId| {
        let mut kept = pool
            .members
            .iter()
            .filter(|member| !member.leaving && member.is_alive())
            .filter_map(|member| member.machine);
        kept.any(|machine| machine.group.as_ref() == Some(id))
    };
    let is_real =
        |backend: &str| {
            !pool.goal.launches.iter().any(|launch| {
                launch.abilities.groupless && launch.generation.spec.backend == backend
            })
        };
    let old = pool
        .groups
        .iter()
        .filter(|own| !pool.is_target(own) && is_real(&own.owned.backend) && !stays(&own.group.id));
    groups.extend(old.map(|own| {
        group(
            GroupAction::Delete,
            Some(&own.group.id),
            Some(&own.owned.generation),
            &own.owned.zone,
        )
    }));
    groups
}

/// The spans in which the target lacks a group that it needs.
pub(super) fn new_spans<'a>(pool: &'a ObservedPool<'_>) -> impl Iterator<Item = &'a ZoneSet> {
    let launch = pool.launch().filter(|launch| !launch.abilities.groupless);
    let is_needed =
        move |want: u32| launch.is_some_and(|launch| want > 0 || launch.is_autoscaled());
    pool.zones
        .iter()
        .filter(move |zone| zone.listed && zone.group.is_none() && is_needed(zone.want))
        .map(|zone| &zone.name)
}
