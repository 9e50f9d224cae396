//! The groups that a generation follows, and what it owes them.

use std::collections::BTreeSet;

use crate::accept::{self, Acceptances};
use crate::api::Labels;
use crate::cloud::{ForeignSetting, Inventory, Launch};
use crate::finding::BlockReason;
use crate::fleet::{MachineSpec, Pool};
use crate::generation::{Generation, Pins};
use crate::prerequisite::{Prerequisite, Remedy};
use crate::record::PoolRecord;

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
    pub group: String,
    /// `None` for a foreign group.
    pub generation: Option<String>,
    /// See [`Group::settings`](crate::cloud::Group::settings).
    pub settings: Vec<ForeignSetting>,
}

impl Succession {
    /// `taken` has the machines that `replaces` names, and `adopted` is the group that the pool is about to adopt.
    pub fn of(pool: &Pool, inventory: &Inventory, taken: &BTreeSet<&str>, adopted: Option<Predecessor>) -> Self {
        let machines = inventory.machines.iter().filter(|it| !it.terminating && taken.contains(it.id.as_str()));
        let foreign: BTreeSet<&String> = machines.filter_map(|machine| machine.group.as_ref()).collect();
        let is_adopted = |id: &String| adopted.as_ref().is_some_and(|it| it.group == *id);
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
        predecessors.sort_by_key(|it| (it.generation.is_none(), it.group.clone()));
        let (selector, accept) = (pool.replaces.clone().unwrap_or_default(), pool.rollout.drain.accept.clone());
        Succession { predecessors, selector, accept, ..Succession::default() }
    }

    /// Gives a new generation the network of the machines before it, where its pool leaves that open.
    /// Returns what a plan says of it.
    pub fn keep_network(&self, pool: &Pool, entry: &PoolRecord, new: &mut Generation) -> Vec<String> {
        let Generation { spec, pins, .. } = new;
        let found = pins.clone();
        if spec.takes_servers() {
            return Vec::new();
        }
        let names_no_groups = |spec: &MachineSpec| spec.security_groups.is_empty() && spec.launch_template.is_none();
        let earlier = entry.current.as_ref();
        let inherited = earlier.filter(|it| it.pins.is_inherited || pool.adopts.is_some());
        // What a generation was given by default is kept only once it has worked: it may be why that one failed.
        if let Some(earlier) = inherited.or(entry.last_sound()).filter(|it| !it.spec.takes_servers()) {
            if names_no_groups(spec) && names_no_groups(&earlier.spec) {
                pins.security_groups.clone_from(&earlier.pins.security_groups);
            }
            if spec.subnets.is_empty() && earlier.spec.subnets.is_empty() && !earlier.pins.subnets.is_empty() {
                pins.subnets.clone_from(&earlier.pins.subnets);
            }
        }
        let first = self.predecessors.iter().find(|it| it.generation.is_none());
        let theirs = first.into_iter().flat_map(|it| &it.settings).filter(|it| it.field == "securityGroups");
        let theirs = Vec::from_iter(theirs.map(|setting| setting.value.clone()));
        // A template may also call a group by its name, which one in a VPC cannot.
        let are_ids = !theirs.is_empty() && theirs.iter().all(|id| id.starts_with("sg-"));
        if earlier.is_none() && names_no_groups(spec) && are_ids {
            pins.security_groups = theirs;
        }
        let groups = |pins: &Pins| BTreeSet::from_iter(pins.security_groups.clone());
        let subnets = |pins: &Pins| BTreeSet::from_iter(pins.subnets.values().flatten().cloned());
        let kept = [("securityGroups", groups(&found), groups(pins)), ("subnets", subnets(&found), subnets(pins))];
        let notes = kept.into_iter().filter(|(_, usual, kept)| usual != kept).map(|(field, _, kept)| {
            let kept = Vec::from_iter(kept).join(", ");
            format!("The pool names no `{field}`, so new machines keep those of the old ones: {kept}.")
        });
        let notes = Vec::from_iter(notes);
        pins.is_inherited = !notes.is_empty();
        notes
    }
}

impl Launch {
    /// What stops this launch from following a group, unless the user has accepted it. `names` are those that the
    /// user may know the group by, the usual one first.
    pub fn loss(&self, names: &[impl AsRef<str>], message: String) -> Prerequisite {
        let name = names.first().map_or("", AsRef::as_ref);
        let is_accepted = self.succession.accept.cover(BlockReason::SettingsLost, || names);
        Prerequisite {
            remedy: if is_accepted { Remedy::Accepted } else { Remedy::Loses },
            pool: Some(self.pool.clone()),
            subject: format!("group {name}"),
            message,
            fix: (!is_accepted)
                .then(|| accept::fix(BlockReason::SettingsLost, name, "the new machines go without them")),
        }
    }

    /// Whether the pool's own fields have a setting of another group.
    pub fn keeps(&self, ForeignSetting { field, value }: &ForeignSetting) -> bool {
        let (spec, settings) = (&self.generation.spec, &self.settings);
        match field.as_str() {
            "targetGroups" => settings.target_groups.contains(value),
            "securityGroups" => self.generation.pins.security_groups.contains(value),
            "keyPair" => spec.key_pair.as_ref() == Some(value),
            "instanceProfile" => {
                spec.instance_profile.as_ref().is_some_and(|own| own.rsplit('/').next() == value.rsplit('/').next())
            }
            "spot" => spec.spot.is_some(),
            "volumes" => spec.volumes.iter().any(|volume| value.contains(&volume.device)),
            other => other.strip_prefix("tags.").is_some_and(|key| settings.tags.get(key) == Some(value)),
        }
    }
}

impl ForeignSetting {
    /// Whether a field of a pool can say it.
    pub fn has_field(&self) -> bool {
        let fields = ["targetGroups", "securityGroups", "keyPair", "instanceProfile", "spot", "volumes"];
        fields.contains(&self.field.as_str()) || self.field.starts_with("tags.")
    }
}
