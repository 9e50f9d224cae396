//! A migration as an operation of the engine: it observes both clusters, and makes each phase's writes.

use std::collections::VecDeque;

use remuda_engine::{Cluster, Deadline, Fault, Next, Objects, Operation, Outcome, Run, TaskRun};
use remuda_model::api::{self, Actor, Node, NodeEdit};
use remuda_model::event::{Event, Step};
use remuda_model::phrase::counted;
use remuda_model::step::ClusterStep;
use remuda_planner::decide::Task;
use serde_json::json;

use super::decide::{
    BothClusters, MigrationPhase, PhaseVerdict, cordoned_by_migration, decide, phases,
};
use super::fit::nodes_of;
use super::{GateChange, Journal, MigrationRequest, MigrationStage, MigrationState, Preview};
use crate::Pending;
use crate::json::edit;

/// An autoscaler may add a node to a group while it is drained. One that keeps doing so ends the run.
const MOST_DRAINS: u32 = 5;

/// It is driven on the workload cluster, whose drain Lease is held.
pub struct Migration<'a> {
    request: &'a MigrationRequest,
    management: &'a dyn Objects,
    workload: &'a dyn Objects,
    migration_state: MigrationState,
    journal: Journal,
    phases: VecDeque<MigrationPhase<'a>>,
    deadline: Deadline<Pending>,
    drain: Option<TaskRun<'static>>,
    drains: u32,
}

impl<'a> Migration<'a> {
    /// Comes once the Lease is held. It fails if `scene`, which the preview was made from, is no longer true.
    pub fn new(
        request: &'a MigrationRequest,
        (management, workload): (&'a dyn Objects, &'a dyn Objects),
        migration_state: MigrationState,
        preview: &'a Preview,
    ) -> Result<Migration<'a>, Fault> {
        if Journal::read(management, &migration_state.api, &migration_state.from)?
            != migration_state.journal
        {
            let cause =
                "another run has moved this migration on, so nothing was done; run it again";
            return Err(Fault::Fatal(cause.to_owned()));
        }
        let journal = migration_state
            .open_journal(request)
            .unwrap_or_else(|| Journal::new(&migration_state.from, &migration_state.to));
        let is_preparing = journal.stage == MigrationStage::Preparing && !request.rollback;
        let gates = if is_preparing {
            GateChange::due(management)?
        } else {
            Vec::new()
        };
        let phases = phases(request, &journal, preview, gates).into();
        let deadline = Deadline::default();
        Ok(Migration {
            request,
            management,
            workload,
            migration_state,
            journal,
            phases,
            deadline,
            drain: None,
            drains: 0,
        })
    }

    fn act(
        &mut self,
        phase: MigrationPhase<'_>,
        cluster: &mut dyn Cluster,
    ) -> Result<Option<(Step, String)>, Fault> {
        let objects = self.management;
        let MigrationState { from, to, .. } = &self.migration_state;
        let say = |step, what| Ok(Some((step, what)));
        match phase {
            MigrationPhase::Enter(stage) => self.note(Journal {
                stage,
                ..self.journal.clone()
            })?,
            MigrationPhase::NoteGates(change) => self.note(Journal {
                unproven: Some(change),
                ..self.journal.clone()
            })?,
            MigrationPhase::TurnOnGates(change) => {
                change.make(objects)?;
                return say(
                    Step::Gates,
                    format!(
                        "Turned on {} in {}",
                        change.gates.join(", "),
                        change.controller()
                    ),
                );
            }
            MigrationPhase::AwaitController(_) => self.note(Journal {
                unproven: None,
                ..self.journal.clone()
            })?,
            MigrationPhase::RestoreGates => {
                let Some(change) = self.journal.unproven.clone() else {
                    return Ok(None);
                };
                change.undo(objects)?;
                self.note(Journal {
                    unproven: None,
                    ..self.journal.clone()
                })?;
                return say(
                    Step::Restored,
                    format!("Restored the arguments of {}", change.controller()),
                );
            }
            MigrationPhase::UpgradeOperator(change) => {
                change.make(objects, cluster.now())?;
                return say(
                    Step::Operator,
                    format!("Asked for cluster operator {}", change.to),
                );
            }
            MigrationPhase::DescribeTarget(target, groups) => {
                let mut journal = self.journal.clone();
                if let Some(secret) =
                    target.describe(objects, &self.migration_state, groups, &mut journal)?
                {
                    objects.apply(&secret)?;
                }
                self.journal = journal;
            }
            MigrationPhase::CreateTarget => {
                self.migration_state.create_target(objects, &self.journal)?;
                let verb = if self.journal.creates() {
                    "Asked for"
                } else {
                    "Found"
                };
                return say(Step::Creating, format!("{verb} pool {to}"));
            }
            MigrationPhase::NoteCordons => {
                self.journal.cordoned = self.migration_state.cordoned(cluster.state())
            }
            MigrationPhase::ProtectTarget => {
                let edit = NodeEdit::Enter {
                    actor: Actor::Migration,
                    stage: api::Stage::Serving,
                    at: cluster.now(),
                };
                let nodes = nodes_of(cluster.state(), &self.migration_state.target_machines())
                    .into_iter()
                    .map(|(_, node)| node);
                let steps = edits(nodes.filter(|node| node.marks.is_none()), &edit);
                perform(cluster, &steps)?;
            }
            MigrationPhase::UnprotectTarget => {
                let steps = releases(
                    cluster.state().nodes().map(|(_, node)| node),
                    &Actor::Migration,
                );
                perform(cluster, &steps)?;
            }
            MigrationPhase::KeepSource => {
                return say(
                    Step::Kept,
                    format!(
                        "Kept {from}, drained; run this again to remove it, or with --rollback"
                    ),
                );
            }
            MigrationPhase::RemoveSource => {
                self.migration_state.remove_source(objects)?;
                return say(Step::Removing, format!("Removing {from}"));
            }
            MigrationPhase::UncordonSource => {
                release_drained(cluster, &self.migration_state.source_machines)?;
                for name in
                    cordoned_by_migration(&self.migration_state, &self.journal, cluster.state())
                {
                    let node =
                        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}});
                    edit(self.workload, &node, |_| {
                        Some(json!({"spec": {"unschedulable": null}}))
                    })?;
                }
            }
            MigrationPhase::AwaitUncordon => {
                return say(Step::Reopened, format!("Uncordoned the nodes of {from}"));
            }
            MigrationPhase::RemoveTarget => {
                self.migration_state.remove_target(objects, &self.journal)?;
                return say(Step::Removing, format!("Removing pool {to}"));
            }
            // Its parts go only once it has.
            MigrationPhase::AwaitTargetRemoval => {
                self.migration_state.remove_target(objects, &self.journal)?
            }
            MigrationPhase::AwaitOperator(_)
            | MigrationPhase::AwaitTarget
            | MigrationPhase::Drain
            | MigrationPhase::AwaitSourceRemoval => {}
        }
        Ok(None)
    }

    fn act_and_report(
        &mut self,
        phase: MigrationPhase<'_>,
        run: &mut Run<'_>,
    ) -> Result<(), Fault> {
        if let Some((step, what)) = self.act(phase, run.cluster)? {
            run.report(&Event::Step { step, what });
        }
        Ok(())
    }

    fn note(&mut self, journal: Journal) -> Result<(), Fault> {
        journal.write(self.management, &self.migration_state.api)?;
        self.journal = journal;
        Ok(())
    }
}

impl<'a> Operation<'a> for Migration<'_> {
    fn round(&mut self, run: &mut Run<'a>) -> Result<Next, Fault> {
        if let Some(drain) = &mut self.drain {
            match drain.round(run)? {
                Next::End(Outcome::Done) => self.drain = None,
                next => return Ok(next),
            }
        }
        let Some(phase) = self.phases.front().cloned() else {
            return Ok(Next::End(Outcome::Done));
        };
        // A controller that is down takes its conversion webhook, and so the reading of its objects, with it.
        if !matches!(phase, MigrationPhase::AwaitController(_)) {
            self.migration_state.refresh(self.management)?;
        }
        let is_rolled_out = match &phase {
            MigrationPhase::AwaitController(change) => change.has_taken(self.management)?,
            MigrationPhase::AwaitOperator(change) => {
                change.has_taken(self.management, &self.migration_state)?
            }
            _ => false,
        };
        run.cluster.refresh()?;
        let state = run.cluster.state();
        let now = run.cluster.now();
        let observed = BothClusters {
            migration_state: &self.migration_state,
            journal: &self.journal,
            state,
            is_rolled_out,
            now,
        };
        match decide(&phase, self.request, &observed) {
            PhaseVerdict::Act => {
                self.act_and_report(phase, run)?;
                self.phases.pop_front();
                self.deadline = Deadline::default();
            }
            PhaseVerdict::Wait(wait) => {
                return match (self.deadline.wait(run, wait), phase) {
                    (Next::End(_), MigrationPhase::AwaitUncordon) => Err(Fault::Fatal(
                        "the source's nodes are being cordoned again".to_owned(),
                    )),
                    (next, _) => Ok(next),
                };
            }
            PhaseVerdict::Drain(request) => {
                let group = if self.request.rollback {
                    &self.migration_state.to
                } else {
                    &self.migration_state.from
                };
                if self.drains == MOST_DRAINS {
                    let cause =
                        "keeps getting nodes or pods; stop whatever scales it, and run this again";
                    return Err(Fault::Fatal(format!("{group} {cause}")));
                }
                let what = format!(
                    "Draining {} of {group}",
                    counted(request.nodes.len(), "node")
                );
                run.report(&Event::Step {
                    step: Step::Draining,
                    what,
                });
                self.drain = Some(TaskRun::new(Task::Drain(*request), run.cluster, None));
                self.drains += 1;
            }
            PhaseVerdict::Blocked(blockers) => {
                if matches!(phase, MigrationPhase::Drain) {
                    // A run that was killed has left its cordons.
                    release_drained(
                        run.cluster,
                        &self.migration_state.leaving_machines(self.request),
                    )?;
                }
                return Ok(Next::End(Outcome::Blocked(blockers)));
            }
        }
        Ok(Next::Now)
    }

    fn invalidate(&mut self) {
        self.drain.iter_mut().for_each(|drain| drain.invalidate());
    }

    fn stays_blocked(&self) -> bool {
        true
    }

    /// The two clusters may fail apart, so a fault in one does not keep the other as it is.
    fn clean_up(&mut self, run: &mut Run<'a>, outcome: &Outcome) -> Result<(), Fault> {
        let gates = self.act_and_report(MigrationPhase::RestoreGates, run);
        if let Err(fault) = &gates {
            let error = format!(
                "the controller still has the feature gates that were being tried: {fault}"
            );
            run.report_once(Event::Retrying { error });
        }
        match &mut self.drain {
            Some(drain) => drain.clean_up(run, outcome)?,
            None => run.cluster.refresh()?,
        }
        self.act_and_report(MigrationPhase::UnprotectTarget, run)
            .and(gates)
    }
}

fn edits<'a>(nodes: impl Iterator<Item = &'a Node>, edit: &NodeEdit) -> Vec<ClusterStep> {
    let step = |node: &Node| ClusterStep::EditNode {
        name: node.name.clone(),
        uid: node.uid.clone(),
        edits: vec![edit.clone()],
    };
    nodes.map(step).collect()
}

/// Lifts what an actor has put on these nodes.
fn releases<'a>(nodes: impl Iterator<Item = &'a Node>, actor: &Actor) -> Vec<ClusterStep> {
    edits(
        nodes.filter(|node| node.stage_for(actor).is_some()),
        &NodeEdit::Release { keep_cordon: false },
    )
}

/// Lifts what an unfinished drain has put on these machines' nodes.
fn release_drained(cluster: &mut dyn Cluster, machines: &[String]) -> Result<(), Fault> {
    let steps = releases(
        nodes_of(cluster.state(), machines)
            .into_iter()
            .map(|(_, node)| node),
        &Actor::Drain,
    );
    perform(cluster, &steps)
}

fn perform(cluster: &mut dyn Cluster, steps: &[ClusterStep]) -> Result<(), Fault> {
    cluster.perform(steps).into_iter().collect()
}
