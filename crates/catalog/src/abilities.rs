//! What each AWS backend can do, for the real one and the simulated one alike.

use remuda_core::cloud::Abilities;
use remuda_core::fleet::MachineSpec;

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
        "ec2" => Abilities { groupless: true, ..Abilities::default() },
        _ => Abilities::default(),
    }
}

/// What UpdateNodegroupVersion changes: the version, and whatever a new version of the launch template holds.
fn eks_updates(spec: &MachineSpec) -> Vec<String> {
    let in_template: &[&str] = match spec.launch_template {
        Some(_) => &["launchTemplate.version"],
        None => &["image", "disk", "volumes", "keyPair", "instanceMetadata", "maxPods", "kubelet", "bootstrap"],
    };
    ["kubernetesVersion"].iter().chain(in_template).map(|field| (*field).to_owned()).collect()
}
