//! A cloud from what a snapshot says, and back.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use remuda_model::api::{Node, Stage};
use remuda_model::cloud::{Group, Inventory, Machine, Owned};
use remuda_model::fleet::{Fleet, MachineSpec, Size};
use remuda_model::generation::Generation;
use remuda_model::ids::{GenerationName, GroupId, MachineId, NO_ZONE, PoolName, ZoneSet};
use remuda_model::names;
use remuda_model::state::{ClusterState, NodeId};
use remuda_model::supply::Server;
use remuda_planner::pool::level;
use remuda_provider::{Evidence, Registry};
use serde::{Deserialize, Serialize};

use crate::cloud::{Cloud, owned_by, pins_in};

/// Twice the largest Fleet, as in the middle of its rollout.
const MOST_MACHINES: u64 = 200_000;

/// Why a saved cloud cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum CloudError {
    #[error(
        "the simulated cloud in the snapshot is damaged ({0}); save it again, or remove its `simulation` field"
    )]
    Damaged(#[from] serde_json::Error),
    #[error(
        "the snapshot's simulated groups ask for more than {MOST_MACHINES} machines; save it again"
    )]
    TooLarge,
    #[error(
        "the snapshot's simulated machines belong to another cluster: the UID of kube-system differs"
    )]
    WrongCluster,
}

/// The cloud as `--save` stores it. Add fields with defaults, and rename none.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Saved {
    cluster_uid: Option<String>,
    serial: u64,
    groups: Vec<SavedGroup>,
    machines: Vec<Machine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    servers: Option<Vec<Server>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct SavedGroup {
    fleet: Option<String>,
    #[serde(flatten)]
    group: Group,
}

impl Cloud {
    /// A copy of a real backend's listing.
    pub fn copy_of(fleet: &str, inventory: &Inventory) -> Cloud {
        let mut cloud = Cloud::default();
        cloud.fleet = fleet.to_owned();
        cloud.inventory = Arc::new(Inventory {
            groups: inventory.groups.clone(),
            ..Inventory::default()
        });
        // No load balancer checks a copy, so a target that is unhealthy now would stay so.
        inventory.machines.iter().for_each(|machine| {
            cloud.add(Machine {
                targets: Vec::new(),
                ..machine.clone()
            })
        });
        inventory
            .servers
            .iter()
            .for_each(|servers| cloud.stock(servers.clone()));
        cloud
    }

    /// The cloud that a snapshot saved, with a machine for each node that it does not account for.
    /// A node with no providerID of its own gets one. Without a Fleet, the saved cloud is only carried along.
    pub fn of_snapshot(
        providers: &Registry,
        fleet: Option<&Fleet>,
        state: &mut ClusterState,
        saved: Option<&serde_json::Value>,
    ) -> Result<Cloud, CloudError> {
        let saved: Saved = saved
            .map(Saved::deserialize)
            .transpose()?
            .unwrap_or_default();
        if saved
            .cluster_uid
            .as_deref()
            .zip(state.cluster_uid())
            .is_some_and(|(saved, here)| saved != here)
        {
            return Err(CloudError::WrongCluster);
        }
        if saved
            .groups
            .iter()
            .map(|group| u64::from(group.group.desired))
            .sum::<u64>()
            > MOST_MACHINES
        {
            return Err(CloudError::TooLarge);
        }
        let mut cloud = Cloud::default();
        cloud.fleet = fleet.map(|fleet| fleet.name.clone()).unwrap_or_default();
        cloud.serial = saved.serial;
        for SavedGroup {
            fleet: owner,
            mut group,
        } in saved.groups
        {
            if let Some(owner) = owner.filter(|owner| *owner != cloud.fleet) {
                cloud.others.extend(
                    group
                        .owned
                        .take()
                        .map(|owned| (group.id.clone(), (owner, owned))),
                );
            }
            Arc::make_mut(&mut cloud.inventory).groups.push(group);
        }
        let whole_ids = whole_ids(state);
        for mut machine in saved.machines {
            if state.node_of_machine(&machine.id).is_none()
                && let Some(id) = whole_ids.get(machine.id.as_str())
            {
                machine.id = MachineId::from(*id);
            }
            machine.fleet = machine
                .group
                .as_ref()
                .and_then(|id| Some(cloud.others.get(id)?.0.clone()));
            if cloud.machine(&machine.id).is_none() {
                cloud.add(machine);
            }
        }
        if let Some(fleet) = fleet {
            cloud.infer(providers, fleet, state);
        }
        saved
            .servers
            .into_iter()
            .for_each(|servers| cloud.stock(servers));
        cloud.candidates = providers
            .all()
            .flat_map(|provider| provider.candidates_in(state))
            .collect();
        Ok(cloud)
    }

    /// What `--save` stores.
    pub(crate) fn to_saved(&self, state: &ClusterState) -> serde_json::Value {
        let save = |group: &Group| match self.others.get(&group.id) {
            Some((fleet, owned)) => SavedGroup {
                fleet: Some(fleet.clone()),
                group: Group {
                    owned: Some(owned.clone()),
                    ..group.clone()
                },
            },
            None => SavedGroup {
                fleet: group.owned.as_ref().map(|_| self.fleet.clone()),
                group: group.clone(),
            },
        };
        let saved = Saved {
            cluster_uid: state.cluster_uid().map(str::to_owned),
            serial: self.serial,
            groups: self.inventory.groups.iter().map(save).collect(),
            machines: self.inventory.machines.clone(),
            servers: self.inventory.servers.clone(),
        };
        serde_json::to_value(saved).unwrap_or_default()
    }

    fn infer(&mut self, providers: &Registry, fleet: &Fleet, state: &mut ClusterState) {
        let is_nameless = |id: NodeId, node: &Node| {
            node.machine_id()
                .and_then(|machine_id| state.node_of_machine(machine_id))
                .is_none_or(|(node_id, _)| node_id != id)
        };
        let nameless: Vec<NodeId> = state
            .nodes()
            .filter(|(id, node)| is_nameless(*id, node))
            .map(|(id, _)| id)
            .collect();
        for id in nameless {
            state.update_node(id, |node| {
                node.provider_id = Some(format!("simulated:///{}", node.name))
            });
        }

        // By name, so that the result does not depend on the order of the dump.
        let mut nodes: Vec<&Node> = state.nodes().map(|(_, node)| node).collect();
        nodes.sort_by_key(|node| &node.name);
        let mut inferred = BTreeSet::new();
        for node in nodes {
            let is_gone = !node.is_ready()
                && node
                    .marks
                    .as_ref()
                    .is_some_and(|marks| marks.stage == Stage::Removing);
            let Some(id) = node
                .machine_id()
                .filter(|id| !is_gone && self.machine(id).is_none())
            else {
                continue;
            };
            let own = node
                .label(names::POOL)
                .zip(node.label(names::GENERATION))
                .filter(|_| node.label(names::FLEET) == Some(&fleet.name))
                .map(|(pool, generation)| (PoolName::from(pool), GenerationName::from(generation)));
            // A server's zone label, if it has one, is none of its pool's business.
            let is_server = own.as_ref().is_some_and(|(pool, generation)| {
                spec_of(fleet, state, pool, generation)
                    .is_some_and(|spec| providers.traits(spec).takes_servers())
            });
            let zone = if is_server {
                NO_ZONE
            } else {
                node.zone().unwrap_or_default()
            };
            let group = own.as_ref().map(|(pool, generation)| {
                self.own_group(tags_of(
                    providers,
                    fleet,
                    state,
                    pool,
                    generation,
                    &zone.into(),
                ))
            });
            if let Some(found) = group
                .as_deref()
                .and_then(|group| self.group_mut(group).ok())
            {
                found.desired += 1;
                found.max = found.max.max(found.desired);
            }
            inferred.extend(own);
            let launched = node.created.unwrap_or_default();
            self.add(Machine {
                id: id.into(),
                group,
                zone: zone.to_owned(),
                launched,
                ..Machine::default()
            });
        }
        for (pool, generation) in inferred {
            self.infer_range(providers, fleet, state, &pool, &generation);
        }
    }

    /// Gives an autoscaled pool's groups the range that it was last applied with.
    fn infer_range(
        &mut self,
        providers: &Registry,
        fleet: &Fleet,
        state: &ClusterState,
        pool: &PoolName,
        generation: &GenerationName,
    ) {
        let Some(settings) = applied_settings(fleet, state, pool) else {
            return;
        };
        let Size::Range { min, max } = settings.size else {
            return;
        };
        let ids: Vec<GroupId> = settings
            .zones
            .iter()
            .map(|zone| {
                self.own_group(tags_of(
                    providers,
                    fleet,
                    state,
                    pool,
                    generation,
                    &ZoneSet::of([zone]),
                ))
            })
            .collect();
        let [mins, maxes] = [min, max].map(|total| {
            let mut shares: Vec<u32> = ids.iter().map(|id| self.alive_in(id)).collect();
            level(&mut shares, total, |_| 0);
            shares
        });
        for (index, id) in ids.iter().enumerate() {
            if let Ok(group) = self.group_mut(id) {
                (group.min, group.max) = (
                    mins[index].min(group.desired),
                    maxes[index].max(group.desired),
                );
            }
        }
    }
}

/// Machine ids by their last segment, under which format 1 may have saved them.
fn whole_ids(state: &ClusterState) -> HashMap<&str, &str> {
    let ids = state.nodes().filter_map(|(_, node)| node.machine_id());
    ids.filter_map(|id| Some((id.rsplit_once('/')?.1, id)))
        .collect()
}

/// A pool's settings as last applied, or as in the file where the snapshot has no record of that.
fn applied_settings<'a>(
    fleet: &'a Fleet,
    state: &'a ClusterState,
    pool: &PoolName,
) -> Option<&'a remuda_model::fleet::Settings> {
    let settled = state
        .records
        .get(&fleet.name)
        .and_then(|record| record.pools.get(pool)?.settled.as_ref());
    settled.map(|settled| &settled.settings).or_else(|| {
        fleet
            .pools
            .iter()
            .find(|other| other.name == pool)
            .map(|pool| &pool.settings)
    })
}

fn on_record<'a>(
    fleet: &Fleet,
    state: &'a ClusterState,
    pool: &PoolName,
    generation: &GenerationName,
) -> Option<&'a Generation> {
    let entry = state.records.get(&fleet.name)?.pools.get(pool)?;
    entry.generations().find(|other| other.name == generation)
}

/// A generation's spec as on record, or else as in the file.
fn spec_of<'a>(
    fleet: &'a Fleet,
    state: &'a ClusterState,
    pool: &PoolName,
    generation: &GenerationName,
) -> Option<&'a MachineSpec> {
    let written = || {
        fleet
            .pools
            .iter()
            .find(|other| other.name == pool)
            .map(|pool| &pool.machine)
    };
    on_record(fleet, state, pool, generation)
        .map(|generation| &generation.spec)
        .or_else(written)
}

/// The tags that the group behind one of the Fleet's nodes must have.
fn tags_of(
    providers: &Registry,
    fleet: &Fleet,
    state: &ClusterState,
    pool: &PoolName,
    generation: &GenerationName,
    zone: &ZoneSet,
) -> Owned {
    let recorded = on_record(fleet, state, pool, generation);
    let spec = spec_of(fleet, state, pool, generation);
    let mut pins = recorded
        .map(|generation| pins_in(&generation.pins, zone))
        .unwrap_or_default();
    if let (None, Some(spec)) = (recorded, spec) {
        let estimate = providers
            .named(&spec.backend)
            .map(|provider| provider.estimate(spec, &[], &Evidence::default()));
        pins.image = estimate.unwrap_or_default().pins.image;
        pins.subnets.insert(zone.to_string(), Vec::new());
    }
    let traits = spec.map(|spec| providers.traits(spec)).unwrap_or_default();
    let stamp = applied_settings(fleet, state, pool)
        .map(|settings| settings.stamp(&traits))
        .unwrap_or_default();
    Owned {
        pins,
        stamp,
        ..owned_by(
            pool,
            spec.map_or("", |spec| &spec.backend),
            generation,
            zone,
        )
    }
}
