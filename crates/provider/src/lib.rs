//! The boundary between remuda and whatever runs machines.
//!
//! A [`Provider`] owns its fields of a Fleet, their rules and schema, the hash of a generation, the shape of a node
//! and the rights that it needs. All of that is offline. It also connects a [`Backend`], which lists, launches and
//! removes. The [`Registry`] finds the provider by the name of a pool's backend, and nothing else does.

mod backend;
mod borrower;
mod evidence;
mod fault;
mod fence;
mod format;
mod generations;
pub mod json;
pub mod kubelet;
pub mod node;
mod objects;
mod owner;
mod provider;
mod registry;
mod router;

pub use backend::{Backend, cluster_uid};
pub use borrower::Borrower;
pub use evidence::Evidence;
pub use fault::Fault;
pub use fence::Fence;
pub use format::{ImpliedBackend, PoolFormat, StatedFleet, StatedPool, Tables};
pub use generations::{Equivalent, Generations, hash_of};
pub use objects::{Admission, ConfigMap, ConfigMaps, ObjectKind, Objects};
pub use owner::{GroupNow, Owner};
pub use provider::{ConnectError, Connected, Provider, Rights, WorkloadCluster};
pub use registry::{Registry, specs_in_use};
