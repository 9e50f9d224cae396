//! Keys that belong to remuda, the kubelet, the cloud or the control plane.

use remuda_model::names;

use super::kubernetes::label_key;
use crate::problem::require;
use crate::problem::{Diagnostic, quoted};

/// Labels that state a fact about the machine.
const SET_FOR_EVERY_NODE: &[&str] = &[
    names::ZONE,
    names::LEGACY_ZONE,
    names::REGION,
    names::HOSTNAME,
    names::OS,
    names::ARCH,
    names::INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/region",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "node.kubernetes.io/windows-build",
    "topology.k8s.aws/zone-id",
    "topology.ebs.csi.aws.com/zone",
    "k8s.io/cloud-provider-aws",
];

/// Labels by which others know the nodes that they manage.
const MARKS_A_MANAGER: &[&str] = &[
    "eks.amazonaws.com/nodegroup",
    "eks.amazonaws.com/nodegroup-image",
    "eks.amazonaws.com/compute-type",
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
];

const CONTROL_PLANE_ROLES: &[&str] = &[
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
];

/// Taints that Kubernetes adds and removes as a node's state changes.
const STATE_TAINTS: &[&str] = &[
    names::UNSCHEDULABLE_TAINT,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
];

fn is_under(key: &str, domain: &str) -> bool {
    let below = key
        .split_once('/')
        .and_then(|(prefix, _)| prefix.strip_suffix(domain));
    below.is_some_and(|below| below.is_empty() || below.ends_with('.'))
}

/// Refuses a key under `remuda.dev`.
pub fn not_remudas(key: &str) -> Result<(), Diagnostic> {
    require(!is_under(key, "remuda.dev"), || {
        Diagnostic::new(
            format!(
                "{} is reserved: keys under remuda.dev are remuda's own",
                quoted(key)
            ),
            "use another prefix",
        )
    })
}

/// A label that a pool may put on its nodes. They go through the API, so the kubelet's limits do not apply.
pub fn node_label_key(key: &str) -> Result<(), Diagnostic> {
    label_key(key)?;
    not_reserved_label(key)
}

/// Refuses a label that is someone else's to set.
pub fn not_reserved_label(key: &str) -> Result<(), Diagnostic> {
    not_remudas(key)?;
    require(!SET_FOR_EVERY_NODE.contains(&key), || {
        Diagnostic::new(
            format!("{} is set by the kubelet or the cloud", quoted(key)),
            "remove it; nodes get it anyway",
        )
    })?;
    require(!MARKS_A_MANAGER.contains(&key), || {
        Diagnostic::new(
            format!("{} marks nodes that EKS or Karpenter manages", quoted(key)),
            "use a label of your own",
        )
    })?;
    require(!CONTROL_PLANE_ROLES.contains(&key), || {
        let fix = "use another role, such as `node-role.kubernetes.io/worker`";
        Diagnostic::new(format!("{} marks control plane nodes", quoted(key)), fix)
    })
}

/// A taint that a pool may put on its nodes.
pub fn taint_key(key: &str) -> Result<(), Diagnostic> {
    label_key(key)?;
    not_remudas(key)?;
    require(!STATE_TAINTS.contains(&key), || {
        Diagnostic::new(
            format!(
                "Kubernetes itself adds and removes the taint {}",
                quoted(key)
            ),
            "use a key of your own",
        )
    })
}

/// Refuses a label in `replaces` that selects nodes which remuda never takes over.
pub fn replaceable(key: &str, value: &str) -> Result<(), Diagnostic> {
    let whose = match (key, value) {
        _ if is_under(key, "remuda.dev") => "a Fleet's own nodes",
        _ if is_under(key, "karpenter.sh") || is_under(key, "karpenter.k8s.aws") => {
            "Karpenter's nodes"
        }
        ("eks.amazonaws.com/compute-type", "auto") => "the Karpenter nodes of EKS Auto Mode",
        ("eks.amazonaws.com/compute-type", "fargate")
        | ("eks.amazonaws.com/fargate-profile", _) => "Fargate nodes",
        ("kubernetes.io/role", "master" | "control-plane") => "control plane nodes",
        _ if CONTROL_PLANE_ROLES.contains(&key) => "control plane nodes",
        _ => return Ok(()),
    };
    let message = format!(
        "{} selects {whose}, which `replaces` never takes over",
        quoted(key)
    );
    Err(Diagnostic::new(
        message,
        "name the old group by its own label, such as `eks.amazonaws.com/nodegroup`",
    ))
}
