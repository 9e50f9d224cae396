//! What a node will look like before it exists.

use super::daemon_template;
use remuda_model::api::{Node, Readiness, Resources};
use remuda_model::cloud::Launch;
use remuda_model::names;
use remuda_model::schedule::runs_on;
use remuda_model::state::{ClusterState, NodeId};

/// How many of the cluster's nodes are looked at for second names of well-known labels.
const PEERS: usize = 8;

/// One of a launch's nodes, once it has joined.
pub fn expected_node(state: &ClusterState, launch: &Launch, name: &str, zone: &str) -> Node {
    let mut labels = launch.additions.labels.clone();
    labels.extend(launch.shape.labels.clone());
    let mut allocatable = launch.shape.allocatable.clone();
    allocatable.other.extend(launch.additions.resources.clone());
    allocatable.other.retain(|_, amount| *amount > 0);
    labels.insert(names::HOSTNAME.into(), name.into());
    labels.extend((!zone.is_empty()).then(|| (names::ZONE.into(), zone.into())));
    // CSI drivers and older components repeat these under keys of their own, which volumes and pods select by.
    let step = (state.node_slots() / PEERS).max(1);
    let peers = (0..state.node_slots() as u32)
        .step_by(step)
        .filter_map(|index| state.node(NodeId(index)));
    for peer in peers.take(2 * PEERS) {
        for known in [
            names::ZONE,
            names::REGION,
            names::OS,
            names::ARCH,
            names::INSTANCE_TYPE,
        ] {
            let (Some(theirs), Some(ours)) = (peer.label(known), labels.get(known).cloned()) else {
                continue;
            };
            let suffix = &known[known.rfind('/').unwrap_or(0)..];
            for (key, _) in peer
                .labels
                .iter()
                .filter(|(key, value)| *value == theirs && key.ends_with(suffix))
            {
                if !labels.contains_key(key) {
                    labels.insert(key.clone(), ours.clone());
                }
            }
        }
    }
    if let Some(keys) = launch.shape.group_keys {
        labels.extend(
            keys.map(str::to_owned)
                .into_iter()
                .zip(group_and_image(launch)),
        );
    }
    labels.extend(launch.node_labels());
    Node {
        name: name.to_owned(),
        labels,
        taints: [launch.lasting_taints(), launch.additions.taints.clone()].concat(),
        allocatable,
        readiness: Readiness::Ready,
        kubelet_version: launch
            .generation
            .spec
            .kubernetes_version
            .as_ref()
            .map(|version| format!("v{version}.0")),
        ..Node::default()
    }
}

/// A group that does not exist yet has a stand-in name.
fn group_and_image(launch: &Launch) -> [String; 2] {
    let Launch {
        pool,
        generation,
        succession,
        ..
    } = launch;
    let mut own = succession
        .predecessors
        .iter()
        .filter(|predecessor| predecessor.generation.is_some());
    let kept = own.find(|predecessor| {
        succession.keeps_groups || predecessor.generation.as_ref() == Some(&generation.name)
    });
    let name = kept
        .and_then(|predecessor| predecessor.group.rsplit('/').next())
        .map_or_else(|| format!("remuda-{pool}"), str::to_owned);
    [name, generation.pins.image.clone()]
}

/// The same, offering only what its DaemonSets leave for other pods.
pub fn vacant_node(state: &ClusterState, launch: &Launch, zone: &str) -> Node {
    let mut node = expected_node(state, launch, "next", zone);
    let daemons = state
        .daemon_sets()
        .filter_map(|(_, set)| daemon_template(state, set));
    let mut overhead = Resources::default();
    daemons
        .filter(|template| runs_on(template, &node))
        .for_each(|template| overhead.add(&template.requests()));
    node.allocatable.subtract(&overhead);
    node
}
