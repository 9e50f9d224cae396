//! Gathers what [`crate::fitness`] judges a pool by.

use remuda_aws::spec::OnAws;
use remuda_engine::Fault;
use remuda_model::ids::ZoneSet;
use remuda_model::prerequisite::{Demand, Prerequisite, Remedy};
use serde_json::Value;

use super::CapiBackend;
use crate::cluster::{self, members};
use crate::controllers::{self, ENABLE_IAM};
use crate::fitness::{dns, roles, taints, version};
use crate::json::{follow, is_deleting, name};
use crate::kinds::{AWS_TEMPLATE, MANAGED_POOL, RefRole, SCALING_POOL};
use crate::render::{Sizes, is_machine_pool};

/// Where the provider's kinds name a role, or a profile that is named like one.
const ROLE_NAMES: [&str; 3] = [
    "/spec/roleName",
    "/spec/awsLaunchTemplate/iamInstanceProfile",
    "/spec/template/spec/iamInstanceProfile",
];

impl CapiBackend {
    pub(super) fn check_fitness(&mut self, demand: &Demand) -> Result<Vec<Prerequisite>, Fault> {
        let objects = self.objects.as_ref();
        let launch = &demand.launch;
        let spec = &launch.generation.spec;
        let cluster = cluster::read(objects, &self.api)?;
        let current = self
            .current_group(launch)
            .filter(|_| demand.new_groups == 0);
        let mut found = Vec::from_iter(dns::check(&cluster, &launch.pool, spec, self.dns));
        if !is_machine_pool(spec) {
            // A group keeps the version that it was made with.
            let rendered = self
                .parts(
                    launch,
                    &ZoneSet::default(),
                    Sizes {
                        replicas: None,
                        min: 0,
                        max: 1,
                    },
                )
                .owner;
            let plane = follow(objects, &cluster, &cluster["spec"]["controlPlaneRef"])
                .ok()
                .flatten();
            found.extend(version::check(
                &launch.pool,
                current.unwrap_or(&rendered),
                &plane.unwrap_or_default(),
            ));
        }
        if demand.launches == 0 && demand.new_groups == 0 {
            found
                .iter_mut()
                .for_each(|prerequisite| prerequisite.remedy = Remedy::Warns);
        }
        if spec.backend == "eks" {
            let stored = current
                .map(|current| follow(objects, current, RefRole::Infrastructure.of(current)))
                .transpose()?
                .flatten();
            found.extend(taints::check(
                &launch.pool,
                &launch.settings.taints,
                &stored.unwrap_or_default(),
            ));
        }
        let eks_name = if spec.backend == "eks" {
            cluster::eks_name(objects, &cluster)?
        } else {
            String::new()
        };
        found.extend(self.check_roles(demand, &eks_name));
        Ok(found)
    }

    fn check_roles(&mut self, demand: &Demand, eks_name: &str) -> Option<Prerequisite> {
        let launch = &demand.launch;
        let creates = demand.new_groups > 0;
        let spec = &launch.generation.spec;
        if let Some(profile) = roles::unverified_profile(spec).filter(|_| creates) {
            return roles::check_profile(profile, spec, &self.read_role(profile));
        }
        let mut owned = self
            .seen
            .0
            .groups
            .iter()
            .filter_map(|group| group.owned.as_ref());
        let deletes = owned.any(|owned| {
            owned.pool == launch.pool
                && owned.backend == "eks"
                && owned.generation != launch.generation.name
        });
        let role = roles::shared_by(spec)
            .filter(|_| (creates || deletes) && self.may_provider_own_roles())?;
        let reading = self.read_role(role);
        roles::check_shared(role, eks_name, &reading, deletes || spec.aws().create_role)
    }

    fn read_role(&mut self, role: &str) -> roles::RoleTags {
        self.cloud()?.role_tags(role)
    }

    fn may_provider_own_roles(&self) -> bool {
        let deployment = controllers::AWS.find(self.objects.as_ref()).ok().flatten();
        deployment.is_none_or(|deployment| {
            controllers::is_on(&controllers::arguments(&deployment), ENABLE_IAM)
        })
    }

    /// Refuses to delete a MachinePool that would take along a role which other machines have.
    /// No plan has checked a pool that has left the file.
    pub(super) fn spare_shared_role(&mut self, owner: &Value) -> Result<(), Fault> {
        let objects = self.objects.as_ref();
        let own = follow(objects, owner, RefRole::Infrastructure.of(owner))?.unwrap_or_default();
        let Some(role) = own["spec"]["roleName"].as_str() else {
            return Ok(());
        };
        let mut others = Vec::new();
        for kind in [MANAGED_POOL, SCALING_POOL, AWS_TEMPLATE] {
            others.extend(members(objects, &self.api, kind)?);
        }
        others.retain(|object| name(object) != name(&own) && !is_deleting(object));
        let is_shared = others.iter().any(|object| {
            ROLE_NAMES
                .iter()
                .any(|at| object.pointer(at).is_some_and(|object| object == role))
        });
        if !is_shared || !self.may_provider_own_roles() {
            return Ok(());
        }
        let eks_name = cluster::eks_name(objects, &cluster::read(objects, &self.api)?)?;
        let reading @ Ok(Some(_)) = self.read_role(role) else {
            return Ok(());
        };
        roles::check_shared(role, &eks_name, &reading, false).map_or(Ok(()), |prerequisite| {
            Err(Fault::Fatal(format!(
                "{} Run this first: {}",
                prerequisite.message,
                prerequisite.fix.unwrap_or_default()
            )))
        })
    }
}
