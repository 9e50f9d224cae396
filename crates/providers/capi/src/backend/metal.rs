//! The servers that the Tinkerbell provider is installing, and those that it must not reach.

use remuda_engine::Fault;
use remuda_model::cloud::Inventory;
use remuda_model::prerequisite::{Demand, Prerequisite};
use remuda_model::supply::Server;
use remuda_tinkerbell::spec::OnMetal;
use serde_json::Value;

use super::{CapiBackend, id_of};
use crate::cluster::{is_machine_of, members};
use crate::hardware::{is_claimed_for, wrongly_in_reach};
use crate::json::is_deleting;
use crate::kinds::MACHINE;

impl CapiBackend {
    /// A Machine gets its providerID only once its server is installed, and until then its launch is still owed. So
    /// that server counts as its pool's next one, and not as another's.
    pub(super) fn credit_installs(
        &self,
        inventory: &mut Inventory,
        owners: &[Value],
    ) -> Result<(), Fault> {
        let Some(servers) = &mut inventory.servers else {
            return Ok(());
        };
        let machines = members(self.objects.as_ref(), &self.api, MACHINE)?;
        for machine in machines.iter().filter(|machine| !is_deleting(machine)) {
            let owner = owners
                .iter()
                .find(|owner| is_machine_of(owner, machine))
                .map(id_of);
            let group = inventory
                .groups
                .iter_mut()
                .find(|group| Some(&group.id) == owner.as_ref());
            let is_its = |server: &&mut Server| {
                is_claimed_for(&server.labels, machine)
                    && inventory.machines.iter().all(|own| own.id != server.id)
            };
            let Some((server, group)) = servers.iter_mut().find(is_its).zip(group) else {
                continue;
            };
            let Some(owned) = &group.owned else { continue };
            server.held_by = None;
            server.pool = Some(owned.pool.clone());
            if let Some(step) = server.step.as_ref().filter(|_| server.needs_hand) {
                group.launch_error = Some(format!("server {}: {step}", server.id));
            }
        }
        Ok(())
    }

    pub(super) fn check_servers(&self, demand: &Demand) -> Vec<Prerequisite> {
        let inventory = &self.seen.0;
        let spec = &demand.launch.generation.spec;
        // The provider gives a server back a moment before its Machine and its Node go.
        let others = inventory
            .servers
            .iter()
            .flatten()
            .filter(|server| inventory.machines.iter().all(|own| own.id != server.id));
        others
            .filter(|server| demand.launches > 0 && spec.metal().servers.admits(&server.labels))
            .filter_map(wrongly_in_reach)
            .collect()
    }
}
