//! Creates and deletes NodeClaims.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_model::api::Node;
use remuda_model::cloud::Machine;
use remuda_model::generation::digest;
use remuda_model::ids::MachineId;
use remuda_model::names;
use remuda_model::roll::{BorrowedGroup, ForeignGroup};
use remuda_model::time::Time;
use remuda_provider::json::{self, annotation, created, is_deleting, machine_id, name, text};
use remuda_provider::{Fault, Fence, GroupNow, Objects, Owner};
use serde_json::{Value, json};

use crate::claim::Like;
use crate::find::{self, condition};
use crate::{NODE_CLAIM, NODE_POOL, POOL_LABEL, WAY};

/// Karpenter deletes a claim that it finds no capacity for. Another is made after this long.
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// All groups are read from one listing.
const LISTING_LIFE: Duration = Duration::from_millis(200);

pub struct Karpenter {
    objects: Box<dyn Objects>,
    listing: Option<(Time, Vec<Value>)>,
    /// By the start of their names: how many successors this process has asked for, and when it last made one.
    wanted: BTreeMap<String, (u32, Time)>,
}

/// A group's NodeClaims.
struct Claims {
    old: Vec<Value>,
    new: Vec<Value>,
}

fn like_of(group: &BorrowedGroup) -> Like {
    serde_json::from_value(group.details.clone()).unwrap_or_default()
}

/// How its successors' names start. A write that is sent twice so makes one claim.
fn prefix(group: &BorrowedGroup) -> String {
    let pool = String::from_iter(like_of(group).node_pool.chars().take(40));
    format!(
        "{}-{}-",
        pool.trim_end_matches(['-', '.']),
        digest(json!(group.chosen).to_string().as_bytes(), 6)
    )
}

fn id_of(claim: &Value) -> Option<&str> {
    machine_id(&claim["status"]["providerID"])
}

fn live(claims: &[Value]) -> impl Iterator<Item = &Value> {
    claims.iter().filter(|claim| !is_deleting(claim))
}

impl Karpenter {
    pub fn new(objects: Box<dyn Objects>) -> Karpenter {
        Karpenter {
            objects,
            listing: None,
            wanted: BTreeMap::new(),
        }
    }

    fn claims(&mut self, group: &BorrowedGroup) -> Result<Claims, Fault> {
        let now = self.objects.now();
        let (at, all) = match self
            .listing
            .take()
            .filter(|(at, _)| *at + LISTING_LIFE > now)
        {
            Some(listing) => listing,
            None => {
                let all = self.objects.list(NODE_CLAIM, "")?;
                (self.objects.now(), all)
            }
        };
        let prefix = prefix(group);
        let old = all
            .iter()
            .filter(|claim| id_of(claim).is_some_and(|id| group.had(id)))
            .cloned()
            .collect();
        let new = all
            .iter()
            .filter(|claim| name(claim).starts_with(&prefix))
            .cloned()
            .collect();
        self.listing = Some((at, all));
        Ok(Claims { old, new })
    }

    /// The same, as they are just before a write.
    fn claims_to_change(&mut self, group: &BorrowedGroup) -> Result<Claims, Fault> {
        self.listing = None;
        let claims = self.claims(group);
        self.listing = None;
        claims
    }

    fn desired(&self, group: &BorrowedGroup, claims: &Claims) -> u32 {
        let wanted = self
            .wanted
            .get(&prefix(group))
            .map_or(0, |(count, _)| *count);
        live(&claims.old).count() as u32 + wanted.max(live(&claims.new).count() as u32)
    }

    /// Makes the claims that are lacking for so many successors.
    fn fill(&mut self, group: &BorrowedGroup, claims: &Claims, count: u32) -> Result<(), Fault> {
        let (like, prefix) = (like_of(group), prefix(group));
        let gone = || Fault::Fatal(format!("{} is gone", group.title));
        let pool = self
            .objects
            .get(NODE_POOL, "", &like.node_pool)?
            .ok_or_else(gone)?;
        let names = (0..).map(|number| format!("{prefix}{number}"));
        let free = names.filter(|wanted| claims.new.iter().all(|claim| name(claim) != wanted));
        for name in free.take((count as usize).saturating_sub(live(&claims.new).count())) {
            self.objects.apply(&like.claim(&pool, &name))?;
        }
        self.wanted.insert(prefix, (count, self.objects.now()));
        Ok(())
    }
}

impl Owner for Karpenter {
    fn way(&self) -> &'static str {
        WAY
    }

    fn find(&mut self, nodes: &[&Node]) -> Result<Vec<ForeignGroup>, Fault> {
        if nodes.iter().all(|node| node.label(POOL_LABEL).is_none()) {
            return Ok(Vec::new());
        }
        Ok(find::groups(
            nodes,
            &self.objects.list(NODE_CLAIM, "")?,
            &self.objects.list(NODE_POOL, "")?,
        ))
    }

    fn read(&mut self, group: &BorrowedGroup) -> Result<GroupNow, Fault> {
        let claims = self.claims(group)?;
        let machine = |claim: &Value| {
            Some(Machine {
                id: id_of(claim)?.into(),
                provider_id: Some(text(&claim["status"]["providerID"]).to_owned()),
                zone: group.span.to_string(),
                launched: created(claim),
                terminating: is_deleting(claim),
                ..Machine::default()
            })
        };
        let desired = self.desired(group, &claims);
        let unlaunched = live(&claims.new).filter(|claim| id_of(claim).is_none());
        let said = unlaunched
            .filter_map(|claim| condition(claim, "Launched")["message"].as_str())
            .next();
        let is_deleted = desired as usize > live(&claims.old).chain(live(&claims.new)).count();
        Ok(GroupNow {
            desired,
            machines: claims
                .old
                .iter()
                .chain(&claims.new)
                .filter_map(machine)
                .collect(),
            launch_error: said
                .map(remuda_objects::redact::message)
                .or(is_deleted.then(|| {
                    "Karpenter has deleted its NodeClaim, as it does when it finds no capacity."
                        .to_owned()
                })),
        })
    }

    fn resize(&mut self, group: &BorrowedGroup, from: u32, to: u32) -> Result<(), Fault> {
        let claims = self.claims_to_change(group)?;
        let changed = || Fault::Conflict(format!("the NodeClaims of {} have changed", group.title));
        if self.desired(group, &claims) != from {
            return Err(changed());
        }
        let count = to.saturating_sub(live(&claims.old).count() as u32);
        if to >= from {
            return self.fill(group, &claims, count);
        }
        let excess = live(&claims.new).count().saturating_sub(count as usize);
        let unlaunched = Vec::from_iter(
            live(&claims.new)
                .filter(|claim| id_of(claim).is_none())
                .take(excess),
        );
        self.wanted.remove(&prefix(group));
        if unlaunched.len() < excess {
            return Err(changed());
        }
        unlaunched
            .into_iter()
            .try_for_each(|claim| self.objects.delete(claim))
    }

    fn remove(&mut self, group: &BorrowedGroup, machine: &MachineId) -> Result<(), Fault> {
        let claims = self.claims_to_change(group)?;
        if !group.had(machine) {
            self.wanted.remove(&prefix(group));
        }
        let mut own = live(&claims.old)
            .chain(live(&claims.new))
            .filter(|claim| id_of(claim) == Some(machine));
        own.try_for_each(|claim| json::remove(self.objects.as_ref(), claim))
    }

    fn carry_on(&mut self, group: &BorrowedGroup) -> Result<(), Fault> {
        let now = self.objects.now();
        let Some((count, _)) = self
            .wanted
            .get(&prefix(group))
            .copied()
            .filter(|(_, at)| *at + RETRY_AFTER <= now)
        else {
            return Ok(());
        };
        if live(&self.claims(group)?.new).count() >= count as usize {
            return Ok(());
        }
        let claims = self.claims_to_change(group)?;
        self.fill(group, &claims, count)
    }

    fn restore(&mut self, group: &BorrowedGroup) -> Result<Vec<String>, Fault> {
        let lifted =
            json!({"metadata": {"annotations": {names::HELD: null, names::DO_NOT_DISRUPT: null}}});
        for claim in live(&self.claims_to_change(group)?.new) {
            json::edit(self.objects.as_ref(), claim, |claim| {
                annotation(claim, names::HELD).map(|_| lifted.clone())
            })?;
        }
        Ok(Vec::new())
    }

    fn guard(&mut self, fence: Fence) {
        self.objects.guard(fence);
    }
}
