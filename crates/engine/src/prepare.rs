//! The reads that come before a plan.

use std::sync::Arc;

use remuda_model::api::{Node, has_all};
use remuda_model::cloud::Inventory;
use remuda_model::fleet::Fleet;
use remuda_model::ids::{MachineId, PoolName};
use remuda_model::prerequisite::Prerequisite;
use remuda_model::record::Record;
use remuda_model::report::PoolPlan;
use remuda_model::state::ClusterState;
use remuda_model::supply::guess_shape;
use remuda_model::time::Time;
use remuda_model::{format, names};
use remuda_planner::allot::{Allotment, allot};
use remuda_planner::decide::{Task, release};
use remuda_planner::intent::{
    Existing, Inclusion, Intent, Options, choose_targets, foreign_machines, wants_adoption,
};
use remuda_planner::plan::renaming;
use remuda_planner::plan::{
    add_fixes, cluster_prerequisites, demands, describe, destination_of, digest_of,
};
use remuda_planner::pool::{
    ObservedPool, adoption_of_anothers, claim, learn_from_nodes, namesakes, observe_pools,
    stale_record, trespasses, working_nodes,
};
use remuda_provider::Registry;

use crate::{Backend, Fault};

/// All that is needed to rehearse or apply a Fleet.
#[derive(Debug, Clone)]
pub struct Prepared {
    pub intent: Intent,
    /// To be stored before the first step.
    pub record: Record,
    /// With the groups that will be adopted as the Fleet's own already.
    pub inventory: Arc<Inventory>,
    pub prerequisites: Vec<Prerequisite>,
    /// What a finite supply means for each pool that draws on it. The intent and the pools reflect it already.
    pub allotments: Vec<Allotment>,
    pub pools: Vec<PoolPlan>,
    pub digest: String,
    /// See [`destination_of`].
    pub destination: String,
}

impl Prepared {
    /// Whether a run has something to do that no plan shows: a record to update, marks to remove or servers to reconcile.
    pub fn has_housekeeping(&self, state: &ClusterState) -> bool {
        let unsettled = self.intent.goals.iter().any(|goal| {
            let entry = self.record.pools.get(&goal.pool.name);
            let target = entry
                .and_then(|entry| entry.current.as_ref())
                .map(|generation| &generation.name);
            let settled = entry
                .and_then(|entry| entry.settled.as_ref())
                .map(|settled| (&settled.generation, &settled.settings));
            let launch = goal
                .launches
                .iter()
                .find(|launch| Some(&launch.generation.name) == target);
            launch
                .is_some_and(|launch| settled != Some((&launch.generation.name, &launch.settings)))
        });
        let task = Task::Apply(self.intent.clone());
        unsettled
            || self.record.accepted.is_some()
            || !self.record.deregistered.is_empty()
            || self.inventory.has_servers_to_reconcile()
            || state.records.get(&self.intent.fleet) != Some(&self.record)
            || release(&task, state, Some(&self.inventory)).has_steps()
    }

    /// Whether this leads where `agreed` does, and removes, erases and fixes no more.
    pub fn stays_within(&self, agreed: &Prepared) -> bool {
        // A backend's own update adds machines to the old group while it runs.
        let removals = |prepared: &Prepared| {
            let pools = prepared.pools.iter().zip(&prepared.intent.goals);
            pools
                .filter(|(_, goal)| goal.delegated_to.is_none())
                .map(|(pool, _)| pool.removes.len())
                .sum::<usize>()
        };
        let fixes = |prepared: &Prepared| {
            Vec::from_iter(prepared.pools.iter().flat_map(|pool| pool.fixes.clone()))
        };
        let erased = |prepared: &Prepared| {
            Vec::from_iter(prepared.pools.iter().flat_map(|pool| pool.erases.clone()))
        };
        let in_place = |prepared: &Prepared| {
            prepared
                .allotments
                .iter()
                .filter(|allotment| allotment.surge == Some(0))
                .count()
        };
        self.destination == agreed.destination
            && in_place(self) <= in_place(agreed)
            && erased(self)
                .iter()
                .all(|server| erased(agreed).contains(server))
            && removals(self) <= removals(agreed)
            && fixes(self).iter().all(|fix| fixes(agreed).contains(fix))
    }
}

/// Looks at the backend, chooses each pool's target and describes the changes. Writes nothing.
pub fn prepare(
    providers: &Registry,
    fleet: &Fleet,
    options: Options,
    (state, cluster_version): (&ClusterState, Option<&str>),
    backend: &mut dyn Backend,
    now: Time,
) -> Result<Prepared, Fault> {
    if let Some(record) = state.unreadable_records.get(&fleet.name) {
        return Err(Fault::Fatal(record.to_string()));
    }
    let is_concerned = |node: &&Node| {
        let mut selectors = fleet.pools.iter().filter_map(|pool| pool.replaces.as_ref());
        node.label(names::FLEET) == Some(&fleet.name)
            || selectors.any(|labels| has_all(&node.labels, labels))
    };
    let newer = state
        .nodes()
        .map(|(_, node)| node)
        .filter(|node| node.has_newer_notes);
    format::check_nodes(newer.filter(is_concerned)).map_err(Fault::Fatal)?;
    // Neither way sees the other's machines, so they would be launched twice.
    if state
        .records
        .get(&fleet.name)
        .is_some_and(|record| !record.pools.is_empty() && record.cluster_api != fleet.cluster_api)
    {
        return Err(Fault::Fatal(format!(
            "Fleet {} was applied with another `spec.clusterApi`, or none; restore that, or apply a Fleet of another name \
             beside it and then prune this one's pools",
            fleet.name
        )));
    }
    let mut inventory = backend.list(&foreign_machines(&fleet.pools, state))?;
    let mut candidates = Vec::new();
    for name in fleet
        .pools
        .iter()
        .filter_map(|pool| wants_adoption(pool, state.records.get(&fleet.name), &inventory))
    {
        candidates.extend(backend.candidates(Some(name))?);
    }
    backend.model_on(&working_nodes(state));
    let existing = Existing {
        state,
        inventory: &inventory,
        candidates: &candidates,
        cluster_version,
    };
    let (mut intent, mut record) =
        choose_targets(providers, fleet, existing, &options, |pool, spec| {
            let mut found =
                backend
                    .look_up(spec, &pool.settings.zones)
                    .map_err(|fault| match fault {
                        Fault::Fatal(cause) => Fault::Fatal(format!("pool {}: {cause}", pool.name)),
                        other => other,
                    })?;
            let traits = providers.traits(spec);
            if traits.takes_servers() {
                guess_shape(
                    &mut found,
                    pool,
                    &traits,
                    inventory.servers.as_deref().unwrap_or_default(),
                    state,
                );
            }
            Ok::<_, Fault>(found)
        })?;
    for launch in intent.goals.iter().filter_map(|goal| goal.launches.first()) {
        let pool = &launch.pool;
        let offered = &launch.shape.allocatable;
        if launch.settings.zones.is_empty() {
            return Err(Fault::Fatal(format!(
                "pool {pool} has no zone to launch in; name `zones` or `subnets`"
            )));
        }
        if offered.cpu == 0 || offered.memory == 0 {
            let types = match launch.traits.instance_types.join(", ") {
                types if types.is_empty() => "its launch template's machines".to_owned(),
                types => types,
            };
            return Err(Fault::Fatal(format!(
                "pool {pool}: the size of {types} is not known; state it in the Fleet, as in \
 `capacity: {{cpu: 4, memory: 15Gi}}` (`remuda import` turns another tool's file into one)"
            )));
        }
    }
    for goal in &intent.goals {
        goal.adoption
            .iter()
            .for_each(|adoption| adoption.foresee(&goal.pool.name, Arc::make_mut(&mut inventory)));
    }
    let allotments = inventory.servers.as_ref().map_or(Vec::new(), |servers| {
        allot(
            &observe_pools(&intent, &record, (state, &inventory), (now, now)).0,
            servers,
            intent.max_parallel_pools,
        )
    });
    allotments
        .iter()
        .for_each(|allotment| allotment.impose(&mut intent));
    note_taints(&mut intent, &mut record, (state, &inventory), now);
    intent
        .goals
        .iter_mut()
        .for_each(|goal| learn_from_nodes(goal, state));
    let mut prerequisites = keep_apart(&mut intent, &mut record, (state, &inventory), backend)?;
    // The operator notes again whatever still blocks it.
    record.blocked.retain(|pool, _| !options.covers(pool));
    let (observed_pools, _) = observe_pools(&intent, &record, (state, &inventory), (now, now));
    let stored = |pool: &PoolName| state.records.get(&fleet.name)?.pools.get(pool);
    prerequisites.extend(
        observed_pools
            .iter()
            .filter_map(|pool| stale_record(pool, stored(&pool.goal.pool.name))),
    );
    prerequisites.extend(cluster_prerequisites(
        providers,
        &observed_pools,
        state,
        cluster_version,
        options.looks_ahead,
    ));
    prerequisites.extend(backend.preflight(&demands(&observed_pools))?);
    for pool in observed_pools
        .iter()
        .filter(|pool| renaming::seems_renamed(pool, &observed_pools, &intent.fleet, state))
    {
        let unstated = backend.unstated(&pool.goal.pool.name, &renaming::groups_of(pool))?;
        prerequisites.extend(renaming::loss(pool, &unstated));
    }
    let mut pools = describe(providers, &intent, &record, state, &inventory, now);
    add_fixes(&mut pools, &prerequisites);
    for Allotment {
        pool,
        erases,
        shortage,
        ..
    } in &allotments
    {
        pools
            .iter_mut()
            .filter(|pool_plan| pool_plan.name == *pool)
            .for_each(|pool| pool.erases.clone_from(erases));
        prerequisites.extend(shortage.clone());
    }
    let digest = digest_of(&fleet.name, &pools);
    let destination = destination_of(&intent, &record);
    Ok(Prepared {
        intent,
        record,
        inventory,
        prerequisites,
        allotments,
        pools,
        digest,
        destination,
    })
}

/// Notes since when each pool has had its taints, and which of them have been lifted from its nodes.
fn note_taints(
    intent: &mut Intent,
    record: &mut Record,
    seen: (&ClusterState, &Inventory),
    now: Time,
) {
    let has_taints = intent
        .goals
        .iter()
        .any(|goal| !goal.pool.settings.taints.is_empty());
    if !has_taints
        && record
            .pools
            .values()
            .all(|entry| entry.tainted_since.is_empty())
    {
        return;
    }
    let found = |pool: &ObservedPool<'_>| {
        let lifted = Vec::from_iter(
            pool.lifted_taints()
                .into_iter()
                .map(|(taint, _)| taint.key.clone()),
        );
        (
            pool.tainted_since(now),
            lifted,
            pool.notes_on_lifted_taints(),
        )
    };
    let found = Vec::from_iter(
        observe_pools(intent, record, seen, (now, now))
            .0
            .iter()
            .map(found),
    );
    for (goal, (since, lifted, notes)) in intent.goals.iter_mut().zip(found) {
        if let Some((entry, since)) = record.pools.get_mut(&goal.pool.name).zip(since) {
            entry.tainted_since = since;
        }
        goal.launches
            .iter_mut()
            .for_each(|launch| Arc::make_mut(launch).lifted.clone_from(&lifted));
        goal.notes.extend(notes);
    }
}

/// Claims the nodes that each pool takes over, and refuses those that are another Fleet's.
fn keep_apart(
    intent: &mut Intent,
    record: &mut Record,
    (state, inventory): (&ClusterState, &Inventory),
    backend: &mut dyn Backend,
) -> Result<Vec<Prerequisite>, Fault> {
    let fleet = &intent.fleet;
    let mut refusals = Vec::new();
    for goal in intent
        .goals
        .iter_mut()
        .filter(|goal| goal.listing == Inclusion::Listed && !goal.pool.paused)
    {
        let pool = &goal.pool;
        refusals.extend(trespasses(fleet, pool, (state, inventory)));
        goal.notes.extend(namesakes(fleet, pool, state));
        if let Some(entry) = record.pools.get_mut(&pool.name) {
            entry.replaces = claim(fleet, pool, entry, (state, inventory));
        }
        if goal.adoption.is_none()
            && wants_adoption(pool, state.records.get(fleet), inventory).is_some()
        {
            let theirs = state
                .nodes()
                .filter(|(_, node)| node.label(names::FLEET).is_some_and(|owner| owner != fleet));
            let theirs = Vec::from_iter(
                theirs.filter_map(|(_, node)| node.machine_id().map(MachineId::from)),
            );
            if !theirs.is_empty() {
                refusals.extend(adoption_of_anothers(
                    fleet,
                    pool,
                    (state, backend.list(&theirs)?.as_ref()),
                ));
            }
        }
    }
    Ok(refusals)
}
