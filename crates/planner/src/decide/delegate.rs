//! A rollout that the backend carries out: check for blockers, start it on one group at a time, and watch.

use std::sync::Arc;
use std::time::Duration;

use super::context::PoolContext;
use super::reconcile::Reconciled;
use super::{Wait, groups};
use crate::explain::{holds, losses, standing_blockers};
use crate::pool::{Member, ObservedPool, Origin, OwnGroup};
use remuda_model::cloud::CloudStep;
use remuda_model::event::Event;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::ids::GroupId;
use remuda_model::phrase::comment;

/// How long a backend's update may take for each machine, and once more for its start and end.
const TIME_PER_MACHINE: Duration = Duration::from_secs(35 * 60);

/// The wait for an update that is running, wherever it leads: the file may have changed since it began, and it would
/// replace whatever remuda removed.
pub(super) fn running_update(pool: &ObservedPool<'_>) -> Option<Wait> {
    pool.groups.iter().find_map(|own| {
        let started = own
            .group
            .backend_update
            .as_ref()
            .filter(|update| update.failure.is_none())?
            .started;
        let deadline = started + TIME_PER_MACHINE * own.group.desired.saturating_add(1);
        Some(Wait::BackendUpdate {
            group: own.group.id.clone(),
            deadline,
        })
    })
}

/// Starts the next group's update, or reports the last one's failure.
pub(super) fn start_update(ctx: &mut PoolContext<'_, '_>) -> Reconciled {
    let pool = ctx.pool;
    let memory = ctx.observed.memory;
    let Some(launch) = pool.launch() else {
        return Reconciled::InProgress;
    };
    let old = pool
        .groups
        .iter()
        .filter(|own| own.owned.generation != launch.generation.name);
    let Some(own) = old.min_by_key(|own| (own.group.backend_update.is_none(), &own.group.id))
    else {
        return Reconciled::InProgress;
    };
    let group = own.group.id.clone();
    if let Some(update) = &own.group.backend_update
        && let Some(failure) = &update.failure
        && (update.started > memory.started || memory.delegated.contains(&group))
    {
        return Reconciled::Blocked(vec![failed(&group, failure)]);
    }
    if ctx.waits_for(groups::busy(ctx, own)) {
        return Reconciled::InProgress;
    }
    let blockers = blockers_of(ctx, own);
    if !blockers.is_empty() {
        return Reconciled::Blocked(blockers);
    }
    let (surge, unavailable) = pool.goal.pool.rollout.limits(pool.size);
    let event = Event::Delegated {
        group: group.clone(),
        generation: launch.generation.name.clone(),
    };
    let step = CloudStep::Delegate {
        launch: Arc::clone(launch),
        group,
        max_unavailable: unavailable.max(1),
        surges: surge > 0,
    };
    ctx.out.cloud.push((step, Some(event)));
    Reconciled::InProgress
}

fn blockers_of(ctx: &PoolContext<'_, '_>, own: &OwnGroup<'_>) -> Vec<Blocker> {
    let members = ctx
        .pool
        .members
        .iter()
        .filter(|member| member.origin == Origin::Own(own.owned));
    let nodes: Vec<_> = members.filter_map(Member::node_id).collect();
    let state = ctx.observed.state;
    let policy = &ctx.pool.goal.pool.rollout.drain;
    // The backend evicts whatever it finds, so a pod that remuda would wait for blocks here.
    let mut blockers = standing_blockers(state, &nodes, policy);
    blockers.extend(holds(state, &nodes, policy));
    blockers.extend(losses(
        state,
        &nodes,
        ctx.pool.launch().map(|launch| &**launch),
        &policy.accept,
    ));
    let overdue = ctx.observed.memory.moves.overdue().iter();
    blockers.extend(overdue.map(|id| Wait::Overdue { workload: *id }.blocker(ctx.observed)));
    blockers
}

fn failed(group: &GroupId, failure: &str) -> Blocker {
    Blocker {
        reason: BlockReason::UpdateFailed,
        pod: None,
        node: None,
        cause: format!("group {group}"),
        message: format!("The update of group {group} failed. {failure}"),
        fix: "remuda check".to_owned()
            + &comment("then apply again, or drop rollout.strategy to let remuda do it"),
        context: Default::default(),
    }
}
