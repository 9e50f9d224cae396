//! The AWS backends. [`AwsBackend`] is the way in.
//!
//! The modules form layers, and no import leads upwards or in a circle. From the bottom:
//!
//! 1. Faults, tags, names, the account's clients, findings, and the `settings` that can be inherited.
//! 2. `session`: the checked connection, with its `cache`.
//! 3. AWS's resources: `instances`, `image`, `role`, `profile`, `template`, `scaling_group` and `nodegroup`.
//! 4. What is worked out from those: `network`, `access`, `targets`, `look_up`, `inherit` and `candidate`.
//! 5. The backends `asg`, `ec2` and `eks`. A managed node group is an Auto Scaling group underneath, so `eks` uses `asg`.
//! 6. `preflight`, which checks a plan, and `dispatch`, which routes each step to its backend.

mod access;
mod account;
mod adapters;
mod asg;
mod backend;
mod bootstrap;
mod cache;
mod candidate;
mod clock;
mod cluster;
mod connect;
mod convert;
mod dispatch;
mod ec2;
mod eks;
mod facts;
mod fault;
mod finding;
mod hooks;
mod image;
mod inherit;
mod instances;
mod kind;
mod login;
mod look_up;
mod needs;
mod network;
mod nodegroup;
mod owner;
mod pinned;
mod preflight;
mod profile;
mod registration;
mod release;
mod role;
mod roll;
mod scaling_group;
mod session;
mod settings;
mod tags;
mod targets;
mod template;

pub use backend::AwsBackend;
pub use connect::{connect, scaling_groups};
pub use roll::AutoScalingGroups;
