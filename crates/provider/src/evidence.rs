//! What a cluster's own objects show of its machines, for a rehearsal with no provider to ask.

use std::collections::{BTreeMap, BTreeSet};

use remuda_model::api::Resources;
use remuda_model::fleet::Fleet;
use remuda_model::generation::Generation;
use remuda_model::names;
use remuda_model::state::ClusterState;

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub fleet: Fleet,
    /// The Fleet's generations on record.
    pub generations: Vec<Generation>,
    /// The zones that the cluster has nodes in.
    pub zones: BTreeSet<String>,
    /// What a node of each instance type offers.
    pub allocatable: BTreeMap<String, Resources>,
    pub windows_builds: BTreeSet<String>,
}

impl Evidence {
    pub fn of(fleet: &Fleet, state: &ClusterState) -> Evidence {
        let mut evidence = Evidence {
            fleet: fleet.clone(),
            ..Evidence::default()
        };
        for (_, node) in state.nodes() {
            evidence.zones.extend(node.zone().map(str::to_owned));
            evidence
                .windows_builds
                .extend(node.label(names::WINDOWS_BUILD).map(str::to_owned));
            if let Some(instance_type) = node.label(names::INSTANCE_TYPE) {
                evidence
                    .allocatable
                    .entry(instance_type.to_owned())
                    .or_insert_with(|| node.allocatable.clone());
            }
        }
        let entries = state
            .records
            .get(&fleet.name)
            .into_iter()
            .flat_map(|record| record.pools.values());
        evidence.generations = entries
            .flat_map(|entry| [&entry.current, &entry.previous])
            .flatten()
            .cloned()
            .collect();
        evidence
    }
}
