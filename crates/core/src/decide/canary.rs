//! A new generation proves itself on one node before more follow.

use std::cmp::Reverse;

use super::fleet::PoolTick;
use super::forecast::downtime;
use super::{Wait, grow};
use crate::event::Event;
use crate::eviction::{Verdict, verdict};
use crate::explain::{is_forbidden, must_leave};
use crate::model::{OwnerKind, Phase, Pod, Stage};
use crate::pool::Member;
use crate::record::{Canary, Failure, Probe};
use crate::state::{ClusterState, PodEntry, WorkloadId};
use crate::steer::roll_back_pool;
use crate::time::spell;

/// How many pods are risked on a new generation.
const MOST_PROBES: usize = 3;
/// How many old nodes are searched for good probes, once some have been found.
const NODES_SEARCHED: usize = 20;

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
    let (Some(progress), Some(entry), Some(_)) = (pool.progress(), pool.entry, pool.launch()) else {
        return Trial::Passed;
    };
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
            if pool.leaving().any(|it| canary.stage != Some(Stage::Serving) || is_open(&it)) {
                return Trial::Waiting;
            }
            let probes =
                Some(casualties(tick)).filter(|it| !it.is_empty()).unwrap_or_else(|| choose_probes(tick, canary));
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
            let Some(workload) = probes.iter().find_map(|probe| unrecovered(state, probe)) else {
                return advance(tick, Canary::Soaking { since: now, probes: probes.clone() });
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
            let relapsed: Vec<_> = probes.iter().filter_map(|probe| unrecovered(state, probe)).map(Some).collect();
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
    tick.write(Some(event), |entry| entry.fail(Failure { generation, at, cause: Some(cause) }));
    if tick.pool.goal.pool.rollout.auto_rollback {
        let mut returned_to = None;
        tick.write(None, |entry| returned_to = roll_back_pool(&pool, entry, at).ok().map(|()| entry.current.clone()));
        let event = returned_to.map(|it| Event::RollingBack { pool, generation: it.map(|it| it.name) });
        tick.write(event, |_| {});
    }
    Trial::Changed
}

/// The probe's workload, if it has fewer ready pods than before the probe moved.
fn unrecovered(state: &ClusterState, probe: &Probe) -> Option<WorkloadId> {
    let mut named =
        state.workloads().filter(|(_, it)| it.key.name == probe.workload && it.key.namespace == probe.namespace);
    named.find(|(_, it)| !it.classes.is_empty() && it.healthy < probe.healthy.min(it.scale())).map(|(id, _)| id)
}

/// The pods that an earlier canary left unready. They hold their budgets, so no sibling could go in their place.
fn casualties(tick: &mut PoolTick<'_, '_>) -> Vec<Probe> {
    let (state, pool) = (tick.observed.state, tick.pool);
    let policy = &pool.goal.pool.rollout.drain;
    let failed = pool.leaving().filter_map(|member| member.node).filter(|(_, node)| state.has_failed_canary(node));
    let unready = failed.flat_map(|(id, _)| state.pods_on(id)).filter(|it| it.pod.is_active() && !it.pod.ready);
    let can_go = |it: &&PodEntry| {
        must_leave(state, it, policy) && !is_forbidden(it, policy) && verdict(state, it, |_| 0).allows()
    };
    let probes = unready.filter(can_go).filter_map(|entry| {
        let workload = state.workload_of(entry.class).filter(|it| it.key.kind != OwnerKind::Job)?;
        tick.evictor.room.reserve(entry).ok()?;
        let (namespace, name) = (workload.key.namespace.clone(), workload.key.name.clone());
        Some(Probe { uid: entry.pod.uid.clone(), namespace, workload: name, healthy: workload.healthy + 1 })
    });
    probes.take(MOST_PROBES).collect()
}

/// A few pods of one old node: ones that will land on the canary, can go now, and are not their workload's only pod.
fn choose_probes(tick: &mut PoolTick<'_, '_>, canary: &Member<'_>) -> Vec<Probe> {
    let (state, pool) = (tick.observed.state, tick.pool);
    let policy = &pool.goal.pool.rollout.drain;
    let mut old: Vec<_> = pool.leaving().filter(|member| member.is_ready()).collect();
    old.sort_by_key(|member| Reverse((member.is_in_flight(), member.zone == canary.zone)));

    let mut best: Option<(_, Vec<&PodEntry>)> = None;
    for (searched, (member, (id, _))) in old.iter().filter_map(|it| Some((it, it.node?))).enumerate() {
        if best.is_some() && searched >= NODES_SEARCHED {
            break;
        }
        let movable = state
            .pods_on(id)
            .filter(|it| it.pod.is_healthy() && must_leave(state, it, policy) && !is_forbidden(it, policy));
        let mut rated: Vec<([bool; 4], &PodEntry)> = movable
            .filter_map(|entry| {
                let workload = state.workload_of(entry.class).filter(|it| it.key.kind != OwnerKind::Job)?;
                let lands = tick.evictor.room.placer().best(entry)?;
                let whole = workload.healthy >= workload.scale();
                let goes_now = whole && matches!(verdict(state, entry, |_| 0), Verdict::Free | Verdict::Spends(_));
                let on_canary = canary.node.is_some_and(|(id, _)| id == lands);
                Some(([goes_now, on_canary, workload.healthy > 1, entry.pod.claims.is_empty()], entry))
            })
            .collect();
        // All else waits for the probes, so of equally good ones the quickest to start are taken.
        rated.sort_by_key(|(merit, entry)| (Reverse(*merit), downtime(state, entry), &entry.pod.name));
        let Some((top, _)) = rated.first().copied() else { continue };
        let mut pods: Vec<_> = rated.into_iter().filter(|(merit, _)| *merit == top).map(|(_, entry)| entry).collect();
        pods.dedup_by_key(|entry| state.class(entry.class).workload);
        let count = pods.len().min(MOST_PROBES);
        let slowest = Reverse(downtime(state, pods[count - 1]));
        let rank = (top, member.is_in_flight(), member.zone == canary.zone, count, slowest);
        if best.as_ref().is_none_or(|(it, _)| rank > *it) {
            best = Some((rank, pods));
        }
    }

    let mut probes: Vec<Probe> = Vec::new();
    for entry in best.into_iter().flat_map(|(_, pods)| pods) {
        let Some(workload) = state.workload_of(entry.class) else { continue };
        let is_new =
            probes.iter().all(|it| (&it.namespace, &it.workload) != (&workload.key.namespace, &workload.key.name));
        if is_new && probes.len() < MOST_PROBES && tick.evictor.room.reserve(entry).is_ok() {
            let (namespace, name) = (workload.key.namespace.clone(), workload.key.name.clone());
            probes.push(Probe { uid: entry.pod.uid.clone(), namespace, workload: name, healthy: workload.healthy });
        }
    }
    probes
}
