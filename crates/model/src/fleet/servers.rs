//! Which servers of a finite supply a pool takes. These types are stored, and hashed: never change a name or a default.

use serde::{Deserialize, Serialize};

use crate::api::{Labels, has_all, label_in};

/// A pool's choice among servers, by their labels.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerSelector {
    #[serde(rename = "hardwareSelector", skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(
        rename = "hardwareAffinity",
        skip_serializing_if = "HardwareAffinity::is_empty"
    )]
    pub affinity: HardwareAffinity,
}

impl ServerSelector {
    /// Whether it selects no server at all.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.affinity.required.is_empty()
    }

    /// Whether a server with these labels may be taken.
    pub fn admits(&self, labels: &Labels) -> bool {
        !self.is_empty() && has_all(labels, &self.labels) && self.affinity.admits(labels)
    }
}

/// Which servers a pool may take, and which it would rather have.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HardwareAffinity {
    /// A server must meet one of these, if there are any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<HardwareTerm>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preferred: Vec<HardwarePreference>,
}

/// Conditions on a server's labels.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HardwareTerm {
    pub label_selector: LabelSelector,
}

/// A reason to take one server before another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HardwarePreference {
    pub weight: u32,
    pub hardware_affinity_term: HardwareTerm,
}

/// A label selector, as Kubernetes writes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<LabelExpression>,
}

/// One condition on one label.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LabelExpression {
    pub key: String,
    pub operator: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl HardwareTerm {
    /// Whether these labels meet every condition.
    pub fn matches(&self, labels: &Labels) -> bool {
        let holds = |expression: &LabelExpression| {
            let value = label_in(labels, &expression.key);
            let is_listed =
                value.is_some_and(|value| expression.values.iter().any(|each| each == value));
            match expression.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => value.is_some(),
                _ => value.is_none(),
            }
        };
        has_all(labels, &self.label_selector.match_labels)
            && self.label_selector.match_expressions.iter().all(holds)
    }
}

impl HardwareAffinity {
    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        *self == HardwareAffinity::default()
    }

    /// Whether a server with these labels may be taken.
    pub fn admits(&self, labels: &Labels) -> bool {
        self.required.is_empty() || self.required.iter().any(|term| term.matches(labels))
    }

    /// The weight of the last preference that the labels meet. Weights do not add up.
    pub fn weight(&self, labels: &Labels) -> u32 {
        self.preferred
            .iter()
            .rfind(|preference| preference.hardware_affinity_term.matches(labels))
            .map_or(0, |preference| preference.weight)
    }
}
