//! The loop that observes, decides and acts.

mod ports;

pub use ports::{Backend, Cluster, Fault};
