//! A migration's phases, forwards and back, and what each needs before its writes. Nothing here reads or writes.

use std::time::Duration;

use remuda_engine::Waiting;
use remuda_model::finding::Blocker;
use remuda_model::ids::ZoneSet;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_planner::decide::DrainRequest;
use remuda_planner::explain::must_leave;

use super::fit::{self, Fit, nodes_of};
use super::{
    GateChange, Journal, MigrationRequest, MigrationStage, MigrationState, OperatorChange, Preview,
    TargetPool,
};
use crate::Pending;

const LOOK: &str =
    "kubectl get machinepools.cluster.x-k8s.io,machines.cluster.x-k8s.io -A  # then run this again";

/// Each is safe to repeat. The journal notes a stage before the first write of that stage.
#[derive(Clone)]
pub(super) enum MigrationPhase<'a> {
    Enter(MigrationStage),
    /// Notes the arguments to restore if the controller does not come back.
    NoteGates(GateChange),
    TurnOnGates(GateChange),
    AwaitController(GateChange),
    RestoreGates,
    UpgradeOperator(&'a OperatorChange),
    AwaitOperator(&'a OperatorChange),
    /// With the span of zones and the size of each of its groups.
    DescribeTarget(&'a TargetPool, &'a [(ZoneSet, u32)]),
    CreateTarget,
    AwaitTarget,
    /// Notes the source's cordons while they are all someone else's.
    NoteCordons,
    /// Keeps an autoscaler from removing the new nodes while they are still empty.
    ProtectTarget,
    UnprotectTarget,
    /// Of the source, or in a rollback of the target.
    Drain,
    KeepSource,
    RemoveSource,
    AwaitSourceRemoval,
    UncordonSource,
    AwaitUncordon,
    RemoveTarget,
    AwaitTargetRemoval,
}

/// What is left of a migration. `gates` are the changes that are due.
pub(super) fn phases<'a>(
    request: &MigrationRequest,
    journal: &Journal,
    preview: &'a Preview,
    gates: Vec<GateChange>,
) -> Vec<MigrationPhase<'a>> {
    use MigrationPhase::*;
    let stage = journal.stage;
    let mut phases = Vec::new();
    if request.rollback {
        phases.push(RestoreGates);
        phases.extend((stage < MigrationStage::Draining).then_some(NoteCordons));
        phases.extend([
            Enter(MigrationStage::RollingBack),
            UncordonSource,
            AwaitUncordon,
            UnprotectTarget,
        ]);
        if journal.creates() {
            phases.extend([Drain, RemoveTarget, AwaitTargetRemoval]);
        }
        phases.push(Enter(MigrationStage::RolledBack));
        return phases;
    }
    if stage == MigrationStage::Preparing {
        let unproven = journal.unproven.as_ref();
        let due = gates.into_iter().filter(|change| Some(change) != unproven);
        for change in unproven.cloned().into_iter().chain(due) {
            phases.extend([
                NoteGates(change.clone()),
                TurnOnGates(change.clone()),
                AwaitController(change),
            ]);
        }
        if let Some(change) = &preview.operator {
            phases.extend([
                Enter(MigrationStage::Preparing),
                UpgradeOperator(change),
                AwaitOperator(change),
            ]);
        }
        let target = preview.target.as_ref().zip(preview.fit.as_ref());
        phases.extend(target.map(|(target, fit)| DescribeTarget(target, &fit.groups)));
        phases.push(Enter(MigrationStage::Creating));
    }
    match stage {
        MigrationStage::Preparing | MigrationStage::Creating => {
            phases.extend([CreateTarget, AwaitTarget, NoteCordons])
        }
        MigrationStage::Draining => phases.push(AwaitTarget),
        _ => {}
    }
    if stage <= MigrationStage::Draining {
        phases.extend([ProtectTarget, Enter(MigrationStage::Draining), Drain]);
        if request.keep_source {
            phases.extend([KeepSource, UnprotectTarget]);
            return phases;
        }
        phases.push(Enter(MigrationStage::Removing));
    }
    phases.extend([
        RemoveSource,
        AwaitSourceRemoval,
        UnprotectTarget,
        Enter(MigrationStage::Done),
    ]);
    phases
}

/// Both clusters, at one look.
pub(super) struct BothClusters<'a> {
    pub migration_state: &'a MigrationState,
    pub journal: &'a Journal,
    pub state: &'a ClusterState,
    /// Whether the controller that the phase waits for runs with its change.
    pub is_rolled_out: bool,
    pub now: Time,
}

pub(super) enum PhaseVerdict {
    /// Make the phase's writes, and go on to the next.
    Act,
    Wait(Waiting<Pending>),
    /// Drain these nodes, and then decide again.
    Drain(Box<DrainRequest>),
    Blocked(Vec<Blocker>),
}

pub(super) fn decide(
    phase: &MigrationPhase<'_>,
    request: &MigrationRequest,
    observed: &BothClusters<'_>,
) -> PhaseVerdict {
    let BothClusters {
        migration_state,
        journal,
        state,
        is_rolled_out,
        ..
    } = *observed;
    let pauses = Vec::from_iter(
        migration_state
            .pauses()
            .iter()
            .filter_map(Prerequisite::blocker),
    );
    let wait_within = |reason, timeout: Duration, fix| {
        PhaseVerdict::Wait(Waiting {
            reason,
            complaint: None,
            timeout,
            fix,
        })
    };
    let wait = |reason| wait_within(reason, request.timeout, LOOK.to_owned());
    match phase {
        MigrationPhase::Enter(_) | MigrationPhase::NoteGates(_) | MigrationPhase::Drain
            if !pauses.is_empty() =>
        {
            PhaseVerdict::Blocked(pauses)
        }
        MigrationPhase::Drain => decide_drain(request, observed),
        MigrationPhase::AwaitController(change) if !is_rolled_out => wait_within(
            Pending::ControllerRestart {
                controller: change.controller(),
            },
            request.controller_timeout,
            format!(
                "kubectl -n {} get events  # its arguments have been restored",
                change.namespace
            ),
        ),
        MigrationPhase::AwaitOperator(change) if !is_rolled_out => wait_within(
            Pending::OperatorUpgrade {
                version: change.to.clone(),
            },
            request.controller_timeout,
            "kubectl -n kube-system describe helmrelease cluster-operator".to_owned(),
        ),
        MigrationPhase::AwaitTarget => {
            fit::unready(migration_state, Some(journal), state).map_or(PhaseVerdict::Act, wait)
        }
        MigrationPhase::AwaitSourceRemoval if !migration_state.sources.is_empty() => {
            wait(Pending::SourceRemoval {
                source: migration_state.from.clone(),
                machines: migration_state.source_machines.len(),
            })
        }
        MigrationPhase::AwaitUncordon
            if !cordoned_by_migration(migration_state, journal, state).is_empty() =>
        {
            wait(Pending::Uncordon)
        }
        MigrationPhase::AwaitTargetRemoval if !migration_state.targets.is_empty() => {
            wait(Pending::PoolRemoval {
                pool: migration_state.to.clone().into(),
            })
        }
        _ => PhaseVerdict::Act,
    }
}

/// A finished drain leaves a plain cordon, so the journal says which are someone else's.
pub(super) fn cordoned_by_migration(
    migration_state: &MigrationState,
    journal: &Journal,
    state: &ClusterState,
) -> Vec<String> {
    let mut names = migration_state.cordoned(state);
    names.retain(|name| !journal.cordoned.contains(name));
    names
}

/// A drain is rehearsed first. None is needed once the group has no pod to move.
fn decide_drain(
    request: &MigrationRequest,
    &BothClusters {
        migration_state,
        state,
        now,
        ..
    }: &BothClusters<'_>,
) -> PhaseVerdict {
    // Also where the nodes are empty, as this is the last look before their machines go.
    let losses = fit::losses(request, migration_state, state);
    if !losses.is_empty() {
        return PhaseVerdict::Blocked(losses);
    }
    let machines = migration_state.leaving_machines(request);
    let nodes = nodes_of(state, &machines);
    let drain = request.drain(nodes.iter().map(|(_, node)| node.name.clone()).collect());
    let has_pods = |id| {
        state
            .pods_on(id)
            .any(|entry| !entry.pod.is_finished() && must_leave(state, entry, &drain.policy))
    };
    if nodes
        .iter()
        .all(|(id, node)| node.unschedulable && node.marks.is_none() && !has_pods(*id))
    {
        return PhaseVerdict::Act;
    }
    let blockers = Fit::of(request, &machines, state.clone(), now)
        .rehearsal
        .blockers;
    if request.allow_blocked || blockers.iter().all(Blocker::is_waited_for) {
        PhaseVerdict::Drain(Box::new(drain))
    } else {
        PhaseVerdict::Blocked(blockers)
    }
}
