//! Which old nodes start to drain.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::canary::Trial;
use super::fleet::PoolTick;
use super::{Wait, forecast, grow, order, retire};
use crate::explain::must_leave;
use crate::model::{NodeEdit, Stage};
use crate::pool::{Member, Survey};

/// Starts as many drains as the pool's limits allow, and returns their members.
/// `change_coming` says that a machine is already booting or terminating.
pub(super) fn start_drains<'a, 'm>(
    tick: &mut PoolTick<'a, '_>,
    trial: &Trial<'_>,
    idle: &[&'m Member<'a>],
    draining: usize,
    change_coming: bool,
) -> Vec<&'m Member<'a>> {
    let (pool, state) = (tick.pool, tick.observed.state);
    let has_successor = pool.staying().any(|member| member.serving);
    let chosen = match trial {
        Trial::Probing(probes) => {
            let pods = probes.iter().filter_map(|probe| state.pod(state.pod_id(&probe.uid)?));
            let hosts: Vec<_> = pods.filter(|entry| entry.pod.is_active()).filter_map(|entry| entry.node).collect();
            let is_host = |member: &Member<'_>| member.node.is_some_and(|(id, _)| hosts.contains(&id));
            idle.iter().copied().filter(|member| is_host(member) || !member.is_ready()).collect()
        }
        // Before the first new node is in service, an old one goes only to make a place for it.
        _ if pool.launch().is_some() && pool.size > 0 && !has_successor => {
            let needs_place = !change_coming && draining == 0 && grow::headroom(pool) == 0;
            pick(tick, idle, usize::from(needs_place))
        }
        Trial::Passed => {
            // While the target is still growing, its room is shared by no more nodes than the limits let it replace.
            let (surge, unavailable) = pool.goal.pool.rollout.limits(pool.size);
            let most = if is_growing(pool) { surge.saturating_add(unavailable) as usize } else { usize::MAX };
            // One that serves nothing is never held back: others may be waiting for its pods, or for its place.
            let unserving = idle.iter().filter(|member| !member.serving).count();
            pick(tick, idle, most.saturating_sub(draining).max(unserving))
        }
        _ => return Vec::new(),
    };
    for (_, node) in chosen.iter().filter_map(|member| member.node) {
        tick.out.enter(node, tick.actor, Stage::Draining, tick.observed.now);
    }
    if chosen.is_empty() && !idle.is_empty() && draining == 0 && !change_coming && !matches!(trial, Trial::Probing(_)) {
        wait_for_ready_nodes(tick);
    }
    chosen
}

/// Calls off a drain that is stuck in a zone with no node to spare, and starts one in a zone that has.
/// That frees a place for a new node where the stuck pods need it. Returns whether there was such a pair.
pub(super) fn swap_for_fuller_zone(tick: &mut PoolTick<'_, '_>, idle: &[&Member<'_>], stuck: &[&Member<'_>]) -> bool {
    let zones = &tick.pool.zones;
    let surplus = |member: &Member<'_>| i64::from(zones[member.zone].serving) - i64::from(zones[member.zone].want);
    let lacks = |member: &Member<'_>| zones[member.zone].kept < zones[member.zone].want;
    let short = stuck.iter().filter(|it| it.is_ready() && lacks(it) && surplus(it) < 0).min_by_key(|it| surplus(it));
    let spare = idle.iter().filter(|it| it.serving && surplus(it) > 0).max_by_key(|it| surplus(it));
    let Some(((_, short), (_, spare))) = short.and_then(|it| it.node).zip(spare.and_then(|it| it.node)) else {
        return false;
    };
    let (actor, at) = (tick.actor.clone(), tick.observed.now);
    let edits = vec![NodeEdit::Release { keep_cordon: false }, NodeEdit::Enter { actor, stage: Stage::Waiting, at }];
    tick.out.edit(short, edits, None);
    tick.out.enter(spare, tick.actor, Stage::Draining, at);
    true
}

pub(super) fn wait_for_ready_nodes(tick: &mut PoolTick<'_, '_>) {
    let wait = Wait::TooFewReady { pool: tick.name(), ready: tick.pool.serving(), needed: retire::floor(tick) };
    tick.out.waits.push(wait);
}

/// Up to `most` members: those that serve nothing anyway, then from the zone with the most to spare,
/// and within a zone those that let the rollout end soonest.
fn pick<'a, 'm>(tick: &PoolTick<'a, '_>, idle: &[&'m Member<'a>], most: usize) -> Vec<&'m Member<'a>> {
    let pool = tick.pool;
    let mut chosen: Vec<_> = idle.iter().copied().filter(|member| !member.serving).take(most).collect();
    let slots = (pool.serving().saturating_sub(retire::floor(tick)) as usize).min(most - chosen.len());
    if slots == 0 {
        return chosen;
    }
    let mut room = unclaimed_room(tick);
    if room.is_some_and(|cpu| cpu <= 0) {
        return chosen;
    }
    let mut zones = zone_queues(pool, idle);
    let mut queue = Vec::new();
    for _ in 0..if order::is_worthwhile(pool.leaving().count(), slots) { idle.len() } else { slots } {
        let open = zones.iter_mut().filter(|(_, zone)| !zone.old.is_empty());
        let rank = |((span, name), zone): &(&(usize, &'a str), &mut ZoneQueue<'a, 'm>)| {
            (zone.surplus, pool.zones[*span].kept, Reverse((*span, *name)))
        };
        let Some((_, zone)) = open.max_by_key(rank) else { break };
        zone.surplus -= 1;
        queue.extend(zone.old.pop());
    }
    order::improve(tick, &mut queue, slots, |member| (member.real_zone().to_owned(), urgency(member)));
    for member in queue.into_iter().take(slots) {
        chosen.push(member);
        room = room.map(|cpu| cpu - requested(tick, member));
        if room.is_some_and(|cpu| cpu <= 0) {
            break;
        }
    }
    chosen
}

/// One zone's old nodes, with the next to go last, and how many nodes it has in service beyond its share.
struct ZoneQueue<'a, 'm> {
    old: Vec<&'m Member<'a>>,
    surplus: i64,
}

/// By span and zone, so that the zones within one span stay even too.
fn zone_queues<'a, 'm>(pool: &Survey<'a>, idle: &[&'m Member<'a>]) -> BTreeMap<(usize, &'a str), ZoneQueue<'a, 'm>> {
    let mut zones = BTreeMap::new();
    for member in idle.iter().rev().filter(|member| member.serving) {
        let queue = zones.entry((member.zone, member.real_zone())).or_insert_with(|| {
            let span = &pool.zones[member.zone];
            let is_here = |it: &&Member<'_>| it.serving && it.real_zone() == member.real_zone();
            let serving =
                if span.width() > 1 { pool.members.iter().filter(is_here).count() } else { span.serving as usize };
            ZoneQueue { old: Vec::new(), surplus: serving as i64 - i64::from(span.want) / span.width() as i64 }
        });
        queue.old.push(*member);
    }
    zones.values_mut().for_each(|zone| zone.old.sort_by_key(|member| urgency(member)));
    zones
}

/// The free CPU that the draining nodes' pods will not need, where that limits how many more start.
///
/// A drain under `maxUnavailable` has no new node of its own. Too many would share the room, and none would finish.
fn unclaimed_room(tick: &PoolTick<'_, '_>) -> Option<i64> {
    let pool = tick.pool;
    let (surge, unavailable) = pool.goal.pool.rollout.limits(pool.size);
    (surge > 0 && unavailable > 0 && is_growing(pool)).then(|| {
        let draining = pool.leaving().filter(|member| member.is_alive() && member.is_in_flight());
        let claimed: i64 = draining.map(|member| requested(tick, member)).sum();
        let free = forecast::free_cpu(tick.observed.state);
        // With nothing to wait for, one starts regardless.
        if claimed == 0 { free.max(1) } else { free - claimed }
    })
}

fn is_growing(pool: &Survey<'_>) -> bool {
    pool.deficit() > 0 || pool.staying().any(|member| member.joining)
}

/// The machines of an abandoned target are the least trusted, and a reopened node is the most needed.
fn urgency(member: &Member<'_>) -> (bool, bool) {
    (member.stage != Some(Stage::Reopened), member.is_new)
}

/// The CPU that a member's pods will need elsewhere.
fn requested(tick: &PoolTick<'_, '_>, member: &Member<'_>) -> i64 {
    let (state, policy) = (tick.observed.state, &tick.pool.goal.pool.rollout.drain);
    let pods = member.node.into_iter().flat_map(|(id, _)| state.pods_on(id));
    let moving = pods.filter(|it| it.pod.is_active() && must_leave(state, it, policy));
    moving.map(|it| state.class(it.class).requests.cpu).sum()
}
