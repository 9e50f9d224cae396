//! A plan: a Fleet's changes, with their rehearsal.

use remuda_engine::{Cluster, Prepared};
use remuda_model::api::Kind;
use remuda_model::gaps;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::report::Plan;
use remuda_planner::decide::{Task, turned_back};
use remuda_planner::explain::{static_pods, warnings};
use remuda_planner::plan::platform_changes;
use remuda_planner::pool::observe_pools;

use crate::cluster::Simulation;
use crate::patience::end_waits;
use crate::rehearse::{Advise, rehearse_with};

/// Rehearses what was prepared. The simulation is left as the rollout leaves it.
pub fn plan(simulation: &mut Simulation, prepared: &Prepared) -> Plan {
    plan_with(simulation, prepared, Advise::Never)
}

/// The same, with advice.
pub fn plan_with(simulation: &mut Simulation, prepared: &Prepared, advise: Advise) -> Plan {
    let Prepared {
        intent,
        record,
        inventory,
        ..
    } = prepared;
    let mut plan = Plan {
        fleet: intent.fleet.clone(),
        digest: prepared.digest.clone(),
        ..Plan::default()
    };
    plan.pools.clone_from(&prepared.pools);

    let state = simulation.cluster.state();
    let now = simulation.cluster.now();
    let mut leaving = Vec::new();
    let mut foreseen = Vec::new();
    let mut unseen = Vec::new();
    for pool in observe_pools(intent, record, (state, inventory), (now, now)).0 {
        let nodes: Vec<_> = pool
            .leaving()
            .filter(|member| member.is_alive())
            .filter_map(|member| Some(member.node?.0))
            .collect();
        let policy = &pool.goal.pool.rollout.drain;
        plan.warnings.extend(warnings(state, &nodes, policy));
        plan.warnings.extend(static_pods(state, &nodes));
        plan.warnings.extend(platform_changes(&pool, state));
        let lacking = gaps::for_draining(state, &nodes, &policy.accept);
        unseen.extend(
            lacking
                .into_iter()
                .filter(|blocker| !unseen.contains(blocker))
                .collect::<Vec<_>>(),
        );
        leaving.push(nodes);
    }
    let of_volumes = (!state.listed.contains(&Kind::Volume)
        && leaving.iter().any(|nodes| !nodes.is_empty()))
    .then_some(
        "No PersistentVolumes were listed, so none is assumed to be on the machines that go.",
    );
    let mut rehearsed = intent.clone();
    for (nodes, goal) in leaving.iter().zip(&mut rehearsed.goals) {
        let (blockers, warnings) = end_waits(simulation, nodes, &mut goal.pool.rollout.drain);
        foreseen.extend(blockers);
        plan.warnings.extend(warnings);
    }
    // Pools may share a prerequisite, which is told once.
    let mut told = std::collections::BTreeSet::new();
    let is_new = |prerequisite: &&Prerequisite| {
        told.insert((
            prerequisite.remedy,
            prerequisite.subject.clone(),
            prerequisite.message.clone(),
        ))
    };
    let prerequisites = Vec::from_iter(prepared.prerequisites.iter().filter(is_new));
    plan.warnings.extend(
        prerequisites
            .iter()
            .filter_map(|prerequisite| prerequisite.warning()),
    );
    if plan.has_changes() {
        plan.assumptions.clone_from(&simulation.assumptions);
        plan.assumptions.extend(of_volumes.map(str::to_owned));
    }
    simulation.begin(intent, record);
    plan.rehearsal = rehearse_with(simulation, &Task::Apply(rehearsed), advise);
    plan.rehearsal.blockers.extend(foreseen);
    plan.rehearsal.blockers.splice(
        ..0,
        prerequisites
            .iter()
            .filter_map(|prerequisite| prerequisite.blocker()),
    );
    plan.rehearsal.blockers.splice(..0, unseen);
    // Other changes go ahead, but "no changes" would be untrue.
    if !plan.has_changes() {
        plan.rehearsal.blockers.extend(turned_back(intent, record));
    }
    plan.rehearsal.extra_cost = crate::cost::extra_cost(intent, &plan.rehearsal);
    plan.rehearsal.completes = plan.rehearsal.blockers.is_empty();
    plan
}
