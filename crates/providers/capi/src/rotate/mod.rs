//! Lets a changed, immutable template be applied: under a new name, which its owner is then pointed at.
//!
//! Cluster API picks and replaces the machines itself, so this is a delegated rollout.

mod diff;
mod plan;
mod rename;
mod run;

pub use diff::FieldChange;
pub use plan::{RefChange, Rotation, Switch, plan};
pub use rename::{Renamed, rename};
pub(crate) use run::{OwnerStatus, Pruned, cloned_from_another, prune, start};
