//! A MachineDeployment's size. When it shrinks, it deletes the Machines that are marked for that first.

use std::collections::BTreeSet;

use remuda_engine::Fault;
use remuda_model::cloud::Group;
use serde_json::{Value, json};

use super::{CapiBackend, check_size, check_unpaused};
use crate::cluster::machines_of;
use crate::fitness::version::TOPOLOGY_CHECK;
use crate::json::{annotation, is_deleting, items, label, machine_id, name, replicas, text, title};
use crate::keys::{DELETE_MACHINE, MAX_SIZE, SET_NAME, SKIP_CHECKS};

const OUR_MARK: &str = "remuda";

pub(super) fn is_marked(machine: &Value) -> bool {
    annotation(machine, DELETE_MACHINE).is_some()
}

/// Whether a MachineSet may delete this Machine before a marked one. Older releases rank the two alike.
fn rivals_a_mark(machine: &Value) -> bool {
    let status = &machine["status"];
    let is_failing = |object: &Value| {
        ["NodeHealthy", "HealthCheckSucceeded"].contains(&text(&object["type"]))
            && object["status"] == "False"
    };
    !status["nodeRef"].is_object()
        || ["failureReason", "failureMessage"]
            .iter()
            .any(|field| status[field].is_string())
        || items(&status["conditions"]).iter().any(is_failing)
}

/// Whether the size has been lowered for every marked Machine.
pub(crate) fn are_marks_due(owner: &Value, machines: &[&Value]) -> bool {
    machines
        .iter()
        .filter(|machine| !is_deleting(machine) && !is_marked(machine))
        .count()
        >= replicas(owner) as usize
}

impl CapiBackend {
    pub(super) fn grow_deployment(&self, owner: &Value, from: u32, to: u32) -> Result<(), Fault> {
        check_size(owner, replicas(owner), from)?;
        let mut patch = json!({"spec": {"replicas": to.max(from)}});
        if annotation(owner, MAX_SIZE)
            .and_then(|text| text.parse().ok())
            .is_some_and(|max: u32| max < to)
        {
            patch["metadata"]["annotations"][MAX_SIZE] = to.to_string().into();
        }
        self.objects.patch(owner, patch).map(drop)
    }

    /// Lifts that check from the Fleet's groups that it holds back. Only then is the release known to have it.
    pub(super) fn waive_topology_check(&self) {
        let is_held = |group: &&Group| {
            group
                .launch_error
                .as_ref()
                .is_some_and(|launch_error| launch_error.contains(TOPOLOGY_CHECK))
        };
        for owner in self
            .seen
            .0
            .groups
            .iter()
            .filter(is_held)
            .filter_map(|group| self.own_writable(&group.id).ok())
        {
            let skipped = annotation(&owner, SKIP_CHECKS).unwrap_or_default();
            if !skipped.contains(TOPOLOGY_CHECK) {
                let all = format!("{skipped},{TOPOLOGY_CHECK}");
                // The next round tries again.
                _ = self
                    .objects
                    .patch(&owner, json!({"metadata": {"annotations": {SKIP_CHECKS: all.trim_start_matches(',')}}}));
            }
        }
    }

    pub(super) fn remove_from_deployment(&self, owner: &Value, id: &str) -> Result<(), Fault> {
        let machines = self.live_machines(owner)?;
        let doomed = Vec::from_iter(
            machines
                .iter()
                .filter(|machine| machine_id(&machine["spec"]["providerID"]) == Some(id)),
        );
        if doomed.is_empty() {
            Ok(())
        } else {
            self.shrink(owner, &machines, &doomed, replicas(owner))
        }
    }

    pub(super) fn cancel_in_deployment(
        &self,
        owner: &Value,
        from: u32,
        to: u32,
    ) -> Result<(), Fault> {
        check_size(owner, replicas(owner), from)?;
        let machines = self.live_machines(owner)?;
        let excess = machines.len().saturating_sub(to as usize);
        let doomed = Vec::from_iter(
            machines
                .iter()
                .filter(|machine| !machine["spec"]["providerID"].is_string())
                .take(excess),
        );
        if doomed.len() < excess {
            return Err(Fault::Conflict(format!(
                "{} has more than {to} machines now",
                title(owner)
            )));
        }
        self.shrink(owner, &machines, &doomed, to)
    }

    fn live_machines(&self, owner: &Value) -> Result<Vec<Value>, Fault> {
        Ok(machines_of(self.objects.as_ref(), owner)?
            .into_iter()
            .filter(|object| !is_deleting(object))
            .collect())
    }

    /// Marks `doomed`, and lowers the size so that exactly the marked Machines go, and to `most` at least.
    fn shrink(
        &self,
        owner: &Value,
        machines: &[Value],
        doomed: &[&Value],
        most: u32,
    ) -> Result<(), Fault> {
        if BTreeSet::from_iter(machines.iter().map(|machine| label(machine, SET_NAME))).len() > 1 {
            return Err(Fault::Transient(format!(
                "{} is rolling by itself, and would pick other machines",
                title(owner)
            )));
        }
        let mark = |machine: &Value, value: Option<&str>| {
            check_unpaused(machine)?;
            self.objects.patch(
                machine,
                json!({"metadata": {"annotations": {DELETE_MACHINE: value}}}),
            )
        };
        let mut others = Vec::from_iter(
            machines
                .iter()
                .filter(|machine| is_marked(machine) && !doomed.contains(machine)),
        );
        // A mark that the size was never lowered for would take the place of ours.
        if machines.len() - others.len() < replicas(owner) as usize {
            for stale in others.drain(..) {
                if annotation(stale, DELETE_MACHINE) != Some(OUR_MARK) {
                    return Err(Fault::Transient(format!(
                        "Machine {} has someone else's {DELETE_MACHINE} annotation",
                        name(stale)
                    )));
                }
                mark(stale, None)?;
            }
        }
        // A Machine that is being deleted outranks all. If the run dies before the size is lowered, it is replaced.
        let has_rival = machines.iter().any(|machine| {
            !doomed.contains(&machine) && !is_marked(machine) && rivals_a_mark(machine)
        });
        for machine in doomed {
            let marked = if is_marked(machine) {
                (*machine).clone()
            } else {
                mark(machine, Some(OUR_MARK))?
            };
            if has_rival {
                self.objects.delete(&marked)?;
            }
        }
        let left = if doomed.is_empty() {
            most
        } else {
            most.min((machines.len() - others.len() - doomed.len()) as u32)
        };
        if left < replicas(owner) {
            self.objects
                .patch(owner, json!({"spec": {"replicas": left}}))
                .map(drop)
        } else {
            Ok(())
        }
    }
}
