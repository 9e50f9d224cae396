//! The simulated cloud: groups that launch machines to meet their size.

use std::collections::BTreeMap;
use std::sync::Arc;

use remuda_engine::Fault;
use remuda_model::adoption::{Adoption, Candidate};
use remuda_model::cloud::{BackendUpdate, CloudStep, Group, Inventory, Launch, Machine, Owned};
use remuda_model::generation::Pins;
use remuda_model::ids::{GenerationName, GroupId, MachineId, PoolName, ZoneSet};
use remuda_model::targets::TargetHealth;
use remuda_model::time::Time;
use rustc_hash::FxHashMap;

use crate::updater::RunningUpdate;

/// One Fleet's view of a simulated cloud.
#[derive(Debug, Clone, Default)]
pub struct Cloud {
    pub(crate) fleet: String,
    pub(crate) inventory: Arc<Inventory>,
    /// The Fleet and the tags of each group that another Fleet owns, by group. This one sees them as foreign.
    pub(crate) others: BTreeMap<GroupId, (String, Owned)>,
    /// How each group launches, by pool and generation.
    pub(crate) launches: BTreeMap<(PoolName, GenerationName), Arc<Launch>>,
    /// The groups that no Fleet owns.
    pub(crate) candidates: Arc<[Candidate]>,
    /// Makes names unique, across saves too.
    pub(crate) serial: u64,
    pub(crate) now: Time,
    /// What the cluster has yet to react to.
    pub(crate) news: Vec<News>,
    /// Zones that have no capacity.
    pub(crate) sold_out: Vec<String>,
    /// What a target is once it is registered, if not healthy.
    pub new_targets: Option<TargetHealth>,
    places: FxHashMap<MachineId, usize>,
    /// Machines that are not terminating, by group.
    alive: FxHashMap<GroupId, u32>,
}

#[derive(Debug, Clone)]
pub(crate) enum News {
    Launched(Machine),
    Terminating(Machine),
    Delegated(RunningUpdate),
}

impl Cloud {
    /// Every group and machine.
    pub fn inventory(&self) -> &Arc<Inventory> {
        &self.inventory
    }

    pub(crate) fn machine(&self, id: &str) -> Option<&Machine> {
        self.inventory.machines.get(*self.places.get(id)?)
    }

    pub(crate) fn launch_of(&self, machine: &Machine) -> Option<&Arc<Launch>> {
        let group = self
            .inventory
            .groups
            .iter()
            .find(|group| Some(&group.id) == machine.group.as_ref())?;
        self.launch_in(group)
    }

    /// What a group launches. While it updates itself, that is already the generation that it is heading for.
    pub(crate) fn launch_in(&self, group: &Group) -> Option<&Arc<Launch>> {
        let owned = group.owned.as_ref()?;
        let running = group
            .backend_update
            .as_ref()
            .filter(|backend_update| backend_update.failure.is_none());
        let generation = running.map_or(&owned.generation, |backend_update| {
            &backend_update.generation
        });
        self.launches.get(&(owned.pool.clone(), generation.clone()))
    }

    pub(crate) fn learn(&mut self, launch: &Arc<Launch>) {
        self.launches.insert(
            (launch.pool.clone(), launch.generation.name.clone()),
            Arc::clone(launch),
        );
    }

    /// Learns a launch unless one is known: a group launches as it was last configured.
    pub(crate) fn learn_once(&mut self, launch: &Arc<Launch>) {
        self.launches
            .entry((launch.pool.clone(), launch.generation.name.clone()))
            .or_insert_with(|| Arc::clone(launch));
    }

    pub(crate) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(crate) fn add(&mut self, machine: Machine) {
        self.places
            .insert(machine.id.clone(), self.inventory.machines.len());
        if let (false, Some(group)) = (machine.terminating, &machine.group) {
            *self.alive.entry(group.clone()).or_default() += 1;
        }
        Arc::make_mut(&mut self.inventory).machines.push(machine);
    }

    /// Forgets a machine that has finished terminating.
    pub(crate) fn take(&mut self, id: &str) -> Option<Machine> {
        let place = self.places.remove(id)?;
        let machines = &mut Arc::make_mut(&mut self.inventory).machines;
        let machine = machines.swap_remove(place);
        if let Some(moved) = machines.get(place) {
            self.places.insert(moved.id.clone(), place);
        }
        Some(machine)
    }

    /// Launches what a group lacks.
    pub(crate) fn fill(&mut self, id: &GroupId) {
        let alive = self.alive_in(id);
        let missing = self
            .group_mut(id)
            .map_or(0, |group| group.desired.saturating_sub(alive));
        self.launch(id, missing);
    }

    /// Picks up what a group was doing when it was read. Only an update takes any time here.
    pub(crate) fn carry_on(&mut self, id: &GroupId) {
        let Ok(group) = self.group_mut(id) else {
            return;
        };
        if group
            .backend_update
            .as_ref()
            .is_some_and(|backend_update| backend_update.failure.is_none())
        {
            return self.start_update(id, 1, true);
        }
        group.busy = None;
        self.fill(id);
    }

    /// Launches machines in a group, each in the zone where it has fewest. Returns how many there was capacity for.
    pub(crate) fn launch(&mut self, id: &GroupId, count: u32) -> u32 {
        if let Some(drawing) = self.drawing(id) {
            return self.claim(id, &drawing, count);
        }
        let sold_out = self.sold_out.clone();
        let Ok(group) = self.group_mut(id) else {
            return 0;
        };
        let Some(span) = group.owned.as_ref().map(|owned| owned.zone.clone()) else {
            return 0;
        };
        let open = span
            .zones()
            .filter(|zone| sold_out.iter().all(|sold_out| sold_out != zone));
        let mut zones: Vec<(usize, &str)> = open.map(|zone| (0, zone)).collect();
        group.launch_error =
            (count > 0 && zones.is_empty()).then(|| format!("no capacity in {span}"));
        if count > 0 && zones.len() > 1 {
            let members = self
                .inventory
                .machines
                .iter()
                .filter(|machine| !machine.terminating && machine.group.as_deref() == Some(id));
            zones.iter_mut().for_each(|(held, zone)| {
                *held = members
                    .clone()
                    .filter(|machine| machine.zone == *zone)
                    .count()
            });
        }
        for _ in 0..count {
            let Some((held, zone)) = zones.iter_mut().min() else {
                return 0;
            };
            *held += 1;
            let group = Some(id.to_owned());
            let zone = (*zone).to_owned();
            let mut machine = Machine {
                group,
                zone,
                launched: self.now,
                ..Machine::default()
            };
            while machine.id.is_empty() || self.places.contains_key(&machine.id) {
                machine.id = format!("i-sim{:05}", self.next_serial()).into();
            }
            machine.provider_id = self
                .launch_of(&machine)
                .map(|launch| launch.rehearsed_provider_id(&machine.zone, &machine.id));
            machine.targets = self.targets_of(&machine);
            self.news.push(News::Launched(machine.clone()));
            self.add(machine);
        }
        count
    }

    fn start_update(&mut self, group: &GroupId, max_unavailable: u32, surges: bool) {
        self.news.push(News::Delegated(RunningUpdate {
            group: group.to_owned(),
            max_unavailable,
            surges,
            victims: Vec::new(),
        }));
    }

    fn adopt(&mut self, launch: &Arc<Launch>, group: &GroupId) -> Result<(), Fault> {
        let candidate = self
            .candidates
            .iter()
            .find(|candidate| candidate.group.id == group)
            .cloned();
        let candidate =
            candidate.ok_or_else(|| Fault::Conflict(format!("group {group} is gone")))?;
        let mut inventory = Inventory::clone(&self.inventory);
        Adoption {
            candidate,
            generation: launch.generation.clone(),
            effects: Vec::new(),
            notes: Vec::new(),
        }
        .foresee(&launch.pool, &mut inventory);
        self.learn(launch);
        self.inventory = Arc::new(Inventory {
            groups: inventory.groups,
            machines: Vec::new(),
            servers: inventory.servers,
        });
        (self.places, self.alive) = Default::default();
        inventory
            .machines
            .into_iter()
            .for_each(|machine| self.add(machine));
        Ok(())
    }

    /// Starts to terminate a machine. Returns it, unless that has happened already.
    pub(crate) fn terminate(&mut self, id: &str) -> Option<Machine> {
        let place = *self
            .places
            .get(id)
            .filter(|place| !self.inventory.machines[**place].terminating)?;
        let machine = &mut Arc::make_mut(&mut self.inventory).machines[place];
        machine.terminating = true;
        if let Some(alive) = machine
            .group
            .as_ref()
            .and_then(|group| self.alive.get_mut(group))
        {
            *alive -= 1;
        }
        Some(machine.clone())
    }

    pub(crate) fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        let moved = || Fault::Conflict("the group's size has changed".to_owned());
        match step {
            CloudStep::Grow {
                launch,
                zone,
                from,
                to,
            } => {
                let id = self.group_for(launch, zone);
                let group = self.group_mut(&id)?;
                if group.desired != *from && group.desired != *to {
                    return Err(moved());
                }
                (group.desired, group.max) = (group.desired.max(*to), group.max.max(*to));
                self.fill(&id);
            }
            CloudStep::Configure { launch, group } => {
                self.learn(launch);
                self.group_mut(group)?
                    .owned
                    .iter_mut()
                    .for_each(|owned| owned.stamp = launch.stamp());
            }
            CloudStep::Bound { group, min, max } => {
                let group = self.group_mut(group)?;
                (group.min, group.max) = (group.desired.min(*min), group.desired.max(*max));
            }
            CloudStep::CancelLaunches { group, from, to } => {
                let alive = self.alive_in(group);
                let group = self.group_mut(group)?;
                if group.desired != *from || alive > *to {
                    return Err(moved());
                }
                (group.desired, group.min, group.launch_error) = (*to, group.min.min(*to), None);
            }
            CloudStep::Remove { machine, .. } => {
                let Some(machine) = self.terminate(machine) else {
                    return Ok(());
                };
                let alive = machine
                    .group
                    .as_deref()
                    .map_or(0, |group| self.alive_in(group));
                if let Some(group) = machine
                    .group
                    .as_deref()
                    .and_then(|group| self.group_mut(group).ok())
                    .filter(|group| group.desired > alive)
                {
                    group.desired -= 1;
                    group.min = group.min.min(group.desired);
                }
                self.news.push(News::Terminating(machine));
            }
            CloudStep::DeleteGroup { group } => {
                let in_use = self
                    .inventory
                    .machines
                    .iter()
                    .any(|machine| machine.group.as_ref() == Some(group));
                if in_use || self.group_mut(group).is_ok_and(|group| group.desired > 0) {
                    return Err(Fault::Conflict(format!("group {group} is not empty")));
                }
                Arc::make_mut(&mut self.inventory)
                    .groups
                    .retain(|each| each.id != *group);
            }
            CloudStep::Adopt { launch, group, .. } => self.adopt(launch, group)?,
            CloudStep::Delegate {
                launch,
                group,
                max_unavailable,
                surges,
            } => {
                self.learn(launch);
                let backend_update = BackendUpdate {
                    generation: launch.generation.name.clone(),
                    started: self.now,
                    failure: None,
                };
                let found = self.group_mut(group)?;
                if found.busy.is_some() {
                    return Err(Fault::Conflict(format!("group {group} is busy")));
                }
                found.backend_update = Some(backend_update);
                found.busy = Some("being updated".to_owned());
                self.start_update(group, *max_unavailable, *surges);
            }
            CloudStep::Targets(step) => self.retarget(step),
            CloudStep::GarbageCollect { .. } | CloudStep::ReconcileServers => {}
        }
        Ok(())
    }

    /// The id of a launch's group in a zone, made if there is none.
    fn group_for(&mut self, launch: &Arc<Launch>, zone: &ZoneSet) -> GroupId {
        self.learn(launch);
        let owned = owned_by(
            &launch.pool,
            &launch.generation.spec.backend,
            &launch.generation.name,
            zone,
        );
        self.own_group(Owned {
            pins: pins_in(&launch.generation.pins, zone),
            stamp: launch.stamp(),
            ..owned
        })
    }

    /// The id of the Fleet's group with this pool, generation and zone, made if there is none.
    pub(crate) fn own_group(&mut self, owned: Owned) -> GroupId {
        let is_it = |other: &Owned| {
            (&other.pool, &other.generation, &other.zone)
                == (&owned.pool, &owned.generation, &owned.zone)
        };
        if let Some(group) = self
            .inventory
            .groups
            .iter()
            .find(|group| group.owned.as_ref().is_some_and(is_it))
        {
            return group.id.clone();
        }
        let mut id = format!(
            "{}-{}-{}-{}",
            self.fleet, owned.pool, owned.generation, owned.zone
        );
        // A group keeps its name through its own update, so a generation that returns may find that taken.
        while self.inventory.groups.iter().any(|group| group.id == id) {
            id.push_str("-again");
        }
        let id = GroupId::from(id);
        Arc::make_mut(&mut self.inventory).groups.push(Group {
            id: id.clone(),
            owned: Some(owned),
            ..Group::default()
        });
        id
    }

    pub(crate) fn alive_in(&self, group: &str) -> u32 {
        self.alive.get(group).copied().unwrap_or(0)
    }

    pub(crate) fn group_mut(&mut self, id: &str) -> Result<&mut Group, Fault> {
        let found = Arc::make_mut(&mut self.inventory)
            .groups
            .iter_mut()
            .find(|group| group.id == id);
        found.ok_or_else(|| Fault::Conflict(format!("group {id} is gone")))
    }
}

pub(crate) fn owned_by(
    pool: &PoolName,
    backend: &str,
    generation: &GenerationName,
    zone: &ZoneSet,
) -> Owned {
    Owned {
        pool: pool.clone(),
        backend: backend.to_owned(),
        generation: generation.clone(),
        zone: zone.clone(),
        ..Owned::default()
    }
}

/// The pins that a group in this span carries.
pub(crate) fn pins_in(pins: &Pins, zone: &ZoneSet) -> Pins {
    let mut pins = pins.clone();
    pins.subnets.retain(|each, _| zone.has(each));
    pins
}
