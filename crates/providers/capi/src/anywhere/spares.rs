//! Whether there are enough free servers for a handover, and whose disks it may erase.

use std::collections::BTreeSet;

use remuda_model::ids::MachineId;
use remuda_model::phrase::counted;
use remuda_model::prerequisite::{Prerequisite, obstacle};
use remuda_model::supply::Server;

use super::desired::{selects, spell};
use super::{Handover, Roll};
use crate::hardware::{seems_free, wrongly_in_reach};
use crate::json::replicas;

const MORE_SERVERS: &str =
    "# add servers, as with `remuda render hardware`; or lower maxSurge, which at 0 needs no spare";

impl Roll {
    /// How many servers it takes for good.
    pub fn growth(&self) -> u32 {
        let wanted = self.desired.count.unwrap_or(self.desired.least);
        if self.is_dropped {
            0
        } else {
            wanted.saturating_sub(self.owner.as_ref().map_or(0, replicas))
        }
    }

    /// How many it takes, and gives back.
    fn surge(&self) -> u32 {
        if self.replaces() {
            self.desired.surge.min(self.machines.len() as u32)
        } else {
            0
        }
    }

    fn takes_servers(&self) -> bool {
        self.replaces() || self.growth() > 0
    }

    fn may_take(&self, server: &Server) -> bool {
        server.held_by.is_none() && self.desired.affinity.admits(&server.labels)
    }
}

/// The groups that lack servers, and the servers that must not be taken and could be.
pub(crate) fn shortages(handover: &Handover, servers: &[Server]) -> Vec<Prerequisite> {
    let (uncounted, stock): (Vec<_>, Vec<_>) = servers
        .iter()
        .partition(|server| handover.uncounted.contains(&server.id));
    let mut found = too_few(&handover.rolls, &stock);
    if found.is_empty() && handover.cluster.is_some() {
        found.extend(
            handover
                .rolls
                .iter()
                .filter_map(|roll| short_selector(roll, &stock)),
        );
    }
    if let Some(server) = uncounted
        .iter()
        .find(|server| handover.rolls.iter().any(|roll| roll.may_take(server)))
    {
        let note = format!(
            " EKS Anywhere counts only Hardware in {}, which {} is not.",
            handover.api.namespace, server.id
        );
        found
            .iter_mut()
            .for_each(|shortage| shortage.message += &note);
    }
    let is_wanted = |server: &&Server| {
        handover
            .rolls
            .iter()
            .all(|roll| !roll.machines.contains(&server.id))
            && handover
                .rolls
                .iter()
                .any(|roll| roll.takes_servers() && roll.desired.affinity.admits(&server.labels))
    };
    found.extend(
        servers
            .iter()
            .filter(is_wanted)
            .filter_map(wrongly_in_reach),
    );
    found
}

/// The controller wants a whole surge for each of a group's selectors, however few machines that has.
fn short_selector(roll: &Roll, servers: &[&Server]) -> Option<Prerequisite> {
    let free = |selector| {
        servers
            .iter()
            .filter(|server| seems_free(&server.labels) && selects(selector, &server.labels))
            .count()
    };
    let selector = roll
        .desired
        .selectors()
        .find(|selector| roll.replaces() && free(selector) < roll.desired.surge as usize)?;
    let wanted = counted(roll.desired.surge as usize, "free server");
    let owner = &roll.owner_name;
    let message = format!(
        "EKS Anywhere wants {wanted} with {} for {owner}, and has {}.",
        spell(selector),
        free(selector)
    );
    Some(obstacle(
        format!("servers for {owner}"),
        message,
        MORE_SERVERS.to_owned(),
    ))
}

/// The control plane rolls first, and then all worker groups at once, so their needs add up.
fn too_few(rolls: &[Roll], servers: &[&Server]) -> Vec<Prerequisite> {
    let mut stock = servers.to_vec();
    let mut rolls = Vec::from_iter(rolls);
    let mut found = Vec::new();
    let free = |roll: &Roll| {
        servers
            .iter()
            .filter(|server| roll.may_take(server))
            .count()
    };
    // A group with little choice picks before one that could take its servers.
    rolls.sort_by_key(|roll| (roll.desired.group.is_some(), free(roll)));
    for roll in rolls {
        let needed = roll.growth() + roll.surge();
        let left = stock.iter().filter(|server| roll.may_take(server)).count();
        if left < needed as usize {
            let shared = if left < free(roll) {
                ", once the groups that share them have theirs"
            } else {
                ""
            };
            let message = format!(
                "{} needs {} that nothing owns, and has {left}{shared}.",
                roll.owner_name,
                counted(needed as usize, "matching server")
            );
            found.push(obstacle(
                format!("servers for {}", roll.owner_name),
                message,
                MORE_SERVERS.to_owned(),
            ));
        }
        let mut kept = if roll.desired.group.is_some() {
            needed
        } else {
            roll.growth()
        };
        stock.retain(|server| {
            let is_taken = kept > 0 && roll.may_take(server);
            kept -= u32::from(is_taken);
            !is_taken
        });
    }
    found
}

/// Cluster API's provider picks among all the free servers that match, and those that the group gives back.
pub(crate) fn erased_by(roll: &Roll, servers: &[Server]) -> Vec<MachineId> {
    let free = servers
        .iter()
        .filter(|server| roll.may_take(server) && roll.takes_servers())
        .map(|server| &server.id);
    let own = roll.machines.iter().filter(|_| roll.replaces());
    BTreeSet::from_iter(free.chain(own).cloned())
        .into_iter()
        .collect()
}
