//! What one run has seen of its own steps. A later run recalls the moved pods, and restarts the clocks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::cause::{EventSubject, Events, event_subject};
use super::deaths::Deaths;
use super::history::History;
use super::interim::Mandate;
use super::moves::{Moves, Patience};
use super::needs::{Lineage, Need};
use super::registration::Restored;
use super::{Decision, Task, Wait};
use crate::explain::{job_of, retries_left};
use crate::intent::Intent;
use remuda_model::api::{NodeEdit, Stage};
use remuda_model::cloud::CloudStep;
use remuda_model::state::{ClusterState, NodeId, WorkloadId};
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// For how many workloads a run that gives up reads events.
const MOST_EXPLAINED: usize = 10;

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
    pub(super) moves: Moves,
    has_recalled_moves: bool,
    pub(super) history: History,
    /// By Job: the retries that it had left before this run evicted any of its pods, and those pods' UIDs.
    jobs: FxHashMap<WorkloadId, (u32, BTreeSet<String>)>,
    /// The needs that ready pods have been seen to meet, which spares looking again.
    pub(super) met: BTreeMap<Lineage, BTreeSet<Need>>,
    /// Since when a pod with no `preStop` hook has waited for its turn.
    pub(super) turn_awaited_since: Option<Time>,
    /// What the cluster has said of the moved pods that are not ready.
    pub events: Events,
    pub(super) tidied: BTreeSet<String>,
    /// The machines that this run terminated before they had a node.
    pub(super) unjoined: BTreeSet<String>,
    /// By pool.
    pub(super) deaths: BTreeMap<String, Deaths>,
    pub(super) restored: Restored,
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
            let Memory { moves, has_recalled_moves, history, jobs, failed, .. } = std::mem::take(self);
            *self = Memory { moves, has_recalled_moves, history, jobs, failed, ..Memory::new(now) };
        }
        self.now = now;
        changed
    }

    /// Notes what has become of the pods before a decision.
    pub fn observe(&mut self, task: &Task, state: &ClusterState) {
        if !std::mem::replace(&mut self.has_recalled_moves, true) {
            self.moves = Moves::recall(state, Patience::of(task), self.now);
        }
        self.history.observe(state, self.now);
        self.moves.observe(state, &self.history, self.now);
    }

    /// The objects whose events may say why moved pods are not ready.
    pub fn event_subjects(&self, state: &ClusterState) -> Vec<EventSubject> {
        let workloads = self.moves.overdue().iter().copied().chain(self.moves.short());
        let mut subjects = Vec::from_iter(workloads.take(MOST_EXPLAINED).map(|id| event_subject(state, id)));
        subjects.sort();
        subjects.dedup();
        subjects
    }

    /// How many of a Job's pods other than this one have been evicted, and may not show in its status yet.
    pub(super) fn uncounted_retries(&self, state: &ClusterState, job: WorkloadId, uid: &str) -> u32 {
        let workload = state.workload(job);
        let unseen = self.jobs.get(&job).map_or(0, |(before, evicted)| {
            let counted = before.saturating_sub(retries_left(workload).unwrap_or(0));
            (evicted.iter().filter(|it| *it != uid).count() as u32).saturating_sub(counted)
        });
        unseen.max(workload.terminating)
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
    pub fn decided(&mut self, decision: &mut Decision, state: &ClusterState) {
        if !decision.is_interim {
            self.mandate = decision.mandate.take();
            self.patient = decision.patient;
            self.failed.extend(decision.failed.drain(..));
            self.deaths.extend(decision.deaths.drain(..));
            self.unjoined.extend(decision.unjoined.drain(..));
            let awaited = decision.waits.iter().filter_map(|wait| match wait {
                Wait::Launch { pool, zone, .. } => Some(format!("{pool}/{zone}")),
                Wait::Termination { machine, .. } => Some(machine.clone()),
                _ => None,
            });
            self.waiting_since = awaited.map(|it| (it.clone(), self.waiting_since(&it))).collect();
        }
        for (lineage, needs) in decision.met.drain(..) {
            self.met.entry(lineage).or_default().extend(needs);
        }
        self.turn_awaited_since = decision.turn_awaited_since;
        // Before they are sent, as one may take effect and get no answer.
        for (step, _) in &decision.cluster {
            let ClusterStep::Evict(eviction) = step else { continue };
            let Some(entry) = state.pod_id(&eviction.uid).and_then(|id| state.pod(id)) else { continue };
            self.moves.evicting(state, entry, self.now);
            if let Some(job) = job_of(state, entry).filter(|_| entry.pod.is_active()) {
                let before = retries_left(state.workload(job)).unwrap_or(0);
                self.jobs.entry(job).or_insert((before, BTreeSet::new())).1.insert(eviction.uid.clone());
            }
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
            CloudStep::Targets(step) => {
                self.restored.note(step);
                self.last_progress = now;
            }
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
