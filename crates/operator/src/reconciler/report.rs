//! Where a Fleet stands, for its status, the metrics and the log.

use remuda_model::finding::Blocker;
use remuda_model::ids::PoolName;
use remuda_model::report::PoolStatus;

use crate::LogEntry;

/// The most that Kubernetes' own Events take.
const LONGEST_MESSAGE: usize = 1000;

/// What a reconciler last saw.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Report {
    /// Of the desired spec that it speaks of.
    pub revision: u64,
    pub phase: FleetPhase,
    pub pools: Vec<PoolStatus>,
}

/// What a Fleet is doing.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum FleetPhase {
    Settled,
    /// These pools are being changed.
    Changing(Vec<PoolName>),
    /// This holder has the Fleet's Lease.
    Waiting(String),
    Held(PoolHold),
    /// The cluster or the backend cannot be read or written.
    Failing(String),
}

/// Why a pool is not being changed, the most pressing first. A text is a sentence.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PoolHold {
    Standby,
    Invalid(String),
    Blocked(String),
    /// What the Fleet describes has failed its canary, or was rolled back.
    Refused {
        pool: PoolName,
    },
    RepairsStopped {
        pool: PoolName,
    },
    Paused,
    Overridden,
    Unapproved {
        digest: String,
    },
    Window {
        pool: PoolName,
        opens: String,
    },
}

impl FleetPhase {
    /// Its name, in conditions, Events and metrics.
    pub(crate) fn reason(&self) -> &'static str {
        match self {
            FleetPhase::Settled => "Settled",
            FleetPhase::Changing(_) => "Changing",
            FleetPhase::Waiting(_) => "WaitingForLease",
            FleetPhase::Failing(_) => "Failing",
            FleetPhase::Held(PoolHold::Standby) => "Standby",
            FleetPhase::Held(PoolHold::Invalid(_)) => "Invalid",
            FleetPhase::Held(PoolHold::Blocked(_)) => "Blocked",
            FleetPhase::Held(PoolHold::Refused { .. }) => "RolledBack",
            FleetPhase::Held(PoolHold::RepairsStopped { .. }) => "RepairsStopped",
            FleetPhase::Held(PoolHold::Paused) => "Paused",
            FleetPhase::Held(PoolHold::Overridden) => "Overridden",
            FleetPhase::Held(PoolHold::Unapproved { .. }) => "AwaitingApproval",
            FleetPhase::Held(PoolHold::Window { .. }) => "OutsideWindow",
        }
    }

    /// Whether it needs a person.
    pub(crate) fn is_trouble(&self) -> bool {
        matches!(
            self,
            FleetPhase::Failing(_)
                | FleetPhase::Held(
                    PoolHold::Invalid(_)
                        | PoolHold::Blocked(_)
                        | PoolHold::Refused { .. }
                        | PoolHold::RepairsStopped { .. }
                )
        )
    }

    /// What it means, for people.
    pub(crate) fn message(&self) -> String {
        match self {
            FleetPhase::Settled => "Every pool is as the Fleet describes it".to_owned(),
            FleetPhase::Changing(pools) => format!("Working on {}", pools.join(", ")),
            FleetPhase::Waiting(holder) => format!("{holder} holds the Fleet's Lease"),
            FleetPhase::Failing(why) | FleetPhase::Held(PoolHold::Invalid(why) | PoolHold::Blocked(why)) => why.clone(),
            FleetPhase::Held(PoolHold::Standby) => "Another replica leads".to_owned(),
            FleetPhase::Held(PoolHold::Refused { pool }) => format!(
                "The new machines of pool {pool} failed their canary or were rolled back; \
                 fix the Fleet, or run `remuda apply --retry`"
            ),
            FleetPhase::Held(PoolHold::RepairsStopped { pool }) => {
                format!("So many nodes are unready that those of pool {pool} are not being replaced")
            }
            FleetPhase::Held(PoolHold::Paused) => "No change starts until `remuda resume`".to_owned(),
            FleetPhase::Held(PoolHold::Unapproved { digest }) => format!("A change awaits approval. Review it with `remuda plan`, then set spec.operator.approvedDigest to {digest}"),
FleetPhase::Held(PoolHold::Overridden) => {
                "Someone has applied another file. That stands until this Fleet is changed or applied".to_owned()
            }
            FleetPhase::Held(PoolHold::Window { pool, opens }) => {
                format!("Pool {pool} waits for its window, at {opens}")
            }
        }
    }

    pub(crate) fn log_entry(&self) -> LogEntry {
        LogEntry::Phase {
            reason: self.reason(),
            is_trouble: self.is_trouble(),
            message: self.message(),
        }
    }
}

/// The first blocker and its fix, if there is one.
pub(super) fn obstacle(blockers: &[Blocker]) -> Option<String> {
    let (first, rest) = blockers.split_first()?;
    let more = if rest.is_empty() {
        String::new()
    } else {
        format!(" (And {} more.)", rest.len())
    };
    Some(format!(
        "{}{more} Fix: {}",
        first.message,
        first.fix.trim_start_matches("# ")
    ))
}

/// A message cut to what an Event takes.
pub(crate) fn clipped(message: &str) -> &str {
    &message[..(0..=LONGEST_MESSAGE.min(message.len()))
        .rfind(|end| message.is_char_boundary(*end))
        .unwrap_or(0)]
}
