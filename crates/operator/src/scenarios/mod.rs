//! A keeper and its board on the simulator, in virtual time.

mod orders;
mod records;
mod rollouts;
pub(crate) mod stage;
mod upkeep;
