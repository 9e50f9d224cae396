//! Making an existing group a pool's own, with no node replaced.

mod succession;

use std::collections::BTreeSet;

pub use succession::{Predecessor, Succession};

use crate::api::Labels;
use crate::cloud::{Group, Inventory, Machine, Owned};
use crate::fleet::{MachineSpec, Settings};
use crate::generation::{Generation, Pins};
use crate::ids::GroupId;
use crate::ids::{MachineId, PoolName, ZoneSet};
use serde::{Deserialize, Serialize};

/// A group that no Fleet owns, described as the pool that it would be.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Candidate {
    /// What the user calls it, and a pool's `adopts` names.
    pub name: String,
    /// As a listing will show it once it is adopted, but with no owner yet.
    pub group: Group,
    pub machines: Vec<Machine>,
    pub spec: MachineSpec,
    /// The fields of `spec` that could not be read, such as `disk` or `maxPods`.
    pub unknown: Vec<String>,
    pub pins: Pins,
    /// Its `zones` are those that it launches in.
    pub settings: Settings,
    /// Labels that its nodes have and no others do, for `replaces`. Empty if there are none.
    pub node_labels: Labels,
    /// What it sets that a pool cannot say, and why it cannot be adopted as it is, as sentences.
    pub gaps: Vec<String>,
    /// Whether its backend could run it as one of its own.
    pub adoptable: bool,
    /// What adoption changes on it apart from its tags, as phrases.
    pub guards: Vec<String>,
    /// How its image's name and release end, if the provider publishes that image.
    pub build: Option<String>,
    /// The tags by which an autoscaler finds it. A pool of a fixed size removes them.
    pub discovery_tags: Vec<String>,
    /// Those and all else that its tags tell an autoscaler.
    pub autoscaler_tags: Labels,
}

/// A group that a pool is to make its own.
#[derive(Debug, Clone, PartialEq)]
pub struct Adoption {
    pub candidate: Candidate,
    /// The generation that its machines count as.
    pub generation: Generation,
    /// What changes on the group, as phrases.
    pub effects: Vec<String>,
    /// What a plan says of it.
    pub notes: Vec<String>,
}

impl Candidate {
    /// The span that it launches in.
    pub fn span(&self) -> ZoneSet {
        ZoneSet::of(&self.settings.zones)
    }
}

impl Adoption {
    /// What the group's tags will say.
    pub fn owned_by(&self, pool: &PoolName) -> Owned {
        Owned {
            pool: pool.to_owned(),
            backend: self.generation.spec.backend.clone(),
            generation: self.generation.name.clone(),
            zone: self.candidate.span(),
            pins: Pins {
                is_inherited: false,
                ..self.generation.pins.clone()
            },
            stamp: String::new(),
        }
    }

    /// Makes a listing show the group as it will be once it is adopted.
    pub fn foresee(&self, pool: &PoolName, inventory: &mut Inventory) {
        let Candidate {
            group, machines, ..
        } = &self.candidate;
        inventory.groups.retain(|other| other.id != group.id);
        inventory.groups.push(Group {
            owned: Some(self.owned_by(pool)),
            settings: Vec::new(),
            ..group.clone()
        });
        let members: BTreeSet<&MachineId> = machines.iter().map(|machine| &machine.id).collect();
        inventory
            .machines
            .retain(|machine| !members.contains(&machine.id));
        inventory
            .machines
            .extend(machines.iter().map(|machine| Machine {
                group: Some(group.id.clone()),
                ..machine.clone()
            }));
    }
}

/// What adoption changes, as the group had it. It is stored in clusters: rename nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BeforeAdoption {
    pub group: GroupId,
    pub min: u32,
    pub max: u32,
    /// See [`Candidate::guards`].
    pub guards: Vec<String>,
    /// The values of the tags that the pool sets, where the group had them.
    pub tags: Labels,
    pub autoscaler_tags: Labels,
}

impl BeforeAdoption {
    pub fn of(candidate: &Candidate, pool: &Settings) -> BeforeAdoption {
        let mut tags = candidate.settings.tags.clone();
        tags.retain(|key, _| key == "Name" || pool.tags.contains_key(key));
        BeforeAdoption {
            group: candidate.group.id.clone(),
            min: candidate.group.min,
            max: candidate.group.max,
            guards: candidate.guards.clone(),
            tags,
            autoscaler_tags: candidate.autoscaler_tags.clone(),
        }
    }
}
