//! What a rollout undoes when it stops short.

use remuda_model::api::Stage;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_planner::decide::{Observed, Task, give_up, release, restore_targets};

use super::TaskRun;
use crate::{Fault, Outcome, Run};

impl TaskRun<'_> {
    /// Returns released machines to their target groups, and then resumes their groups' health checks.
    fn restore_targets(&mut self, run: &mut Run<'_>) -> Result<(), Fault> {
        let Task::Apply(intent) = &self.task else {
            return Ok(());
        };
        let fleet = intent.fleet.clone();
        while run
            .cluster
            .state()
            .records
            .get(&fleet)
            .is_some_and(|record| !record.deregistered.is_empty())
        {
            run.cluster.refresh()?;
            let inventory = self.inventory(run)?;
            let state = run.cluster.state();
            let memory = &self.memory;
            let now = run.cluster.now();
            let decision = restore_targets(
                &fleet,
                Observed {
                    state,
                    inventory: &inventory,
                    memory,
                    now,
                },
            );
            if !decision.has_steps() {
                break;
            }
            self.act(run, decision)?;
        }
        Ok(())
    }

    /// Lifts the run's own cordons and labels.
    pub(super) fn release_nodes(
        &mut self,
        run: &mut Run<'_>,
        outcome: &Outcome,
    ) -> Result<(), Fault> {
        // Behind a gate, nothing was waited for in vain.
        let is_late = |blockers: &[Blocker]| {
            blockers
                .iter()
                .any(|blocker| blocker.reason != BlockReason::GateClosed)
        };
        let undo = if matches!(outcome, Outcome::Blocked(blockers) if is_late(blockers)) {
            give_up
        } else {
            release
        };
        self.listing = None;
        run.cluster.refresh()?;
        let inventory = self.inventory(run);
        let decision = undo(&self.task, run.cluster.state(), inventory.as_deref().ok());
        self.act(run, decision)?;
        self.restore_targets(run)?;
        // Only a listing tells whether the machine of a node that was to be removed lives on.
        let actor = self.task.actor();
        let is_in_doubt = run
            .cluster
            .state()
            .nodes()
            .any(|(_, node)| node.stage_for(&actor) == Some(Stage::Removing));
        if is_in_doubt {
            inventory.map(drop)
        } else {
            Ok(())
        }
    }
}
