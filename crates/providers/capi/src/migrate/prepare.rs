//! Readies the controllers for machine pools.

use remuda_engine::{Fault, Objects};
use remuda_model::time::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::MigrationState;
use super::preflight::{POOL_OPERATOR, has_machine_pools};
use crate::controllers::{self, ADD_ROLES, ENABLE_IAM, MACHINE_POOL};
use crate::json::{edit, name, namespace, text, timestamp};
use crate::kinds::{CONFIG_MAP, DEPLOYMENT, HELM_RELEASE, KEOS_CLUSTER};

const VALUES: &str = "00-cluster-operator-helm-chart-default-values";
const VALUES_KEY: &str = "values.yaml";
const RELEASE: &str = "cluster-operator";

/// Feature gates to turn on in one controller.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GateChange {
    pub namespace: String,
    pub name: String,
    /// The gates that are off.
    pub gates: Vec<String>,
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl GateChange {
    /// The changes that are due.
    pub fn due(objects: &dyn Objects) -> Result<Vec<GateChange>, Fault> {
        let mut due = Vec::new();
        for (controller, gates) in [
            (controllers::CORE, &[MACHINE_POOL][..]),
            (controllers::AWS, &[MACHINE_POOL, ENABLE_IAM, ADD_ROLES]),
        ] {
            let Some(deployment) = controller.find(objects)? else {
                continue;
            };
            let before = controllers::arguments(&deployment);
            let off = gates
                .iter()
                .filter(|gate| !controllers::is_on(&before, **gate))
                .map(|(gate, _)| (*gate).to_owned())
                .collect();
            let namespace = namespace(&deployment).to_owned();
            let name = name(&deployment).to_owned();
            due.push(GateChange {
                namespace,
                name,
                gates: off,
                after: controllers::with_gates(&before, gates),
                before,
            });
        }
        due.retain(|change| change.before != change.after);
        Ok(due)
    }

    /// Its Deployment, as `namespace/name`.
    pub(super) fn controller(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    fn deployment(&self, objects: &dyn Objects) -> Result<Value, Fault> {
        let gone = || Fault::Fatal(format!("Deployment {} is gone", self.controller()));
        objects
            .get(DEPLOYMENT, &self.namespace, &self.name)?
            .ok_or_else(gone)
    }

    /// Leaves arguments alone that someone else has changed meanwhile.
    fn swap(&self, objects: &dyn Objects, from: &[String], to: &[String]) -> Result<(), Fault> {
        edit(objects, &self.deployment(objects)?, |deployment| {
            let (containers, index) = controllers::containers(deployment);
            let mut containers = containers.to_vec();
            containers.get_mut(index)?["args"] = json!(to);
            (controllers::arguments(deployment) == from)
                .then(|| json!({"spec": {"template": {"spec": {"containers": containers}}}}))
        })
    }

    /// Turns the gates on.
    pub fn make(&self, objects: &dyn Objects) -> Result<(), Fault> {
        self.swap(objects, &self.before, &self.after)
    }

    /// Restores the arguments.
    pub fn undo(&self, objects: &dyn Objects) -> Result<(), Fault> {
        self.swap(objects, &self.after, &self.before)
    }

    /// Whether the controller runs with the gates on.
    pub(crate) fn has_taken(&self, objects: &dyn Objects) -> Result<bool, Fault> {
        self.deployment(objects).map(|deployment| {
            controllers::arguments(&deployment) == self.after
                && controllers::is_rolled_out(&deployment)
        })
    }
}

/// Another version for Keos's cluster operator, which Flux installs.
#[derive(Debug, Clone, PartialEq)]
pub struct OperatorChange {
    pub from: String,
    pub to: String,
    values: Value,
    release: Value,
}

/// The values with another tag in place of the operator's.
fn with_tag(values: &str, from: &str, to: &str) -> String {
    let retag = |line: &str| match line
        .trim()
        .strip_prefix("tag:")
        .map(|tag| tag.trim().trim_matches(['"', '\'']))
    {
        Some(tag) if tag == from => line.replacen(from, to, 1),
        _ => line.to_owned(),
    };
    values.split_inclusive('\n').map(retag).collect()
}

impl OperatorChange {
    /// `None` if the operator runs that version already.
    pub fn due(
        objects: &dyn Objects,
        migration_state: &MigrationState,
        version: &str,
    ) -> Result<Option<OperatorChange>, Fault> {
        let missing = |what: &str| {
            Fault::Fatal(format!(
                "cannot change the cluster operator's version: there is no {what}"
            ))
        };
        if !has_machine_pools(version) {
            return Err(Fault::Fatal(format!(
                "a migration needs cluster operator {POOL_OPERATOR} or later, not {version}"
            )));
        }
        migration_state
            .keos
            .as_ref()
            .ok_or_else(|| missing("KeosCluster with this worker"))?;
        let deployment = controllers::KEOS
            .find(objects)?
            .ok_or_else(|| missing("operator"))?;
        if controllers::tag(&deployment) == version && controllers::is_rolled_out(&deployment) {
            return Ok(None);
        }
        let within = namespace(&deployment);
        let values = objects
            .get(CONFIG_MAP, within, VALUES)?
            .ok_or_else(|| missing(&format!("ConfigMap {within}/{VALUES}")))?;
        let release = objects
            .get(HELM_RELEASE, within, RELEASE)?
            .ok_or_else(|| missing(&format!("HelmRelease {within}/{RELEASE}")))?;
        Ok(Some(OperatorChange {
            from: controllers::tag(&deployment).to_owned(),
            to: version.to_owned(),
            values,
            release,
        }))
    }

    /// Writes the image's tag and the chart's version, and asks Flux to look.
    pub fn make(&self, objects: &dyn Objects, now: Time) -> Result<(), Fault> {
        edit(objects, &self.values, |values| {
            Some(
                json!({"data": {VALUES_KEY: with_tag(text(&values["data"][VALUES_KEY]), &self.from, &self.to)}}),
            )
        })?;
        let annotations = json!({"reconcile.fluxcd.io/requestedAt": timestamp(now)});
        edit(objects, &self.release, |_| {
            Some(
                json!({"metadata": {"annotations": annotations}, "spec": {"chart": {"spec": {"version": self.to}}}}),
            )
        })
    }

    /// Whether the new version runs, and finds the cluster ready.
    pub(crate) fn has_taken(
        &self,
        objects: &dyn Objects,
        migration_state: &MigrationState,
    ) -> Result<bool, Fault> {
        let runs = controllers::KEOS.find(objects)?.is_some_and(|deployment| {
            controllers::tag(&deployment) == self.to && controllers::is_rolled_out(&deployment)
        });
        let keos = objects.get(
            KEOS_CLUSTER,
            &migration_state.api.namespace,
            &migration_state.api.cluster,
        )?;
        Ok(runs && keos.is_some_and(|keos| keos["status"]["ready"] == true))
    }
}
