//! What a keeper is told to keep true.

use std::sync::{Arc, Mutex};

use remuda_config::Loaded;
use remuda_document::problem::Severity;
use remuda_model::fleet::Fleet;

use crate::lock;

const PROBLEMS_SHOWN: usize = 5;

/// A Fleet, as last written.
#[derive(Debug, Clone, PartialEq)]
pub struct Wish {
    /// Changes with each edit.
    pub revision: u64,
    /// The last one that was valid.
    pub fleet: Fleet,
    /// Why the latest is not.
    pub problem: Option<String>,
}

/// A file's Fleet, or its first errors on one line.
pub fn fleet_or_problem(loaded: Loaded) -> Result<Fleet, String> {
    let errors = loaded.problems.iter().filter(|problem| problem.severity == Severity::Error);
    let errors = errors.take(PROBLEMS_SHOWN).map(|it| format!("{}: {} ({})", it.path, it.message, it.fix));
    let problem = errors.collect::<Vec<_>>().join("; ");
    loaded.fleet.ok_or(problem)
}

/// Holds a keeper's latest wish.
#[derive(Debug)]
pub struct Inbox {
    wish: Mutex<Option<Arc<Wish>>>,
    /// Whether another server goes on when this one stops.
    pub(super) has_successor: bool,
}

impl Inbox {
    /// With `has_successor`, a run's cordons stay when the server stops.
    pub fn new(revision: u64, fleet: Fleet, has_successor: bool) -> Inbox {
        Inbox { wish: Mutex::new(Some(Arc::new(Wish { revision, fleet, problem: None }))), has_successor }
    }

    /// Passes on an edit. After one that is not valid, the pools stay as they are and are still served.
    pub fn post(&self, revision: u64, edit: Result<Fleet, String>) {
        if let Some(wish) = lock(&self.wish).as_mut() {
            let (fleet, problem) = edit.map_or_else(|problem| (wish.fleet.clone(), Some(problem)), |it| (it, None));
            *wish = Arc::new(Wish { revision, fleet, problem });
        }
    }

    /// Has the keeper lift its cordons and end.
    pub fn close(&self) {
        *lock(&self.wish) = None;
    }

    pub(crate) fn wish(&self) -> Option<Arc<Wish>> {
        lock(&self.wish).clone()
    }

    pub(crate) fn revision(&self) -> Option<u64> {
        lock(&self.wish).as_ref().map(|wish| wish.revision)
    }
}
