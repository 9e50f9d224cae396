//! Whether there are enough free servers for a handover, and whose disks it may erase.

use std::collections::BTreeSet;

use remuda_model::phrase::counted;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::supply::Server;

use super::wish::{selects, spell};
use super::{Handover, Roll};
use crate::cluster::obstacle;
use crate::hardware::{seems_free, wrongly_in_reach};
use crate::json::replicas;

const MORE_SERVERS: &str =
    "# add servers, as with `remuda render hardware`; or lower maxSurge, which at 0 needs no spare";

impl Roll {
    /// How many servers it takes for good.
    pub fn growth(&self) -> u32 {
        let wanted = self.wish.count.unwrap_or(self.wish.least);
        if self.is_dropped { 0 } else { wanted.saturating_sub(self.owner.as_ref().map_or(0, replicas)) }
    }

    /// How many it takes, and gives back.
    fn surge(&self) -> u32 {
        if self.replaces() { self.wish.surge.min(self.machines.len() as u32) } else { 0 }
    }

    fn takes_servers(&self) -> bool {
        self.replaces() || self.growth() > 0
    }

    fn may_take(&self, server: &Server) -> bool {
        server.held_by.is_none() && self.wish.affinity.admits(&server.labels)
    }
}

/// The groups that lack servers, and the servers that must not be taken and could be.
pub fn shortages(handover: &Handover, servers: &[Server]) -> Vec<Prerequisite> {
    let (uncounted, stock): (Vec<_>, Vec<_>) = servers.iter().partition(|it| handover.uncounted.contains(&it.id));
    let mut found = too_few(&handover.rolls, &stock);
    if found.is_empty() && handover.cluster.is_some() {
        found.extend(handover.rolls.iter().filter_map(|it| short_selector(it, &stock)));
    }
    if let Some(server) = uncounted.iter().find(|server| handover.rolls.iter().any(|it| it.may_take(server))) {
        let note =
            format!(" EKS Anywhere counts only Hardware in {}, which {} is not.", handover.api.namespace, server.id);
        found.iter_mut().for_each(|it| it.message += &note);
    }
    let is_wanted = |server: &&Server| {
        handover.rolls.iter().all(|it| !it.machines.contains(&server.id))
            && handover.rolls.iter().any(|it| it.takes_servers() && it.wish.affinity.admits(&server.labels))
    };
    found.extend(servers.iter().filter(is_wanted).filter_map(wrongly_in_reach));
    found
}

/// The controller wants a whole surge for each of a group's selectors, however few machines that has.
fn short_selector(roll: &Roll, servers: &[&Server]) -> Option<Prerequisite> {
    let free = |selector| servers.iter().filter(|it| seems_free(&it.labels) && selects(selector, &it.labels)).count();
    let selector = roll.wish.selectors().find(|it| roll.replaces() && free(it) < roll.wish.surge as usize)?;
    let (wanted, owner) = (counted(roll.wish.surge as usize, "free server"), &roll.owner_name);
    let message =
        format!("EKS Anywhere wants {wanted} with {} for {owner}, and has {}.", spell(selector), free(selector));
    Some(obstacle(format!("servers for {owner}"), message, MORE_SERVERS.to_owned()))
}

/// The control plane rolls first, and then all worker groups at once, so their needs add up.
fn too_few(rolls: &[Roll], servers: &[&Server]) -> Vec<Prerequisite> {
    let (mut stock, mut rolls, mut found) = (servers.to_vec(), Vec::from_iter(rolls), Vec::new());
    let free = |roll: &Roll| servers.iter().filter(|it| roll.may_take(it)).count();
    // A group with little choice picks before one that could take its servers.
    rolls.sort_by_key(|roll| (roll.wish.group.is_some(), free(roll)));
    for roll in rolls {
        let (needed, left) = (roll.growth() + roll.surge(), stock.iter().filter(|it| roll.may_take(it)).count());
        if left < needed as usize {
            let shared = if left < free(roll) { ", once the groups that share them have theirs" } else { "" };
            let message = format!(
                "{} needs {} that nothing owns, and has {left}{shared}.",
                roll.owner_name,
                counted(needed as usize, "matching server")
            );
            found.push(obstacle(format!("servers for {}", roll.owner_name), message, MORE_SERVERS.to_owned()));
        }
        let mut kept = if roll.wish.group.is_some() { needed } else { roll.growth() };
        stock.retain(|server| {
            let is_taken = kept > 0 && roll.may_take(server);
            kept -= u32::from(is_taken);
            !is_taken
        });
    }
    found
}

/// Cluster API's provider picks among all the free servers that match, and those that the group gives back.
pub fn erased_by(roll: &Roll, servers: &[Server]) -> Vec<String> {
    let free = servers.iter().filter(|it| roll.may_take(it) && roll.takes_servers()).map(|it| &it.id);
    let own = roll.machines.iter().filter(|_| roll.replaces());
    BTreeSet::from_iter(free.chain(own).cloned()).into_iter().collect()
}
