//! `drain`.

use std::time::Duration;

use remuda_engine::{Cluster, run};
use remuda_model::fleet::DrainPolicy;
use remuda_model::phrase::counted;
use remuda_planner::decide::{DrainRequest, Task};
use remuda_planner::explain::assume_starting_pods_get_ready;
use remuda_report::text;
use remuda_sim::rehearse_drain;

use super::gate::SIMULATED;
use crate::args::{ClusterArgs, DrainArgs, DryRun};
use crate::exit::{Code, CommandError, Result};
use crate::progress::Reporter;
use crate::{console, source};

pub(super) fn drain(args: &DrainArgs, cluster: &ClusterArgs) -> Result<Code> {
    if !args.nodes.are_given()
        || args
            .nodes
            .selector
            .as_ref()
            .is_some_and(|selector| selector.is_empty())
    {
        return Err(CommandError::invalid(
            "name the nodes to drain, or select them with -l",
        ));
    }
    let live = source::connect(cluster)?;
    let mut reading = source::read(cluster, live.as_deref())?;
    let ids = args.nodes.choose(&reading.state)?;
    remuda_model::format::check_nodes(ids.iter().filter_map(|id| reading.state.node(*id)))
        .map_err(CommandError::failed)?;
    let nodes = ids
        .iter()
        .filter_map(|id| reading.state.node(*id))
        .map(|node| node.name.clone())
        .collect();
    let mut request = DrainRequest {
        nodes,
        policy: policy(args),
        timeout: None,
        awaits_replacements: true,
    };
    reading.save(cluster)?;
    let refused = source::dry_run(live.as_deref(), &reading.state, &ids, &request.policy);
    assume_starting_pods_get_ready(&mut reading.state, reading.now);
    let mut simulation = reading.simulate(None, None)?;

    // The rehearsal's times are guesses, so it runs without the user's time limit.
    let (mut rehearsal, warnings) =
        console::busy("Rehearsing", || rehearse_drain(&simulation, &ids, &request));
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
        args.run.refuse_if_blocked(
            &rehearsal.blockers,
            "the API server would refuse a replacement",
        )?;
    }
    if args.dry_run != DryRun::None {
        args.run
            .refuse_unless_allowed(&rehearsal.blockers, "the rehearsal is blocked")?;
        return Ok(args.run.end_idle([]));
    }
    args.run.pass(&rehearsal)?;
    let place = live
        .as_ref()
        .map_or(SIMULATED.to_owned(), |live| live.description());
    args.run.ask(
        &place,
        &format!("Drain {}?", counted(request.nodes.len(), "node")),
    )?;

    if !args.timeout.is_zero() {
        request.timeout = Some(args.timeout);
        request.policy.stall_timeout = args.timeout;
    }
    let task = Task::Drain(request);
    let mut real = live.map(|live| live.take_control(&task)).transpose()?;
    let target: &mut dyn Cluster = real.as_deref_mut().unwrap_or(&mut simulation.cluster);
    let (outcome, _) = run(&task, target, None, &mut Reporter::start(args.run.output));
    source::save(cluster, &simulation)?;
    Ok(Code::from(&outcome))
}

fn policy(args: &DrainArgs) -> DrainPolicy {
    let policy = args.pods.policy(false);
    DrainPolicy {
        grace_period: u64::try_from(args.grace_period)
            .ok()
            .map(Duration::from_secs),
        load_balancer_wait: args.load_balancer_wait.unwrap_or(policy.load_balancer_wait),
        unbudgeted_max_unavailable: args
            .unbudgeted_max_unavailable
            .unwrap_or(policy.unbudgeted_max_unavailable),
        ..policy
    }
}
