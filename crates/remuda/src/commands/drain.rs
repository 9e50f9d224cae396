//! `drain`.

use std::time::Duration;

use remuda_core::check::check;
use remuda_core::decide::{DrainRequest, Task, assume_replacements_start};
use remuda_core::explain::counted;
use remuda_core::finding::Warning;
use remuda_core::fleet::DrainPolicy;
use remuda_core::report::Rehearsal;
use remuda_core::state::NodeId;
use remuda_engine::{Cluster, run};
use remuda_report::text;
use remuda_sim::{Advise, Simulation, rehearse_with};

use super::gate::SIMULATED;
use crate::args::{ClusterArgs, DrainArgs, DryRun};
use crate::exit::{Code, Failure, Result};
use crate::progress::Progress;
use crate::{console, source};

pub fn drain(args: &DrainArgs, cluster: &ClusterArgs) -> Result<Code> {
    if !args.nodes.are_given() || args.nodes.selector.as_ref().is_some_and(|selector| selector.is_empty()) {
        return Err(Failure::invalid("name the nodes to drain, or select them with -l"));
    }
    let live = source::connect(cluster)?;
    let mut reading = source::read(cluster, live.as_deref())?;
    let ids = args.nodes.choose(&reading.state)?;
    remuda_core::format::check_nodes(ids.iter().filter_map(|id| reading.state.node(*id))).map_err(Failure::failed)?;
    let nodes = ids.iter().filter_map(|id| reading.state.node(*id)).map(|node| node.name.clone()).collect();
    let mut request = DrainRequest { nodes, policy: policy(args), timeout: None, awaits_replacements: true };
    reading.save(cluster)?;
    assume_replacements_start(&mut reading.state, &ids, reading.now);
    let mut simulation = reading.simulate(None, None)?;

    // The rehearsal's times are guesses, so it runs without the user's time limit.
    let (rehearsal, warnings) = console::busy("Rehearsing", || foresee(&simulation, &ids, &request));
    args.run.show(|style| {
        text::joined([
            text::rehearsal(&rehearsal, style),
            text::warnings(&warnings, style),
            text::assumptions(&simulation.assumptions, style),
        ])
    });
    args.run.pass(&rehearsal)?;
    if args.dry_run != DryRun::None {
        return Ok(args.run.end_idle([]));
    }
    let place = live.as_ref().map_or(SIMULATED.to_owned(), |live| live.description());
    args.run.ask(&place, &format!("Drain {}?", counted(request.nodes.len(), "node")))?;

    // A user who insists knows that some pod will not run again.
    request.awaits_replacements = rehearsal.completes;
    if !args.timeout.is_zero() {
        (request.timeout, request.policy.stall_timeout) = (Some(args.timeout), args.timeout);
    }
    let task = Task::Drain(request);
    let mut real = live.map(|live| live.take_control(&task)).transpose()?;
    let target: &mut dyn Cluster = real.as_deref_mut().unwrap_or(&mut simulation.cluster);
    let (outcome, _) = run(&task, target, None, &mut Progress::start(args.run.output));
    source::save(cluster, &simulation)?;
    Ok(Code::from(&outcome))
}

/// Checks and rehearses a drain of these nodes.
pub(super) fn foresee(simulation: &Simulation, ids: &[NodeId], request: &DrainRequest) -> (Rehearsal, Vec<Warning>) {
    let verdicts = check(simulation.cluster.state(), ids, true, &request.policy).nodes;
    let mut rehearsal = rehearse_with(&mut simulation.fork(), &Task::Drain(request.clone()), Advise::IfSmall);
    // `check` tries more orders than one, and names the pods that exist rather than their simulated replacements.
    let foreseen: Vec<_> = verdicts.iter().flat_map(|node| node.blockers.clone()).collect();
    if !foreseen.is_empty() {
        (rehearsal.completes, rehearsal.blockers, rehearsal.advice) = (false, foreseen, None);
    }
    (rehearsal, verdicts.into_iter().flat_map(|node| node.warnings).collect())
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
