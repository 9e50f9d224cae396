//! Launching the target generation within the surge, and waiting for its nodes.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::fleet::PoolTick;
use super::needs::{Need, needs_on};
use super::{Wait, deaths};
use crate::pool::{Survey, ZoneTally, vacant_node};
use remuda_model::api::Stage;
use remuda_model::cloud::CloudStep;
use remuda_model::event::Event;
use remuda_model::state::PodEntry;

/// Adds what an autoscaler has launched since the rollout began to the pool's live target.
/// Returns whether the record was up to date already.
pub(super) fn follow_autoscaler(tick: &mut PoolTick<'_, '_>) -> bool {
    let pool = tick.pool;
    let Some(mut progress) = pool.caught_up() else { return true };
    if pool.launch().is_some() {
        progress.live_target = pool.shares();
    }
    let current = pool.progress() == Some(&progress);
    if !current {
        tick.write_progress(|stored| *stored = progress);
    }
    current
}

/// Launches what the surge allows, or one machine while the generation is on trial.
/// Returns whether more nodes are on their way.
pub(super) fn grow(tick: &mut PoolTick<'_, '_>, on_trial: bool) -> bool {
    let pool = tick.pool;
    if pool.launch().is_none() {
        return false;
    }
    deaths::count(tick);
    let allowed = if on_trial { headroom(pool).min(allowed_on_trial(pool)) } else { headroom(pool) };

    // The canary goes where the most needs can be tried, as a pod with a zonal volume cannot leave its zone.
    let is_canary = on_trial && allowed.min(pool.deficit()) > 0 && pool.staying().next().is_none();
    let needs_in =
        |zone: usize| needs_on(tick.observed.state, pool.leaving().filter(|it| is_canary && it.zone == zone));
    let is_volume = |need: &Need| matches!(need, Need::Volume(_));
    let drivers =
        Vec::from_iter((0..pool.zones.len()).map(|zone| needs_in(zone).into_iter().filter(is_volume).count()));

    let mut adding = vec![0; pool.zones.len()];
    for _ in 0..allowed.min(pool.deficit()) {
        let lacking = pool.zones.iter().enumerate().filter(|(index, zone)| zone.kept + adding[*index] < zone.want);
        // First a zone that has lost a machine, as pods may be waiting for it.
        // Then the zone furthest from its share, and of those the one with the most old nodes to empty.
        let rank = |(index, zone): &(usize, &ZoneTally<'_>)| {
            (
                zone.alive + zone.group.map_or(0, |it| it.unfilled()) + adding[*index] >= zone.want,
                Reverse(drivers[*index]),
                u64::from(zone.kept + adding[*index]) * 1_000_000 / u64::from(zone.want),
                Reverse(zone.alive.saturating_sub(zone.kept)),
            )
        };
        if let Some((index, _)) = lacking.min_by_key(rank) {
            adding[index] += 1;
        }
    }
    if on_trial && allowed == 0 {
        stranding_zones(tick).into_iter().take(headroom(pool) as usize).for_each(|zone| adding[zone] = 1);
    }
    pool.zones.iter().zip(&adding).for_each(|(zone, count)| launch_in(tick, zone, *count));

    let waits = arrivals(tick);
    let coming = adding.iter().any(|count| *count > 0) || !waits.is_empty() && !awaits_own_server(pool, &waits);
    tick.out.progress.booting += waits.len() as u32;
    tick.out.progress.nodes_left += waits.len() as u32;
    tick.out.waits.extend(waits);
    coming
}

/// The pods that wait for their volumes in a zone that has lost every machine, each with that zone.
pub(super) fn stranded_pods<'a>(tick: &mut PoolTick<'a, '_>) -> Vec<(usize, &'a PodEntry)> {
    let (pool, state) = (tick.pool, tick.observed.state);
    let empty =
        pool.zones.iter().enumerate().filter(|(_, it)| it.want > 0 && it.alive + it.kept == 0 && it.width() == 1);
    let may_strand = empty.clone().next().is_some() && state.pending_pods().next().is_some();
    let Some(launch) = pool.launch().filter(|_| may_strand) else { return Vec::new() };
    let tied = Vec::from_iter(tick.evictor.room.homeless().into_iter().filter(|it| !it.pod.claims.is_empty()));
    let placer = tick.evictor.room.placer();
    let mut stranded = Vec::new();
    for (index, zone) in empty {
        let node = vacant_node(state, launch, zone.name);
        stranded.extend(tied.iter().filter(|entry| placer.fits_new(entry, &node)).map(|entry| (index, *entry)));
    }
    stranded
}

/// Stranded pods may hold the very budgets that the canary's probes need, so once it has joined their zones do not wait
/// for its verdict.
fn stranding_zones(tick: &mut PoolTick<'_, '_>) -> BTreeSet<usize> {
    let is_replacing = tick.pool.leaving().next().is_some() && tick.pool.staying().any(|member| member.serving);
    let stranded = if is_replacing { stranded_pods(tick) } else { Vec::new() };
    stranded.into_iter().map(|(zone, _)| zone).collect()
}

/// Whether a whole pool with no surge waits only for a server, which then has to be one of its own.
fn awaits_own_server(pool: &Survey<'_>, waits: &[Wait]) -> bool {
    pool.launch().is_some_and(|it| it.traits.takes_servers())
        && pool.goal.pool.rollout.limits(pool.size).0 == 0
        && pool.alive() >= pool.size
        && waits.iter().all(|it| matches!(it, Wait::Launch { error: Some(_), .. }))
}

/// The canary. Once that has joined, also what an autoscaler has ordered, as pods are waiting for it.
fn allowed_on_trial(pool: &Survey<'_>) -> u32 {
    if pool.is_ordered() && pool.staying().any(|member| member.serving) {
        let unfilled: u32 = pool.groups.iter().map(|group| group.unfilled()).sum();
        return (pool.size + 1).saturating_sub(pool.alive() + unfilled);
    }
    1_u32.saturating_sub(pool.zones.iter().map(|zone| zone.kept).sum())
}

/// Asks a zone's group for more machines, once it can take the request.
pub(super) fn launch_in(tick: &mut PoolTick<'_, '_>, zone: &ZoneTally<'_>, count: u32) {
    let Some(launch) = tick.pool.launch() else { return };
    let grow = |from, to| CloudStep::Grow { launch: Arc::clone(launch), zone: zone.name.to_owned(), from, to };
    let is_slow = launch.abilities.groups_are_scarce;
    let is_free = match zone.group {
        Some(own) => own.group.busy.is_none() && !(is_slow && own.alive == 0 && own.owned.stamp.is_empty()),
        None => !is_slow,
    };
    // Such groups take minutes to make, so they are all made at once, and empty.
    if is_slow && zone.group.is_none() && zone.want > 0 {
        tick.out.cloud.push((grow(0, 0), None));
    }
    if count > 0 && is_free {
        let (from, alive) = zone.group.map_or((0, 0), |it| (it.group.desired, it.alive));
        let (name, to) = (zone.name.to_owned(), from.max(alive) + count);
        let followed = tick.pool.progress().and_then(|progress| progress.asked_of.as_ref());
        if followed == Some(&launch.generation.name) {
            // A larger size that went unanswered may yet show, and would then pass for an autoscaler's.
            let most = tick.pool.progress().and_then(|it| it.asked.get(&name)).map_or(to, |asked| to.max(*asked));
            tick.write_progress(|progress| _ = progress.asked.insert(name.clone(), most));
        }
        tick.out.cloud.push((grow(from, to), Some(Event::Launching { pool: tick.name(), zone: name, count })));
    }
}

/// How many more machines the pool may have. One that is terminating still counts.
pub(super) fn headroom(pool: &Survey<'_>) -> u32 {
    // An autoscaler's deletion must not hold up its next launch.
    let counted = pool.members.iter().chain(pool.discharged.iter().filter(|_| !pool.is_ordered()));
    let existing = counted.filter(|member| member.machine.is_some()).count() as u32;
    pool.most_machines().saturating_sub(existing + pool.groups.iter().map(|group| group.unfilled()).sum::<u32>())
}

/// The machines that have been asked for and are not in service yet.
pub(super) fn arrivals(tick: &PoolTick<'_, '_>) -> Vec<Wait> {
    let timeout = tick.pool.goal.pool.rollout.join_timeout;
    let unjoined = tick.pool.staying().filter(|member| member.joining && member.stage != Some(Stage::Clearing));
    let joins = unjoined.filter_map(|member| member.machine);
    let joins = joins.map(|it| Wait::Join { machine: it.id.clone(), deadline: it.launched + timeout });
    unlaunched(tick).into_iter().chain(joins).chain(deaths::verdict(tick)).collect()
}

/// The launches that are wanted, have been asked for, and have not happened.
pub(super) fn unlaunched(tick: &PoolTick<'_, '_>) -> Vec<Wait> {
    let (pool, memory) = (tick.pool, tick.observed.memory);
    let waits = pool.zones.iter().filter(|zone| zone.kept <= zone.want).filter_map(|zone| {
        let group = zone.group.filter(|group| group.unfilled() > 0)?;
        let since = memory.waiting_since(&format!("{}/{}", tick.name(), zone.name)).max(memory.last_launch);
        let (error, deadline) = (group.group.launch_error.clone(), since + pool.goal.pool.rollout.join_timeout);
        Some(Wait::Launch { pool: tick.name(), zone: zone.name.to_owned(), error, deadline })
    });
    waits.collect()
}
