//! The Auto Scaling groups under another controller's objects.

use remuda_model::cloud::Machine;
use remuda_provider::{Fault, Fence};

/// How a scaling group is found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GroupName {
    Own(String),
    /// The name of the managed node group that it is under.
    Managed(String),
}

/// A scaling group as the cloud has it now.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CloudGroup {
    pub min: u32,
    pub desired: u32,
    pub max: u32,
    pub machines: Vec<Machine>,
    /// The size that the managed group above it shows, which trails its own.
    pub desired_on_file: Option<u32>,
    pub range_on_file: Option<(u32, u32)>,
    /// That group is in a state in which its controller stops before it looks at sizes.
    pub is_impaired: bool,
}

/// Scaling groups that another controller has made. The caller vouches that they may be changed.
pub trait ScalingGroups {
    /// It shows every write that succeeded here. `None` if there is no such group.
    fn read(&mut self, name: &GroupName) -> Result<Option<CloudGroup>, Fault>;
    /// Is a conflict if the size is no longer `from`, or if the group has more than `to` machines.
    fn resize(&mut self, name: &GroupName, from: u32, to: u32) -> Result<(), Fault>;
    /// Terminates one machine, and lowers the size with it. It is safe to repeat.
    fn terminate(&mut self, name: &GroupName, machine: &str) -> Result<(), Fault>;
    /// The tags of the role that their machines would have, if there is one of this name.
    fn role_tags(&mut self, role: &str) -> Result<Option<remuda_model::api::Labels>, Fault>;
    /// From now on, it sends no write once this fence has closed.
    fn guard(&mut self, _fence: Fence) {}
}
