//! A launch's user data, for this cluster.

pub use remuda_bootstrap::kubelet_may_set;
use remuda_bootstrap::{Cluster, Refusal};
use remuda_core::cloud::Launch;
use remuda_engine::Fault;

use crate::cluster::EksCluster;

/// All of it, in the format of the launch's OS.
pub fn user_data(cluster: &EksCluster, launch: &Launch) -> Result<String, Fault> {
    let EksCluster { name, endpoint, certificate, service_cidr, .. } = cluster.clone();
    let cluster = Cluster { name, endpoint, certificate, service_cidr };
    remuda_bootstrap::user_data(&cluster, launch).map_err(|refusal| fault(launch, &refusal))
}

/// What EKS merges with its own bootstrap, if there is anything.
pub fn additions(launch: &Launch) -> Result<Option<String>, Fault> {
    remuda_bootstrap::additions(&launch.generation.spec).map_err(|refusal| fault(launch, &refusal))
}

fn fault(launch: &Launch, refusal: &Refusal) -> Fault {
    Fault::Fatal(format!("pool {}: {refusal}", launch.pool))
}
