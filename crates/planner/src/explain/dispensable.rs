//! The pods that need no other node: an operator's helpers for one node, and placeholders.

use remuda_model::api::{OwnerKind, RestartPolicy};
use remuda_model::state::{ClusterState, PodEntry};

use super::losses::host_data;
use super::operator_of;

/// Whether nothing waits for the pod's replacement, or finds room for it.
pub fn is_dispensable(state: &ClusterState, pod: &PodEntry) -> bool {
    is_placeholder(state, pod) || is_node_helper(state, pod)
}

/// Whether a pod only holds room for others, and may wait for its own. A negative priority alone does not say so: nothing
/// may depend on it either.
pub(crate) fn is_placeholder(state: &ClusterState, pod: &PodEntry) -> bool {
    let class = state.class(pod.class);
    class.template.priority < 0
        && pod.pod.claims.is_empty()
        && class.template.writable_host_paths.is_empty()
        && state.services_of(pod.class).next().is_none()
        && class
            .budgets
            .iter()
            .all(|budget| state.allowance(*budget).desired_healthy == 0)
}

/// Whether an operator runs the pod for its node alone. Being pinned does not say so, as a user can pin a database: it
/// must also be named after the node, and have nothing to lose.
pub fn is_node_helper(state: &ClusterState, pod: &PodEntry) -> bool {
    let class = state.class(pod.class);
    if class.protocol.is_some() {
        return state
            .protocol_of(pod.class)
            .is_some_and(|protocol| protocol.serves_node)
            || crate::operators::is_tied_to_disks(state, pod);
    }
    let template = &class.template;
    let (true, Some(workload)) = (
        class.is_pinned && !class.stays_with_node,
        state.workload_of(pod.class),
    ) else {
        return false;
    };
    let names_node = |node: &str| {
        workload.key.name.ends_with(node) || template.labels.values().any(|value| value == node)
    };
    template.only_node().is_some_and(names_node)
        && !matches!(workload.key.kind, OwnerKind::StatefulSet | OwnerKind::Job)
        && template.restart_policy == RestartPolicy::Always
        && pod.pod.claims.is_empty()
        && class.budgets.is_empty()
        && host_data(state, pod).is_none()
        && operator_of(state, pod.class).is_some()
}
