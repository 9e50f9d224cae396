//! A provider's half that reaches the machines.

use std::sync::Arc;
use std::time::Duration;

use remuda_model::adoption::{Candidate, Predecessor};
use remuda_model::cloud::{CloudStep, Inventory, Launch, LookUp, WorkingNode};
use remuda_model::fleet::MachineSpec;
use remuda_model::ids::{MachineId, PoolName};
use remuda_model::prerequisite::{Demand, Prerequisite};
use remuda_model::record::{PoolRecord, Record};
use remuda_model::state::ClusterState;

use crate::{Fault, Fence};

/// Launches, lists and removes one Fleet's machines. It decides nothing.
pub trait Backend {
    /// Names the nodes that new ones should be like, for the look-ups and checks that follow.
    fn model_on(&mut self, _nodes: &[WorkingNode]) {}

    /// Finds what a new generation of this spec would pin, and what its nodes would look like.
    /// `zones` is empty if the pool names none. Changes nothing.
    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault>;

    /// Reads the Fleet's own groups and machines, and the machines in `foreign` with their groups.
    /// It is whole or an error, and shows every write that succeeded here.
    fn list(&mut self, foreign: &[MachineId]) -> Result<Arc<Inventory>, Fault>;

    /// Takes one step.
    fn perform(&mut self, step: &CloudStep) -> Result<(), Fault>;

    /// From now on, it sends no write once this fence has closed.
    fn guard(&mut self, _fence: Fence) {}

    /// Tries again the launches that a [`CloudStep::Grow`] still owes, where no group does that by itself.
    /// It is called while a run waits for a launch, and keeps its own pace.
    fn relaunch(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// How long a listing stays good. `None` if listing is free, shows every foreign machine unasked,
    /// and the cluster's wait ends on every change.
    fn poll_interval(&self) -> Option<Duration>;

    /// The cluster's groups that no Fleet owns: all of them, or the one with this name. Changes nothing.
    fn candidates(&mut self, _name: Option<&str>) -> Result<Vec<Candidate>, Fault> {
        Ok(Vec::new())
    }

    /// Checks what the pools need beyond their own groups, such as quotas and access. Changes nothing.
    /// There is a demand for every pool, in the order in which they roll, also for one that does not change.
    fn preflight(&mut self, _demands: &[Demand]) -> Result<Vec<Prerequisite>, Fault> {
        Ok(Vec::new())
    }

    /// What these groups of a pool have that no field of a pool says, such as user data, as phrases. Changes nothing.
    fn unstated(
        &mut self,
        _pool: &PoolName,
        _groups: &[Predecessor],
    ) -> Result<Vec<String>, Fault> {
        Ok(Vec::new())
    }

    /// Fixes all that [`Backend::preflight`] offers to, and returns what it did, as phrases. It is safe to repeat.
    /// It comes before a run's first step, and again whenever a group has been created or deleted.
    fn ensure_prerequisites(&mut self, _launches: &[Arc<Launch>]) -> Result<Vec<String>, Fault> {
        Ok(Vec::new())
    }

    /// Shows it the record, before each listing and each step of a run that holds the Lease.
    fn follow(&mut self, _record: &Record) {}

    /// Hands a pool's groups back, and removes no machine. It is safe to repeat.
    /// Returns what it could not put as it was, as sentences.
    fn release(&mut self, pool: &PoolName, _entry: &PoolRecord) -> Result<Vec<String>, Fault> {
        Err(Fault::Fatal(format!(
            "the backend of pool {pool} has no groups to hand back"
        )))
    }

    /// Ends a run, and so the hold on the Lease. One that is done may write a last time.
    fn conclude(&mut self, _is_done: bool) {}
}

/// What a backend marks its machines with, so that a Fleet of the same name in another cluster is left alone.
pub fn cluster_uid(state: &ClusterState) -> Result<String, Fault> {
    let unknown =
        || Fault::Fatal("cannot tell which cluster this is; grant `list` on namespaces".to_owned());
    state.cluster_uid().map(str::to_owned).ok_or_else(unknown)
}
