//! The groups that a snapshot's nodes tell of.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::AmiType;
use crate::spec::{AwsMachine, Os, Spot};
use remuda_model::adoption::Candidate;
use remuda_model::api::Node;
use remuda_model::cloud::{Group, Machine};
use remuda_model::fleet::{Settings, Size};
use remuda_model::generation::Pins;
use remuda_model::names;
use remuda_model::names::WINDOWS_BUILD;
use remuda_model::names::is_system_key;
use remuda_model::state::ClusterState;

/// The label that names a node's group, and the backend that it implies. The first that a node has counts.
const GROUP_LABELS: [(&str, &str); 2] = [
    ("eks.amazonaws.com/nodegroup", "eks"),
    ("alpha.eksctl.io/nodegroup-name", "asg"),
];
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
const USERS_KEYS: [&str; 3] = [
    "node.kubernetes.io/lifecycle",
    "node.kubernetes.io/role",
    "k8s.amazonaws.com/accelerator",
];
/// How the keys start that agents set on a running node, outside the system domains.
const AGENTS_KEYS: [&str; 5] = [
    "nvidia.com/",
    "bottlerocket.aws/",
    "karpenter.sh/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOf",
];
/// Users set this one, to keep other pods off their GPUs.
const GPU_TAINT: &str = "nvidia.com/gpu";

/// What no `amiType` gives.
const OTHER_SYSTEMS: [&str; 7] = [
    "Ubuntu", "Debian", "Red Hat", "Rocky", "Flatcar", "Talos", "SUSE",
];

/// A candidate for each group that has a node which no Fleet owns.
pub(crate) fn of_nodes(state: &ClusterState) -> Vec<Candidate> {
    let mut groups: BTreeMap<_, Vec<&Node>> = BTreeMap::new();
    for (_, node) in state
        .nodes()
        .filter(|(_, node)| node.label(names::FLEET).is_none() && node.untouchable_as().is_none())
    {
        if let Some(group) = GROUP_LABELS
            .iter()
            .find_map(|(key, backend)| Some((node.label(key)?, *key, *backend)))
        {
            groups.entry(group).or_default().push(node);
        }
    }
    groups
        .into_iter()
        .map(|((name, key, backend), nodes)| candidate(name, key, backend, nodes))
        .collect()
}

fn candidate(name: &str, key: &str, backend: &str, mut nodes: Vec<&Node>) -> Candidate {
    nodes.sort_by_key(|node| &node.name);
    let values = |of: &dyn Fn(&Node) -> Option<String>| {
        Vec::from_iter(
            nodes
                .iter()
                .filter_map(|node| of(node))
                .collect::<BTreeSet<_>>(),
        )
    };
    let labelled = |key: &str| values(&|node| node.label(key).map(str::to_owned));
    let zones = values(&|node| node.zone().map(str::to_owned));
    let count = nodes.len() as u32;
    let capacity = labelled("eks.amazonaws.com/capacityType");
    let pinned = labelled("eks.amazonaws.com/nodegroup-image").pop();
    let systems = values(&|node| node.os_image.clone());
    let mut spec = AwsMachine::default();
    let ami_type = nodes.first().and_then(|node| ami_type_of(node));
    let is_windows = labelled(names::OS) == ["windows"];
    spec.os = ami_type.map_or(
        if is_windows {
            Os::Windows
        } else {
            Os::default()
        },
        |ami_type| ami_type.os,
    );
    spec.ami_type = ami_type.map(|ami_type| ami_type.name.to_owned());
    // By default the pool would get Amazon Linux.
    if systems
        .iter()
        .any(|system| OTHER_SYSTEMS.iter().any(|name| system.contains(name)))
    {
        spec.image = Some(pinned.clone().unwrap_or_else(|| "<image>".to_owned()));
    }
    let mut unknown = UNKNOWN.map(str::to_owned).to_vec();
    unknown.extend((!is_windows && ami_type.is_none()).then(|| "os".to_owned()));
    unknown.extend(capacity.is_empty().then(|| "spot".to_owned()));
    let machine = |node: &&Node| {
        Some(Machine {
            id: node.machine_id()?.into(),
            group: Some(name.into()),
            zone: node.zone().unwrap_or_default().to_owned(),
            launched: node.created.unwrap_or_default(),
            ..Machine::default()
        })
    };
    Candidate {
        name: name.to_owned(),
        group: Group {
            id: name.into(),
            desired: count,
            max: count,
            ..Group::default()
        },
        machines: nodes.iter().filter_map(machine).collect(),
        spec: AwsMachine {
            instance_types: labelled(names::INSTANCE_TYPE),
            spot: (capacity == ["SPOT"]).then(Spot::default),
            ..spec
        }
        .on(
            backend,
            values(&Node::minor_version).first().map(String::as_str),
        ),
        unknown,
        pins: Pins {
            image: pinned.unwrap_or(super::STAND_IN_IMAGE.into()),
            subnets: zones
                .iter()
                .map(|zone| (zone.clone(), Vec::new()))
                .collect(),
            ..Pins::default()
        },
        adoptable: !zones.is_empty(),
        gaps: Vec::from_iter(
            zones
                .is_empty()
                .then(|| "Its nodes have no zone label.".to_owned()),
        ),
        settings: Settings {
            size: Size::Fixed(count),
            zones,
            ..registered(&nodes)
        },
        guards: crate::adoption::usual_guards(backend == "asg"),
        build: None,
        discovery_tags: Vec::new(),
        autoscaler_tags: Default::default(),
        node_labels: [(key.to_owned(), name.to_owned())].into(),
    }
}

/// The labels and taints that all of these nodes have, and that no controller or agent has put there.
fn registered(nodes: &[&Node]) -> Settings {
    let Some((first, rest)) = nodes.split_first() else {
        return Settings::default();
    };
    let mut labels = first.labels.clone();
    let mut taints = first.taints.clone();
    labels.retain(|key, value| {
        is_users(key) && rest.iter().all(|node| node.labels.get(key) == Some(value))
    });
    taints.retain(|taint| {
        let is_chosen = is_users(&taint.key) && !taint.key.starts_with("node.kubernetes.io/")
            || taint.key == GPU_TAINT;
        is_chosen && rest.iter().all(|node| node.taints.contains(taint))
    });
    Settings {
        labels,
        taints,
        ..Settings::default()
    }
}

fn is_users(key: &str) -> bool {
    USERS_KEYS.contains(&key)
        || !is_system_key(key) && !AGENTS_KEYS.iter().any(|start| key.starts_with(start))
}

/// The published image that is most like a node's, by its OS, architecture and accelerators.
fn ami_type_of(node: &Node) -> Option<&'static AmiType> {
    let system = node.os_image.as_deref().unwrap_or_default();
    let arch = if node.label(names::ARCH) == Some("arm64") {
        "ARM_64"
    } else {
        "x86_64"
    };
    let has_gpu = node.allocatable.get(names::NVIDIA_GPU) > 0 || system.contains("-nvidia");
    let has_neuron = node.allocatable.get("aws.amazon.com/neuron") > 0;
    let part = |is_so: bool, name: &'static str| if is_so { name } else { "" };
    let name = if node.label(names::OS) == Some("windows") {
        let build = node
            .label(WINDOWS_BUILD)
            .or(crate::catalog::windows_build_in(system))?;
        // No node tells Core from Full.
        return crate::catalog::AMI_TYPES
            .iter()
            .find(|ami_type| ami_type.windows_build() == Some(build));
    } else if system.starts_with("Bottlerocket") {
        format!(
            "BOTTLEROCKET_{arch}{}{}",
            part(has_gpu, "_NVIDIA"),
            part(system.contains("-fips"), "_FIPS")
        )
    } else if system.starts_with("Amazon Linux 2023") {
        let accelerated = [(has_gpu, "NVIDIA"), (has_neuron, "NEURON")]
            .into_iter()
            .find(|(is_so, _)| *is_so);
        format!(
            "AL2023_{arch}_{}",
            accelerated.map_or("STANDARD", |(_, name)| name)
        )
    } else if system.starts_with("Amazon Linux 2") {
        format!(
            "AL2_{arch}{}",
            part((has_gpu || has_neuron) && arch == "x86_64", "_GPU")
        )
    } else {
        return None;
    };
    crate::catalog::ami_type(&name)
}
