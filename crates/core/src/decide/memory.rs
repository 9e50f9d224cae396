//! What one run has seen of its own steps. Losing it only restarts the clocks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::interim::Mandate;
use super::{Decision, Wait};
use crate::cloud::CloudStep;
use crate::intent::Intent;
use crate::model::{NodeEdit, Stage};
use crate::state::{ClusterState, NodeId, WorkloadId};
use crate::step::ClusterStep;
use crate::time::Time;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

/// The clocks and tallies of one run.
#[derive(Debug, Clone, Default)]
pub struct Memory {
    /// When the run began, or was last resumed.
    pub(super) started: Time,
    pub(super) last_progress: Time,
    pub(super) last_launch: Time,
    last_configuration: Time,
    /// The groups whose own update this run started.
    pub(super) delegated: BTreeSet<String>,
    pub(super) paused_since: Option<Time>,
    /// By pod UID.
    pub(super) refusals: FxHashMap<String, Refusal>,
    pub(super) returns: BTreeMap<(NodeId, WorkloadId), BTreeSet<String>>,
    /// How many healthy pods each workload had before it lost one.
    pub(super) moved: FxHashMap<WorkloadId, u32>,
    pub(super) tidied: BTreeSet<String>,
    /// The machines that this run terminated before they had a node.
    pub(super) unjoined: BTreeSet<String>,
    /// The pools whose canary has failed in this run.
    pub(super) failed: BTreeSet<String>,
    /// Since when each launch or termination has been waited for. Others than remuda start them too.
    waiting_since: FxHashMap<String, Time>,
    now: Time,
    patient: bool,
    mandate: Option<Mandate>,
}

/// An eviction that the API server turned down.
#[derive(Debug, Clone)]
pub(super) struct Refusal {
    pub message: String,
    pub retry_at: Time,
    pause: Duration,
}

impl Memory {
    /// The memory of a run that begins now.
    pub fn new(now: Time) -> Memory {
        Memory { started: now, last_progress: now, last_launch: now, now, ..Memory::default() }
    }

    /// When the run began, or was last resumed.
    pub fn started(&self) -> Time {
        self.started
    }

    /// When something last moved.
    pub fn last_progress(&self) -> Time {
        self.last_progress
    }

    /// Notes the time and the pause flag before a decision. Returns whether the flag has changed.
    pub fn tick(&mut self, now: Time, paused: bool) -> bool {
        if self.patient {
            self.last_progress = now;
        }
        let changed = paused != self.paused_since.is_some();
        if changed && paused {
            self.paused_since = Some(now);
        } else if changed {
            let (moved, failed) = (std::mem::take(&mut self.moved), std::mem::take(&mut self.failed));
            *self = Memory { moved, failed, ..Memory::new(now) };
        }
        self.now = now;
        changed
    }

    /// Since when a machine's termination, or a launch in `POOL/ZONE`, has been waited for.
    pub(super) fn waiting_since(&self, what: &str) -> Time {
        self.waiting_since.get(what).copied().unwrap_or(self.now)
    }

    /// Whether a decision at this time would survey the pools, and so needs their machines.
    pub fn needs_survey(&self, intent: &Intent, state: &ClusterState, now: Time) -> bool {
        self.mandate_for(intent, state, now).is_none()
    }

    /// Makes the next decision survey the pools.
    pub fn doubt(&mut self) {
        self.mandate = None;
    }

    /// The last survey's mandate, unless it has run out or someone has changed the record.
    pub(super) fn mandate_for(&self, intent: &Intent, state: &ClusterState, now: Time) -> Option<&Mandate> {
        self.mandate.as_ref().filter(|it| now < it.until && state.records.get(&intent.fleet) == Some(&it.record))
    }

    /// Notes a decision.
    pub fn decided(&mut self, decision: &mut Decision) {
        if !decision.is_interim {
            self.mandate = decision.mandate.take();
            self.patient = decision.patient;
            self.failed.extend(decision.failed.drain(..));
            self.unjoined.extend(decision.unjoined.drain(..));
            let awaited = decision.waits.iter().filter_map(|wait| match wait {
                Wait::Launch { pool, zone, .. } => Some(format!("{pool}/{zone}")),
                Wait::Termination { machine, .. } => Some(machine.clone()),
                _ => None,
            });
            self.waiting_since = awaited.map(|it| (it.clone(), self.waiting_since(&it))).collect();
        }
        for (workload, healthy) in decision.moved.drain(..) {
            let before = self.moved.entry(workload).or_default();
            *before = healthy.max(*before);
        }
        for (node, workload, uid) in decision.returned.drain(..) {
            self.returns.entry((node, workload)).or_default().insert(uid);
        }
    }

    /// Notes a cluster step that worked.
    pub fn performed(&mut self, step: &ClusterStep, now: Time) {
        // A cordon may be lifted and set again without end, so that is no progress.
        let idle = |edit: &NodeEdit| matches!(edit, NodeEdit::Enter { stage: Stage::Waiting | Stage::Reopened, .. });
        match step {
            ClusterStep::EditNode { edits, .. } if edits.iter().all(idle) => return,
            ClusterStep::Evict(eviction) if !self.refusals.is_empty() => _ = self.refusals.remove(&eviction.uid),
            _ => {}
        }
        self.last_progress = now;
    }

    /// Notes a backend step that worked.
    pub fn performed_in_cloud(&mut self, step: &CloudStep, now: Time) {
        match step {
            CloudStep::Grow { .. } => (self.last_launch, self.last_progress) = (now, now),
            CloudStep::Remove { .. } => (self.last_configuration, self.last_progress) = (now, now),
            CloudStep::Tidy { pool, .. } => _ = self.tidied.insert(pool.clone()),
            CloudStep::Delegate { group, .. } => _ = self.delegated.insert(group.clone()),
            _ => self.last_configuration = now,
        }
    }

    /// When this run last gave a group something to do.
    pub(super) fn last_group_change(&self) -> Time {
        self.last_launch.max(self.last_configuration)
    }

    /// Notes a refused eviction, to be tried again after a growing pause.
    pub fn refused(&mut self, uid: &str, message: String, now: Time) {
        let pause = self.refusals.get(uid).map_or(FIRST_RETRY, |last| (last.pause * 2).min(LONGEST_RETRY));
        self.refusals.insert(uid.to_owned(), Refusal { message, retry_at: now + pause, pause });
    }
}
