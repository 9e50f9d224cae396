//! What the engine acts through and reports to. The simulator implements both a cluster and a backend.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use remuda_model::adoption::{Candidate, Predecessor};
use remuda_model::cloud::{CloudStep, Inventory, Launch, LookUp, WorkingNode};
use remuda_model::event::{Event, Progress};
use remuda_model::fleet::MachineSpec;
use remuda_model::prerequisite::{Demand, Prerequisite};
use remuda_model::record::Record;
use remuda_model::state::ClusterState;
use remuda_model::step::ClusterStep;
use remuda_model::time::{Time, spell};

use crate::Fence;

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

    // The rest are what a run itself concludes. No cluster or backend returns them.
    /// A look at the source has overturned a decision about this node.
    #[error("node {0} has just changed")]
    NodeChanged(String),
    /// This machine was about to be removed for having no node.
    #[error("machine {0} has just joined")]
    MachineJoined(String),
    /// A step succeeded, and was then decided again.
    #[error("a change was accepted, but does not show")]
    NoEffect,
    #[error("nodes keep being edited to no end; is something undoing the edits?")]
    EditLoop,
    /// The Fleet's record is damaged, or a newer release's.
    #[error("{0}")]
    UnreadableRecord(String),
    /// The Fleet's record has been replaced with an older one.
    #[error("{0}")]
    RecordWentBack(String),
    /// Faults that may pass have not.
    #[error("gave up after {}: {last}", spell(*after))]
    GaveUp { after: Duration, last: Box<Fault> },
    /// A run stopped short and could not clean up. It holds why it failed, or else why the clean-up did.
    #[error("{0}; some nodes may still be cordoned until the next run")]
    NotCleanedUp(Box<Fault>),
}

impl Fault {
    /// Whether a new look may be all that is needed.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Fault::Conflict(_) | Fault::NodeChanged(_) | Fault::MachineJoined(_) | Fault::NoEffect)
    }

    /// Whether trying again cannot help.
    pub fn is_final(&self) -> bool {
        !self.is_conflict() && !matches!(self, Fault::Refused(_) | Fault::Transient(_))
    }

    /// The fault that this one comes down to.
    pub fn root_cause(&self) -> &Fault {
        match self {
            Fault::GaveUp { last: cause, .. } | Fault::NotCleanedUp(cause) => cause.root_cause(),
            _ => self,
        }
    }
}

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

    /// Returns when something may have changed, and by `until` at the latest. It may return early.
    fn wait(&mut self, until: Time);
}

/// Launches, lists and removes one Fleet's machines. It decides nothing.
pub trait Backend {
    /// Names the nodes that new ones should be like, for the look-ups and checks that follow.
    fn model_on(&mut self, _nodes: &[WorkingNode]) {}

    /// Finds what a new generation of this spec would pin, and what its nodes would look like.
    /// `zones` is empty if the pool names none. Changes nothing.
    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault>;

    /// Reads the Fleet's own groups and machines, and the machines in `foreign` with their groups.
    /// It is whole or an error, and shows every write that succeeded here.
    fn list(&mut self, foreign: &[String]) -> Result<Arc<Inventory>, Fault>;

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
    /// and [`Cluster::wait`] ends on every change.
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
    fn unstated(&mut self, _pool: &str, _groups: &[Predecessor]) -> Result<Vec<String>, Fault> {
        Ok(Vec::new())
    }

    /// Mends all that [`Backend::preflight`] offers to, and returns what it did, as phrases. It is safe to repeat.
    /// It comes before a run's first step, and again whenever a group has been created or deleted.
    fn mend(&mut self, _launches: &[Arc<Launch>]) -> Result<Vec<String>, Fault> {
        Ok(Vec::new())
    }

    /// Ends a run, and so the hold on the Lease. One that is done may write a last time.
    fn conclude(&mut self, _is_done: bool) {}
}

/// A ConfigMap's data, and the version that it was read at.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ConfigMap {
    pub data: BTreeMap<String, String>,
    /// `None` if it does not exist.
    pub version: Option<String>,
}

/// The cluster's ConfigMaps, for a backend whose machines depend on one.
pub trait ConfigMaps {
    /// One that does not exist reads as empty.
    fn get(&self, namespace: &str, name: &str) -> Result<ConfigMap, Fault>;

    /// Creates it, or replaces its data alone. Is a conflict if it is no longer at `map.version`.
    fn put(&self, namespace: &str, name: &str, map: &ConfigMap) -> Result<(), Fault>;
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
