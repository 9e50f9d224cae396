//! A cluster and its pools as plain data, with Kubernetes' rules for scheduling and eviction. There is no I/O here.

// The planner's tests share the fixture, which so names this crate.
#[cfg(test)]
extern crate self as remuda_model;

pub mod accept;
pub mod adoption;
pub mod amount;
pub mod api;
pub mod checks;
pub mod cloud;
pub mod event;
pub mod eviction;
pub mod finding;
#[cfg(test)]
mod fixture;
pub mod fleet;
pub mod format;
pub mod gaps;
pub mod generation;
pub mod group_change;
pub mod history;
pub mod ids;
pub mod manifest;
pub mod names;
pub mod orders;
pub mod phrase;
pub mod prerequisite;
pub mod protocol;
pub mod record;
pub mod report;
pub mod roll;
pub mod schedule;
pub mod state;
pub mod step;
pub mod supply;
pub mod targets;
pub mod time;
pub mod timings;
pub mod version;
pub mod visible;
pub mod wrap;
