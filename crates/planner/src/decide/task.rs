//! What a run is for.

use remuda_model::api::Actor;
use remuda_model::finding::Blocker;
use remuda_model::fleet::DrainPolicy;
use remuda_model::roll::ROLL;

use super::{DrainRequest, InPlaceRequest};
use crate::intent::Intent;

#[derive(Debug, Clone, PartialEq)]
pub enum Task {
    Apply(Intent),
    Drain(DrainRequest),
    InPlace(InPlaceRequest),
}

impl Task {
    /// The name that the run marks nodes with.
    pub fn actor(&self) -> Actor {
        self.fleet()
            .map_or(Actor::Drain, |fleet| Actor::Fleet(fleet.into()))
    }

    /// The name of the record that it follows.
    pub fn fleet(&self) -> Option<&str> {
        match self {
            Task::Apply(intent) => Some(&intent.fleet),
            Task::Drain(_) => None,
            Task::InPlace(_) => Some(ROLL),
        }
    }

    pub fn policies(&self) -> Vec<&DrainPolicy> {
        match self {
            Task::Apply(intent) => intent
                .goals
                .iter()
                .map(|goal| &goal.pool.rollout.drain)
                .collect(),
            Task::Drain(DrainRequest { policy, .. })
            | Task::InPlace(InPlaceRequest { policy, .. }) => vec![policy],
        }
    }

    pub fn policies_mut(&mut self) -> Vec<&mut DrainPolicy> {
        match self {
            Task::Apply(intent) => intent
                .goals
                .iter_mut()
                .map(|goal| &mut goal.pool.rollout.drain)
                .collect(),
            Task::Drain(DrainRequest { policy, .. })
            | Task::InPlace(InPlaceRequest { policy, .. }) => vec![policy],
        }
    }

    /// The blockers of the nodes that it passes over.
    pub fn skipped(&self) -> &[Blocker] {
        self.policies()
            .first()
            .map_or(&[], |policy| &policy.skipped)
    }

    /// Passes over the nodes that these blockers hold. Returns the blockers of those that it did not before.
    pub fn skip(&mut self, blockers: &[Blocker]) -> Vec<Blocker> {
        let is_new = |blocker: &&Blocker| {
            blocker.is_skippable()
                && self
                    .skipped()
                    .iter()
                    .all(|other| other.node != blocker.node)
        };
        let new = Vec::from_iter(blockers.iter().filter(is_new).cloned());
        for policy in self.policies_mut() {
            policy.skipped.extend_from_slice(&new);
        }
        new
    }
}
