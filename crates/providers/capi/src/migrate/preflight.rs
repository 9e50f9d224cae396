//! What must hold before a migration changes anything.

use remuda_engine::{Fault, Objects};
use remuda_model::prerequisite::{Prerequisite, obstacle};
use semver::Version;
use serde_json::Value;

use super::{MigrationStage, MigrationState};
use crate::cluster::{kubectl, missing_crd, pause_of};
use crate::controllers::{self, Controller};
use crate::json::{items, title};
use crate::kinds::{MACHINE_POOL, MANAGED_POOL};
use crate::owners::reverter;

const LEAST_PROVIDER: Version = Version::new(2, 9, 2);
/// The earliest operator that can be moved to one with machine pools.
const LEAST_OPERATOR: Version = Version::new(0, 6, 1);
/// An earlier one makes MachineDeployments of every worker.
pub(super) const POOL_OPERATOR: Version = Version::new(0, 7, 0);

/// Whether this version of Keos's operator has machine pools, as the pre-releases of the first do.
pub(super) fn has_machine_pools(tag: &str) -> bool {
    controllers::is_at_least(tag.split('-').next().unwrap_or(tag), &POOL_OPERATOR) == Some(true)
}

fn lacks_machine_pools(
    objects: &dyn Objects,
    can_move: bool,
) -> Result<Option<Prerequisite>, Fault> {
    let found = controllers::KEOS.find(objects)?;
    Ok(found
        .as_ref()
        .map(controllers::tag)
        .filter(|tag| !has_machine_pools(tag))
        .map(|tag| {
            let message = format!(
                "Keos's operator is at {tag}, and has machine pools only from {POOL_OPERATOR}."
            );
            let first = if can_move {
                ""
            } else {
                "run this with --rollback, and then "
            };
            let fix =
                format!("# {first}pass --cluster-operator-version {POOL_OPERATOR}, or a later one");
            obstacle(
                format!("version of {}", controllers::KEOS.name),
                message,
                fix,
            )
        }))
}

fn too_old(
    objects: &dyn Objects,
    controller: Controller,
    least: &Version,
) -> Result<Option<Prerequisite>, Fault> {
    let found = controller.find(objects)?;
    let state = match found
        .as_ref()
        .map(controllers::tag)
        .map(|tag| (tag, controllers::is_at_least(tag, least)))
    {
        Some((_, Some(true))) => return Ok(None),
        Some((tag, Some(false))) => format!("is at {tag}"),
        Some((tag, None)) => format!("has the tag {tag:?}, which is no version"),
        None => "was not found".to_owned(),
    };
    let message = format!(
        "Deployment {} {state}, and a migration needs {least} or later.",
        controller.name
    );
    Ok(Some(obstacle(
        format!("version of {}", controller.name),
        message,
        "# upgrade it first".to_owned(),
    )))
}

/// v1beta1 has flags, and v1beta2 a condition.
fn is_ready(cluster: &Value) -> bool {
    let status = &cluster["status"];
    let condition = items(&status["conditions"])
        .iter()
        .find(|condition| condition["type"] == "ControlPlaneAvailable");
    let flags = [
        &status["controlPlaneReady"],
        &status["initialization"]["controlPlaneInitialized"],
    ];
    condition.map_or(flags.contains(&&Value::Bool(true)), |condition| {
        condition["status"] == "True"
    })
}

impl MigrationState {
    /// Whatever of the Cluster, the source and the target is paused.
    pub fn pauses(&self) -> Vec<Prerequisite> {
        std::iter::once(&self.cluster)
            .chain(&self.sources)
            .chain(&self.targets)
            .filter_map(pause_of)
            .collect()
    }

    /// All that stands in the way, at once. `moves_operator` says whether the user has named a version for Keos's.
    pub fn preflight(
        &self,
        objects: &dyn Objects,
        moves_operator: bool,
    ) -> Result<Vec<Prerequisite>, Fault> {
        let mut found = self.pauses();
        let top = self.keos.as_ref().unwrap_or(&self.cluster);
        let is_managed = |keos: &Value| {
            keos["spec"]["infra_provider"] == "aws"
                && keos["spec"]["control_plane"]["managed"] == true
        };
        if self.cluster["spec"]["controlPlaneRef"]["kind"] != "AWSManagedControlPlane"
            || !self.keos.iter().all(is_managed)
        {
            let message = format!(
                "{} is not on AWS with a managed control plane, so it can have no managed node groups.",
                title(top)
            );
            found.push(obstacle(
                format!("provider of {}", title(top)),
                message,
                "# keep the MachineDeployment".to_owned(),
            ));
        }
        // A migration's own changes make a cluster unready for a while.
        let is_under_way = self
            .journal
            .as_ref()
            .is_some_and(|journal| journal.stage != MigrationStage::RolledBack);
        let is_ready =
            is_ready(&self.cluster) && self.keos.iter().all(|keos| keos["status"]["ready"] == true);
        if !is_ready && !is_under_way {
            found.push(obstacle(
                format!("readiness of {}", title(top)),
                format!("{} is not ready.", title(top)),
                kubectl("describe", top),
            ));
        }
        found.extend(too_old(objects, controllers::AWS, &LEAST_PROVIDER)?);
        for kind in [MACHINE_POOL, MANAGED_POOL] {
            found.extend(missing_crd(objects, kind)?);
        }
        match &self.keos {
            Some(_) => {
                let can_move = !is_under_way
                    || self.journal.iter().all(|journal| {
                        matches!(
                            journal.stage,
                            MigrationStage::Preparing | MigrationStage::Done
                        )
                    });
                let needs_pools = self.targets.is_empty() && !(moves_operator && can_move);
                found.extend(
                    match too_old(objects, controllers::KEOS, &LEAST_OPERATOR)? {
                        None if needs_pools => lacks_machine_pools(objects, can_move)?,
                        other => other,
                    },
                );
            }
            None => {
                for source in &self.sources {
                    found.extend(reverter(objects, source)?);
                }
            }
        }
        Ok(found)
    }
}
