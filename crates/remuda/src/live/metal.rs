//! The ways to Tinkerbell.

use std::sync::Arc;

use remuda_capi::ReadServers;
use remuda_engine::{Backend, Beside, Objects};
use remuda_k8s::rights;
use remuda_model::cloud::Inventory;
use remuda_model::fleet::{Fleet, MachineSpec};
use remuda_model::state::ClusterState;
use remuda_planner::intent::Intent;
use remuda_tinkerbell::{MetalBackend, NODE, hardware};

use super::{Site, aws, require_rights};
use crate::exit::Result;
use crate::source::{Live, Provider, specs_in_use};

/// Whether any of a Fleet's machines are servers.
pub fn has_servers(fleet: &Fleet, state: &ClusterState) -> bool {
    specs_in_use(fleet, state).any(MachineSpec::takes_servers)
}

impl Site {
    fn metal(&self, fleet: &Fleet, state: &ClusterState) -> Result<(MetalBackend, String)> {
        let (tinkerbell, place) = self.management()?;
        let place = if self.management.is_some() { &place } else { "the same cluster" };
        Ok((MetalBackend::open(tinkerbell, self.objects(), fleet, state)?, format!("Tinkerbell in {place}")))
    }

    /// The backend of a Fleet that remuda runs directly, on servers and perhaps on AWS too.
    pub(super) fn metal_provider(&self, fleet: &Fleet, state: &ClusterState) -> Result<Provider> {
        let (servers, description) = self.metal(fleet, state)?;
        if fleet.aws.is_none() && specs_in_use(fleet, state).all(MachineSpec::takes_servers) {
            return Ok(Provider { backend: Box::new(servers), description, version: self.version().to_owned() });
        }
        let cloud = aws::provider(&self.cluster, fleet, state)?;
        let backend = Box::new(Beside::new(Box::new(servers), cloud.backend));
        Ok(Provider { backend, description: format!("{}, {description}", cloud.description), version: cloud.version })
    }

    /// For a Fleet whose servers Cluster API takes.
    pub(super) fn server_reader(&self, fleet: &Fleet) -> ReadServers {
        let (cluster, fleet) = (self.cluster.objects(), fleet.name.clone());
        Box::new(move |management| hardware::read(management, &cluster.list(NODE, "")?, &fleet))
    }

    pub(super) fn list_servers(&self, fleet: &Fleet, state: &ClusterState) -> Result<Arc<Inventory>> {
        if fleet.cluster_api.is_none() {
            return Ok(self.metal(fleet, state)?.0.list(&[])?);
        }
        let servers = self.server_reader(fleet)(self.management()?.0.as_ref())?;
        Ok(Arc::new(Inventory { servers: Some(servers), ..Inventory::default() }))
    }

    /// Under Cluster API, its provider needs them instead.
    pub(super) fn check_rights_to_servers(&self, intent: &Intent) -> Result<()> {
        let mut launches = intent.goals.iter().flat_map(|goal| &goal.launches);
        if !launches.any(|it| it.generation.spec.takes_servers() && !it.abilities.picks_servers) {
            return Ok(());
        }
        require_rights(&self.cluster, &rights::join_servers(&intent.fleet))?;
        require_rights(&self.management_connection()?, &rights::install_servers())
    }
}
