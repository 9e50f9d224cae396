//! The AWS backends.
//!
//! [`AwsBackend`] is the way in, and `dispatch` routes to `asg`, `ec2` and `eks`. A managed node group is an Auto
//! Scaling group underneath, so `eks` builds on `asg`. The rest (look-ups, launch templates, bootstrap data, instance
//! profiles, tags and faults) serves any backend.

mod access;
mod account;
mod asg;
mod backend;
mod bootstrap;
mod candidate;
mod cluster;
mod connect;
mod dispatch;
mod ec2;
mod eks;
mod facts;
mod fault;
mod hooks;
mod inherit;
mod instances;
mod login;
mod look_up;
mod network;
mod owner;
mod pinned;
mod preflight;
mod profile;
mod release;
mod role;
mod session;
mod tags;
mod targets;
mod template;

pub use backend::AwsBackend;
pub use connect::{connect, scaling_groups};
