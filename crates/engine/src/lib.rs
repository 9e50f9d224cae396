//! The loop that observes, decides and acts.

mod ports;
mod prepare;
mod run;

pub use ports::{Audience, Backend, Cluster, ConfigMap, ConfigMaps, Fault};
pub use prepare::{Prepared, prepare};
pub use run::{Outcome, run};
