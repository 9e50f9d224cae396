//! The writes that remuda makes to a cluster.

use std::time::Duration;

use crate::api::{Actor, NodeEdit, Pod, WorkloadKey};
use crate::fleet::DrainPolicy;

/// A write to the cluster. Each names what it expects to find, so a stale decision does no harm.
#[derive(Debug, Clone, PartialEq)]
pub enum ClusterStep {
    /// Applies edits to the newest copy of a node, in one write.
    EditNode {
        name: String,
        uid: String,
        edits: Vec<NodeEdit>,
    },
    DeleteNode {
        name: String,
        uid: String,
    },
    Evict(Eviction),
    /// Raises a Deployment from one replica to two, and notes who did. Is a conflict if it does not have one.
    Surge {
        deployment: WorkloadKey,
        actor: Actor,
    },
    /// Removes that note, and returns the Deployment to one replica if it still has two.
    Unsurge {
        deployment: WorkloadKey,
    },
}

/// A request for one pod to leave.
#[derive(Debug, Clone, PartialEq)]
pub struct Eviction {
    pub namespace: String,
    pub name: String,
    /// A pod of the same name with another UID is left alone.
    pub uid: String,
    pub node: String,
    pub grace_period: Option<Duration>,
    /// Deletes the pod instead of using the Eviction API.
    pub bypass_budgets: bool,
    /// It is meant for an operator to refuse, and is not sent if a dry run shows that it would succeed.
    pub only_if_refused: bool,
}

impl Eviction {
    /// Why one that is [only sent if refused](Eviction::only_if_refused) was not sent.
    pub const UNOPPOSED: &str =
        "a dry run shows that its operator would let it be stopped instead of moving it";

    /// The request for this very pod.
    pub fn of(pod: &Pod, policy: &DrainPolicy) -> Eviction {
        Eviction {
            namespace: pod.template.namespace.clone(),
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            node: pod.node.clone().unwrap_or_default(),
            grace_period: policy.grace_period,
            bypass_budgets: policy.disable_eviction,
            only_if_refused: false,
        }
    }
}
