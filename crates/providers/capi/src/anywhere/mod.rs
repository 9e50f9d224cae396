//! Carries an EKS Anywhere file to a cluster whose machines EKS Anywhere or Cluster API owns.
//!
//! The edits go into EKS Anywhere's own objects, and its controller rolls the machines, so this is a delegated rollout.
//! Where that controller is absent, or too old to notice a new image, the machine templates are rotated as well.

mod awaited;
mod desired;
mod edits;
mod plan;
mod preview;
mod refusals;
mod run;
mod spares;

pub use desired::DesiredGroup;
pub use plan::{Handover, Roll, plan};
pub(crate) use run::{GroupStatus, prune, rotate_image, write};
