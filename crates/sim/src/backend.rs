//! The simulated cloud as a backend.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use remuda_model::adoption::Candidate;
use remuda_model::cloud::{CloudStep, Inventory, LookUp};
use remuda_model::fleet::{Fleet, MachineSpec};
use remuda_model::ids::MachineId;
use remuda_model::ids::PoolName;
#[cfg(feature = "testing")]
use remuda_model::prerequisite::{Demand, Prerequisite};
use remuda_model::record::PoolRecord;
use remuda_model::roll::ROLL;
use remuda_model::state::ClusterState;
use remuda_provider::{Backend, Evidence, Fault, Registry};

use crate::cloud::Cloud;

/// Stands in for every backend. Each provider estimates its own look-ups.
#[derive(Clone)]
pub struct SimBackend {
    /// What its preflight finds.
    #[cfg(feature = "testing")]
    pub unmet: Vec<Prerequisite>,
    providers: &'static Registry,
    cloud: Rc<RefCell<Cloud>>,
    evidence: Rc<Evidence>,
}

impl SimBackend {
    pub(crate) fn new(
        providers: &'static Registry,
        cloud: Rc<RefCell<Cloud>>,
        fleet: Option<&Fleet>,
        state: &ClusterState,
    ) -> SimBackend {
        let evidence = Rc::new(
            fleet
                .map(|fleet| Evidence::of(fleet, state))
                .unwrap_or_default(),
        );
        SimBackend {
            #[cfg(feature = "testing")]
            unmet: Vec::new(),
            providers,
            cloud,
            evidence,
        }
    }

    pub(crate) fn with_cloud(&self, cloud: Rc<RefCell<Cloud>>) -> SimBackend {
        SimBackend {
            cloud,
            ..self.clone()
        }
    }
}

impl Backend for SimBackend {
    #[cfg(feature = "testing")]
    fn preflight(&mut self, _: &[Demand]) -> Result<Vec<Prerequisite>, Fault> {
        Ok(self.unmet.clone())
    }

    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault> {
        let unknown = || Fault::Fatal(format!("this build has no backend {}", spec.backend));
        Ok(self
            .providers
            .named(&spec.backend)
            .ok_or_else(unknown)?
            .estimate(spec, zones, &self.evidence))
    }

    fn list(&mut self, _foreign: &[MachineId]) -> Result<Arc<Inventory>, Fault> {
        Ok(Arc::clone(&self.cloud.borrow().inventory))
    }

    fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        self.cloud.borrow_mut().perform(step)
    }

    fn release(&mut self, pool: &PoolName, _: &PoolRecord) -> Result<Vec<String>, Fault> {
        let cloud = &mut *self.cloud.borrow_mut();
        // A roll's own groups stand for their owner's, which the next run of a saved copy reads anew.
        for group in Arc::make_mut(&mut cloud.inventory)
            .groups
            .iter_mut()
            .filter(|_| cloud.fleet != ROLL)
        {
            group.owned.take_if(|owned| owned.pool == *pool);
        }
        Ok(Vec::new())
    }

    fn candidates(&mut self, name: Option<&str>) -> Result<Vec<Candidate>, Fault> {
        let all = &self.cloud.borrow().candidates;
        Ok(all
            .iter()
            .filter(|candidate| name.is_none_or(|name| candidate.name == name))
            .cloned()
            .collect())
    }

    fn poll_interval(&self) -> Option<Duration> {
        None
    }
}
