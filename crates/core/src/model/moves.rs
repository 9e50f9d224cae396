//! What remuda stores of the pods that it moves, until their replacements are ready.

use serde::{Deserialize, Serialize};

/// A pod that is to leave a node, or has left it. This is a stored format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MovedPod {
    pub uid: String,
    pub namespace: String,
    /// The kind of its topmost controller.
    pub kind: String,
    /// That controller's name.
    pub workload: String,
    /// How many ready pods the controller is to have again.
    pub ready: u32,
    /// A run has given up waiting for its replacement.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overdue: bool,
}
