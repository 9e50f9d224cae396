//! What a step that cannot be undone rests on. Watches may lag, so it is read again from the source just before.

use std::collections::BTreeSet;

use remuda_model::api::{Node, Readiness};
use remuda_model::cloud::CloudStep;
use remuda_model::ids::MachineId;
use remuda_model::state::{ClusterState, NodeId};

use crate::{Cluster, Fault, Reread};

/// How a decision saw a node that it takes to be drained.
pub(crate) struct DrainedNode {
    name: String,
    uid: String,
    is_cordoned: bool,
    readiness: Readiness,
    /// The UIDs of its pods, and the names of its volumes.
    load: BTreeSet<String>,
    /// A new node is given up for want of these.
    ready_pods: usize,
}

/// What the removal of a machine rests on.
pub(crate) enum Precondition {
    Drained(DrainedNode),
    /// This machine has no node.
    Unjoined(MachineId),
}

impl DrainedNode {
    pub(super) fn of(state: &ClusterState, (id, node): (NodeId, &Node)) -> DrainedNode {
        let pods = state.pods_on(id).map(|entry| &entry.pod.uid);
        let attachments = state
            .attachments
            .get(&node.name)
            .into_iter()
            .flat_map(|all| all.keys());
        DrainedNode {
            name: node.name.clone(),
            uid: node.uid.clone(),
            is_cordoned: node.unschedulable,
            readiness: node.readiness,
            load: pods
                .chain(attachments)
                .chain(&node.volumes_attached)
                .cloned()
                .collect(),
            ready_pods: state
                .pods_on(id)
                .filter(|entry| entry.pod.is_healthy())
                .count(),
        }
    }

    /// Is a conflict if any of these nodes has gained a pod or a volume, lost its cordon, or come back to life.
    pub(super) fn confirm(all: &[DrainedNode], cluster: &mut dyn Cluster) -> Result<(), Fault> {
        cluster.reread(Reread::Nodes(&Vec::from_iter(
            all.iter().map(|node| node.name.clone()),
        )))?;
        let state = cluster.state();
        let is_outdated = |seen: &&DrainedNode| {
            state
                .node_named(&seen.name)
                .is_some_and(|node| !seen.covers(&DrainedNode::of(state, node)))
        };
        all.iter()
            .find(is_outdated)
            .map_or(Ok(()), |node| Err(Fault::NodeChanged(node.name.clone())))
    }

    fn covers(&self, now: &DrainedNode) -> bool {
        self.uid == now.uid
            && (now.is_cordoned || !self.is_cordoned)
            && (now.readiness == self.readiness || now.readiness == Readiness::Unreachable)
            && now.ready_pods <= self.ready_pods
            && now.load.is_subset(&self.load)
    }
}

impl Precondition {
    /// `None` for a step that removes no machine.
    pub(super) fn of(step: &CloudStep, state: &ClusterState) -> Option<Precondition> {
        let CloudStep::Remove { machine, .. } = step else {
            return None;
        };
        let node = state.node_of_machine(machine);
        Some(node.map_or_else(
            || Precondition::Unjoined(machine.clone()),
            |node| Precondition::Drained(DrainedNode::of(state, node)),
        ))
    }

    /// Is a conflict if it no longer holds. `has_all_nodes` spares one decision a second listing of every node.
    pub(super) fn confirm(
        self,
        cluster: &mut dyn Cluster,
        has_all_nodes: &mut bool,
    ) -> Result<(), Fault> {
        let machine = match self {
            Precondition::Drained(precondition) => {
                return DrainedNode::confirm(&[precondition], cluster);
            }
            Precondition::Unjoined(machine) => machine,
        };
        if !*has_all_nodes {
            cluster.reread(Reread::NewNodes)?;
            *has_all_nodes = true;
        }
        match cluster.state().node_of_machine(&machine) {
            Some(_) => Err(Fault::MachineJoined(machine)),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use remuda_model::record::Record;
    use remuda_model::step::ClusterStep;
    use remuda_model::time::Time;

    use super::*;

    struct Silent(ClusterState);

    impl Cluster for Silent {
        fn now(&self) -> Time {
            Time(0)
        }

        fn refresh(&mut self) -> Result<(), Fault> {
            Ok(())
        }

        fn state(&self) -> &ClusterState {
            &self.0
        }

        fn reread(&mut self, _: Reread<'_>) -> Result<(), Fault> {
            Err(Fault::Transient("no answer".to_owned()))
        }

        fn perform(&mut self, _: &[ClusterStep]) -> Vec<Result<(), Fault>> {
            unreachable!()
        }

        fn save(&mut self, _: &Record) -> Result<(), Fault> {
            unreachable!()
        }

        fn wait(&mut self, _: Time) {}
    }

    #[test]
    fn a_listing_that_failed_for_one_machine_clears_no_other() {
        let mut cluster = Silent(ClusterState::default());
        let mut has_all_nodes = false;
        for machine in ["i-1", "i-2"] {
            assert!(
                Precondition::Unjoined(machine.into())
                    .confirm(&mut cluster, &mut has_all_nodes)
                    .is_err()
            );
        }
    }
}
