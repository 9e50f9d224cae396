//! `serve`: reconciles Fleets with nobody at a terminal, and serves their pools to Cluster Autoscaler.
//!
//! One [`reconciler`] for each Fleet runs the engine, and publishes what it sees to the [`SharedState`]. The [`autoscaler`] and the
//! [`monitor`] answer from there. The [`operator`] starts a reconciler for each Fleet resource.

pub mod autoscaler;
mod file;
mod leader;
mod listen;
mod log;
pub mod monitor;
pub mod operator;
pub mod reconciler;
#[cfg(test)]
mod scenarios;
mod shared;
pub mod simulated;

pub use file::FleetFile;
pub use leader::run_for_leader;
pub use listen::Listeners;
use log::LogEntry;
pub use log::{LOG_TARGET, note};
pub use shared::{Milestone, SharedState};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing here is left half-changed by a panic, so a poisoned lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
