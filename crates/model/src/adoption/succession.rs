//! The groups that a generation follows, and what it owes them.

use std::collections::BTreeSet;

use crate::accept::{self, Acceptances};
use crate::api::Labels;
use crate::cloud::{ForeignSetting, Inventory, Launch};
use crate::finding::BlockReason;
use crate::fleet::{MachineSpec, Pool};
use crate::ids::{GenerationName, GroupId};
use crate::prerequisite::{Prerequisite, Remedy};

/// Where a generation's groups get the settings that no field of a pool holds.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Succession {
    /// The pool's own groups, and then those that it takes over.
    pub predecessors: Vec<Predecessor>,
    /// The pool has had an earlier generation, of which a backend may have kept something.
    pub has_history: bool,
    /// The spec of the generation before the target. What that stated, the file has since changed or given up.
    pub earlier: Option<MachineSpec>,
    /// The backend's own update brings the groups to the generation, so none is given up.
    pub keeps_groups: bool,
    /// The pool's `replaces`: labels that only the old nodes are meant to have.
    pub selector: Labels,
    pub accept: Acceptances,
}

/// A group that the pool's nodes are in, or were.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Predecessor {
    pub group: GroupId,
    /// `None` for a foreign group.
    pub generation: Option<GenerationName>,
    /// See [`Group::settings`](crate::cloud::Group::settings).
    pub settings: Vec<ForeignSetting>,
}

impl Succession {
    /// `taken` has the machines that `replaces` names, and `adopted` is the group that the pool is about to adopt.
    pub fn of(
        pool: &Pool,
        inventory: &Inventory,
        taken: &BTreeSet<&str>,
        adopted: Option<Predecessor>,
    ) -> Self {
        let machines = inventory
            .machines
            .iter()
            .filter(|machine| !machine.terminating && taken.contains(machine.id.as_str()));
        let foreign: BTreeSet<&GroupId> = machines
            .filter_map(|machine| machine.group.as_ref())
            .collect();
        let is_adopted = |id: &GroupId| {
            adopted
                .as_ref()
                .is_some_and(|predecessor| predecessor.group == *id)
        };
        let groups = inventory.groups.iter().filter(|group| match &group.owned {
            Some(owned) => owned.pool == pool.name,
            None => foreign.contains(&group.id) && !is_adopted(&group.id),
        });
        let mut predecessors = Vec::from_iter(groups.map(|group| Predecessor {
            group: group.id.clone(),
            generation: group.owned.as_ref().map(|owned| owned.generation.clone()),
            settings: group.settings.clone(),
        }));
        predecessors.extend(adopted);
        predecessors.sort_by_key(|predecessor| {
            (predecessor.generation.is_none(), predecessor.group.clone())
        });
        let selector = pool.replaces.clone().unwrap_or_default();
        let accept = pool.rollout.drain.accept.clone();
        Succession {
            predecessors,
            selector,
            accept,
            ..Succession::default()
        }
    }
}

impl Launch {
    /// What stops this launch from following a group, unless the user has accepted it. `names` are those that the
    /// user may know the group by, the usual one first.
    pub fn loss(&self, names: &[impl AsRef<str>], message: String) -> Prerequisite {
        let name = names.first().map_or("", AsRef::as_ref);
        let is_accepted = self
            .succession
            .accept
            .cover(BlockReason::SettingsLost, || names);
        Prerequisite {
            remedy: if is_accepted {
                Remedy::Accepted
            } else {
                Remedy::Loses
            },
            pool: Some(self.pool.clone()),
            subject: format!("group {name}"),
            message,
            fix: (!is_accepted).then(|| {
                accept::fix(
                    BlockReason::SettingsLost,
                    name,
                    "the new machines go without them",
                )
            }),
        }
    }
}
