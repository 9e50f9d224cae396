//! A launch's user data, for this cluster.

use remuda_aws::bootstrap::{BootstrapError, ClusterFacts, Inherited};
use remuda_model::cloud::Launch;
use remuda_provider::Fault;

use crate::cluster::EksCluster;

/// What user data says of the cluster.
pub(crate) fn facts_of(cluster: &EksCluster) -> ClusterFacts {
    let EksCluster {
        name,
        endpoint,
        certificate,
        service_cidr,
        ..
    } = cluster.clone();
    ClusterFacts {
        name,
        endpoint,
        certificate,
        service_cidr,
    }
}

/// All of it, in the format of the launch's OS.
pub(crate) fn user_data(
    cluster: &EksCluster,
    launch: &Launch,
    inherited: &Inherited,
) -> Result<String, Fault> {
    remuda_aws::bootstrap::user_data_with(&facts_of(cluster), launch, inherited)
        .map_err(|refusal| fault(launch, &refusal))
}

/// What EKS merges with its own bootstrap, if there is anything.
pub(crate) fn additions(launch: &Launch, inherited: &Inherited) -> Result<Option<String>, Fault> {
    remuda_aws::bootstrap::additions_with(&launch.generation.spec, inherited)
        .map_err(|refusal| fault(launch, &refusal))
}

fn fault(launch: &Launch, refusal: &BootstrapError) -> Fault {
    Fault::Fatal(format!("pool {}: {refusal}", launch.pool))
}

/// What a template's user data holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum UserDataForm {
    /// All that joins a machine. The template names the image.
    Whole,
    /// Only what is added to EKS's own bootstrap. The node group names the image.
    Additions,
}
