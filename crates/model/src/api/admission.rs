//! What limits the pods that a namespace may have.

use std::collections::BTreeMap;

use super::{Owner, Requirement};

/// Amounts by name, in the units of [`Resources`](super::Resources). Here zero is not the same as absent.
pub type Quantities = BTreeMap<String, i64>;

/// A ResourceQuota.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Quota {
    pub namespace: String,
    pub name: String,
    pub owner: Option<Owner>,
    /// By names such as `pods` and `limits.cpu`.
    pub hard: Quantities,
    /// What the quota controller last counted.
    pub used: Quantities,
    /// Its `scopes` and `scopeSelector`, with the scope's name as the key. It covers the pods that match all.
    pub scopes: Vec<Requirement>,
}

/// A LimitRange.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LimitRange {
    pub namespace: String,
    pub name: String,
    pub owner: Option<Owner>,
    pub limits: Vec<Limit>,
}

/// What a LimitRange asks of each container, or of each pod.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Limit {
    /// `type: Pod`, as against `Container`.
    pub is_for_pod: bool,
    pub min: Quantities,
    pub max: Quantities,
    /// `default`.
    pub default_limits: Quantities,
    pub default_requests: Quantities,
    /// `maxLimitRequestRatio`, in thousandths.
    pub max_ratio: Quantities,
}

/// One of the two maps in a container's `resources`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Bound {
    Request,
    Limit,
}

impl Bound {
    /// `request` or `limit`.
    pub fn noun(self) -> &'static str {
        match self {
            Bound::Request => "request",
            Bound::Limit => "limit",
        }
    }
}
