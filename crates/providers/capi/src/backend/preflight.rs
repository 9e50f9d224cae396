//! What must hold in the management cluster before anything changes.

use std::collections::BTreeSet;

use remuda_aws::spec::OnAws;
use remuda_engine::Fault;
use remuda_model::cloud::Launch;
use remuda_model::fleet::Size;
use remuda_model::ids::ZoneSet;
use remuda_model::phrase::quote;
use remuda_model::prerequisite::{Demand, Prerequisite, Remedy, obstacle};
use serde_json::Value;

use super::{CapiBackend, id_of, is_pool};
use crate::cluster::{self, kubectl, missing_crd, pause_of};
use crate::controllers::{self, ADD_ROLES, Controller, ENABLE_IAM, FeatureGate, MACHINE_POOL};
use crate::json::{follow, kind_of, text, title};
use crate::kinds::RefRole;
use crate::owners;
use crate::render::{Sizes, is_machine_pool};

fn warning(subject: String, message: String) -> Prerequisite {
    Prerequisite {
        remedy: Remedy::Warns,
        pool: None,
        subject,
        message,
        fix: None,
    }
}

impl CapiBackend {
    pub(super) fn check(&mut self, demands: &[Demand]) -> Result<Vec<Prerequisite>, Fault> {
        let mut found = Vec::from_iter(pause_of(&cluster::read(self.objects.as_ref(), &self.api)?));
        for demand in demands {
            let of_pool = self
                .check_pool(demand)?
                .into_iter()
                .chain(self.check_fitness(demand)?);
            found.extend(of_pool.map(|prerequisite| Prerequisite {
                pool: Some(demand.launch.pool.clone()),
                ..prerequisite
            }));
        }
        found.extend(self.check_groups(demands)?);
        found.extend(self.check_cloud(demands));
        let mut said = BTreeSet::new();
        found.retain(|prerequisite| {
            said.insert((
                prerequisite.pool.clone(),
                prerequisite.subject.clone(),
                prerequisite.message.clone(),
            ))
        });
        Ok(found)
    }

    fn check_pool(&self, demand: &Demand) -> Result<Vec<Prerequisite>, Fault> {
        let objects = self.objects.as_ref();
        let launch = &demand.launch;
        let mut found = Vec::new();
        let parts = self.parts(
            launch,
            &ZoneSet::default(),
            Sizes {
                replicas: None,
                min: 0,
                max: 1,
            },
        );
        let spec = &launch.generation.spec;
        for object in parts.without_secret() {
            found.extend(missing_crd(objects, kind_of(&object))?);
        }
        if is_machine_pool(spec) {
            let for_role = [
                (spec.aws().create_role, ENABLE_IAM),
                (!launch.settings.aws().role_policies.is_empty(), ADD_ROLES),
            ];
            let gates = Vec::from_iter(
                for_role
                    .into_iter()
                    .filter_map(|(is_needed, gate)| is_needed.then_some(gate))
                    .chain([MACHINE_POOL]),
            );
            found.extend(self.check_gates(controllers::AWS, &gates));
            found.extend(
                self.check_gates(controllers::CORE, &[MACHINE_POOL])
                    .into_iter()
                    .filter(|prerequisite| prerequisite.remedy == Remedy::Blocks),
            );
        }
        let keos = owners::keos_cluster(objects, &self.api.namespace, &self.api.cluster)?;
        if let Some(keos) = keos.filter(|object| {
            owners::workers(object)
                .iter()
                .any(|worker| text(&worker["name"]) == launch.pool)
        }) {
            let message = format!(
                "{} runs a worker {} already, so this pool would be a second one.",
                title(&keos),
                launch.pool
            );
            found.push(obstacle(
                title(&keos),
                message,
                kubectl("edit", &keos) + "  # or use `remuda migrate`, or rename the pool",
            ));
        }
        found.extend(self.check_tags(launch)?);
        found.extend(self.check_templates(launch)?);
        found.extend(self.check_servers(demand));
        Ok(found)
    }

    fn check_gates(&self, controller: Controller, gates: &[FeatureGate]) -> Vec<Prerequisite> {
        let names = Vec::from_iter(gates.iter().map(|(name, _)| *name)).join(", ");
        let deployment = match controller.find(self.objects.as_ref()) {
            Ok(Some(deployment)) => deployment,
            other => {
                let why = other
                    .err()
                    .map_or("its Deployment was not found".to_owned(), |fault| {
                        fault.to_string()
                    });
                let message = format!(
                    "It is unknown whether {} has the feature gates {names}: {why}.",
                    controller.name
                );
                return vec![warning(
                    format!("feature gates of {}", controller.name),
                    message,
                )];
            }
        };
        let arguments = controllers::arguments(&deployment);
        let off = gates
            .iter()
            .filter(|gate| !controllers::is_on(&arguments, **gate))
            .map(|(gate, _)| {
                let pairs =
                    Vec::from_iter(gates.iter().map(|(name, _)| format!("{name}=true"))).join(",");
                let fix = format!(
                    "{}  # put {} in --feature-gates",
                    kubectl("edit", &deployment),
                    quote(&pairs)
                );
                obstacle(
                    format!("feature gate {gate}"),
                    format!("The feature gate {gate} is off in {}.", title(&deployment)),
                    fix,
                )
            });
        off.collect()
    }

    /// Tags are part of an immutable template, or of a launch template whose next version would roll the group.
    fn check_tags(&self, launch: &Launch) -> Result<Option<Prerequisite>, Fault> {
        let Some(owner) = self.current_group(launch) else {
            return Ok(None);
        };
        let stored = follow(
            self.objects.as_ref(),
            owner,
            RefRole::Infrastructure.of(owner),
        )?
        .unwrap_or_default();
        let wanted = self
            .parts(
                launch,
                &ZoneSet::default(),
                Sizes {
                    replicas: None,
                    min: 0,
                    max: 1,
                },
            )
            .infrastructure;
        let is_fixed = !is_pool(owner)
            || launch.generation.spec.backend == "eks"
                && launch.generation.spec.aws().image.is_some();
        let tags = if is_pool(owner) {
            "/spec/additionalTags"
        } else {
            "/spec/template/spec/additionalTags"
        };
        Ok((is_fixed && stored.pointer(tags) != wanted.pointer(tags)).then(|| {
            let message =
                "Cluster API cannot change these machines' tags in place, so they wait for the next generation.";
            warning(format!("tags of pool {}", launch.pool), message.to_owned())
        }))
    }

    /// One of the groups of a launch's generation.
    pub(super) fn current_group(&self, launch: &Launch) -> Option<&Value> {
        self.current_groups(launch).next()
    }

    /// The groups of a launch's generation.
    pub(super) fn current_groups<'a, 'b>(
        &'a self,
        launch: &'b Launch,
    ) -> impl Iterator<Item = &'a Value> + use<'a, 'b> {
        self.seen.1.iter().filter(|object| {
            self.group_of(object).is_some_and(|owned| {
                owned.pool == launch.pool && owned.generation == launch.generation.name
            })
        })
    }

    pub(super) fn group_of(&self, owner: &Value) -> Option<&remuda_model::cloud::Owned> {
        self.seen
            .0
            .groups
            .iter()
            .find(|group| group.id == id_of(owner))?
            .owned
            .as_ref()
    }

    /// The groups that may change are not paused, and nothing would undo the shrinking of foreign ones.
    fn check_groups(&self, demands: &[Demand]) -> Result<Vec<Prerequisite>, Fault> {
        let objects = self.objects.as_ref();
        let mut found = Vec::new();
        for owner in &self.seen.1 {
            match self.group_of(owner) {
                Some(owned)
                    if demands
                        .iter()
                        .all(|demand| demand.launch.pool != owned.pool) =>
                {
                    continue;
                }
                Some(_) => {}
                None => found.extend(owners::reverter(objects, owner)?),
            }
            let infrastructure = follow(objects, owner, RefRole::Infrastructure.of(owner))?;
            found.extend(
                std::iter::once(owner)
                    .chain(&infrastructure)
                    .filter_map(pause_of),
            );
        }
        Ok(found)
    }

    /// AWS is needed for a MachinePool that is autoscaled, or that will lose a machine.
    fn check_cloud(&mut self, demands: &[Demand]) -> Option<Prerequisite> {
        let (inventory, owners) = &self.seen;
        let size_of = |pool: &str| {
            inventory
                .groups
                .iter()
                .filter(|group| group.owned.as_ref().is_some_and(|owned| owned.pool == pool))
                .map(|group| group.desired)
                .sum::<u32>()
        };
        // `None` for a pool that is paused or has left the file, which may or may not be pruned.
        let loses = |owner: &Value| {
            let Some(owned) = self.group_of(owner) else {
                return Some(true);
            };
            let launch = &demands
                .iter()
                .find(|demand| demand.launch.pool == owned.pool)?
                .launch;
            let shrinks =
                matches!(launch.settings.size, Size::Fixed(size) if size < size_of(&owned.pool));
            Some(
                shrinks
                    || launch.generation.name != owned.generation
                    || !launch.spans.contains(&owned.zone),
            )
        };
        let losses = Vec::from_iter(owners.iter().filter(|owner| is_pool(owner)).map(loses));
        let is_scaled = demands.iter().any(|demand| {
            demand.launch.is_autoscaled() && is_machine_pool(&demand.launch.generation.spec)
        });
        let remedy = match is_scaled || losses.contains(&Some(true)) {
            true => Remedy::Blocks,
            false => losses.contains(&None).then_some(Remedy::Warns)?,
        };
        let fault = self.cloud().err()?;
        let message = format!(
            "Only AWS can take a chosen machine out of a MachinePool, or size an autoscaled one: {fault}."
        );
        let fix = Some(
            "remuda render iam --for remuda -f FILE  # shows what the credentials must allow"
                .to_owned(),
        );
        Some(Prerequisite {
            remedy,
            fix,
            ..warning("access to AWS".to_owned(), message)
        })
    }
}
