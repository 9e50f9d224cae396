//! A reconciler and its cache on the simulator, in virtual time.

mod maintenance;
mod orders;
mod records;
mod rollouts;
pub(crate) mod stage;
