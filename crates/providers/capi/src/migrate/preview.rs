//! What is left of a migration, checked and rehearsed. It writes nothing.

use remuda_aws::spec::OnAws;
use remuda_engine::{Fault, Objects};
use remuda_model::api::{Node, NodeEdit};
use remuda_model::finding::Blocker;
use remuda_model::fleet::Fleet;
use remuda_model::names;
use remuda_model::phrase::counted;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;

use super::fit::{self, Fit, nodes_of};
use super::{
    GateChange, Journal, MigrationRequest, MigrationStage, MigrationState, OperatorChange,
    TargetPool,
};
use crate::json::title;
use crate::{ConnectScalingGroups, PlanError};

/// The cluster whose pods move, as read at one moment.
pub struct WorkloadReading<'a> {
    pub state: ClusterState,
    pub now: Time,
    /// Its control plane's minor version.
    pub version: Option<String>,
    pub objects: &'a dyn Objects,
    /// The way to the cloud behind a Fleet's MachinePools. A snapshot has none.
    pub cloud: &'a dyn Fn(&Fleet, &ClusterState) -> Option<ConnectScalingGroups>,
}

/// What is left to do, and whether it can be done.
#[derive(Default)]
pub struct Preview {
    pub steps: Vec<String>,
    pub blockers: Vec<Blocker>,
    /// The pool to create, if there is none yet.
    pub target: Option<TargetPool>,
    pub operator: Option<OperatorChange>,
    pub fit: Option<Fit>,
}

impl Preview {
    /// `objects` are the management cluster's.
    pub fn of(
        request: &MigrationRequest,
        objects: &dyn Objects,
        migration_state: &MigrationState,
        workload: WorkloadReading<'_>,
    ) -> Result<Preview, PlanError> {
        migration_state.check_names(request, &workload.state)?;
        let journal = migration_state.open_journal(request);
        journal
            .iter()
            .try_for_each(|journal| migration_state.check_direction(request, journal))?;
        match (&journal, request.rollback) {
            (None, true)
            | (
                Some(Journal {
                    stage: MigrationStage::Done,
                    ..
                }),
                false,
            ) => Ok(Preview::default()),
            (Some(journal), true) => Ok(Preview::of_rollback(
                request,
                migration_state,
                journal,
                workload,
            )),
            (journal, false) => Preview::of_migration(
                request,
                objects,
                migration_state,
                journal.as_ref(),
                workload,
            ),
        }
    }

    fn of_rollback(
        request: &MigrationRequest,
        migration_state: &MigrationState,
        journal: &Journal,
        workload: WorkloadReading<'_>,
    ) -> Preview {
        let WorkloadReading { mut state, now, .. } = workload;
        let mut preview = Preview::default();
        preview.blockers.extend(
            migration_state
                .pauses()
                .iter()
                .filter_map(Prerequisite::blocker),
        );
        preview
            .steps
            .push(format!("Uncordon the nodes of {}.", migration_state.from));
        if journal.creates() {
            preview
                .blockers
                .extend(fit::losses(request, migration_state, &state));
            let sources = nodes_of(&state, &migration_state.source_machines)
                .into_iter()
                .map(|(_, node)| node.clone());
            let is_ours = |node: &Node| {
                journal.stage >= MigrationStage::Draining && !journal.cordoned.contains(&node.name)
            };
            for mut node in Vec::from_iter(sources.filter(is_ours)) {
                node.apply(&NodeEdit::Release { keep_cordon: false });
                node.taints
                    .retain(|taint| taint.key != names::UNSCHEDULABLE_TAINT);
                state.put_node(Node {
                    unschedulable: false,
                    ..node
                });
            }
            preview
                .steps
                .push(format!("Drain pool {}, and remove it.", migration_state.to));
            preview.fit = Some(Fit::of(
                request,
                &migration_state.target_machines(),
                state,
                now,
            ));
        }
        preview
    }

    fn of_migration(
        request: &MigrationRequest,
        objects: &dyn Objects,
        migration_state: &MigrationState,
        journal: Option<&Journal>,
        workload: WorkloadReading<'_>,
    ) -> Result<Preview, PlanError> {
        let MigrationState { from, to, .. } = migration_state;
        let stage = journal.map_or(MigrationStage::Preparing, |journal| journal.stage);
        let mut preview = Preview::default();
        let prerequisites =
            migration_state.preflight(objects, request.operator_version.is_some())?;
        preview
            .blockers
            .extend(prerequisites.iter().filter_map(Prerequisite::blocker));
        if stage <= MigrationStage::Draining {
            preview
                .blockers
                .extend(fit::losses(request, migration_state, &workload.state));
        }
        if stage == MigrationStage::Preparing {
            preview.add_controllers(request, objects, migration_state, journal)?;
        }
        let by = migration_state
            .keos
            .as_ref()
            .map(|keos| format!(", by changing {}", title(keos)))
            .unwrap_or_default();
        if stage == MigrationStage::Preparing
            && !migration_state.has_target()
            && preview.blockers.is_empty()
        {
            preview.add_target(request, objects, migration_state, &by, workload)?;
        } else if stage <= MigrationStage::Draining
            && fit::unready(migration_state, journal, &workload.state).is_none()
        {
            preview.fit = Some(Fit::of(
                request,
                &migration_state.source_machines,
                workload.state,
                workload.now,
            ));
        }
        if stage <= MigrationStage::Draining {
            let count = counted(migration_state.source_machines.len(), "node");
            preview.steps.push(format!(
                "Wait for pool {to}, prove that the pods fit, and drain {count} of {from}."
            ));
        }
        if !request.keep_source || stage > MigrationStage::Draining {
            preview.steps.push(format!(
                "Remove {from}{by}. Until then, --rollback undoes this."
            ));
        }
        Ok(preview)
    }

    fn add_controllers(
        &mut self,
        request: &MigrationRequest,
        objects: &dyn Objects,
        migration_state: &MigrationState,
        journal: Option<&Journal>,
    ) -> Result<(), Fault> {
        for change in GateChange::due(objects)?
            .iter()
            .chain(journal.and_then(|journal| journal.unproven.as_ref()))
        {
            self.steps.push(format!(
                "Turn on {} in {}, and restore its arguments if it does not come back.",
                change.gates.join(", "),
                change.controller()
            ));
        }
        self.steps.dedup();
        if let Some(version) = &request.operator_version
            && let Some(change) = OperatorChange::due(objects, migration_state, version)?
        {
            self.steps.push(format!(
                "Move the cluster operator from {} to {}.",
                change.from, change.to
            ));
            self.operator = Some(change);
        }
        Ok(())
    }

    fn add_target(
        &mut self,
        request: &MigrationRequest,
        objects: &dyn Objects,
        migration_state: &MigrationState,
        by: &str,
        workload: WorkloadReading<'_>,
    ) -> Result<(), PlanError> {
        let nodes = Vec::from_iter(
            nodes_of(&workload.state, &migration_state.source_machines)
                .into_iter()
                .map(|(_, node)| node),
        );
        let mut target = match &request.fleet {
            Some(fleet) => {
                TargetPool::stated(fleet.clone(), migration_state).map_err(PlanError::invalid)?
            }
            None => TargetPool::like_source(
                objects,
                migration_state,
                &nodes,
                request.node_role.as_deref(),
            )?,
        };
        for pool in &mut target.fleet.pools {
            pool.machine.kubernetes_version = pool
                .machine
                .kubernetes_version
                .take()
                .or(workload.version.clone());
            let types = pool.machine.aws().instance_types.join(", ");
            let count = counted(target.size as usize, "node");
            self.steps.push(format!(
                "Create MachinePool {} with {count} of {types}{by}.",
                migration_state.to
            ));
        }
        let prerequisites = target.check(
            migration_state,
            workload.objects,
            (workload.cloud)(&target.fleet, &workload.state),
        );
        self.blockers
            .extend(prerequisites.iter().filter_map(Prerequisite::blocker));
        let mut fit = Fit::with_new_pool(
            request,
            migration_state,
            &target,
            workload.state,
            workload.now,
        )?;
        fit.warnings
            .extend(prerequisites.iter().filter_map(Prerequisite::warning));
        self.fit = Some(fit);
        self.target = Some(target);
        Ok(())
    }
}
