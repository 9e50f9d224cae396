//! Whether a source's pods fit once it is gone.

use crate::providers::PROVIDERS;
use remuda_capi::migrate::{Journal, Scene, Target};
use remuda_engine::{Backend, Cluster, prepare};
use remuda_model::accept;
use remuda_model::api::Node;
use remuda_model::finding::{BlockReason, Blocker, Warning};
use remuda_model::fleet::{DrainPolicy, Size};
use remuda_model::phrase::counted;
use remuda_model::report::Rehearsal;
use remuda_model::schedule::runs_on;
use remuda_model::state::{ClusterState, NodeId};
use remuda_planner::decide::{DrainRequest, assume_replacements_start};
use remuda_planner::explain::{self};
use remuda_planner::intent::Options;
use remuda_planner::pool::{daemon_template, missing_daemon};
use remuda_report::text::{self, Style};
use remuda_sim::{Cloud, Simulation};

use super::whole::in_turn;
use crate::args::MigrateArgs;
use crate::commands::drain::foresee;
use crate::exit::{Failure, Result};
use crate::source::Reading;

/// A rehearsed drain of some machines' nodes.
pub struct Fit {
    pub rehearsal: Rehearsal,
    pub warnings: Vec<Warning>,
    /// If a pool was simulated: the span of zones and the size of each of its groups.
    pub groups: Vec<(String, u32)>,
}

/// The nodes of these machines, by name.
pub fn nodes_of<'a>(state: &'a ClusterState, machines: &[String]) -> Vec<(NodeId, &'a Node)> {
    let mut nodes = Vec::from_iter(machines.iter().filter_map(|id| state.node_of_machine(id)));
    nodes.sort_by_key(|(_, node)| &node.name);
    nodes
}

/// A migration's drain of these nodes.
pub fn drain(args: &MigrateArgs, nodes: Vec<String>) -> DrainRequest {
    let accept = args.accept.all();
    let policy = DrainPolicy { force: args.force, stall_timeout: args.timeout, accept, ..DrainPolicy::default() };
    DrainRequest { nodes, policy, timeout: None, awaits_replacements: true }
}

/// What would be lost with the machines that the migration removes, or that its rollback does.
pub fn losses(args: &MigrateArgs, scene: &Scene, state: &ClusterState) -> Vec<Blocker> {
    let (accept, targets) = (args.accept.all(), scene.target_machines());
    let removed = nodes_of(state, if args.rollback { &targets } else { &scene.source_machines });
    let ids = Vec::from_iter(removed.iter().map(|(id, _)| *id));
    let mut lost = explain::losses(state, &ids, None, &accept);
    let successors = nodes_of(state, &targets);
    // Only the pool's real nodes show all the labels that its provider gives them.
    if args.rollback || successors.is_empty() || unready(scene, None, state).is_some() {
        return lost;
    }
    for (_, set) in state.daemon_sets() {
        let Some(template) = daemon_template(state, set) else { continue };
        let covers = |nodes: &[(NodeId, &Node)]| nodes.iter().any(|(_, node)| runs_on(template, node));
        let (reason, name) = (BlockReason::DaemonsetLost, format!("{}/{}", set.key.namespace, set.key.name));
        if covers(&removed) && !covers(&successors) && !accept.cover(reason, || [&name]) {
            let message = format!("{} runs on the nodes of {}, and on none of pool {}.", set.key, scene.from, scene.to);
            let fix = accept::fix(reason, &name, "or give the pool the labels that it selects");
            lost.push(Blocker { reason, pod: None, node: None, cause: set.key.to_string(), message, fix });
        }
    }
    lost
}

/// What the target still lacks, as a phrase to follow "waiting for".
pub fn unready(scene: &Scene, journal: Option<&Journal>, state: &ClusterState) -> Option<String> {
    let nodes = nodes_of(state, &scene.target_machines());
    let ready = nodes.iter().filter(|(id, node)| node.is_ready() && missing_daemon(state, *id, node).is_none()).count();
    // Keos makes a worker's pools one by one. Once draining has begun, an autoscaler may have resized them.
    let asked = journal.filter(|it| it.stage == remuda_capi::migrate::Stage::Creating).map_or(0, |it| it.size);
    let wanted = scene.target_size().max(asked).max(scene.source_size().min(1)) as usize;
    match wanted.saturating_sub(ready) {
        _ if scene.targets.is_empty() => Some(format!("MachinePool {} to be created", scene.to)),
        0 => None,
        missing => Some(format!("{} of pool {} to be Ready", counted(missing, "more node"), scene.to)),
    }
}

/// That lack as a blocker.
pub fn not_ready(pool: &str, lack: &str) -> Blocker {
    let (cause, fix) = (format!("pool {pool}"), "kubectl get machinepools.cluster.x-k8s.io -A".to_owned());
    Blocker { reason: BlockReason::JoinFailed, pod: None, node: None, cause, message: format!("Wait for {lack}."), fix }
}

impl Fit {
    /// On the cluster as it is.
    pub fn of(args: &MigrateArgs, machines: &[String], mut reading: Reading) -> Result<Fit> {
        let ids = Vec::from_iter(nodes_of(&reading.state, machines).into_iter().map(|(id, _)| id));
        assume_replacements_start(&mut reading.state, &ids, reading.now);
        Ok(Fit::in_simulation(args, machines, &reading.simulate(None, Some(Cloud::default()))?))
    }

    /// On the cluster as it will be once the target has been created.
    pub fn with_new_pool(args: &MigrateArgs, scene: &Scene, target: &Target, mut reading: Reading) -> Result<Fit> {
        let mut fleet = target.fleet.clone();
        for pool in &mut fleet.pools {
            (pool.settings.size, pool.replaces, pool.rollout.canary) = (Size::Fixed(target.size), None, false);
        }
        reading.state.records.remove(&fleet.name);
        let cloud = Cloud::copy_of(&fleet.name, &Default::default());
        let mut simulation = reading.simulate(Some(&fleet), Some(cloud))?;
        let Simulation { cluster, backend, .. } = &mut simulation;
        let prepared = prepare(&PROVIDERS, &fleet, Options::default(), (cluster.state(), None), backend, cluster.now())
            .map_err(Failure::invalid)?;
        let creation = remuda_sim::plan(&mut simulation, &prepared).rehearsal;
        let mut fit = Fit::in_simulation(args, &scene.source_machines, &simulation);
        fit.rehearsal = in_turn(creation, fit.rehearsal);
        let inventory = simulation.backend.list(&[])?;
        let size_in = |span: &String| {
            inventory
                .groups
                .iter()
                .filter(|it| it.owned.as_ref().is_some_and(|it| it.zone == *span))
                .map(|it| it.desired)
                .sum()
        };
        let spans =
            prepared.intent.goals.iter().filter_map(|goal| goal.launches.first()).flat_map(|launch| &launch.spans);
        fit.groups = spans.map(|span| (span.clone(), size_in(span))).collect();
        Ok(fit)
    }

    fn in_simulation(args: &MigrateArgs, machines: &[String], simulation: &Simulation) -> Fit {
        let (ids, names): (Vec<_>, _) = nodes_of(simulation.cluster.state(), machines)
            .into_iter()
            .map(|(id, node)| (id, node.name.clone()))
            .unzip();
        let (rehearsal, warnings) = foresee(simulation, &ids, &drain(args, names));
        Fit { rehearsal, warnings, groups: Vec::new() }
    }

    pub fn report(&self, style: Style) -> String {
        text::joined([text::rehearsal(&self.rehearsal, style), text::warnings(&self.warnings, style)])
    }
}
