//! What a pool has been told to do outside any rollout: by an autoscaler that remuda serves, or by a repair.
//!
//! This is a stored format, part of the [record](crate::record).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ids::{MachineId, ZoneSet};
use crate::time::Time;

/// How many removed machines are remembered. An autoscaler repeats a call within minutes, if at all.
const REMEMBERED: usize = 500;

/// Written without the Lease, and carried out by whoever holds it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Orders {
    /// Rises with each change, so that a reader can tell a stale copy.
    pub serial: u64,
    /// An autoscaled pool's count in each span. It is dropped once it has been reached, and then the machines that
    /// exist are the count again: a stale one would undo the work of any other autoscaler.
    pub targets: BTreeMap<ZoneSet, u32>,
    /// Machines to drain and terminate. They no longer count as the pool's.
    pub removing: Vec<MachineId>,
    /// The latest machines and launches that were removed or given up, oldest first.
    pub removed: Vec<MachineId>,
    /// When a failed launch was last given up in each span.
    pub starved: BTreeMap<ZoneSet, Time>,
}

impl Orders {
    /// Whether none was ever given.
    pub fn is_blank(&self) -> bool {
        *self == Orders::default()
    }

    /// Whether something is left to do.
    pub fn are_open(&self) -> bool {
        !self.targets.is_empty() || !self.removing.is_empty()
    }

    /// Notes that a machine or a launch is gone.
    pub fn note_removed(&mut self, id: &MachineId) {
        self.removing.retain(|each| each != id);
        self.removed.retain(|each| each != id);
        self.removed.push(id.clone());
        self.removed
            .drain(..self.removed.len().saturating_sub(REMEMBERED));
    }
}
