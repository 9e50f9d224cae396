//! Making an existing group a pool's own, with no node replaced.

use crate::cloud::{Group, Machine};
use crate::fleet::{MachineSpec, Settings};
use crate::generation::Pins;
use crate::model::Labels;

/// A group that no Fleet owns, described as the pool that it would be.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Candidate {
    /// What the user calls it, and a pool's `adopts` names.
    pub name: String,
    /// As a listing will show it once it is adopted, but with no owner yet.
    pub group: Group,
    pub machines: Vec<Machine>,
    pub spec: MachineSpec,
    /// The fields of `spec` that could not be read, such as `disk` or `maxPods`.
    pub unknown: Vec<String>,
    pub pins: Pins,
    /// Its `zones` are those that it launches in.
    pub settings: Settings,
    /// Labels that its nodes have and no others do, for `replaces`. Empty if there are none.
    pub node_labels: Labels,
    /// What it sets that a pool cannot say, and why it cannot be adopted as it is, as sentences.
    pub gaps: Vec<String>,
    /// Whether its backend could run it as one of its own.
    pub adoptable: bool,
}
