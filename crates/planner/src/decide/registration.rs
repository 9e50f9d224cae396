//! Takes machines out of their target groups, and puts back those whose drain is called off.

use std::collections::BTreeSet;

use super::{Decision, Memory, Observed};
use remuda_model::api::{Actor, Stage};
use remuda_model::cloud::CloudStep;
use remuda_model::ids::{GroupId, MachineId};
use remuda_model::record::Record;
use remuda_model::targets::{Deregistered, Target, TargetStatus, TargetStep};

/// What one run has undone. Only then does the record forget it.
#[derive(Debug, Clone, Default)]
pub(super) struct Restored {
    machines: BTreeSet<MachineId>,
    groups: BTreeSet<GroupId>,
}

impl Restored {
    /// Notes a step that worked.
    pub(super) fn note(&mut self, step: &TargetStep) {
        match step {
            TargetStep::Deregister { targets, .. } => {
                targets
                    .iter()
                    .for_each(|target| _ = self.machines.remove(&target.machine));
                self.groups.clear();
            }
            TargetStep::Register { targets } => self
                .machines
                .extend(targets.iter().map(|target| target.machine.clone())),
            TargetStep::ResumeHealthChecks { group } => _ = self.groups.insert(group.clone()),
        }
    }
}

/// Deregisters the targets that this decision gives up, and undoes what is no longer called for.
pub(super) fn reconcile(
    observed: Observed<'_>,
    record: &Record,
    leaving: Vec<TargetStatus>,
    out: &mut Decision,
) {
    let mut next = record.deregistered.clone();
    for TargetStatus {
        target, checked_by, ..
    } in &leaving
    {
        let entry = next.machines.entry(target.machine.clone()).or_default();
        entry.at = observed.now;
        entry.targets.insert(target.clone());
        next.suspended.extend(checked_by.clone());
    }
    if !leaving.is_empty() {
        let suspend = leaving
            .iter()
            .filter_map(|status| status.checked_by.clone())
            .collect();
        let targets = leaving.into_iter().map(|status| status.target).collect();
        // Load balancers get their time from now on, so nothing goes before this.
        out.cloud.insert(
            0,
            (
                CloudStep::Targets(TargetStep::Deregister { targets, suspend }),
                None,
            ),
        );
    }
    undo(next, record, observed, out);
}

/// Puts back the machines whose nodes a run has released on its way out. It is to be repeated while it has steps.
pub fn restore_targets(fleet: &str, observed: Observed<'_>) -> Decision {
    let mut out = Decision::default();
    observed
        .state
        .records
        .get(fleet)
        .into_iter()
        .for_each(|record| reconcile(observed, record, Vec::new(), &mut out));
    out
}

fn undo(mut next: Deregistered, record: &Record, observed: Observed<'_>, out: &mut Decision) {
    let Observed {
        state,
        inventory,
        memory: Memory { restored, .. },
        ..
    } = observed;
    let mut returning = Vec::new();
    next.machines.retain(|id, entry| {
        let Some((_, node)) = state.node_of_machine(id) else {
            return false;
        };
        let stage = node
            .marks
            .as_ref()
            .filter(|marks| marks.actor != Actor::Drain)
            .map(|marks| marks.stage);
        if matches!(stage, Some(Stage::Draining | Stage::Removing)) {
            return true;
        }
        // A machine that `replaces` no longer names is not listed, and still belongs where it was.
        let machine = inventory.machines.iter().find(|machine| machine.id == *id);
        let is_attached = |target: &&Target| {
            machine.is_none_or(|machine| {
                !machine.terminating
                    && machine
                        .targets
                        .iter()
                        .any(|status| status.target.target_group == target.target_group)
            })
        };
        let is_due = !restored.machines.contains(id)
            && entry.targets.iter().any(|target| is_attached(&target));
        returning.extend(
            entry
                .targets
                .iter()
                .filter(|_| is_due)
                .filter(is_attached)
                .cloned(),
        );
        is_due
    });
    if !returning.is_empty() {
        out.cloud.push((
            CloudStep::Targets(TargetStep::Register { targets: returning }),
            None,
        ));
    }
    if next.machines.is_empty() {
        next.suspended
            .retain(|group| !restored.groups.contains(group));
        let resume = next
            .suspended
            .iter()
            .map(|group| TargetStep::ResumeHealthChecks {
                group: group.clone(),
            });
        out.cloud
            .extend(resume.map(|step| (CloudStep::Targets(step), None)));
    }
    if next != record.deregistered {
        out.next_record(record, None).deregistered = next;
    }
}
