//! Whether the provider would run the new pool, and leave the source's role alone.

use remuda_aws::spec::AwsCluster;
use remuda_aws::spec::OnAws;
use remuda_engine::{Fault, Objects};
use remuda_model::prerequisite::Prerequisite;
use serde_json::Value;

use super::{MigrationState, TargetPool};
use crate::ConnectScalingGroups;
use crate::fitness::{dns, roles, taints};

impl TargetPool {
    /// What is wrong with the pool, or could not be checked. Only a named role or profile is looked up in the cloud.
    pub fn check(
        &self,
        migration_state: &MigrationState,
        workload: &dyn Objects,
        mut connect: Option<ConnectScalingGroups>,
    ) -> Vec<Prerequisite> {
        let mut read_role = |role: &str| match &mut connect {
            Some(connect) => connect()?.role_tags(role),
            None => Err(Fault::Fatal("a snapshot does not show IAM".to_owned())),
        };
        let of_keos = migration_state
            .keos
            .as_ref()
            .and_then(|object| object["spec"]["control_plane"]["aws"]["mp_role_name"].as_str());
        let eks_name = AwsCluster::of(&self.fleet)
            .map_or(&migration_state.api.cluster, |cluster| &cluster.eks_cluster);
        let mut found = Vec::new();
        for pool in &self.fleet.pools {
            let spec = &pool.machine;
            found.extend(dns::check(
                &migration_state.cluster,
                &pool.name,
                spec,
                dns::address(workload),
            ));
            if spec.backend == "eks" {
                found.extend(taints::check(
                    &pool.name,
                    &pool.settings.taints,
                    &Value::Null,
                ));
            }
            if let Some(profile) = roles::unverified_profile(spec) {
                found.extend(roles::check_profile(profile, spec, &read_role(profile)));
            }
            if let Some(role) = roles::shared_by(spec)
                .or(of_keos)
                .filter(|role| !role.is_empty())
            {
                let is_to_be_created = spec.aws().create_role && spec.aws().node_role.is_some();
                found.extend(roles::check_shared(
                    role,
                    eks_name,
                    &read_role(role),
                    is_to_be_created,
                ));
            }
        }
        found
    }
}
