//! The loop that observes, decides and acts.

mod beside;
mod fence;
mod indirect;
pub mod json;
mod patience;
mod ports;
mod premise;
mod prepare;
mod resources;
mod run;

pub use beside::Beside;
pub use fence::Fence;
pub use indirect::{Admission, CloudGroup, GroupName, ObjectKind, Objects, ScalingGroups};
pub use patience::{catch_up, catch_up_within, store};
pub use ports::{Audience, Backend, Cluster, ConfigMap, ConfigMaps, Fault, Reread};
pub use prepare::{Prepared, prepare};
pub use resources::FleetResources;
pub use run::{Outcome, run};
