//! One reading of everything, and the inventory that it amounts to.

use crate::spec::OnMetal;
use remuda_model::cloud::{Group, Inventory, Machine, Owned};
use remuda_model::ids::{GroupId, NO_ZONE};
use remuda_model::names;
use remuda_model::phrase::counted;
use remuda_model::supply::{
    MOST_FAILURES, Server, ServerRequest, choose, exhausted, set_aside_from,
};
use remuda_provider::Fault;
use remuda_provider::json::{is_deleting, label, name, namespace, text};
use serde_json::Value;

use super::MetalBackend;
use crate::Tinkerbell;
use crate::claim::{ClaimStage, ServerClaim};
use crate::hardware::{self, NodeIndex, bmc};
use crate::ledger::{GroupLedger, ServerGroup, group_id};
use crate::orders::ClaimObjects;
use crate::progress::ObservedClaim;
use crate::{HARDWARE, JOB, NODE, WORKFLOW};
use remuda_provider::Generations;

pub(super) struct MetalState {
    pub ledger: GroupLedger,
    pub hardware: Vec<Value>,
    pub nodes: Vec<Value>,
    pub workflows: Vec<Value>,
    jobs: Vec<Value>,
    pub servers: Vec<Server>,
    /// The Fleet's own claims, each with its Hardware.
    pub claims: Vec<(ServerClaim, Value)>,
    /// Those that another owner has written over.
    pub lost: Vec<(ServerClaim, Value)>,
}

impl MetalBackend {
    pub(super) fn read(&self) -> Result<MetalState, Fault> {
        let tinkerbell = self.tinkerbell.as_ref();
        let cluster = self.cluster.as_ref();
        let ledger = GroupLedger::read(cluster, &self.fleet)?;
        // Hardware first: a claim moves on only after its objects are written, so none can seem to be missing.
        let hardware = tinkerbell.list(HARDWARE, "")?;
        let workflows = tinkerbell.list(WORKFLOW, "")?;
        let jobs = tinkerbell.list(JOB, "")?;
        let nodes = cluster.list(NODE, "")?;
        let mut own = hardware
            .iter()
            .filter(|hardware| label(hardware, names::FLEET) == Some(&self.fleet));
        own.try_for_each(ServerClaim::check_format)
            .map_err(Fault::Fatal)?;
        let mut servers = hardware::servers(&hardware, &nodes, &self.fleet);
        hardware::add_workflows(&mut servers, &hardware, &workflows);
        let is_own = |claim: &ServerClaim| {
            claim.fleet == self.fleet && claim.cluster_uid == self.cluster_uid
        };
        let lost = hardware
            .iter()
            .filter_map(|hardware| {
                Some((
                    ServerClaim::lost_on(hardware).filter(is_own)?,
                    hardware.clone(),
                ))
            })
            .collect();
        let mut claims = Vec::new();
        for (mut claim, object) in hardware
            .iter()
            .filter_map(|hardware| Some((ServerClaim::on(hardware)?, hardware)))
        {
            if is_own(&claim) {
                let entry = ledger.groups.get(&group_id(&claim.pool, &claim.generation));
                if entry.is_some_and(|group| group.leaving.contains(&claim.id)) {
                    claim.stage = ClaimStage::Releasing;
                }
                claims.push((claim, object.clone()));
            } else if let Some(server) = servers
                .iter_mut()
                .find(|server| server.id == name(object) && server.pool.is_some())
            {
                server.held_by = Some(format!("another cluster's Fleet {}", claim.fleet));
                server.pool = None;
            }
        }
        Ok(MetalState {
            ledger,
            hardware,
            nodes,
            workflows,
            jobs,
            servers,
            claims,
            lost,
        })
    }

    pub(super) fn sight<'a>(
        &self,
        metal: &'a MetalState,
        nodes: &NodeIndex<'a>,
        orders: &ClaimObjects<'a>,
    ) -> ObservedClaim<'a> {
        let find = |all: &'a [Value], like: Option<Value>| {
            like.and_then(|like| {
                all.iter().find(|object| {
                    name(object) == name(&like) && namespace(object) == namespace(&like)
                })
            })
        };
        ObservedClaim {
            claim: orders.claim,
            has_bmc: bmc(orders.hardware).is_some(),
            boots_from_iso: metal
                .entry_of(orders.claim)
                .is_some_and(|group| group.generation.spec.metal().install.iso_url.is_some()),
            workflow: find(&metal.workflows, Some(orders.workflow(None))),
            netboot: find(&metal.jobs, orders.netboot()),
            power_off: find(&metal.jobs, orders.power_off()),
            node: nodes.of(orders.hardware),
            boot_timeout: self.rollout_of(&orders.claim.pool).boot_timeout,
            now: self.cluster.now(),
        }
    }

    pub(super) fn inventory(&self, metal: &MetalState) -> Inventory {
        let nodes = NodeIndex::new(&metal.nodes);
        let mut servers = metal.servers.clone();
        let mut machines = Vec::new();
        let mut groups = Vec::from_iter(metal.ledger.groups.iter().map(|(id, entry)| {
            Group {
                owned: Some(Owned {
                    pins: entry.generation.pins.clone(),
                    stamp: entry
                        .settings
                        .stamp(&Tinkerbell.traits(&entry.generation.spec)),
                    ..owned(&entry.pool, &entry.generation.name)
                }),
                id: id.clone().into(),
                desired: entry.desired,
                min: entry.min,
                max: entry.max,
                launch_error: metal
                    .next_servers(id)
                    .err()
                    .filter(|_| metal.shortfall(id) > 0),
                ..Group::default()
            }
        }));
        for (claim, hardware) in &metal.claims {
            let progress = self
                .sight(metal, &nodes, &ClaimObjects { hardware, claim })
                .progress();
            let server = servers
                .iter_mut()
                .find(|server| server.id == name(hardware));
            // One that failed is no machine any more, even if its BMC never confirms that it is off.
            let has_failed = server
                .as_ref()
                .is_some_and(|server| server.set_aside.is_some())
                && nodes.of(hardware).is_none();
            let is_discarded = has_failed && claim.stage == ClaimStage::Releasing;
            if let Some(server) = server {
                // A plan counts on it, as it is free in a moment. A claim goes by the scene, and waits for that.
                server
                    .held_by
                    .take_if(|_| is_discarded && !progress.needs_hand);
                server.needs_reconcile = !self.is_writer && claim.stage != ClaimStage::Joined;
                server.step = progress.step;
                server.needs_hand = progress.needs_hand;
                server.awaits_node =
                    claim.stage != ClaimStage::Releasing && nodes.of(hardware).is_none();
            }
            if is_discarded {
                continue;
            }
            let group =
                (!claim.generation.is_empty()).then(|| group_id(&claim.pool, &claim.generation));
            if let Some(id) = group
                .clone()
                .filter(|id| groups.iter().all(|group| group.id != *id))
            {
                // The ledger is lost, so the claims stand in for it.
                let mut owned = owned(&claim.pool, &claim.generation);
                let size = metal.alive_in(&id);
                owned.pins.subnets.insert(NO_ZONE.to_owned(), Vec::new());
                groups.push(Group {
                    id: id.into(),
                    owned: Some(owned),
                    desired: size,
                    max: size,
                    ..Group::default()
                });
            }
            let launched = claim.since;
            let terminating = claim.stage == ClaimStage::Releasing;
            machines.push(Machine {
                group: group.map(GroupId::from),
                launched,
                terminating,
                stopped: is_deleting(hardware),
                ..machine(hardware)
            });
        }
        let is_foreign = |object: &&Value| {
            self.named.contains(nodes.machine_id(object)) && ServerClaim::on(object).is_none()
        };
        let has_its_id = |object: &&Value| {
            nodes
                .of(object)
                .is_some_and(|node| !text(&node["spec"]["providerID"]).is_empty())
        };
        machines.extend(
            metal
                .hardware
                .iter()
                .filter(is_foreign)
                .filter(has_its_id)
                .map(machine),
        );
        let mut inventory = Inventory {
            groups,
            machines,
            servers: Some(servers),
        };
        nodes.identify(&metal.hardware, &mut inventory);
        inventory
    }
}

fn owned(pool: &str, generation: &str) -> Owned {
    Owned {
        pool: pool.into(),
        backend: crate::BARE_METAL.into(),
        generation: generation.into(),
        zone: NO_ZONE.into(),
        ..Owned::default()
    }
}

fn machine(hardware: &Value) -> Machine {
    Machine {
        id: name(hardware).into(),
        provider_id: Some(hardware::provider_id(hardware)),
        zone: NO_ZONE.to_owned(),
        ..Machine::default()
    }
}

impl MetalState {
    /// A claim's group, unless that is gone.
    pub(crate) fn entry_of(&self, claim: &ServerClaim) -> Option<&ServerGroup> {
        self.ledger
            .groups
            .get(&group_id(&claim.pool, &claim.generation))
    }

    /// A group's claims, also those that are being released.
    pub(crate) fn claims_in(&self, group: &str) -> impl Iterator<Item = &ServerClaim> {
        self.claims
            .iter()
            .map(|(claim, _)| claim)
            .filter(move |claim| group_id(&claim.pool, &claim.generation) == group)
    }

    pub(super) fn alive_in(&self, group: &str) -> u32 {
        self.claims_in(group)
            .filter(|claim| claim.stage != ClaimStage::Releasing)
            .count() as u32
    }

    /// How many machines a group has yet to launch.
    pub(super) fn shortfall(&self, group: &str) -> u32 {
        self.ledger.groups.get(group).map_or(0, |server_group| {
            server_group.desired.saturating_sub(self.alive_in(group))
        })
    }

    /// The servers that a group may take, best first, or why there are none.
    pub(crate) fn next_servers(&self, group: &str) -> Result<Vec<&Server>, String> {
        let entry = self.ledger.groups.get(group).ok_or("the group is gone.")?;
        let generation = &entry.generation.name;
        let request = ServerRequest {
            generation,
            selector: &entry.generation.spec.metal().servers,
        };
        let failures = self
            .servers
            .iter()
            .filter(|server| server.blames(generation))
            .count();
        if failures >= MOST_FAILURES
            && self
                .claims_in(group)
                .all(|claim| claim.stage != ClaimStage::Joined)
        {
            let count = counted(failures, "server");
            let causes = set_aside_from(&self.servers, request);
            return Err(format!(
                "{count} failed and none has joined, so no more are erased.{causes}"
            ));
        }
        Some(choose(&self.servers, &entry.pool, request))
            .filter(|items| !items.is_empty())
            .ok_or_else(|| exhausted(&self.servers, request))
    }
}
