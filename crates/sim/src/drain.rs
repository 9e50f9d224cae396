//! The rehearsal of a drain, together with what `check` says of the same nodes.

use std::collections::BTreeSet;

use remuda_engine::Cluster;
use remuda_model::finding::{BlockReason, WarnReason, Warning};
use remuda_model::report::Rehearsal;
use remuda_model::state::NodeId;
use remuda_planner::check::check;
use remuda_planner::decide::{DrainRequest, Task};
use remuda_planner::explain::warnings;

use crate::{Advise, Simulation, end_waits, rehearse_with};

/// Checks and rehearses a drain of these nodes.
pub fn rehearse_drain(
    simulation: &Simulation,
    ids: &[NodeId],
    request: &DrainRequest,
) -> (Rehearsal, Vec<Warning>) {
    let mut copy = simulation.fork();
    let mut request = request.clone();
    let mut warnings = warnings(simulation.cluster.state(), ids, &request.policy);
    let (awaited, accepted) = end_waits(&mut copy, ids, &mut request.policy);
    let verdicts = check(copy.cluster.state(), ids, true, &request.policy).nodes;
    let mut rehearsal = rehearse_with(&mut copy, &Task::Drain(request), Advise::IfSmall);
    // `check` tries more orders than one, and names the pods that exist rather than their simulated replacements.
    let mut foreseen: Vec<_> = verdicts
        .iter()
        .flat_map(|node| node.blockers.clone())
        .collect();
    let mut gaps = BTreeSet::new();
    foreseen.retain(|blocker| {
        blocker.reason != BlockReason::IncompleteInput || gaps.insert(blocker.cause.clone())
    });
    if !foreseen.is_empty() {
        rehearsal.blockers = foreseen;
        (rehearsal.advice, rehearsal.range_seconds) = (None, None);
    }
    rehearsal.blockers.extend(awaited);
    rehearsal.completes = rehearsal.blockers.is_empty();
    warnings.extend(
        verdicts
            .into_iter()
            .flat_map(|node| node.warnings)
            .filter(|warning| warning.reason == WarnReason::Preempts),
    );
    warnings.extend(accepted);
    (rehearsal, warnings)
}
