//! Which old nodes start to drain.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::canary::Trial;
use super::fleet::PoolTick;
use super::{Wait, forecast, grow, order, retire};
use crate::explain::{held_pods, job_of, must_leave};
use crate::pool::{Member, Survey};
use remuda_model::api::{Node, NodeEdit, Stage};
use remuda_model::state::PodEntry;

/// Starts as many drains as the pool's limits allow, and returns their members.
/// `change_coming` says that a machine is already booting or terminating.
pub(super) fn start_drains<'a, 'm>(
    tick: &mut PoolTick<'a, '_>,
    trial: &Trial<'_>,
    idle: &[&'m Member<'a>],
    in_flight: &[&Member<'a>],
    change_coming: bool,
) -> Vec<&'m Member<'a>> {
    let (pool, state) = (tick.pool, tick.observed.state);
    let has_successor = pool.staying().any(|member| member.serving);
    let (draining, waits) = (in_flight.len(), tick.out.waits.len());
    let is_halted = tick.observed.memory.moves.is_halted();
    let chosen = match trial {
        // A node that is down has nothing left to harm.
        _ if is_halted => idle.iter().copied().filter(|it| !it.is_ready() && !tick.awaits_acceptance(it)).collect(),
        Trial::Probing(probes) => {
            let pods = probes.iter().filter_map(|probe| state.pod(state.pod_id(&probe.uid)?));
            let hosts: Vec<_> = pods.filter(|entry| entry.pod.is_active()).filter_map(|entry| entry.node).collect();
            let is_host = |member: &Member<'_>| member.node.is_some_and(|(id, _)| hosts.contains(&id));
            // One round's node goes back into service before the next round's leaves it.
            let is_done = |it: &&&Member<'_>| it.is_ready() && it.stage == Some(Stage::Draining) && !is_host(it);
            let done = Vec::from_iter(in_flight.iter().filter(is_done).filter_map(|member| member.node));
            if !done.is_empty() && idle.iter().any(|member| is_host(member)) {
                done.into_iter().for_each(|(_, node)| call_off(tick, node));
                return Vec::new();
            }
            idle.iter().copied().filter(|it| (is_host(it) || !it.is_ready()) && !tick.awaits_acceptance(it)).collect()
        }
        // Before the first new node is in service, an old one goes only to make a place for it.
        _ if pool.launch().is_some() && pool.size > 0 && !has_successor => {
            let needs_place = !change_coming && draining == 0 && grow::headroom(pool) == 0;
            pick(tick, idle, usize::from(needs_place))
        }
        // The canary's node may hold a pod that is waited for. It gives its turn to the others.
        Trial::Passed if !idle.is_empty() && call_off_held(tick, in_flight) => return Vec::new(),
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
    let has_reason = change_coming || is_halted || tick.out.waits.len() > waits || matches!(trial, Trial::Probing(_));
    if chosen.is_empty() && !idle.is_empty() && draining == 0 && !has_reason {
        wait_for_ready_nodes(tick);
    }
    chosen
}

/// Calls off a drain that is stuck in a zone with no node to spare, and starts one in a zone that has.
/// That frees a place for a new node where the stuck pods need it. Returns whether there was such a pair.
pub(super) fn swap_for_fuller_zone(tick: &mut PoolTick<'_, '_>, idle: &[&Member<'_>], stuck: &[&Member<'_>]) -> bool {
    let pool = tick.pool;
    let zones = &pool.zones;
    let surplus = |member: &Member<'_>| i64::from(zones[member.zone].serving) - i64::from(zones[member.zone].want);
    let lacks = |member: &Member<'_>| zones[member.zone].kept < zones[member.zone].want;
    let short = stuck.iter().filter(|it| it.is_ready() && lacks(it) && surplus(it) < 0).min_by_key(|it| surplus(it));
    let spare = idle.iter().filter(|it| short.is_some() && it.serving && surplus(it) > 0);
    let spare = spare.filter(|it| obstacles(tick, it).is_empty()).max_by_key(|it| surplus(it));
    let Some(((_, short), (_, spare))) = short.and_then(|it| it.node).zip(spare.and_then(|it| it.node)) else {
        return false;
    };
    call_off(tick, short);
    tick.out.enter(spare, tick.actor, Stage::Draining, tick.observed.now);
    true
}

/// Returns a draining node to its load balancers. It stays cordoned, and waits for its turn.
fn call_off(tick: &mut PoolTick<'_, '_>, node: &Node) {
    let wait = NodeEdit::Enter { actor: tick.actor.clone(), stage: Stage::Waiting, at: tick.observed.now };
    tick.out.edit(node, vec![NodeEdit::Release { keep_cordon: false }, wait], None);
}

/// Calls off the drains that could not finish. Returns whether there were any.
fn call_off_held(tick: &mut PoolTick<'_, '_>, in_flight: &[&Member<'_>]) -> bool {
    let draining = in_flight.iter().filter(|it| it.is_ready() && it.stage == Some(Stage::Draining));
    let held = Vec::from_iter(draining.filter(|it| !obstacles(tick, it).is_empty()).filter_map(|it| it.node));
    held.iter().for_each(|(_, node)| call_off(tick, node));
    !held.is_empty()
}

/// Why a member's drain does not start: it could not finish, and would hold a place in the surge meanwhile.
fn obstacles(tick: &mut PoolTick<'_, '_>, member: &Member<'_>) -> Vec<Wait> {
    let nodes = Vec::from_iter(member.node.map(|(id, _)| id));
    let held = held_pods(tick.observed.state, &nodes, &tick.pool.goal.pool.rollout.drain);
    let losses = tick.losses_of(member).into_iter().map(|it| Wait::Unaccepted(Box::new(it)));
    let held = held.into_iter().map(|(entry, hold)| Wait::Held { pod: entry.id, hold });
    losses.chain(held).chain(behind_stranded_pods(tick, member)).collect()
}

/// The member's pods that cannot go until a stranded pod runs, while that one's zone waits for a place in the surge.
fn behind_stranded_pods(tick: &mut PoolTick<'_, '_>, member: &Member<'_>) -> Vec<Wait> {
    let (pool, state) = (tick.pool, tick.observed.state);
    let stranded = grow::stranded_pods(tick);
    let is_place_coming = || grow::headroom(pool) > 0 || !pool.members.iter().all(Member::is_alive);
    if stranded.is_empty() || is_place_coming() {
        return Vec::new();
    }
    let is_tied = |entry: &&PodEntry| {
        let own = state.class(entry.class);
        let mut classes = stranded.iter().map(|(_, other)| state.class(other.class));
        classes.any(|it| it.workload == own.workload || it.budgets.iter().any(|budget| own.budgets.contains(budget)))
    };
    let pods = member.node.into_iter().flat_map(|(id, _)| state.pods_on(id)).filter(|it| it.pod.is_active());
    pods.filter(is_tied).filter_map(|entry| tick.evictor.limit_on(entry, &pool.goal.pool.rollout.drain)).collect()
}

/// Whether a member's drain can start. If not, waits for what stands in its way.
fn can_start(tick: &mut PoolTick<'_, '_>, member: &Member<'_>) -> bool {
    let waits = obstacles(tick, member);
    let is_free = waits.is_empty();
    tick.out.waits.extend(waits);
    is_free
}

pub(super) fn runs_a_job(tick: &PoolTick<'_, '_>, member: &Member<'_>) -> bool {
    let state = tick.observed.state;
    let mut pods = member.node.into_iter().flat_map(|(id, _)| state.pods_on(id));
    pods.any(|entry| entry.pod.is_active() && job_of(state, entry).is_some())
}

pub(super) fn wait_for_ready_nodes(tick: &mut PoolTick<'_, '_>) {
    let wait = Wait::TooFewReady { pool: tick.name(), ready: tick.pool.serving(), needed: retire::floor(tick) };
    tick.out.waits.push(wait);
}

/// Up to `most` members: those that serve nothing anyway, then from the zone with the most to spare,
/// and within a zone those that let the rollout end soonest. Those that run a Job come last.
fn pick<'a, 'm>(tick: &mut PoolTick<'a, '_>, idle: &[&'m Member<'a>], most: usize) -> Vec<&'m Member<'a>> {
    let pool = tick.pool;
    let mut chosen: Vec<_> = idle.iter().copied().filter(|it| !it.serving && can_start(tick, it)).take(most).collect();
    let slots = (pool.serving().saturating_sub(retire::floor(tick)) as usize).min(most - chosen.len());
    if slots == 0 {
        return chosen;
    }
    let mut room = unclaimed_room(tick);
    if room.is_some_and(|cpu| cpu <= 0) {
        return chosen;
    }
    let mut zones = zone_queues(pool, idle);
    let (mut queue, mut with_jobs) = (Vec::new(), Vec::new());
    let wanted = if order::is_worthwhile(pool.leaving().count(), slots) { idle.len() } else { slots };
    while queue.len() < wanted {
        let open = zones.iter_mut().filter(|(_, zone)| !zone.old.is_empty());
        let rank = |((span, name), zone): &(&(usize, &'a str), &mut ZoneQueue<'a, 'm>)| {
            (zone.surplus, pool.zones[*span].kept, Reverse((*span, *name)))
        };
        let Some((_, zone)) = open.max_by_key(rank) else { break };
        let Some(member) = zone.old.pop().filter(|member| can_start(tick, member)) else { continue };
        if runs_a_job(tick, member) {
            with_jobs.push(member);
        } else {
            zone.surplus -= 1;
            queue.push(member);
        }
    }
    order::improve(tick, &mut queue, slots, |member| (member.real_zone().to_owned(), urgency(member)));
    queue.extend(with_jobs);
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
