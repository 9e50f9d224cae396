//! The fields of a pool whose machines are servers that the user owns. The rules of `machine` hold here too.

use serde::{Deserialize, Serialize};

use super::{Confidential, MachineSpec};
use crate::api::{Labels, has_all, label_in};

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

/// How the image gets onto a server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Install {
    /// The user's own actions, as text or as JSON. `None` streams `image` to the first disk.
    pub template: Option<Confidential>,
    /// Where the image is to fetch its user data, if it does not know by itself.
    pub metadata_url: Option<String>,
    /// The partition that this is written to. `None` is the first.
    pub root_partition: Option<u32>,
    /// The installer's ISO, for servers that boot from virtual media instead of the network.
    pub iso_url: Option<String>,
    pub users: Vec<User>,
}

/// An account with sudo.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct User {
    pub name: String,
    pub ssh_authorized_keys: Vec<String>,
}

impl HardwareTerm {
    /// Whether these labels meet every condition.
    pub fn matches(&self, labels: &Labels) -> bool {
        let holds = |it: &LabelExpression| {
            let value = label_in(labels, &it.key);
            let is_listed = value.is_some_and(|value| it.values.iter().any(|each| each == value));
            match it.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => value.is_some(),
                _ => value.is_none(),
            }
        };
        has_all(labels, &self.label_selector.match_labels) && self.label_selector.match_expressions.iter().all(holds)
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
        self.preferred.iter().rfind(|it| it.hardware_affinity_term.matches(labels)).map_or(0, |it| it.weight)
    }
}

impl Install {
    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        *self == Install::default()
    }
}

impl MachineSpec {
    /// Whether its machines are servers, chosen by their labels.
    pub fn takes_servers(&self) -> bool {
        !self.hardware_selector.is_empty() || !self.hardware_affinity.required.is_empty()
    }

    /// Whether it may take a server with these labels.
    pub fn admits(&self, labels: &Labels) -> bool {
        self.takes_servers() && has_all(labels, &self.hardware_selector) && self.hardware_affinity.admits(labels)
    }

    /// Takes from the file what a stored spec lacks or may have out of date: its template's text, and the fields
    /// that say how servers are picked and booted, which shape no machine.
    pub fn refresh_install(&mut self, written: &MachineSpec) {
        if self.install.template == written.install.template {
            self.install.template.clone_from(&written.install.template);
        }
        if self.takes_servers() && written.takes_servers() {
            self.install.iso_url.clone_from(&written.install.iso_url);
            self.hardware_affinity.preferred.clone_from(&written.hardware_affinity.preferred);
        }
    }
}
