//! A tool that owns groups of machines, as `roll` works through it.

use std::time::Duration;

use remuda_model::api::Node;
use remuda_model::cloud::Machine;
use remuda_model::ids::MachineId;
use remuda_model::roll::{BorrowedGroup, ForeignGroup};
use remuda_model::targets::TargetStep;

use crate::{Fault, Fence};

/// A group at one moment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GroupNow {
    /// How many machines it is to have.
    pub desired: u32,
    /// Those that have an id. One that no longer counts towards `desired` is terminating.
    pub machines: Vec<Machine>,
    pub launch_error: Option<String>,
}

/// It decides nothing. Each write is safe to repeat, and none lets the owner choose which machine goes.
pub trait Owner {
    /// The [`BorrowedGroup::way`] of its groups.
    fn way(&self) -> &'static str;

    /// The groups that these nodes are in. It makes no call if none of them can be its own.
    fn find(&mut self, nodes: &[&Node]) -> Result<Vec<ForeignGroup>, Fault>;

    /// It shows every write that succeeded here, and writes nothing.
    fn read(&mut self, group: &BorrowedGroup) -> Result<GroupNow, Fault>;

    /// Adds machines, or gives up launches that have no machine yet. Is a conflict if the size is no longer `from`.
    fn resize(&mut self, group: &BorrowedGroup, from: u32, to: u32) -> Result<(), Fault>;

    /// Terminates one machine, and lowers the size with it.
    fn remove(&mut self, group: &BorrowedGroup, machine: &MachineId) -> Result<(), Fault>;

    /// Goes on with a step of several writes, which this run or a killed one has begun.
    fn carry_on(&mut self, _group: &BorrowedGroup) -> Result<(), Fault> {
        Ok(())
    }

    /// Only for machines that it lists with targets.
    fn retarget(&mut self, _step: &TargetStep) -> Result<(), Fault> {
        Ok(())
    }

    /// Puts the group's settings back. Returns what it could not, as sentences.
    fn restore(&mut self, group: &BorrowedGroup) -> Result<Vec<String>, Fault>;

    /// From now on, it sends no write once this fence has closed.
    fn guard(&mut self, fence: Fence);

    /// How long a reading stays good.
    fn poll_interval(&self) -> Duration {
        Duration::from_secs(1)
    }
}
