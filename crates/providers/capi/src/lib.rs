//! Pools as Cluster API objects.
//!
//! `render` turns a pool into objects, offline. `backend` runs the ordinary rollout through those same objects.
//! `rotate`, `migrate` and `anywhere` work on objects that someone else wrote. Objects are plain JSON, read and written
//! through [`Objects`](remuda_engine::Objects), so no provider's kinds and no version of the core API need types here.

pub mod anywhere;
mod backend;
mod cluster;
mod controllers;
pub mod delegated;
mod failure;
mod fitness;
mod hardware;
pub mod json;
mod keys;
mod kinds;
mod listed;
pub mod migrate;
mod naming;
mod owners;
mod pending;
mod plan_error;
mod quorum;
pub mod render;
mod roll;
pub mod rotate;

pub use backend::{CapiBackend, ConnectScalingGroups, ReadServers};
pub use fitness::dns::address as dns_address;
pub use keys::AUTOSCALED;
pub use kinds::{BOOTSTRAP, CORE, CoreVersion, INFRASTRUCTURE};
pub use listed::Listed;
use pending::Pending;
pub use plan_error::PlanError;
pub use roll::MachineDeployments;

/// The backends that it has objects for. A Fleet with any other under `clusterApi` is invalid.
pub const BACKENDS: [&str; 4] = ["asg", "ec2", "eks", remuda_tinkerbell::BARE_METAL];
