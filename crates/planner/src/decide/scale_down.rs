//! A pool's old nodes as a whole: cordon them all, start some drains, take each further, and help those that are stuck.

use super::canary::CanaryGate;
use super::candidates::{self, Selection};
use super::context::PoolContext;
use super::evict::{DrainOptions, Drained, EvictionScope, drain_priority};
use super::scale_up::Capacity;
use super::termination::{self, Termination};
use super::unschedulable::{self, StuckNode};
use super::{cordons, outgrown, quarantine};
use crate::pool::{Member, Origin};
use remuda_model::api::Stage;
use remuda_model::cloud::Machine;

/// `launches` says whether new nodes are on their way.
pub(super) fn scale_down(
    ctx: &mut PoolContext<'_, '_>,
    canary: &CanaryGate<'_>,
    launches: Capacity,
) {
    let pool = ctx.pool;
    let mut idle = Vec::new();
    let mut draining = Vec::new();
    let mut capacity = launches;
    for member in pool
        .members
        .iter()
        .filter(|member| member.leaving || !member.is_alive())
    {
        if *canary != CanaryGate::Passed && is_autoscalers_launch(ctx, member) {
            continue;
        } else if !member.is_alive() || member.node.is_none() {
            capacity = capacity.max(termination::finalize_without_drain(ctx, member));
        } else if member.is_in_flight() {
            draining.push(member);
        } else {
            idle.push(member);
        }
    }
    ctx.out.progress.draining += draining.len() as u32;

    // Once there is somewhere better to go, no pod may land on a node that it would have to leave again.
    let has_successor = !pool.awaits_first_node();
    let closing = idle
        .iter()
        .filter(|member| has_successor || quarantine::is_suspect(ctx.observed, member));
    let due = Vec::from_iter(draining.iter().chain(closing).filter_map(|member| {
        let (id, node) = member.node?;
        let stage = termination::due_cordon(member.stage, node)?;
        let stays_open = stage == Stage::Waiting
            && cordons::stays_open(ctx.observed.state, id, node)
            && !quarantine::is_suspect(ctx.observed, member);
        Some((node, Some(stage).filter(|_| !stays_open)))
    }));
    if !due.is_empty() {
        return due.into_iter().for_each(|(node, stage)| match stage {
            Some(stage) => ctx.enter(node, stage),
            None => ctx
                .out
                .edit(node, cordons::steer_away(ctx.actor, ctx.observed.now), None),
        });
    }
    if ctx.observed.memory.moves.is_halted() {
        let nodes = draining
            .iter()
            .chain(&idle)
            .filter_map(|member| member.node);
        for (id, _) in nodes.filter(|(_, node)| node.unschedulable && node.is_ready()) {
            ctx.evictor
                .rescue_overdue(id, &pool.goal.pool.rollout.drain, ctx.out);
        }
    }

    let started = match candidates::start_drains(ctx, canary, &idle, &draining, capacity) {
        // Such a drain must lose no more pods.
        Selection::CalledOff => return,
        Selection::Started(members) => members,
    };
    if !started.is_empty() {
        idle.retain(|member| !started.iter().any(|other| std::ptr::eq(*other, *member)));
    }
    // The first new node has joined, so its probes are about to be chosen.
    if *canary == CanaryGate::Waiting && has_successor {
        return;
    }

    draining.sort_by_cached_key(|member| member.node.map(|(id, node)| drain_priority(id, node)));
    draining.retain(|member| !ctx.waits_for_acceptance(member));
    let stuck = drain_all(ctx, canary, &draining)
        .filter(|_| capacity == Capacity::Unchanged && started.is_empty());

    let has_passed = *canary == CanaryGate::Passed;
    if has_passed
        && stuck.is_some()
        && let Some(swap) = candidates::zone_swap(ctx, &idle, &draining)
    {
        return swap.carry_out(ctx);
    }
    let helpless = unschedulable::make_room(ctx, &idle, stuck.unwrap_or_default());
    if has_passed && !helpless.is_empty() {
        outgrown::add_node(ctx, &helpless);
    }
}

/// Takes each drain one step further. Returns them all if none can go on without more room.
fn drain_all<'a>(
    ctx: &mut PoolContext<'a, '_>,
    canary: &CanaryGate<'_>,
    draining: &[&Member<'a>],
) -> Option<Vec<StuckNode<'a>>> {
    let options = DrainOptions::of(&ctx.pool.goal.pool);
    let mut spare = termination::spare_nodes(ctx.pool);
    let mut stuck = Some(Vec::new());
    for member in draining {
        let Some((id, node)) = member.node else {
            continue;
        };
        let termination = match canary {
            // The pods of a node that is down need not wait for the canary, and may be holding its probes back.
            CanaryGate::Probing(probes) if member.is_ready() => {
                match ctx
                    .evictor
                    .drain(id, node, EvictionScope::Probes(probes), options, ctx.out)
                {
                    Drained::Unschedulable(pods) => Termination::Unschedulable(pods),
                    _ => Termination::InProgress,
                }
            }
            _ => termination::finalize(ctx, member, options, &mut spare),
        };
        match (termination, &mut stuck) {
            (Termination::Unschedulable(pods), Some(stuck)) => {
                stuck.push(StuckNode { id, node, pods })
            }
            _ => stuck = None,
        }
    }
    stuck
}

/// Whether an autoscaler is waiting for this old machine to join. Until the canary has passed, no other can come.
fn is_autoscalers_launch(ctx: &PoolContext<'_, '_>, member: &Member<'_>) -> bool {
    let pool = ctx.pool;
    let settled = pool
        .entry
        .and_then(|entry| entry.settled.as_ref())
        .map(|settled| &settled.generation);
    let join_timeout = pool.goal.pool.rollout.join_timeout;
    let is_booting = |machine: &Machine| {
        !machine.terminating && machine.launched + join_timeout > ctx.observed.now
    };
    member.node.is_none()
        && pool.launch().is_some_and(|launch| launch.is_autoscaled())
        && member.machine.is_some_and(is_booting)
        && matches!(member.origin, Origin::Own(owned) if Some(&owned.generation) == settled)
}
