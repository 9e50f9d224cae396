//! What a reconciler works towards.

use std::sync::{Arc, Mutex};

use remuda_config::Loaded;
use remuda_document::problem::Severity;
use remuda_model::fleet::Fleet;

use crate::lock;

const PROBLEMS_SHOWN: usize = 5;

/// A Fleet, as last written.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct DesiredSpec {
    /// Changes with each edit.
    pub revision: u64,
    /// The last one that was valid.
    pub fleet: Fleet,
    /// Why the latest is not.
    pub problem: Option<String>,
}

/// A file's Fleet, or its first errors on one line.
pub(crate) fn fleet_or_problem(loaded: Loaded) -> Result<Fleet, String> {
    let errors = loaded
        .problems
        .iter()
        .filter(|problem| problem.severity == Severity::Error);
    let errors = errors
        .take(PROBLEMS_SHOWN)
        .map(|error| format!("{}: {} ({})", error.path, error.message, error.fix));
    let problem = errors.collect::<Vec<_>>().join("; ");
    loaded.fleet.ok_or(problem)
}

/// Holds a reconciler's desired spec.
#[derive(Debug)]
pub(crate) struct Inbox {
    latest: Mutex<Option<Arc<DesiredSpec>>>,
    /// Whether another server goes on when this one stops.
    pub(super) has_successor: bool,
}

impl Inbox {
    /// With `has_successor`, a run's cordons stay when the server stops.
    pub(crate) fn new(revision: u64, fleet: Fleet, has_successor: bool) -> Inbox {
        Inbox {
            latest: Mutex::new(Some(Arc::new(DesiredSpec {
                revision,
                fleet,
                problem: None,
            }))),
            has_successor,
        }
    }

    /// Passes on an edit. After one that is not valid, the pools stay as they are and are still served.
    pub(crate) fn post(&self, revision: u64, edit: Result<Fleet, String>) {
        if let Some(desired) = lock(&self.latest).as_mut() {
            let (fleet, problem) = edit.map_or_else(
                |problem| (desired.fleet.clone(), Some(problem)),
                |fleet| (fleet, None),
            );
            *desired = Arc::new(DesiredSpec {
                revision,
                fleet,
                problem,
            });
        }
    }

    /// Has the reconciler lift its cordons and end.
    pub(crate) fn close(&self) {
        *lock(&self.latest) = None;
    }

    pub(crate) fn desired(&self) -> Option<Arc<DesiredSpec>> {
        lock(&self.latest).clone()
    }

    pub(crate) fn revision(&self) -> Option<u64> {
        lock(&self.latest).as_ref().map(|desired| desired.revision)
    }
}
