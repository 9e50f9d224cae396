//! The IAM policies of a Fleet and of its nodes, known offline.
//!
//! [`GRANTS`] lists every action that remuda can need, with when and on what. [`policy`] picks a Fleet's from it.

mod abridge;
pub mod cluster_api;
mod grants;
pub mod names;
pub mod nodes;
mod policy;
pub mod roll;
mod scope;

pub use grants::{Access, GRANTS, Grant, When};
pub use policy::{LONGEST_POLICY, Policy, policy};
pub use scope::Scope;
