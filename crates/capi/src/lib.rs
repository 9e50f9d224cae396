//! Pools as Cluster API objects.
//!
//! `render` turns a pool into objects, offline. `backend` runs the ordinary rollout through those same objects.
//! `rotate` and `migrate` work on objects that someone else wrote. Objects are plain JSON, read and written through
//! [`Objects`](remuda_engine::Objects), so any provider's kinds and both versions of the core API need no types here.

mod backend;
mod cluster;
mod controllers;
mod hardware;
pub mod json;
mod keys;
mod kinds;
mod listed;
pub mod migrate;
mod naming;
mod owners;
pub mod render;
pub mod rotate;

pub use backend::{CapiBackend, Connect};
pub use keys::AUTOSCALED;
pub use kinds::{BOOTSTRAP, CORE, CoreVersion, INFRASTRUCTURE};
pub use listed::Listed;
