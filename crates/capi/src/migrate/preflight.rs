//! What must hold before a migration changes anything.

use remuda_core::prerequisite::Prerequisite;
use remuda_engine::{Fault, Objects};
use semver::Version;
use serde_json::Value;

use super::{Scene, Stage};
use crate::cluster::{kubectl, missing_crd, obstacle, pause_of};
use crate::controllers::{self, Controller};
use crate::json::{items, title};
use crate::kinds::{MACHINE_POOL, MANAGED_POOL};
use crate::owners::reverter;

const LEAST_PROVIDER: Version = Version::new(2, 9, 2);
pub(super) const LEAST_OPERATOR: Version = Version::new(0, 6, 1);

fn too_old(objects: &dyn Objects, controller: Controller, least: &Version) -> Result<Option<Prerequisite>, Fault> {
    let found = controller.find(objects)?;
    let state = match found.as_ref().map(controllers::tag).map(|tag| (tag, controllers::is_at_least(tag, least))) {
        Some((_, Some(true))) => return Ok(None),
        Some((tag, Some(false))) => format!("is at {tag}"),
        Some((tag, None)) => format!("has the tag {tag:?}, which is no version"),
        None => "was not found".to_owned(),
    };
    let message = format!("Deployment {} {state}, and a migration needs {least} or later.", controller.name);
    Ok(Some(obstacle(format!("version of {}", controller.name), message, "# upgrade it first".to_owned())))
}

/// v1beta1 has flags, and v1beta2 a condition.
fn is_ready(cluster: &Value) -> bool {
    let status = &cluster["status"];
    let condition = items(&status["conditions"]).iter().find(|it| it["type"] == "ControlPlaneAvailable");
    let flags = [&status["controlPlaneReady"], &status["initialization"]["controlPlaneInitialized"]];
    condition.map_or(flags.contains(&&Value::Bool(true)), |it| it["status"] == "True")
}

impl Scene {
    /// Whatever of the Cluster, the source and the target is paused.
    pub fn pauses(&self) -> Vec<Prerequisite> {
        std::iter::once(&self.cluster).chain(&self.sources).chain(&self.targets).filter_map(pause_of).collect()
    }

    /// All that stands in the way, at once.
    pub fn preflight(&self, objects: &dyn Objects) -> Result<Vec<Prerequisite>, Fault> {
        let (mut found, top) = (self.pauses(), self.keos.as_ref().unwrap_or(&self.cluster));
        let is_managed =
            |it: &Value| it["spec"]["infra_provider"] == "aws" && it["spec"]["control_plane"]["managed"] == true;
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
        let is_under_way = self.journal.as_ref().is_some_and(|it| it.stage != Stage::RolledBack);
        let is_ready = is_ready(&self.cluster) && self.keos.iter().all(|it| it["status"]["ready"] == true);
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
            Some(_) => found.extend(too_old(objects, controllers::KEOS, &LEAST_OPERATOR)?),
            None => {
                for source in &self.sources {
                    found.extend(reverter(objects, source)?);
                }
            }
        }
        Ok(found)
    }
}
