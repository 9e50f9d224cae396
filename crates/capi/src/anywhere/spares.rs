//! Whether there are enough free servers for a handover, and whose disks it may erase.

use std::collections::BTreeSet;

use remuda_core::explain::counted;
use remuda_core::prerequisite::Prerequisite;
use remuda_core::supply::Server;

use super::Roll;
use crate::cluster::obstacle;
use crate::json::replicas;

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

    fn may_take(&self, server: &Server) -> bool {
        server.held_by.is_none() && self.wish.affinity.admits(&server.labels)
    }
}

/// The groups that lack servers. The control plane rolls first, and then all worker groups at once, so theirs add up.
pub fn shortages(rolls: &[Roll], servers: &[Server]) -> Vec<Prerequisite> {
    let (mut stock, mut rolls, mut found) = (Vec::from_iter(servers), Vec::from_iter(rolls), Vec::new());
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
            let fix = "# add servers, as with `remuda render hardware`; or lower maxSurge, which at 0 needs no spare";
            found.push(obstacle(format!("servers for {}", roll.owner_name), message, fix.to_owned()));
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
    let free = servers.iter().filter(|it| roll.may_take(it) && (roll.replaces() || roll.growth() > 0)).map(|it| &it.id);
    let own = roll.machines.iter().filter(|_| roll.replaces());
    BTreeSet::from_iter(free.chain(own).cloned()).into_iter().collect()
}
