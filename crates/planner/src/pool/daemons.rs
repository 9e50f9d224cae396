//! Whether a new node runs its DaemonSets.

use std::sync::Arc;

use remuda_model::api::{Node, PodTemplate};
use remuda_model::schedule::runs_on;
use remuda_model::state::{ClusterState, NodeId, WorkloadEntry};

/// What a DaemonSet puts on a node: its own template, or else that of one of its pods.
pub fn daemon_template<'a>(
    state: &'a ClusterState,
    set: &'a WorkloadEntry,
) -> Option<&'a Arc<PodTemplate>> {
    let of_pods = || {
        set.classes
            .iter()
            .map(|id| state.class(*id))
            .rfind(|class| !class.pods.is_empty())
    };
    set.object
        .as_ref()
        .and_then(|object| object.template.as_ref())
        .or_else(|| of_pods().map(|class| &class.template))
}

/// A DaemonSet that should have a ready pod on this node and has none.
/// One that fails on all its other nodes too says nothing about this one.
pub fn missing_daemon<'a>(
    state: &'a ClusterState,
    id: NodeId,
    node: &Node,
) -> Option<&'a WorkloadEntry> {
    state.daemon_sets().find_map(|(set_id, set)| {
        let mut here = state
            .pods_on(id)
            .filter(|entry| state.class(entry.class).workload == Some(set_id));
        let fails_everywhere = set.healthy == 0 && set.active > 1;
        let expected = !fails_everywhere
            && daemon_template(state, set).is_some_and(|template| runs_on(template, node));
        (expected && !here.any(|entry| entry.pod.is_healthy())).then_some(set)
    })
}
