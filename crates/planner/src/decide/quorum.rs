//! Whether a control plane can do without one of its nodes for a while.

use remuda_model::accept::{self, Acceptances};
use remuda_model::api::Node;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::state::{ClusterState, NodeId};

const ETCD_ROLE: &str = "node-role.kubernetes.io/etcd";

/// Whether a node is Ready, and so are the static pods that make it a control plane.
pub(super) fn is_serving(state: &ClusterState, id: NodeId, node: &Node) -> bool {
    let mut own = state
        .pods_on(id)
        .map(|entry| &entry.pod)
        .filter(|pod| pod.template.mirror && !pod.is_finished());
    node.is_ready() && (!node.is_control_plane() || own.all(|pod| pod.ready))
}

fn runs_etcd(state: &ClusterState, id: NodeId, node: &Node) -> bool {
    let mut labels = state
        .pods_on(id)
        .flat_map(|entry| &entry.pod.template.labels);
    node.label(ETCD_ROLE).is_some()
        || labels.any(|(key, value)| {
            ["component", "k8s-app"].contains(&key.as_str()) && value.starts_with("etcd")
        })
}

/// Why this node may not go down now, if it is of the control plane. Where no node shows that it runs etcd, all of
/// them may.
pub fn quorum_blocker(state: &ClusterState, id: NodeId, accept: &Acceptances) -> Option<Blocker> {
    let node = state.node(id).filter(|node| node.is_control_plane())?;
    let plane = Vec::from_iter(state.nodes().filter(|(_, node)| node.is_control_plane()));
    let mut members = Vec::from_iter(
        plane
            .iter()
            .copied()
            .filter(|(id, node)| runs_etcd(state, *id, node)),
    );
    if members.is_empty() {
        members.clone_from(&plane);
    }
    let others = |nodes: &[(NodeId, &Node)]| {
        nodes
            .iter()
            .filter(|(other, node)| *other != id && is_serving(state, *other, node))
            .count()
    };
    let (left, needed) = (others(&members), members.len() / 2 + 1);
    if left >= needed && others(&plane) > 0
        || accept.cover(BlockReason::QuorumLost, || [&node.name])
    {
        return None;
    }
    Some(Blocker {
        reason: BlockReason::QuorumLost,
        pod: None,
        node: Some(node.name.clone()),
        cause: "the control plane's quorum".to_owned(),
        message: format!(
            "Without {}, {left} of the control plane's {} members would be healthy, and its quorum is {needed}.",
            node.name,
            members.len()
        ),
        fix: accept::fix(
            BlockReason::QuorumLost,
            &node.name,
            "the API may then be down meanwhile",
        ),
        context: Default::default(),
    })
}
