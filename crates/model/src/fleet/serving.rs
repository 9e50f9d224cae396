//! What a Fleet says about running unattended: autoscaling, upkeep and the operator.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::amount::Amount;

/// The Fleet's settings for Cluster Autoscaler's own deployment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Autoscaler {
    /// Empty means those that the pools call for.
    pub expanders: Vec<String>,
    /// Flags, by name without the dashes.
    pub options: BTreeMap<String, String>,
}

/// What an operator may do that a person would have to ask for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Operator {
    /// Delete the pools that leave the Fleet.
    pub prune: bool,
    /// Delete all pools when the Fleet's resource is deleted.
    pub delete_machines: bool,
    /// No change starts unless its plan has the approved digest.
    pub require_approval: bool,
    pub approved_digest: Option<String>,
}

/// How a pool is shown to an autoscaler.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Autoscaling {
    /// One node group for each zone, so that a pod with a zonal volume gets a node where it needs one.
    pub group_per_zone: bool,
    /// Of the pools that would fit a pod, the one with the highest is grown.
    pub priority: Option<u32>,
}

/// What replaces a pool's nodes although its description has not changed, and when.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Upkeep {
    /// When an unattended run may disrupt pods. Empty means always.
    pub windows: Vec<Window>,
    pub repair: Option<Repair>,
    pub max_node_age: Option<Duration>,
}

/// The days of the week as a file names them, from Monday.
pub const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// A maintenance window that comes back each week.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    /// The days on which it opens, as places in [`WEEKDAYS`]. Empty means every day.
    pub days: Vec<usize>,
    /// The hour and the minute on the local clock.
    pub start: (u8, u8),
    pub duration: Duration,
    /// An IANA name, such as `Europe/Berlin`.
    pub time_zone: String,
}

/// When nodes that are not Ready are replaced.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Repair {
    pub after: Duration,
    /// With more unready nodes than this, the cause is not in the nodes, and none is replaced. One always may be.
    pub max_unready: Amount,
}

impl Default for Repair {
    fn default() -> Repair {
        Repair {
            after: Duration::from_secs(15 * 60),
            max_unready: Amount::Percent(20),
        }
    }
}
