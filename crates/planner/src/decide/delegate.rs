//! A rollout that the backend carries out: check for blockers, start it on one group at a time, and watch.

use std::sync::Arc;
use std::time::Duration;

use super::fleet::PoolTick;
use super::{End, Wait, in_place};
use crate::explain::{holds, losses, standing_blockers};
use crate::pool::{Origin, OwnGroup};
use remuda_model::cloud::CloudStep;
use remuda_model::event::Event;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::phrase::comment;

/// How long a backend's update may take for each machine, and once more for its start and end.
const TIME_PER_MACHINE: Duration = Duration::from_secs(35 * 60);

/// Waits for an update that is running, wherever it leads: the file may have changed since it began, and it would
/// replace whatever remuda removed. Returns whether there is one.
pub(super) fn await_update(tick: &mut PoolTick<'_, '_>) -> bool {
    let running = tick.pool.groups.iter().find_map(|own| {
        let started = own.group.handover.as_ref().filter(|it| it.failure.is_none())?.started;
        let deadline = started + TIME_PER_MACHINE * own.group.desired.saturating_add(1);
        Some(Wait::Handover { group: own.group.id.clone(), deadline })
    });
    let is_running = running.is_some();
    tick.out.waits.extend(running);
    is_running
}

/// Starts the next group's update, or reports the last one's failure.
pub(super) fn hand_over(tick: &mut PoolTick<'_, '_>) {
    let pool = tick.pool;
    let Some(launch) = pool.launch() else { return };
    let old = pool.groups.iter().filter(|own| own.owned.generation != launch.generation.name);
    let Some(own) = old.min_by_key(|own| (own.group.handover.is_none(), &own.group.id)) else { return };
    let group = own.group.id.clone();
    let is_of_this_run = |started| started > tick.observed.memory.started;
    match own.group.handover.as_ref().map(|it| (it.started, &it.failure)) {
        Some((started, Some(failure)))
            if is_of_this_run(started) || tick.observed.memory.delegated.contains(&group) =>
        {
            tick.out.end = Some(End::Blocked(vec![failed(&group, failure)]));
        }
        _ if in_place::awaits(tick, own) => {}
        _ => match blockers_of(tick, own) {
            blockers if blockers.is_empty() => {
                let (surge, unavailable) = pool.goal.pool.rollout.limits(pool.size);
                let event = Event::Delegated { group: group.clone(), generation: launch.generation.name.clone() };
                let (max_unavailable, surges) = (unavailable.max(1), surge > 0);
                let step = CloudStep::Delegate { launch: Arc::clone(launch), group, max_unavailable, surges };
                tick.out.cloud.push((step, Some(event)));
            }
            blockers => tick.out.end = Some(End::Blocked(blockers)),
        },
    }
}

fn blockers_of(tick: &PoolTick<'_, '_>, own: &OwnGroup<'_>) -> Vec<Blocker> {
    let members = tick.pool.members.iter().filter(|member| member.origin == Origin::Own(own.owned));
    let nodes: Vec<_> = members.filter_map(|member| Some(member.node?.0)).collect();
    let (state, policy) = (tick.observed.state, &tick.pool.goal.pool.rollout.drain);
    // The backend evicts whatever it finds, so a pod that remuda would wait for blocks here.
    let mut blockers = standing_blockers(state, &nodes, policy);
    blockers.extend(holds(state, &nodes, policy));
    blockers.extend(losses(state, &nodes, tick.pool.launch().map(|it| &**it), &policy.accept));
    let overdue = tick.observed.memory.moves.overdue().iter();
    blockers.extend(overdue.map(|id| Wait::Overdue { workload: *id }.blocker(tick.observed)));
    blockers
}

fn failed(group: &str, failure: &str) -> Blocker {
    Blocker {
        reason: BlockReason::UpdateFailed,
        pod: None,
        node: None,
        cause: format!("group {group}"),
        message: format!("The update of group {group} failed. {failure}"),
        fix: "remuda check".to_owned() + &comment("then apply again, or drop rollout.strategy to let remuda do it"),
    }
}
