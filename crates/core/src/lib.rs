//! A cluster and its pools as plain data, and every decision about them. There is no I/O here.

pub mod amount;
pub mod check;
pub mod cloud;
pub mod event;
pub mod eviction;
pub mod explain;
pub mod finding;
pub mod fleet;
pub mod generation;
pub mod model;
pub mod names;
pub mod record;
pub mod report;
pub mod schedule;
pub mod state;
pub mod step;
pub mod time;
