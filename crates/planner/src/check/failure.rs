//! The ways in which a trial ends badly, and how to tell them.

use super::context::DrainContext;
use crate::explain::refusal;
use crate::pool::vacant_like;
use remuda_model::eviction::Verdict;
use remuda_model::finding::{BlockReason, Blocker, WarnReason, Warning};
use remuda_model::phrase::{blocker, comment, kubectl, quote, subject};
use remuda_model::schedule::Placer;
use remuda_model::state::{ClusterState, NodeId, PodEntry};

/// A pod that did not leave, or does not run again.
pub(super) struct PodFailure<'a> {
    /// The drained node that it counts against.
    pub(super) node: NodeId,
    pub(super) pod: &'a PodEntry,
    pub(super) trouble: Trouble<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Trouble<'a> {
    Refused(Verdict),
    NoNode {
        preempted_by: Option<&'a PodEntry>,
    },
    /// It was preempted, and has no controller that would put it on another node.
    Lost {
        to: &'a PodEntry,
    },
    /// It has no better node than one that is being drained.
    Returns,
    /// It was waiting, and fits only the room that the drain frees.
    Intrudes,
    /// Its replacement waits for it to go, which an unreachable node never confirms.
    NeverGoes,
    /// Its StatefulSet waits for this earlier pod to be ready.
    Behind(&'a PodEntry),
    /// It shares a volume that attaches to one node with a pod that ends up on another.
    Parted {
        other: &'a PodEntry,
        claim: &'a str,
    },
}

impl PodFailure<'_> {
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self.trouble, Trouble::Refused(_))
    }

    fn fits_nowhere(&self, state: &ClusterState, placer: &mut Placer) -> Blocker {
        let mut why = placer.why_not(self.pod);
        let fresh = self
            .pod
            .node
            .or(Some(self.node))
            .and_then(|id| vacant_like(state, id, "next"));
        why.context.needs_node = fresh.is_some_and(|node| placer.fits_new(self.pod, &node));
        why
    }

    /// The placer must be as the trial left it.
    pub(super) fn explain(&self, state: &ClusterState, placer: &mut Placer) -> Option<Blocker> {
        let pod = self.pod;
        let namespace = &self.pod.pod.template.namespace;
        let name = pod.pod.full_name();
        let owner = subject(state, pod);
        let say = |reason, cause, message, fix| blocker(reason, &pod.pod, cause, message, fix);
        let blocker = match self.trouble {
            Trouble::Refused(verdict) => refusal(state, pod, verdict)?,
            Trouble::NoNode { preempted_by: None } => self.fits_nowhere(state, placer),
            Trouble::NoNode {
                preempted_by: Some(other),
            } => {
                let why = self.fits_nowhere(state, placer);
                Blocker {
                    message: format!(
                        "{} would preempt {name}. {}",
                        other.pod.full_name(),
                        why.message
                    ),
                    ..why
                }
            }
            Trouble::Lost { to } => say(
                BlockReason::Unschedulable,
                format!("preemption by {}", subject(state, to)),
                format!(
                    "{} fits only by preempting {name}, which may never run again.",
                    to.pod.full_name()
                ),
                format!(
                    "kubectl get nodes{}",
                    comment(&format!("add a node with room for {}", to.pod.full_name()))
                ),
            ),
            Trouble::Returns => {
                let why = placer.why_not(pod);
                let message = format!(
                    "{name} tolerates the cordon and has no better node than one that is being drained, so it comes back."
                );
                Blocker {
                    reason: BlockReason::PodReturns,
                    message,
                    ..why
                }
            }
            Trouble::Intrudes => say(
                BlockReason::PodReturns,
                format!("tolerations of {owner}"),
                format!(
                    "{name} is waiting for a node and tolerates the cordon, so it takes the room that the drain frees."
                ),
                kubectl(namespace, "describe", "pod", &pod.pod.name)
                    + &comment("give it room elsewhere first"),
            ),
            Trouble::NeverGoes => never_goes(state, pod),
            Trouble::Behind(other) => say(
                BlockReason::NotReady,
                owner.clone(),
                format!(
                    "{owner} starts its pods in order, so it would not make {name} again while {} is not ready.",
                    other.pod.name
                ),
                kubectl(namespace, "describe", "pod", &other.pod.name)
                    + &comment("get it ready first"),
            ),
            Trouble::Parted { other, claim } => say(
                BlockReason::VolumeAttached,
                format!("PersistentVolumeClaim {namespace}/{claim}"),
                format!(
                    "{name} shares the ReadWriteOnce claim {claim} with {}, and they would end up on different nodes.",
                    other.pod.name
                ),
                kubectl(namespace, "describe", "pvc", claim)
                    + &comment("keep its pods together with a required pod affinity"),
            ),
        };
        Some(Blocker {
            node: state.node(self.node).map(|node| node.name.clone()),
            ..blocker
        })
    }
}

/// Whether a claim's volume is seen to be attached to the pod's node, and can be attached to no second one.
pub(super) fn holds_alone(state: &ClusterState, pod: &PodEntry, claim: &str) -> bool {
    let namespace = &pod.pod.template.namespace;
    let node = pod.node.and_then(|id| state.node(id));
    let (Some(node), Some(volume)) = (node, state.volume_of(namespace, claim)) else {
        return false;
    };
    let mut attachments = state
        .attachments
        .get(&node.name)
        .into_iter()
        .flat_map(|attached| attached.values());
    state
        .claim(namespace, claim)
        .is_some_and(|claim| claim.access_modes == ["ReadWriteOnce"])
        && (attachments.any(|attachment| attachment.volume.as_ref() == Some(&volume.name))
            || volume.handle.as_ref().is_some_and(|handle| {
                node.volumes_attached
                    .iter()
                    .any(|attached| attached.ends_with(handle))
            }))
}

/// Why a pod that is already terminating holds up the drain.
pub(super) fn stuck(context: &DrainContext, pod: &PodEntry) -> Option<Blocker> {
    pod.pod.deleted_by?;
    if context.is_out_of_reach(pod) {
        return context
            .is_replaced(pod)
            .then(|| never_goes(context.state, pod));
    }
    if context.goes_away(pod)
        || (context.policy.skip_wait_for_delete.is_some() && !context.is_replaced(pod))
    {
        return None;
    }
    let name = pod.pod.full_name();
    let on_pod = |verb| kubectl(&pod.pod.template.namespace, verb, "pod", &pod.pod.name);
    let (cause, message, fix) = match context.holding_finalizer(pod) {
        Some(finalizer) => (
            format!("finalizer {finalizer}"),
            format!("{name} is terminating, and its finalizer {finalizer} has not let it go."),
            on_pod("describe")
                + &comment(&format!(
                    "repair the controller that is to remove {finalizer}"
                )),
        ),
        None => (
            "pods that do not terminate".to_owned(),
            format!("{name} is still there long after its grace period ended."),
            on_pod("describe")
                + &comment("see why its kubelet cannot stop it, or shut its machine down"),
        ),
    };
    let reason = if context.is_overdue(pod) {
        BlockReason::StuckTerminating
    } else {
        BlockReason::Unknown
    };
    Some(blocker(reason, &pod.pod, cause, message, fix))
}

fn never_goes(state: &ClusterState, pod: &PodEntry) -> Blocker {
    let node = pod.pod.node.as_deref().unwrap_or_default();
    let message = format!(
        "{} replaces {} only once it is gone, and unreachable {node} will not confirm that.",
        subject(state, pod),
        pod.pod.name
    );
    let fix = format!(
        "kubectl delete node {}{}",
        quote(node),
        comment("only once its machine is off")
    );
    blocker(
        BlockReason::StuckTerminating,
        &pod.pod,
        format!("Node {node}"),
        message,
        fix,
    )
}

/// A replacement that made room for itself.
pub(super) struct Preempted<'a> {
    pub(super) for_node: NodeId,
    pub(super) by: &'a PodEntry,
    pub(super) node: NodeId,
    pub(super) victims: Vec<&'a PodEntry>,
}

impl Preempted<'_> {
    pub(super) fn warning(&self, state: &ClusterState) -> Warning {
        let name = |id| state.node(id).map(|node| node.name.clone());
        let victims: Vec<String> = self
            .victims
            .iter()
            .map(|entry| entry.pod.full_name())
            .collect();
        Warning {
            reason: WarnReason::Preempts,
            pod: Some(self.by.pod.full_name()),
            node: name(self.for_node),
            cause: subject(state, self.by),
            message: format!(
                "{} fits only by preempting {} on {}, which no PDB prevents.",
                self.by.pod.full_name(),
                victims.join(", "),
                name(self.node).unwrap_or_default()
            ),
            fix: None,
            location: None,
        }
    }
}

/// Why a StatefulSet would not make this pod again, even with room: an earlier one runs, and is not ready.
pub fn behind_unready(state: &ClusterState, pod: &PodEntry) -> Option<Blocker> {
    let is_sick =
        |other: &&PodEntry| other.pod.is_active() && !other.pod.ready && other.node.is_some();
    let other = super::context::predecessors(state, pod)
        .find(is_sick)
        .filter(|_| pod.pod.is_active())?;
    PodFailure {
        node: pod.node?,
        pod,
        trouble: Trouble::Behind(other),
    }
    .explain(state, &mut Placer::new(state))
}
