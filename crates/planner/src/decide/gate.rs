//! A draining node's way out of its load balancers: Services', by a label, and target groups, by deregistering.

use super::balancers::{Balancers, Exit, serves};
use super::evict::{DrainOptions, EvictionScope};
use super::{Decision, Observed, Wait};
use crate::pool::TargetGroups;
use remuda_model::api::{Actor, Node, NodeEdit};
use remuda_model::event::Event;
use remuda_model::state::{NodeId, PodEntry};
use remuda_model::targets::TargetStatus;
use remuda_model::time::Time;

/// Whether load balancers let a node's pods go.
#[derive(Clone, Copy)]
pub(super) enum BalancerGate {
    Open,
    /// It has yet to leave them.
    Closed,
    /// It has yet to leave its target groups, and no more.
    Registered,
    /// It has left, and they need until then to notice.
    Until(Time),
    /// It cannot leave them, and some pods go regardless.
    Unlabelled,
}

impl BalancerGate {
    pub(crate) fn lets_pods_go(self) -> bool {
        matches!(self, BalancerGate::Open | BalancerGate::Unlabelled)
    }
}

/// Lets nodes out of their load balancers, for the length of one decision.
pub(super) struct LoadBalancerExit<'a> {
    observed: Observed<'a>,
    actor: &'a Actor,
    balancers: Option<Balancers<'a>>,
    target_groups: Option<TargetGroups<'a>>,
    /// The targets that draining machines give up now.
    pub deregistering: Vec<TargetStatus>,
}

impl<'a> LoadBalancerExit<'a> {
    pub(super) fn new(observed: Observed<'a>, actor: &'a Actor) -> Self {
        LoadBalancerExit {
            observed,
            actor,
            balancers: None,
            target_groups: None,
            deregistering: Vec::new(),
        }
    }

    /// Where the node stands. Drops the pods that must stay until it can leave.
    pub(super) fn gate(
        &mut self,
        id: NodeId,
        node: &Node,
        scope: EvictionScope<'_>,
        options: DrainOptions<'_>,
        pods: &mut Vec<&'a PodEntry>,
        out: &mut Decision,
    ) -> BalancerGate {
        if matches!(scope, EvictionScope::Intolerant(_)) {
            return BalancerGate::Open;
        }
        let gate = self.gate_of_services(id, node, options, pods, out);
        let machine = node.machine_id().unwrap_or_default();
        if let Some(target) = self
            .target_groups()
            .needed(machine)
            .filter(|_| node.is_ready())
        {
            out.waits.push(Wait::NeededTarget {
                node: id,
                target: target.clone(),
            });
            pods.clear();
            return BalancerGate::Unlabelled;
        }
        let is_registered = self.target_groups().registered(machine).next().is_some();
        let record = self
            .observed
            .state
            .records
            .get(self.actor.label())
            .filter(|_| *self.actor != Actor::Drain);
        let left = record
            .and_then(|record| record.deregistered.machines.get(machine))
            .filter(|_| node.is_ready());
        let until = left
            .map(|left| left.at + options.policy.load_balancer_wait)
            .filter(|until| *until > self.observed.now);
        match (gate, until) {
            (BalancerGate::Closed, _) => BalancerGate::Closed,
            _ if is_registered => BalancerGate::Registered,
            (BalancerGate::Until(other), Some(until)) => BalancerGate::Until(until.max(other)),
            _ => until.map_or(gate, BalancerGate::Until),
        }
    }

    /// Takes a node out of all that its `gate` says it is in.
    pub(super) fn leave(
        &mut self,
        id: NodeId,
        node: &Node,
        gate: BalancerGate,
        out: &mut Decision,
    ) {
        let machine = node.machine_id().unwrap_or_default();
        let targets = Vec::from_iter(self.target_groups().registered(machine).cloned());
        let is_balanced = !targets.is_empty() || self.balancers().exist();
        self.target_groups().leave(machine);
        if self
            .deregistering
            .iter()
            .all(|status| status.target.machine != machine)
        {
            self.deregistering.extend(targets);
        }
        if matches!(gate, BalancerGate::Closed) && self.balancers().leave(id) {
            let event = is_balanced.then(|| Event::LeftLoadBalancers {
                node: node.name.clone(),
            });
            out.edit(
                node,
                vec![NodeEdit::LeaveLoadBalancers {
                    at: self.observed.now,
                }],
                event,
            );
        }
    }

    fn gate_of_services(
        &mut self,
        id: NodeId,
        node: &Node,
        options: DrainOptions<'_>,
        pods: &mut Vec<&'a PodEntry>,
        out: &mut Decision,
    ) -> BalancerGate {
        if node.is_out_of_load_balancers() {
            let left = node
                .marks
                .as_ref()
                .and_then(|marks| marks.left_load_balancers);
            let had_traffic =
                node.is_ready() && (options.in_target_groups || self.balancers().exist());
            let until = left
                .filter(|_| had_traffic)
                .map(|left| left + options.policy.load_balancer_wait);
            return until
                .filter(|until| *until > self.observed.now)
                .map_or(BalancerGate::Open, BalancerGate::Until);
        }
        let (service, is_last) = match self.balancers().exit_for(id, node) {
            Exit::Free => return BalancerGate::Closed,
            Exit::AfterOthers(service) => (service, false),
            Exit::LastTarget(service) => (service, true),
        };
        out.waits.push(Wait::LastTarget {
            node: id,
            service: format!("{}/{}", service.namespace, service.name),
        });
        // The Service's own pods go first: once one is ready elsewhere, the node is no longer its last target.
        let has_own = service.local && pods.iter().any(|entry| serves(service, entry));
        pods.retain(|entry| is_last && (!has_own || serves(service, entry)));
        self.balancers().keep_last_endpoints(id, pods);
        BalancerGate::Unlabelled
    }

    fn balancers(&mut self) -> &mut Balancers<'a> {
        self.balancers
            .get_or_insert_with(|| Balancers::new(self.observed.state))
    }

    fn target_groups(&mut self) -> &mut TargetGroups<'a> {
        let Observed {
            state, inventory, ..
        } = self.observed;
        self.target_groups
            .get_or_insert_with(|| TargetGroups::new(state, inventory))
    }
}
