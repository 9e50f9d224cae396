//! Whether a pool can take a source's pods, for those who drain by hand.

use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::phrase::quote;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;

use super::fit::{self, Fit, nodes_of};
use super::{MigrationRequest, MigrationState};
use crate::PlanError;

/// The rehearsed drain, and if it completes, the commands that do it.
pub fn by_hand(
    request: &MigrationRequest,
    migration_state: &MigrationState,
    state: ClusterState,
    now: Time,
) -> Result<(Fit, Vec<String>), PlanError> {
    migration_state.check_names(request, &state)?;
    let MigrationState { api, to, .. } = migration_state;
    if !migration_state.has_target() {
        return Err(PlanError::fatal(format!(
            "Cluster {}/{} has no MachinePool {to}",
            api.namespace, api.cluster
        )));
    }
    let nodes = nodes_of(&state, &migration_state.source_machines);
    let names = Vec::from_iter(nodes.iter().map(|(_, node)| quote(&node.name).into_owned()));
    let unready = fit::unready(migration_state, None, &state).map(|pending| Blocker {
        reason: BlockReason::JoinFailed,
        pod: None,
        node: None,
        cause: format!("pool {to}"),
        message: format!("Wait for {pending}."),
        fix: "kubectl get machinepools.cluster.x-k8s.io -A".to_owned(),
        context: Default::default(),
    });
    let losses = fit::losses(request, migration_state, &state);
    let mut fit = Fit::of(request, &migration_state.source_machines, state, now);
    fit.rehearsal
        .blockers
        .splice(..0, unready.into_iter().chain(losses));
    fit.rehearsal.completes = fit.rehearsal.blockers.is_empty();
    // All are cordoned first, or a pod could move twice.
    let cordon = (!names.is_empty()).then(|| format!("kubectl cordon {}", names.join(" ")));
    let force = if request.force { " --force" } else { "" };
    let drains = names.iter().map(|name| {
        format!("kubectl drain {name} --ignore-daemonsets --delete-emptydir-data{force}")
    });
    let commands = cordon
        .into_iter()
        .chain(drains)
        .chain(migration_state.removal_commands());
    let commands = commands.filter(|_| fit.rehearsal.completes).collect();
    Ok((fit, commands))
}
