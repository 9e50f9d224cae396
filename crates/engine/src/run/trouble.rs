//! Sitting out faults, and ending a run that cannot go on.

use std::time::Duration;

use remuda_model::api::Stage;
use remuda_model::event::Event;
use remuda_model::time::spell;
use remuda_planner::decide::{Observed, Task, give_up, release, restore_targets};

use super::{Outcome, RETRY_PAUSE, Run, WAIT_REPORTS, ends_the_run};
use crate::Fault;

/// How long calls may keep failing, or keep having no effect, before the run fails.
const LONGEST_TROUBLE: Duration = Duration::from_secs(5 * 60);
/// How long a run that is ending tries to lift its cordons. An API server restarts in less.
const RELEASE_PATIENCE: Duration = Duration::from_secs(30);

impl Run<'_> {
    /// Sits out a fault that may pass. Returns it if it cannot, or has not for too long.
    pub(super) fn endure(&mut self, fault: Fault) -> Result<(), Fault> {
        if ends_the_run(&fault) {
            return Err(fault);
        }
        let (now, error) = (self.cluster.now(), fault.to_string());
        let earlier = self.trouble;
        let since = *self.trouble.get_or_insert(now);
        if now - since >= LONGEST_TROUBLE {
            return Err(Fault::Fatal(format!("gave up after {}: {error}", spell(LONGEST_TROUBLE))));
        }
        self.listing = None;
        self.memory.doubt();
        // A first conflict only means that someone else was quicker.
        if earlier.is_some() || !matches!(fault, Fault::Conflict(_)) {
            // A brief fault is told of once, and a lasting one as often as any other wait.
            let lasts = now - since.max(self.wait_reported.unwrap_or(since)) >= WAIT_REPORTS;
            if self.noticed.insert(error.clone()) || lasts {
                self.wait_reported = if lasts { Some(now) } else { self.wait_reported };
                self.report(&Event::Retrying { error });
            }
            self.pause(RETRY_PAUSE.max((now - since) / 10), |run| run.audience.wants_stop());
        }
        Ok(())
    }

    fn pause(&mut self, span: Duration, is_cut_short: fn(&Self) -> bool) {
        let until = self.cluster.now() + span;
        while self.cluster.now() < until && !is_cut_short(self) {
            self.cluster.wait(until);
            // Unread changes would end every wait at once.
            _ = self.cluster.refresh();
        }
    }

    /// Returns released machines to their target groups, and then resumes their groups' health checks.
    fn restore_targets(&mut self) -> Result<(), Fault> {
        let Task::Apply(intent) = self.task else { return Ok(()) };
        while self.cluster.state().records.get(&intent.fleet).is_some_and(|it| !it.deregistered.is_empty()) {
            self.cluster.refresh()?;
            let inventory = self.inventory()?;
            let (state, memory, now) = (self.cluster.state(), &self.memory, self.cluster.now());
            let decision = restore_targets(&intent.fleet, Observed { state, inventory: &inventory, memory, now });
            if !decision.has_steps() {
                break;
            }
            self.act(decision)?;
        }
        Ok(())
    }

    /// Lifts the run's own cordons and labels. If that fails, so has the run.
    pub(super) fn clean_up(&mut self, outcome: Outcome) -> Outcome {
        let deadline = self.cluster.now() + RELEASE_PATIENCE;
        let undo = if matches!(outcome, Outcome::Blocked(_)) { give_up } else { release };
        let last_error = loop {
            self.listing = None;
            let released = self.cluster.refresh().and_then(|()| {
                let inventory = self.inventory();
                self.act(undo(self.task, self.cluster.state(), inventory.as_deref().ok()))?;
                self.restore_targets()?;
                // Only a listing tells whether the machine of a node that was to be removed lives on.
                let actor = self.task.actor();
                let is_in_doubt =
                    self.cluster.state().nodes().any(|(_, it)| it.stage_for(&actor) == Some(Stage::Removing));
                if is_in_doubt { inventory.map(drop) } else { Ok(()) }
            });
            match released {
                Ok(()) => return outcome,
                Err(fault) if ends_the_run(&fault) || self.cluster.now() >= deadline => break fault.to_string(),
                // A request to stop is often why we are here.
                Err(_) => self.pause(RETRY_PAUSE, |_| false),
            }
        };
        let cause = if let Outcome::Failed(cause) = outcome { cause } else { last_error };
        Outcome::Failed(format!("{cause}; some nodes may still be cordoned until the next run"))
    }
}
