//! Anyone's MachineDeployments, for `roll`. Only Cluster API's own kinds are read, so any infrastructure will do.

mod find;
mod removal;

use remuda_engine::{Fault, Fence, GroupNow, Objects, Owner};
use remuda_model::api::Node;
use remuda_model::cloud::Machine;
use remuda_model::ids::MachineId;
use remuda_model::roll::{BorrowedGroup, ForeignGroup};
use serde_json::{Value, json};

use self::removal::Removal;
use crate::cluster::machines_of;
use crate::failure;
use crate::json::{annotation, created, is_deleting, machine_id, name, replicas, text};
use crate::keys::PAUSED;
use crate::kinds::MACHINE_DEPLOYMENT;

const WAY: &str = "cluster-api";

pub struct MachineDeployments {
    /// Those of the management cluster.
    objects: Box<dyn Objects>,
}

fn id_of(machine: &Value) -> Option<&str> {
    machine_id(&machine["spec"]["providerID"])
}

fn is_paused(object: &Value) -> bool {
    annotation(object, PAUSED).is_some() || object["spec"]["paused"] == true
}

impl MachineDeployments {
    pub fn new(objects: Box<dyn Objects>) -> MachineDeployments {
        MachineDeployments { objects }
    }

    fn deployment(&self, group: &BorrowedGroup) -> Result<Value, Fault> {
        let [namespace, name] = ["namespace", "name"].map(|field| text(&group.details[field]));
        let gone = || {
            Fault::Fatal(format!(
                "{} is gone; check --management-context",
                group.title
            ))
        };
        self.objects
            .get(MACHINE_DEPLOYMENT, namespace, name)?
            .ok_or_else(gone)
    }

    /// The MachineDeployment and its Machines that are not being deleted, if it may be changed now.
    fn open(&self, group: &BorrowedGroup) -> Result<(Value, Vec<Value>), Fault> {
        let deployment = self.deployment(group)?;
        if Removal::of(&deployment).is_some() {
            removal::finish(self.objects.as_ref(), &deployment)?;
            return self.open(group);
        }
        if is_paused(&deployment) {
            return Err(Fault::Transient(format!("{} is paused", group.title)));
        }
        let mut machines = machines_of(self.objects.as_ref(), &deployment)?;
        machines.retain(|machine| !is_deleting(machine));
        Ok((deployment, machines))
    }
}

impl Owner for MachineDeployments {
    fn way(&self) -> &'static str {
        WAY
    }

    fn find(&mut self, nodes: &[&Node]) -> Result<Vec<ForeignGroup>, Fault> {
        match find::groups(self.objects.as_ref(), nodes) {
            // Someone who may not read Machines can still roll nodes that show no sign of them.
            Err(Fault::Fatal(_)) if nodes.iter().all(|node| node.machine_owner.is_none()) => {
                Ok(Vec::new())
            }
            found => found,
        }
    }

    fn read(&mut self, group: &BorrowedGroup) -> Result<GroupNow, Fault> {
        let deployment = self.deployment(group)?;
        let machines = machines_of(self.objects.as_ref(), &deployment)?;
        let going = Removal::of(&deployment).unwrap_or_default().machines;
        let machine = |machine: &Value| {
            Some(Machine {
                id: id_of(machine)?.into(),
                provider_id: Some(text(&machine["spec"]["providerID"]).to_owned()),
                zone: text(&machine["spec"]["failureDomain"]).to_owned(),
                launched: created(machine),
                terminating: is_deleting(machine)
                    || going.iter().any(|other| other == name(machine)),
                ..Machine::default()
            })
        };
        let listed = Vec::from_iter(machines.iter().filter_map(machine));
        let is_short = listed.iter().filter(|machine| !machine.terminating).count()
            < replicas(&deployment) as usize;
        let launch_error = is_short.then(|| {
            failure::of_launch(
                self.objects.as_ref(),
                &deployment,
                &Vec::from_iter(&machines),
            )
        });
        Ok(GroupNow {
            desired: replicas(&deployment),
            machines: listed,
            launch_error: launch_error.flatten(),
        })
    }

    fn resize(&mut self, group: &BorrowedGroup, from: u32, to: u32) -> Result<(), Fault> {
        let (deployment, machines) = self.open(group)?;
        let changed = || Fault::Conflict(format!("the size of {} has changed", group.title));
        if replicas(&deployment) != from {
            return Err(changed());
        }
        if to >= from {
            return self
                .objects
                .patch(&deployment, json!({"spec": {"replicas": to}}))
                .map(drop);
        }
        let excess = machines.len().saturating_sub(to as usize);
        let unlaunched = Vec::from_iter(
            machines
                .iter()
                .filter(|machine| id_of(machine).is_none())
                .take(excess),
        );
        if unlaunched.len() < excess {
            return Err(changed());
        }
        removal::begin(
            self.objects.as_ref(),
            &deployment,
            &machines,
            &unlaunched,
            to,
        )
    }

    fn remove(&mut self, group: &BorrowedGroup, id: &MachineId) -> Result<(), Fault> {
        let (deployment, machines) = self.open(group)?;
        let Some(machine) = machines.iter().find(|machine| id_of(machine) == Some(id)) else {
            return Ok(());
        };
        removal::begin(
            self.objects.as_ref(),
            &deployment,
            &machines,
            &[machine],
            replicas(&deployment).saturating_sub(1),
        )
    }

    fn carry_on(&mut self, group: &BorrowedGroup) -> Result<(), Fault> {
        removal::finish(self.objects.as_ref(), &self.deployment(group)?)
    }

    fn restore(&mut self, group: &BorrowedGroup) -> Result<Vec<String>, Fault> {
        self.carry_on(group).map(|()| Vec::new())
    }

    fn guard(&mut self, fence: Fence) {
        self.objects.guard(fence);
    }
}
