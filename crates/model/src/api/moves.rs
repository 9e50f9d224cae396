//! What remuda stores of the pods that it moves, until their replacements are ready.

use serde::{Deserialize, Serialize};

use super::{OwnerKind, WorkloadKey};
use crate::time::Time;

/// A pod that is to leave a node, or has left it. This is a stored format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MovedPod {
    pub uid: String,
    pub namespace: String,
    /// The kind of its topmost controller.
    pub kind: String,
    /// Only for a kind that Kubernetes does not have built in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    /// That controller's name.
    pub workload: String,
    /// How many ready pods the controller is to have again.
    pub ready: u32,
    /// When its node's drain began.
    pub since: Time,
    /// A run has given up waiting for its replacement.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overdue: bool,
}

impl MovedPod {
    /// The note for a pod of this controller.
    pub fn new(uid: &str, workload: &WorkloadKey, ready: u32, since: Time) -> MovedPod {
        let api_version = match &workload.kind {
            OwnerKind::Other { api_version, .. } => Some(api_version.clone()),
            _ => None,
        };
        MovedPod {
            uid: uid.to_owned(),
            namespace: workload.namespace.clone(),
            kind: workload.kind.to_string(),
            api_version,
            workload: workload.name.clone(),
            ready,
            since,
            overdue: false,
        }
    }

    /// Its controller.
    pub fn key(&self) -> WorkloadKey {
        let kind = match (&self.api_version, self.kind.as_str()) {
            (None, "Deployment") => OwnerKind::Deployment,
            (None, "ReplicaSet") => OwnerKind::ReplicaSet,
            (None, "StatefulSet") => OwnerKind::StatefulSet,
            (None, "ReplicationController") => OwnerKind::ReplicationController,
            (version, kind) => OwnerKind::Other {
                api_version: version.clone().unwrap_or_default(),
                kind: kind.to_owned(),
            },
        };
        WorkloadKey {
            namespace: self.namespace.clone(),
            kind,
            name: self.workload.clone(),
        }
    }
}
