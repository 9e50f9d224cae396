//! From a Fleet to what a run works towards: each pool's target generation, written into the record.

mod equivalent;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{backend_update, spans};
use equivalent::PoolHistory;
use remuda_model::accept::Acceptances;
use remuda_model::adoption::{Adoption, Candidate, Predecessor, Succession};
use remuda_model::api::{Actor, Node, has_all};
use remuda_model::cloud::{Inventory, Launch, LookUp, Owned};
use remuda_model::fleet::{Fleet, MachineSpec, Pool, Strategy};
use remuda_model::generation::{Generation, hash_in};
use remuda_model::ids::{GenerationName, MachineId, PoolName};
use remuda_model::names;
use remuda_model::record::{PoolRecord, Record};
use remuda_model::state::ClusterState;
use remuda_provider::{Generations, Registry};

/// The flags of `plan` and `apply` that change what is done.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Options {
    /// Delete pools that have left the file.
    pub prune: bool,
    /// Look images up again, and replace nodes where there is a newer one.
    pub update_images: bool,
    /// Try a failed or rolled-back generation again.
    pub retry: bool,
    /// Change only these pools. With none, change all.
    pub pools: Vec<PoolName>,
    /// The findings that do not block, for pools that have left the file.
    pub accept: Acceptances,
}

impl Options {
    /// Whether this pool may be changed.
    pub fn covers(&self, pool: &PoolName) -> bool {
        self.pools.is_empty() || self.pools.iter().any(|name| name == pool)
    }
}

/// What a run works towards. The record says which generation is the target, so that a rollback can steer it.
#[derive(Debug, Clone, PartialEq)]
pub struct Intent {
    pub fleet: String,
    pub max_parallel_pools: u32,
    pub goals: Vec<Goal>,
}

/// One pool's part of an [`Intent`].
#[derive(Debug, Clone, PartialEq)]
pub struct Goal {
    pub pool: Pool,
    pub listing: Inclusion,
    /// How to launch the record's current generation, and its previous one.
    pub launches: Vec<Arc<Launch>>,
    /// A group that is to become the pool's own.
    pub adoption: Option<Box<Adoption>>,
    /// The group in `adopts` cannot be adopted, and no `replaces` takes its nodes over.
    pub strands_group: bool,
    /// The generation that the backend's own update is to bring the pool's groups to.
    pub delegated_to: Option<GenerationName>,
    /// What the file describes has failed or was rolled back, and is not the target.
    pub is_refused: bool,
    /// No change to the pool starts or goes on. Its count is kept up, and its orders are carried out.
    pub held: bool,
    /// How to launch the pool as it last settled, for while it is held.
    pub steady: Option<Arc<Launch>>,
    pub notes: Vec<String>,
}

impl Goal {
    /// See [`Inclusion::LeftOut`].
    pub(crate) fn is_left_out(&self) -> bool {
        self.listing == Inclusion::LeftOut
    }

    fn new(pool: Pool, listing: Inclusion) -> Goal {
        Goal {
            pool,
            listing,
            launches: Vec::new(),
            adoption: None,
            strands_group: false,
            delegated_to: None,
            is_refused: false,
            held: false,
            steady: None,
            notes: Vec::new(),
        }
    }

    fn left_out(pool: Pool) -> Goal {
        Goal {
            notes: vec!["--pool leaves it out.".to_owned()],
            ..Goal::new(pool, Inclusion::LeftOut)
        }
    }
}

/// Whether a pool is still in the file, and part of the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inclusion {
    Listed,
    /// It has left the file, and stays as it is.
    Unlisted,
    Pruned,
    /// The run is limited to other pools. Not even its marks or its orders are touched.
    LeftOut,
}

impl Intent {
    /// The name that this Fleet marks nodes with.
    pub fn actor(&self) -> Actor {
        Actor::Fleet(self.fleet.as_str().into())
    }

    /// Whether this node is in a pool that the run leaves out.
    pub(crate) fn leaves_out(&self, node: &Node) -> bool {
        let own = node
            .label(names::POOL)
            .filter(|_| node.label(names::FLEET) == Some(&self.fleet));
        let pools = || self.goals.iter().map(|goal| &goal.pool);
        let index = pools().position(|pool| Some(pool.name.as_str()) == own);
        index
            .or_else(|| taker_of(pools(), node))
            .is_some_and(|index| self.goals[index].is_left_out())
    }

    /// The same, with every pool held.
    pub fn held(&self) -> Intent {
        Intent {
            goals: self
                .goals
                .iter()
                .map(|goal| Goal {
                    held: true,
                    ..goal.clone()
                })
                .collect(),
            ..self.clone()
        }
    }

    /// How to launch each pool's target, as the record has it now.
    pub fn targets(&self, state: &ClusterState) -> Vec<Arc<Launch>> {
        let is_target = |launch: &&Arc<Launch>| {
            let target = state
                .records
                .get(&self.fleet)
                .and_then(|record| record.pools.get(&launch.pool)?.current.as_ref());
            target.is_some_and(|generation| generation.name == launch.generation.name)
        };
        self.goals
            .iter()
            .flat_map(|goal| &goal.launches)
            .filter(is_target)
            .cloned()
            .collect()
    }
}

/// The first pool whose `replaces` names this node, unless a Fleet owns it or it is one that is never taken over.
pub fn taker_of<'a>(pools: impl IntoIterator<Item = &'a Pool>, node: &Node) -> Option<usize> {
    let names_it = |pool: &Pool| {
        pool.replaces
            .as_ref()
            .is_some_and(|replaces| !replaces.is_empty() && has_all(&node.labels, replaces))
    };
    let taker = pools.into_iter().position(names_it)?;
    (node.label(names::FLEET).is_none() && node.untouchable_as().is_none()).then_some(taker)
}

/// The machines behind the nodes that these pools take over.
pub fn foreign_machines<'a>(
    pools: impl IntoIterator<Item = &'a Pool> + Clone,
    state: &ClusterState,
) -> Vec<MachineId> {
    let taken = state
        .nodes()
        .filter(|(_, node)| taker_of(pools.clone(), node).is_some());
    taken
        .filter_map(|(_, node)| node.machine_id().map(MachineId::from))
        .collect()
}

/// What exists already, for [`adopt`].
#[derive(Debug, Clone, Copy)]
pub struct Existing<'a> {
    pub state: &'a ClusterState,
    pub inventory: &'a Inventory,
    /// The groups that pools name in `adopts`. See [`wants_adoption`].
    pub candidates: &'a [Candidate],
    /// The control plane's minor version, such as `1.34`.
    pub cluster_version: Option<&'a str>,
}

/// The group that a pool would adopt. Only a pool that has never had a group of its own does.
pub fn wants_adoption<'a>(
    pool: &'a Pool,
    record: Option<&Record>,
    inventory: &Inventory,
) -> Option<&'a str> {
    let has_settled = record
        .and_then(|record| record.pools.get(&pool.name))
        .is_some_and(|entry| entry.settled.is_some());
    let has_group = inventory.groups.iter().any(|group| {
        group
            .owned
            .as_ref()
            .is_some_and(|owned| owned.pool == pool.name)
    });
    pool.adopts
        .as_deref()
        .filter(|_| !has_settled && !has_group && !pool.paused)
}

/// Chooses each pool's target generation. Returns the intent, and the record to store before acting on it.
pub fn adopt<E>(
    providers: &Registry,
    fleet: &Fleet,
    existing: Existing<'_>,
    options: &Options,
    mut look_up: impl FnMut(&Pool, &MachineSpec) -> Result<LookUp, E>,
) -> Result<(Intent, Record), E> {
    let stored = existing.state.records.get(&fleet.name);
    let mut record = stored.cloned().unwrap_or_else(|| Record::new(&fleet.name));
    record.sections = fleet.sections.clone().into();
    record.cluster_api.clone_from(&fleet.cluster_api);
    let revision = record.revision + 1;
    let mut groups: BTreeMap<&PoolName, Vec<&Owned>> = BTreeMap::new();
    for owned in existing
        .inventory
        .groups
        .iter()
        .filter_map(|group| group.owned.as_ref())
    {
        groups.entry(&owned.pool).or_default().push(owned);
    }

    let mut taken = vec![BTreeSet::new(); fleet.pools.len()];
    for (_, node) in existing.state.nodes() {
        if let Some(pool) = taker_of(&fleet.pools, node) {
            taken[pool].extend(node.machine_id());
        }
    }

    let mut goals = Vec::new();
    for (pool, taken) in fleet.pools.iter().zip(&taken) {
        if !options.covers(&pool.name) {
            goals.push(Goal::left_out(pool.clone()));
            continue;
        }
        let mut entry = record.pools.get(&pool.name).cloned().unwrap_or_default();
        let mut goal = Goal::new(pool.clone(), Inclusion::Listed);
        let own = groups.get(&pool.name).map_or(&[][..], Vec::as_slice);
        let provider = providers.of(&pool.machine);
        let mut pins = PoolHistory {
            provider,
            entry: &entry,
            groups: own,
        }
        .running()
        .map(|(_, pins)| pins);
        let running = pins
            .next()
            .or_else(|| Some(&candidate_of(pool, existing.candidates)?.pins));
        goal.notes
            .extend(running.and_then(|pins| {
                provider.drop_stale(&mut goal.pool, entry.current.as_ref(), pins)
            }));
        drop(pins);
        goal.pool.traits = provider.traits(&goal.pool.machine);
        let pool = &goal.pool.clone();
        if pool.paused {
            goal.notes
                .push("The pool has `paused: true`, so nothing about it changes.".to_owned());
            goals.push(goal);
            continue;
        }
        if let Some(name) = wants_adoption(pool, stored, existing.inventory) {
            goal.adoption = adoption_of(provider, name, pool, existing.candidates, &mut goal.notes);
            let exists = existing
                .candidates
                .iter()
                .any(|candidate| candidate.name == name);
            goal.strands_group = exists && goal.adoption.is_none() && pool.replaces.is_none();
        }
        let adopted = goal
            .adoption
            .as_ref()
            .map(|adoption| adoption.owned_by(&pool.name));
        let groups: Vec<&Owned> = own.iter().copied().chain(&adopted).collect();
        let history = PoolHistory {
            provider,
            entry: &entry,
            groups: &groups,
        };
        let spec = match &goal.adoption {
            Some(adoption) => adoption.generation.spec.clone(),
            None => versioned_spec(&fleet.name, pool, history, existing, options),
        };
        // A zone's subnets may be out of sight while it has no Ready node. Those that are pinned need no finding.
        let (found, zone_fault) = match look_up(pool, &spec) {
            Ok(found) => (found, None),
            Err(fault) => match without_pinned_zones(pool, history) {
                Some(rest) => (look_up(&rest, &spec)?, Some(fault)),
                None => return Err(fault),
            },
        };
        goal.notes.extend(found.notes.clone());
        let to_adopt = goal.adoption.as_ref().map(|adoption| Predecessor {
            group: adoption.candidate.group.id.clone(),
            generation: Some(adoption.generation.name.clone()),
            settings: Vec::new(),
        });
        let mut succession = Succession::of(pool, existing.inventory, taken, to_adopt);
        let target = match &goal.adoption {
            Some(adoption) => adoption.generation.clone(),
            None => {
                let mut fresh = provider.generation(spec, found.pins.clone());
                let known = known_target(&fresh, &entry, &groups, options, &mut goal.notes);
                let known = known
                    .or_else(|| equivalent_target(pool, &fresh, history, options, &mut goal.notes));
                known.unwrap_or_else(|| {
                    goal.notes
                        .extend(provider.inherit_pins(&succession, pool, &entry, &mut fresh));
                    fresh
                })
            }
        };
        let has_subnets = |zone: &String| {
            [&target.pins, &found.pins]
                .iter()
                .any(|pins| pins.subnets.contains_key(zone))
        };
        if let Some(fault) = zone_fault.filter(|_| !pool.settings.zones.iter().all(has_subnets)) {
            return Err(fault);
        }
        if aim_at(&mut entry, target.clone(), options, &mut goal.notes) {
            entry.revision = revision;
            record.revision = revision;
        }
        let mixed = |group| backend_update::note_on_mixed(group, &pool.name, &target.name);
        goal.notes
            .extend(existing.inventory.groups.iter().filter_map(mixed));
        goal.is_refused = entry.failure_of(&target.name).is_some();
        succession.has_history = entry.previous.is_some() || entry.settled.is_some();
        succession.earlier = entry
            .previous
            .as_ref()
            .map(|generation| generation.spec.clone());
        let mut launches = Vec::new();
        for generation in [&mut entry.current, &mut entry.previous]
            .into_iter()
            .flatten()
        {
            let provider = providers.of(&generation.spec);
            provider.refresh(
                &mut generation.spec,
                &pool.machine,
                providers.of(&pool.machine).bootstrap(&pool.machine),
            );
            // An earlier generation's image may be gone. That must not stop a rollout away from it.
            let own = if generation.name == target.name {
                None
            } else {
                look_up(pool, &generation.spec).ok()
            };
            let mut launch = launch_of(
                provider,
                &fleet.name,
                pool,
                generation,
                own.as_ref().unwrap_or(&found),
            );
            launch.succession.clone_from(&succession);
            let kept = groups
                .iter()
                .filter(|owned| owned.generation == generation.name)
                .map(|owned| &owned.zone);
            launch.spans = spans::divide(&launch, pool, kept.clone(), existing.state);
            if let Some(settled) = entry
                .settled
                .as_ref()
                .filter(|settled| settled.generation == generation.name)
            {
                let mut steady = Launch {
                    settings: settled.settings.clone(),
                    ..launch.clone()
                };
                steady.spans = spans::divide(&steady, pool, kept, existing.state);
                goal.steady = Some(Arc::new(steady));
            }
            launches.push(launch);
        }
        if let (Strategy::Delegate, Some(launch)) = (pool.rollout.strategy, launches.first_mut()) {
            goal.delegated_to = hand_over(
                providers,
                launch,
                &entry,
                &groups,
                existing,
                &mut goal.notes,
            );
        }
        let is_served = record.served.is_some();
        goal.notes.extend(
            launches
                .first()
                .filter(|_| is_served)
                .and_then(|launch| spans::advice(launch, pool, existing.state)),
        );
        goal.launches = launches.into_iter().map(Arc::new).collect();
        record.pools.insert(pool.name.clone(), entry);
        goals.push(goal);
    }

    let mut unlisted: Vec<&PoolName> = record.pools.keys().chain(groups.keys().copied()).collect();
    unlisted.sort_unstable();
    unlisted.dedup();
    unlisted.retain(|name| fleet.pools.iter().all(|pool| pool.name != *name));
    goals.extend(
        unlisted
            .into_iter()
            .map(|name| unlisted_goal(name, options)),
    );
    Ok((
        Intent {
            fleet: fleet.name.clone(),
            max_parallel_pools: fleet.max_parallel_pools.max(1),
            goals,
        },
        record,
    ))
}

/// The pool with only those zones for which none of its generations has subnets, if that is fewer.
fn without_pinned_zones(pool: &Pool, history: PoolHistory<'_>) -> Option<Pool> {
    let mut rest = pool.clone();
    rest.settings.zones.retain(|zone| {
        history
            .running()
            .all(|(_, pins)| !pins.subnets.contains_key(zone))
    });
    (rest.settings.zones != pool.settings.zones).then_some(rest)
}

/// The group that a pool names in `adopts`. Backends may each have one of that name.
fn candidate_of<'a>(pool: &Pool, candidates: &'a [Candidate]) -> Option<&'a Candidate> {
    let named = candidates
        .iter()
        .filter(|candidate| Some(&candidate.name) == pool.adopts.as_ref());
    named.max_by_key(|candidate| candidate.spec.backend == pool.machine.backend)
}

fn adoption_of(
    provider: &dyn Generations,
    name: &str,
    pool: &Pool,
    candidates: &[Candidate],
    notes: &mut Vec<String>,
) -> Option<Box<Adoption>> {
    let candidate = candidate_of(pool, candidates);
    let missing = || format!("There is no group {name} to adopt, so the pool gets its own.");
    match candidate
        .ok_or_else(missing)
        .and_then(|candidate| provider.adopt(candidate, pool))
    {
        Ok(adoption) => {
            notes.extend_from_slice(&adoption.notes);
            Some(Box::new(adoption))
        }
        Err(why) => {
            notes.push(why);
            None
        }
    }
}

/// Leaves the change to the backend if it can do it, and returns the generation that it leads to.
fn hand_over(
    providers: &Registry,
    launch: &mut Launch,
    entry: &PoolRecord,
    groups: &[&Owned],
    existing: Existing<'_>,
    notes: &mut Vec<String>,
) -> Option<GenerationName> {
    let backend = &launch.generation.spec.backend;
    let old = backend_update::groups_to_update(providers, launch, entry, groups);
    match old.and_then(|old| backend_update::check_volumes(launch, &old, existing).map(|()| old)) {
        Ok(old) if old.is_empty() => None,
        Ok(_) => {
            notes.push(backend_update::note(backend));
            launch.succession.keeps_groups = true;
            launch.spans = groups.iter().map(|owned| owned.zone.clone()).collect();
            Some(launch.generation.name.clone())
        }
        Err(obstacle) => {
            notes.push(obstacle.note(backend));
            None
        }
    }
}

/// Fills in a missing version: the one that the pool already runs if nothing else changed, or else the cluster's.
fn versioned_spec(
    fleet: &str,
    pool: &Pool,
    history: PoolHistory<'_>,
    existing: Existing<'_>,
    options: &Options,
) -> MachineSpec {
    let PoolHistory {
        provider,
        entry,
        groups,
    } = history;
    if pool.machine.kubernetes_version.is_some() {
        return pool.machine.clone();
    }
    let at = |version: Option<String>| MachineSpec {
        kubernetes_version: version,
        ..pool.machine.clone()
    };
    let recorded = entry.generations();
    let known: Vec<&GenerationName> = recorded
        .clone()
        .map(|generation| &generation.name)
        .chain(groups.iter().map(|owned| &owned.generation))
        .collect();
    let of_pool = |node: &&Node| {
        node.label(names::FLEET) == Some(fleet) && node.label(names::POOL) == Some(&pool.name)
    };
    let running = existing
        .state
        .nodes()
        .map(|(_, node)| node)
        .filter(of_pool)
        .take(20)
        .filter_map(Node::minor_version);
    let mut earlier = recorded
        .filter_map(|generation| generation.spec.kubernetes_version.clone())
        .chain(running)
        .map(Some)
        .map(at);
    let is_known = |spec: &MachineSpec| {
        known
            .iter()
            .any(|name| hash_in(name) == provider.hash(spec))
    };
    let has_equivalent = |spec: &MachineSpec| history.equivalent(pool, spec, options).is_some();
    earlier
        .find(|spec| !options.update_images && (is_known(spec) || has_equivalent(spec)))
        .unwrap_or_else(|| at(existing.cluster_version.map(str::to_owned)))
}

/// The generation that exists for the spec of one that was just looked up, with its own pins.
fn known_target(
    fresh: &Generation,
    entry: &PoolRecord,
    groups: &[&Owned],
    options: &Options,
    notes: &mut Vec<String>,
) -> Option<Generation> {
    let is_same = |name: &str| {
        if options.update_images {
            fresh.name == name
        } else {
            hash_in(name) == hash_in(&fresh.name)
        }
    };
    let recorded = entry
        .generations()
        .find(|generation| is_same(&generation.name))
        .cloned();
    let known = recorded.or_else(|| {
        // The record is lost, so the groups' tags stand in for it.
        let first = groups.iter().find(|owned| is_same(&owned.generation))?;
        let mut pins = first.pins.clone();
        let siblings = groups
            .iter()
            .filter(|owned| owned.generation == first.generation);
        pins.subnets
            .extend(siblings.flat_map(|owned| owned.pins.subnets.clone()));
        Some(Generation {
            name: first.generation.clone(),
            spec: fresh.spec.clone(),
            pins,
        })
    })?;
    if known.pins.image != fresh.pins.image {
        notes.push(format!(
            "A newer image is available: {} (the pool runs {}). --update-images replaces the nodes with it.",
            fresh.pins.image, known.pins.image
        ));
    }
    Some(known)
}

/// A generation that the pool runs, if that lacks only fields which need no new machines.
fn equivalent_target(
    pool: &Pool,
    fresh: &Generation,
    history: PoolHistory<'_>,
    options: &Options,
    notes: &mut Vec<String>,
) -> Option<Generation> {
    let form = history.equivalent(pool, &fresh.spec, options)?;
    let generation = history.provider.generation(form.spec, fresh.pins.clone());
    let known = known_target(&generation, history.entry, history.groups, options, notes)?;
    notes.extend(form.note);
    Some(known)
}

/// Makes `target` the record's current generation, unless it has failed before. Returns whether that is a change.
fn aim_at(
    entry: &mut PoolRecord,
    target: Generation,
    options: &Options,
    notes: &mut Vec<String>,
) -> bool {
    let retried = options.retry && entry.failure_of(&target.name).is_some();
    if retried {
        entry
            .failed
            .retain(|failure| failure.generation != target.name);
        entry.proven.retain(|name| *name != target.name);
    }
    if let Some(failure) = entry.failure_of(&target.name) {
        let what = failure
            .cause
            .as_ref()
            .map_or("was rolled back".to_owned(), |text| {
                format!("failed its canary ({text})")
            });
        notes.push(format!(
            "Generation {} {what}. Change the pool, or pass --retry to try it again.",
            target.name
        ));
        return false;
    }
    let current = entry.current.clone();
    let previous = entry.previous.clone();
    if current
        .as_ref()
        .is_some_and(|generation| generation.name == target.name)
    {
        if retried {
            entry.retarget(current, previous);
        }
        return retried;
    }
    // A generation that never proved itself is no place to roll back to.
    let settled = entry.settled.as_ref().map(|settled| &settled.generation);
    let sound = entry.is_proven()
        || current
            .as_ref()
            .is_some_and(|generation| Some(&generation.name) == settled);
    let previous = previous.filter(|generation| generation.name != target.name);
    entry.retarget(Some(target), if sound { current } else { previous });
    true
}

fn launch_of(
    provider: &dyn Generations,
    fleet: &str,
    pool: &Pool,
    generation: &mut Generation,
    found: &LookUp,
) -> Launch {
    let mut settings = pool.settings.clone();
    for zone in &settings.zones {
        if let (false, Some(subnets)) = (
            generation.pins.subnets.contains_key(zone),
            found.pins.subnets.get(zone),
        ) {
            generation
                .pins
                .subnets
                .insert(zone.clone(), subnets.clone());
        }
    }
    if settings.zones.is_empty() {
        settings.zones = generation.pins.subnets.keys().cloned().collect();
    }
    let mut launch = provider.launch(fleet, &pool.name, generation.clone(), settings, found);
    launch.shape.allocatable.overlay(&pool.capacity);
    launch.surge = pool.rollout.limits(pool.settings.greatest_size()).0;
    launch
}

fn unlisted_goal(name: &PoolName, options: &Options) -> Goal {
    let mut pool = Pool {
        name: name.clone(),
        ..Pool::default()
    };
    pool.rollout.drain.accept = options.accept.clone();
    if !options.covers(name) {
        return Goal::left_out(pool);
    }
    let (listing, notes) = if options.prune {
        (Inclusion::Pruned, Vec::new())
    } else {
        (
            Inclusion::Unlisted,
            vec!["The pool is not in the file. It stays as it is; --prune deletes it.".to_owned()],
        )
    };
    Goal {
        notes,
        ..Goal::new(pool, listing)
    }
}
