//! What comes after a run's last decision: a roll's groups go back, the last hooks run, and the history is told.

use remuda_model::api::Node;
use remuda_model::checks::{HookStage, Purpose};
use remuda_model::event::Event;
use remuda_model::format::serialized_name;
use remuda_model::history::{MOST_NODES, PastRun, RunOutcome};
use remuda_model::names;
use remuda_model::roll::ROLL;
use remuda_planner::decide::{disown, end_hooks, failed_canaries, hold};
use remuda_planner::roll::{finished, has_turned_back};

use super::TaskRun;
use crate::roll::edit_nodes;
use crate::{Fault, Outcome, Run};

/// The history holds no more of a cause.
const LONGEST_CAUSE: usize = 300;

fn summary(outcome: &Outcome) -> (RunOutcome, Option<String>) {
    match outcome {
        Outcome::Done => (RunOutcome::Done, None),
        Outcome::Blocked(blockers) => (
            RunOutcome::Blocked,
            blockers.first().map(|blocker| blocker.message.clone()),
        ),
        Outcome::Interrupted => (RunOutcome::Interrupted, None),
        Outcome::Failed(fault) => (RunOutcome::Failed, Some(fault.to_string())),
    }
}

impl TaskRun<'_> {
    pub(super) fn wind_up(&mut self, run: &mut Run<'_>, outcome: Outcome) -> Outcome {
        let mut outcome = match self.task.fleet() {
            Some(ROLL) => match run.insist(|run| self.close_roll(run, &outcome)) {
                Ok(outcome) => outcome,
                Err(fault) if outcome == Outcome::Done => Outcome::Failed(fault),
                Err(fault) => {
                    run.report(&Event::Warning {
                        what: format!("a group may not be as it was until the next run: {fault}"),
                    });
                    outcome
                }
            },
            _ => outcome,
        };
        if outcome == Outcome::Done && self.skips_blocked() && !self.task.skipped().is_empty() {
            outcome = Outcome::Blocked(self.task.skipped().to_vec());
        }
        let is_handed_over = outcome == Outcome::Interrupted && run.sink.hands_over();
        let call = end_hooks(&self.task, serialized_name(&summary(&outcome).0));
        if let Some(call) = call.filter(|_| self.entry.is_some() && !is_handed_over) {
            let ran = self.start_calls(run, vec![call]);
            match ran.and_then(|()| {
                self.await_calls(run, |occasion| {
                    occasion.purpose == Purpose::Hook(HookStage::End)
                })
            }) {
                Err(fault) if outcome == Outcome::Done => outcome = Outcome::Failed(fault),
                Err(fault) => run.report(&Event::Warning {
                    what: fault.to_string(),
                }),
                Ok(()) => {}
            }
        }
        let (how, cause) = summary(&outcome);
        self.update_history(run, |entry| {
            (entry.outcome, entry.cause) = (Some(how), cause)
        });
        outcome
    }

    /// Puts the groups' settings back. A roll that is over also leaves nothing on its nodes.
    fn close_roll(&mut self, run: &mut Run<'_>, outcome: &Outcome) -> Result<Outcome, Fault> {
        run.cluster.refresh()?;
        let Some(record) = run.cluster.state().records.get(ROLL).cloned() else {
            return Ok(outcome.clone());
        };
        if let Some(backend) = self.backend.as_deref_mut() {
            for (pool, entry) in &record.pools {
                backend
                    .release(pool, entry)?
                    .into_iter()
                    .for_each(|what| run.report_once(Event::Warning { what }));
            }
        }
        let has_turned_back = has_turned_back(&record);
        let is_back = has_turned_back && record.pools.values().all(|entry| entry.rollout.is_none());
        if *outcome != Outcome::Done && !is_back {
            return Ok(outcome.clone());
        }
        let state = run.cluster.state();

        // Let go after a failed canary, their owner would replace them all with the same.
        let is_old = |node: &&Node| {
            let mut groups = record.pools.values().flat_map(|entry| &entry.borrowed);
            node.machine_id()
                .is_some_and(|id| groups.any(|group| group.chosen.contains(id)))
        };
        let held = state
            .nodes()
            .map(|(_, node)| node)
            .filter(|node| node.is_held);
        let own = held.filter(|node| is_old(node) || node.label(names::FLEET) == Some(ROLL));
        let (kept, freed): (Vec<_>, Vec<_>) = own.partition(|node| has_turned_back && is_old(node));
        let decision = hold(freed, false);
        if !kept.is_empty() {
            let what = "the old nodes still ask not to be disrupted, so that their owner does not replace them; `remuda uncordon` lifts that";
            run.report_once(Event::Warning {
                what: what.to_owned(),
            });
        }
        // The labels go last, as they tell a later run which holds are the roll's.
        edit_nodes(run.cluster, decision)?;
        let decision = disown(
            run.cluster.state(),
            ROLL,
            &Vec::from_iter(record.pools.keys()),
        );
        edit_nodes(run.cluster, decision)?;
        run.cluster.save(&finished(&record))?;
        Ok(match failed_canaries(&record) {
            failures if *outcome == Outcome::Done && !failures.is_empty() => {
                Outcome::Blocked(failures)
            }
            _ => outcome.clone(),
        })
    }

    /// Notes in the history that the run has begun, once.
    pub(super) fn open_history(&mut self, run: &mut Run<'_>) {
        if let Some(about) = run.sink.description().filter(|_| self.entry.is_none()) {
            self.entry = Some(PastRun {
                who: run.cluster.user(),
                started: run.cluster.now(),
                what: about.what,
                fleet: self.task.fleet().map(str::to_owned),
                estimated_seconds: about.estimated_seconds,
                nodes: about.nodes,
                ..PastRun::default()
            });
            self.update_history(run, |_| {});
        }
    }

    /// Stores the run's entry, with all that the run has measured so far.
    pub(super) fn update_history(&mut self, run: &mut Run<'_>, change: impl FnOnce(&mut PastRun)) {
        let state = run.cluster.state();
        let measured = self.memory.timings(state);
        let Some(entry) = &mut self.entry else {
            return measured
                .iter()
                .for_each(|timings| run.cluster.save_timings(timings));
        };
        change(entry);
        entry.cause = entry
            .cause
            .take()
            .map(|cause| cause.chars().take(LONGEST_CAUSE).collect());
        entry.seconds = (run.cluster.now() - entry.started).as_secs();
        (entry.evictions, entry.launched, entry.removed) = (
            run.totals.evictions,
            run.totals.launched,
            run.totals.removed,
        );
        let drains = run
            .drains
            .iter()
            .filter_map(|(node, (_, took))| Some((node.clone(), took.as_ref()?.as_secs())));
        entry.drain_seconds = drains.take(MOST_NODES).collect();
        let mut timings = measured
            .or_else(|| state.timings.clone())
            .unwrap_or_default();
        timings.note_run(entry);
        run.cluster.save_timings(&timings);
    }
}
