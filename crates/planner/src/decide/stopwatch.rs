//! Times what a real run sees, for the estimates of later ones.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_model::ids::{MachineId, PoolName};
use remuda_model::names;
use remuda_model::state::{ClusterState, WorkloadId};
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_model::timings::{PodTimes, Timings};
use rustc_hash::FxHashMap;

use super::decision::evicted_by;
use super::{Decision, Wait};

#[derive(Debug, Clone, Default)]
pub(super) struct Stopwatch {
    /// By pod UID.
    stopping: FxHashMap<String, (WorkloadId, Time)>,
    starting: FxHashMap<String, (WorkloadId, Time)>,
    booting: FxHashMap<MachineId, Time>,
    pods: BTreeMap<WorkloadId, Samples>,
    boots: BTreeMap<PoolName, Vec<Duration>>,
}

#[derive(Debug, Clone, Default)]
struct Samples {
    starts: Vec<Duration>,
    stops: Vec<Duration>,
    pre_stop_seconds: u32,
    grace_seconds: u32,
}

impl Stopwatch {
    /// Starts the clocks of a decision's evictions, and of machines that this run has launched if `has_launched`.
    pub(super) fn start(
        &mut self,
        decision: &Decision,
        state: &ClusterState,
        has_launched: bool,
        now: Time,
    ) {
        // A pod that gets another grace period does not stop as it usually does.
        let steps = decision.cluster.iter().map(|(step, _)| step);
        let usual = steps.filter(
            |step| matches!(step, ClusterStep::Evict(eviction) if eviction.grace_period.is_none()),
        );
        for entry in usual
            .filter_map(|step| evicted_by(step, state))
            .filter(|entry| entry.pod.is_healthy())
        {
            if let Some(id) = state.class(entry.class).workload {
                let samples = self.pods.entry(id).or_default();
                samples.pre_stop_seconds = entry.pod.template.pre_stop_seconds;
                samples.grace_seconds = entry.pod.template.grace().as_secs() as u32;
                self.stopping.insert(entry.pod.uid.clone(), (id, now));
            }
        }
        for wait in decision.waits.iter().filter(|_| has_launched) {
            if let Wait::Join { machine, .. } = wait
                && state.node_of_machine(machine).is_none()
            {
                self.booting.entry(machine.clone()).or_insert(now);
            }
        }
    }

    /// Reads the clocks. `short` are the workloads whose replacements are on their way.
    pub(super) fn observe(
        &mut self,
        state: &ClusterState,
        short: &[WorkloadId],
        began: Time,
        now: Time,
    ) {
        let pod = |uid: &str| {
            state
                .pod_id(uid)
                .and_then(|id| state.pod(id))
                .map(|entry| &entry.pod)
        };
        for (_, (id, since)) in self.stopping.extract_if(|uid, _| pod(uid).is_none()) {
            self.pods.entry(id).or_default().stops.push(now - since);
        }
        for (uid, (id, since)) in self
            .starting
            .extract_if(|uid, _| pod(uid).is_none_or(|pod| pod.ready))
        {
            self.pods
                .entry(id)
                .or_default()
                .starts
                .extend(pod(&uid).map(|_| now - since));
        }
        for id in short {
            let bound = state
                .pods_of_workload(*id)
                .filter(|entry| entry.node.is_some());
            for entry in bound.filter(|entry| {
                entry.pod.is_active() && !entry.pod.ready && entry.pod.is_made_since(began)
            }) {
                self.starting
                    .entry(entry.pod.uid.clone())
                    .or_insert((*id, now));
            }
        }
        let ready = |machine: &MachineId| {
            state
                .node_of_machine(machine)
                .map(|(_, node)| node)
                .filter(|node| node.is_ready())
        };
        for (machine, since) in self
            .booting
            .extract_if(|machine, _| ready(machine).is_some())
        {
            if let Some(pool) = ready(&machine).and_then(|node| node.label(names::POOL)) {
                self.boots.entry(pool.into()).or_default().push(now - since);
            }
        }
    }

    /// The medians, over what the cluster has stored. `None` if nothing was measured.
    pub(super) fn timings(&self, state: &ClusterState) -> Option<Timings> {
        let mut timings = Timings::default();
        for (id, samples) in self
            .pods
            .iter()
            .filter(|(_, samples)| !samples.stops.is_empty())
        {
            let Samples {
                starts,
                stops,
                pre_stop_seconds,
                grace_seconds,
            } = samples;
            let times = PodTimes {
                start: median(starts),
                stop: median(stops),
                pre_stop_seconds: *pre_stop_seconds,
                grace_seconds: *grace_seconds,
            };
            timings.note(state.workload(*id).key.to_string(), times);
        }
        timings.boots.extend(
            self.boots
                .iter()
                .filter_map(|(pool, spans)| Some((pool.clone(), median(spans)?))),
        );
        (timings != Timings::default()).then(|| timings.over(state))
    }
}

/// In milliseconds.
fn median(spans: &[Duration]) -> Option<u32> {
    let mut sorted = spans.to_vec();
    sorted.sort_unstable();
    let middle = *sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2];
    u32::try_from(middle.as_millis() / 2).ok()
}
