//! How long things take in a simulation.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_model::cloud::Launch;
use remuda_model::ids::PoolName;
use remuda_model::phrase::counted;
use remuda_model::protocol::Protocol;
use remuda_model::state::{ClassId, ClusterState, PodEntry, WorkloadId};
use remuda_model::time::spell;
use remuda_model::timings::PodTimes;

const SECOND: Duration = Duration::from_secs(1);
/// How long after its grace period a kubelet may take to kill a pod and report that.
const KILL: Duration = Duration::from_secs(3);

/// Whether things take their usual time, or are at one end of what can be expected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Luck {
    Good,
    Usual,
    Bad,
}

#[derive(Debug, Clone)]
pub struct Timing {
    /// From launch to a Ready Linux node.
    pub boot: Duration,
    pub windows_boot: Duration,
    /// From claiming a server to its Ready node.
    pub install: Duration,
    /// From the call to terminate a machine until it is gone.
    pub terminate: Duration,
    /// From a pod's binding until it is ready, where its workload's pods do not say.
    pub start: Duration,
    /// From the end of a pod's `preStop` sleep until it is gone, unless its grace period ends first.
    pub stop: Duration,
    pub detach: Duration,
    luck: Luck,
    /// By workload index.
    workloads: Vec<Evidence>,
    boots: BTreeMap<PoolName, Duration>,
}

/// What is known of one workload's pods.
#[derive(Debug, Clone, Copy, Default)]
struct Evidence {
    /// The usual and the longest start.
    starts: Option<[Duration; 2]>,
    /// What an earlier run has measured.
    earlier: Option<PodTimes>,
}

impl Evidence {
    fn of(state: &ClusterState, id: WorkloadId) -> Evidence {
        let name = || state.workload(id).key.to_string();
        let earlier = state
            .timings
            .as_ref()
            .and_then(|timings| timings.workloads.get(&name()))
            .copied();
        let mut spans = Vec::from_iter(
            state
                .pods_of_workload(id)
                .filter_map(|entry| first_start(state, entry)),
        );
        spans.sort_unstable();
        // A pod that has lost its readiness once looks slow, and none looks faster than it is.
        let stated = spans.get(spans.len().saturating_sub(1) / 4).copied();
        let usual = earlier
            .and_then(|times| times.start)
            .map(millis)
            .or(stated.map(|span| span.max(SECOND)));
        let starts =
            usual.map(|usual| [usual, spans.last().map_or(usual, |most| usual.max(*most))]);
        Evidence { starts, earlier }
    }
}

/// How long a pod took to be ready for the first time, to the second. Its own condition shows only the last time.
fn first_start(state: &ClusterState, entry: &PodEntry) -> Option<Duration> {
    let (span, bound) = (
        entry.pod.start_time()?,
        entry.pod.scheduled_at.or(entry.pod.created)?,
    );
    let node_recovered = entry.node.and_then(|id| state.node(id)?.readiness_since);
    if node_recovered.is_some_and(|at| bound < at && Some(at) <= entry.pod.ready_at)
        && !state.class(entry.class).stays_with_node
    {
        return None;
    }
    let rolled_out = state
        .workload_of(entry.class)
        .and_then(|workload| workload.object.as_ref()?.rolled_out_at);
    let span = rolled_out
        .filter(|at| *at > bound)
        .map_or(span, |at| span.min(at - bound));
    Some(Duration::from_secs(span.as_secs()))
}

/// Rounded, so that a large rehearsal has few distinct moments.
fn millis(count: u32) -> Duration {
    Duration::from_millis((u64::from(count) + 125).max(250) / 250 * 250)
}

impl Timing {
    /// The defaults, but for what earlier runs have measured and what the pods' own conditions say.
    pub fn measure(state: &ClusterState) -> Timing {
        let boots = state.timings.iter().flat_map(|timings| &timings.boots);
        Timing {
            boot: Duration::from_secs(90),
            windows_boot: Duration::from_secs(8 * 60),
            install: Duration::from_secs(10 * 60),
            terminate: Duration::from_secs(30),
            start: Duration::from_secs(15),
            stop: SECOND,
            detach: Duration::from_secs(5),
            luck: Luck::Usual,
            workloads: state
                .workloads()
                .map(|(id, _)| Evidence::of(state, id))
                .collect(),
            boots: boots
                .map(|(pool, boot)| (pool.clone(), millis(*boot).max(SECOND)))
                .collect(),
        }
    }

    /// The same at one end of the range.
    pub(crate) fn with(&self, luck: Luck) -> Timing {
        let mut timing = Timing {
            luck,
            ..self.clone()
        };
        timing.terminate = timing.stretched(self.terminate);
        timing.detach = timing.stretched(self.detach);
        timing
    }

    fn stretched(&self, usual: Duration) -> Duration {
        match self.luck {
            Luck::Good => Duration::from_secs(usual.as_secs() / 3),
            Luck::Usual => usual,
            Luck::Bad => usual * 3,
        }
    }

    /// How long a machine takes to become a Ready node.
    pub(crate) fn boot_of(&self, launch: &Launch) -> Duration {
        let usual = if launch.traits.takes_servers() {
            self.install
        } else if launch.traits.is_windows {
            self.windows_boot
        } else {
            self.boot
        };
        self.stretched(self.boots.get(&launch.pool).copied().unwrap_or(usual))
    }

    /// How long an operator takes to do its part.
    pub(crate) fn action_of(&self, protocol: &Protocol) -> Duration {
        match self.luck {
            Luck::Good => SECOND.min(protocol.duration()),
            _ => self.stretched(protocol.duration()),
        }
    }

    fn evidence(&self, state: &ClusterState, class: ClassId) -> Evidence {
        let found = state
            .class(class)
            .workload
            .and_then(|id| self.workloads.get(id.index()));
        found.copied().unwrap_or_default()
    }

    /// How long a pod of this class takes from binding to ready.
    pub(crate) fn start_of(&self, state: &ClusterState, class: ClassId) -> Duration {
        match (self.evidence(state, class).starts, self.luck) {
            // Whatever the conditions say, all of them may show a flap.
            (_, Luck::Good) => SECOND / 2,
            (Some([usual, _]), Luck::Usual) => usual,
            // A new node has yet to pull the image.
            (Some([_, most]), Luck::Bad) => most * 2 + 5 * SECOND,

            (None, _) => self.stretched(self.start),
        }
    }

    /// How long a pod takes to stop, given this grace period or else its own.
    pub(crate) fn stop_of(
        &self,
        state: &ClusterState,
        entry: &PodEntry,
        grace: Option<Duration>,
    ) -> Duration {
        let template = &entry.pod.template;
        let (own_grace, sleep) = (
            template.grace(),
            Duration::from_secs(template.pre_stop_seconds.into()),
        );
        let grace = grace.unwrap_or(own_grace);
        let still_holds = |times: &PodTimes| {
            (times.pre_stop_seconds, u64::from(times.grace_seconds))
                == (template.pre_stop_seconds, own_grace.as_secs())
        };
        let measured = self
            .evidence(state, entry.class)
            .earlier
            .filter(still_holds)
            .and_then(|times| times.stop);
        match (self.luck, measured) {
            _ if grace.is_zero() => grace,
            (Luck::Good, _) => sleep.min(grace),
            (Luck::Usual, Some(measured)) => millis(measured).min(grace + KILL),
            (Luck::Usual, None) => (sleep + self.stop).min(grace),
            (Luck::Bad, _) => grace + KILL,
        }
    }

    /// The times that are guesses, as sentences.
    pub(crate) fn assumptions(&self, state: &ClusterState, with_machines: bool) -> Vec<String> {
        let running = state
            .workloads()
            .filter(|(_, workload)| workload.active > 0);
        let evidence = Vec::from_iter(running.filter_map(|(id, _)| self.workloads.get(id.index())));
        let start = match evidence
            .iter()
            .filter(|found| found.starts.is_none())
            .count()
        {
            0 => "as fast as they did before".to_owned(),
            unknown => format!(
                "in {} where their conditions do not say ({unknown} of the workloads)",
                spell(self.start)
            ),
        };
        let mut assumed = vec![format!(
            "Pods are assumed to stop {} after any preStop sleep, and to start {start}. ",
            spell(self.stop)
        )];
        let measured = evidence
            .iter()
            .filter(|found| found.earlier.is_some())
            .count();
        assumed.extend((measured > 0).then(|| {
            format!(
                "The times of {} are those that earlier runs measured.",
                counted(measured, "workload")
            )
        }));
        assumed.extend(with_machines.then(|| {
            let [boot, windows, terminate] = [self.boot, self.windows_boot, self.terminate].map(spell);
            let unless = if self.boots.is_empty() { "" } else { ", unless an earlier run has timed its pool" };
            format!("A machine is assumed to join in {boot} (Windows: {windows}){unless}, and to terminate in {terminate}.")
        }));
        assumed
    }
}
