//! The backends, and what each can do, for the real one and the simulated one alike.

use crate::spec::OnAws;
use remuda_model::cloud::Abilities;
use remuda_model::fleet::MachineSpec;

/// Whether the cloud runs the groups of these machines: it joins them, reports their health and rules their version.
pub fn is_managed(spec: &MachineSpec) -> bool {
    spec.backend == "eks"
}

/// The abilities of a spec's backend where Cluster API runs it. Every group is then an object with a size.
pub fn abilities_through_cluster_api(spec: &MachineSpec) -> Abilities {
    let is_managed = is_managed(spec);
    Abilities {
        groups_are_scarce: is_managed,
        taints_nodes: is_managed,
        ..Abilities::default()
    }
}

/// The abilities of the backend that a spec names.
pub fn abilities(spec: &MachineSpec) -> Abilities {
    match spec.backend.as_str() {
        "eks" => Abilities {
            groups_are_scarce: true,
            taints_nodes: true,
            delegates: eks_updates(spec),
            delegated_surge_per_zone: 2,
            ..Abilities::default()
        },
        "ec2" => Abilities {
            groupless: true,
            ..Abilities::default()
        },
        _ => Abilities::default(),
    }
}

/// What UpdateNodegroupVersion changes: the version, and whatever a new version of the launch template holds.
fn eks_updates(spec: &MachineSpec) -> Vec<String> {
    // EKS updates a group in a Capacity Block only while that is empty.
    if spec.aws().capacity_reservation.block {
        return Vec::new();
    }
    let in_template: &[&str] = match spec.aws().launch_template {
        Some(_) => &["launchTemplate.version"],
        None => &[
            "image",
            "disk",
            "volumes",
            "keyPair",
            "instanceMetadata",
            "maxPods",
            "kubelet",
            "bootstrap",
        ],
    };
    ["kubernetesVersion", "releaseVersion"]
        .iter()
        .chain(in_template)
        .map(|field| (*field).to_owned())
        .collect()
}
