//! What the engine acts through and reports to. The simulator implements both a cluster and a backend.

use std::time::Duration;

use remuda_model::checks::{Call, Occasion};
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

    /// Tells the cluster of an event about one of its nodes, if it may. It does not wait for that.
    fn announce(&mut self, _event: &Event, _sentence: &str) {}

    /// When a node's kubelet last renewed its Lease, as any text that changes with that. `None` if it keeps none.
    fn heartbeat(&mut self, _node: &str) -> Option<String> {
        None
    }

    /// Who is acting on it, for the history.
    fn user(&self) -> String {
        String::new()
    }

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

    /// An event in words, if it is to be kept in the cluster.
    fn sentence(&self, _event: &Event) -> Option<String> {
        None
    }

    /// What the history is to say of the run. With none it is left out.
    fn description(&self) -> Option<Description> {
        None
    }

    /// Who makes the run's calls. With nobody, each passes at once.
    fn caller(&mut self) -> Option<&mut dyn Caller> {
        None
    }

    /// Whether the run should undo its temporary changes and stop.
    fn wants_stop(&self) -> bool {
        false
    }

    /// Whether another process is sure to go on where this one stops, so that its cordons should stay.
    fn hands_over(&self) -> bool {
        false
    }
}

/// A run, for people.
#[derive(Debug, Clone, Default)]
pub struct Description {
    /// Such as `drain 3 nodes`.
    pub what: String,
    pub nodes: u32,
    pub estimated_seconds: Option<u64>,
}

/// Runs gates, hooks and commands beside a run, which goes on watching the cluster meanwhile.
pub trait Caller {
    fn start(&mut self, call: &Call, now: Time);

    /// The calls that have ended since it was last asked. Why one has failed is a phrase that holds no secret.
    fn ended(&mut self, now: Time) -> Vec<(Occasion, Result<(), String>)>;

    /// When to ask again, while a call is running.
    fn next_look(&self, now: Time) -> Time {
        now + Duration::from_millis(50)
    }
}
