//! The rehearsal of a roll that runs a command for each node. The command itself only takes time.

use std::time::Duration;

use remuda_engine::{Caller, Cluster};
use remuda_model::api::Object;
use remuda_model::checks::{Call, Occasion, Purpose};
use remuda_model::gaps;
use remuda_model::record::Record;
use remuda_model::report::{Plan, PoolPlan, Rehearsal};
use remuda_model::roll::ROLL;
use remuda_model::time::{Time, spell};
use remuda_planner::decide::{InPlaceRequest, Task, cut_short, quorum_blocker};
use remuda_planner::explain::{standing_blockers, warnings};
use remuda_planner::roll::waiting_pods;

use crate::rehearse::carry_out;
use crate::{Simulation, end_waits};

/// Stands in for whoever makes a run's calls. Gates and hooks pass at once.
#[derive(Default)]
pub struct RehearsedCommands(Vec<(Occasion, Time)>);

impl RehearsedCommands {
    /// With the wait for the node.
    const DURATION: Duration = Duration::from_secs(120);
}

impl Caller for RehearsedCommands {
    fn start(&mut self, call: &Call, now: Time) {
        let takes = if call.occasion.purpose == Purpose::Exec {
            Self::DURATION.min(call.timeout)
        } else {
            Duration::ZERO
        };
        self.0.push((call.occasion.clone(), now + takes));
    }

    fn ended(&mut self, now: Time) -> Vec<(Occasion, Result<(), String>)> {
        self.0
            .extract_if(.., |(_, end)| *end <= now)
            .map(|(occasion, _)| (occasion, Ok(())))
            .collect()
    }

    fn next_look(&self, now: Time) -> Time {
        self.0.iter().map(|(_, end)| *end).min().unwrap_or(now)
    }
}

/// Rehearses the roll in `record` on a copy. `pool` names the nodes that are left.
pub fn rehearse_in_place(
    simulation: &Simulation,
    record: &Record,
    pool: PoolPlan,
    request: &InPlaceRequest,
) -> Plan {
    let state = simulation.cluster.state();
    let policy = &request.policy;
    let left = pool.removes.iter().filter(|name| !policy.skips(name));
    let nodes = Vec::from_iter(left.filter_map(|name| Some(state.node_named(name)?.0)));
    let mut plan = Plan {
        fleet: ROLL.to_owned(),
        pools: vec![pool],
        ..Plan::default()
    };
    plan.warnings = [
        warnings(state, &nodes, policy),
        waiting_pods(state, &nodes, policy),
    ]
    .concat();
    plan.assumptions.clone_from(&simulation.assumptions);
    plan.assumptions.push(format!(
        "The command is assumed to succeed, and its node to be back, in {}.",
        spell(RehearsedCommands::DURATION)
    ));
    let mut foreseen = gaps::for_draining(state, &nodes, &policy.accept);

    // A member that is down goes first, and may then make the quorum for the others.
    let has_quorum = |id| {
        state.node(id).is_some_and(|node| !node.is_ready())
            && quorum_blocker(state, id, &policy.accept).is_none()
    };
    if !nodes.iter().copied().any(has_quorum) {
        foreseen.extend(
            nodes
                .iter()
                .filter_map(|id| quorum_blocker(state, *id, &policy.accept)),
        );
    }
    let in_roll = record.roll.iter().flat_map(|roll| &roll.nodes);
    foreseen.extend(
        in_roll
            .filter(|node| node.state.is_cut_short())
            .map(|node| cut_short(&node.name)),
    );
    let mut copy = simulation.fork();
    let mut request = InPlaceRequest {
        reboots: false,
        // How long it takes is a guess, which must not trip a limit of the user's.
        return_timeout: request.return_timeout.max(RehearsedCommands::DURATION),
        ..request.clone()
    };
    let (awaited, accepted) = end_waits(&mut copy, &nodes, &mut request.policy);
    foreseen.extend(standing_blockers(copy.cluster.state(), &nodes, policy));
    plan.warnings.extend(accepted);
    copy.cluster
        .mutate(|state, _| state.put(Object::Record(Box::new(record.clone()))));
    plan.rehearsal = match foreseen.is_empty() {
        true => carry_out(&mut copy, &Task::InPlace(request), None),
        false => Rehearsal {
            blockers: foreseen,
            ..Rehearsal::default()
        },
    };
    plan.rehearsal.blockers.extend(awaited);
    plan.rehearsal.completes = plan.rehearsal.blockers.is_empty();
    plan
}
