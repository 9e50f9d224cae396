//! What comes before a rollout that Cluster API carries out: its gate, and its Leases.

use remuda_engine::{Fence, Objects};
use remuda_model::accept::{self, Acceptances};
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::fleet::DrainPolicy;
use remuda_model::state::{ClusterState, NodeId};
use remuda_model::time::spell;
use remuda_planner::explain::{holds, losses};

use crate::args::RunArgs;
use crate::console;
use crate::exit::{Failure, Result};

pub const DELEGATED: &str = "Cluster API picks and drains these machines itself. It keeps disruption budgets, until a drain \
    timeout that you have set. It has no canary, does not wait for load balancers, does not pace workloads with no \
    budget, may move a pod twice, and goes on if this command is stopped.";

/// How Cluster API drains.
pub fn policy(accept: &Acceptances) -> DrainPolicy {
    DrainPolicy { force: true, accept: accept.clone(), ..DrainPolicy::default() }
}

/// The data and the work that would be lost if Cluster API drained and removed these nodes.
pub fn harms(state: &ClusterState, nodes: &[NodeId], accept: &Acceptances) -> Vec<Blocker> {
    let unwaited = |blocker: Blocker| {
        // The last sentence says that remuda waits for the pod.
        let why = blocker.message.rsplit_once(". ").map_or(blocker.message.as_str(), |(why, _)| why);
        Blocker { message: format!("{why}. Cluster API would not wait for it, so start once it has ended."), ..blocker }
    };
    let held = holds(state, nodes, &policy(accept)).into_iter().map(unwaited);
    losses(state, nodes, None, accept).into_iter().chain(held).collect()
}

/// A blocker if an owner has machines and none is a node here, so that nothing is known of what runs on them.
pub fn unseen(owner: &str, machines: &[String], state: &ClusterState, accept: &Acceptances) -> Option<Blocker> {
    let (reason, name) = (BlockReason::IncompleteInput, owner.rsplit(' ').next().unwrap_or(owner));
    let is_elsewhere = !machines.is_empty() && machines.iter().all(|id| state.node_of_machine(id).is_none());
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
    })
}

/// Refuses a blocked rollout. Nothing stops it once it has begun, so only `--accept` waives a loss.
pub fn pass(run: &RunArgs, blockers: &[Blocker], what: &str) -> Result<()> {
    let is_loss =
        |it: &Blocker| it.is_waited_for() || matches!(it.reason, BlockReason::LocalData | BlockReason::DaemonsetLost);
    if blockers.iter().any(is_loss) {
        run.pass_unless_firmly(blockers, what)
    } else {
        run.pass_unless_insisting(blockers, what)
    }
}

/// Takes a Lease in the cluster of these objects.
pub fn lease(objects: &dyn Objects, name: &str) -> Result<Fence> {
    let mut announced = false;
    Ok(objects.lease(name, &mut |holder, left| {
        if !std::mem::replace(&mut announced, true) {
            console::say(&format!("{holder} holds the Lease. If that run is dead, it lapses within {}.", spell(left)));
        }
    })?)
}

/// The refusal of work that is no longer what the user agreed to.
pub fn outdated() -> Failure {
    Failure::failed("the cluster changed after the plan was made, so nothing was done; run this again")
}
