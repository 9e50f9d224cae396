//! Opens the backend for a Fleet.

use remuda_aws::catalog::is_managed;
use remuda_aws::scaling_groups::ScalingGroups;
use remuda_aws::spec::AwsCluster;
use remuda_model::cloud::Identity;
use remuda_model::fleet::Fleet;
use remuda_model::state::ClusterState;
use remuda_provider::{ConnectError, Connected, Fault, WorkloadCluster};

use crate::AwsBackend;

fn identity(fleet: &Fleet, state: &ClusterState) -> Result<(AwsCluster, Identity), Fault> {
    let fatal = |text: &str| Fault::Fatal(text.to_owned());
    let aws = AwsCluster::of(fleet)
        .ok_or_else(|| fatal("the Fleet needs `spec.aws` to find its machines"))?;
    let identity = Identity {
        fleet: fleet.name.clone(),
        cluster_name: aws.eks_cluster.clone(),
        cluster_uid: remuda_provider::cluster_uid(state)?,
    };
    Ok((aws.clone(), identity))
}

/// The backend of a Fleet that remuda runs directly.
pub fn connect(
    cluster: &dyn WorkloadCluster,
    fleet: &Fleet,
    state: &ClusterState,
) -> Result<Connected, ConnectError> {
    let (aws, identity) = identity(fleet, state)?;
    let backend = AwsBackend::connect(&aws, identity, Some(cluster.server().to_owned()))?;
    let record = state.records.get(&fleet.name).cloned().unwrap_or_default();
    let recorded = record
        .pools
        .values()
        .flat_map(|pool| [&pool.current, &pool.previous])
        .flatten();
    let specs = fleet
        .pools
        .iter()
        .map(|pool| &pool.machine)
        .chain(recorded.map(|generation| &generation.spec));
    let backend = backend
        .using(specs.map(|spec| spec.backend.as_str()))
        .in_cluster(cluster.config_maps(), &record);
    let description = format!("AWS account {}, region {}", backend.account(), aws.region);
    // EKS judges a managed group by the version that it has on file.
    let has_managed_pool = fleet.pools.iter().any(|pool| is_managed(&pool.machine));
    let version = backend
        .cluster_version()
        .filter(|_| has_managed_pool)
        .map(str::to_owned);
    Ok(Connected {
        backend: Box::new(backend),
        description,
        version,
    })
}

/// The way to the groups under a Fleet's MachinePools. Nothing is called until it is taken.
pub fn scaling_groups(
    fleet: &Fleet,
    state: &ClusterState,
) -> impl Fn() -> Result<Box<dyn ScalingGroups>, Fault> + use<> {
    let identity = identity(fleet, state);
    move || {
        let (aws, identity) = identity.clone()?;
        Ok(Box::new(AwsBackend::connect(&aws, identity, None)?))
    }
}
