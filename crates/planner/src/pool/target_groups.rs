//! What each target group needs of its machines: which must be healthy, and which may leave.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use remuda_model::api::{ServiceKind, Stage, has_all};
use remuda_model::cloud::{Inventory, Machine};
use remuda_model::state::{Class, ClusterState, NodeId, WorkloadId};
use remuda_model::targets::{Target, TargetHealth, TargetStatus};

/// The target groups of a listing.
pub(crate) struct TargetGroups<'a> {
    state: &'a ClusterState,
    machines: FxHashMap<&'a str, &'a Machine>,
    groups: BTreeMap<&'a str, TargetGroup<'a>>,
}

#[derive(Default)]
struct TargetGroup<'a> {
    healthy: FxHashSet<&'a str>,
    /// The machines that are drained now, and have left it.
    out: FxHashSet<&'a str>,
    /// Workloads that listen on their nodes, and have a pod on each healthy target. A node without one may not be
    /// able to turn healthy.
    listeners: Vec<WorkloadId>,
    /// A new node has got such a pod, and is not healthy yet.
    is_catching_up: bool,
}

impl<'a> TargetGroups<'a> {
    pub(crate) fn new(state: &'a ClusterState, inventory: &'a Inventory) -> Self {
        let balanced = inventory
            .machines
            .iter()
            .filter(|machine| !machine.targets.is_empty() && !machine.terminating);
        let machines = FxHashMap::from_iter(balanced.map(|machine| (machine.id.as_str(), machine)));
        let node_of = |machine: &str| state.node_of_machine(machine);
        let stage_of = |machine: &str| Some(node_of(machine)?.1.marks.as_ref()?.stage);
        let mut groups: BTreeMap<&str, TargetGroup<'_>> = BTreeMap::new();
        let statuses = || machines.values().flat_map(|machine| &machine.targets);
        for TargetStatus { target, health, .. } in statuses() {
            let group = groups.entry(&target.target_group).or_default();
            match (health, stage_of(&target.machine)) {
                (TargetHealth::Healthy, _) => _ = group.healthy.insert(&target.machine),
                (TargetHealth::Absent, Some(Stage::Draining | Stage::Removing)) => {
                    _ = group.out.insert(&target.machine)
                }
                _ => {}
            }
        }
        for group in groups.values_mut() {
            let hosts = Vec::from_iter(
                group
                    .healthy
                    .iter()
                    .filter_map(|machine| Some(node_of(machine)?.0)),
            );
            let pods = hosts.iter().take(1).flat_map(|id| state.pods_on(*id));
            let listening = pods
                .map(|entry| state.class(entry.class))
                .filter(|entry| listens_on_node(state, entry));
            let is_everywhere =
                |workload: &WorkloadId| hosts.iter().all(|id| runs(state, *id, *workload));
            group.listeners = listening
                .filter_map(|class| class.workload)
                .filter(is_everywhere)
                .collect();
        }
        let mut all = TargetGroups {
            state,
            machines: FxHashMap::default(),
            groups,
        };
        let is_new = |status: &&TargetStatus| {
            matches!(
                stage_of(&status.target.machine),
                Some(Stage::Joining | Stage::Serving)
            )
        };
        for status in Vec::from_iter(
            statuses()
                .filter(is_new)
                .filter(|status| all.is_awaited(status)),
        ) {
            let group = all.groups.entry(&status.target.target_group).or_default();
            group.is_catching_up = !group.listeners.is_empty();
        }
        all.machines = machines;
        all
    }

    /// A target of this machine's that should be healthy, and is not.
    pub(crate) fn awaited(&self, machine: &str) -> Option<&'a TargetStatus> {
        self.machines
            .get(machine)?
            .targets
            .iter()
            .find(|status| self.is_awaited(status))
    }

    /// With no healthy target, nothing says that one can be, and there is no traffic to lose.
    fn is_awaited(&self, TargetStatus { target, health, .. }: &TargetStatus) -> bool {
        let Some(group) = self.groups.get(target.target_group.as_str()) else {
            return false;
        };
        let node = self.state.node_of_machine(&target.machine);
        let has_listeners = || {
            group
                .listeners
                .iter()
                .all(|workload| node.is_some_and(|(id, _)| runs(self.state, id, *workload)))
        };
        matches!(health, TargetHealth::Unhealthy(_) | TargetHealth::Absent)
            && !group.healthy.is_empty()
            && has_listeners()
    }

    /// The targets that a machine has yet to give up.
    pub(crate) fn registered(
        &self,
        machine: &str,
    ) -> impl Iterator<Item = &'a TargetStatus> + use<'a> {
        self.machines
            .get(machine)
            .copied()
            .into_iter()
            .flat_map(|machine| &machine.targets)
            .filter(|status| status.is_registered())
    }

    /// A healthy target of this machine's that its group cannot spare until others have finished their move.
    pub(crate) fn needed(&self, machine: &str) -> Option<&'a Target> {
        let healthy = self
            .registered(machine)
            .filter(|status| status.health == TargetHealth::Healthy)
            .map(|status| &status.target);
        healthy.into_iter().find(|target| {
            self.groups
                .get(target.target_group.as_str())
                .is_some_and(|group| {
                    let all = group.healthy.len() + group.out.len();
                    // Where health follows pods, no new node stands ready to take the traffic.
                    let most_out = if group.listeners.is_empty() {
                        all - 1
                    } else {
                        all / 4
                    };
                    group.is_catching_up || group.out.len() >= most_out.max(1)
                })
        })
    }

    /// Counts a machine as out of its target groups.
    pub(crate) fn leave(&mut self, machine: &str) {
        for TargetStatus { target, .. } in self.registered(machine) {
            let group = self.groups.entry(&target.target_group).or_default();
            if group.healthy.remove(machine) {
                group.out.insert(&target.machine);
            }
        }
    }
}

/// Whether such a pod moves in a drain, and takes traffic only at the node that it runs on.
fn listens_on_node(state: &ClusterState, class: &Class) -> bool {
    let template = &class.template;
    let services = state
        .services
        .get(&template.namespace)
        .into_iter()
        .flat_map(|all| all.values());
    let mut local = services.filter(|service| {
        service.local && service.kind != ServiceKind::Internal && !service.selector.is_empty()
    });
    !class.stays_with_node
        && (template
            .containers
            .iter()
            .any(|container| !container.host_ports.is_empty())
            || local.any(|service| has_all(&template.labels, &service.selector)))
}

fn runs(state: &ClusterState, node: NodeId, workload: WorkloadId) -> bool {
    state
        .pods_on(node)
        .any(|entry| entry.pod.is_healthy() && state.class(entry.class).workload == Some(workload))
}
