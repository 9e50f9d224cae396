//! What is the same in every trial: the pods that are on the move before any drain begins.

use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::explain::{finality, is_node_helper, must_leave};
use remuda_model::api::{OwnerKind, Readiness};
use remuda_model::fleet::DrainPolicy;
use remuda_model::schedule::Placer;
use remuda_model::state::{ClusterState, NodeId, PodEntry};
use remuda_model::time::Time;

/// Checking every node costs about this many placements, unless that leaves too few trials.
const PLACEMENTS: usize = 120_000;
const FEWEST_TRIALS: usize = 4;
const MOST_TRIALS: usize = 96;
/// How many waiting pods race with a drain's own. Any more are assumed to be placed before it begins.
const MOST_RIVALS: usize = 32;
/// How long after its grace period a pod that is still there counts as stuck.
const OVERDUE: Duration = Duration::from_secs(300);
/// The Job controller removes this finalizer by itself.
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

pub(super) struct DrainContext<'a> {
    pub(super) state: &'a ClusterState,
    pub(super) policy: &'a DrainPolicy,
    /// It depends on the cluster alone, so that a node's verdict does not depend on which others are checked.
    pub(super) trials: usize,
    /// Waiting pods that can take room now.
    rivals: Vec<&'a PodEntry>,
    /// Waiting pods that fit nowhere because of where other pods are, which a drain can change.
    held_back: Vec<&'a PodEntry>,
    /// Waiting pods that fit nowhere and tolerate a cordon, so that they may take the room that a drain frees.
    lurking: Vec<&'a PodEntry>,
    /// The newest timestamp on any pod. The present is no earlier.
    latest: Option<Time>,
}

impl<'a> DrainContext<'a> {
    /// Also lets the pods that are terminating go.
    pub(super) fn new(
        state: &'a ClusterState,
        policy: &'a DrainPolicy,
        placer: &mut Placer<'a>,
    ) -> DrainContext<'a> {
        let trials = (PLACEMENTS / state.pods().count().max(1)).clamp(FEWEST_TRIALS, MOST_TRIALS);
        let latest = state
            .pods()
            .flat_map(|entry| {
                [
                    entry.pod.created,
                    entry.pod.scheduled_at,
                    entry.pod.ready_at,
                ]
            })
            .max()
            .flatten();
        let (rivals, held_back, lurking) = Default::default();
        let mut context = DrainContext {
            state,
            policy,
            trials,
            rivals,
            held_back,
            lurking,
            latest,
        };
        let mut waiting: Vec<_> = state
            .pending_pods()
            .filter(|entry| entry.pod.template.scheduling_gates.is_empty())
            .collect();
        for pod in state
            .pods()
            .filter(|entry| entry.pod.deleted_by.is_some() && context.goes_away(entry))
        {
            placer.vacate(pod);
            waiting.extend(context.is_replaced(pod).then_some(pod));
        }
        waiting.sort_by_key(|entry| {
            (
                -i64::from(entry.pod.template.priority),
                &entry.pod.template.namespace,
                &entry.pod.name,
            )
        });
        for pod in waiting {
            let template = &pod.pod.template;
            match placer.best(pod) {
                Some(node) if context.rivals.len() >= MOST_RIVALS && pod.node.is_none() => {
                    placer.assume(pod, node)
                }
                Some(_) => context.rivals.push(pod),
                None if context.may_intrude(pod) => context.lurking.push(pod),
                None if template.affinity.len()
                    + template.anti_affinity.len()
                    + template.spread.len()
                    > 0 =>
                {
                    context.held_back.push(pod);
                }
                None if context.rivals.len() < MOST_RIVALS && placer.preemption(pod).is_some() => {
                    context.rivals.push(pod)
                }
                None => {}
            }
        }
        context
    }

    /// Whether a controller has yet to make another pod in this one's place, once it is evicted.
    pub(super) fn is_replaced(&self, pod: &PodEntry) -> bool {
        !pod.pod.is_finished()
            && finality(self.state, pod, 0).is_none()
            && !is_node_helper(self.state, pod)
            && self
                .state
                .workload_of(pod.class)
                .is_some_and(|workload| pod.pod.deleted_by.is_none() || workload.replaces_in_turn())
    }

    /// Whether the pod can land on a cordoned node, and would then have to leave it.
    pub(super) fn may_intrude(&self, pod: &PodEntry) -> bool {
        self.state.class(pod.class).tolerates_cordon && must_leave(self.state, pod, self.policy)
    }

    /// Whether the pod's replacement can be made only once the pod is gone.
    pub(super) fn is_replaced_in_turn(&self, pod: &PodEntry) -> bool {
        self.state
            .workload_of(pod.class)
            .is_some_and(|workload| workload.replaces_in_turn())
    }

    /// Whether the pod disappears once it has been deleted.
    pub(super) fn goes_away(&self, pod: &PodEntry) -> bool {
        !self.is_out_of_reach(pod) && !self.is_overdue(pod) && self.holding_finalizer(pod).is_none()
    }

    pub(super) fn is_out_of_reach(&self, pod: &PodEntry) -> bool {
        pod.node
            .and_then(|id| self.state.node(id))
            .is_some_and(|node| node.readiness == Readiness::Unreachable)
    }

    pub(super) fn is_overdue(&self, pod: &PodEntry) -> bool {
        pod.pod
            .deleted_by
            .zip(self.latest)
            .is_some_and(|(deadline, now)| now - deadline > OVERDUE)
    }

    /// A finalizer that is seen to hold up a deletion.
    pub(super) fn holding_finalizer<'p>(&self, pod: &'p PodEntry) -> Option<&'p String> {
        pod.pod
            .deleted_by
            .and(pod.pod.finalizers.iter().find(|name| *name != JOB_TRACKING))
    }

    /// Whether the pod's replacement can be expected to become ready.
    pub(super) fn recovers(&self, pod: &PodEntry) -> bool {
        let node_is_sound = pod
            .node
            .and_then(|id| self.state.node(id))
            .is_some_and(|node| node.is_ready());
        // Only a pod that has had its chance on a sound node has shown that it does not become ready.
        pod.pod.ready
            || ((!node_is_sound || pod.pod.deleted_by.is_some())
                && (pod.node.is_some() || self.may_recover(pod)))
    }

    /// Whether the pod has ready siblings, so that its trouble may be its own and end with it.
    pub(super) fn may_recover(&self, pod: &PodEntry) -> bool {
        self.state
            .workload_of(pod.class)
            .is_some_and(|workload| workload.healthy > 0)
    }

    /// The pods that an `OrderedReady` StatefulSet needs ready before it makes this one.
    pub(super) fn predecessors(&self, pod: &PodEntry) -> impl Iterator<Item = &'a PodEntry> {
        predecessors(self.state, pod)
    }
}

/// One set of nodes to be emptied.
pub(super) struct Drain<'a> {
    pub(super) nodes: FxHashSet<NodeId>,
    /// The pods that must leave.
    pub(super) pods: Vec<&'a PodEntry>,
    /// Pods that want room too, and that are not this drain's to answer for.
    pub(super) rivals: Vec<&'a PodEntry>,
}

impl<'a> Drain<'a> {
    pub(super) fn new(
        context: &DrainContext<'a>,
        nodes: &[NodeId],
        pods: Vec<&'a PodEntry>,
    ) -> Drain<'a> {
        let nodes: FxHashSet<NodeId> = nodes.iter().copied().collect();
        let namespaces: FxHashSet<&str> = pods
            .iter()
            .map(|entry| entry.pod.template.namespace.as_str())
            .collect();
        let held_back = context
            .held_back
            .iter()
            .filter(|entry| namespaces.contains(entry.pod.template.namespace.as_str()));
        let all = context
            .rivals
            .iter()
            .chain(held_back.take(MOST_RIVALS))
            .chain(context.lurking.iter().take(MOST_RIVALS))
            .copied();
        let rivals = all
            .filter(|entry| entry.node.is_none_or(|node| !nodes.contains(&node)))
            .collect();
        Drain {
            nodes,
            pods,
            rivals,
        }
    }
}

/// The pods that a StatefulSet needs to be ready before it makes this one again.
pub(super) fn predecessors<'a>(
    state: &'a ClusterState,
    pod: &PodEntry,
) -> impl Iterator<Item = &'a PodEntry> {
    let ordinal = |pod: &PodEntry| pod.pod.name.rsplit_once('-')?.1.parse::<u32>().ok();
    let set = state
        .workload_of(pod.class)
        .filter(|workload| workload.key.kind == OwnerKind::StatefulSet);
    let ordered = set.filter(|set| {
        set.object.as_ref().is_none_or(|object| !object.parallel) && pod.node.is_some()
    });
    let members = ordered
        .into_iter()
        .flat_map(|set| &set.classes)
        .flat_map(|class| state.pods_of(*class));
    members.filter(move |other| !other.pod.is_finished() && ordinal(other) < ordinal(pod))
}
