//! Nodes whose cordon is itself an action, because an operator moves pods or gives up replicas when it sees one.
//!
//! Cordoning them all could leave that operator with no destination, or start moves that have no room. So they stay
//! open, with a taint that only steers pods away, and one node of each installation is cordoned at a time.

use remuda_model::api::{Actor, Node, NodeEdit, Stage};
use remuda_model::fleet::DrainPolicy;
use remuda_model::protocol::{OperatorAction, Trigger};
use remuda_model::state::{ClassId, ClusterState, NodeId, PodEntry};
use remuda_model::time::Time;

use super::{Observed, Wait};
use crate::explain::must_leave;
use crate::operators::{self, installation, share_installation};

/// The pods on a node whose operators act on its cordon.
fn sensitive_pods(state: &ClusterState, id: NodeId) -> impl Iterator<Item = &PodEntry> {
    let has_any = !state.operated_classes().is_empty();
    let pods = has_any.then(|| state.pods_on(id)).into_iter().flatten();
    pods.filter(|entry| {
        !entry.pod.is_finished()
            && state
                .protocol_of(entry.class)
                .is_some_and(|protocol| protocol.trigger == Trigger::Cordon)
    })
}

/// Whether a node is to stay open until its drain starts. One that is down has nothing left to offer.
pub(super) fn stays_open(state: &ClusterState, id: NodeId, node: &Node) -> bool {
    node.is_ready() && sensitive_pods(state, id).next().is_some()
}

/// The edits that keep pods away from a node that waits for its turn, without a cordon.
pub(super) fn steer_away(actor: &Actor, at: Time) -> Vec<NodeEdit> {
    vec![
        NodeEdit::Enter {
            actor: actor.clone(),
            stage: Stage::Reopened,
            at,
        },
        NodeEdit::SoftTaint,
    ]
}

/// Whether a node holds a primary. Those go last, so that the role passes on once, to a replica that has moved.
pub(super) fn holds_a_primary(state: &ClusterState, id: NodeId) -> bool {
    sensitive_pods(state, id).any(|entry| {
        state
            .protocol_of(entry.class)
            .is_some_and(|protocol| protocol.is_primary(&entry.pod.template.labels))
    })
}

/// The pods that their operators delete as soon as the node is cordoned, room or no room.
pub(super) fn deleted_on_cordon(
    state: &ClusterState,
    id: NodeId,
) -> impl Iterator<Item = &PodEntry> {
    sensitive_pods(state, id).filter(|entry| {
        state.protocol_of(entry.class).is_some_and(|protocol| {
            protocol.action == OperatorAction::Restart
                || protocol.recreates() && operators::members(state, entry).nth(1).is_none()
        })
    })
}

/// The installations that have a node cordoned, for the length of one decision.
pub(super) struct Turns<'a> {
    observed: Observed<'a>,
    policy: &'a DrainPolicy,
    taken: Vec<ClassId>,
}

impl<'a> Turns<'a> {
    pub(super) fn new(
        observed: Observed<'a>,
        policy: &'a DrainPolicy,
        in_flight: impl Iterator<Item = NodeId>,
    ) -> Self {
        let mut turns = Turns {
            observed,
            policy,
            taken: Vec::new(),
        };
        in_flight.for_each(|id| turns.take(id));
        turns
    }

    fn leaving(&self, id: NodeId) -> impl Iterator<Item = &'a PodEntry> + use<'a> {
        let (state, policy) = (self.observed.state, self.policy);
        let is_up = state.node(id).is_some_and(Node::is_ready);
        sensitive_pods(state, id).filter(move |entry| is_up && must_leave(state, entry, policy))
    }

    /// Why a node may not be cordoned yet: another has the turn, or a replica that has moved is not ready to take over.
    pub(super) fn wait_for(&self, id: NodeId) -> Option<Wait> {
        let Observed { state, memory, .. } = self.observed;
        let is_busy = |entry: &&PodEntry| {
            let is_short = |class| {
                state
                    .class(class)
                    .workload
                    .is_some_and(|id| memory.moves.is_short(id))
            };
            self.taken
                .iter()
                .any(|other| share_installation(state, entry.class, *other))
                || operators::does(state, entry, OperatorAction::SwitchOver)
                    && installation(state, entry.class).any(is_short)
        };
        self.leaving(id)
            .find(is_busy)
            .map(|entry| Wait::Operator { pod: entry.id })
    }

    /// Why a machine may not be given up yet: its data may be the only other copy of what was on the last one.
    pub(super) fn wait_for_rebuild(&self, id: NodeId) -> Option<Wait> {
        let Observed {
            state, memory, now, ..
        } = self.observed;
        let (class, until) = memory.rebuilding.filter(|(_, until)| *until > now)?;
        let mut pods = self
            .leaving(id)
            .filter(|entry| share_installation(state, entry.class, class));
        pods.next().map(|entry| Wait::Rebuild {
            pod: entry.id,
            until,
        })
    }

    /// Gives a node its turn, if it can have it.
    pub(super) fn try_take(&mut self, id: NodeId) -> bool {
        let is_free = self.wait_for(id).is_none();
        if is_free {
            self.take(id);
        }
        is_free
    }

    pub(super) fn take(&mut self, id: NodeId) {
        self.taken.extend(self.leaving(id).map(|entry| entry.class));
    }
}
