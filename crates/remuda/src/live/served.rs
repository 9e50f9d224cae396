//! A real cluster under `serve`.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use remuda_engine::{Backend, Cluster, Fault, FleetResources, catch_up_within};
use remuda_k8s::LiveCluster;
use remuda_k8s::rights::LEADER_LEASE;
use remuda_model::cloud::Inventory;
use remuda_model::fleet::Fleet;
use remuda_model::record::{Record, config_map_name};
use remuda_model::time::Time;
use remuda_operator::autoscaler::{Records, Refusal};
use remuda_operator::reconciler::{FleetSite, LOOK_EVERY};
use remuda_operator::{SharedState, note};
use remuda_planner::decide::Task;
use remuda_planner::intent::Intent;
use remuda_sim::{Cloud, Simulation};

use super::Site;
use crate::commands::stage::refuse_newer_kubelets;
use crate::providers::PROVIDERS;
use crate::source::{Live, Unattended};

const TICK: Duration = Duration::from_millis(200);
/// How many ticks pass between two attempts to lead.
const STAND_EVERY: u32 = 5;

#[derive(Clone)]
pub(super) struct Served {
    pub site: Site,
    pub shared: Arc<SharedState>,
}

impl Records for Served {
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

impl Unattended for Served {
    fn site(&self) -> Result<Box<dyn FleetSite>, Fault> {
        let cluster = self.site.cluster.watch()?;
        cluster.notes().iter().for_each(note);
        Ok(Box::new(WatchedSite { served: self.clone(), cluster, backend: None }))
    }

    fn fleets(&self) -> Box<dyn FleetResources> {
        Box::new(self.site.cluster.fleets())
    }

    fn stand_for_leader(&self) {
        let shared = &self.shared;
        let mut last_fault = None;
        while !shared.is_stopping() {
            let mut has_a_holder = false;
            let lease = self.site.cluster.lease(LEADER_LEASE, |_, _| {
                has_a_holder = true;
                !shared.is_stopping()
            });
            match lease {
                Ok(lease) => {
                    note(format!("Leading, as {}", lease.holder()));
                    while !shared.is_stopping() {
                        match lease.check() {
                            Err(fault @ Fault::LeaseLost(_)) => {
                                note(format!("No longer leading: {fault}"));
                                break;
                            }
                            held => shared.set_leading(held.is_ok()),
                        }
                        sleep(TICK);
                    }
                    shared.set_leading(false);
                }
                Err(_) if has_a_holder => {}
                Err(fault) if last_fault.as_ref() == Some(&fault) => {}
                Err(fault) => note(format!("Cannot lead: {}", last_fault.insert(fault))),
            }
            (0..STAND_EVERY).take_while(|_| !shared.is_stopping()).for_each(|_| sleep(TICK));
        }
    }
}

/// One Fleet's watch and backend.
struct WatchedSite {
    served: Served,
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
        refuse_newer_kubelets(fleet, &provider.version)?;
        self.backend = Some(provider.backend);
        Ok(Some(provider.version))
    }

    fn parts(&mut self) -> Result<(&mut dyn Cluster, &mut dyn Backend), Fault> {
        let backend = self.backend.as_deref_mut().ok_or_else(|| Fault::Transient("no backend is open".to_owned()))?;
        Ok((&mut self.cluster, backend))
    }

    fn simulation(&mut self, fleet: &Fleet, inventory: &Inventory) -> Simulation {
        let cloud = Cloud::copy_of(&fleet.name, inventory);
        Simulation::new(&PROVIDERS, self.cluster.state().clone(), cloud, self.cluster.now(), Some(fleet))
    }

    fn writer(&mut self, fleet: &str) -> Option<String> {
        // Taking the Lease is what decides, and what reports a failure.
        self.served.site.cluster.lease_holder(&config_map_name(fleet)).ok().flatten()
    }
}

impl remuda_engine::Site for WatchedSite {
    fn take_lease(&mut self, intent: &Intent) -> Result<(&mut dyn Cluster, &mut dyn Backend), Fault> {
        let Served { site, shared } = &self.served;
        let name = site.check_rights(&Task::Apply(intent.clone()))?;
        self.cluster.guard(site.cluster.lease(&name, |_, _| !shared.is_stopping())?);
        catch_up_within(&mut self.cluster, LOOK_EVERY)?;
        self.parts()
    }

    fn release_lease(&mut self) {
        self.cluster.unguard();
    }
}
