//! The loop that observes, decides and acts.

mod beside;
mod fence;
mod indirect;
pub mod json;
mod patience;
mod ports;
mod prepare;
mod resources;
mod rollout;
mod run;

pub use beside::Beside;
pub use fence::Fence;
pub use indirect::{Admission, CloudGroup, GroupName, ObjectKind, Objects, ScalingGroups};
pub use patience::{catch_up, catch_up_within, store};
pub use ports::{Backend, Cluster, ConfigMap, ConfigMaps, EventSink, Fault, Reread};
pub use prepare::{Prepared, prepare};
pub use resources::FleetResources;
pub use rollout::{Rollout, run};
pub use run::{Clock, Next, Operation, Outcome, Run, drive};
