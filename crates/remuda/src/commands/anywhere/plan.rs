//! A handover as a plan. Its rehearsal is remuda's own rollout of the same nodes, within the same limits.

use crate::providers::PROVIDERS;
use remuda_capi::anywhere::{Roll, erased_by, shortages};
use remuda_engine::{Cluster, prepare};
use remuda_model::accept::Acceptance;
use remuda_model::finding::{BlockReason, Blocker, WarnReason};
use remuda_model::fleet::{Fleet, Pool, Size};
use remuda_model::prerequisite::Prerequisite;
use remuda_model::report::{Action, Plan, PoolPlan};
use remuda_model::state::{ClusterState, NodeId};
use remuda_model::supply::Server;
use remuda_planner::explain::standing_blockers;
use remuda_planner::intent::Options;
use remuda_planner::plan::digest_of;
use remuda_sim::Simulation;
use remuda_tinkerbell::BARE_METAL;
use remuda_tinkerbell::{HARDWARE, hardware};

use super::Owner;
use crate::args::ClusterArgs;
use crate::commands::hardware::nodes_of;
use crate::commands::rotate::delegated::{self, DELEGATED};
use crate::commands::stage::Input;
use crate::console;
use crate::exit::{Failure, Result};
use crate::source::Reading;

/// Marks a group's nodes, in the rehearsal's copy of the cluster alone.
const GROUP: &str = "rehearsal.remuda.dev/group";
const CONTROL_PLANE: &str = "control-plane";
const IMAGE_ONLY: &str = "Cluster API runs these machines without EKS Anywhere, so only the file's images are applied.";
const OTHER_FIELDS: &str = "Images, versions, counts, selectors, strategies and whole groups are applied. The file's \
    other fields are left to `eksctl anywhere`.";

impl Owner {
    pub fn plan(&self, input: Input, cluster: &ClusterArgs) -> Result<Plan> {
        let is_live = input.live.is_some();
        self.plan_of(input, is_live, cluster)
    }

    /// The data and the work that would be lost with the machines that may go.
    pub(super) fn harms(&self, state: &ClusterState) -> Vec<Blocker> {
        let rolls = self.handover.rolls.iter().filter(|it| it.removes_machines());
        delegated::harms(state, &Vec::from_iter(rolls.flat_map(|it| nodes_in(it, state))), &self.accept)
    }

    pub(super) fn plan_of(&self, input: Input, is_live: bool, cluster: &ClusterArgs) -> Result<Plan> {
        let Input { fleet, reading, servers, .. } = input;
        reading.save(cluster)?;
        let (objects, handover) = (self.objects.as_ref(), &self.handover);
        let is_listed = is_live || !objects.list(HARDWARE, "")?.is_empty();
        let listed = || is_listed.then(|| hardware::read(objects, &nodes_of(&reading.state), &fleet.name)).transpose();
        let servers = servers.map_or_else(listed, |it| Ok(Some(it)))?;
        let mut pools =
            Vec::from_iter(handover.rolls.iter().map(|it| describe(it, &reading.state, servers.as_deref())));
        let scope = if handover.cluster.is_some() { OTHER_FIELDS } else { IMAGE_ONLY };
        let shown = pools.iter().position(|it| it.action != Action::None).unwrap_or(0);
        pools.get_mut(shown).into_iter().for_each(|it| it.notes.push(scope.to_owned()));
        pools
            .iter_mut()
            .find(|it| !it.removes.is_empty())
            .into_iter()
            .for_each(|it| it.notes.push(DELEGATED.to_owned()));

        // The rehearsal moves only workers that are replaced. The rest are checked for what would hang their drains.
        let unrehearsed = handover.rolls.iter().filter(|it| it.is_dropped || it.replaces() && it.wish.group.is_none());
        let nodes = Vec::from_iter(unrehearsed.flat_map(|it| nodes_in(it, &reading.state)));
        let mut blockers = standing_blockers(&reading.state, &nodes, &delegated::policy(&self.accept));
        blockers.retain(|it| it.reason != BlockReason::PodReturns);
        blockers.extend(self.harms(&reading.state));
        let short = servers.iter().filter(|_| !handover.is_under_way()).flat_map(|it| shortages(handover, it));
        blockers
            .splice(..0, handover.obstacles.iter().cloned().chain(short).filter_map(|it| Prerequisite::blocker(&it)));

        let mut plan = console::busy("Rehearsing", || rehearse(&fleet, &handover.rolls, reading, servers))?;
        plan.rehearsal.blockers.splice(..0, blockers);
        plan.warnings.extend(handover.obstacles.iter().filter_map(Prerequisite::warning));
        plan.rehearsal.completes = plan.rehearsal.blockers.is_empty();
        Ok(Plan { digest: digest_of(&fleet.name, &pools), pools, ..plan })
    }
}

fn nodes_in(roll: &Roll, state: &ClusterState) -> Vec<NodeId> {
    roll.machines.iter().filter_map(|id| Some(state.node_of_machine(id)?.0)).collect()
}

fn describe(roll: &Roll, state: &ClusterState, servers: Option<&[Server]>) -> PoolPlan {
    let action = match &roll.owner {
        _ if roll.is_dropped => Action::Delete,
        None => Action::Create,
        _ if roll.replaces() => Action::Replace,
        _ if roll.changes.is_empty() => Action::None,
        _ => Action::Update,
    };
    let name_of = |id: &String| state.node_of_machine(id).map_or(id, |(_, node)| &node.name).clone();
    let mut removes = Vec::from_iter(roll.machines.iter().filter(|_| roll.is_dropped || roll.replaces()).map(name_of));
    removes.sort();
    PoolPlan {
        name: roll.wish.group.clone().unwrap_or_else(|| CONTROL_PLANE.to_owned()),
        backend: BARE_METAL.to_owned(),
        action,
        changes: roll.changes.clone(),
        launches: if roll.replaces() { size_of(roll) } else { roll.growth() },
        removes,
        erases: erased_by(roll, servers.unwrap_or_default()),
        ..PoolPlan::default()
    }
}

fn size_of(roll: &Roll) -> u32 {
    roll.wish.count.unwrap_or(roll.wish.least.max(roll.machines.len() as u32))
}

fn rehearse(fleet: &Fleet, rolls: &[Roll], mut reading: Reading, servers: Option<Vec<Server>>) -> Result<Plan> {
    let mut pools = Vec::new();
    for roll in rolls.iter().filter(|it| it.replaces()) {
        let Some(written) = fleet.pools.iter().find(|it| Some(&it.name) == roll.wish.group.as_ref()) else { continue };
        let mark = (GROUP.to_owned(), written.name.clone());
        for id in nodes_in(roll, &reading.state) {
            reading.state.update_node(id, |node| node.labels.extend([mark.clone()]));
        }
        let mut pool = Pool { replaces: Some([mark].into()), ..written.clone() };
        (pool.settings.size, pool.rollout.canary, pool.rollout.drain.force) = (Size::Fixed(size_of(roll)), false, true);
        // `harms` has judged these, for every group and as Cluster API drains.
        let judged = [BlockReason::LocalData, BlockReason::RunningJob, BlockReason::DoNotEvict];
        pool.rollout.drain.accept.0.extend(judged.map(|reason| Acceptance { reason, object: None }));
        pools.push(pool);
    }
    let fleet = Fleet { max_parallel_pools: pools.len() as u32, pools, ..fleet.clone() };
    reading.state.records.remove(&fleet.name);
    let mut simulation = reading.simulate_with(&fleet, servers)?;
    let Simulation { cluster, backend, .. } = &mut simulation;
    let prepared = prepare(&PROVIDERS, &fleet, Options::default(), (cluster.state(), None), backend, cluster.now());
    let mut prepared = prepared.map_err(Failure::invalid)?;
    // The owner's own needs were counted, and they are stricter.
    prepared.prerequisites.clear();
    let mut plan = remuda_sim::plan(&mut simulation, &prepared);
    plan.warnings.retain(|it| it.reason != WarnReason::Accepted);
    Ok(plan)
}
