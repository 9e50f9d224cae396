//! A handover as a plan. Its rehearsal is remuda's own rollout of the same nodes, within the same limits.

use remuda_engine::{Cluster, prepare};
use remuda_model::accept::{Acceptance, Acceptances};
use remuda_model::finding::{BlockReason, Blocker, WarnReason};
use remuda_model::fleet::{Fleet, Pool, Size};
use remuda_model::ids::MachineId;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::report::{Action, Plan, PoolPlan};
use remuda_model::state::{ClusterState, NodeId};
use remuda_model::supply::Server;
use remuda_planner::explain::standing_blockers;
use remuda_planner::intent::Options;
use remuda_planner::plan::digest_of;
use remuda_provider::Registry;
use remuda_sim::Simulation;
use remuda_tinkerbell::BARE_METAL;

use super::spares::{erased_by, shortages};
use super::{Handover, Roll};
use crate::PlanError;
use crate::delegated::{self, DELEGATED};

/// Marks a group's nodes, in the rehearsal's copy of the cluster alone.
const GROUP: &str = "rehearsal.remuda.dev/group";
const CONTROL_PLANE: &str = "control-plane";
const IMAGE_ONLY: &str =
    "Cluster API runs these machines without EKS Anywhere, so only the file's images are applied.";
const OTHER_FIELDS: &str = "Images, versions, counts, selectors, strategies and whole groups are applied. The file's \
    other fields are left to `eksctl anywhere`.";

impl Handover {
    /// The data and the work that would be lost with the machines that may go.
    pub fn losses(&self, state: &ClusterState, accept: &Acceptances) -> Vec<Blocker> {
        let rolls = self.rolls.iter().filter(|roll| roll.removes_machines());
        delegated::losses(
            state,
            &Vec::from_iter(rolls.flat_map(|roll| nodes_in(roll, state))),
            accept,
        )
    }

    /// `fleet` is the file's, and `servers` are `None` if they are not known. `simulate` copies the workload cluster.
    pub fn preview<E: From<PlanError>>(
        &self,
        providers: &Registry,
        fleet: &Fleet,
        mut state: ClusterState,
        servers: Option<&[Server]>,
        accept: &Acceptances,
        simulate: impl FnOnce(&Fleet, ClusterState) -> Result<Simulation, E>,
    ) -> Result<Plan, E> {
        let mut pools = Vec::from_iter(
            self.rolls
                .iter()
                .map(|roll| describe(roll, &state, servers)),
        );
        let scope = if self.cluster.is_some() {
            OTHER_FIELDS
        } else {
            IMAGE_ONLY
        };
        let shown = pools
            .iter()
            .position(|pool| pool.action != Action::None)
            .unwrap_or(0);
        pools
            .get_mut(shown)
            .into_iter()
            .for_each(|pool| pool.notes.push(scope.to_owned()));
        pools
            .iter_mut()
            .find(|pool| !pool.removes.is_empty())
            .into_iter()
            .for_each(|pool| pool.notes.push(DELEGATED.to_owned()));

        // The rehearsal moves only workers that are replaced. The rest are checked for what would hang their drains.
        let unrehearsed = self
            .rolls
            .iter()
            .filter(|roll| roll.is_dropped || roll.replaces() && roll.desired.group.is_none());
        let nodes = Vec::from_iter(unrehearsed.flat_map(|roll| nodes_in(roll, &state)));
        let mut blockers = standing_blockers(&state, &nodes, &delegated::policy(accept));
        blockers.retain(|blocker| blocker.reason != BlockReason::PodReturns);
        blockers.extend(self.losses(&state, accept));
        let short = servers
            .iter()
            .filter(|_| !self.is_under_way())
            .flat_map(|servers| shortages(self, servers));
        blockers.splice(
            ..0,
            self.obstacles
                .iter()
                .cloned()
                .chain(short)
                .filter_map(|obstacle| Prerequisite::blocker(&obstacle)),
        );

        let stand_in = stand_in(fleet, &self.rolls, &mut state);
        let mut plan = rehearse(providers, &stand_in, simulate(&stand_in, state)?)?;
        plan.rehearsal.blockers.splice(..0, blockers);
        plan.warnings
            .extend(self.obstacles.iter().filter_map(Prerequisite::warning));
        plan.rehearsal.completes = plan.rehearsal.blockers.is_empty();
        Ok(Plan {
            digest: digest_of(&fleet.name, &pools),
            pools,
            ..plan
        })
    }
}

fn nodes_in(roll: &Roll, state: &ClusterState) -> Vec<NodeId> {
    roll.machines
        .iter()
        .filter_map(|id| Some(state.node_of_machine(id)?.0))
        .collect()
}

fn describe(roll: &Roll, state: &ClusterState, servers: Option<&[Server]>) -> PoolPlan {
    let action = match &roll.owner {
        _ if roll.is_dropped => Action::Delete,
        None => Action::Create,
        _ if roll.replaces() => Action::Replace,
        _ if roll.changes.is_empty() => Action::None,
        _ => Action::Update,
    };
    let name_of = |id: &MachineId| {
        state
            .node_of_machine(id)
            .map_or(id.as_str(), |(_, node)| &node.name)
            .to_owned()
    };
    let mut removes = Vec::from_iter(
        roll.machines
            .iter()
            .filter(|_| roll.is_dropped || roll.replaces())
            .map(name_of),
    );
    removes.sort();
    PoolPlan {
        name: roll
            .desired
            .group
            .clone()
            .unwrap_or_else(|| CONTROL_PLANE.to_owned())
            .into(),
        backend: BARE_METAL.to_owned(),
        action,
        changes: roll.changes.clone(),
        launches: if roll.replaces() {
            size_of(roll)
        } else {
            roll.growth()
        },
        removes,
        erases: erased_by(roll, servers.unwrap_or_default()),
        ..PoolPlan::default()
    }
}

fn size_of(roll: &Roll) -> u32 {
    roll.desired
        .count
        .unwrap_or(roll.desired.least.max(roll.machines.len() as u32))
}

/// A Fleet that would replace the same workers.
fn stand_in(fleet: &Fleet, rolls: &[Roll], state: &mut ClusterState) -> Fleet {
    let mut pools = Vec::new();
    for roll in rolls.iter().filter(|roll| roll.replaces()) {
        let Some(written) = fleet
            .pools
            .iter()
            .find(|pool| Some(pool.name.as_str()) == roll.desired.group.as_deref())
        else {
            continue;
        };
        let mark = (GROUP.to_owned(), written.name.to_string());
        for id in nodes_in(roll, state) {
            state.update_node(id, |node| node.labels.extend([mark.clone()]));
        }
        let mut pool = Pool {
            replaces: Some([mark].into()),
            ..written.clone()
        };
        pool.settings.size = Size::Fixed(size_of(roll));
        pool.rollout.canary = false;
        pool.rollout.drain.force = true;
        // `losses` has judged these, for every group and as Cluster API drains.
        let judged = [
            BlockReason::LocalData,
            BlockReason::RunningJob,
            BlockReason::DoNotEvict,
        ];
        pool.rollout
            .drain
            .accept
            .0
            .extend(judged.map(|reason| Acceptance {
                reason,
                object: None,
            }));
        pools.push(pool);
    }
    state.records.remove(&fleet.name);
    Fleet {
        max_parallel_pools: pools.len() as u32,
        pools,
        ..fleet.clone()
    }
}

fn rehearse(
    providers: &Registry,
    fleet: &Fleet,
    mut simulation: Simulation,
) -> Result<Plan, PlanError> {
    let Simulation {
        cluster, backend, ..
    } = &mut simulation;
    let prepared = prepare(
        providers,
        fleet,
        Options::default(),
        (cluster.state(), None),
        backend,
        cluster.now(),
    );
    let mut prepared = prepared.map_err(PlanError::invalid)?;
    // The owner's own needs were counted, and they are stricter.
    prepared.prerequisites.clear();
    let mut plan = remuda_sim::plan(&mut simulation, &prepared);
    plan.warnings
        .retain(|warning| warning.reason != WarnReason::Accepted);
    Ok(plan)
}
