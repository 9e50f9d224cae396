//! What to do when a pod has nowhere to go: lift a cordon, or as a last resort let it wait.

use std::time::Duration;

use super::evict::Rules;
use super::fleet::PoolTick;
use crate::pool::{Member, vacant_node};
use remuda_model::api::{Node, NodeEdit, Stage};
use remuda_model::cloud::zones_in;
use remuda_model::event::Event;
use remuda_model::state::{NodeId, PodEntry};

/// How long a pod is Pending before it gets an old node back.
const PENDING_TOO_LONG: Duration = Duration::from_secs(15);
/// How long a reopened node stays open at least.
const STAYS_OPEN: Duration = Duration::from_secs(30);

/// A draining node, and its pods that fit nowhere.
pub(super) type Cornered<'a> = (NodeId, &'a Node, Vec<&'a PodEntry>);

/// `idle` are the old nodes not yet draining. `cornered` is empty while waiting could still help.
/// Returns the pods for which nothing could be done.
pub(super) fn make_room<'a>(
    tick: &mut PoolTick<'a, '_>,
    idle: &[&Member<'a>],
    cornered: Vec<Cornered<'a>>,
    rules: Rules<'_>,
) -> Vec<&'a PodEntry> {
    let (state, now) = (tick.observed.state, tick.observed.now);
    let any_pending = state.pending_pods().any(|entry| !state.class(entry.class).stays_with_node);
    let mut needy = Vec::new();
    for entry in if any_pending { tick.evictor.room.homeless() } else { Vec::new() } {
        match entry.pod.created.map(|created| created + PENDING_TOO_LONG).filter(|due| *due > now) {
            Some(due) => tick.out.wake_at(due),
            None => needy.push(entry),
        }
    }
    // Freeing one node is enough to get the rollout moving again.
    let nearest = cornered.into_iter().min_by_key(|(id, _, pods)| (pods.len(), *id));
    needy.extend(nearest.iter().flat_map(|(_, _, pods)| pods));

    let reopened = reopen_for(tick, idle, &needy);
    let mut stuck = Vec::new();
    if let (false, Some((id, node, pods))) = (reopened, nearest) {
        let (preempting, rest): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|entry| tick.evictor.room.placer().preemption(entry).is_some());
        // A pod that waits for its node's successor must not hold up the rest of that node.
        let can_wait = preempting.is_empty()
            && tick.evictor.can_finish(id, &rest, rules)
            && rest.iter().all(|entry| fits_successor(tick, entry));
        if !can_wait && preempting.is_empty() {
            stuck.clone_from(&rest);
        }
        for entry in if can_wait { rest } else { preempting } {
            tick.evictor.evict_without_room(entry, node, id, rules, tick.out);
        }
    }
    for (_, node) in idle.iter().filter(|member| member.stage == Some(Stage::Reopened)).filter_map(|member| member.node)
    {
        let closes_at = node.marks.as_ref().map_or(now, |marks| marks.since + STAYS_OPEN);
        let mut recent = state.pending_pods().filter_map(|entry| entry.pod.created);
        if closes_at > now {
            tick.out.wake_at(closes_at);
        } else if recent.any(|created| created + STAYS_OPEN > now) {
            tick.out.wake_at(now + STAYS_OPEN);
        } else {
            tick.out.enter(node, tick.actor, Stage::Waiting, now);
        }
    }
    stuck
}

/// Lifts our own cordon from each node that one of these pods would fit. Returns whether there was any.
fn reopen_for(tick: &mut PoolTick<'_, '_>, idle: &[&Member<'_>], needy: &[&PodEntry]) -> bool {
    if needy.is_empty() {
        return false;
    }
    let is_ours = |node: &Node| {
        node.marks.as_ref().is_some_and(|marks| marks.stage == Stage::Waiting && marks.cordoned)
            && !tick.observed.state.has_failed_canary(node)
    };
    let mut candidates: Vec<NodeId> =
        idle.iter().filter_map(|it| it.node).filter(|(_, node)| is_ours(node)).map(|(id, _)| id).collect();
    let (mut opened, mut hopeless) = (Vec::new(), Vec::new());
    for entry in needy {
        let placer = tick.evictor.room.placer();
        if entry.pod.claims.is_empty() && hopeless.contains(&entry.class) {
            continue;
        }
        let Some(id) = placer.first_fit_if_uncordoned(entry, &candidates) else {
            hopeless.push(entry.class);
            continue;
        };
        placer.assume(entry, id);
        if let (false, Some(node)) = (opened.contains(&id), tick.observed.state.node(id)) {
            opened.push(id);
            candidates.sort_by_key(|each| !opened.contains(each));
            let edit = NodeEdit::Enter { actor: tick.actor.clone(), stage: Stage::Reopened, at: tick.observed.now };
            tick.out.edit(
                node,
                vec![edit],
                Some(Event::Uncordoned { node: node.name.clone(), pod: Some(entry.pod.full_name()) }),
            );
        }
    }
    !opened.is_empty()
}

/// Whether a pod with no room now will run on the node that replaces its own,
/// where the pool allows nodes to be unavailable.
fn fits_successor(tick: &mut PoolTick<'_, '_>, entry: &PodEntry) -> bool {
    let (pool, state) = (tick.pool, tick.observed.state);
    let placer = tick.evictor.room.placer();
    let (Some(launch), 1..) = (pool.launch(), pool.goal.pool.rollout.limits(pool.size).1) else { return false };
    if pool.goal.pool.rollout.is_forced_in_place() && launch.traits.takes_servers() {
        return false;
    }
    let mut lacking = pool.zones.iter().filter(|zone| zone.kept < zone.want).flat_map(|zone| zones_in(zone.name));
    lacking.any(|zone| placer.fits_new(entry, &vacant_node(state, launch, zone)))
}
