//! The ways from a real cluster to a Fleet's machines.

use std::sync::Arc;

use remuda_capi::{CapiBackend, ConnectScalingGroups, ReadServers, dns_address};
use remuda_model::cloud::Inventory;
use remuda_model::fleet::Fleet;
use remuda_model::state::ClusterState;
use remuda_planner::intent::Intent;
use remuda_provider::{
    ConfigMaps, ConnectError, Connected, Objects, Provider, WorkloadCluster, specs_in_use,
};
use remuda_tinkerbell::{NODE, Tinkerbell, hardware};

use super::{ClusterAccess, describe};
use crate::exit::{Code, CommandError, Result};
use crate::providers::PROVIDERS;
use crate::source::Live;

impl WorkloadCluster for ClusterAccess {
    fn server(&self) -> &str {
        self.cluster.server()
    }

    fn objects(&self) -> Box<dyn Objects> {
        Box::new(self.cluster.objects())
    }

    fn config_maps(&self) -> Box<dyn ConfigMaps> {
        Box::new(self.cluster.clone())
    }

    fn management(&self) -> std::result::Result<(Box<dyn Objects>, Option<String>), ConnectError> {
        let connection = self
            .management_connection()
            .map_err(|failure| match failure.code {
                Code::Invalid => ConnectError::Usage(failure.message),
                _ => ConnectError::Fault(remuda_provider::Fault::Fatal(failure.message)),
            })?;
        Ok((
            Box::new(connection.objects()),
            self.management.as_ref().map(|_| describe(&connection)),
        ))
    }
}

impl From<ConnectError> for CommandError {
    fn from(error: ConnectError) -> CommandError {
        match error {
            ConnectError::Usage(message) => CommandError::invalid(message),
            ConnectError::Fault(fault) => fault.into(),
        }
    }
}

impl ClusterAccess {
    /// Cluster API's objects if the Fleet has those, and otherwise its providers' own backends.
    pub(super) fn connect_backend(&self, fleet: &Fleet, state: &ClusterState) -> Result<Connected> {
        let Some(api) = &fleet.cluster_api else {
            return Ok(PROVIDERS.connect(self, fleet, state)?);
        };
        let (objects, place) = Live::management(self)?;
        let has_servers =
            specs_in_use(fleet, state).any(|spec| PROVIDERS.traits(spec).takes_servers());
        let backend = CapiBackend::open(objects, fleet, api, state, scaling_groups(fleet, state))?
            .counting(has_servers.then(|| self.server_reader(fleet)))
            .with_dns(dns_address(&self.cluster.objects()));
        let description = format!("Cluster {}/{} in {place}", api.namespace, api.cluster);
        Ok(Connected {
            backend: Box::new(backend),
            description,
            version: None,
        })
    }

    /// For a Fleet whose servers Cluster API takes.
    fn server_reader(&self, fleet: &Fleet) -> ReadServers {
        let cluster = self.cluster.objects();
        let fleet = fleet.name.clone();
        Box::new(move |management| hardware::read(management, &cluster.list(NODE, "")?, &fleet))
    }

    pub(super) fn list_servers(
        &self,
        fleet: &Fleet,
        state: &ClusterState,
    ) -> Result<Arc<Inventory>> {
        if fleet.cluster_api.is_none() {
            return Ok(Tinkerbell.connect(self, fleet, state)?.backend.list(&[])?);
        }
        let servers = self.server_reader(fleet)(Live::management(self)?.0.as_ref())?;
        Ok(Arc::new(Inventory {
            servers: Some(servers),
            ..Inventory::default()
        }))
    }

    /// Where another controller picks the servers, that one needs the rights instead.
    pub(super) fn check_providers_rights(&self, intent: &Intent) -> Result<()> {
        let launches = intent.goals.iter().flat_map(|goal| &goal.launches);
        let direct = launches.filter(|launch| !launch.abilities.picks_servers);
        for provider in PROVIDERS.used_by(
            &Fleet::default(),
            direct.map(|launch| &launch.generation.spec),
        ) {
            let rights = provider.rights(&intent.fleet);
            self.cluster.require_rights(&rights.in_cluster)?;
            if !rights.in_management.is_empty() {
                self.management_connection()?
                    .require_rights(&rights.in_management)?;
            }
        }
        Ok(())
    }
}

/// The way to the groups under a Fleet's MachinePools.
#[cfg(feature = "aws")]
pub(super) fn scaling_groups(fleet: &Fleet, state: &ClusterState) -> ConnectScalingGroups {
    Box::new(remuda_aws_backend::scaling_groups(fleet, state))
}

#[cfg(not(feature = "aws"))]
pub(super) fn scaling_groups(_: &Fleet, _: &ClusterState) -> ConnectScalingGroups {
    Box::new(|| {
        Err(remuda_provider::Fault::Fatal(
            remuda_aws::Aws::NO_BACKEND.to_owned(),
        ))
    })
}
