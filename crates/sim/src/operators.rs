//! The Eviction API, and what operators do about evictions, cordons and their pods' moves.

use std::sync::Arc;

use remuda_engine::Fault;
use remuda_model::api::{Labels, Node, Phase, PodTemplate, Resources};
use remuda_model::eviction::verdict;
use remuda_model::protocol::{OperatorAction, Protocol, Trigger};
use remuda_model::schedule::{Placer, runs_on};
use remuda_model::state::{ClassId, NodeId, PodEntry, PodId};
use remuda_model::step::Eviction;
use remuda_planner::explain::is_node_helper;
use remuda_planner::operators::{
    does, in_force, is_on_open_node, members, mover, obstacle, share_domain, share_installation,
};
use rustc_hash::FxHashSet;

use crate::auditor::Sight;
use crate::world::{Due, World};

/// What operators are in the middle of.
#[derive(Debug, Clone, Default)]
pub(crate) struct Operators {
    /// The UIDs of the pods that they are about to act on.
    pub busy_with: FxHashSet<String>,
    /// A class for each moved pod whose data has yet to recover.
    recovering: Vec<ClassId>,
}

impl World {
    /// Answers an eviction: webhooks first, and then the PDB.
    pub(crate) fn evict(&mut self, eviction: &Eviction) -> Result<(), Fault> {
        let state = &self.state;
        let Some(entry) = state.pod_id(&eviction.uid).and_then(|id| state.pod(id)) else {
            return Ok(());
        };
        let refused = |why: &str| Err(Fault::Refused(why.to_owned()));
        if !eviction.bypass_budgets && entry.pod.is_active() {
            let asked = mover(state, entry, &|_| false)
                .filter(|protocol| protocol.trigger == Trigger::Eviction);
            let is_kept = asked.is_some_and(|protocol| {
                matches!(
                    protocol.action,
                    OperatorAction::Restart | OperatorAction::Migrate
                )
            });
            let is_allowed =
                verdict(state, entry, |_| 0).allows() && !self.is_recovering_beside(entry);
            let is_denied = in_force(state, entry)
                .is_some_and(|protocol| protocol.trigger == Trigger::Eviction)
                && obstacle(state, entry, &|_| false).is_some();
            // A user who accepts the loss of a pod that cannot migrate is taken at their word.
            let may_stop = does(state, entry, OperatorAction::Migrate) && !eviction.only_if_refused;
            if let Some(protocol) = asked.cloned().filter(|_| is_kept || !is_allowed) {
                self.set_to_work(entry.id, &protocol);
                return refused("its operator moves it");
            } else if is_denied && !may_stop {
                return refused("its operator's webhook denies that");
            } else if !is_allowed {
                return refused("it would violate the pod's disruption budget");
            }
        }
        self.show(Sight::Evicting(entry, eviction));
        self.delete(entry.id, eviction.grace_period);
        Ok(())
    }

    /// Has operators start on their pods on cordoned nodes.
    pub(crate) fn notice_cordons(&mut self) {
        let state = &self.state;
        let pods = state
            .operated_classes()
            .iter()
            .flat_map(|class| state.pods_of(*class));
        let cordoned = pods.filter(|entry| entry.node.is_some() && !is_on_open_node(state, entry));
        let due = cordoned.filter_map(|entry| {
            Some((
                entry.id,
                self.ready_to_act(entry)
                    .filter(|protocol| protocol.trigger == Trigger::Cordon)?
                    .clone(),
            ))
        });
        for (id, protocol) in Vec::from_iter(due) {
            self.set_to_work(id, &protocol);
        }
    }

    fn set_to_work(&mut self, pod: PodId, protocol: &Protocol) {
        let Some(uid) = self.state.pod(pod).map(|entry| entry.pod.uid.clone()) else {
            return;
        };
        if self.operators.busy_with.insert(uid.clone()) {
            self.after(self.timing.action_of(protocol), Due::Operate { pod, uid });
        }
    }

    /// The pod's operator, if it can do its part now.
    fn ready_to_act<'a>(&'a self, entry: &'a PodEntry) -> Option<&'a Protocol> {
        let state = &self.state;
        let protocol = mover(state, entry, &|_| false).filter(|_| entry.pod.is_active())?;
        let can_act = match protocol.action {
            OperatorAction::LiftBudget => {
                let mut neighbours = entry.node.into_iter().flat_map(|id| state.pods_on(id));
                !state.class(entry.class).budgets.is_empty()
                    && neighbours.all(|other| {
                        other.pod.claims.is_empty()
                            || other.pod.is_finished()
                            || state.class(other.class).stays_with_node
                    })
            }
            OperatorAction::Migrate => Placer::new(state).try_move(entry).is_some(),
            _ if state.class(entry.class).protocol.is_some() => {
                members(state, entry).all(|other| other.pod.deleted_by.is_none())
            }
            _ => state
                .workload_of(entry.class)
                .is_none_or(|workload| workload.healthy >= workload.scale()),
        };
        can_act.then_some(protocol)
    }

    /// An operator does its part, unless things have changed since it began.
    pub(crate) fn operate(&mut self, id: PodId) {
        let Some(entry) = self.state.pod(id).cloned() else {
            return;
        };
        let is_called_off = |protocol: &&Protocol| {
            protocol.trigger == Trigger::Cordon && is_on_open_node(&self.state, &entry)
        };
        let Some(action) = self
            .ready_to_act(&entry)
            .filter(|protocol| !is_called_off(protocol))
            .map(|protocol| protocol.action)
        else {
            return;
        };
        self.unsettled = true;
        match action {
            OperatorAction::SwitchOver => self.switch_over(&entry),
            OperatorAction::LiftBudget => {
                for budget in self.state.class(entry.class).budgets.clone() {
                    let name = self.state.budget(budget).budget.name.clone();
                    self.state
                        .remove_budget(&entry.pod.template.namespace, &name);
                }
            }
            OperatorAction::Restart => self.displace(id),
            OperatorAction::Migrate => {
                self.create(self.successor_of(&entry, false));
                self.let_go_of_volumes(&entry);
                self.state
                    .update_pod(id, |pod| (pod.phase, pod.ready) = (Phase::Succeeded, false));
            }
            OperatorAction::Admit | OperatorAction::Recover => {}
        }
    }

    fn switch_over(&mut self, primary: &PodEntry) {
        let state = &self.state;
        let replicas = members(state, primary)
            .filter(|other| other.id != primary.id && other.pod.is_healthy());
        let Some(replica) = replicas
            .max_by_key(|other| is_on_open_node(state, other))
            .cloned()
        else {
            return self.displace(primary.id);
        };
        if !is_on_open_node(state, &replica) {
            return self.displace(replica.id);
        }
        let Some(roles) = state
            .protocol_of(primary.class)
            .and_then(|protocol| protocol.roles.clone())
        else {
            return;
        };
        let role_of = |entry: &PodEntry| entry.pod.template.labels.get(&roles.label).cloned();
        // Operators repeat a role under older keys.
        let recast = |entry: &PodEntry, other: &PodEntry| -> Labels {
            let swap = |(key, value): (&String, &String)| {
                let is_role = Some(value) == role_of(entry).as_ref();
                (
                    key.clone(),
                    role_of(other)
                        .filter(|_| is_role)
                        .unwrap_or_else(|| value.clone()),
                )
            };
            entry.pod.template.labels.iter().map(swap).collect()
        };
        for (entry, other) in [(primary, &replica), (&replica, primary)] {
            let template = PodTemplate {
                labels: recast(entry, other),
                ..(*entry.pod.template).clone()
            };
            self.state
                .update_pod(entry.id, |pod| pod.template = Arc::new(template));
        }
    }

    /// A moved pod is ready, and the recovery of its data begins.
    pub(crate) fn recover(&mut self, id: PodId) {
        let Some(class) = self.state.pod(id).map(|entry| entry.class) else {
            return;
        };
        if let Some(protocol) = self.state.protocol_of(class) {
            self.unsettled = true;
            if protocol.action == OperatorAction::Recover {
                self.after(self.timing.action_of(protocol), Due::Recovered(class));
                self.operators.recovering.push(class);
            }
        }
    }

    pub(crate) fn recovered(&mut self, class: ClassId) {
        if let Some(at) = self
            .operators
            .recovering
            .iter()
            .position(|other| *other == class)
        {
            self.operators.recovering.remove(at);
        }
    }

    /// Whether the pod's operator has closed its PDB for the sake of another failure domain.
    fn is_recovering_beside(&self, entry: &PodEntry) -> bool {
        let state = &self.state;
        let is_apart = |class: &ClassId| {
            share_installation(state, entry.class, *class)
                && !share_domain(state, entry.class, *class)
        };
        !state.class(entry.class).budgets.is_empty()
            && self.operators.recovering.iter().any(is_apart)
    }

    /// What the pods that operators run for each node will take on a new one, to judge by a node that has them.
    pub(crate) fn taken_by_operators(&self, node: &Node) -> Resources {
        let state = &self.state;
        let is_per_node = |entry: &&PodEntry| {
            entry.pod.is_active()
                && is_node_helper(state, entry)
                && !state.class(entry.class).is_pinned
                && runs_on(&entry.pod.template, node)
        };
        let pods = state
            .operated_classes()
            .iter()
            .flat_map(|class| state.pods_of(*class));
        let host: Option<NodeId> = pods.filter(is_per_node).find_map(|entry| entry.node);
        let mut taken = Resources::default();
        let helpers = host
            .into_iter()
            .flat_map(|id| state.pods_on(id))
            .filter(is_per_node);
        helpers.for_each(|entry| taken.add(&state.class(entry.class).requests));
        taken
    }
}
