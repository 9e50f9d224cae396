//! What stands in the way of a rollout that Cluster API carries out.

use remuda_model::accept::{self, Acceptances};
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::fleet::DrainPolicy;
use remuda_model::state::{ClusterState, NodeId};
use remuda_planner::explain::{self, holds};

pub const DELEGATED: &str = "Cluster API picks and drains these machines itself. It keeps disruption budgets, until a drain \
    timeout that you have set. It has no canary, does not wait for load balancers, does not pace workloads with no \
    budget, may move a pod twice, and goes on if this command is stopped.";

/// How Cluster API drains.
pub(crate) fn policy(accept: &Acceptances) -> DrainPolicy {
    DrainPolicy {
        force: true,
        accept: accept.clone(),
        ..DrainPolicy::default()
    }
}

/// The data and the work that would be lost if Cluster API drained and removed these nodes.
pub(crate) fn losses(state: &ClusterState, nodes: &[NodeId], accept: &Acceptances) -> Vec<Blocker> {
    let unwaited = |blocker: Blocker| {
        // The last sentence says that remuda waits for the pod.
        let why = blocker
            .message
            .rsplit_once(". ")
            .map_or(blocker.message.as_str(), |(why, _)| why);
        Blocker {
            message: format!(
                "{why}. Cluster API would not wait for it, so start once it has ended."
            ),
            ..blocker
        }
    };
    let held = holds(state, nodes, &policy(accept))
        .into_iter()
        .map(unwaited);
    explain::losses(state, nodes, None, accept)
        .into_iter()
        .chain(held)
        .collect()
}

/// A blocker if an owner has machines and none is a node here, so that nothing is known of what runs on them.
pub(crate) fn unseen(
    owner: &str,
    machines: &[String],
    state: &ClusterState,
    accept: &Acceptances,
) -> Option<Blocker> {
    let reason = BlockReason::IncompleteInput;
    let name = owner.rsplit(' ').next().unwrap_or(owner);
    let is_elsewhere = !machines.is_empty()
        && machines
            .iter()
            .all(|id| state.node_of_machine(id).is_none());
    (is_elsewhere && !accept.cover(reason, || [name])).then(|| Blocker {
        reason,
        pod: None,
        node: None,
        cause: owner.to_owned(),
        message: format!(
            "No machine of {owner} is a node in this cluster, so its pods and its data were not checked. Name their \
             cluster with --context, and this one with --management-context."
        ),
        fix: accept::fix(reason, name, "rolls them unchecked"),
    context: Default::default(),})
}

/// Whether a blocker tells of something that would be lost, rather than of a drain that would hang.
pub fn is_loss(blocker: &Blocker) -> bool {
    blocker.is_waited_for()
        || matches!(
            blocker.reason,
            BlockReason::LocalData | BlockReason::DaemonsetLost
        )
}
