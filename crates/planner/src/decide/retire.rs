//! The way out for a pool's old nodes: cordon, drain, terminate, delete the Node.

use std::time::Duration;

use super::aftermath::has_stray_volumes;
use super::canary::Trial;
use super::evict::{Outcome, Rules, Scope, seniority};
use super::fleet::PoolTick;
use super::{Decision, Observed, Wait, failed, outgrown, reopen, victims};
use crate::pool::{Aim, Member, Origin, is_dead};
use remuda_model::api::{Node, Stage};
use remuda_model::cloud::{CloudStep, Machine};
use remuda_model::event::Event;
use remuda_model::state::ClusterState;
use remuda_model::step::ClusterStep;

/// A group's lifecycle hook can hold a terminating instance for half an hour.
const LONGEST_TERMINATION: Duration = Duration::from_secs(35 * 60);

pub(super) fn retire(tick: &mut PoolTick<'_, '_>, trial: &Trial<'_>, more_room_coming: bool) {
    let (pool, now) = (tick.pool, tick.observed.now);
    let (mut idle, mut draining, mut going) = (Vec::new(), Vec::new(), false);
    for member in pool.members.iter().filter(|member| member.leaving || !member.is_alive()) {
        match member.stage {
            _ if *trial != Trial::Passed && is_autoscalers_launch(tick, member) => {}
            _ if !member.is_alive() || member.node.is_none() => going |= dispose(tick, member),
            Some(Stage::Draining | Stage::Removing) => draining.push(member),
            _ => idle.push(member),
        }
    }
    tick.out.progress.draining += draining.len() as u32;

    // Once there is somewhere better to go, no pod may land on a node that it would have to leave again.
    let has_successor = pool.launch().is_none() || pool.size == 0 || pool.staying().any(|member| member.serving);
    let (mut cordoning, observed) = (false, tick.observed);
    for member in draining.iter().chain(idle.iter().filter(|it| has_successor || failed::is_suspect(observed, it))) {
        let Some((_, node)) = member.node else { continue };
        let stage = member
            .stage
            .filter(|stage| *stage != Stage::Joining && *stage != Stage::Serving && *stage != Stage::Clearing);
        if stage.is_none() || stage != Some(Stage::Reopened) && !node.unschedulable {
            tick.out.enter(node, tick.actor, stage.unwrap_or(Stage::Waiting), now);
            cordoning = true;
        }
    }
    if cordoning {
        return;
    }

    let cordoned = draining.iter().chain(&idle).filter_map(|it| it.node).filter(|(_, node)| node.unschedulable);
    for (id, _) in cordoned.filter(|(_, node)| node.is_ready()) {
        tick.evictor.rescue_overdue(id, &pool.goal.pool.rollout.drain, tick.out);
    }
    let edits = tick.out.cluster.len();
    let started = victims::start_drains(tick, trial, &idle, &draining, more_room_coming || going);
    // A drain that has just been called off must lose no more pods.
    if started.is_empty() && tick.out.cluster.len() > edits {
        return;
    }
    idle.retain(|member| !started.iter().any(|it| std::ptr::eq(*it, *member)));
    let scope = match trial {
        Trial::Probing(probes) => Scope::Probes(probes),
        // The first new node has joined, so its probes are about to be chosen.
        Trial::Waiting if has_successor => return,
        _ => Scope::All,
    };
    let rules = Rules::of(&pool.goal.pool);
    draining.sort_by_cached_key(|member| member.node.map(|(id, node)| seniority(id, node)));
    draining.retain(|member| !tick.awaits_acceptance(member));
    if matches!(scope, Scope::All) {
        // Only a survey sees target groups.
        let is_out = |it: &&&Member<'_>| it.machine.is_none_or(|it| it.targets.iter().all(|it| !it.is_registered()));
        let nodes = draining.iter().chain(&started).filter(is_out).filter_map(|member| Some(member.node?.0));
        tick.out.emptying.push((tick.name(), nodes.collect()));
    }
    let mut spare = spare_nodes(tick);
    let (steps_before, mut cornered) = (tick.out.cluster.len(), Vec::new());
    for member in &draining {
        let Some((id, node)) = member.node else { continue };
        // The pods of a node that is down need not wait for the canary, and may be holding its probes back.
        let scope = if member.is_ready() { scope } else { Scope::All };
        let outcome = tick.evictor.empty(id, node, scope, rules, tick.out);
        if matches!(scope, Scope::All) && is_clear(tick, member, &outcome) {
            if is_capacity(member) && spare == 0 {
                victims::wait_for_ready_nodes(tick);
            } else {
                spare -= u32::from(is_capacity(member));
                remove(tick, member);
            }
        }
        if !outcome.roomless.is_empty() {
            cornered.push((id, node, outcome.roomless));
        }
    }

    let nothing_else_can_help = !more_room_coming
        && !going
        && started.is_empty()
        && tick.out.cluster.len() == steps_before
        && cornered.len() == draining.len();
    if nothing_else_can_help && *trial == Trial::Passed && victims::swap_for_fuller_zone(tick, &idle, &draining) {
        return;
    }
    let stuck = reopen::make_room(tick, &idle, if nothing_else_can_help { cornered } else { Vec::new() }, rules);
    if *trial == Trial::Passed && !stuck.is_empty() {
        outgrown::add_node(tick, &stuck);
    }
}

/// Whether a draining node has no pods, traffic or volumes left, and its pods run elsewhere.
/// One that got a pod again returns to draining.
pub(super) fn is_clear(tick: &mut PoolTick<'_, '_>, member: &Member<'_>, outcome: &Outcome<'_>) -> bool {
    let Some((id, node)) = member.node else { return true };
    if member.stage == Some(Stage::Removing) && !outcome.empty {
        tick.out.enter(node, tick.actor, Stage::Draining, tick.observed.now);
    }
    if !outcome.empty || !outcome.unbalanced {
        return false;
    }
    let volumes = has_stray_volumes(tick.observed.state, id, node).then_some(Wait::Volumes { node: id });
    let moved = node.is_ready().then(|| tick.evictor.awaited_from(id)).flatten();
    let wait = volumes.or(moved.map(|workload| Wait::Replacement { workload }));
    let is_clear = wait.is_none();
    tick.out.waits.extend(wait);
    is_clear
}

/// Notes on a clear node that its machine goes, and once that note is seen, terminates it.
pub(super) fn remove(tick: &mut PoolTick<'_, '_>, member: &Member<'_>) {
    match member.node.filter(|_| member.stage != Some(Stage::Removing)) {
        Some((_, node)) => tick.out.enter(node, tick.actor, Stage::Removing, tick.observed.now),
        None => terminate(tick, member),
    }
}

/// Whether an autoscaler is waiting for this old machine to join. While the target is on trial, no other can come.
fn is_autoscalers_launch(tick: &PoolTick<'_, '_>, member: &Member<'_>) -> bool {
    let pool = tick.pool;
    let settled = pool.entry.and_then(|entry| entry.settled.as_ref()).map(|it| &it.generation);
    let is_booting =
        |it: &Machine| !it.terminating && it.launched + pool.goal.pool.rollout.join_timeout > tick.observed.now;
    pool.launch().is_some_and(|launch| launch.is_autoscaled())
        && member.node.is_none()
        && member.machine.is_some_and(is_booting)
        && matches!(member.origin, Origin::Own(owned) if Some(&owned.generation) == settled)
}

/// Terminates no machine while evicting a pod that tolerates cordons, as its replacement may land on that very one.
pub(super) fn hold_for_returning_pods(state: &ClusterState, out: &mut Decision) {
    let is_removal = |(step, _): &(CloudStep, _)| matches!(step, CloudStep::Remove { .. });
    let may_return = |(step, _): &(ClusterStep, _)| {
        let ClusterStep::Evict(eviction) = step else { return false };
        let entry = state.pod_id(&eviction.uid).and_then(|id| state.pod(id));
        entry.is_some_and(|entry| state.class(entry.class).tolerates_cordon)
    };
    if out.cloud.iter().any(is_removal) && out.cluster.iter().any(may_return) {
        out.cloud.retain(|step| !is_removal(step));
    }
}

/// The fewest ready nodes that the pool may be left with.
pub(super) fn floor(tick: &PoolTick<'_, '_>) -> u32 {
    let pool = tick.pool;
    let unavailable = if matches!(pool.aim, Aim::Retreat) { 0 } else { pool.goal.pool.rollout.limits(pool.size).1 };
    pool.size.saturating_sub(unavailable)
}

/// How many Ready nodes may be terminated now. It is checked again here, as nodes can fail during a drain.
fn spare_nodes(tick: &PoolTick<'_, '_>) -> u32 {
    let ready =
        tick.pool.members.iter().filter(|member| member.serving || member.is_in_flight() && is_capacity(member));
    (ready.count() as u32).saturating_sub(floor(tick))
}

/// Whether it is Ready, and not a new node that never ran its DaemonSets.
fn is_capacity(member: &Member<'_>) -> bool {
    member.is_ready() && !member.joining
}

/// Deals with a member that has no node, or no live machine. Returns whether that will free a place in the surge.
pub(super) fn dispose(tick: &mut PoolTick<'_, '_>, member: &Member<'_>) -> bool {
    let now = tick.observed.now;
    match (member.machine, member.node) {
        (Some(machine), _) if machine.terminating => {
            let deadline = tick.observed.memory.waiting_since(&machine.id) + LONGEST_TERMINATION;
            tick.out.waits.push(Wait::Termination { machine: machine.id.clone(), deadline });
        }
        (Some(machine), _) => {
            tick.out.unjoined.push(machine.id.clone());
            terminate(tick, member);
        }
        (None, Some((_, node))) if is_dead(member, now) => delete_node(node, tick.out),
        (None, node) => {
            tick.out.waits.extend(node.map(|(id, _)| Wait::MachineMissing { node: id }));
            return false;
        }
    }
    true
}

fn terminate(tick: &mut PoolTick<'_, '_>, member: &Member<'_>) {
    if let Some(machine) = member.machine {
        let step = CloudStep::Remove { machine: machine.id.clone(), group: machine.group.clone() };
        tick.out.cloud.push((step, Some(Event::Terminating { machine: machine.id.clone() })));
    }
}

/// A machine that is terminated before it has joined may still register a Node with its last breath.
pub(super) fn delete_late_nodes(observed: Observed<'_>, out: &mut Decision) {
    // A server may be another's by now. Its backend has deleted the Node before it let go.
    for machine in observed.memory.unjoined.iter().filter(|id| observed.inventory.server(id).is_none()) {
        if let Some((_, node)) = observed.state.node_of_machine(machine)
            && observed.inventory.machines.iter().all(|it| it.id != *machine)
        {
            delete_node(node, out);
        }
    }
}

fn delete_node(node: &Node, out: &mut Decision) {
    let step = ClusterStep::DeleteNode { name: node.name.clone(), uid: node.uid.clone() };
    if out.cluster.iter().all(|(earlier, _)| *earlier != step) {
        out.cluster.push((step, Some(Event::NodeDeleted { node: node.name.clone() })));
    }
}
