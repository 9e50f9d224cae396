//! One whole reading of groups and machines.

use remuda_engine::Fault;
use remuda_model::cloud::{Group, Inventory, Machine, Owned};
use remuda_model::generation::Pins;
use remuda_model::ids::{NO_ZONE, ZoneSet};
use remuda_model::names;
use remuda_tinkerbell::BARE_METAL;
use serde_json::Value;

use super::{CapiBackend, deployments, id_of, is_pool};
use crate::cluster::{is_machine_of, members};
use crate::json::{
    annotation, created, follow, is_deleting, items, label, machine_id, replicas, text, time,
};
use crate::kinds::{MACHINE, MACHINE_DEPLOYMENT, MACHINE_POOL, RefRole};
use crate::{failure, keys};

/// The zone in a providerID like `aws:///eu-west-1a/i-0123`.
fn zone_in(provider_id: &Value) -> &str {
    text(provider_id)
        .strip_prefix("aws:///")
        .and_then(|rest| rest.split_once('/'))
        .map_or(NO_ZONE, |(zone, _)| zone)
}

impl CapiBackend {
    /// The Fleet's groups and those of the named machines, and their objects.
    pub(super) fn read(&mut self) -> Result<(Inventory, Vec<Value>), Fault> {
        let objects = self.objects.as_ref();
        // Owners first: a Machine that is missing from an older owner only looks as if it had yet to be launched.
        let mut owners = members(objects, &self.api, MACHINE_DEPLOYMENT)?;
        owners.extend(members(objects, &self.api, MACHINE_POOL)?);
        let all_machines = members(objects, &self.api, MACHINE)?;
        let mut inventory = Inventory::default();
        let mut listed = Vec::new();
        for owner in owners {
            let own = Vec::from_iter(
                all_machines
                    .iter()
                    .filter(|object| is_machine_of(&owner, object)),
            );
            let ids = own
                .iter()
                .map(|object| &object["spec"]["providerID"])
                .chain(items(&owner["spec"]["providerIDList"]));
            let is_ours = self.owns(&owner)?;
            if !is_ours && !ids.filter_map(machine_id).any(|id| self.named.contains(id)) {
                continue;
            }
            let size = |key| annotation(&owner, key).and_then(|text| text.parse().ok());
            let mut group = Group {
                id: id_of(&owner),
                owned: is_ours.then(|| self.owned(&owner)),
                desired: replicas(&owner),
                min: size(keys::MIN_SIZE).unwrap_or(0),
                max: size(keys::MAX_SIZE).unwrap_or(replicas(&owner)),
                ..Group::default()
            };
            let machines = if is_pool(&owner) {
                self.read_pool(&owner, &mut group)?
            } else {
                group.launch_error = failure::of_launch(self.objects.as_ref(), &owner, &own);
                read_deployment(&owner, &own)
            };
            let placed = machines.into_iter().map(|machine| Machine {
                group: Some(group.id.clone()),
                terminating: machine.terminating || is_deleting(&owner),
                fleet: label(&owner, names::FLEET).map(str::to_owned),
                ..machine
            });
            inventory.machines.extend(placed);
            if !is_deleting(&owner) {
                inventory.groups.push(group);
                listed.push(owner);
            }
        }
        Ok((inventory, listed))
    }

    fn owned(&self, owner: &Value) -> Owned {
        let noted = |key| annotation(owner, key).unwrap_or_default().to_owned();
        let labelled = |key| label(owner, key).unwrap_or_default().to_owned();
        let zone = match noted(keys::ZONE) {
            _ if noted(keys::BACKEND) == BARE_METAL => NO_ZONE.into(),
            span if span.is_empty() => ZoneSet::of(self.zones.keys()),
            span => span.into(),
        };
        let subnets = zone
            .zones()
            .map(|zone| (zone.to_owned(), Vec::new()))
            .collect();
        Owned {
            pool: labelled(names::POOL).into(),
            backend: noted(keys::BACKEND),
            generation: labelled(names::GENERATION).into(),
            pins: Pins {
                image: noted(keys::IMAGE),
                subnets,
                ..Pins::default()
            },
            zone,
            stamp: noted(keys::STAMP),
        }
    }

    fn read_pool(&mut self, owner: &Value, group: &mut Group) -> Result<Vec<Machine>, Fault> {
        let infrastructure = follow(
            self.objects.as_ref(),
            owner,
            RefRole::Infrastructure.of(owner),
        )?
        .unwrap_or_default();
        group
            .health
            .extend(failure::of(&infrastructure).or_else(|| failure::of(owner)));
        group.launch_error = group.health.first().cloned();
        let ids = items(&owner["spec"]["providerIDList"]);
        let seems_unmade = infrastructure["status"]["ready"] != true && ids.is_empty();
        let real =
            self.followed_group(owner, &infrastructure, !seems_unmade && !is_deleting(owner))?;
        if seems_unmade && real.is_none() {
            group.busy = group.health.is_empty().then(|| "being created".to_owned());
            return Ok(Vec::new());
        }
        if let Some(real) = real.filter(|_| !is_deleting(owner)) {
            group.desired = real.desired;
            return Ok(real.machines);
        }
        let since = annotation(owner, keys::GROWN)
            .and_then(time)
            .unwrap_or(created(owner));
        let since = if self.is_running && group.owned.is_some() {
            self.objects.now()
        } else {
            since
        };
        let mut machine = |provider_id: &Value| {
            let id = machine_id(provider_id)?.to_owned();
            let launched = *self.first_seen.entry(id.clone()).or_insert(since);
            let zone = zone_in(provider_id).to_owned();
            let provider_id = provider_id.as_str().map(str::to_owned);
            Some(Machine {
                id: id.into(),
                provider_id,
                zone,
                launched,
                ..Machine::default()
            })
        };
        Ok(ids.iter().filter_map(&mut machine).collect())
    }
}

/// A Machine counts as launched once it has a providerID.
fn read_deployment(owner: &Value, machines: &[&Value]) -> Vec<Machine> {
    let are_marks_due = deployments::are_marks_due(owner, machines);
    let machine = |object: &&Value| {
        let provider_id = &object["spec"]["providerID"];
        Some(Machine {
            id: machine_id(provider_id)?.into(),
            provider_id: provider_id.as_str().map(str::to_owned),
            zone: zone_in(provider_id).to_owned(),
            launched: created(object),
            terminating: is_deleting(object) || are_marks_due && deployments::is_marked(object),
            ..Machine::default()
        })
    };
    machines.iter().filter_map(machine).collect()
}
