//! Undoing a run's temporary changes when it stops early.

use rustc_hash::FxHashSet;

use super::{Decision, Task};
use crate::cloud::Inventory;
use crate::event::Event;
use crate::model::{Node, Stage, WorkloadKey};
use crate::state::ClusterState;
use crate::step::ClusterStep;

/// Lifts the task's own cordons, labels and shields, and restores the Deployments that it surged.
/// `inventory` is `None` if it could not be read.
pub fn release(task: &Task, state: &ClusterState, inventory: Option<&Inventory>) -> Decision {
    let (actor, mut out) = (task.actor(), Decision::default());
    let machines = inventory.into_iter().flat_map(|it| &it.machines);
    let alive: FxHashSet<&str> = machines.filter(|it| !it.terminating).map(|it| it.id.as_str()).collect();
    let lives_on = |node: &Node| node.machine_id().is_some_and(|id| alive.contains(id));
    let is_ours = |node: &Node| match task {
        Task::Apply(intent) => !intent.leaves_out(node),
        Task::Drain(request) => request.nodes.contains(&node.name),
    };
    for (_, node) in state.nodes() {
        if may_lift(node.stage_for(&actor), lives_on(node)) && is_ours(node) {
            out.release(node, false);
        }
    }
    for (_, workload) in state.surged_workloads() {
        if workload.object.as_ref().is_some_and(|it| it.surged_by.as_ref() == Some(&actor)) {
            unsurge(&workload.key, &mut out);
        }
    }
    out
}

/// Whether a node has marks that can be lifted. One whose machine may be terminating stays cordoned.
pub(super) fn may_lift(stage: Option<Stage>, is_alive: bool) -> bool {
    stage.is_some_and(|stage| stage != Stage::Removing || is_alive)
}

pub(super) fn unsurge(deployment: &WorkloadKey, out: &mut Decision) {
    let event = Event::Restored { deployment: format!("{}/{}", deployment.namespace, deployment.name) };
    out.cluster.push((ClusterStep::Unsurge { deployment: deployment.clone() }, Some(event)));
}
