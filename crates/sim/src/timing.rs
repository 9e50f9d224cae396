//! How long things take in a simulation.

use std::time::Duration;

use remuda_model::api::Pod;
use remuda_model::fleet::MachineTraits;
use remuda_model::state::{ClassId, ClusterState};
use remuda_model::time::spell;

/// Durations, in whole seconds.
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
    /// From an eviction until the pod is gone, unless its grace period is shorter.
    pub stop: Duration,
    pub detach: Duration,
    /// By workload index: the median start time of its pods.
    measured: Vec<Option<Duration>>,
}

impl Timing {
    /// The defaults, with start times taken from the pods' own conditions where there are any.
    pub fn measure(state: &ClusterState) -> Timing {
        let median = |classes: &[ClassId]| {
            let pods = classes
                .iter()
                .flat_map(|class| state.pods_of(*class))
                .map(|entry| &entry.pod);
            let mut seconds: Vec<u64> = pods
                .filter_map(Pod::start_time)
                .map(|span| span.as_secs())
                .collect();
            seconds.sort_unstable();
            seconds
                .get(seconds.len() / 2)
                .map(|median| Duration::from_secs(1.max(*median)))
        };
        Timing {
            boot: Duration::from_secs(90),
            windows_boot: Duration::from_secs(8 * 60),
            install: Duration::from_secs(10 * 60),
            terminate: Duration::from_secs(30),
            start: Duration::from_secs(15),
            stop: Duration::from_secs(5),
            detach: Duration::from_secs(5),
            measured: state
                .workloads()
                .map(|(_, workload)| median(&workload.classes))
                .collect(),
        }
    }

    /// How long a machine takes to become a Ready node.
    pub(crate) fn boot_of(&self, traits: &MachineTraits) -> Duration {
        if traits.takes_servers() {
            self.install
        } else if traits.is_windows {
            self.windows_boot
        } else {
            self.boot
        }
    }

    /// How long a pod of this class takes from binding to ready.
    pub(crate) fn start_of(&self, state: &ClusterState, class: ClassId) -> Duration {
        state
            .class(class)
            .workload
            .and_then(|id| *self.measured.get(id.index())?)
            .unwrap_or(self.start)
    }

    /// How long a pod takes to stop.
    pub(crate) fn stop_of(&self, pod: &Pod) -> Duration {
        self.stop.min(pod.template.grace())
    }

    /// The times that are guesses, as sentences.
    pub(crate) fn assumptions(&self, state: &ClusterState, with_machines: bool) -> Vec<String> {
        let running = state
            .workloads()
            .filter(|(_, workload)| workload.active > 0);
        let unmeasured = running
            .filter(|(id, _)| self.measured.get(id.index()).is_none_or(Option::is_none))
            .count();
        let stop = spell(self.stop);
        let mut assumed = vec![match unmeasured {
            0 => format!(
                "Pods are assumed to start as fast as they did before, and to stop in {stop}."
            ),
            _ => format!(
                "Pods are assumed to stop in {stop}, and to start in {} where their conditions do not say ({unmeasured} \
                 of the workloads).",
                spell(self.start)
            ),
        }];
        assumed.extend(with_machines.then(|| {
            let [boot, windows, terminate] = [self.boot, self.windows_boot, self.terminate].map(spell);
            format!("A machine is assumed to join in {boot} (Windows: {windows}), and to terminate in {terminate}.")
        }));
        assumed
    }
}
