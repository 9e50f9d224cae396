//! Label and annotation keys. Those under `remuda.dev` are stored in users' clusters: never rename one.

pub(crate) const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub(crate) const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";
pub(crate) const SET_NAME: &str = "cluster.x-k8s.io/set-name";
pub(crate) const PAUSED: &str = "cluster.x-k8s.io/paused";
pub(crate) const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
/// On a MachineDeployment, which hands it to its MachineSets without rolling them.
pub(crate) const SKIP_CHECKS: &str = "machineset.cluster.x-k8s.io/skip-preflight-checks";
pub(crate) const CLONED_FROM: &str = "cluster.x-k8s.io/cloned-from-name";
/// With any value but `false`, the provider follows the scaling group's size instead of setting it.
pub(crate) const MANAGED_BY: &str = "cluster.x-k8s.io/replicas-managed-by";
pub(crate) const BY_AUTOSCALER: &str = "external-autoscaler";
pub(crate) const MIN_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub(crate) const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
pub(crate) const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io/";

pub(crate) const BACKEND: &str = "remuda.dev/backend";
/// A group's span. Empty means all of the cluster's zones.
pub(crate) const ZONE: &str = "remuda.dev/zone";
pub(crate) const IMAGE: &str = "remuda.dev/image";
pub(crate) const STAMP: &str = "remuda.dev/stamp";
pub(crate) const CLUSTER_UID: &str = "remuda.dev/cluster-uid";
/// When a group was last grown.
pub(crate) const GROWN: &str = "remuda.dev/grown";
/// Written only to make a controller look again.
pub(crate) const NUDGED: &str = "remuda.dev/nudged";
/// On EKS Anywhere's Cluster: the changes that remuda has written, until the machines have them.
pub(crate) const AWAITED: &str = "remuda.dev/awaited";
/// A MachineDeployment's label, and a scaling group's tag, by which an autoscaler finds it. Its value is the Fleet.
pub const AUTOSCALED: &str = "remuda.dev/autoscaled";
/// On a template that `rotate` has made: its name in the user's file.
pub(crate) const WRITTEN_AS: &str = "remuda.dev/written-as";
/// On a template that `rotate` has replaced, and may prune.
pub(crate) const SUPERSEDED_BY: &str = "remuda.dev/superseded-by";

/// On a MachineDeployment that `roll` has paused to remove Machines: which, and what their MachineSets shrink to.
pub(crate) const REMOVING: &str = "remuda.dev/removing";
