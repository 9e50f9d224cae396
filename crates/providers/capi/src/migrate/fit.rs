//! Whether a source's pods fit once it is gone.

use remuda_engine::{Backend, Cluster, prepare};
use remuda_model::accept;
use remuda_model::api::Node;
use remuda_model::finding::{BlockReason, Blocker, Warning};
use remuda_model::fleet::Size;
use remuda_model::ids::ZoneSet;
use remuda_model::report::Rehearsal;
use remuda_model::schedule::runs_on;
use remuda_model::state::{ClusterState, NodeId};
use remuda_model::time::Time;
use remuda_planner::explain;
use remuda_planner::explain::assume_starting_pods_get_ready;
use remuda_planner::intent::Options;
use remuda_planner::pool::{daemon_template, missing_daemon};
use remuda_sim::{Cloud, Simulation, rehearse_drain};

use super::whole::in_turn;
use super::{Journal, MigrationRequest, MigrationStage, MigrationState, TargetPool};
use crate::{Pending, PlanError};

/// A rehearsed drain of some machines' nodes.
pub struct Fit {
    pub rehearsal: Rehearsal,
    pub warnings: Vec<Warning>,
    /// If a pool was simulated: the span of zones and the size of each of its groups.
    pub groups: Vec<(ZoneSet, u32)>,
}

/// The nodes of these machines, by name.
pub(super) fn nodes_of<'a>(
    state: &'a ClusterState,
    machines: &[String],
) -> Vec<(NodeId, &'a Node)> {
    let mut nodes = Vec::from_iter(machines.iter().filter_map(|id| state.node_of_machine(id)));
    nodes.sort_by_key(|(_, node)| &node.name);
    nodes
}

/// What would be lost with the machines that the migration removes, or that its rollback does.
pub(super) fn losses(
    request: &MigrationRequest,
    migration_state: &MigrationState,
    state: &ClusterState,
) -> Vec<Blocker> {
    let accept = &request.accept;
    let removed = nodes_of(state, &migration_state.leaving_machines(request));
    let ids = Vec::from_iter(removed.iter().map(|(id, _)| *id));
    let mut lost = explain::losses(state, &ids, None, accept);
    let successors = nodes_of(state, &migration_state.target_machines());
    // Only the pool's real nodes show all the labels that its provider gives them.
    if request.rollback || successors.is_empty() || unready(migration_state, None, state).is_some()
    {
        return lost;
    }
    for (_, set) in state.daemon_sets() {
        let Some(template) = daemon_template(state, set) else {
            continue;
        };
        let covers =
            |nodes: &[(NodeId, &Node)]| nodes.iter().any(|(_, node)| runs_on(template, node));
        let reason = BlockReason::DaemonsetLost;
        let name = format!("{}/{}", set.key.namespace, set.key.name);
        if covers(&removed) && !covers(&successors) && !accept.cover(reason, || [&name]) {
            let message = format!(
                "{} runs on the nodes of {}, and on none of pool {}.",
                set.key, migration_state.from, migration_state.to
            );
            let fix = accept::fix(reason, &name, "or give the pool the labels that it selects");
            lost.push(Blocker {
                reason,
                pod: None,
                node: None,
                cause: set.key.to_string(),
                message,
                fix,
                context: Default::default(),
            });
        }
    }
    lost
}

/// What the target still lacks.
pub(super) fn unready(
    migration_state: &MigrationState,
    journal: Option<&Journal>,
    state: &ClusterState,
) -> Option<Pending> {
    let nodes = nodes_of(state, &migration_state.target_machines());
    let ready = nodes
        .iter()
        .filter(|(id, node)| node.is_ready() && missing_daemon(state, *id, node).is_none())
        .count();
    // Keos makes a worker's pools one by one. Once draining has begun, an autoscaler may have resized them.
    let asked = journal
        .filter(|journal| journal.stage == MigrationStage::Creating)
        .map_or(0, |journal| journal.size);
    let wanted = migration_state
        .target_size()
        .max(asked)
        .max(migration_state.source_size().min(1)) as usize;
    match wanted.saturating_sub(ready) {
        _ if migration_state.targets.is_empty() => Some(Pending::PoolCreation {
            pool: migration_state.to.clone().into(),
        }),
        0 => None,
        nodes => Some(Pending::PoolNodes {
            pool: migration_state.to.clone().into(),
            nodes,
        }),
    }
}

impl Fit {
    /// On the cluster as it is.
    pub(super) fn of(
        request: &MigrationRequest,
        machines: &[String],
        mut state: ClusterState,
        now: Time,
    ) -> Fit {
        assume_starting_pods_get_ready(&mut state, now);
        Fit::in_simulation(
            request,
            machines,
            &Simulation::new(request.providers, state, Cloud::default(), now, None),
        )
    }

    /// On the cluster as it will be once the target has been created.
    pub(super) fn with_new_pool(
        request: &MigrationRequest,
        migration_state: &MigrationState,
        target: &TargetPool,
        mut state: ClusterState,
        now: Time,
    ) -> Result<Fit, PlanError> {
        let mut fleet = target.fleet.clone();
        for pool in &mut fleet.pools {
            pool.settings.size = Size::Fixed(target.size);
            pool.replaces = None;
            pool.rollout.canary = false;
        }
        state.records.remove(&fleet.name);
        let cloud = Cloud::copy_of(&fleet.name, &Default::default());
        let mut simulation = Simulation::new(request.providers, state, cloud, now, Some(&fleet));
        let Simulation {
            cluster, backend, ..
        } = &mut simulation;
        let prepared = prepare(
            request.providers,
            &fleet,
            Options::default(),
            (cluster.state(), None),
            backend,
            cluster.now(),
        )
        .map_err(PlanError::invalid)?;
        let creation = remuda_sim::plan(&mut simulation, &prepared).rehearsal;
        let mut fit = Fit::in_simulation(request, &migration_state.source_machines, &simulation);
        fit.rehearsal = in_turn(creation, fit.rehearsal);
        let inventory = simulation.backend.list(&[])?;
        let size_in = |span: &ZoneSet| {
            inventory
                .groups
                .iter()
                .filter(|group| {
                    group
                        .owned
                        .as_ref()
                        .is_some_and(|owned| owned.zone == *span)
                })
                .map(|group| group.desired)
                .sum()
        };
        let spans = prepared
            .intent
            .goals
            .iter()
            .filter_map(|goal| goal.launches.first())
            .flat_map(|launch| &launch.spans);
        fit.groups = spans.map(|span| (span.clone(), size_in(span))).collect();
        Ok(fit)
    }

    fn in_simulation(
        request: &MigrationRequest,
        machines: &[String],
        simulation: &Simulation,
    ) -> Fit {
        let (ids, names): (Vec<_>, _) = nodes_of(simulation.cluster.state(), machines)
            .into_iter()
            .map(|(id, node)| (id, node.name.clone()))
            .unzip();
        let (rehearsal, warnings) = rehearse_drain(simulation, &ids, &request.drain(names));
        Fit {
            rehearsal,
            warnings,
            groups: Vec::new(),
        }
    }
}
