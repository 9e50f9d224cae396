//! `drain`: cordon every named node, empty them together, and leave them cordoned.

use std::cmp::Reverse;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::evict::{DrainOptions, EvictionScope, Evictor, drain_priority, goes_before_jobs};
use super::replacements::{
    await_replacements, await_stranded, has_stray_volumes, restore_lone_replicas,
};
use super::wait::{blockers, enforce_deadlines};
use super::{Decision, End, Observed, Wait, notes};
use crate::explain::standing_blockers;
use remuda_model::api::{Actor, Node, NodeEdit, Phase, Pod, Stage};
use remuda_model::event::Event;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::fleet::DrainPolicy;
use remuda_model::state::{ClusterState, NodeId};
use remuda_model::step::ClusterStep;
use remuda_model::time::{Time, spell};

/// How long a replacement may run unready before it is assumed to be failing.
const LONGEST_START: Duration = Duration::from_secs(2 * 60);

/// Which nodes to drain, and how.
#[derive(Debug, Clone, PartialEq)]
pub struct DrainRequest {
    pub nodes: Vec<String>,
    pub policy: DrainPolicy,
    /// A limit on the whole drain.
    pub timeout: Option<Duration>,
    /// Whether the drain is finished only once the moved pods are ready again.
    pub awaits_replacements: bool,
}

/// Readies a copy of the cluster for judging a drain that resumes a killed one. The pods that were made since that one
/// began, and only just, are assumed to get ready. Otherwise each would look like a failing pod that holds up its PDB.
pub fn assume_replacements_start(state: &mut ClusterState, nodes: &[NodeId], now: Time) {
    let marks = nodes
        .iter()
        .filter_map(|id| state.node(*id)?.marks.as_ref());
    let Some(began) = marks
        .filter(|marks| marks.actor == Actor::Drain)
        .map(|marks| marks.since)
        .min()
    else {
        return;
    };
    let is_recent = |pod: &Pod| {
        pod.is_made_since(began) && pod.created.is_some_and(|at| at + LONGEST_START > now)
    };
    let unready = state
        .pods()
        .filter(|entry| entry.pod.is_active() && !entry.pod.ready);
    let elsewhere = unready.filter(|entry| entry.node.is_some_and(|node| !nodes.contains(&node)));
    for id in elsewhere
        .filter(|entry| is_recent(&entry.pod))
        .map(|entry| entry.id)
        .collect::<Vec<_>>()
    {
        state.update_pod(id, |pod| (pod.phase, pod.ready) = (Phase::Running, true));
    }
}

pub(super) fn decide(request: &DrainRequest, observed: Observed<'_>) -> Decision {
    let Observed {
        state, memory, now, ..
    } = observed;
    let mut nodes: Vec<_> = request
        .nodes
        .iter()
        .filter_map(|name| state.node_named(name))
        .collect();
    nodes.sort_by_cached_key(|(id, node)| drain_priority(*id, node));
    let ids: Vec<_> = nodes.iter().map(|(id, _)| *id).collect();
    let mut evictor = Evictor::new(observed, &Actor::Drain, ids.clone());
    let mut out = Decision::default();

    // Every node is cordoned before any pod moves, so that none moves twice.
    let is_open = |node: &Node| {
        !node.unschedulable
            || node
                .marks
                .as_ref()
                .is_none_or(|marks| marks.stage == Stage::Waiting)
    };
    let open = Vec::from_iter(nodes.iter().filter(|(_, node)| is_open(node)));
    if memory.moves.is_halted() {
        rescue_overdue(&nodes, &request.policy, observed, &mut evictor, &mut out);
    } else {
        open.iter()
            .for_each(|(_, node)| out.enter(node, &Actor::Drain, Stage::Draining, now));
    }
    let may_evict = open.is_empty() && !out.has_steps();
    let drained = if may_evict {
        drain_all(&nodes, &request.policy, state, &mut evictor, &mut out)
    } else {
        0
    };
    let left = (nodes.len() - drained) as u32;
    out.progress.nodes_left = left;
    out.progress.draining = left;

    let surged = restore_lone_replicas(state, &Actor::Drain, |id| ids.contains(&id), &mut out);
    if left == 0 && request.awaits_replacements {
        await_replacements(observed, &mut out);
        await_stranded(observed, &ids, &request.policy, &mut out);
    }
    if left == 0 && surged == 0 && out.waits.is_empty() && !out.has_steps() {
        for (_, node) in nodes
            .iter()
            .filter(|(_, node)| node.stage_for(&Actor::Drain).is_some())
        {
            out.edit(node, vec![NodeEdit::Release { keep_cordon: true }], None);
        }
        notes::garbage_collect(observed, &mut out);
        out.end = Some(End::Done);
        return out;
    }

    let standing = || standing_blockers(state, &ids, &request.policy);
    let limit = request.timeout.map(|timeout| memory.started + timeout);
    if let Some(timeout) = request.timeout.filter(|_| limit <= Some(now)) {
        await_replacements(observed, &mut out);
        let mut all = blockers(&out.waits, observed, standing());
        // More time helps only where nothing else is wrong.
        let is_only_slow = memory.moves.short().is_empty()
            && all
                .iter()
                .all(|blocker| blocker.reason == BlockReason::Timeout);
        all.push(timed_out(timeout, is_only_slow));
        return Decision::blocked(all);
    }
    limit.into_iter().for_each(|limit| out.wake_at(limit));
    enforce_deadlines(&mut out, observed, request.policy.stall_timeout, standing);
    out.deadline = out.deadline.into_iter().chain(limit).min();
    out
}

/// Takes each cordoned node a step further, and returns how many are drained.
fn drain_all<'a>(
    nodes: &[(NodeId, &Node)],
    policy: &'a DrainPolicy,
    state: &ClusterState,
    evictor: &mut Evictor<'a>,
    out: &mut Decision,
) -> usize {
    let mut pods = nodes.iter().flat_map(|(id, _)| state.pods_on(*id));
    evictor.defers_jobs = pods.any(|entry| goes_before_jobs(state, entry, policy));
    let options = DrainOptions {
        policy,
        needs_room: false,
        in_target_groups: false,
        tries_needs: false,
    };
    let mut empty = FxHashSet::default();
    let mut drained = 0;
    for (id, node) in nodes {
        if !evictor
            .drain(*id, node, EvictionScope::All, options, out)
            .has_no_pods()
        {
            continue;
        }
        empty.insert(*id);
        if has_stray_volumes(state, *id, node) {
            out.waits.push(Wait::Volumes { node: *id });
        } else {
            drained += 1;
            out.notices.push(Event::Drained {
                node: node.name.clone(),
            });
        }
    }
    // The nodes stay, so nothing depends on their having left their load balancers.
    out.waits.retain(|wait| match wait {
        Wait::LastTarget { node, .. } | Wait::LoadBalancer { node, .. } => !empty.contains(node),
        _ => true,
    });
    longest_chain_first(state, out);
    drained
}

/// While a moved pod is overdue, no drain starts. Only that pod is evicted, if it is stuck on one of these nodes.
fn rescue_overdue(
    nodes: &[(NodeId, &Node)],
    policy: &DrainPolicy,
    observed: Observed<'_>,
    evictor: &mut Evictor<'_>,
    out: &mut Decision,
) {
    let Observed {
        state, memory, now, ..
    } = observed;
    out.waits.extend(
        memory
            .moves
            .overdue()
            .iter()
            .map(|id| Wait::Overdue { workload: *id }),
    );
    let hosts = Vec::from_iter(
        nodes
            .iter()
            .map(|(id, _)| *id)
            .filter(|id| memory.moves.is_stuck_on(state, *id, now)),
    );
    if hosts.is_empty() {
        return;
    }
    // All are cordoned first, or the pod would land on the next.
    for (_, node) in nodes.iter().filter(|(_, node)| !node.unschedulable) {
        out.enter(node, &Actor::Drain, Stage::Waiting, now);
    }
    if !out.has_steps() {
        hosts
            .into_iter()
            .for_each(|id| evictor.rescue_overdue(id, policy, out));
    }
}

/// Sends first the evictions that the most others are waiting behind.
fn longest_chain_first(state: &ClusterState, out: &mut Decision) {
    let workload_of = |pod| {
        state
            .pod(pod)
            .and_then(|entry| state.class(entry.class).workload)
    };
    let mut behind: FxHashMap<_, u32> = FxHashMap::default();
    for wait in &out.waits {
        if let Wait::Budget { pod, .. } | Wait::Pace { pod } = wait {
            *behind.entry(workload_of(*pod)).or_default() += 1;
        }
    }
    out.cluster.sort_by_cached_key(|(step, _)| {
        let ClusterStep::Evict(eviction) = step else {
            return Reverse(u32::MAX);
        };
        Reverse(
            behind
                .get(&state.pod_id(&eviction.uid).and_then(workload_of))
                .copied()
                .unwrap_or(0),
        )
    });
}

fn timed_out(timeout: Duration, is_only_slow: bool) -> Blocker {
    let longer = format!(
        "# run it again with --timeout {}",
        spell(timeout.saturating_mul(4))
    );
    Blocker {
        reason: BlockReason::Timeout,
        pod: None,
        node: None,
        cause: format!("--timeout {}", spell(timeout)),
        message: format!("The drain did not finish within {}.", spell(timeout)),
        fix: if is_only_slow {
            longer
        } else {
            "# see the other blockers".to_owned()
        },
    }
}
