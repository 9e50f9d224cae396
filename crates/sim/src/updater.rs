//! A backend's own update of a group, as EKS describes its own: surge, cordon, evict within budgets, terminate.

use std::time::Duration;

use remuda_model::cloud::Machine;
use remuda_model::fleet::DrainPolicy;
use remuda_model::ids::{GroupId, MachineId};
use remuda_model::state::{NodeId, PodId};
use remuda_model::step::Eviction;
use remuda_model::time::Time;
use remuda_planner::explain::must_leave;
use remuda_planner::pool::missing_daemon;

use crate::cloud::{News, pins_in};
use crate::world::{Due, World};

const RETRY: Duration = Duration::from_secs(5);
/// How long it waits for a node to join, or to be empty.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// How long an empty node waits to be terminated.
const LAST_PAUSE: Duration = Duration::from_secs(60);

/// An update under way.
#[derive(Debug, Clone)]
pub(crate) struct RunningUpdate {
    pub group: GroupId,
    pub max_unavailable: u32,
    pub surges: bool,
    pub victims: Vec<Victim>,
}

#[derive(Debug, Clone)]
pub(crate) struct Victim {
    machine: MachineId,
    chosen: Time,
    emptied: Option<Time>,
}

impl World {
    /// Takes an update a step further, and comes back to it until it has ended.
    pub(crate) fn update(&mut self, mut update: RunningUpdate) {
        match self.step(&mut update) {
            Ok(false) => self.after(RETRY, Due::Update(Box::new(update))),
            Ok(true) => self.conclude(&update.group, None),
            Err(failure) => self.conclude(&update.group, Some(failure)),
        }
    }

    /// Returns whether the update is finished.
    fn step(&mut self, update: &mut RunningUpdate) -> Result<bool, String> {
        let (old, new) = self.members(&update.group);
        let is_ready = |machine: &Machine| {
            let node = self.state.node_of_machine(&machine.id);
            node.is_some_and(|(id, node)| {
                node.is_ready() && missing_daemon(&self.state, id, node).is_none()
            })
        };
        if let Some(late) = new
            .iter()
            .find(|machine| !is_ready(machine) && machine.launched + PATIENCE <= self.now)
        {
            return Err(format!(
                "Machine {} did not become a Ready node within 15 minutes.",
                late.id
            ));
        }
        let joining = new.iter().filter(|machine| !is_ready(machine)).count();
        let launched = self.launch_replacements(update, old.len() as u32, new.len() as u32);
        if launched || joining > 0 && update.victims.is_empty() {
            return Ok(false);
        }
        old.iter()
            .for_each(|machine| self.set_cordon(machine, true));
        for machine in old.iter().filter(|machine| !machine.terminating) {
            let has_place = update.victims.len() + joining < update.max_unavailable as usize;
            if has_place
                && update
                    .victims
                    .iter()
                    .all(|victim| victim.machine != machine.id)
            {
                update.victims.push(Victim {
                    machine: machine.id.clone(),
                    chosen: self.now,
                    emptied: None,
                });
            }
        }
        update
            .victims
            .retain(|victim| old.iter().any(|machine| machine.id == victim.machine));
        for victim in &mut update.victims {
            let node = self
                .state
                .node_of_machine(&victim.machine)
                .map(|(id, _)| id);
            match node.and_then(|id| self.evict_from(id)) {
                Some(pod) if victim.chosen + PATIENCE <= self.now => {
                    return Err(format!("Pod {pod} could not be evicted within 15 minutes."));
                }
                Some(_) => {}
                None if *victim.emptied.get_or_insert(self.now) + LAST_PAUSE <= self.now => {
                    let mut cloud = self.cloud.borrow_mut();
                    let ended = cloud.terminate(&victim.machine).map(News::Terminating);
                    cloud.news.extend(ended);
                }
                None => {}
            }
        }
        Ok(old.is_empty())
    }

    /// A group's machines from before its update, and those since.
    fn members(&self, id: &str) -> (Vec<Machine>, Vec<Machine>) {
        let inventory = &self.cloud.borrow().inventory;
        let started = inventory
            .groups
            .iter()
            .find(|group| group.id == id)
            .and_then(|group| Some(group.backend_update.as_ref()?.started));
        let mut members: Vec<_> = inventory
            .machines
            .iter()
            .filter(|machine| machine.group.as_deref() == Some(id))
            .collect();
        members.sort_by_key(|machine| &machine.id);
        members
            .into_iter()
            .cloned()
            .partition(|machine| Some(machine.launched) < started)
    }

    /// Returns whether it launched any.
    fn launch_replacements(&mut self, update: &RunningUpdate, old: u32, new: u32) -> bool {
        let mut cloud = self.cloud.borrow_mut();
        let Ok(group) = cloud.group_mut(&update.group).map(|group| group.clone()) else {
            return false;
        };
        let zones = group
            .owned
            .as_ref()
            .map_or(1, |owned| owned.zone.zones().count() as u32);
        let per_zone = cloud
            .launch_in(&group)
            .map_or(0, |launch| launch.abilities.delegated_surge_per_zone);
        let surge = if update.surges {
            update.max_unavailable.max(per_zone * zones)
        } else {
            0
        };
        let count = (group.desired + surge)
            .saturating_sub(old + new)
            .min(group.desired.saturating_sub(new));
        cloud.launch(&update.group, count) > 0
    }

    /// Evicts what the budgets allow. Returns the name of a pod that is still there.
    fn evict_from(&mut self, node: NodeId) -> Option<String> {
        let policy = DrainPolicy::default();
        let pods = self
            .state
            .pods_on(node)
            .filter(|entry| must_leave(&self.state, entry, &policy) && !entry.pod.is_finished());
        let mut left = None;
        for id in pods.map(|entry| entry.id).collect::<Vec<PodId>>() {
            let Some(entry) = self.state.pod(id) else {
                continue;
            };
            left = Some(entry.pod.full_name());
            if entry.pod.is_active() {
                _ = self.evict(&Eviction::of(&entry.pod, &policy));
            }
        }
        left
    }

    fn set_cordon(&mut self, machine: &Machine, cordoned: bool) {
        let node = self
            .state
            .node_of_machine(&machine.id)
            .filter(|(_, node)| node.unschedulable != cordoned);
        if let Some((id, _)) = node {
            self.state
                .update_node(id, |node| node.unschedulable = cordoned);
            self.unsettled = true;
        }
    }

    fn conclude(&mut self, id: &str, failure: Option<String>) {
        self.members(id)
            .0
            .iter()
            .for_each(|machine| self.set_cordon(machine, false));
        let mut cloud = self.cloud.borrow_mut();
        let launch = cloud
            .inventory
            .groups
            .iter()
            .find(|group| group.id == id)
            .and_then(|group| cloud.launch_in(group))
            .cloned();
        let alive = cloud.alive_in(id);
        let Ok(group) = cloud.group_mut(id) else {
            return;
        };
        // The surge of an update that failed stays.
        (group.busy, group.desired, group.max) =
            (None, group.desired.max(alive), group.max.max(alive));
        match (
            &mut group.backend_update,
            &mut group.owned,
            launch.filter(|_| failure.is_none()),
        ) {
            (backend_update, Some(owned), Some(launch)) => {
                owned.generation = launch.generation.name.clone();
                owned.stamp = String::new();
                owned.pins = pins_in(&launch.generation.pins, &owned.zone);
                *backend_update = None;
            }
            (Some(backend_update), ..) => backend_update.failure = failure,
            _ => {}
        }
    }
}
