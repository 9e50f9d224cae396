//! Machines in a load balancer's target groups, which know nothing of Nodes or their labels.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::ids::{GroupId, MachineId};
use crate::time::Time;

/// A machine's place in a target group.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub target_group: String,
    pub machine: MachineId,
    /// `None` is the target group's own.
    pub port: Option<u16>,
}

/// A target in one of the target groups that are attached to its machine's group.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TargetStatus {
    pub target: Target,
    pub health: TargetHealth,
    /// The group that would replace the machine, undrained, for leaving the target group.
    pub checked_by: Option<GroupId>,
}

/// What a load balancer makes of a target.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TargetHealth {
    Healthy,
    /// It fails its health checks, or has yet to pass them. With the load balancer's words.
    Unhealthy(String),
    /// No load balancer checks it.
    Unchecked,
    /// It has yet to be registered, or has been deregistered.
    Absent,
}

/// A write about targets. Each is safe to repeat.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TargetStep {
    /// Suspends these groups' health checks, and then deregisters the targets.
    Deregister {
        targets: Vec<Target>,
        suspend: BTreeSet<GroupId>,
    },
    /// Passes over a machine or a target group that is gone.
    Register {
        targets: Vec<Target>,
    },
    ResumeHealthChecks {
        group: GroupId,
    },
}

/// What remuda has done to target groups, stored before it is done, so that it undoes that and nothing else.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deregistered {
    pub machines: BTreeMap<MachineId, Deregistration>,
    /// The groups whose health checks are suspended meanwhile.
    pub suspended: BTreeSet<GroupId>,
}

/// One machine's way out of its target groups.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deregistration {
    pub at: Time,
    pub targets: BTreeSet<Target>,
}

impl Deregistered {
    pub fn is_empty(&self) -> bool {
        self.machines.is_empty() && self.suspended.is_empty()
    }
}

impl Target {
    /// The target group's name, which is the last but one part of its ARN.
    pub fn group_name(&self) -> &str {
        self.target_group
            .rsplit('/')
            .nth(1)
            .unwrap_or(&self.target_group)
    }
}

impl TargetStatus {
    pub fn is_registered(&self) -> bool {
        self.health != TargetHealth::Absent
    }
}

impl TargetStep {
    /// Brings a machine's targets to how they stand just after this step.
    pub fn lay_over(&self, statuses: &mut [TargetStatus]) {
        for status in statuses {
            let is_named = |targets: &[Target]| {
                let own = &status.target;
                targets.iter().any(|target| {
                    target.machine == own.machine && target.target_group == own.target_group
                })
            };
            match self {
                TargetStep::Deregister { targets, .. } if is_named(targets) => {
                    status.health = TargetHealth::Absent
                }
                TargetStep::Register { targets }
                    if is_named(targets) && !status.is_registered() =>
                {
                    status.health = TargetHealth::Unhealthy("being registered".to_owned());
                }
                _ => {}
            }
        }
    }
}
