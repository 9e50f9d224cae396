//! Two backends as one, for a Fleet that has both servers and cloud machines.

use std::sync::Arc;
use std::time::Duration;

use remuda_model::adoption::{Candidate, Predecessor};
use remuda_model::cloud::{CloudStep, Inventory, Launch, LookUp, WorkingNode};
use remuda_model::fleet::MachineSpec;
use remuda_model::prerequisite::{Demand, Prerequisite};

use crate::{Backend, Fault, Fence};

/// Sends each call to the backend that it concerns.
pub struct Beside {
    servers: Box<dyn Backend>,
    cloud: Box<dyn Backend>,
    /// The last listing of `servers`.
    seen: Arc<Inventory>,
}

impl Beside {
    /// `servers` gets the specs that take servers, and `cloud` the rest.
    pub fn new(servers: Box<dyn Backend>, cloud: Box<dyn Backend>) -> Beside {
        Beside { servers, cloud, seen: Arc::default() }
    }

    fn side(&mut self, takes_servers: bool) -> &mut dyn Backend {
        if takes_servers { self.servers.as_mut() } else { self.cloud.as_mut() }
    }

    fn is_server(&self, machine: &str) -> bool {
        self.seen.server(machine).is_some()
    }
}

impl Backend for Beside {
    fn model_on(&mut self, nodes: &[WorkingNode]) {
        self.cloud.model_on(nodes);
    }

    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault> {
        self.side(spec.takes_servers()).look_up(spec, zones)
    }

    fn list(&mut self, foreign: &[String]) -> Result<Arc<Inventory>, Fault> {
        self.seen = self.servers.list(foreign)?;
        let others = Vec::from_iter(foreign.iter().filter(|it| !self.is_server(it)).cloned());
        let (mut all, cloud) = (Inventory::clone(&self.seen), self.cloud.list(&others)?);
        all.groups.extend_from_slice(&cloud.groups);
        all.machines.extend_from_slice(&cloud.machines);
        Ok(Arc::new(all))
    }

    fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        let takes_servers = match step {
            CloudStep::Grow { launch, .. }
            | CloudStep::Configure { launch, .. }
            | CloudStep::Adopt { launch, .. }
            | CloudStep::Delegate { launch, .. } => launch.generation.spec.takes_servers(),
            CloudStep::Bound { group, .. }
            | CloudStep::CancelLaunches { group, .. }
            | CloudStep::DeleteGroup { group } => self.seen.groups.iter().any(|it| it.id == *group),
            CloudStep::Remove { machine, .. } => self.is_server(machine),
            CloudStep::Tend => true,
            CloudStep::Targets(_) => false,
            CloudStep::Tidy { .. } => return self.servers.perform(step).and_then(|()| self.cloud.perform(step)),
        };
        self.side(takes_servers).perform(step)
    }

    fn guard(&mut self, fence: Fence) {
        self.servers.guard(fence.clone());
        self.cloud.guard(fence);
    }

    fn relaunch(&mut self) -> Result<(), Fault> {
        self.servers.relaunch().and_then(|()| self.cloud.relaunch())
    }

    fn poll_interval(&self) -> Option<Duration> {
        self.servers.poll_interval().max(self.cloud.poll_interval())
    }

    fn candidates(&mut self, name: Option<&str>) -> Result<Vec<Candidate>, Fault> {
        self.cloud.candidates(name)
    }

    fn preflight(&mut self, demands: &[Demand]) -> Result<Vec<Prerequisite>, Fault> {
        let (ours, others): (Vec<_>, Vec<_>) =
            demands.iter().cloned().partition(|it| it.launch.generation.spec.takes_servers());
        Ok([self.servers.preflight(&ours)?, self.cloud.preflight(&others)?].concat())
    }

    fn unstated(&mut self, pool: &str, groups: &[Predecessor]) -> Result<Vec<String>, Fault> {
        self.cloud.unstated(pool, groups)
    }

    fn mend(&mut self, launches: &[Arc<Launch>]) -> Result<Vec<String>, Fault> {
        let (ours, others): (Vec<_>, Vec<_>) =
            launches.iter().cloned().partition(|it| it.generation.spec.takes_servers());
        Ok([self.servers.mend(&ours)?, self.cloud.mend(&others)?].concat())
    }

    fn conclude(&mut self, is_done: bool) {
        self.servers.conclude(is_done);
        self.cloud.conclude(is_done);
    }
}
