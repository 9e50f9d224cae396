//! What the user asked for, valid and with every default filled in.

mod confidential;
mod machine;
mod provider_config;
mod rollout;
mod servers;
mod serving;

use std::collections::{BTreeMap, BTreeSet};

use crate::checks::HookStage;
use crate::checks::UrlSource;
use crate::ids::MachineId;
use serde::{Deserialize, Serialize};

pub use confidential::Confidential;
pub use machine::*;
pub use provider_config::*;
pub use rollout::*;
pub use servers::*;
pub use serving::*;

use crate::api::{Labels, Resources, Taint};
use crate::ids::PoolName;

/// The node pools of one cluster.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fleet {
    pub name: String,
    pub sections: Sections,
    /// With this, the pools are Cluster API objects.
    pub cluster_api: Option<ClusterApi>,
    /// Such as `v1.34.2`: what those objects call their pools' minor version.
    pub full_version: Option<String>,
    /// How many pools may replace or remove nodes at once. At least 1.
    pub max_parallel_pools: u32,
    pub pools: Vec<Pool>,
    pub autoscaler: Autoscaler,
    pub operator: Operator,
    /// Who is told how its runs go.
    pub notify: Vec<UrlSource>,
}

/// Each provider's part of a Fleet's `spec`, which says where its machines live, by that part's name.
pub type Sections = BTreeMap<String, ProviderConfig>;

/// The Cluster that a Fleet's Cluster API objects belong to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClusterApi {
    pub cluster: String,
    /// In the management cluster.
    pub namespace: String,
}

/// A set of like nodes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pool {
    pub name: PoolName,
    /// What needs new machines to change.
    pub machine: MachineSpec,
    /// What its provider says of `machine`.
    pub traits: MachineTraits,
    /// What changes in place.
    pub settings: Settings,
    /// The labels of existing nodes to take over from. Never empty.
    pub replaces: Option<Labels>,
    /// An existing group to make the pool's own, if its machines are what the pool describes. Needs `replaces`.
    pub adopts: Option<String>,
    /// In a roll, the machines to take over from.
    pub takes: BTreeSet<MachineId>,
    pub rollout: Rollout,
    /// What pods can use on one node, where the user knows better than the catalogue. Zero means not stated.
    pub capacity: Resources,
    /// The keys of the taints in `settings` that the file lists as `startupTaints`.
    pub start_up_keys: Vec<String>,
    pub paused: bool,
    pub autoscaling: Autoscaling,
    pub upkeep: Upkeep,
    /// What one machine costs in an hour, in the user's currency.
    pub hourly_price: Option<f64>,
    /// It was read from another tool's file, whose groups may be older than remuda's reading of a field.
    pub is_translated: bool,
}

/// The fields of a pool that change without replacing a machine.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub size: Size,
    /// Empty means every zone that the pool has a subnet in.
    pub zones: Vec<String>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub tags: Labels,
    /// Load balancer target groups, as the provider names them.
    pub target_groups: Vec<String>,
    /// The provider's own.
    #[serde(flatten)]
    pub config: ProviderConfig,
}

/// How many nodes a pool has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Size {
    Fixed(u32),
    /// An autoscaler owns the count.
    Range {
        min: u32,
        max: u32,
    },
}

impl Default for Size {
    fn default() -> Size {
        Size::Fixed(0)
    }
}

impl Pool {
    /// Why its gates or hooks could not be kept, if its backend is to drain its nodes.
    pub fn unkept_checks(&self) -> Option<String> {
        let checks = &self.rollout.drain.checks;
        let is_for_nodes = |(stage, _): &(HookStage, _)| *stage != HookStage::End;
        let has_some = !checks.gates.is_empty()
            || checks.pause_after_canary
            || checks.hooks.iter().any(is_for_nodes);
        (has_some && self.rollout.strategy == Strategy::Delegate).then(|| {
            format!(
                "pool {} leaves its drains to its backend, which knows no gate, hook or canary; remove those, or its `strategy`",
                self.name
            )
        })
    }
}
