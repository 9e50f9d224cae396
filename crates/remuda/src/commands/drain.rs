//! `drain`.

use std::collections::BTreeSet;
use std::time::Duration;

use remuda_engine::{Cluster, run};
use remuda_model::finding::{BlockReason, WarnReason, Warning};
use remuda_model::fleet::DrainPolicy;
use remuda_model::phrase::counted;
use remuda_model::report::Rehearsal;
use remuda_model::state::NodeId;
use remuda_planner::check::check;
use remuda_planner::decide::{DrainRequest, Task, assume_replacements_start};
use remuda_planner::explain::warnings;
use remuda_report::text;
use remuda_sim::{Advise, Simulation, end_waits, rehearse_with};

use super::gate::SIMULATED;
use crate::args::{ClusterArgs, DrainArgs, DryRun};
use crate::exit::{Code, Failure, Result};
use crate::progress::Reporter;
use crate::{console, source};

pub fn drain(args: &DrainArgs, cluster: &ClusterArgs) -> Result<Code> {
    if !args.nodes.are_given() || args.nodes.selector.as_ref().is_some_and(|selector| selector.is_empty()) {
        return Err(Failure::invalid("name the nodes to drain, or select them with -l"));
    }
    let live = source::connect(cluster)?;
    let mut reading = source::read(cluster, live.as_deref())?;
    let ids = args.nodes.choose(&reading.state)?;
    remuda_model::format::check_nodes(ids.iter().filter_map(|id| reading.state.node(*id))).map_err(Failure::failed)?;
    let nodes = ids.iter().filter_map(|id| reading.state.node(*id)).map(|node| node.name.clone()).collect();
    let mut request = DrainRequest { nodes, policy: policy(args), timeout: None, awaits_replacements: true };
    reading.save(cluster)?;
    let refused = source::dry_run(live.as_deref(), &reading.state, &ids, &request.policy);
    assume_replacements_start(&mut reading.state, &ids, reading.now);
    let mut simulation = reading.simulate(None, None)?;

    // The rehearsal's times are guesses, so it runs without the user's time limit.
    let (mut rehearsal, warnings) = console::busy("Rehearsing", || foresee(&simulation, &ids, &request));
    rehearsal.completes &= refused.is_empty();
    rehearsal.blockers.extend(refused.iter().cloned());
    args.run.show(|style| {
        text::joined([
            text::rehearsal(&rehearsal, style),
            text::warnings(&warnings, style),
            text::assumptions(&simulation.assumptions, style),
        ])
    });
    // A run asks the server nothing more, so it would not meet its refusals again.
    if !refused.is_empty() {
        args.run.pass_unless_firmly(&rehearsal.blockers, "the API server would refuse a replacement")?;
    }
    if args.dry_run != DryRun::None {
        args.run.pass_unless_insisting(&rehearsal.blockers, "the rehearsal is blocked")?;
        return Ok(args.run.end_idle([]));
    }
    args.run.pass(&rehearsal)?;
    let place = live.as_ref().map_or(SIMULATED.to_owned(), |live| live.description());
    args.run.ask(&place, &format!("Drain {}?", counted(request.nodes.len(), "node")))?;

    if !args.timeout.is_zero() {
        (request.timeout, request.policy.stall_timeout) = (Some(args.timeout), args.timeout);
    }
    let task = Task::Drain(request);
    let mut real = live.map(|live| live.take_control(&task)).transpose()?;
    let target: &mut dyn Cluster = real.as_deref_mut().unwrap_or(&mut simulation.cluster);
    let (outcome, _) = run(&task, target, None, &mut Reporter::start(args.run.output));
    source::save(cluster, &simulation)?;
    Ok(Code::from(&outcome))
}

/// Checks and rehearses a drain of these nodes.
pub(super) fn foresee(simulation: &Simulation, ids: &[NodeId], request: &DrainRequest) -> (Rehearsal, Vec<Warning>) {
    let (mut copy, mut request) = (simulation.fork(), request.clone());
    let mut warnings = warnings(simulation.cluster.state(), ids, &request.policy);
    let (awaited, accepted) = end_waits(&mut copy, ids, &mut request.policy);
    let verdicts = check(copy.cluster.state(), ids, true, &request.policy).nodes;
    let mut rehearsal = rehearse_with(&mut copy, &Task::Drain(request), Advise::IfSmall);
    // `check` tries more orders than one, and names the pods that exist rather than their simulated replacements.
    let mut foreseen: Vec<_> = verdicts.iter().flat_map(|node| node.blockers.clone()).collect();
    let mut gaps = BTreeSet::new();
    foreseen.retain(|it| it.reason != BlockReason::IncompleteInput || gaps.insert(it.cause.clone()));
    if !foreseen.is_empty() {
        (rehearsal.blockers, rehearsal.advice) = (foreseen, None);
    }
    rehearsal.blockers.extend(awaited);
    rehearsal.completes = rehearsal.blockers.is_empty();
    warnings.extend(verdicts.into_iter().flat_map(|node| node.warnings).filter(|it| it.reason == WarnReason::Preempts));
    warnings.extend(accepted);
    (rehearsal, warnings)
}

fn policy(args: &DrainArgs) -> DrainPolicy {
    let policy = args.pods.policy(false);
    DrainPolicy {
        grace_period: u64::try_from(args.grace_period).ok().map(Duration::from_secs),
        load_balancer_wait: args.load_balancer_wait.unwrap_or(policy.load_balancer_wait),
        unbudgeted_max_unavailable: args.unbudgeted_max_unavailable.unwrap_or(policy.unbudgeted_max_unavailable),
        ..policy
    }
}
