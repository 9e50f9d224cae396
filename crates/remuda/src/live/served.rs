//! A real cluster under `serve`.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use crate::providers::PROVIDERS;
use remuda_engine::{Backend, Cluster, Fault, FleetResources};
use remuda_k8s::LiveCluster;
use remuda_k8s::rights::LEADER_LEASE;
use remuda_model::cloud::Inventory;
use remuda_model::fleet::Fleet;
use remuda_model::record::{Record, config_map_name};
use remuda_model::time::Time;
use remuda_operator::autoscaler::{Records, Refusal};
use remuda_operator::{Hub, keeper};
use remuda_planner::decide::Task;
use remuda_planner::intent::Intent;
use remuda_sim::{Cloud, Simulation};

use super::Site;
use crate::commands::stage::refuse_newer_kubelets;
use crate::source::{Live, Unattended};

const TICK: Duration = Duration::from_millis(200);
/// How many ticks pass between two attempts to lead.
const STAND_EVERY: u32 = 5;

#[derive(Clone)]
pub(super) struct Served {
    pub site: Site,
    pub hub: Arc<Hub>,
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
    fn site(&self) -> Result<Box<dyn keeper::Site>, Fault> {
        let cluster = self.site.cluster.watch()?;
        cluster.notes().iter().for_each(|note| self.hub.note(note));
        Ok(Box::new(Kept { served: self.clone(), cluster, backend: None }))
    }

    fn fleets(&self) -> Box<dyn FleetResources> {
        Box::new(self.site.cluster.fleets())
    }

    fn stand_for_leader(&self) {
        let (hub, mut last_fault) = (&self.hub, None);
        while !hub.is_stopping() {
            let mut has_a_holder = false;
            let lease = self.site.cluster.lease(LEADER_LEASE, |_, _| {
                has_a_holder = true;
                !hub.is_stopping()
            });
            match lease {
                Ok(lease) => {
                    hub.note(format!("Leading, as {}", lease.holder()));
                    while !hub.is_stopping() {
                        match lease.check() {
                            Err(fault @ Fault::LeaseLost(_)) => {
                                hub.note(format!("No longer leading: {fault}"));
                                break;
                            }
                            held => hub.set_leading(held.is_ok()),
                        }
                        sleep(TICK);
                    }
                    hub.set_leading(false);
                }
                Err(_) if has_a_holder => {}
                Err(fault) if last_fault.as_ref() == Some(&fault) => {}
                Err(fault) => hub.note(format!("Cannot lead: {}", last_fault.insert(fault))),
            }
            (0..STAND_EVERY).take_while(|_| !hub.is_stopping()).for_each(|_| sleep(TICK));
        }
    }
}

/// One Fleet's watch and backend.
struct Kept {
    served: Served,
    cluster: LiveCluster,
    backend: Option<Box<dyn Backend>>,
}

impl keeper::Site for Kept {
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

    fn take_control(&mut self, intent: &Intent) -> Result<(), Fault> {
        let Served { site, hub } = &self.served;
        let name = site.check_rights(&Task::Apply(intent.clone()))?;
        self.cluster.guard(site.cluster.lease(&name, |_, _| !hub.is_stopping())?);
        Ok(())
    }

    fn give_up_control(&mut self) {
        self.cluster.unguard();
    }
}
