//! How machines come and go: as many as are needed, and only once empty.

use std::ops::RangeInclusive;
use std::time::Duration;

use remuda_model::api::{Labels, Node, Pod, Readiness, Stage};
use remuda_model::cloud::{CloudStep, Group, Inventory, Machine};
use remuda_model::fleet::{Pool, Size};
use remuda_model::ids::{GenerationName, PoolName};
use remuda_model::record::{PoolRecord, Record};
use remuda_model::time::Time;
use remuda_sim::View;

use super::pods::{has_ended, stays_with_node};
use super::{Allowance, Checker, Rule, all_nodes, all_pods, includes, target_of};

/// A reclaimed machine runs on for two minutes, and a listing may be older still.
const LOSS_SHOWS_WITHIN: Duration = Duration::from_secs(180);

/// What the checker knows of one pool's change.
#[derive(Debug, Default)]
pub(super) struct PoolFacts {
    /// The least and the most, if an autoscaler owns the count.
    range: Option<(u32, u32)>,
    /// The labels of the nodes that it takes over.
    replaces: Option<Labels>,
    /// Its machines when the change began.
    pub start_count: u32,
    /// Its size, which for an autoscaled pool is the autoscaler's.
    pub size: u32,
    /// Of that, what the autoscaler has added so lately that a listing may not show it.
    pub unseen: u32,
    pub last_growth: Time,
    pub doubt: Doubt,
    /// When others took its machines.
    losses: Vec<Time>,
    pub in_service_at_first: u32,
    /// The fewest launches that reach the goal, unless that is in doubt.
    pub needed: Option<u32>,
    pub launched: u32,
    /// When an edit to one of its nodes last failed, or seemed to.
    pub last_failed_edit: Option<Time>,
    /// When a draining node was put back in service, until another drains in its place.
    pub last_return: Option<Time>,
    /// The node that was last let drain below the floor, to give the canary its pods.
    pub canary_host: Option<String>,
}

/// By how many machines remuda may err about an autoscaled pool's size, each way.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(super) struct Doubt {
    pub fewer: u32,
    pub more: u32,
}

impl PoolFacts {
    /// The sizes that remuda may take the pool to have. None lies outside its range.
    pub(super) fn possible_sizes(&self) -> RangeInclusive<u32> {
        let (min, max) = self.range.unwrap_or((self.size, self.size));
        let least = self
            .size
            .saturating_sub(self.unseen + self.doubt.fewer)
            .max(min);
        least.min(self.size)..=(self.size + self.doubt.more).min(max).max(self.size)
    }

    /// How many machines it has lost so lately that a listing may not show it.
    pub(super) fn late_losses(&self, now: Time) -> u32 {
        self.losses
            .iter()
            .filter(|at| now - **at <= LOSS_SHOWS_WITHIN)
            .count() as u32
    }

    fn doubt_either_way(&mut self, machines: u32) {
        if self.range.is_some() {
            self.doubt.fewer += machines;
            self.doubt.more += machines;
        }
    }

    /// The pool has this many machines, and remuda cannot tell which of them are a surge.
    fn doubt_up_to(&mut self, count: u32) {
        if self.range.is_some() {
            self.doubt.more = self.doubt.more.max(count.saturating_sub(self.size));
        }
    }
}

impl Checker {
    /// An autoscaler has asked for more machines in a pool.
    pub(crate) fn autoscaled(&mut self, pool: &str, more: u32, now: Time) {
        let facts = self.facts.entry(pool.into()).or_default();
        facts.size += more;
        facts.start_count += more;
        facts.unseen += more;
        facts.last_growth = now;
    }

    /// A machine is reclaimed, or removed by an autoscaler.
    pub(crate) fn loses(&mut self, view: View<'_>, id: &str) {
        let machine = view
            .inventory
            .machines
            .iter()
            .find(|machine| machine.id == id && !machine.terminating);
        let owned = machine.and_then(|machine| group_of(view, machine)?.owned.as_ref());
        let labels = machine
            .and_then(|machine| node_of(view, machine))
            .map(|node| &node.labels);
        for (pool, facts) in &mut self.facts {
            let is_taken_over = labels
                .zip(facts.replaces.as_ref())
                .is_some_and(|(has, wanted)| includes(has, wanted));
            if is_taken_over || owned.is_some_and(|owned| owned.pool == *pool) {
                facts.doubt_either_way(1);
                facts.losses.push(view.now);
            }
        }
    }

    /// remuda cannot be sure of an autoscaler's count. That has asked for machines that remuda is about to ask for too,
    /// or that an old group cannot launch. Or a removal went unanswered, so that a stale listing looks like growth.
    pub(crate) fn doubts_count(&mut self, pool: &str, machines: u32) {
        self.facts
            .get_mut(pool)
            .into_iter()
            .for_each(|facts| facts.doubt_either_way(machines));
    }

    /// An edit to a node has failed, or seemed to.
    pub(crate) fn edit_failed(&mut self, node: &str, now: Time) {
        let pool = self.nodes.get(node).and_then(|node| self.pool_of(node));
        pool.and_then(|name| self.facts.get_mut(&name))
            .into_iter()
            .for_each(|facts| facts.last_failed_edit = Some(now));
    }

    /// A backend's own update has launched or terminated a machine. If it fails, its surge stays.
    pub(super) fn updated(&mut self, view: View<'_>, machine: &Machine) {
        let Some(owned) = group_of(view, machine).and_then(|group| group.owned.as_ref()) else {
            return;
        };
        let count = groups_of(view, &owned.pool)
            .map(|group| group.desired.max(alive_in(view.inventory, group)))
            .sum();
        if let Some(facts) = self.facts.get_mut(&owned.pool) {
            facts.needed = None;
            facts.doubt_up_to(count);
        }
    }

    /// remuda stores its record.
    pub(crate) fn stores(
        &mut self,
        before: Option<&Record>,
        after: &Record,
        inventory: &Inventory,
    ) {
        for (pool, entry) in &after.pools {
            // A rollback has changed the goal.
            let target = |entry: &PoolRecord| {
                entry
                    .current
                    .as_ref()
                    .map(|generation| generation.name.clone())
            };
            if before
                .and_then(|record| record.pools.get(pool))
                .is_some_and(|pool_record| target(pool_record) != target(entry))
            {
                self.facts
                    .get_mut(pool)
                    .into_iter()
                    .for_each(|facts| facts.needed = None);
            }
            let earlier = before.and_then(|record| record.pools.get(pool)?.rollout.as_ref());
            let is_pruned = self.pool(pool).is_none();
            let (Some(now), Some(facts)) = (&entry.rollout, self.facts.get_mut(pool)) else {
                continue;
            };
            let Some(earlier) = earlier else {
                // It is being pruned, and has no size to return to.
                if is_pruned {
                    facts.size = 0;
                }
                // In a storm, a change may begin in mid-run, with more machines than the run did.
                let own = inventory.groups.iter().filter(|group| {
                    group
                        .owned
                        .as_ref()
                        .is_some_and(|owned| owned.pool == *pool)
                });
                let alive = own.map(|group| alive_in(inventory, group)).sum();
                facts.start_count = facts
                    .start_count
                    .max(if self.is_stormy { alive } else { 0 });
                continue;
            };
            if now.asked != earlier.asked {
                facts.doubt_either_way(facts.unseen);
            }
            // Its workloads have grown into the surge, and it adds a node as an autoscaler would.
            if now.pods > earlier.pods {
                (facts.size, facts.start_count, facts.needed) =
                    (facts.size + 1, facts.start_count + 1, None);
                let max = facts.range.map_or(0, |(_, max)| max);
                let fits = facts.size <= max;
                let may_fit = facts.size <= max + facts.doubt.fewer;
                self.require_unless(
                    fits,
                    Rule::AutoscalersCount,
                    [(Allowance::CountInDoubt, may_fit)],
                    || format!("{pool} was grown past its range"),
                );
            }
        }
    }

    /// How many machines an autoscaler may take from a pool, and how many it may add.
    pub(crate) fn room_in(&self, pool: &str) -> (u32, u32) {
        let Some((facts, (min, max))) = self
            .facts
            .get(pool)
            .and_then(|facts| Some((facts, facts.range?)))
        else {
            return (0, 0);
        };
        (
            facts.size.saturating_sub(min + facts.doubt.fewer),
            max.saturating_sub(facts.size + facts.doubt.more),
        )
    }

    pub(super) fn note_pools(&mut self, view: View<'_>, resumes: bool) {
        for pool in self.pools().to_vec() {
            let entry = view
                .state
                .records
                .values()
                .find_map(|record| record.pools.get(&pool.name));
            let under_way = entry.is_some_and(|entry| entry.rollout.is_some());
            let alive = self
                .machines_of(view, &pool.name)
                .iter()
                .filter(|machine| !machine.terminating)
                .count() as u32;
            let asked: u32 = groups_of(view, &pool.name)
                .map(|group| {
                    group
                        .desired
                        .saturating_sub(alive_in(view.inventory, group))
                })
                .sum();
            // What a backend's own update has added is not the autoscaler's.
            let updating = groups_of(view, &pool.name).filter(|group| is_updating(group));
            let surge: u32 = updating
                .map(|group| alive_in(view.inventory, group).saturating_sub(group.desired))
                .sum();
            let in_service = self.in_service(view, &pool.name);
            let is_even = !self.may_be_uneven(view, &pool.name);
            let facts = self.facts.entry(pool.name.to_string().into()).or_default();
            if !under_way {
                facts.start_count = alive;
                if facts.late_losses(view.now) == 0 {
                    facts.doubt = Doubt::default();
                }
            }
            // In a storm, one change may have ended and the next begun within the last run.
            facts.start_count = facts
                .start_count
                .max(if self.is_stormy { alive } else { 0 });
            let was_fixed = facts.range.is_none();
            facts.range = if let Size::Range { min, max } = pool.settings.size {
                Some((min, max))
            } else {
                None
            };
            let had = if under_way { facts.size } else { alive + asked };
            if let Some((min, max)) = facts.range.filter(|_| self.is_stormy) {
                // A run may end before it has stored a new range's limit, and an autoscaler's launch may only make up
                // for a shortfall.
                facts.doubt_either_way(had.saturating_sub(max) + min.saturating_sub(had));
            }
            facts.unseen = 0;
            facts.replaces = pool.replaces.clone();
            if !pool.paused {
                facts.size = match pool.settings.size {
                    Size::Fixed(size) => size,
                    Size::Range { min, max } if under_way => facts.size.clamp(min, max),
                    Size::Range { min, max } => (alive + asked - surge).clamp(min, max),
                };
            }
            // A rollout that began at a fixed size has noted nothing to tell an autoscaler's launches by.
            let was_handed_over =
                groups_of(view, &pool.name).any(|group| group.backend_update.is_some());
            if self.is_stormy && (was_handed_over || was_fixed && under_way) {
                facts.doubt_up_to(alive + asked);
            }
            facts.in_service_at_first = in_service;
            if !resumes {
                let is_sure = facts.doubt == Doubt::default() && is_even;
                facts.needed = fewest_launches(view, &pool, facts.size).filter(|_| is_sure);
                facts.launched = 0;
            }
        }
    }

    /// Whether a storm may have left a group of several zones with more machines in one of them.
    pub(super) fn may_be_uneven(&self, view: View<'_>, pool: &str) -> bool {
        self.is_stormy && groups_of(view, pool).any(|group| zones_of(group).count() > 1)
    }

    /// remuda is about to write to the cloud.
    pub(crate) fn writes(&mut self, inventory: &Inventory, step: &CloudStep) {
        self.require(!self.is_blind(), Rule::UnknownIsNotEmpty, || {
            "the cloud was changed after a failed read".to_owned()
        });
        // A backend reads a group again before it cuts it, and refuses if a stale listing hid a machine.
        let shown = self.shown.inventory.clone();
        let mut spares = |id: &str, harms: &dyn Fn(&Group, u32) -> bool, what: &str| {
            let is_spared = |seen: &Inventory| {
                !seen
                    .groups
                    .iter()
                    .any(|group| group.id == id && harms(group, alive_in(seen, group)))
            };
            let stale = (
                Allowance::StaleGroup,
                shown.as_deref().is_some_and(is_spared),
            );
            self.require_unless(is_spared(inventory), Rule::DrainedFirst, [stale], || {
                format!("{id} was {what}")
            });
        };
        match step {
            // With another size than `from`, the backend refuses it.
            CloudStep::CancelLaunches { group, from, to } => {
                spares(
                    group,
                    &|group, alive| group.desired == *from && alive > *to,
                    "lowered below its machines",
                );
            }
            CloudStep::DeleteGroup { group } => {
                spares(group, &|_, alive| alive > 0, "deleted with machines in it")
            }
            CloudStep::Grow { from, to, zone, .. } => {
                self.require(to >= from, Rule::AutoscalersCount, || {
                    format!("{zone} was set from {from} to {to}")
                });
            }
            _ => {}
        }
    }

    pub(super) fn launched(&mut self, view: View<'_>, machine: &Machine) {
        let Some(owned) = group_of(view, machine).and_then(|group| group.owned.as_ref()) else {
            return;
        };
        let pool = self.pool(&owned.pool).cloned();
        let may = |checker: &Checker, view: View<'_>| {
            pool.is_some() && checker.may_change(view, &owned.pool)
        };
        self.require_permission(view, may, &format!("pool {} was grown", owned.pool));
        let (Some(pool), Some(facts)) = (pool, self.facts.get_mut(&owned.pool)) else {
            return;
        };
        facts.launched += 1;
        self.keeps_surge(view, &pool, machine);

        if pool.rollout.canary && self.bad_generations.contains(&owned.generation) {
            let machines = self.machines_of(view, &pool.name);
            let like_it = machines.iter().filter(|machine| {
                !machine.terminating && generation_of(view, machine) == Some(&owned.generation)
            });
            self.require(like_it.count() == 1, Rule::BadGenerationStops, || {
                format!("{} is a second", machine.id)
            });
        }
    }

    /// After others have acted, a new machine may be broken and need a successor.
    pub(super) fn may_need_successor(
        &mut self,
        view: View<'_>,
        pool: Option<PoolName>,
        node: Option<&Node>,
    ) {
        let is_broken = self.others_acted && node.is_none_or(|node| !serves(view, node));
        if let Some(facts) = pool
            .filter(|_| is_broken)
            .and_then(|name| self.facts.get_mut(&name))
        {
            facts.needed = None;
        }
    }

    pub(super) fn terminating(&mut self, view: View<'_>, machine: &Machine) {
        let id = &machine.id;
        let pool = self.pool_of_machine(view, machine);
        let may = |checker: &Checker, view: View<'_>| {
            pool.as_ref()
                .is_some_and(|pool| checker.may_change(view, pool))
        };
        self.require_permission(view, may, &format!("{id} was terminated"));
        self.may_need_successor(view, pool.clone(), node_of(view, machine));
        let Some(node) = node_of(view, machine) else {
            return;
        };
        self.removes_machine_of(view, node);
        self.loses_nothing_with(view, machine, node);

        let is_lost = node.readiness == Readiness::Unreachable;
        let is_written_off =
            |pod: &Pod| is_lost && pod.deleted_by.is_some_and(|end| end <= view.now);
        for pod in all_pods(view).filter(|pod| pod.node.as_ref() == Some(&node.name)) {
            let may_stay = stays_with_node(pod) || has_ended(pod) || is_written_off(pod);
            self.require(may_stay, Rule::DrainedFirst, || {
                format!("{id} was terminated under {}", pod.name)
            });
        }
        let attached = view
            .state
            .attachments
            .get(&node.name)
            .map_or(0, |entries| entries.len())
            + node.volumes_attached.len();
        self.require(is_lost || attached == 0, Rule::DrainedFirst, || {
            format!("{id} still had volumes")
        });
        self.require(
            self.takes_no_traffic(view, node),
            Rule::DrainedFirst,
            || format!("{id} still took traffic"),
        );

        let Some(pool) = pool.and_then(|name| self.pool(&name)).cloned() else {
            return;
        };
        self.keeps_floor_without(view, &pool, machine, node);
    }

    pub(super) fn deleting(&mut self, view: View<'_>, node: &Node) {
        let name = &node.name;
        let runs = view
            .inventory
            .machines
            .iter()
            .any(|machine| is_behind(machine, node));
        self.require(!runs, Rule::DrainedFirst, || {
            format!("{name} was deleted before its machine was gone")
        });
        self.require_permission(
            view,
            |checker, view| checker.may_touch(view, node),
            &format!("{name} was deleted"),
        );
    }

    pub(super) fn machines_of<'a>(&self, view: View<'a>, pool: &str) -> Vec<&'a Machine> {
        view.inventory
            .machines
            .iter()
            .filter(|machine| self.pool_of_machine(view, machine).as_deref() == Some(pool))
            .collect()
    }

    fn pool_of_machine(&self, view: View<'_>, machine: &Machine) -> Option<PoolName> {
        let owned = group_of(view, machine).and_then(|group| group.owned.as_ref());
        owned
            .map(|owned| owned.pool.clone())
            .or_else(|| self.pool_of(node_of(view, machine)?))
    }
}

pub(super) fn is_draining(node: &Node) -> bool {
    node.marks
        .as_ref()
        .is_some_and(|marks| [Stage::Draining, Stage::Removing].contains(&marks.stage))
}

/// Whether it is Ready, and so are its DaemonSets' pods.
pub(super) fn serves(view: View<'_>, node: &Node) -> bool {
    let mut daemons =
        all_pods(view).filter(|pod| stays_with_node(pod) && pod.node.as_ref() == Some(&node.name));
    node.readiness == Readiness::Ready && daemons.all(|pod| pod.ready)
}

/// Whether a DaemonSet's pod for it is Pending. A new node in that state has failed to join, and `--retry` replaces it.
fn lacks_room_for_a_daemon(view: View<'_>, node: &Node) -> bool {
    all_pods(view).any(|pod| pod.node.is_none() && pod.made_for.as_ref() == Some(&node.name))
}

/// Whether its group's own update is running.
pub(super) fn is_delegated(view: View<'_>, machine: &Machine) -> bool {
    group_of(view, machine).is_some_and(is_updating)
}

fn is_updating(group: &Group) -> bool {
    group
        .backend_update
        .as_ref()
        .is_some_and(|update| update.failure.is_none())
}

/// `None` where a machine of the target is not a Ready node, and so may have to be replaced.
fn fewest_launches(view: View<'_>, pool: &Pool, size: u32) -> Option<u32> {
    let target = target_of(view, &pool.name)?;
    let zones = &pool.settings.zones;
    if groups_of(view, &pool.name).any(is_updating) {
        return None;
    }
    let mut groups: Vec<_> = groups_of(view, &pool.name)
        .filter(|group| {
            group
                .owned
                .as_ref()
                .is_some_and(|owned| owned.generation == target)
        })
        .collect();
    groups.retain(|group| lies_within(group, zones));
    let mut have = vec![0; zones.len()];
    for machine in view.inventory.machines.iter().filter(|machine| {
        groups
            .iter()
            .any(|group| machine.group.as_ref() == Some(&group.id))
    }) {
        let may_stay = |node: &&Node| {
            serves(view, node) && !lacks_room_for_a_daemon(view, node) && !is_draining(node)
        };
        node_of(view, machine)
            .filter(may_stay)
            .filter(|_| !machine.terminating)?;
        zones
            .iter()
            .zip(&mut have)
            .for_each(|(zone, count)| *count += u32::from(*zone == machine.zone));
    }
    if matches!(pool.settings.size, Size::Range { .. }) {
        // Its zones may be as uneven as the autoscaler left them.
        return (have.iter().sum::<u32>() == 0).then_some(size);
    }
    let base = size.checked_div(zones.len() as u32)?;
    let odd = size % zones.len() as u32;
    let fuller = have.iter().filter(|count| **count > base).count() as u32;
    Some(
        have.iter()
            .map(|count| base.saturating_sub(*count))
            .sum::<u32>()
            + odd.saturating_sub(fuller),
    )
}

pub(super) fn is_behind(machine: &Machine, node: &Node) -> bool {
    node.provider_id
        .as_ref()
        .is_some_and(|id| id.ends_with(machine.id.as_str()))
}

pub(super) fn node_of<'a>(view: View<'a>, machine: &Machine) -> Option<&'a Node> {
    all_nodes(view).find(|node| is_behind(machine, node))
}

pub(super) fn group_of<'a>(view: View<'a>, machine: &Machine) -> Option<&'a Group> {
    view.inventory
        .groups
        .iter()
        .find(|group| machine.group.as_ref() == Some(&group.id))
}

pub(super) fn groups_of<'a>(view: View<'a>, pool: &str) -> impl Iterator<Item = &'a Group> {
    view.inventory
        .groups
        .iter()
        .filter(move |group| group.owned.as_ref().is_some_and(|owned| owned.pool == pool))
}

/// A group's zones cannot be changed, so one that reaches beyond the pool's goes whole.
pub(super) fn lies_within(group: &Group, zones: &[String]) -> bool {
    zones_of(group).all(|zone| zones.iter().any(|text| text == zone))
}

fn zones_of(group: &Group) -> impl Iterator<Item = &str> {
    group.owned.iter().flat_map(|owned| owned.zone.split('+'))
}

pub(super) fn generation_of<'a>(view: View<'a>, machine: &Machine) -> Option<&'a GenerationName> {
    Some(&group_of(view, machine)?.owned.as_ref()?.generation)
}

pub(super) fn alive_in(inventory: &Inventory, group: &Group) -> u32 {
    inventory
        .machines
        .iter()
        .filter(|machine| !machine.terminating && machine.group.as_ref() == Some(&group.id))
        .count() as u32
}
