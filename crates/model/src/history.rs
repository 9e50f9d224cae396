//! The last runs on a cluster. This is a stored format: add fields with defaults, and rename none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::time::Time;

pub const MOST_RUNS: usize = 20;

/// With the times of more nodes, the runs might not fit their ConfigMap.
pub const MOST_NODES: usize = 50;

/// One run. It is stored as it begins, so one that was killed has no outcome.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PastRun {
    /// A user and a host.
    pub who: String,
    pub started: Time,
    /// Such as `drain 3 nodes`.
    pub what: String,
    /// Whose Lease it held: a Fleet's, or `Roll`. `None` for a drain.
    pub fleet: Option<String>,
    pub outcome: Option<RunOutcome>,
    /// Why it did not finish, or while it runs, the gate that holds it.
    pub cause: Option<String>,
    pub seconds: u64,
    /// What its rehearsal took.
    pub estimated_seconds: Option<u64>,
    /// How many nodes it had to drain as it began.
    pub nodes: u32,
    pub evictions: u32,
    pub launched: u32,
    pub removed: u32,
    /// By node, how long its drain took.
    pub drain_seconds: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunOutcome {
    Done,
    Blocked,
    Interrupted,
    Failed,
}

impl PastRun {
    /// What is left of its estimate, or the share of it for the nodes that are left if that is more.
    pub fn seconds_left(&self, nodes_left: u32, now: Time) -> Option<u64> {
        let estimate = self.estimated_seconds?;
        let share = estimate * u64::from(nodes_left.min(self.nodes).saturating_sub(1))
            / u64::from(self.nodes.max(1));
        Some(
            estimate
                .saturating_sub((now - self.started).as_secs())
                .max(share),
        )
    }
}
