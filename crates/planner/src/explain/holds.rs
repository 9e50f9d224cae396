//! The pods that are not evicted: those whose work or data would be lost, and those that ask to stay.

use rustc_hash::FxHashMap;

use super::losses::{host_data_blocker, keeps_host_data};
use super::{is_node_helper, leavers, names_of};
use crate::operators;
use remuda_model::accept;
use remuda_model::api::{OwnerKind, RestartPolicy};
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::fleet::DrainPolicy;
use remuda_model::phrase::{blocker, counted, subject};
use remuda_model::protocol::OperatorAction;
use remuda_model::state::{ClusterState, NodeId, PodEntry, WorkloadEntry, WorkloadId};
use remuda_model::time::parse_duration;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DO_NOT_DISRUPT: [&str; 2] = [
    remuda_model::names::DO_NOT_DISRUPT,
    "karpenter.sh/do-not-evict",
];

/// Why a pod is waited for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// It has an annotation that asks tools to leave it alone.
    Marked,
    /// Its Job would fail for good.
    NoRetryLeft,
    /// Its Job was not read, so it may have no retry left.
    UnknownJob,
    /// Its Job ignores evictions, or its operator migrates it upon one, but it would be deleted.
    Deleted,
    /// It runs to completion, and has no Job that would run it again.
    RunsOnce,
    /// It keeps data in a directory of its node, and would start elsewhere without it.
    HostData,
}

impl Hold {
    /// The finding that it is, and is accepted as.
    pub fn reason(self) -> BlockReason {
        match self {
            Hold::Marked => BlockReason::DoNotEvict,
            Hold::HostData => BlockReason::LocalData,
            _ => BlockReason::RunningJob,
        }
    }

    /// The blocker of a pod that has not ended in time.
    pub(crate) fn blocker(self, state: &ClusterState, pod: &PodEntry) -> Blocker {
        self.blocker_ending(
            state,
            pod,
            "remuda waits for it to end, until the drain's deadline.",
        )
    }

    /// The same, with another last sentence.
    pub fn blocker_ending(self, state: &ClusterState, pod: &PodEntry, ending: &str) -> Blocker {
        let name = pod.pod.full_name();
        let owner = subject(state, pod);
        let why = match self {
            Hold::Marked => {
                let (key, value) = annotation(pod).unwrap_or_default();
                format!("{name} asks not to be evicted ({key}: {value})")
            }
            Hold::NoRetryLeft => match state
                .workload_of(pod.class)
                .and_then(retries_left)
                .unwrap_or(0)
            {
                0 => {
                    format!("Evicting {name} would fail {owner} for good, as it has no retry left")
                }
                left => format!(
                    "Evicting {name} too would fail {owner} for good, as it can lose only {}",
                    counted(left as usize, "more pod")
                ),
            },
            Hold::UnknownJob => {
                format!("{owner} was not read, so evicting {name} may fail it for good")
            }
            Hold::Deleted => {
                format!("{owner} ignores evictions, but deleting {name} may fail it for good")
            }
            Hold::RunsOnce => {
                format!(
                    "{name} has restartPolicy: {:?}, so evicting it would lose its work",
                    pod.pod.template.restart_policy
                )
            }
            Hold::HostData => return host_data_blocker(state, pod),
        };
        let message = format!(
            "{why}.{} {ending}",
            Some(operators::why_held(state, pod))
                .filter(|_| self == Hold::RunsOnce)
                .unwrap_or_default()
        );
        let [_, workload] = names_of(state, pod);
        blocker(
            self.reason(),
            &pod.pod,
            owner,
            message,
            accept::fix(self.reason(), &workload, "evicts it anyway"),
        )
    }
}

/// Why the pod is waited for, if it is. `spent` is how many of its Job's retries the caller has already used.
pub fn hold(
    state: &ClusterState,
    pod: &PodEntry,
    policy: &DrainPolicy,
    spent: u32,
) -> Option<Hold> {
    if !pod.pod.is_active() {
        return None;
    }
    let is_helper = is_node_helper(state, pod);
    if !is_helper && keeps_host_data(state, pod, &policy.accept) {
        return Some(Hold::HostData);
    }
    let marked = annotation(pod).map(|_| Hold::Marked);
    let is_accepted = |hold: &Hold| policy.accept.cover(hold.reason(), || names_of(state, pod));
    // A deleted pod gets no DisruptionTarget condition, so a policy that ignores evictions may count it.
    let is_uncounted =
        job_of(state, pod).is_some_and(|job| retries_left(state.workload(job)).is_none());
    let is_uncounted = is_uncounted || operators::does(state, pod, OperatorAction::Migrate);
    let deleted = (policy.disable_eviction && is_uncounted).then_some(Hold::Deleted);
    marked
        .into_iter()
        .chain(
            finality(state, pod, spent)
                .or(deleted)
                .filter(|_| !is_helper),
        )
        .find(|hold| !is_accepted(hold))
}

/// Why nothing would take the pod's place if it were evicted.
pub fn finality(state: &ClusterState, pod: &PodEntry, spent: u32) -> Option<Hold> {
    match job_of(state, pod).map(|id| state.workload(id)) {
        Some(job) if job.object.is_none() => Some(Hold::UnknownJob),
        Some(job) => retries_left(job)
            .is_some_and(|left| left <= spent)
            .then_some(Hold::NoRetryLeft),
        None => (pod.pod.template.restart_policy != RestartPolicy::Always
            && !operators::does(state, pod, OperatorAction::Migrate))
        .then_some(Hold::RunsOnce),
    }
}

/// The pods on these nodes that one drain of them all would wait for.
pub fn held_pods<'a>(
    state: &'a ClusterState,
    nodes: &[NodeId],
    policy: &DrainPolicy,
) -> Vec<(&'a PodEntry, Hold)> {
    let mut spent: FxHashMap<WorkloadId, u32> = FxHashMap::default();
    let mut held = Vec::new();
    let may_be_held = |pod: &PodEntry| hold(state, pod, policy, u32::MAX).is_some();
    for node in nodes
        .iter()
        .filter(|node| state.pods_on(**node).any(may_be_held))
    {
        for pod in leavers(state, *node, policy)
            .into_iter()
            .filter(|entry| entry.pod.is_active())
        {
            let job = job_of(state, pod);
            match hold(
                state,
                pod,
                policy,
                job.and_then(|job| spent.get(&job).copied()).unwrap_or(0),
            ) {
                Some(hold) => held.push((pod, hold)),
                None => job
                    .into_iter()
                    .for_each(|job| *spent.entry(job).or_default() += 1),
            }
        }
    }
    held
}

/// The same, as blockers.
pub fn holds(state: &ClusterState, nodes: &[NodeId], policy: &DrainPolicy) -> Vec<Blocker> {
    held_pods(state, nodes, policy)
        .into_iter()
        .map(|(pod, hold)| hold.blocker(state, pod))
        .collect()
}

/// The Job that the pod belongs to.
pub(crate) fn job_of(state: &ClusterState, pod: &PodEntry) -> Option<WorkloadId> {
    state
        .class(pod.class)
        .workload
        .filter(|id| state.workload(*id).key.kind == OwnerKind::Job)
}

pub(crate) fn retries_left(job: &WorkloadEntry) -> Option<u32> {
    job.object.as_ref()?.retries_left
}

/// The annotation by which the pod asks to stay, and its value.
pub(super) fn annotation(pod: &PodEntry) -> Option<(&str, &str)> {
    let mut all = pod
        .pod
        .template
        .annotations
        .iter()
        .map(|(key, value)| (key.as_str(), value.as_str()));
    all.find(|(key, value)| match *key {
        SAFE_TO_EVICT => *value == "false",
        // Karpenter also takes a duration there.
        key => {
            DO_NOT_DISRUPT.contains(&key) && (*value == "true" || parse_duration(value).is_some())
        }
    })
}
