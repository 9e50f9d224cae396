//! A PodDisruptionBudget.

use super::{Owner, Selector};
use crate::amount::Amount;

/// The limit that a budget states.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BudgetLimit {
    MinAvailable(Amount),
    MaxUnavailable(Amount),
}

/// A disruption budget, with `policy/v1` meaning.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Budget {
    pub namespace: String,
    pub name: String,
    /// Its controller, or else its first owner.
    pub owner: Option<Owner>,
    /// `None` selects no pod; an empty selector selects the whole namespace.
    pub selector: Option<Selector>,
    pub limit: Option<BudgetLimit>,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub always_allows_unhealthy: bool,
    pub status: Option<BudgetStatus>,
}

impl Budget {
    /// `namespace/name`.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// What the disruption controller last worked out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct BudgetStatus {
    /// `observedGeneration` is behind, so the API server refuses evictions for now.
    pub stale: bool,
    pub disruptions_allowed: u32,
    pub current_healthy: u32,
    pub desired_healthy: u32,
    pub expected_pods: u32,
    /// The message of a `SyncFailed` condition.
    pub sync_failure: Option<String>,
}
