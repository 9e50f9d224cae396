//! What becomes of a pool's machines apart from a change to it: deletions, repairs, old age, and being held.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{Member, ObservedPool, Origin};
use crate::intent::Goal;
use remuda_model::api::{Node, Stage};
use remuda_model::cloud::{Launch, Machine};
use remuda_model::fleet::{Repair, Size};
use remuda_model::ids::MachineId;
use remuda_model::orders::Orders;
use remuda_model::record::PoolRecord;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;

/// What a held pool launches: the generation that it is rolling to once that is proven, and else the settled one.
pub(super) fn trusted<'a>(goal: &'a Goal, entry: &PoolRecord) -> Option<&'a Arc<Launch>> {
    let named = |name: &str| {
        goal.launches
            .iter()
            .find(|launch| launch.generation.name == name)
    };
    let current = entry
        .current
        .as_ref()
        .filter(|current| entry.failure_of(&current.name).is_none());
    let Some(settled) = &entry.settled else {
        return named(&current.filter(|_| entry.is_proven())?.name);
    };
    match current.filter(|current| {
        current.name != settled.generation && entry.is_proven() && entry.rollout.is_some()
    }) {
        Some(current) => named(&current.name),
        None => (goal.steady.as_ref())
            .filter(|steady| {
                steady.generation.name == settled.generation && steady.settings == settled.settings
            })
            .or_else(|| named(&settled.generation)),
    }
}

/// Whether a machine had reached the pool's greatest age at a time.
pub(super) fn is_aged(machine: &Machine, most: Option<Duration>, at: Time) -> bool {
    // A dump may not say when a node was made.
    most.is_some_and(|most| machine.launched != Time::default() && machine.launched + most <= at)
}

/// Whether so many of some nodes are unready that replacing them is unlikely to help.
fn is_outage<'a>(nodes: impl Iterator<Item = &'a Node>, repair: &Repair) -> bool {
    let mut all = 0;
    let mut unready = 0;
    for node in nodes {
        all += 1;
        unready += u32::from(!node.is_ready());
    }
    unready > repair.max_unready.rounded_down(all).max(1)
}

impl<'a> ObservedPool<'a> {
    /// The pool's orders, if it has a record.
    pub fn orders(&self) -> Option<&'a Orders> {
        self.entry.map(|entry| &entry.orders)
    }

    /// Whether its orders hold its count.
    pub(crate) fn is_ordered(&self) -> bool {
        matches!(self.goal.pool.settings.size, Size::Range { .. })
            && self
                .orders()
                .is_some_and(|orders| !orders.targets.is_empty())
    }

    /// The machines of a failed generation that do not work. They are left for a person to look at, and fill no place.
    pub(crate) fn failed_machines(&self) -> impl Iterator<Item = &Member<'a>> {
        let has_failed = |name: &str| {
            self.entry
                .is_some_and(|entry| entry.failure_of(name).is_some())
        };
        let is_failed = move |member: &&Member<'_>| matches!(member.origin, Origin::Own(own) if has_failed(&own.generation));
        self.members
            .iter()
            .filter(|member| member.is_alive() && !member.is_ready())
            .filter(is_failed)
    }

    /// Moves the members that orders remove out of the pool, and finds those that are due for repair.
    pub(super) fn mark_for_scale_down(&mut self, state: &ClusterState, repairs_at: Option<Time>) {
        // A rollout has its own way with unready nodes.
        let is_rolling = self.progress().is_some() && !self.is_deferred();
        let repair = self
            .goal
            .pool
            .upkeep
            .repair
            .filter(|_| self.launch().is_some() && !is_rolling);
        let is_own =
            |member: &&Member<'_>| matches!(member.origin, Origin::Own(_)) && member.is_alive();
        if let Some((repair, now)) = repair.zip(repairs_at) {
            let nodes = self
                .members
                .iter()
                .filter(is_own)
                .filter_map(|member| Some(member.node?.1));
            let is_due = |node: &&Node| {
                node.readiness_since
                    .or(node.created)
                    .is_some_and(|since| since + repair.after <= now)
            };
            let due = nodes.clone().filter(|node| !node.is_ready()).filter(is_due);
            self.broken = due.filter_map(Node::machine_id).collect();
            self.repairs_stopped = !self.broken.is_empty()
                && (is_outage(nodes, &repair)
                    || is_outage(state.nodes().map(|(_, node)| node), &repair));
            let is_chosen = |id: &str| {
                self.entry
                    .is_some_and(|entry| entry.orders.removing.iter().any(|each| each == id))
            };
            self.broken
                .retain(|id| !self.repairs_stopped && !is_chosen(id));
        }

        let Some(orders) = self
            .orders()
            .filter(|orders| self.is_deferred() || !orders.is_blank())
        else {
            return;
        };
        let [removing, removed] = [&orders.removing, &orders.removed]
            .map(|ids| FxHashSet::from_iter(ids.iter().map(MachineId::as_str)));
        let held = self.is_deferred();
        // A server that was removed may be back under the same id.
        let is_out = |member: &mut Member<'_>| {
            let id = member.machine_id().unwrap_or_default();
            removing.contains(id)
                || !member.is_alive()
                    && (removed.contains(id) || held && member.stage == Some(Stage::Removing))
        };
        self.marked_for_scale_down = self.members.extract_if(.., is_out).collect();
    }
}
