//! The groups that a snapshot's nodes tell of.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::adoption::Candidate;
use remuda_core::cloud::{Group, Machine};
use remuda_core::fleet::{MachineSpec, Os, Settings, Size, Spot};
use remuda_core::generation::Pins;
use remuda_core::model::Node;
use remuda_core::names;
use remuda_core::plan::is_system_key;
use remuda_core::state::ClusterState;

/// The label that names a node's group, and the backend that it implies. The first that a node has counts.
const GROUP_LABELS: [(&str, &str); 2] =
    [("eks.amazonaws.com/nodegroup", "eks"), ("alpha.eksctl.io/nodegroup-name", "asg")];
/// What no node shows, or in the case of `instanceTypes` shows only in part.
const UNKNOWN: [&str; 13] = [
    "amiType",
    "disk",
    "image",
    "instanceMetadata",
    "instanceProfile",
    "instanceTypes",
    "keyPair",
    "launchTemplate",
    "maxPods",
    "nodeRole",
    "securityGroups",
    "subnets",
    "volumes",
];

/// In a system domain, but written by users.
const USERS_KEYS: [&str; 3] =
    ["node.kubernetes.io/lifecycle", "node.kubernetes.io/role", "k8s.amazonaws.com/accelerator"];
/// How the keys start that agents set on a running node, outside the system domains.
const AGENTS_KEYS: [&str; 5] =
    ["nvidia.com/", "bottlerocket.aws/", "karpenter.sh/", "ToBeDeletedByClusterAutoscaler", "DeletionCandidateOf"];
/// Users set this one, to keep other pods off their GPUs.
const GPU_TAINT: &str = "nvidia.com/gpu";

/// A candidate for each group that has a node which no Fleet owns.
pub(crate) fn of_nodes(state: &ClusterState) -> Vec<Candidate> {
    let mut groups: BTreeMap<_, Vec<&Node>> = BTreeMap::new();
    for (_, node) in state.nodes().filter(|(_, it)| it.label(names::FLEET).is_none() && it.untouchable_as().is_none()) {
        if let Some(group) = GROUP_LABELS.iter().find_map(|(key, backend)| Some((node.label(key)?, *key, *backend))) {
            groups.entry(group).or_default().push(node);
        }
    }
    groups.into_iter().map(|((name, key, backend), nodes)| candidate(name, key, backend, nodes)).collect()
}

fn candidate(name: &str, key: &str, backend: &str, mut nodes: Vec<&Node>) -> Candidate {
    nodes.sort_by_key(|node| &node.name);
    let values = |of: &dyn Fn(&Node) -> Option<String>| {
        Vec::from_iter(nodes.iter().filter_map(|node| of(node)).collect::<BTreeSet<_>>())
    };
    let labelled = |key: &str| values(&|node| node.label(key).map(str::to_owned));
    let (zones, count) = (values(&|node| node.zone().map(str::to_owned)), nodes.len() as u32);
    let (is_windows, capacity) = (labelled(names::OS) == ["windows"], labelled("eks.amazonaws.com/capacityType"));
    let mut unknown = UNKNOWN.map(str::to_owned).to_vec();
    unknown.extend((!is_windows).then(|| "os".to_owned()));
    unknown.extend(capacity.is_empty().then(|| "spot".to_owned()));
    let machine = |node: &&Node| {
        Some(Machine {
            id: node.machine_id()?.to_owned(),
            group: Some(name.to_owned()),
            zone: node.zone().unwrap_or_default().to_owned(),
            launched: node.created.unwrap_or_default(),
            ..Machine::default()
        })
    };
    Candidate {
        name: name.to_owned(),
        group: Group { id: name.to_owned(), desired: count, max: count, ..Group::default() },
        machines: nodes.iter().filter_map(machine).collect(),
        spec: MachineSpec {
            backend: backend.to_owned(),
            kubernetes_version: values(&Node::minor_version).into_iter().next(),
            instance_types: labelled(names::INSTANCE_TYPE),
            os: if is_windows { Os::Windows } else { Os::default() },
            spot: (capacity == ["SPOT"]).then(Spot::default),
            ..MachineSpec::default()
        },
        unknown,
        pins: Pins {
            image: labelled("eks.amazonaws.com/nodegroup-image").pop().unwrap_or(crate::backend::STAND_IN_IMAGE.into()),
            subnets: zones.iter().map(|zone| (zone.clone(), Vec::new())).collect(),
            ..Pins::default()
        },
        adoptable: !zones.is_empty(),
        gaps: Vec::from_iter(zones.is_empty().then(|| "Its nodes have no zone label.".to_owned())),
        settings: Settings { size: Size::Fixed(count), zones, ..registered(&nodes) },
        guards: remuda_core::adoption::usual_guards(backend == "asg"),
        discovery_tags: Vec::new(),
        node_labels: [(key.to_owned(), name.to_owned())].into(),
    }
}

/// The labels and taints that all of these nodes have, and that no controller or agent has put there.
fn registered(nodes: &[&Node]) -> Settings {
    let Some((first, rest)) = nodes.split_first() else { return Settings::default() };
    let (mut labels, mut taints) = (first.labels.clone(), first.taints.clone());
    labels.retain(|key, value| is_users(key) && rest.iter().all(|node| node.labels.get(key) == Some(value)));
    taints.retain(|taint| {
        let is_chosen = is_users(&taint.key) && !taint.key.starts_with("node.kubernetes.io/") || taint.key == GPU_TAINT;
        is_chosen && rest.iter().all(|node| node.taints.contains(taint))
    });
    Settings { labels, taints, ..Settings::default() }
}

fn is_users(key: &str) -> bool {
    USERS_KEYS.contains(&key) || !is_system_key(key) && !AGENTS_KEYS.iter().any(|start| key.starts_with(start))
}
