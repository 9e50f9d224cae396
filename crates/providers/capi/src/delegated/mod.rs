//! A rollout that Cluster API or EKS Anywhere carries out: remuda writes, waits for each owner in turn, and prunes.

mod blockers;
mod overlay;

use std::time::Duration;

use remuda_engine::{
    Clock, Deadline, EventSink, Fault, Next, Objects, Operation, Outcome, Run, Waiting, drive,
};
use remuda_model::event::{Event, Step};
use remuda_model::fleet::Rollout;
use remuda_model::prerequisite::{Prerequisite, obstacle};
use remuda_model::time::Time;
use serde_json::Value;

use crate::anywhere::{self, Handover, Roll};
use crate::json::title;
use crate::rotate::{self, Pruned, Rotation, Switch};
pub use blockers::{DELEGATED, is_loss};
pub(crate) use blockers::{losses, policy, unseen};
use overlay::EditedObjects;

const ROTATION_FIX: &str = "kubectl get machines.cluster.x-k8s.io -A  # the rollout goes on; run this again to keep waiting";
const HANDOVER_FIX: &str = "kubectl get machines.cluster.x-k8s.io,workflows.tinkerbell.org -A  # apply again to keep waiting";
/// How often EKS Anywhere is asked to look again, as it may have read a template before its cache had the edit.
const NUDGE_INTERVAL: Duration = Duration::from_secs(15);

/// Each is safe to repeat, in this run or the next.
#[derive(Clone, Copy)]
enum DelegationPhase<'a> {
    Switch(&'a Switch),
    AwaitOwner(&'a Value, Duration),
    PruneTemplates(&'a Rotation),
    WriteEdits(&'a Handover),
    SwitchImage(&'a Handover, &'a Roll),
    AwaitGroup(&'a Handover, &'a Roll),
    PruneImages(&'a Handover),
}

/// The operation. It takes one owner at a time, as they may share spare servers.
pub struct Delegation<'a> {
    objects: &'a dyn Objects,
    phases: Vec<DelegationPhase<'a>>,
    done: usize,
    /// An earlier round may have edited EKS Anywhere's objects.
    has_written: bool,
    deadline: Deadline<crate::Pending>,
    nudged: Option<Time>,
}

impl<'a> Delegation<'a> {
    /// With no `timeout`, it starts every owner's rollout and waits for none. A run that resumes waits for those
    /// that have begun.
    pub fn of_rotation(
        objects: &'a dyn Objects,
        rotation: &'a Rotation,
        timeout: Option<Duration>,
    ) -> Delegation<'a> {
        let mut phases = Vec::new();
        for switch in &rotation.switches {
            phases.extend((!switch.moves.is_empty()).then_some(DelegationPhase::Switch(switch)));
            phases
                .extend(timeout.map(|timeout| DelegationPhase::AwaitOwner(&switch.owner, timeout)));
        }
        // Controllers have yet to act on a switch that was only just made.
        phases.extend(
            (timeout.is_some() || !rotation.has_changes())
                .then_some(DelegationPhase::PruneTemplates(rotation)),
        );
        Delegation::new(objects, phases)
    }

    pub fn of_handover(objects: &'a dyn Objects, handover: &'a Handover) -> Delegation<'a> {
        let mut phases = vec![DelegationPhase::WriteEdits(handover)];
        for roll in &handover.rolls {
            phases.extend(
                handover
                    .rotates
                    .then_some(DelegationPhase::SwitchImage(handover, roll)),
            );
            phases.push(DelegationPhase::AwaitGroup(handover, roll));
        }
        phases.push(DelegationPhase::PruneImages(handover));
        Delegation::new(objects, phases)
    }

    fn new(objects: &'a dyn Objects, phases: Vec<DelegationPhase<'a>>) -> Delegation<'a> {
        Delegation {
            objects,
            phases,
            done: 0,
            has_written: false,
            deadline: Deadline::default(),
            nudged: None,
        }
    }

    /// Runs remuda's own writes on a copy, in virtual time, and says what would stop them halfway. The waits and the
    /// pruning are left out, as they rest on what the other controller does.
    pub(crate) fn rehearse(mut self) -> Result<Option<Prerequisite>, Fault> {
        self.phases.retain(|phase| {
            matches!(
                phase,
                DelegationPhase::Switch(_)
                    | DelegationPhase::WriteEdits(_)
                    | DelegationPhase::SwitchImage(..)
            )
        });
        let copy = EditedObjects::on(self.objects);
        let mut first_fault = FirstFault(None);
        let outcome = drive::<dyn Clock>(
            &mut Delegation::new(&copy, self.phases),
            &mut self.objects.now(),
            &mut first_fault,
        );
        match outcome {
            Outcome::Failed(Fault::Fatal(cause)) => {
                let message = format!("The rollout would stop halfway: {cause}.");
                Ok(Some(obstacle(
                    "the rollout".to_owned(),
                    message,
                    "# fix that first".to_owned(),
                )))
            }
            Outcome::Failed(fault) => Err(fault.root_cause().clone()),
            _ => first_fault
                .0
                .map_or(Ok(None), |error| Err(Fault::Transient(error))),
        }
    }

    /// What an owner or a group has left to do.
    fn observe(
        &mut self,
        phase: DelegationPhase<'_>,
        now: Time,
    ) -> Result<Option<Waiting<crate::Pending>>, Fault> {
        let (pending, complaint, timeout, fix) = match phase {
            DelegationPhase::AwaitOwner(owner, timeout) => {
                let gone = || Fault::Fatal(format!("{} was deleted", title(owner)));
                let owner = self.objects.stored(owner)?.ok_or_else(gone)?;
                (
                    rotate::OwnerStatus::read(self.objects, owner)?.pending(),
                    None,
                    timeout,
                    ROTATION_FIX,
                )
            }
            DelegationPhase::AwaitGroup(handover, roll) => {
                let status = anywhere::GroupStatus::read(self.objects, handover, roll)?;
                let unheeded = status.unheeded(roll);
                if unheeded.is_some() && *self.nudged.get_or_insert(now) + NUDGE_INTERVAL <= now {
                    status.nudge(self.objects, now)?;
                    self.nudged = Some(now);
                }
                let complaint = unheeded.as_ref().and(status.complaint());
                (
                    unheeded.or_else(|| status.unsettled()),
                    complaint,
                    Rollout::for_servers().join_timeout,
                    HANDOVER_FIX,
                )
            }
            _ => return Ok(None),
        };
        Ok(pending.map(|reason| Waiting {
            reason,
            complaint,
            timeout,
            fix: fix.to_owned(),
        }))
    }

    /// Makes a phase's writes, and says what they were.
    fn act(&mut self, phase: DelegationPhase<'_>) -> Result<Vec<(Step, String)>, Fault> {
        let objects = self.objects;
        let describe = |pruned| match pruned {
            Pruned::Deleted(template) => (Step::Pruned, format!("Deleted {template}")),
            Pruned::Kept(template, holder) => (
                Step::Kept,
                format!("Kept {template}, which {holder} refers to"),
            ),
        };
        Ok(match phase {
            DelegationPhase::AwaitOwner(..) | DelegationPhase::AwaitGroup(..) => Vec::new(),
            DelegationPhase::Switch(switch) => {
                rotate::start(
                    objects,
                    &switch.owner,
                    &switch.moves,
                    switch.version.as_ref(),
                )?;
                vec![(
                    Step::Switched,
                    format!("Pointed {} at its new templates", title(&switch.owner)),
                )]
            }
            DelegationPhase::PruneTemplates(rotation) => {
                rotate::prune(objects, &rotation.templates)?
                    .into_iter()
                    .map(describe)
                    .collect()
            }
            DelegationPhase::WriteEdits(handover) => {
                let written = anywhere::write(objects, handover, &mut self.has_written)?;
                written
                    .into_iter()
                    .map(|object| (Step::Edited, format!("Updated {object}")))
                    .collect()
            }
            DelegationPhase::SwitchImage(handover, roll) => {
                let pointed = |template| {
                    (
                        Step::Switched,
                        format!("Pointed {} at {}", roll.owner_name, title(&template)),
                    )
                };
                anywhere::rotate_image(objects, handover, roll)?
                    .into_iter()
                    .map(pointed)
                    .collect()
            }
            DelegationPhase::PruneImages(handover) => {
                let pruned = anywhere::prune(objects, handover)?.into_iter();
                pruned
                    .filter(|pruned| matches!(pruned, Pruned::Deleted(_)))
                    .map(describe)
                    .collect()
            }
        })
    }
}

impl<'a> Operation<'a, dyn Clock + 'a> for Delegation<'_> {
    fn round(&mut self, run: &mut Run<'a, dyn Clock + 'a>) -> Result<Next, Fault> {
        let Some(&phase) = self.phases.get(self.done) else {
            return Ok(Next::End(Outcome::Done));
        };
        run.cluster.refresh()?;
        if let Some(wait) = self.observe(phase, run.cluster.now())? {
            return Ok(self.deadline.wait(run, wait));
        }
        self.act(phase)?
            .into_iter()
            .for_each(|(step, what)| run.report(&Event::Step { step, what }));
        self.done += 1;
        self.deadline = Deadline::default();
        Ok(Next::Now)
    }
}

/// Stops a rehearsal at its first retry. Its reads are real, and its backoff takes no time.
struct FirstFault(Option<String>);

impl EventSink for FirstFault {
    fn event(&mut self, _: Duration, event: &Event) {
        if let Event::Retrying { error } = event {
            self.0 = Some(error.clone());
        }
    }

    fn wants_stop(&self) -> bool {
        self.0.is_some()
    }
}
