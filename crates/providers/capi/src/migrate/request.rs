//! What the user asks of a migration, and whether that makes sense where it stands.

use std::time::Duration;

use remuda_model::accept::Acceptances;
use remuda_model::fleet::{DrainPolicy, Fleet};
use remuda_model::state::ClusterState;
use remuda_planner::decide::DrainRequest;
use remuda_provider::Registry;

use super::{Journal, MigrationStage, MigrationState};
use crate::PlanError;

/// A migration's options, as the flags of `migrate` describe them.
pub struct MigrationRequest {
    pub providers: &'static Registry,
    pub rollback: bool,
    pub keep_source: bool,
    pub force: bool,
    pub allow_blocked: bool,
    pub accept: Acceptances,
    /// It describes the new pool, in place of a copy of the source.
    pub fleet: Option<Fleet>,
    pub node_role: Option<String>,
    pub operator_version: Option<String>,
    pub controller_timeout: Duration,
    pub timeout: Duration,
}

impl MigrationRequest {
    /// A migration's drain of these nodes.
    pub fn drain(&self, nodes: Vec<String>) -> DrainRequest {
        let accept = self.accept.clone();
        let policy = DrainPolicy {
            force: self.force,
            stall_timeout: self.timeout,
            accept,
            ..DrainPolicy::default()
        };
        DrainRequest {
            nodes,
            policy,
            timeout: None,
            awaits_replacements: true,
        }
    }
}

impl MigrationState {
    /// The journal to go on from.
    pub(super) fn open_journal(&self, request: &MigrationRequest) -> Option<Journal> {
        let journal = self.journal.clone()?;
        match journal.stage {
            // A migration that has ended says nothing of a new source of the same name.
            MigrationStage::RolledBack => None,
            MigrationStage::Done if !self.sources.is_empty() => None,
            // A rollback that is blocked must not shut the way forward, while the pool is still there.
            MigrationStage::RollingBack if !request.rollback && self.has_target() => {
                Some(Journal {
                    stage: MigrationStage::Draining,
                    ..journal
                })
            }
            _ => Some(journal),
        }
    }

    /// Refuses names that cannot work, and the wrong workload cluster.
    pub(super) fn check_names(
        &self,
        request: &MigrationRequest,
        state: &ClusterState,
    ) -> Result<(), PlanError> {
        let MigrationState { from, to, .. } = self;
        let lengths = if self.keos.is_some() { 3..=25 } else { 1..=63 };
        let is_valid = lengths.contains(&to.len())
            && to.chars().all(|letter| {
                letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-'
            })
            && to.starts_with(char::is_alphabetic)
            && !to.ends_with('-');
        let machines = [self.source_machines.clone(), self.target_machines()].concat();
        let is_here = machines
            .iter()
            .any(|id| state.node_of_machine(id).is_some());
        let is_removing = self
            .open_journal(request)
            .is_some_and(|journal| journal.stage >= MigrationStage::Removing);
        if to == from {
            Err(PlanError::invalid(
                "the source and the target must have different names",
            ))
        } else if !is_valid && !self.has_target() {
            Err(PlanError::invalid(format!(
                "a pool's name has {} to {} lower-case letters, digits and `-`, and starts with a letter",
                lengths.start(),
                lengths.end()
            )))
        } else if self
            .worker(to)
            .is_some_and(|worker| worker["node_image"].is_string())
        {
            Err(PlanError::invalid(format!(
                "worker {to} has a `node_image`, so it is no MachinePool"
            )))
        } else if !is_here && !self.source_machines.is_empty() && !is_removing {
            Err(PlanError::fatal(format!(
                "no machine of {from} is a node here; --context names the workload cluster, and --management-context the other"
            )))
        } else {
            Ok(())
        }
    }

    /// Refuses a request that goes against the migration under way.
    pub(super) fn check_direction(
        &self,
        request: &MigrationRequest,
        journal: &Journal,
    ) -> Result<(), PlanError> {
        let from = &self.from;
        match journal.stage {
            _ if journal.to != self.to => Err(PlanError::invalid(format!(
                "{from} is being migrated to {}; finish that, or roll it back",
                journal.to
            ))),
            MigrationStage::Removing | MigrationStage::Done if request.rollback => {
                Err(PlanError::fatal(format!(
                    "the removal of {from} has begun, so there is nothing to roll back to"
                )))
            }
            MigrationStage::RollingBack if !request.rollback => Err(PlanError::invalid(
                "a rollback has begun; finish it with --rollback",
            )),
            _ => Ok(()),
        }
    }
}
