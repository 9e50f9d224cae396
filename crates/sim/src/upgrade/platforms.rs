//! How each platform finds its pools, and replaces their nodes by default.

use std::time::Duration;

use remuda_model::api::Node;
use remuda_model::report::UpgradeOutcome;
use remuda_model::state::ClusterState;

const MINUTE: Duration = Duration::from_secs(60);
const ROLE_PREFIX: &str = "node-role.kubernetes.io/";

#[derive(Clone)]
pub(super) struct Platform {
    pub name: &'static str,
    /// The pool that a node is in, if it is one of this platform's.
    pub pool_of: fn(&Node) -> Option<&str>,
    pub surge: Surge,
    /// How long one node's drain may take.
    pub deadline: Option<Duration>,
    /// What it does with a node that it cannot empty.
    pub when_stuck: UpgradeOutcome,
    /// That, as a sentence.
    pub consequence: &'static str,
    /// Between a node's drain and its end.
    pub pause: Duration,
    /// The taint that keeps pods off all of a pool's old nodes, once the first new ones are up.
    pub taints_old_nodes: Option<&'static str>,
}

/// How many machines a platform adds ahead of its drains.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Surge {
    One,
    /// So many in each zone, while one node drains at a time.
    PerZone(usize),
    /// This share of the pool, rounded up, and as many drain together.
    Percent(u32),
    /// None: each machine restarts, and keeps its disks.
    InPlace,
}

const PLAIN: Platform = Platform {
    name: "",
    pool_of: |_| None,
    surge: Surge::One,
    deadline: None,
    when_stuck: UpgradeOutcome::Hangs,
    consequence: "",
    pause: Duration::ZERO,
    taints_old_nodes: None,
};

const EKS: Platform = Platform {
    name: "EKS",
    pool_of: |node| node.label("eks.amazonaws.com/nodegroup"),
    surge: Surge::PerZone(2),
    deadline: MINUTE.checked_mul(15),
    when_stuck: UpgradeOutcome::Fails,
    consequence: "After 15 minutes, EKS fails the update with PodEvictionFailure.",
    pause: MINUTE,
    taints_old_nodes: Some("eks.amazonaws.com/nodegroup"),
};

/// A node is of the first that claims it. Karpenter runs on the others, and so does Cluster API.
pub(super) static PLATFORMS: [Platform; 7] = [
    Platform {
        name: "Karpenter",
        pool_of: |node| {
            node.label("karpenter.sh/nodepool")
                .or(node.label("karpenter.sh/provisioner-name"))
        },
        surge: Surge::Percent(10),
        when_stuck: UpgradeOutcome::Skips,
        consequence: "Karpenter skips the node for as long as that is so, unless its NodePool has a terminationGracePeriod.",
        ..PLAIN
    },
    EKS,
    Platform {
        name: "GKE",
        pool_of: |node| node.label("cloud.google.com/gke-nodepool"),
        deadline: MINUTE.checked_mul(60),
        when_stuck: UpgradeOutcome::Forces,
        consequence: "After an hour, GKE forces the pod out and goes on.",
        ..PLAIN
    },
    Platform {
        name: "AKS",
        pool_of: |node| node.label("kubernetes.azure.com/agentpool"),
        deadline: MINUTE.checked_mul(30),
        when_stuck: UpgradeOutcome::Fails,
        consequence: "After 30 minutes, AKS fails the upgrade.",
        ..PLAIN
    },
    Platform {
        name: "kOps",
        pool_of: |node| node.label("kops.k8s.io/instancegroup"),
        deadline: MINUTE.checked_mul(15),
        when_stuck: UpgradeOutcome::Fails,
        consequence: "After 15 minutes, kOps fails the rolling update.",
        pause: Duration::from_secs(30),
        ..PLAIN
    },
    Platform {
        name: "OpenShift",
        pool_of: machine_config_pool,
        surge: Surge::InPlace,
        consequence: "After an hour, OpenShift marks the pool as degraded, and keeps trying.",
        ..PLAIN
    },
    Platform {
        name: "Cluster API",
        pool_of: |node| node.machine_owner.as_deref(),
        consequence: "Cluster API waits for ever, unless the Machine has a nodeDrainTimeout.",
        ..PLAIN
    },
];

/// The control plane's pool goes before a custom one, and that before the workers'.
fn machine_config_pool(node: &Node) -> Option<&str> {
    node.label("node.openshift.io/os_id")?;
    let roles = node
        .labels
        .keys()
        .filter_map(|key| key.strip_prefix(ROLE_PREFIX));
    let pools = roles.map(|role| {
        if role == "control-plane" {
            "master"
        } else {
            role
        }
    });
    pools.min_by_key(|pool| (*pool != "master", *pool == "worker"))
}

pub(super) const MANAGED_UPDATE: Platform = EKS;

pub(super) const FORCED_UPDATE: Platform = Platform {
    when_stuck: UpgradeOutcome::Forces,
    consequence: "After 15 minutes, EKS forces the pod out, as force_update_version is set.",
    ..EKS
};

pub(super) const MANAGED_DELETION: Platform = Platform {
    name: "EKS",
    deadline: Some(Duration::from_secs(5 * 60)),
    when_stuck: UpgradeOutcome::Forces,
    consequence: "After 5 minutes, EKS terminates the machines of a deleted group, PDB or not.",
    ..PLAIN
};

const HANDLER: &str = "aws-node-termination-handler";

pub(super) fn has_termination_handler(state: &ClusterState) -> bool {
    state
        .pods()
        .any(|entry| entry.pod.is_healthy() && entry.pod.name.contains(HANDLER))
}

/// An Auto Scaling group evicts nothing. A termination handler does, for as long as it has by default.
pub(super) fn scaling_group(state: &ClusterState, name: &'static str) -> Platform {
    let (seconds, consequence) = match has_termination_handler(state) {
        true => (
            120,
            "After 2 minutes, the termination handler gives up and the machine is terminated.",
        ),
        false => (
            0,
            "Nothing drains the node, so the pod is lost with its machine all the same.",
        ),
    };
    Platform {
        name,
        deadline: Some(Duration::from_secs(seconds)),
        when_stuck: UpgradeOutcome::Forces,
        consequence,
        ..PLAIN
    }
}
