//! Taints and tolerations.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::names;

const START_UP_KEYS: [&str; 3] = [
    "cni.istio.io/not-ready",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
];
/// What Cluster Autoscaler and the Node Readiness Controller take for start-up taints.
const START_UP_PREFIXES: [&str; 3] = [
    "readiness.k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
];

/// What a taint does to a pod that does not tolerate it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// A taint on a node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: Effect,
}

impl Taint {
    /// A taint with no value.
    pub fn bare(key: &str, effect: Effect) -> Taint {
        Taint {
            key: key.to_owned(),
            value: String::new(),
            effect,
        }
    }

    /// The taint that a cordon stands for.
    pub fn cordon() -> Taint {
        Taint::bare(names::UNSCHEDULABLE_TAINT, Effect::NoSchedule)
    }

    /// Whether it is known to be one that a node boots with, and that an agent lifts once it is ready.
    pub fn is_start_up(&self) -> bool {
        self.key.ends_with("/agent-not-ready")
            || START_UP_KEYS.contains(&self.key.as_str())
            || START_UP_PREFIXES
                .iter()
                .any(|prefix| self.key.starts_with(prefix))
    }

    /// Whether a node can hold only one of the two.
    pub fn collides_with(&self, other: &Taint) -> bool {
        self.key == other.key && self.effect == other.effect
    }
}

/// As kubectl writes it: `team=ml:NoSchedule`.
impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Effect::NoSchedule => "NoSchedule",
            Effect::PreferNoSchedule => "PreferNoSchedule",
            Effect::NoExecute => "NoExecute",
        })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// How a toleration compares a taint's value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
    Gt,
    Lt,
}

/// A pod's toleration. An empty key matches every key, and no effect matches every effect.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    pub key: String,
    pub operator: TolerationOperator,
    pub value: String,
    pub effect: Option<Effect>,
    pub seconds: Option<i64>,
}

impl Toleration {
    /// Whether it covers this taint.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let numbers = || {
            Some((
                taint.value.parse::<i64>().ok()?,
                self.value.parse::<i64>().ok()?,
            ))
        };
        self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator {
                TolerationOperator::Exists => true,
                TolerationOperator::Equal => self.value == taint.value,
                TolerationOperator::Gt => numbers().is_some_and(|(have, bound)| have > bound),
                TolerationOperator::Lt => numbers().is_some_and(|(have, bound)| have < bound),
            }
    }
}

/// The taints that a node is expected to keep.
pub fn lasting(taints: &[Taint]) -> Vec<Taint> {
    taints
        .iter()
        .filter(|taint| !taint.is_start_up())
        .cloned()
        .collect()
}
