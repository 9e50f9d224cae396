//! Launching the target generation within the surge, and waiting for its nodes.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Wait;
use super::fleet::PoolTick;
use crate::cloud::CloudStep;
use crate::event::Event;
use crate::model::Stage;
use crate::pool::{Survey, ZoneTally};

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
    let Some(launch) = pool.launch() else { return false };
    let kept: u32 = pool.zones.iter().map(|zone| zone.kept).sum();
    let allowed = if on_trial { headroom(pool).min(1_u32.saturating_sub(kept)) } else { headroom(pool) };

    let mut adding = vec![0; pool.zones.len()];
    for _ in 0..allowed.min(pool.deficit()) {
        let lacking = pool.zones.iter().enumerate().filter(|(index, zone)| zone.kept + adding[*index] < zone.want);
        // First a zone that has lost a machine, as pods may be waiting for it.
        // Then the zone furthest from its share, and of those the one with the most old nodes to empty.
        let rank = |(index, zone): &(usize, &ZoneTally<'_>)| {
            (
                zone.alive + zone.group.map_or(0, |it| it.unfilled()) + adding[*index] >= zone.want,
                u64::from(zone.kept + adding[*index]) * 1_000_000 / u64::from(zone.want),
                Reverse(zone.alive.saturating_sub(zone.kept)),
            )
        };
        if let Some((index, _)) = lacking.min_by_key(rank) {
            adding[index] += 1;
        }
    }
    let is_slow = launch.abilities.groups_are_scarce;
    // Such groups take minutes to make, so they are all made at once, and empty.
    for zone in pool.zones.iter().filter(|zone| is_slow && zone.group.is_none() && zone.want > 0) {
        let step = CloudStep::Grow { launch: Arc::clone(launch), zone: zone.name.to_owned(), from: 0, to: 0 };
        tick.out.cloud.push((step, None));
    }
    let is_free = |zone: &ZoneTally<'_>| match zone.group {
        Some(own) => own.group.busy.is_none() && !(is_slow && own.alive == 0 && own.owned.stamp.is_empty()),
        None => !is_slow,
    };
    for (zone, count) in pool.zones.iter().zip(adding.iter().copied()).filter(|(it, count)| *count > 0 && is_free(it)) {
        let (from, alive) = zone.group.map_or((0, 0), |it| (it.group.desired, it.alive));
        let (name, to) = (zone.name.to_owned(), from.max(alive) + count);
        if launch.is_autoscaled() {
            tick.write_progress(|progress| _ = progress.asked.insert(name.clone(), to));
        }
        let event = Event::Launching { pool: tick.name(), zone: name.clone(), count };
        tick.out.cloud.push((CloudStep::Grow { launch: Arc::clone(launch), zone: name, from, to }, Some(event)));
    }

    let waits = arrivals(tick);
    let coming = adding.iter().any(|count| *count > 0) || !waits.is_empty();
    tick.out.headway.booting += waits.len() as u32;
    tick.out.headway.nodes_left += waits.len() as u32;
    tick.out.waits.extend(waits);
    coming
}

/// How many more machines the pool may have. One that is terminating still counts.
pub(super) fn headroom(pool: &Survey<'_>) -> u32 {
    let existing = pool.members.iter().filter(|member| member.machine.is_some()).count() as u32;
    pool.most_machines().saturating_sub(existing + pool.groups.iter().map(|group| group.unfilled()).sum::<u32>())
}

/// The machines that have been asked for and are not in service yet.
pub(super) fn arrivals(tick: &PoolTick<'_, '_>) -> Vec<Wait> {
    let (pool, memory) = (tick.pool, tick.observed.memory);
    let timeout = pool.goal.pool.rollout.join_timeout;
    let unlaunched = pool.zones.iter().filter(|zone| zone.kept <= zone.want).filter_map(|zone| {
        let group = zone.group.filter(|group| group.unfilled() > 0)?;
        let since = memory.waiting_since(&format!("{}/{}", tick.name(), zone.name)).max(memory.last_launch);
        let (error, deadline) = (group.group.launch_error.clone(), since + timeout);
        Some(Wait::Launch { pool: tick.name(), zone: zone.name.to_owned(), error, deadline })
    });
    let unjoined = pool.staying().filter(|member| member.joining && member.stage != Some(Stage::Clearing));
    let joins = unjoined.filter_map(|member| member.machine);
    unlaunched.chain(joins.map(|it| Wait::Join { machine: it.id.clone(), deadline: it.launched + timeout })).collect()
}
