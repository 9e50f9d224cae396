//! What a session remembers between calls. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use remuda_model::cloud::WorkingNode;

use crate::clock::LONGEST_LAG;

/// A value that the backends share.
#[derive(Default)]
pub(crate) struct Cache<T>(Mutex<T>);

impl<T> Cache<T> {
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The nodes that were named, and what EC2 has said of them since.
#[derive(Default)]
pub(crate) struct WorkingNodes {
    pub nodes: Vec<WorkingNode>,
    pub read: Option<Arc<[NodeNetwork]>>,
}

/// Security groups by id.
pub(crate) type GroupSet = BTreeSet<String>;

/// The network of a node that works.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodeNetwork {
    pub subnet: String,
    pub groups: GroupSet,
    pub has_public_address: bool,
    pub serves_dns: bool,
}

/// Whether machines can launch from an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ImageStatus {
    Available,
    /// A public Windows image of this many days.
    Expiring(u64),
    Gone,
}

/// The groups whose health checks remuda has suspended, each with when it resumed them, if it has.
#[derive(Default)]
pub(crate) struct Suspensions(Cache<BTreeMap<String, Option<Instant>>>);

impl Suspensions {
    pub(crate) fn note(&self, group: &str, resumed: Option<Instant>) {
        self.0.lock().insert(group.to_owned(), resumed);
    }

    /// Whether a suspension that AWS shows is remuda's own, and not a setting of the group's.
    pub(crate) fn is_ours(&self, group: &str) -> bool {
        let all = self.0.lock();
        all.get(group)
            .is_some_and(|resumed| resumed.is_none_or(|at| at.elapsed() < LONGEST_LAG))
    }
}
