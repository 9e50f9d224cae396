//! A new node that is like one which exists, as a platform's upgrade or an autoscaler would add.

use remuda_model::api::{Node, Readiness, Taint};
use remuda_model::names;
use remuda_model::state::{ClusterState, NodeId};

/// A Ready, empty node with this name, of the same kind and in the same zone.
pub fn like(node: &Node, name: &str) -> Node {
    let hostname = node.label(names::HOSTNAME).unwrap_or(&node.name);
    // Drivers of local disks repeat a node's name under keys of their own.
    let renamed = |(key, value): (&String, &String)| {
        let names_it = *value == node.name || value == hostname;
        (key.clone(), if names_it { name } else { value }.to_owned())
    };
    let is_passing = |taint: &Taint| {
        taint.is_start_up()
            || names::PASSING_TAINTS
                .iter()
                .any(|start| taint.key.starts_with(start))
    };
    Node {
        name: name.to_owned(),
        uid: format!("node-{name}"),
        labels: node.labels.iter().map(renamed).collect(),
        taints: node
            .taints
            .iter()
            .filter(|taint| !is_passing(taint))
            .cloned()
            .collect(),
        allocatable: node.allocatable.clone(),
        readiness: Readiness::Ready,
        kubelet_version: node.kubelet_version.clone(),
        ..Node::default()
    }
}

/// The same, offering only what the pods that belong to a node leave for others.
pub(crate) fn vacant_like(state: &ClusterState, id: NodeId, name: &str) -> Option<Node> {
    let mut node = like(state.node(id)?, name);
    let classes = state
        .pods_on(id)
        .filter(|entry| !entry.pod.is_finished())
        .map(|entry| state.class(entry.class));
    classes
        .filter(|class| class.stays_with_node)
        .for_each(|class| node.allocatable.subtract(&class.requests));
    Some(node)
}
