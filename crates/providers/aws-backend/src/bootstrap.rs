//! A launch's user data, for this cluster.

use remuda_aws::bootstrap::{Cluster, Inherited, Refusal};
use remuda_model::cloud::Launch;
pub use remuda_model::names::kubelet_may_set;
use remuda_provider::Fault;

use crate::cluster::EksCluster;

/// What user data says of the cluster.
pub fn facts_of(cluster: &EksCluster) -> Cluster {
    let EksCluster { name, endpoint, certificate, service_cidr, .. } = cluster.clone();
    Cluster { name, endpoint, certificate, service_cidr }
}

/// All of it, in the format of the launch's OS.
pub fn user_data(cluster: &EksCluster, launch: &Launch, inherited: &Inherited) -> Result<String, Fault> {
    remuda_aws::bootstrap::user_data_with(&facts_of(cluster), launch, inherited)
        .map_err(|refusal| fault(launch, &refusal))
}

/// What EKS merges with its own bootstrap, if there is anything.
pub fn additions(launch: &Launch, inherited: &Inherited) -> Result<Option<String>, Fault> {
    remuda_aws::bootstrap::additions_with(&launch.generation.spec, inherited).map_err(|refusal| fault(launch, &refusal))
}

fn fault(launch: &Launch, refusal: &Refusal) -> Fault {
    Fault::Fatal(format!("pool {}: {refusal}", launch.pool))
}
