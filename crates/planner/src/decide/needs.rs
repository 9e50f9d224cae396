//! What pods need of a node, beyond room. A generation has proved a need once a pod with it is ready there.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::moves::is_replaced;
use crate::pool::{Member, ObservedPool};
use remuda_model::api::Node;
use remuda_model::names;
use remuda_model::state::{ClusterState, NodeId, PodEntry};

/// Something that a pod needs to work on its node. The most basic comes first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Node,
    /// Traffic from a Service.
    Service,
    /// An extended resource.
    Resource(String),
    /// A volume driver. Its name is empty if it is unknown, or built into Kubernetes.
    Volume(String),
}

/// The Fleet, pool and generation of a node that remuda has launched.
pub(super) type Lineage = [String; 3];

pub(super) fn lineage_of(node: &Node) -> Option<[&str; 3]> {
    Some([
        node.label(names::FLEET)?,
        node.label(names::POOL)?,
        node.label(names::GENERATION)?,
    ])
}

/// The needs that ready pods have met on the nodes of one lineage.
pub(super) fn met_on(state: &ClusterState, lineage: [&str; 3]) -> BTreeSet<Need> {
    needs_on_nodes(
        state,
        state
            .nodes()
            .filter(|(_, node)| lineage_of(node) == Some(lineage))
            .map(|(id, _)| id),
    )
}

/// Everything that the pod needs.
pub(super) fn needs_of(state: &ClusterState, entry: &PodEntry) -> Vec<Need> {
    let class = state.class(entry.class);
    let template = &entry.pod.template;
    let provisioner =
        |name: Option<&String>| Some(state.storage_classes.get(name?)?.provisioner.clone());
    let of_claim = |name: &String| match state.volume_of(&template.namespace, name) {
        Some(volume) => volume.driver.clone(),
        None => provisioner(
            state
                .claim(&template.namespace, name)?
                .storage_class
                .as_ref(),
        ),
    };
    let drivers = (entry.pod.claims.iter().map(of_claim))
        .chain(
            template
                .ephemeral_volumes
                .iter()
                .map(|volume| provisioner(volume.storage_class.as_ref())),
        )
        .chain(
            template
                .inline_disks
                .iter()
                .map(|disk| Some(disk.driver.as_ref().unwrap_or(&disk.plugin).clone())),
        )
        .chain(template.csi_drivers.iter().cloned().map(Some));

    let mut needs = vec![Need::Node];
    needs.extend(state.services_of(entry.class).next().map(|_| Need::Service));
    let extended = class
        .requests
        .other
        .iter()
        .filter(|(_, amount)| **amount > 0);
    needs.extend(extended.map(|(name, _)| Need::Resource(name.clone())));
    needs.extend(drivers.map(|driver| Need::Volume(driver.unwrap_or_default())));
    needs
}

/// The needs of the ready pods on these members' nodes, without those of pods that stay with their node or end.
pub(super) fn needs_on<'m, 'a: 'm>(
    state: &ClusterState,
    members: impl Iterator<Item = &'m Member<'a>>,
) -> BTreeSet<Need> {
    needs_on_nodes(state, members.filter_map(|member| Some(member.node?.0)))
}

fn needs_on_nodes(state: &ClusterState, nodes: impl Iterator<Item = NodeId>) -> BTreeSet<Need> {
    let pods = nodes.flat_map(|id| state.pods_on(id));
    let mut needs = BTreeSet::new();
    let mut seen = FxHashSet::default();
    for entry in pods.filter(|entry| entry.pod.is_healthy()) {
        // The pods of a class differ only in their claims.
        if (seen.insert(entry.class) || !entry.pod.claims.is_empty()) && is_replaced(state, entry) {
            needs.extend(needs_of(state, entry));
        }
    }
    needs
}

/// What the pods that are to move need, and no pod has yet been ready with on the target.
pub(super) fn untried(state: &ClusterState, pool: &ObservedPool<'_>) -> Vec<Need> {
    let proven = needs_on(state, pool.staying());
    needs_on(state, pool.leaving())
        .into_iter()
        .filter(|need| !proven.contains(need))
        .collect()
}
