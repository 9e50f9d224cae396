//! Target groups in the simulated cloud. A target is healthy as soon as it is registered.

use std::sync::Arc;

use remuda_model::cloud::Machine;
use remuda_model::ids::MachineId;
use remuda_model::targets::{Target, TargetHealth, TargetStatus, TargetStep};

use crate::cloud::Cloud;

impl Cloud {
    /// Changes what a load balancer makes of a machine.
    pub fn set_target_health(&mut self, machine: &MachineId, health: &TargetHealth) {
        let machines = Arc::make_mut(&mut self.inventory)
            .machines
            .iter_mut()
            .filter(|other| other.id == machine);
        machines
            .flat_map(|machine| &mut machine.targets)
            .for_each(|status| status.health = health.clone());
    }

    /// The targets that a machine launches with.
    pub(crate) fn targets_of(&self, machine: &Machine) -> Vec<TargetStatus> {
        let status = |group: &String| TargetStatus {
            target: Target {
                target_group: group.clone(),
                machine: machine.id.clone(),
                port: None,
            },
            health: self.new_targets.clone().unwrap_or(TargetHealth::Healthy),
            checked_by: None,
        };
        self.launch_of(machine)
            .into_iter()
            .flat_map(|launch| &launch.settings.target_groups)
            .map(status)
            .collect()
    }

    pub(crate) fn retarget(&mut self, step: &TargetStep) {
        let (targets, health) = match step {
            TargetStep::Deregister { targets, .. } => (targets, TargetHealth::Absent),
            TargetStep::Register { targets } => (targets, TargetHealth::Healthy),
            TargetStep::ResumeHealthChecks { .. } => return,
        };
        targets
            .iter()
            .for_each(|target| self.set_target_health(&target.machine, &health));
    }
}
