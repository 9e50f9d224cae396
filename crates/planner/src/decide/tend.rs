//! A pool's orders and its count, apart from any rollout. This waits for no turn, and goes on while a pool is held.

use super::evict::{Rules, Scope};
use super::fleet::PoolTick;
use super::{Wait, grow, in_place, retire};
use crate::pool::{Survey, ZoneTally};
use remuda_model::api::Stage;
use remuda_model::event::Event;
use remuda_model::fleet::Size;

/// `is_rolling` says that the pool's rollout has its turn, and launches what is lacking.
pub(super) fn tend(tick: &mut PoolTick<'_, '_>, is_rolling: bool) {
    update_orders(tick);
    remove(tick);
    if !is_rolling && (tick.pool.is_ordered() || tick.pool.goal.held) {
        fill(tick);
    }
}

/// Orders broken machines out, and strikes off what has been done.
fn update_orders(tick: &mut PoolTick<'_, '_>) {
    let pool = tick.pool;
    let Some(stored) = pool.orders().filter(|it| it.are_open() || !pool.broken.is_empty()) else { return };
    let mut orders = stored.clone();
    let lives = |id: &str| pool.discharged.iter().any(|it| it.is_alive() && it.machine_id() == Some(id));
    stored.removing.iter().filter(|id| !lives(id)).for_each(|id| orders.note_removed(id));
    orders.removing.extend(pool.broken.iter().map(|id| (*id).to_owned()));

    // Once each machine has a node, every listing shows it.
    let is_reached = orders.removing.is_empty()
        && pool.discharged.is_empty()
        && pool.progress().is_none()
        && pool.zones.iter().all(|zone| zone.alive >= zone.want && unfilled(zone) == 0)
        && pool.members.iter().all(|member| member.node.is_some() || !member.is_alive());
    match (pool.goal.pool.settings.size, pool.launch()) {
        (Size::Range { .. }, Some(_)) if !is_reached => orders.targets = pool.shares(),
        (Size::Range { .. }, None) => {}
        _ => orders.targets.clear(),
    }
    if orders != *stored {
        orders.serial += 1;
        tick.write(None, |entry| entry.orders = orders);
        for machine in &pool.broken {
            let node = tick.observed.state.node_of_machine(machine).map(|(_, node)| node.name.clone());
            tick.write(node.map(|node| Event::Repairing { node }), |_| {});
        }
    }
}

/// Takes each machine that is ordered out a step further.
fn remove(tick: &mut PoolTick<'_, '_>) {
    let pool = tick.pool;
    for member in &pool.discharged {
        let Some((id, node)) = member.node.filter(|_| member.is_alive()) else {
            retire::dispose(tick, member);
            continue;
        };
        if tick.awaits_acceptance(member) {
            continue;
        }
        if let (true, Some(workload)) = (node.is_ready(), tick.observed.memory.moves.overdue().first()) {
            tick.out.waits.push(Wait::Overdue { workload: *workload });
            continue;
        }
        if !member.is_in_flight() || !node.unschedulable {
            tick.out.enter(node, tick.actor, Stage::Draining, tick.observed.now);
            continue;
        }
        // The pods of a node that is down lose nothing by waiting for room elsewhere.
        let rules = Rules { needs_room: node.is_ready(), ..Rules::of(&pool.goal.pool) };
        let outcome = tick.evictor.empty(id, node, Scope::All, rules, tick.out);
        if retire::is_clear(tick, member, &outcome) {
            retire::remove(tick, member);
        }
    }
}

fn unfilled(zone: &ZoneTally<'_>) -> u32 {
    zone.group.map_or(0, |group| group.unfilled())
}

/// Launches what each zone lacks, counting machines of every generation, and gives up what it no longer does.
fn fill(tick: &mut PoolTick<'_, '_>) {
    let (pool, mut allowed) = (tick.pool, allowance(tick.pool));
    for (index, zone) in pool.zones.iter().enumerate().filter(|(_, zone)| zone.listed) {
        let duds = pool.duds().filter(|member| member.zone == index).count() as u32;
        let count = (zone.want + duds).saturating_sub(zone.alive + unfilled(zone)).min(allowed);
        allowed -= count;
        if let Some(own) = zone.group.filter(|_| pool.goal.held && pool.is_ordered())
            && !in_place::awaits(tick, &own)
        {
            in_place::cancel_unwanted(tick, &own, Some(zone));
        }
        grow::launch_in(tick, zone, count);
    }
    tick.out.waits.extend(grow::unlaunched(tick));
}

/// How many machines may be launched.
fn allowance(pool: &Survey<'_>) -> u32 {
    let floor = match pool.goal.pool.settings.size {
        _ if pool.is_ordered() => return grow::headroom(pool),
        Size::Fixed(size) => size,
        // Another autoscaler may have lowered the count since a rollout noted it.
        Size::Range { min, .. } => min,
    };
    let held: u32 = pool.zones.iter().map(|zone| zone.alive + unfilled(zone)).sum();
    grow::headroom(pool).min(floor.saturating_sub(held))
}
