//! The AWS provider, without the SDK: its fields and rules, hashes, instance types and images, user data and IAM.

pub mod adoption;
pub mod bootstrap;
pub mod catalog;
mod fields;
mod hash;
pub mod iam;
mod pool;
mod provider;
pub mod rules;
pub mod scaling_groups;
mod snapshot;
pub mod spec;
mod succession;
pub mod terraform;

pub use provider::{Aws, ConnectAws};
