//! What must still happen after pods have left a node.

use super::{Decision, Observed, Wait};
use crate::model::{Actor, Attachment, Node, Readiness, Stage};
use crate::state::{ClusterState, NodeId, PodEntry, WorkloadId};

/// Whether volumes are attached to a node that no pod staying on it uses.
pub(super) fn has_stray_volumes(state: &ClusterState, id: NodeId, node: &Node) -> bool {
    let (attachments, listed) = stray_volumes(state, id, node);
    node.readiness != Readiness::Unreachable && !(attachments.is_empty() && listed.is_empty())
}

/// The node's VolumeAttachments, and its entries in `volumesAttached`, that none of its pods uses.
pub fn stray_volumes<'a>(
    state: &'a ClusterState,
    id: NodeId,
    node: &'a Node,
) -> (Vec<&'a Attachment>, Vec<&'a String>) {
    let attachments = state.attachments.get(&node.name);
    if attachments.is_none() && node.volumes_attached.is_empty() {
        return (Vec::new(), Vec::new());
    }
    let claims = state.pods_on(id).filter(|entry| !entry.pod.is_finished()).flat_map(|entry| {
        let (pod, namespace) = (&entry.pod, &entry.pod.template.namespace);
        let ephemeral = pod.template.ephemeral_volumes.iter().map(|volume| format!("{}-{}", pod.name, volume.name));
        pod.claims.iter().cloned().chain(ephemeral).filter_map(|claim| state.volume_of(namespace, &claim))
    });
    let in_use: Vec<_> = claims.collect();
    let attached = attachments.into_iter().flat_map(|it| it.values());
    let is_unused = |name: &&String| in_use.iter().filter_map(|it| it.handle.as_deref()).all(|it| !name.ends_with(it));
    (
        attached.filter(|it| in_use.iter().all(|volume| Some(&volume.name) != it.volume.as_ref())).collect(),
        node.volumes_attached.iter().filter(is_unused).collect(),
    )
}

/// Returns each surged Deployment to one replica once its first pod has left.
pub(super) fn restore_lone_replicas(state: &ClusterState, actor: &Actor, out: &mut Decision) -> bool {
    let mut any_left = false;
    for (_, workload) in state.surged_workloads() {
        if workload.object.as_ref().is_none_or(|it| it.surged_by.as_ref() != Some(actor)) {
            continue;
        }
        any_left = true;
        let on_its_way = |entry: &PodEntry| {
            let stage = entry.node.and_then(|id| state.node(id)?.stage_for(actor));
            entry.pod.is_active() && matches!(stage, Some(Stage::Draining | Stage::Clearing))
        };
        let still_needed = workload.classes.iter().flat_map(|class| state.pods_of(*class)).any(on_its_way);
        // Until the ReplicaSet has seen the eviction, scaling down could delete the new pod instead.
        if !still_needed && (workload.terminating == 0 || workload.active >= 2) {
            super::release::unsurge(&workload.key, out);
        }
    }
    any_left
}

/// Waits for the workloads that lost pods to have as many ready as before.
pub(super) fn await_replacements(observed: Observed<'_>, out: &mut Decision) {
    let is_short = |(id, before): &(&WorkloadId, &u32)| {
        let workload = observed.state.workload(**id);
        let deleted = workload.object.is_none() && workload.active + workload.terminating == 0;
        !deleted && workload.healthy < workload.scale().min(**before)
    };
    let mut short: Vec<WorkloadId> = observed.memory.moved.iter().filter(is_short).map(|(id, _)| *id).collect();
    short.sort();
    out.waits.extend(short.into_iter().map(|workload| Wait::Replacement { workload }));
}
