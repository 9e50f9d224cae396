//! What instances' tags say, and the groups that they add up to. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet};

use remuda_model::api::Labels;
use remuda_model::cloud::{Group, Inventory, Launch, Machine, Owned};
use remuda_provider::Fault;

use super::recent::RecentEc2Writes;
use super::{NAME, Order};
use crate::facts::{self, LaunchPlace};
use crate::instances::{Instance, Life, provider_id};
use crate::session::Session;
use crate::tags;
use crate::template::machine_tags;

pub(crate) fn group_id(pool: &str, generation: &str, zone: &str) -> String {
    format!("{NAME}/{pool}/{generation}/{zone}")
}

/// The group of an instance that this backend launched, unless someone has attached it to a real one.
pub(crate) fn id_of(instance: &Instance) -> Option<String> {
    let tag = |key| tags::value(&instance.tags, key);
    let is_single = tag(tags::BACKEND) == NAME && instance.group().is_none();
    is_single.then(|| group_id(tag(tags::POOL), tag(tags::GENERATION), &instance.zone))
}

pub(crate) fn alive(members: &[Instance]) -> u32 {
    members
        .iter()
        .filter(|instance| instance.life == Life::Live)
        .count() as u32
}

/// The tags that a launch's settings decide, with the marks of their keys.
pub(crate) fn settings_tags(session: &Session, launch: &Launch) -> Labels {
    let mut all = machine_tags(session, launch);
    let marks: BTreeSet<_> = all
        .keys()
        .filter(|key| !key.starts_with("remuda.dev/"))
        .map(|key| facts::mark(key))
        .collect();
    tags::set_list(&mut all, tags::MANAGED, marks);
    all
}

/// A new instance's tags, with its slot left empty. It is an error if AWS would not take so many.
pub(crate) fn instance_tags(
    session: &Session,
    launch: &Launch,
    place: &LaunchPlace,
) -> Result<Labels, Fault> {
    let mut all = settings_tags(session, launch);
    all.extend(facts::claim(&session.owner, launch, place));
    all.extend([
        (tags::STAMP.to_owned(), launch.stamp()),
        (tags::SLOT.to_owned(), String::new()),
    ]);
    facts::check_count(&all, launch, "tags")?;
    Ok(all)
}

/// An instance's stamp, or nothing if it has lost a tag since.
pub(crate) fn stamp(instance: &Instance) -> &str {
    let present: BTreeSet<_> = instance.tags.keys().map(|key| facts::mark(key)).collect();
    if facts::marks(&instance.tags).is_subset(&present) {
        tags::value(&instance.tags, tags::STAMP)
    } else {
        ""
    }
}

/// The groups that have a machine or an order, and their machines.
pub(crate) fn listing(
    members: &BTreeMap<String, Vec<Instance>>,
    orders: &BTreeMap<String, Order>,
    recent: &RecentEc2Writes,
) -> Inventory {
    let mut inventory = Inventory::default();
    for id in BTreeSet::from_iter(members.keys().chain(orders.keys())) {
        let members = members.get(id).map_or(&[][..], Vec::as_slice);
        let order = orders.get(id);
        let present = || {
            members
                .iter()
                .filter(|instance| instance.life != Life::Gone)
        };
        let by_tags = present()
            .next()
            .map(|instance| facts::owned(&instance.tags, stamp(instance)));
        let Some(mut owned) = by_tags.or(order.map(owned_by_order)) else {
            continue;
        };
        let stamps = BTreeSet::from_iter(
            present()
                .filter(|instance| instance.life == Life::Live)
                .map(stamp),
        );
        owned.stamp = match Vec::from_iter(stamps)[..] {
            [] => recent.stamp_of_group(id).map_or(owned.stamp, str::to_owned),
            [only] => only.to_owned(),
            _ => String::new(),
        };
        let desired = alive(members).max(order.map_or(0, |order| order.size));
        let launch_error = order.and_then(|order| order.error.clone());
        let group = Group {
            id: id.clone().into(),
            owned: Some(owned),
            launch_error,
            ..Group::default()
        };
        inventory.groups.push(Group {
            desired,
            max: desired,
            ..group
        });
        inventory.machines.extend(present().map(|instance| Machine {
            id: instance.id.clone().into(),
            provider_id: provider_id(&instance.zone, &instance.id),
            group: Some(id.clone().into()),
            zone: instance.zone.clone(),
            launched: instance.launched,
            terminating: instance.life == Life::Terminating,
            stopped: instance.is_stopped,
            ..Machine::default()
        }));
    }
    inventory
}

fn owned_by_order(Order { launch, zone, .. }: &Order) -> Owned {
    let mut pins = launch.generation.pins.clone();
    pins.subnets.retain(|each, _| zone == each);
    let pool = launch.pool.clone();
    let generation = launch.generation.name.clone();
    Owned {
        pool,
        backend: NAME.to_owned(),
        generation,
        zone: zone.clone(),
        pins,
        stamp: launch.stamp(),
    }
}
