//! Labels, and the two ways to select by them.

use std::collections::BTreeMap;
use std::fmt;

/// Labels, annotations or tags.
pub type Labels = BTreeMap<String, String>;

/// A label's value. Objects have few labels and most keys differ in length, so a scan beats the map's own search.
pub(crate) fn label_in<'a>(labels: &'a Labels, key: &str) -> Option<&'a str> {
    labels
        .iter()
        .find(|(each, _)| *each == key)
        .map(|(_, value)| value.as_str())
}

/// How a requirement compares a label. `Gt` and `Lt` exist only for nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

/// One condition on one label.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

impl Requirement {
    /// Whether the label's value, or its absence, meets the condition.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|each| each == value));
        let numbers = || {
            Some((
                value?.parse::<i64>().ok()?,
                self.values.first()?.parse::<i64>().ok()?,
            ))
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(have, bound)| have > bound),
            Operator::Lt => numbers().is_some_and(|(have, bound)| have < bound),
        }
    }

    /// Whether these labels meet the condition.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(label_in(labels, &self.key))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let values = self.values.join(",");
        match self.operator {
            Operator::In => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt => write!(f, "{key}>{values}"),
            Operator::Lt => write!(f, "{key}<{values}"),
        }
    }
}

/// A label selector. An empty one matches everything; where Kubernetes allows none at all, it is an `Option`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    pub labels: Labels,
    pub expressions: Vec<Requirement>,
}

impl Selector {
    /// Whether these labels meet every condition.
    pub fn matches(&self, labels: &Labels) -> bool {
        has_all(labels, &self.labels) && self.expressions.iter().all(|each| each.matches(labels))
    }

    /// Whether it has no conditions.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.expressions.is_empty()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self
            .labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"));
        let parts: Vec<String> = pairs
            .chain(self.expressions.iter().map(ToString::to_string))
            .collect();
        f.write_str(&parts.join(","))
    }
}

/// Whether `labels` holds every pair of `wanted`.
pub fn has_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted
        .iter()
        .all(|(key, value)| label_in(labels, key) == Some(value))
}

/// Conditions on a node's labels and name, all of which must hold. An empty term matches no node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub expressions: Vec<Requirement>,
    /// Conditions on `metadata.name`, the only field that Kubernetes allows.
    pub fields: Vec<Requirement>,
}

impl NodeTerm {
    /// Whether the node with this name and these labels matches.
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        !(self.expressions.is_empty() && self.fields.is_empty())
            && self.expressions.iter().all(|each| each.matches(labels))
            && self.fields.iter().all(|each| each.accepts(Some(name)))
    }
}
