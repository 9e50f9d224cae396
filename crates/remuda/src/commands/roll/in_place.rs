//! A roll that keeps each machine, and runs a command for it.

use remuda_calls::shown_command;
use remuda_engine::{Cluster, Description, begin_roll, run};
use remuda_model::amount::Amount;
use remuda_model::fleet::{Confidential, Rollout};
use remuda_model::phrase::counted;
use remuda_model::report::Plan;
use remuda_model::roll::ROLL;
use remuda_model::roll::{CommandState, InPlaceNode};
use remuda_planner::decide::{InPlaceRequest, Task};
use remuda_planner::explain::assume_starting_pods_get_ready;
use remuda_planner::roll::{Unfinished, plan_in_place, unfinished, without_remaining};
use remuda_report::text;
use remuda_sim::rehearse_in_place;

use super::{Roll, check_unchanged};
use crate::args::DryRun;
use crate::commands::checking::{Calls, leave_out_skipped, rehearse_skipping, skipped};
use crate::commands::drain::add_refusals;
use crate::exit::{Code, CommandError, Result};

use crate::source::{self, Reading};

impl Roll<'_> {
    fn request(&self, command: Confidential) -> InPlaceRequest {
        InPlaceRequest {
            command,
            command_timeout: self.args.exec_timeout,
            reboots: self.args.reboot,
            return_timeout: self
                .args
                .join_timeout
                .unwrap_or(Rollout::default().join_timeout),
            max_unavailable: self.args.max_unavailable.unwrap_or(Amount::Count(1)),
            policy: self.policy.clone(),
        }
    }

    pub(super) fn in_place(self, mut reading: Reading, command: Confidential) -> Result<Code> {
        let (args, live) = (&self.args.drain, self.live.as_deref());
        if matches!(
            self.args.max_unavailable,
            Some(Amount::Count(0) | Amount::Percent(0))
        ) {
            return Err(CommandError::invalid(
                "a node is out of service during its command, so --max-unavailable must be 1 or more",
            ));
        }
        let (state, request) = (&reading.state, self.request(command));
        if let Some(roll) = unfinished(state).and_then(|record| record.open_roll())
            && roll.command.as_deref() != Some(request.command.digest())
            && !roll.nodes.iter().any(|node| node.state.is_under_way())
        {
            return Err(CommandError::invalid(
                "a roll of another command is unfinished; run that again, or give it up with `remuda roll --abort`",
            ));
        }
        // A command that is running now must not pass for one that was cut short.
        let is_running = |node: &InPlaceNode| matches!(node.state, CommandState::Running { .. });
        if unfinished(state)
            .and_then(|record| record.open_roll())
            .is_some_and(|roll| roll.nodes.iter().any(is_running))
            && let Some(writer) = live.and_then(|live| live.writer(ROLL))
        {
            crate::console::note(format!(
                "{writer} holds the Lease; if that run is alive, its command is still running"
            ));
        }
        let cut = match (self.args.retry, self.args.assume_done) {
            (true, _) => Unfinished::Retry,
            (_, true) => Unfinished::AssumeDone,
            _ => Unfinished::Block,
        };
        let seen = state.records.get(ROLL).cloned();
        let (mut record, pool, mut firm) =
            plan_in_place(state, &self.choose(state)?, &request, cut, reading.now);
        if pool.removes.is_empty() && unfinished(state).is_none() {
            args.run
                .show(|style| text::sentences("No changes", &pool.notes, style));
            return Ok(args.run.end_idle([]));
        }
        let nodes = Vec::from_iter(
            pool.removes
                .iter()
                .filter_map(|name| state.node_named(name)),
        );
        self.check_free(nodes.iter().map(|(_, node)| *node))?;
        if let Some((_, node)) = nodes
            .iter()
            .find(|(_, node)| request.reboots && live.is_some() && node.boot_id.is_none())
        {
            return Err(CommandError::invalid(format!(
                "{} reports no boot id, so no reboot would show; leave --reboot out",
                node.name
            )));
        }
        firm.extend(source::dry_run(
            live,
            state,
            &Vec::from_iter(nodes.iter().map(|(id, _)| *id)),
            &request.policy,
        ));
        let listed = format!("For each node: {}.", shown_command(&request.command));
        let mut task = Task::InPlace(request);
        let calls = Calls::of(&task, self.notify.clone(), live)?;
        assume_starting_pods_get_ready(&mut reading.state, reading.now);
        let source = reading.source.clone();
        let mut simulation = reading.simulate(None, None)?;
        let rehearse = |task: &Task| {
            let Task::InPlace(request) = task else {
                return Plan::default();
            };
            let mut plan = rehearse_in_place(&simulation, &record, pool.clone(), request);
            plan.rehearsal
                .blockers
                .retain(|blocker| !firm.contains(blocker));
            add_refusals(&mut plan.rehearsal, &firm, task);
            plan
        };
        let mut plan = rehearse_skipping(&mut task, rehearse, |plan| &plan.rehearsal.blockers);
        leave_out_skipped(&task, &mut plan);
        (plan.checks, plan.source) = ([vec![listed], calls.listed.clone()].concat(), Some(source));
        args.run
            .show(|style| text::joined([text::changes(&plan, style), skipped(&task, style)]));
        if let Some(code) = args.clear(&plan.rehearsal, &firm, &task)? {
            return Ok(code);
        }
        let count = plan.pools.iter().map(|pool| pool.removes.len()).sum();
        args.run.ask(
            &self.place(),
            &format!(
                "Drain {}, and run the command for each?",
                counted(count, "node")
            ),
        )?;
        self.limit(&mut task);
        if let (Task::InPlace(request), None) = (&mut task, live) {
            request.reboots = false;
        }
        let mut real = live.map(|live| live.take_control(&task)).transpose()?;
        let target: &mut dyn Cluster = real.as_deref_mut().unwrap_or(&mut simulation.cluster);
        check_unchanged(seen.as_ref(), target.state())?;
        record.paused = unfinished(target.state()).is_some_and(|stored| stored.paused);
        begin_roll(target, &record, &[])?;
        let description = Description {
            what: format!("roll --exec on {}", counted(count, "node")),
            nodes: count as u32,
            estimated_seconds: Some(plan.rehearsal.seconds),
        };
        let (outcome, _) = run(
            &task,
            target,
            None,
            &mut calls.reporter(args.run.output, description),
        );
        source::save(self.cluster, &simulation)?;
        Ok(Code::from(&outcome))
    }

    /// Ends a roll with the nodes that are done. One that has had a part of its command stays cordoned.
    pub(super) fn abort_in_place(self, reading: Reading) -> Result<Code> {
        let args = &self.args.drain;
        let Some(seen) = unfinished(&reading.state).cloned() else {
            return Ok(Code::Done);
        };
        let (record, doubtful) = without_remaining(&seen);
        let mut notes = vec!["No more nodes get the command.".to_owned()];
        notes.extend(
            doubtful
                .iter()
                .map(|node| format!("{node} stays cordoned, until `remuda uncordon {node}`.")),
        );
        args.run
            .show(|style| text::sentences("Plan for the roll", &notes, style));
        if args.dry_run != DryRun::None {
            return Ok(args.run.end_idle([]));
        }
        args.run.ask(&self.place(), "Give the roll up?")?;
        let task = Task::InPlace(self.request(Confidential::new("")));
        let mut simulation = reading.simulate(None, None)?;
        let mut real = self
            .live
            .as_ref()
            .map(|live| live.take_control(&task))
            .transpose()?;
        let target: &mut dyn Cluster = real.as_deref_mut().unwrap_or(&mut simulation.cluster);
        check_unchanged(Some(&seen), target.state())?;
        let lifted = remuda_planner::decide::release(&task, target.state(), None).cluster;
        target
            .perform(&Vec::from_iter(lifted.into_iter().map(|(step, _)| step)))
            .into_iter()
            .collect::<std::result::Result<(), _>>()?;
        target.save(&record)?;
        source::save(self.cluster, &simulation)?;
        Ok(args.run.end_idle([]))
    }
}
