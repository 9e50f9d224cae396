//! The loop that observes, decides and acts.

mod indirect;
mod ports;
mod prepare;
mod resources;
mod run;

pub use indirect::{CloudGroup, GroupName, ObjectKind, Objects, ScalingGroups};
pub use ports::{Audience, Backend, Cluster, ConfigMap, ConfigMaps, Fault};
pub use prepare::{Prepared, prepare};
pub use resources::FleetResources;
pub use run::{Outcome, run};
