//! What the engine acts through and reports to. The simulator implements both a cluster and a backend.

use std::sync::Arc;
use std::time::Duration;

use remuda_core::cloud::{CloudStep, Inventory, LookUp};
use remuda_core::event::{Event, Headway};
use remuda_core::fleet::MachineSpec;
use remuda_core::record::Record;
use remuda_core::state::ClusterState;
use remuda_core::step::ClusterStep;
use remuda_core::time::Time;

/// Why a call did not work. The text is one short sentence for the user, and holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Things are no longer as the step expected. Look again and decide again.
    #[error("{0}")]
    Conflict(String),
    /// A budget or an admission webhook said no to an eviction. It may say yes later.
    #[error("{0}")]
    Refused(String),
    /// It may pass by itself, and a write may or may not have taken effect.
    #[error("{0}")]
    Transient(String),
    /// Trying again cannot help.
    #[error("{0}")]
    Fatal(String),
    /// Another writer may hold the Lease now. Nothing more may be written, not even to clean up.
    #[error("{0}")]
    LeaseLost(String),
}

/// A Kubernetes cluster, and its clock.
pub trait Cluster {
    /// The time, real or simulated.
    fn now(&self) -> Time;

    /// Takes in what has changed. An error means that [`Cluster::state`] cannot be trusted for now.
    fn refresh(&mut self) -> Result<(), Fault>;

    /// The cluster as of the last refresh. It shows every write that succeeded here, however far watches lag.
    fn state(&self) -> &ClusterState;

    /// Takes independent steps, perhaps at once, and answers for each in order.
    /// A step whose object is already gone has succeeded.
    fn perform(&mut self, steps: &[ClusterStep]) -> Vec<Result<(), Fault>>;

    /// Stores a Fleet's record. Is a conflict if the stored one is no longer the one in [`Cluster::state`].
    fn save(&mut self, record: &Record) -> Result<(), Fault>;

    /// Returns when something may have changed, and by `until` at the latest. It may return early.
    fn wait(&mut self, until: Time);
}

/// Launches, lists and removes one Fleet's machines. It decides nothing.
pub trait Backend {
    /// Finds what a new generation of this spec would pin, and what its nodes would look like.
    /// `zones` is empty if the pool names none. Changes nothing.
    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault>;

    /// Reads the Fleet's own groups and machines, and the machines in `foreign` with their groups.
    /// It is whole or an error, and shows every write that succeeded here.
    fn list(&mut self, foreign: &[String]) -> Result<Arc<Inventory>, Fault>;

    /// Takes one step.
    fn perform(&mut self, step: &CloudStep) -> Result<(), Fault>;

    /// How long a listing stays good. `None` if listing is free, shows every foreign machine unasked,
    /// and [`Cluster::wait`] ends on every change.
    fn poll_interval(&self) -> Option<Duration>;
}

/// Whoever follows a run.
pub trait Audience {
    /// Something happened, this long after the run began.
    fn event(&mut self, elapsed: Duration, event: &Event);

    /// How far the run has come.
    fn headway(&mut self, _headway: &Headway) {}

    /// Whether the run should undo its temporary changes and stop.
    fn wants_stop(&self) -> bool {
        false
    }
}
