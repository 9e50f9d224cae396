//! A pool's orders and its count, apart from any rollout. This waits for no turn, and goes on while a pool is suspended.

use super::context::PoolContext;
use super::evict::DrainOptions;
use super::{Wait, groups, scale_up, termination};
use crate::pool::{Member, ObservedPool};
use remuda_model::api::Stage;
use remuda_model::event::Event;
use remuda_model::fleet::Size;
use remuda_model::ids::MachineId;

/// Brings the orders up to date, and takes each machine that they remove a step further.
pub(super) fn carry_out(ctx: &mut PoolContext<'_, '_>) {
    update_orders(ctx);
    for member in &ctx.pool.marked_for_scale_down {
        remove(ctx, member);
    }
}

/// Orders broken machines out, and strikes off what has been done.
fn update_orders(ctx: &mut PoolContext<'_, '_>) {
    let pool = ctx.pool;
    let Some(stored) = pool
        .orders()
        .filter(|orders| orders.are_open() || !pool.broken.is_empty())
    else {
        return;
    };
    let mut orders = stored.clone();
    let lives = |id: &str| {
        pool.marked_for_scale_down
            .iter()
            .any(|member| member.is_alive() && member.machine_id() == Some(id))
    };
    stored
        .removing
        .iter()
        .filter(|id| !lives(id))
        .for_each(|id| orders.note_removed(id));
    orders
        .removing
        .extend(pool.broken.iter().map(|id| MachineId::from(*id)));

    // Once each machine has a node, every listing shows it.
    let is_reached = orders.removing.is_empty()
        && pool.marked_for_scale_down.is_empty()
        && pool.progress().is_none()
        && pool
            .zones
            .iter()
            .all(|zone| zone.alive >= zone.want && zone.unfilled() == 0)
        && pool
            .members
            .iter()
            .all(|member| member.node.is_some() || !member.is_alive());
    match (pool.goal.pool.settings.size, pool.launch()) {
        (Size::Range { .. }, Some(_)) if !is_reached => orders.targets = pool.shares(),
        (Size::Range { .. }, None) => {}
        _ => orders.targets.clear(),
    }
    if orders != *stored {
        orders.serial += 1;
        ctx.write(None, |entry| entry.orders = orders);
        for (_, node) in pool
            .broken
            .iter()
            .filter_map(|machine| ctx.observed.state.node_of_machine(machine))
        {
            ctx.out.next_record(
                ctx.record,
                Some(Event::Repairing {
                    node: node.name.clone(),
                }),
            );
        }
    }
}

fn remove(ctx: &mut PoolContext<'_, '_>, member: &Member<'_>) {
    let Some((_, node)) = member.node.filter(|_| member.is_alive()) else {
        termination::finalize_without_drain(ctx, member);
        return;
    };
    if ctx.waits_for_acceptance(member) {
        return;
    }
    if let Some(workload) = ctx
        .observed
        .memory
        .moves
        .overdue()
        .first()
        .filter(|_| node.is_ready())
    {
        ctx.out.waits.push(Wait::Overdue {
            workload: *workload,
        });
    } else if !member.is_in_flight() || !node.unschedulable {
        ctx.enter(node, Stage::Draining);
    } else {
        // The pods of a node that is down lose nothing by waiting for room elsewhere.
        let options = DrainOptions {
            needs_room: node.is_ready(),
            ..DrainOptions::of(&ctx.pool.goal.pool)
        };
        // An order is not held to the pool's floor.
        let mut spare = u32::MAX;
        termination::finalize(ctx, member, options, &mut spare);
    }
}

/// Launches what each zone lacks, counting machines of every generation, and gives up what it no longer does.
/// A rollout that has its turn does that itself.
pub(super) fn keep_count(ctx: &mut PoolContext<'_, '_>) {
    let pool = ctx.pool;
    if !pool.is_ordered() && !pool.is_deferred() {
        return;
    }
    let mut allowed = allowance(pool);
    for (index, zone) in pool
        .zones
        .iter()
        .enumerate()
        .filter(|(_, zone)| zone.listed)
    {
        let failed = pool
            .failed_machines()
            .filter(|member| member.zone == index)
            .count() as u32;
        let count = (zone.want + failed)
            .saturating_sub(zone.alive + zone.unfilled())
            .min(allowed);
        allowed -= count;
        if let Some(own) = zone
            .group
            .filter(|_| pool.is_deferred() && pool.is_ordered())
        {
            match groups::busy(ctx, &own) {
                Some(wait) => ctx.out.waits.push(wait),
                None => ctx.out.cloud.extend(
                    groups::cancel_unwanted(pool, &own, Some(zone)).map(|step| (step, None)),
                ),
            }
        }
        scale_up::launch_in(ctx, zone, count);
    }
    ctx.out.waits.extend(scale_up::unlaunched(ctx));
}

/// How many machines may be launched.
fn allowance(pool: &ObservedPool<'_>) -> u32 {
    let floor = match pool.goal.pool.settings.size {
        _ if pool.is_ordered() => return scale_up::headroom(pool),
        Size::Fixed(size) => size,
        // Another autoscaler may have lowered the count since a rollout noted it.
        Size::Range { min, .. } => min,
    };
    let count: u32 = pool
        .zones
        .iter()
        .map(|zone| zone.alive + zone.unfilled())
        .sum();
    scale_up::headroom(pool).min(floor.saturating_sub(count))
}
