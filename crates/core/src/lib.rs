//! A cluster and its pools as plain data, and every decision about them. There is no I/O here.

pub mod accept;
pub mod adoption;
pub mod amount;
pub mod check;
pub mod cloud;
pub mod decide;
pub mod event;
pub mod eviction;
pub mod explain;
pub mod finding;
#[cfg(test)]
mod fixture;
pub mod fleet;
pub mod format;
pub mod generation;
mod handover;
pub mod intent;
pub mod model;
pub mod names;
pub mod orders;
pub mod plan;
pub mod pool;
pub mod prerequisite;
pub mod record;
pub mod report;
pub mod schedule;
mod spans;
pub mod state;
pub mod status;
pub mod steer;
pub mod step;
pub mod supply;
pub mod time;
pub mod version;
pub mod visible;
pub mod wrap;
