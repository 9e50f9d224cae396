//! A new generation proves itself on one node before more follow: in rounds, one for each thing that pods need of it.

use super::cause::{culprit, short_blocker};
use super::fleet::PoolTick;
use super::{Wait, grow, needs, probes};
use crate::plan::wrong_kubelet;
use crate::pool::{Member, Origin};
use crate::steer::roll_back_pool;
use remuda_model::api::{Effect, Phase, Pod, Stage, Taint};
use remuda_model::event::Event;
use remuda_model::record::{Canary, Failure, Probe};
use remuda_model::state::{ClusterState, WorkloadId};
use remuda_model::time::spell;

/// In how many rounds one workload gives a pod.
const MOST_TRIES: usize = 2;

/// What the canary lets the rest of the rollout do.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Trial<'a> {
    /// Only the first node may be launched.
    Waiting,
    /// Only these pods may move.
    Probing(&'a [Probe]),
    Passed,
    /// The record changes, and nothing else may until it has.
    Changed,
}

pub(super) fn judge<'a>(tick: &mut PoolTick<'a, '_>) -> Trial<'a> {
    let (pool, now) = (tick.pool, tick.observed.now);
    let rollout = &pool.goal.pool.rollout;
    let (Some(progress), Some(entry), Some(launch)) = (pool.progress(), pool.entry, pool.launch()) else {
        return Trial::Passed;
    };
    if let Some(cause) = late_failure(tick) {
        return fail(tick, cause);
    }
    let mut new_nodes = pool.staying().filter(|member| member.is_new).filter_map(|member| member.node);
    if let Some(cause) = new_nodes.find_map(|(_, node)| wrong_kubelet(pool.goal, launch, node)) {
        return fail(tick, cause);
    }
    if entry.is_proven() || pool.size == 0 || progress.canary == Canary::Passed {
        return Trial::Passed;
    }
    if !rollout.canary {
        tick.write_progress(|progress| progress.canary = Canary::Passed);
        return Trial::Changed;
    }
    let canary = pool.staying().find(|member| member.serving);
    match (&progress.canary, canary) {
        (Canary::Passed, _) => Trial::Passed,
        (Canary::Starting, None) => {
            let overdue = |wait: &Wait| matches!(wait, Wait::Launch { deadline, .. } | Wait::Join { deadline, .. } if *deadline <= now);
            let late = grow::arrivals(tick).into_iter().find(overdue);
            late.map_or(Trial::Waiting, |wait| fail(tick, wait.blocker(tick.observed).message))
        }
        (Canary::Starting, Some(canary)) => {
            // Probes are chosen once the old nodes are cordoned, so that they land on the new one.
            let is_open = |it: &&Member<'_>| it.is_alive() && it.node.is_some() && it.stage.is_none();
            let is_halted = tick.observed.memory.moves.is_halted();
            if pool.leaving().any(|it| is_halted || canary.stage != Some(Stage::Serving) || is_open(&it)) {
                return Trial::Waiting;
            }
            if let Some(trial) = await_start_up_taints(tick, canary) {
                return trial;
            }
            let mut probes = probes::casualties(tick);
            if probes.is_empty() {
                probes = probes::first_round(tick, canary);
            }
            advance(tick, Canary::Probing { since: now, probes })
        }
        (Canary::Probing { .. }, None) if pool.staying().all(|member| member.joining) => {
            advance(tick, Canary::Starting)
        }
        (Canary::Probing { .. } | Canary::Soaking { .. }, None) => {
            fail(tick, "Its first node stopped being Ready.".to_owned())
        }
        (Canary::Probing { since, probes }, Some(_)) => {
            let state = tick.observed.state;
            // A pause or an edit can change which nodes go. A probe on one that stays would never move.
            let is_leaving = |id| pool.leaving().any(|member| member.node.is_some_and(|(node, _)| node == id));
            let mut pods = probes.iter().filter_map(|probe| state.pod(state.pod_id(&probe.uid)?));
            if pods.any(|it| it.pod.is_active() && it.node.is_some_and(is_leaving)) {
                return Trial::Probing(probes);
            }
            let is_short = |id| tick.observed.memory.moves.is_short(id);
            let Some(workload) = probes.iter().find_map(|probe| unrecovered(state, probe, is_short)) else {
                return next_round(tick, probes);
            };
            let wait = Wait::Replacement { workload };
            if tick.observed.memory.last_progress.max(*since) + rollout.drain.stall_timeout <= now {
                let waited = spell(rollout.drain.stall_timeout);
                return fail(tick, format!("After {waited}: {}", wait.blocker(tick.observed).message));
            }
            tick.out.waits.push(wait);
            Trial::Probing(probes)
        }
        (Canary::Soaking { since, probes }, Some(canary)) => {
            let state = tick.observed.state;
            // A pod that came later, or is on its way out, says nothing about the node.
            let has_failed = |pod: &Pod| {
                !pod.ready && pod.is_active() && pod.phase != Phase::Pending && pod.created.is_none_or(|at| at < *since)
            };
            let mut unready =
                canary.node.into_iter().flat_map(|(id, _)| state.pods_on(id)).filter(|it| has_failed(&it.pod));
            let relapsed: Vec<_> =
                probes.iter().filter_map(|probe| unrecovered(state, probe, |_| false)).map(Some).collect();
            if let Some(entry) = unready.find(|entry| relapsed.contains(&state.class(entry.class).workload)) {
                return fail(tick, format!("Pod {} stopped being ready during the soak.", entry.pod.full_name()));
            }
            let until = *since + rollout.soak;
            if until <= now {
                return advance(tick, Canary::Passed);
            }
            tick.out.waits.push(Wait::Soak { pool: tick.name(), until });
            Trial::Probing(&[])
        }
    }
}

fn advance<'a>(tick: &mut PoolTick<'a, '_>, stage: Canary) -> Trial<'a> {
    if stage == Canary::Passed {
        let event = Event::CanaryPassed { pool: tick.name() };
        tick.write(Some(event), |entry| entry.proven.extend(entry.current.as_ref().map(|it| it.name.clone())));
    }
    tick.write_progress(|progress| progress.canary = stage);
    Trial::Changed
}

fn fail<'a>(tick: &mut PoolTick<'a, '_>, cause: String) -> Trial<'a> {
    let (pool, at) = (tick.name(), tick.observed.now);
    let generation = tick.pool.launch().map(|launch| launch.generation.name.clone()).unwrap_or_default();
    tick.out.failed.push(pool.clone());
    let event = Event::CanaryFailed { pool: pool.clone(), cause: cause.clone() };
    tick.write(Some(event), |entry| {
        entry.proven.retain(|name| *name != generation);
        entry.fail(Failure { generation, at, cause: Some(cause) });
    });
    if tick.pool.goal.pool.rollout.auto_rollback {
        let mut returned_to = None;
        tick.write(None, |entry| returned_to = roll_back_pool(&pool, entry, at).ok().map(|()| entry.current.clone()));
        let event = returned_to.map(|it| Event::RollingBack { pool, generation: it.map(|it| it.name) });
        tick.write(event, |_| {});
    }
    Trial::Changed
}

/// The probe's workload, if it has fewer ready pods than before the probe moved, or `is_short` says so.
fn unrecovered(state: &ClusterState, probe: &Probe, is_short: impl Fn(WorkloadId) -> bool) -> Option<WorkloadId> {
    let mut named =
        state.workloads().filter(|(_, it)| it.key.name == probe.workload && it.key.namespace == probe.namespace);
    let lacks = |id, healthy| healthy < state.ready_owed(id, probe.healthy) || is_short(id);
    named.find(|(id, it)| !it.classes.is_empty() && lacks(*id, it.healthy)).map(|(id, _)| id)
}

/// A node is Ready a moment before its controllers and agents lift their taints. No pod fits it until then, and the
/// canary would pass with none.
fn await_start_up_taints<'a>(tick: &mut PoolTick<'a, '_>, canary: &Member<'_>) -> Option<Trial<'a>> {
    let ((_, node), machine) = canary.node.zip(canary.machine)?;
    let is_passing = |taint: &&Taint| taint.is_start_up() || taint.key.starts_with("node.kubernetes.io/");
    let taint = node.taints.iter().filter(|it| it.effect != Effect::PreferNoSchedule).find(is_passing)?;
    if needs::untried(tick.observed.state, tick.pool).is_empty() {
        return None;
    }
    let began = machine.launched.max(tick.observed.memory.started);
    let deadline = began + tick.pool.goal.pool.rollout.join_timeout;
    if deadline <= tick.observed.now {
        return Some(fail(tick, format!("{} still has the taint {taint}.", node.name)));
    }
    tick.out.waits.push(Wait::Join { machine: machine.id.clone(), deadline });
    Some(Trial::Waiting)
}

/// Starts the round for the next need that a pod can try now. With none, the soak begins.
fn next_round<'a>(tick: &mut PoolTick<'a, '_>, earlier: &[Probe]) -> Trial<'a> {
    let since = tick.observed.now;
    let untried = needs::untried(tick.observed.state, tick.pool);
    let mut probes = earlier.to_vec();
    // A pod may land elsewhere than foreseen, and so leave its need untried however often it moves.
    let has_tries_left = |probe: &Probe| {
        earlier.iter().filter(|it| (&it.namespace, &it.workload) == (&probe.namespace, &probe.workload)).count()
            < MOST_TRIES
    };
    if let Some(probe) = untried.iter().find_map(|need| probes::for_need(tick, need).filter(has_tries_left)) {
        probes.push(probe);
        return advance(tick, Canary::Probing { since, probes });
    }
    advance(tick, Canary::Soaking { since, probes })
}

/// Why the generation has failed after its canary, if it has: a moved pod has stayed down on it until the deadline.
fn late_failure(tick: &PoolTick<'_, '_>) -> Option<String> {
    let (pool, observed) = (tick.pool, tick.observed);
    let timeout = pool.goal.pool.rollout.drain.stall_timeout;
    let (entry, target) = (pool.entry?, &pool.launch()?.generation.name);
    let is_new = entry.settled.as_ref().is_none_or(|it| it.generation != *target)
        || pool.leaving().any(|member| member.origin == Origin::Foreign);
    if !is_new || observed.memory.last_progress + timeout > observed.now || !pool.leaving().any(Member::is_ready) {
        return None;
    }
    let is_stuck_here = |id: &&WorkloadId| {
        let host = culprit(observed.state, **id).filter(|it| it.pod.is_active()).and_then(|it| it.node);
        pool.staying().any(|member| member.is_ready() && member.node.map(|(id, _)| id) == host)
    };
    let workload = observed.memory.moves.overdue().iter().find(is_stuck_here)?;
    let cause = short_blocker(observed.state, *workload, &observed.memory.events);
    Some(format!("After {}: {}", spell(timeout), cause.message))
}
