//! How machines come and go: within the limits, and only once empty.

use std::time::Duration;

use remuda_core::cloud::{CloudStep, Group, Inventory, Machine};
use remuda_core::fleet::{Pool, Size};
use remuda_core::model::{Labels, Node, Pod, Readiness, Stage};
use remuda_core::record::{Canary, Record};
use remuda_core::time::Time;
use remuda_sim::View;

use super::pods::{has_ended, is_fixture};
use super::{Checker, Rule, all_nodes, all_pods, as_in, includes, share, target_of};
use crate::harness::weather::LONGEST_LAG;

/// What the checker knows of one pool's change.
#[derive(Debug, Default)]
pub(super) struct Book {
    /// The least and the most, if an autoscaler owns the count.
    range: Option<(u32, u32)>,
    /// The labels of the nodes that it takes over.
    replaces: Option<Labels>,
    /// Its machines when the change began.
    start_count: u32,
    /// Its size, which for an autoscaled pool is the autoscaler's.
    pub size: u32,
    /// Of that, what the autoscaler has added so lately that a listing may not show it.
    pub unseen: u32,
    pub last_growth: Time,
    /// The machines that others took from an autoscaled pool during the change. Its size may err by as many.
    pub lost: u32,
    pub last_loss: Time,
    in_service_at_first: u32,
    /// The fewest launches that reach the goal, while only remuda acts.
    pub needed: Option<u32>,
    pub launched: u32,
}

impl Checker {
    /// An autoscaler has asked for more machines in a pool.
    pub fn autoscaled(&mut self, pool: &str, more: u32, now: Time) {
        let book = self.books.entry(pool.to_owned()).or_default();
        book.size += more;
        book.start_count += more;
        (book.unseen, book.last_growth) = (book.unseen + more, now);
    }

    /// A machine is reclaimed, or removed by an autoscaler.
    pub fn loses(&mut self, view: View<'_>, id: &str) {
        let machine = view.inventory.machines.iter().find(|it| it.id == id && !it.terminating);
        let owned = machine.and_then(|it| group_of(view, it)?.owned.as_ref());
        let labels = machine.and_then(|it| node_of(view, it)).map(|node| &node.labels);
        for (pool, book) in &mut self.books {
            let is_taken_over = labels.zip(book.replaces.as_ref()).is_some_and(|(has, wanted)| includes(has, wanted));
            if is_taken_over || owned.is_some_and(|it| it.pool == *pool) {
                (book.lost, book.last_loss) = (book.lost + u32::from(book.range.is_some()), view.now);
            }
        }
    }

    /// remuda cannot be sure of an autoscaler's count. That has asked for machines that remuda is about to ask for too,
    /// or that an old group cannot launch. Or a removal went unanswered, so that a stale listing looks like growth.
    pub fn blurs(&mut self, pool: &str, more: u32) {
        self.books.get_mut(pool).into_iter().filter(|it| it.range.is_some()).for_each(|book| book.lost += more);
    }

    /// remuda stores its record.
    pub fn stores(&mut self, before: Option<&Record>, after: &Record, inventory: &Inventory) {
        for (pool, entry) in &after.pools {
            let earlier = before.and_then(|it| it.pools.get(pool)?.rollout.as_ref());
            let (Some(now), Some(book)) = (&entry.rollout, self.books.get_mut(pool)) else { continue };
            let Some(earlier) = earlier else {
                // In a storm, a change may begin in mid-run, with more machines than the run did.
                let own = inventory.groups.iter().filter(|it| it.owned.as_ref().is_some_and(|it| it.pool == *pool));
                let alive = own.map(|group| alive_in(inventory, group)).sum();
                book.start_count = book.start_count.max(if self.is_stormy { alive } else { 0 });
                continue;
            };
            if now.asked != earlier.asked {
                book.lost += book.unseen;
            }
            // Its workloads have grown into the surge, and it adds a node as an autoscaler would.
            if now.pods > earlier.pods {
                (book.size, book.start_count, book.needed) = (book.size + 1, book.start_count + 1, None);
                let fits = book.range.is_some_and(|(_, max)| book.size <= max + book.lost);
                self.require(fits, Rule::AutoscalersCount, || format!("{pool} was grown past its range"));
            }
        }
    }

    /// How many machines an autoscaler may take from a pool, and how many it may add.
    pub fn room_in(&self, pool: &str) -> (u32, u32) {
        let Some((book, (min, max))) = self.books.get(pool).and_then(|it| Some((it, it.range?))) else { return (0, 0) };
        (book.size.saturating_sub(min + book.lost), max.saturating_sub(book.size + book.lost))
    }

    pub(super) fn open_books(&mut self, view: View<'_>, resumes: bool) {
        for pool in self.pools().to_vec() {
            let entry = view.state.records.values().find_map(|record| record.pools.get(&pool.name));
            let under_way = entry.is_some_and(|entry| entry.rollout.is_some());
            let alive = self.machines_of(view, &pool.name).iter().filter(|it| !it.terminating).count() as u32;
            let asked: u32 =
                groups_of(view, &pool.name).map(|it| it.desired.saturating_sub(alive_in(view.inventory, it))).sum();
            // What a backend's own update has added is not the autoscaler's.
            let updating = groups_of(view, &pool.name).filter(|it| is_updating(it));
            let surge: u32 = updating.map(|it| alive_in(view.inventory, it).saturating_sub(it.desired)).sum();
            let in_service = self.in_service(view, &pool.name);
            let is_even = !self.may_be_uneven(view, &pool.name);
            let book = self.books.entry(pool.name.clone()).or_default();
            if !under_way {
                // A reclaimed machine runs on for two minutes.
                let is_settled = view.now - book.last_loss > Duration::from_secs(180);
                (book.start_count, book.lost) = (alive, if is_settled { 0 } else { book.lost });
            }
            // In a storm, one change may have ended and the next begun within the last run.
            book.start_count = book.start_count.max(if self.is_stormy { alive } else { 0 });
            let was_fixed = book.range.is_none();
            book.range = if let Size::Range { min, max } = pool.settings.size { Some((min, max)) } else { None };
            let had = if under_way { book.size } else { alive + asked };
            if let Some((min, max)) = book.range.filter(|_| self.is_stormy) {
                // An autoscaler's launch may only make up for a shortfall, and a failed update leaves its surge.
                let was_handed_over = groups_of(view, &pool.name).any(|it| it.handover.is_some());
                // A run may end before it has stored a new range's limit.
                book.lost += had.saturating_sub(max);
                // A rollout that began at a fixed size has noted nothing to tell an autoscaler's launches by.
                book.lost += if was_handed_over || was_fixed && under_way { max } else { min.saturating_sub(had) };
            }
            (book.unseen, book.replaces) = (0, pool.replaces.clone());
            if !pool.paused {
                book.size = match pool.settings.size {
                    Size::Fixed(size) => size,
                    Size::Range { min, max } if under_way => book.size.clamp(min, max),
                    Size::Range { min, max } => (alive + asked - surge).clamp(min, max),
                };
            }
            book.in_service_at_first = in_service;
            if !resumes {
                (book.needed, book.launched) =
                    (fewest_launches(view, &pool, book.size).filter(|_| book.lost == 0 && is_even), 0);
            }
        }
    }

    /// Whether a storm may have left a group of several zones with more machines in one of them.
    pub(super) fn may_be_uneven(&self, view: View<'_>, pool: &str) -> bool {
        self.is_stormy && groups_of(view, pool).any(|it| zones_of(it).count() > 1)
    }

    /// remuda is about to write to the cloud.
    pub fn writes(&mut self, inventory: &Inventory, step: &CloudStep) {
        self.require(!self.is_blind(), Rule::UnknownIsNotEmpty, || {
            "the cloud was changed after a failed read".to_owned()
        });
        // A backend reads a group again before it cuts it, and refuses if a stale listing hid a machine.
        let shown = self.shown.inventory.clone();
        let would = |id: &str, harms: &dyn Fn(&Group, u32) -> bool| {
            let mut listings = [inventory].into_iter().chain(shown.as_deref());
            listings.all(|seen| seen.groups.iter().any(|it| it.id == id && harms(it, alive_in(seen, it))))
        };
        match step {
            CloudStep::Grow { from, to, zone, .. } => {
                self.require(to >= from, Rule::AutoscalersCount, || format!("{zone} was set from {from} to {to}"));
            }
            // With another size than `from`, the backend refuses it.
            CloudStep::CancelLaunches { group: id, from, to } => {
                let cuts = would(id, &|it, alive| it.desired == *from && alive > *to);
                self.require(!cuts, Rule::DrainedFirst, || format!("{id} was lowered below its machines"));
            }
            // If it fails, its surge stays.
            CloudStep::Delegate { .. } if self.is_stormy => {
                self.books.values_mut().for_each(|book| book.lost += book.range.map_or(0, |(_, max)| max));
            }
            CloudStep::DeleteGroup { group: id } => {
                let in_use = would(id, &|_, alive| alive > 0);
                self.require(!in_use, Rule::DrainedFirst, || format!("{id} was deleted with machines in it"));
            }
            _ => {}
        }
    }

    pub(super) fn launched(&mut self, view: View<'_>, machine: &Machine) {
        let Some(owned) = group_of(view, machine).and_then(|group| group.owned.as_ref()) else { return };
        let pool = self.pool(&owned.pool).cloned();
        let may = |it: &Checker, view: View<'_>| pool.is_some() && it.may_change(view, &owned.pool);
        self.require_leave(view, may, &format!("pool {} was grown", owned.pool));
        let (Some(pool), Some(book)) = (pool, self.books.get_mut(&owned.pool)) else { return };
        book.launched += 1;
        let size = book.size + book.lost;
        let most = size.max(book.start_count) + limits(&pool, size).0;
        let machines = self.machines_of(view, &pool.name);
        let count = machines.len() as u32;
        let holds = self.seems(view, |seen| {
            // A listing from before the launch shows it as a size that its group has yet to fill.
            let is_earlier = seen.inventory.machines.iter().all(|it| it.id != machine.id);
            let asked = groups_of(seen, &pool.name).map(|it| it.desired.saturating_sub(alive_in(seen.inventory, it)));
            self.machines_of(seen, &pool.name).len() as u32 + if is_earlier { asked.sum() } else { 0 } <= most
        });
        self.require(holds, Rule::SurgeAndFloor, || format!("{} has {count} of {most} machines", pool.name));

        if pool.rollout.canary && self.bad_generations.contains(&owned.generation) {
            let like_it =
                machines.iter().filter(|it| !it.terminating && generation_of(view, it) == Some(&owned.generation));
            self.require(like_it.count() == 1, Rule::BadGenerationStops, || format!("{} is a second", machine.id));
        }
    }

    pub(super) fn starts_draining(&mut self, view: View<'_>, node: &Node) {
        let Some(pool) = self.pool_of(node).and_then(|name| self.pool(&name)).cloned() else { return };
        let (book, left) = (&self.books[&pool.name], self.in_service(view, &pool.name));
        let fewest = floor(&pool, book, book.start_count.min(book.in_service_at_first));
        // If an earlier edit failed or does not show yet, one node more may be draining. It is still Ready.
        let is_in_doubt = view.now - self.last_failure <= Duration::from_secs(LONGEST_LAG);
        let fewest = fewest.saturating_sub(u32::from(is_in_doubt));
        // The node that gives the canary its few pods is not being emptied yet.
        let mut rollouts = view.state.records.values().filter_map(|it| it.pools.get(&pool.name)?.rollout.as_ref());
        let is_probing = rollouts.any(|it| matches!(it.canary, Canary::Probing { .. }));
        let is_swap = self.last_return == view.now;
        let holds = is_probing
            || is_swap
            || self.seems(view, |view| {
                let seen = as_in(view, node);
                let is_counted = seen.readiness == Readiness::Ready && !is_draining(seen);
                self.in_service(view, &pool.name) >= fewest + u32::from(is_counted) || !serves(view, seen)
            });
        self.require(holds, Rule::SurgeAndFloor, || format!("draining {} leaves {left} of {fewest}", node.name));
    }

    pub(super) fn terminating(&mut self, view: View<'_>, machine: &Machine) {
        let (id, pool) = (&machine.id, self.pool_of_machine(view, machine));
        let may = |it: &Checker, view: View<'_>| pool.as_ref().is_some_and(|pool| it.may_change(view, pool));
        self.require_leave(view, may, &format!("{id} was terminated"));
        let Some(node) = node_of(view, machine) else { return };

        let is_lost = node.readiness == Readiness::Unreachable;
        let is_written_off = |pod: &Pod| is_lost && pod.deleted_by.is_some_and(|end| end <= view.now);
        for pod in all_pods(view).filter(|pod| pod.node.as_ref() == Some(&node.name)) {
            let may_stay = is_fixture(pod) || has_ended(pod) || is_written_off(pod);
            self.require(may_stay, Rule::DrainedFirst, || format!("{id} was terminated under {}", pod.name));
        }
        let attached = view.state.attachments.get(&node.name).map_or(0, |it| it.len()) + node.volumes_attached.len();
        self.require(is_lost || attached == 0, Rule::DrainedFirst, || format!("{id} still had volumes"));
        self.require(self.takes_no_traffic(view, node), Rule::DrainedFirst, || format!("{id} still took traffic"));

        let Some(pool) = pool.and_then(|name| self.pool(&name)).cloned() else { return };
        let fewest = floor(&pool, &self.books[&pool.name], u32::MAX);
        let ready = |view: View<'_>| {
            let others = self.machines_of(view, &pool.name).into_iter().filter(|it| !it.terminating && it.id != *id);
            others.filter_map(|it| node_of(view, it)).filter(|it| it.readiness == Readiness::Ready).count() as u32
        };
        let (left, holds) = (ready(view), self.seems(view, |view| ready(view) >= fewest || !serves(view, node)));
        self.require(holds, Rule::SurgeAndFloor, || format!("without {id}, {left} of {fewest} are ready"));
    }

    pub(super) fn deleting(&mut self, view: View<'_>, node: &Node) {
        let name = &node.name;
        let runs = view.inventory.machines.iter().any(|machine| is_behind(machine, node));
        self.require(!runs, Rule::DrainedFirst, || format!("{name} was deleted before its machine was gone"));
        self.require_leave(view, |it, view| it.may_touch(view, node), &format!("{name} was deleted"));
    }

    pub(super) fn machines_of<'a>(&self, view: View<'a>, pool: &str) -> Vec<&'a Machine> {
        view.inventory.machines.iter().filter(|it| self.pool_of_machine(view, it).as_deref() == Some(pool)).collect()
    }

    fn pool_of_machine(&self, view: View<'_>, machine: &Machine) -> Option<String> {
        let owned = group_of(view, machine).and_then(|group| group.owned.as_ref());
        owned.map(|it| it.pool.clone()).or_else(|| self.pool_of(node_of(view, machine)?))
    }

    fn in_service(&self, view: View<'_>, pool: &str) -> u32 {
        let nodes =
            self.machines_of(view, pool).into_iter().filter(|it| !it.terminating).filter_map(|it| node_of(view, it));
        nodes.filter(|node| node.readiness == Readiness::Ready && !is_draining(node)).count() as u32
    }
}

pub(super) fn is_draining(node: &Node) -> bool {
    node.marks.as_ref().is_some_and(|marks| [Stage::Draining, Stage::Removing].contains(&marks.stage))
}

/// Whether it is Ready, and so are its DaemonSets' pods.
fn serves(view: View<'_>, node: &Node) -> bool {
    let mut fixtures = all_pods(view).filter(|pod| is_fixture(pod) && pod.node.as_ref() == Some(&node.name));
    node.readiness == Readiness::Ready && fixtures.all(|pod| pod.ready)
}

/// Whether a DaemonSet's pod for it is Pending. A new node in that state has failed to join, and `--retry` replaces it.
fn lacks_room_for_a_fixture(view: View<'_>, node: &Node) -> bool {
    all_pods(view).any(|pod| pod.node.is_none() && pod.made_for.as_ref() == Some(&node.name))
}

/// The surge, and how many nodes may be missing.
fn limits(pool: &Pool, size: u32) -> (u32, u32) {
    let surge = share(pool.rollout.max_surge, size, f64::ceil);
    (surge, share(pool.rollout.max_unavailable, size, f64::floor).max(u32::from(surge == 0)))
}

/// The fewest nodes that a pool may be left with, if it had no more than `had`.
fn floor(pool: &Pool, book: &Book, had: u32) -> u32 {
    let sizes = book.size.saturating_sub(book.unseen + book.lost)..=book.size + book.lost;
    sizes.map(|size| size.min(had).saturating_sub(limits(pool, size).1)).min().unwrap_or(0)
}

/// Whether its group's own update is running.
pub(super) fn is_handed_over(view: View<'_>, machine: &Machine) -> bool {
    group_of(view, machine).is_some_and(is_updating)
}

fn is_updating(group: &Group) -> bool {
    group.handover.as_ref().is_some_and(|it| it.failure.is_none())
}

/// `None` where a machine of the target is not a Ready node, and so may have to be replaced.
fn fewest_launches(view: View<'_>, pool: &Pool, size: u32) -> Option<u32> {
    let (target, zones) = (target_of(view, &pool.name)?, &pool.settings.zones);
    if groups_of(view, &pool.name).any(is_updating) {
        return None;
    }
    let mut groups: Vec<_> =
        groups_of(view, &pool.name).filter(|it| it.owned.as_ref().is_some_and(|it| it.generation == target)).collect();
    groups.retain(|group| lies_within(group, zones));
    let mut have = vec![0; zones.len()];
    for machine in
        view.inventory.machines.iter().filter(|it| groups.iter().any(|group| it.group.as_ref() == Some(&group.id)))
    {
        let may_stay = |node: &&Node| serves(view, node) && !lacks_room_for_a_fixture(view, node) && !is_draining(node);
        node_of(view, machine).filter(may_stay).filter(|_| !machine.terminating)?;
        zones.iter().zip(&mut have).for_each(|(zone, count)| *count += u32::from(*zone == machine.zone));
    }
    if matches!(pool.settings.size, Size::Range { .. }) {
        // Its zones may be as uneven as the autoscaler left them.
        return (have.iter().sum::<u32>() == 0).then_some(size);
    }
    let (base, odd) = (size.checked_div(zones.len() as u32)?, size % zones.len() as u32);
    let fuller = have.iter().filter(|count| **count > base).count() as u32;
    Some(have.iter().map(|count| base.saturating_sub(*count)).sum::<u32>() + odd.saturating_sub(fuller))
}

pub(super) fn is_behind(machine: &Machine, node: &Node) -> bool {
    node.provider_id.as_ref().is_some_and(|id| id.ends_with(&machine.id))
}

pub(super) fn node_of<'a>(view: View<'a>, machine: &Machine) -> Option<&'a Node> {
    all_nodes(view).find(|node| is_behind(machine, node))
}

pub(super) fn group_of<'a>(view: View<'a>, machine: &Machine) -> Option<&'a Group> {
    view.inventory.groups.iter().find(|group| machine.group.as_ref() == Some(&group.id))
}

pub(super) fn groups_of<'a>(view: View<'a>, pool: &str) -> impl Iterator<Item = &'a Group> {
    view.inventory.groups.iter().filter(move |group| group.owned.as_ref().is_some_and(|it| it.pool == pool))
}

/// A group's zones cannot be changed, so one that reaches beyond the pool's goes whole.
pub(super) fn lies_within(group: &Group, zones: &[String]) -> bool {
    zones_of(group).all(|zone| zones.iter().any(|it| it == zone))
}

fn zones_of(group: &Group) -> impl Iterator<Item = &str> {
    group.owned.iter().flat_map(|it| it.zone.split('+'))
}

pub(super) fn generation_of<'a>(view: View<'a>, machine: &Machine) -> Option<&'a String> {
    Some(&group_of(view, machine)?.owned.as_ref()?.generation)
}

pub(super) fn alive_in(inventory: &Inventory, group: &Group) -> u32 {
    inventory.machines.iter().filter(|it| !it.terminating && it.group.as_ref() == Some(&group.id)).count() as u32
}
