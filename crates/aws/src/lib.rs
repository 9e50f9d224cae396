//! The AWS backends.
//!
//! [`AwsBackend`] is the way in. `asg` is the only module that knows Auto Scaling groups. The rest
//! (look-ups, launch templates, bootstrap data, instance profiles, tags and faults) serves any backend.

mod account;
mod asg;
mod backend;
mod bootstrap;
mod cluster;
mod dispatch;
mod fault;
mod instances;
mod look_up;
mod owner;
mod profile;
mod role;
mod session;
mod tags;
mod template;

pub use backend::AwsBackend;
