//! How machines come and go: within the limits, and only once empty.

use remuda_core::cloud::{CloudStep, Group, Inventory, Machine};
use remuda_core::fleet::{Pool, Size};
use remuda_core::model::{Node, Pod, Readiness, Stage};
use remuda_core::record::Canary;
use remuda_sim::View;

use super::pods::{has_ended, is_fixture};
use super::{Checker, Rule, all_nodes, all_pods, share, target_of};

/// What the checker knows of one pool's change.
#[derive(Debug, Default)]
pub(super) struct Book {
    /// Its machines when the change began.
    start_count: u32,
    /// Its size, which for an autoscaled pool is the autoscaler's.
    pub size: u32,
    in_service_at_first: u32,
    /// The fewest launches that reach the goal, while only remuda acts.
    pub needed: Option<u32>,
    pub launched: u32,
}

impl Checker {
    /// An autoscaler has asked for more machines in a pool.
    pub fn autoscaled(&mut self, pool: &str, more: u32) {
        let book = self.books.entry(pool.to_owned()).or_default();
        book.size += more;
        book.start_count += more;
    }

    /// The size that a pool should have.
    pub fn size_of(&self, pool: &str) -> u32 {
        self.books[pool].size
    }

    pub(super) fn open_books(&mut self, view: View<'_>, resumes: bool) {
        for pool in self.pools().to_vec() {
            let entry = view.state.records.values().find_map(|record| record.pools.get(&pool.name));
            let under_way = entry.is_some_and(|entry| entry.rollout.is_some());
            let alive = self.machines_of(view, &pool.name).iter().filter(|it| !it.terminating).count() as u32;
            let asked: u32 =
                groups_of(view, &pool.name).map(|it| it.desired.saturating_sub(alive_in(view.inventory, it))).sum();
            let in_service = self.in_service(view, &pool.name);
            let book = self.books.entry(pool.name.clone()).or_default();
            if !under_way {
                book.start_count = alive;
            }
            if !pool.paused {
                book.size = match pool.settings.size {
                    Size::Fixed(size) => size,
                    Size::Range { min, max } if under_way => book.size.clamp(min, max),
                    Size::Range { min, max } => (alive + asked).clamp(min, max),
                };
            }
            book.in_service_at_first = in_service;
            if !resumes {
                (book.needed, book.launched) = (fewest_launches(view, &pool, book.size), 0);
            }
        }
    }

    /// remuda is about to write to the cloud.
    pub fn writes(&mut self, inventory: &Inventory, step: &CloudStep) {
        self.require(!self.blind, Rule::UnknownIsNotEmpty, || "the cloud was changed after a failed read".to_owned());
        let group = |id: &String| inventory.groups.iter().find(|group| group.id == *id);
        match step {
            CloudStep::Grow { from, to, zone, .. } => {
                self.require(to >= from, Rule::AutoscalersCount, || format!("{zone} was set from {from} to {to}"));
            }
            // With another size than `from`, the backend refuses it.
            CloudStep::CancelLaunches { group: id, from, to } => {
                let cuts = group(id).is_some_and(|it| it.desired == *from && alive_in(inventory, it) > *to);
                self.require(!cuts, Rule::DrainedFirst, || format!("{id} was lowered below its machines"));
            }
            CloudStep::DeleteGroup { group: id } => {
                let in_use = group(id).is_some_and(|it| alive_in(inventory, it) > 0);
                self.require(!in_use, Rule::DrainedFirst, || format!("{id} was deleted with machines in it"));
            }
            _ => {}
        }
    }

    pub(super) fn launched(&mut self, view: View<'_>, machine: &Machine) {
        let Some(owned) = group_of(view, machine).and_then(|group| group.owned.as_ref()) else { return };
        let pool = self.pool(&owned.pool).filter(|_| self.may_change(view, &owned.pool)).cloned();
        self.require(pool.is_some(), Rule::OwnMachinesOnly, || format!("pool {} was grown", owned.pool));
        let (Some(pool), Some(book)) = (pool, self.books.get_mut(&owned.pool)) else { return };
        book.launched += 1;
        let most = book.size.max(book.start_count) + limits(&pool, book.size).0;
        let machines = self.machines_of(view, &pool.name);
        let count = machines.len() as u32;
        self.require(count <= most, Rule::SurgeAndFloor, || format!("{} has {count} of {most} machines", pool.name));

        if pool.rollout.canary && self.bad_generations.contains(&owned.generation) {
            let like_it =
                machines.iter().filter(|it| !it.terminating && generation_of(view, it) == Some(&owned.generation));
            self.require(like_it.count() == 1, Rule::BadGenerationStops, || format!("{} is a second", machine.id));
        }
    }

    pub(super) fn starts_draining(&mut self, view: View<'_>, node: &Node) {
        let Some(pool) = self.pool_of(node).and_then(|name| self.pool(&name)).cloned() else { return };
        let (book, left) = (&self.books[&pool.name], self.in_service(view, &pool.name));
        let fewest =
            book.size.min(book.start_count).min(book.in_service_at_first).saturating_sub(limits(&pool, book.size).1);
        // The node that gives the canary its few pods is not being emptied yet.
        let mut rollouts = view.state.records.values().filter_map(|it| it.pools.get(&pool.name)?.rollout.as_ref());
        let is_probing = rollouts.any(|it| matches!(it.canary, Canary::Probing { .. }));
        let holds = left >= fewest || !serves(view, node) || is_probing;
        self.require(holds, Rule::SurgeAndFloor, || format!("draining {} leaves {left} of {fewest}", node.name));
    }

    pub(super) fn terminating(&mut self, view: View<'_>, machine: &Machine) {
        let (id, pool) = (&machine.id, self.pool_of_machine(view, machine));
        let allowed = pool.as_ref().is_some_and(|pool| self.may_change(view, pool));
        self.require(allowed, Rule::OwnMachinesOnly, || format!("{id} was terminated"));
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

        let Some(pool) = pool.and_then(|name| self.pool(&name)).filter(|_| serves(view, node)).cloned() else { return };
        let machines = self.machines_of(view, &pool.name);
        let nodes = machines.iter().filter(|it| !it.terminating).filter_map(|it| node_of(view, it));
        let (ready, size) =
            (nodes.filter(|it| it.readiness == Readiness::Ready).count() as u32, self.books[&pool.name].size);
        let fewest = size.saturating_sub(limits(&pool, size).1);
        self.require(ready >= fewest, Rule::SurgeAndFloor, || format!("without {id}, {ready} of {fewest} are ready"));
    }

    pub(super) fn deleting(&mut self, view: View<'_>, node: &Node) {
        let name = &node.name;
        let runs = view.inventory.machines.iter().any(|machine| is_behind(machine, node));
        self.require(!runs, Rule::DrainedFirst, || format!("{name} was deleted before its machine was gone"));
        self.require(self.may_touch(view, node), Rule::OwnMachinesOnly, || format!("{name} was deleted"));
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

/// The surge, and how many nodes may be missing.
fn limits(pool: &Pool, size: u32) -> (u32, u32) {
    let surge = share(pool.rollout.max_surge, size, f64::ceil);
    (surge, share(pool.rollout.max_unavailable, size, f64::floor).max(u32::from(surge == 0)))
}

/// `None` where a machine of the target is not a Ready node, and so may have to be replaced.
fn fewest_launches(view: View<'_>, pool: &Pool, size: u32) -> Option<u32> {
    let (target, zones) = (target_of(view, &pool.name)?, &pool.settings.zones);
    let groups: Vec<_> =
        groups_of(view, &pool.name).filter(|it| it.owned.as_ref().is_some_and(|it| it.generation == target)).collect();
    let mut have = vec![0; zones.len()];
    for machine in
        view.inventory.machines.iter().filter(|it| groups.iter().any(|group| it.group.as_ref() == Some(&group.id)))
    {
        node_of(view, machine).filter(|node| serves(view, node) && !is_draining(node) && !machine.terminating)?;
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

fn group_of<'a>(view: View<'a>, machine: &Machine) -> Option<&'a Group> {
    view.inventory.groups.iter().find(|group| machine.group.as_ref() == Some(&group.id))
}

pub(super) fn groups_of<'a>(view: View<'a>, pool: &str) -> impl Iterator<Item = &'a Group> {
    view.inventory.groups.iter().filter(move |group| group.owned.as_ref().is_some_and(|it| it.pool == pool))
}

pub(super) fn generation_of<'a>(view: View<'a>, machine: &Machine) -> Option<&'a String> {
    Some(&group_of(view, machine)?.owned.as_ref()?.generation)
}

pub(super) fn alive_in(inventory: &Inventory, group: &Group) -> u32 {
    inventory.machines.iter().filter(|it| !it.terminating && it.group.as_ref() == Some(&group.id)).count() as u32
}
