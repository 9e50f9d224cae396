//! The nodes that new ones should be like.

use std::collections::BTreeMap;

use remuda_model::cloud::WorkingNode;
use remuda_model::state::{ClusterState, NodeId};

/// Enough to show each zone's subnets and the usual security groups, in one or two calls.
const MOST_IN_A_ZONE: usize = 100;

/// The Ready nodes: in a large cluster those that serve DNS, and a sample of the rest.
pub fn working_nodes(state: &ClusterState) -> Vec<WorkingNode> {
    let serves_dns = |id: NodeId| {
        state.pods_on(id).map(|entry| &entry.pod).any(|pod| {
            let is_dns = pod
                .template
                .labels
                .get("k8s-app")
                .is_some_and(|app| app == "kube-dns");
            is_dns && pod.template.namespace == "kube-system" && pod.is_healthy()
        })
    };
    let mut zones: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (id, node) in state
        .nodes()
        .filter(|(_, node)| node.is_ready() && !state.has_failed_canary(node))
    {
        let working = node.machine_id().map(|other| WorkingNode {
            machine: other.into(),
            serves_dns: serves_dns(id),
        });
        zones.entry(node.zone()).or_default().extend(working);
    }
    let sample = |mut nodes: Vec<WorkingNode>| {
        nodes.sort_by(|a, b| (b.serves_dns, &a.machine).cmp(&(a.serves_dns, &b.machine)));
        nodes.into_iter().take(MOST_IN_A_ZONE)
    };
    zones.into_values().flat_map(sample).collect()
}
