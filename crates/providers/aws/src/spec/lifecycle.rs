//! The fields of a pool that say what the cloud does as its machines start, break and end.
//!
//! These types are stored in clusters: add fields with defaults, and rename none.

use serde::{Deserialize, Serialize};

use remuda_model::amount::Amount;
use remuda_model::fleet::Confidential;

/// Holds a machine as it launches or terminates, until someone answers or the time is up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LifecycleHook {
    pub name: String,
    pub transition: Transition,
    pub timeout_seconds: u32,
    pub default_result: HookResult,
    /// The ARN of the queue or topic to notify.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notification_target: Option<String>,
    /// The ARN of the role that notifies it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Confidential>,
}

impl Default for LifecycleHook {
    /// AWS's own defaults.
    fn default() -> LifecycleHook {
        LifecycleHook {
            name: String::new(),
            transition: Transition::Terminating,
            timeout_seconds: 3600,
            default_result: HookResult::Abandon,
            notification_target: None,
            role: None,
            metadata: None,
        }
    }
}

/// When a hook holds a machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transition {
    Launching,
    Terminating,
}

/// What happens when a hook's time is up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HookResult {
    Continue,
    Abandon,
}

/// The cloud's own repair of unhealthy nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeRepair {
    pub enabled: bool,
    /// Repairs stop while more nodes than this are unhealthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unhealthy: Option<Amount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_parallel: Option<Amount>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<RepairOverride>,
}

/// What to do about one reason for one condition of a node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RepairOverride {
    pub condition: String,
    pub reason: String,
    pub after_minutes: u32,
    pub action: RepairAction,
}

/// How a node is repaired.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RepairAction {
    Replace,
    Reboot,
    NoAction,
}
