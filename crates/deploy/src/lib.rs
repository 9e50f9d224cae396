//! What runs in the cluster, as Kubernetes objects: the operator, Cluster Autoscaler, and their certificates.

mod address;
pub mod autoscaler;
pub mod certificates;
pub mod operator;
mod rbac;
mod workload;

pub use address::Address;

/// Where a Fleet's record and Lease are, and where pods may be critical to the cluster.
const NAMESPACE: &str = remuda_model::record::NAMESPACE;
