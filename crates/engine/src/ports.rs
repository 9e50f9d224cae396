//! What the engine acts through and reports to. The simulator implements both a cluster and a backend.

use std::time::Duration;

use remuda_model::cloud::Inventory;
use remuda_model::event::{Event, Progress};
use remuda_model::record::Record;
use remuda_model::state::ClusterState;
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_model::timings::Timings;

use crate::{Fault, Fence};

/// What to read from the source, past the watches.
#[derive(Debug, Clone, Copy)]
pub enum Reread<'a> {
    /// These nodes, and the pods on them.
    Nodes(&'a [String]),
    /// Every node that has joined.
    NewNodes,
}

/// A Kubernetes cluster, and its clock.
pub trait Cluster {
    /// The time, real or simulated.
    fn now(&self) -> Time;

    /// Takes in what has changed. An error means that [`Cluster::state`] cannot be trusted for now.
    fn refresh(&mut self) -> Result<(), Fault>;

    /// The cluster as of the last refresh. It shows every write that succeeded here, however far watches lag.
    fn state(&self) -> &ClusterState;

    /// Brings part of [`Cluster::state`] up to date. A cluster whose state never lags has nothing to do.
    fn reread(&mut self, _what: Reread<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// An object's recent Warning events, newest first, each as `Reason: message`. A Deployment's include the failures
    /// of its ReplicaSets. They only explain, so there are none where they cannot be read.
    fn warning_events(&mut self, _namespace: &str, _kind: &str, _name: &str) -> Vec<String> {
        Vec::new()
    }

    /// Tells whether this process still holds the Lease.
    fn fence(&self) -> Fence {
        Fence::default()
    }

    /// Takes independent steps, perhaps at once, and answers for each in order.
    /// A step whose object is already gone has succeeded.
    fn perform(&mut self, steps: &[ClusterStep]) -> Vec<Result<(), Fault>>;

    /// Stores a Fleet's record. Is a conflict if the stored one is no longer the one in [`Cluster::state`].
    fn save(&mut self, record: &Record) -> Result<(), Fault>;

    /// Stores what a run has measured, if it may. Only estimates depend on that, so a failure is of no account.
    fn save_timings(&mut self, _timings: &Timings) {}

    /// Returns when something may have changed, and by `until` at the latest. It may return early.
    fn wait(&mut self, until: Time);
}

/// Whoever follows a run.
pub trait EventSink {
    /// Something happened, this long after the run began.
    fn event(&mut self, elapsed: Duration, event: &Event);

    /// What the next decision about a Fleet's machines rests on.
    fn observed(&mut self, _state: &ClusterState, _inventory: &Inventory, _now: Time) {}

    /// How far the run has come.
    fn progress(&mut self, _progress: &Progress) {}

    /// Whether the run should undo its temporary changes and stop.
    fn wants_stop(&self) -> bool {
        false
    }

    /// Whether another process is sure to go on where this one stops, so that its cordons should stay.
    fn hands_over(&self) -> bool {
        false
    }
}
