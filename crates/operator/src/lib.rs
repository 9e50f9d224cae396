//! `serve`: keeps Fleets true with nobody at a terminal, and serves their pools to Cluster Autoscaler.
//!
//! One [`keeper`] for each Fleet runs the engine, and publishes what it sees to the [`Hub`]. The [`autoscaler`] and the
//! [`monitor`] answer from there. The [`operator`] starts a keeper for each Fleet resource.

pub mod autoscaler;
mod hub;
pub mod keeper;
mod listen;
pub mod monitor;
pub mod operator;
#[cfg(test)]
mod scenarios;
pub mod simulated;

pub use hub::{Entry, Hub, Milestone, News};
pub use listen::Listeners;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing here is left half-changed by a panic, so a poisoned lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
