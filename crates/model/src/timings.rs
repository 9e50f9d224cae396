//! How long things took in earlier runs on a cluster. This is a stored format: add fields with defaults, and rename none.

use std::collections::BTreeMap;

use crate::history::{MOST_RUNS, PastRun};
use serde::{Deserialize, Serialize};

use crate::ids::PoolName;
use crate::state::ClusterState;

/// Its ConfigMap, beside the Fleets' records.
pub const CONFIG_MAP: &str = "remuda.timings";
pub const DATA_KEY: &str = "timings.json";
/// So many workloads fit a ConfigMap, however long their names are.
const MOST_WORKLOADS: usize = 2000;

/// What the latest run that measured each thing found, in milliseconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timings {
    /// By names such as `Deployment shop/web`.
    pub workloads: BTreeMap<String, PodTimes>,
    /// From a launch to a Ready node.
    pub boots: BTreeMap<PoolName, u32>,
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<PastRun>,
}

/// How long a workload's pods took.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTimes {
    /// From binding to ready.
    pub start: Option<u32>,
    /// From the eviction until the pod was gone.
    pub stop: Option<u32>,
    /// The sleep and the grace period that `stop` holds for.
    pub pre_stop_seconds: u32,
    pub grace_seconds: u32,
}

impl Timings {
    /// These, with what a state has stored of the other pools, and of the workloads that it still has.
    pub fn over(mut self, state: &ClusterState) -> Timings {
        let Some(stored) = &state.timings else {
            return self;
        };
        self.runs.clone_from(&stored.runs);
        for (name, times) in &mut self.workloads {
            times.start = times
                .start
                .or(stored.workloads.get(name).and_then(|times| times.start));
        }
        let names = state
            .workloads()
            .map(|(_, workload)| workload.key.to_string());
        for (name, times) in names.filter_map(|name| stored.workloads.get_key_value(&name)) {
            if self.workloads.len() < MOST_WORKLOADS {
                self.workloads.entry(name.clone()).or_insert(*times);
            }
        }
        for (pool, boot) in &stored.boots {
            self.boots.entry(pool.clone()).or_insert(*boot);
        }
        self
    }

    /// Adds a run, or brings it up to date.
    pub fn note_run(&mut self, run: &PastRun) {
        self.runs
            .retain(|other| (other.started, &other.who) != (run.started, &run.who));
        self.runs.push(run.clone());
        self.runs.drain(..self.runs.len().saturating_sub(MOST_RUNS));
    }

    /// Notes a workload's times, while there is room.
    pub fn note(&mut self, workload: String, times: PodTimes) {
        if self.workloads.len() < MOST_WORKLOADS {
            self.workloads.insert(workload, times);
        }
    }
}
