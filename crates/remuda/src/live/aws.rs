//! The ways to AWS.

use remuda_aws::AwsBackend;
use remuda_capi::Connect;
use remuda_catalog::is_managed;
use remuda_engine::Fault;
use remuda_k8s::Connection;
use remuda_model::cloud::Identity;
use remuda_model::fleet::{AwsCluster, Fleet};
use remuda_model::state::ClusterState;

use crate::exit::Result;
use crate::source::Provider;

fn identity(fleet: &Fleet, state: &ClusterState) -> std::result::Result<(AwsCluster, Identity), Fault> {
    let fatal = |text: &str| Fault::Fatal(text.to_owned());
    let aws = fleet.aws.clone().ok_or_else(|| fatal("the Fleet needs `spec.aws` to find its machines"))?;
    let uid =
        state.cluster_uid().ok_or_else(|| fatal("cannot tell which cluster this is; grant `list` on namespaces"))?;
    let identity =
        Identity { fleet: fleet.name.clone(), cluster_name: aws.eks_cluster.clone(), cluster_uid: uid.to_owned() };
    Ok((aws, identity))
}

/// The backend of a Fleet that remuda runs directly.
pub fn provider(cluster: &Connection, fleet: &Fleet, state: &ClusterState) -> Result<Provider> {
    let (aws, identity) = identity(fleet, state)?;
    let backend = AwsBackend::connect(&aws, identity, Some(cluster.server().to_owned()))?;
    let record = state.records.get(&fleet.name).cloned().unwrap_or_default();
    let recorded = record.pools.values().flat_map(|pool| [&pool.current, &pool.previous]).flatten().map(|it| &it.spec);
    let specs = fleet.pools.iter().map(|pool| &pool.machine).chain(recorded);
    let backend = backend.using(specs.map(|spec| spec.backend.as_str())).in_cluster(Box::new(cluster.clone()), &record);
    let description = format!("AWS account {}, region {}", backend.account(), aws.region);
    // EKS judges a managed group by the version that it has on file.
    let on_file = fleet.pools.iter().any(|pool| is_managed(&pool.machine));
    let version = backend.cluster_version().filter(|_| on_file).unwrap_or(cluster.version()).to_owned();
    Ok(Provider { backend: Box::new(backend), description, version })
}

/// The groups under a Fleet's MachinePools.
pub fn scaling_groups(fleet: &Fleet, state: &ClusterState) -> Connect {
    let identity = identity(fleet, state);
    Box::new(move || {
        let (aws, identity) = identity.clone()?;
        Ok(Box::new(AwsBackend::connect(&aws, identity, None)?))
    })
}
