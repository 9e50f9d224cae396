//! `drain`.

use std::collections::BTreeSet;
use std::time::Duration;

use super::checking::{Calls, rehearse_skipping, skipped};
use remuda_engine::Description;
use remuda_engine::{Cluster, run};
use remuda_model::checks::HookStage;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::fleet::DrainPolicy;
use remuda_model::phrase::counted;
use remuda_model::report::Rehearsal;
use remuda_planner::decide::{DrainRequest, Task};
use remuda_planner::explain::assume_starting_pods_get_ready;
use remuda_report::text;
use remuda_sim::rehearse_drain;

use super::gate::SIMULATED;
use crate::args::{ClusterArgs, DrainArgs, DryRun};
use crate::exit::{Code, CommandError, Result};

use crate::source;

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
    let policy = args.policy()?;
    let notify = args.checking.notify()?;
    if let Some((stage, _)) = policy
        .checks
        .hooks
        .iter()
        .find(|(stage, _)| matches!(stage, HookStage::AfterReady | HookStage::AfterCanary))
    {
        return Err(CommandError::invalid(format!(
            "a drain has no stage {}; use beforeDrain, afterDrain or end",
            stage.name()
        )));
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
    reading.save(cluster)?;
    let refused = source::dry_run(live.as_deref(), &reading.state, &ids, &policy);
    let mut task = Task::Drain(DrainRequest {
        nodes,
        policy,
        timeout: None,
        awaits_replacements: true,
    });
    let calls = Calls::of(&task, notify, live.as_deref())?;
    assume_starting_pods_get_ready(&mut reading.state, reading.now);
    let mut simulation = reading.simulate(None, None)?;
    // The rehearsal's times are guesses, so it runs without the user's time limit.
    let rehearse = |task: &Task| {
        let Task::Drain(request) = task else {
            return Default::default();
        };
        let state = simulation.cluster.state();
        let left = ids.iter().copied().filter(|id| {
            state
                .node(*id)
                .is_some_and(|node| !request.policy.skips(&node.name))
        });
        let (mut rehearsal, warnings) = rehearse_drain(&simulation, &Vec::from_iter(left), request);
        add_refusals(&mut rehearsal, &refused, task);
        (rehearsal, warnings)
    };
    let (rehearsal, warnings) =
        rehearse_skipping(&mut task, rehearse, |(rehearsal, _)| &rehearsal.blockers);
    args.run.show(|style| {
        text::joined([
            text::rehearsal(&rehearsal, style),
            skipped(&task, style),
            text::warnings(&warnings, style),
            text::checks(&calls.listed, style),
            text::assumptions(&simulation.assumptions, style),
        ])
    });
    if let Some(code) = args.clear(&rehearsal, &refused, &task)? {
        return Ok(code);
    }
    let place = live
        .as_ref()
        .map_or(SIMULATED.to_owned(), |live| live.description());
    let nodes = ids.len()
        - BTreeSet::from_iter(task.skipped().iter().map(|blocker| &blocker.node))
            .len()
            .min(ids.len());
    args.run
        .ask(&place, &format!("Drain {}?", counted(nodes, "node")))?;
    if let (Task::Drain(request), false) = (&mut task, args.timeout.is_zero()) {
        request.timeout = Some(args.timeout);
        request.policy.stall_timeout = args.timeout;
    }
    let mut real = live.map(|live| live.take_control(&task)).transpose()?;
    let target: &mut dyn Cluster = real.as_deref_mut().unwrap_or(&mut simulation.cluster);
    let description = Description {
        what: format!("drain {}", counted(nodes, "node")),
        nodes: nodes as u32,
        estimated_seconds: Some(rehearsal.seconds),
    };
    let (outcome, _) = run(
        &task,
        target,
        None,
        &mut calls.reporter(args.run.output, description),
    );
    source::save(cluster, &simulation)?;
    Ok(Code::from(&outcome))
}

/// Adds what the API server would refuse, on the nodes that the task does not pass over.
pub(super) fn add_refusals(rehearsal: &mut Rehearsal, refused: &[Blocker], task: &Task) {
    let stands = |refusal: &&Blocker| {
        task.skipped()
            .iter()
            .all(|skipped| skipped.node != refusal.node)
    };
    rehearsal
        .blockers
        .extend(refused.iter().filter(stands).cloned());
    rehearsal.completes = rehearsal.blockers.is_empty();
}

impl DrainArgs {
    pub(crate) fn policy(&self) -> Result<DrainPolicy> {
        let usual = self.pods.policy(false);
        let mut policy = DrainPolicy {
            grace_period: u64::try_from(self.grace_period)
                .ok()
                .map(Duration::from_secs),
            load_balancer_wait: self.load_balancer_wait.unwrap_or(usual.load_balancer_wait),
            unbudgeted_max_unavailable: self
                .unbudgeted_max_unavailable
                .unwrap_or(usual.unbudgeted_max_unavailable),
            ..usual
        };
        if !self.timeout.is_zero() {
            policy.checks.gate_timeout = self.timeout;
        }
        self.checking.add_to(&mut policy).map(|()| policy)
    }

    /// Refuses work that is blocked, and ends a dry run. `firm` are the blockers that a run would not meet again.
    pub(crate) fn clear(
        &self,
        rehearsal: &Rehearsal,
        firm: &[Blocker],
        task: &Task,
    ) -> Result<Option<Code>> {
        if let Some(blocker) = firm
            .iter()
            .find(|blocker| rehearsal.blockers.contains(blocker))
        {
            let what = match blocker.reason {
                BlockReason::NotAdmitted => "the API server would refuse a replacement",
                _ => "the plan is blocked",
            };
            self.run.refuse_if_blocked(&rehearsal.blockers, what)?;
        }
        if self.dry_run == DryRun::None {
            return self.run.pass(rehearsal).map(|()| None);
        }
        self.run
            .refuse_unless_allowed(&rehearsal.blockers, "the rehearsal is blocked")?;
        self.run
            .refuse_if_blocked(task.skipped(), "some nodes would be skipped")?;
        Ok(Some(self.run.end_idle([])))
    }
}
