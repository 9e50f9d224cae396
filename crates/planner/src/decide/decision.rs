//! The result of one call of `decide`.

use std::collections::BTreeSet;

use remuda_model::api::{Actor, Node, NodeEdit, Stage};
use remuda_model::cloud::CloudStep;
use remuda_model::event::{Event, Progress};
use remuda_model::finding::Blocker;
use remuda_model::record::Record;
use remuda_model::state::{NodeId, PodId, WorkloadId};
use remuda_model::step::ClusterStep;
use remuda_model::targets::TargetStatus;
use remuda_model::time::Time;

use super::Wait;
use super::deaths::Deaths;
use super::interim::Mandate;
use super::needs::{Lineage, Need};

/// How a run ends.
#[derive(Debug, Clone, PartialEq)]
pub enum End {
    Done,
    Blocked(Vec<Blocker>),
}

/// Steps to take, each with the events to report once it has worked.
#[derive(Debug, Clone, Default)]
pub struct Decision {
    /// Stored first. If that fails, no step is taken.
    pub record: Option<(Record, Vec<Event>)>,
    pub cluster: Vec<(ClusterStep, Option<Event>)>,
    /// Taken in order.
    pub cloud: Vec<(CloudStep, Option<Event>)>,
    /// Things noticed. The same one may come up many times, and is reported once.
    pub notices: Vec<Event>,
    pub waits: Vec<Wait>,
    /// When to decide again even if nothing changes.
    pub wake: Option<Time>,
    /// When the waits become blockers.
    pub deadline: Option<Time>,
    pub end: Option<End>,
    pub progress: Progress,
    /// It only moves pods, between two surveys of a large Fleet.
    pub is_interim: bool,
    /// Even after its steps, the next decision can wait for a change or for `wake`.
    pub rests: bool,
    /// By pool, the nodes that all pods are to leave.
    pub(super) emptying: Vec<(String, Vec<NodeId>)>,
    pub(super) mandate: Option<Mandate>,
    /// The pods that are evicted now, take a Service's requests, and have no `preStop` hook.
    pub(super) abrupt: Vec<PodId>,
    /// The needs that it has found to be met.
    pub(super) met: Vec<(Lineage, BTreeSet<Need>)>,
    /// Since when such a pod has waited for its turn.
    pub(super) turn_awaited_since: Option<Time>,
    /// Pods that came back to a node being emptied.
    pub(super) returned: Vec<(NodeId, WorkloadId, String)>,
    /// Machines that are terminated now, and have no node.
    pub(super) unjoined: Vec<String>,
    /// By pool.
    pub(super) deaths: Vec<(String, Deaths)>,
    /// The targets that draining machines give up now.
    pub(super) deregistering: Vec<TargetStatus>,
    /// Pools whose canary fails now.
    pub(super) failed: Vec<String>,
    /// Something is under way that has a deadline of its own, so standing still is no stall.
    pub(super) patient: bool,
}

impl Decision {
    /// Whether there is anything to do now.
    pub fn has_steps(&self) -> bool {
        self.record.is_some() || !self.cluster.is_empty() || !self.cloud.is_empty()
    }

    /// Whether it gives up on something, and so should first know what the cluster's events say.
    pub fn gives_up(&self) -> bool {
        matches!(self.end, Some(End::Blocked(_))) || !self.failed.is_empty()
    }

    pub(super) fn wake_at(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    pub(super) fn edit(&mut self, node: &Node, edits: Vec<NodeEdit>, event: Option<Event>) {
        self.cluster.push((ClusterStep::EditNode { name: node.name.clone(), uid: node.uid.clone(), edits }, event));
    }

    pub(super) fn enter(&mut self, node: &Node, actor: &Actor, stage: Stage, now: Time) {
        let name = node.name.clone();
        let event = match stage {
            Stage::Serving => Some(Event::NodeReady { node: name }),
            Stage::Waiting | Stage::Clearing => Some(Event::Cordoned { node: name }),
            Stage::Draining => Some(Event::Draining { node: name }),
            Stage::Removing => Some(Event::Drained { node: name }),
            Stage::Joining | Stage::Reopened => None,
        };
        self.edit(node, vec![NodeEdit::Enter { actor: actor.clone(), stage, at: now }], event);
    }

    pub(super) fn release(&mut self, node: &Node, keep_cordon: bool) {
        let lifts = !keep_cordon && node.marks.as_ref().is_some_and(|marks| marks.cordoned);
        let event = lifts.then(|| Event::Uncordoned { node: node.name.clone(), pod: None });
        self.edit(node, vec![NodeEdit::Release { keep_cordon }], event);
    }
}
