//! A real cluster under `serve`.

use std::sync::Arc;

use remuda_engine::{Backend, Cluster, Fault, FleetResources, catch_up_within};
use remuda_k8s::LiveCluster;
use remuda_k8s::rights::LEADER_LEASE;
use remuda_model::cloud::Inventory;
use remuda_model::fleet::Fleet;
use remuda_model::record::{Record, config_map_name};
use remuda_model::time::Time;
use remuda_operator::autoscaler::{Records, Refusal};
use remuda_operator::reconciler::{FleetSite, LOOK_EVERY};
use remuda_operator::{SharedState, note, run_for_leader};
use remuda_planner::decide::Task;
use remuda_planner::intent::Intent;
use remuda_planner::plan::refuse_newer_kubelets;
use remuda_sim::{Cloud, Simulation};

use super::ClusterAccess;
use crate::providers::PROVIDERS;
use crate::source::{Live, Unattended};

#[derive(Clone)]
pub(super) struct ServedCluster {
    pub site: ClusterAccess,
    pub shared: Arc<SharedState>,
}

impl Records for ServedCluster {
    fn now(&self) -> Time {
        self.site.cluster.now()
    }

    fn edit(
        &self,
        fleet: &str,
        change: &mut dyn FnMut(Option<Record>) -> Result<Record, Refusal>,
    ) -> Result<(), Refusal> {
        self.site.cluster.edit_record(fleet, change).map(drop)
    }
}

impl Unattended for ServedCluster {
    fn site(&self) -> Result<Box<dyn FleetSite>, Fault> {
        let cluster = self.site.cluster.watch()?;
        cluster.notes().iter().for_each(note);
        Ok(Box::new(WatchedSite {
            served: self.clone(),
            cluster,
            backend: None,
        }))
    }

    fn fleets(&self) -> Box<dyn FleetResources> {
        Box::new(self.site.cluster.fleets())
    }

    fn stand_for_leader(&self) {
        run_for_leader(&self.shared, |goes_on| {
            self.site.cluster.lease(LEADER_LEASE, |_, _| goes_on())
        });
    }
}

/// One Fleet's watch and backend.
struct WatchedSite {
    served: ServedCluster,
    cluster: LiveCluster,
    backend: Option<Box<dyn Backend>>,
}

impl FleetSite for WatchedSite {
    fn cluster(&mut self) -> &mut dyn Cluster {
        &mut self.cluster
    }

    fn open(&mut self, fleet: &Fleet) -> Result<Option<String>, Fault> {
        let site = &mut self.served.site;
        site.cluster.refresh_version()?;
        let provider = site.provider(fleet, self.cluster.state())?;
        refuse_newer_kubelets(fleet, &provider.version, false).map_err(Fault::Fatal)?;
        self.backend = Some(provider.backend);
        Ok(Some(provider.version))
    }

    fn parts(&mut self) -> Result<(&mut dyn Cluster, &mut dyn Backend), Fault> {
        let backend = self
            .backend
            .as_deref_mut()
            .ok_or_else(|| Fault::Transient("no backend is open".to_owned()))?;
        Ok((&mut self.cluster, backend))
    }

    fn simulation(&mut self, fleet: &Fleet, inventory: &Inventory) -> Simulation {
        let cloud = Cloud::copy_of(&fleet.name, inventory);
        Simulation::new(
            &PROVIDERS,
            self.cluster.state().clone(),
            cloud,
            self.cluster.now(),
            Some(fleet),
        )
    }

    fn secret(&mut self, namespace: &str, name: &str, key: &str) -> Result<Option<String>, Fault> {
        remuda_calls::read_secret(&self.served.site.cluster.objects(), namespace, name, key)
    }

    fn writer(&mut self, fleet: &str) -> Option<String> {
        // Taking the Lease is what decides, and what reports a failure.
        self.served
            .site
            .cluster
            .lease_holder(&config_map_name(fleet))
            .ok()
            .flatten()
    }
}

impl remuda_engine::Site for WatchedSite {
    fn take_lease(
        &mut self,
        intent: &Intent,
    ) -> Result<(&mut dyn Cluster, &mut dyn Backend), Fault> {
        let ServedCluster { site, shared } = &self.served;
        let name = site.check_rights(&Task::Apply(intent.clone()))?;
        self.cluster
            .guard(site.cluster.lease(&name, |_, _| !shared.is_stopping())?);
        catch_up_within(&mut self.cluster, LOOK_EVERY)?;
        self.parts()
    }

    fn release_lease(&mut self) {
        self.cluster.unguard();
    }
}
