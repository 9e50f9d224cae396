//! What a rehearsal takes on trust, so that it can find what lies behind: waits that only others can end.

use remuda_engine::Cluster;
use remuda_model::accept::Acceptance;
use remuda_model::api::Phase;
use remuda_model::finding::{BlockReason, Blocker, Warning};
use remuda_model::fleet::DrainPolicy;
use remuda_model::state::NodeId;
use remuda_planner::explain::{Hold, assume_budgets_yield, finality, held_pods, holds};
use remuda_planner::operators::undecided;

use crate::cluster::Simulation;

/// Ends the waits of a drain of these nodes, in a simulation that is only rehearsed on: running work finishes, marked
/// pods and those with data on their node may go, unknown operators move their pods,
/// and accepted budgets give way. Returns the pods that a real run would wait for, and those budgets.
pub fn end_waits(
    simulation: &mut Simulation,
    nodes: &[NodeId],
    policy: &mut DrainPolicy,
) -> (Vec<Blocker>, Vec<Warning>) {
    let state = simulation.cluster.state();
    let mut blockers = holds(state, nodes, policy);
    blockers.extend(undecided(state, nodes, policy));
    let has_budgets = policy
        .accept
        .0
        .iter()
        .any(|acceptance| acceptance.reason == BlockReason::BudgetExhausted);
    if blockers.is_empty() && !has_budgets {
        return (Vec::new(), Vec::new());
    }
    let held = held_pods(state, nodes, policy);
    let ending = Vec::from_iter(
        held.iter()
            .filter(|(entry, _)| finality(state, entry, u32::MAX).is_some())
            .map(|(entry, _)| entry.id),
    );
    let with_data = held.iter().filter(|(_, hold)| *hold == Hold::HostData);
    let freed = Vec::from_iter(with_data.map(|(entry, hold)| Acceptance {
        reason: hold.reason(),
        object: Some(entry.pod.full_name()),
    }));
    let warnings = simulation.cluster.mutate(|state, _| {
        for id in ending {
            state.update_pod(id, |pod| (pod.phase, pod.ready) = (Phase::Succeeded, false));
        }
        assume_budgets_yield(state, nodes, policy)
    });
    policy.accept.0.extend(freed);
    let on_trust = [BlockReason::DoNotEvict, BlockReason::OperatorDecides];
    policy.accept.0.extend(on_trust.map(|reason| Acceptance {
        reason,
        object: None,
    }));
    (blockers, warnings)
}
