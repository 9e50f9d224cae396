//! How an operator takes part in a drain, as data. Users describe their own in the same form: rename no field.

use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Labels;

/// The ConfigMap, beside the Fleets' records, in which users describe operators.
pub const CONFIG_MAP: &str = "remuda.operators";
/// The key of its list.
pub const DATA_KEY: &str = "operators.yaml";

/// One operator's part in moving the pods that it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Protocol {
    pub name: String,
    /// The labels of those pods. A value lists alternatives with `|`, and one that starts with `*` is a suffix.
    pub pods: Labels,
    /// The label that tells one installation from another in a namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group_by: Option<String>,
    /// Parts of the name of the operator's own workload.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs_as: Vec<String>,
    /// Parts of the name of its webhook on `pods/eviction`, or of that one's configuration or Service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub webhooks: Vec<String>,
    pub trigger: Trigger,
    pub action: OperatorAction,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roles: Option<Roles>,
    /// The labels that name a pod's failure domain, the widest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failure_domain: Vec<String>,
    /// Each pod serves its own node, so it goes last and runs nowhere else.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub serves_node: bool,
    /// How long the action usually takes.
    #[serde(default)]
    pub seconds: u32,
    /// How long it takes to copy again what was on a removed machine's disks.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub rebuild_seconds: u32,
    /// The CSI driver of the volumes that keep its pod in place while they are attached to that node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    /// What to do when it keeps a pod in place.
    #[serde(default)]
    pub remedy: String,
}

/// What sets an operator to work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trigger {
    Cordon,
    /// An attempt to evict the pod, which its webhook sees before any PDB does.
    Eviction,
    /// One of its pods has been down.
    Health,
}

/// What an operator then does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OperatorAction {
    /// It promotes a replica, which takes the primary out of its PDB.
    SwitchOver,
    /// It deletes the pod's PDB, once the node's other pods have gone.
    LiftBudget,
    /// It deletes the pod itself, and makes it again.
    Restart,
    /// It starts another pod and ends this one. Were the eviction to succeed, the pod's work would be lost.
    Migrate,
    /// Its webhook lets the eviction through when that is safe.
    Admit,
    /// It closes its PDBs until the data is whole again.
    Recover,
}

/// How a primary is told from its replicas.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Roles {
    pub label: String,
    /// The label's value, as in [`Protocol::pods`].
    pub primary: String,
    /// It switches over only while every replica is ready.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_all_ready: bool,
    /// With no replica on an open node, it makes a pod again by itself, with no eviction.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recreates: bool,
    /// It tries only at the moment of the cordon.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tries_once: bool,
    /// The keys of the taints that rule out a replica's node, as a cordon does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub avoids_taints: Vec<String>,
}

/// What the user's ConfigMap describes, or why it cannot be read.
pub type Described = Result<Vec<Protocol>, String>;

/// The operators that remuda knows.
pub fn built_in() -> &'static [Protocol] {
    static ALL: LazyLock<Vec<Protocol>> = LazyLock::new(|| {
        serde_json::from_str(include_str!("built_in.json")).expect("a test reads this file")
    });
    &ALL
}

impl Protocol {
    /// Whether it runs the pods with these labels.
    pub fn runs(&self, labels: &Labels) -> bool {
        self.pods
            .iter()
            .all(|(key, pattern)| has(labels, key, pattern))
    }

    /// Whether a pod with these labels is the one that takes writes.
    pub fn is_primary(&self, labels: &Labels) -> bool {
        self.roles
            .as_ref()
            .is_some_and(|roles| has(labels, &roles.label, &roles.primary))
    }

    /// Whether it deletes a pod that has no replica to switch over to.
    pub fn recreates(&self) -> bool {
        self.roles.as_ref().is_some_and(|roles| roles.recreates)
    }

    /// The name of a pod's installation.
    pub fn installation<'l>(&self, labels: &'l Labels) -> Option<&'l String> {
        labels.get(self.group_by.as_ref()?)
    }

    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }

    /// Why its fields do not fit together, and what to change.
    pub fn mistake(&self) -> Option<&'static str> {
        use OperatorAction::{Admit, Migrate, Recover, SwitchOver};
        let rules = [
            (self.name.is_empty(), "`name` is empty; name the operator"),
            (
                self.pods.is_empty(),
                "`pods` is empty, and would match every pod; give it a label",
            ),
            (
                (self.action == Recover) != (self.trigger == Trigger::Health),
                "`trigger: health` and `action: recover` go together; use both or neither",
            ),
            (
                matches!(self.action, Admit | Migrate) && self.trigger != Trigger::Eviction,
                "that action is a webhook's; use `trigger: eviction`",
            ),
            (
                (self.action == SwitchOver) != self.roles.is_some(),
                "`action: switchOver` and `roles` go together; use both or neither",
            ),
            (
                self.trigger == Trigger::Eviction && self.webhooks.is_empty(),
                "nothing would see the eviction; name the operator's webhook in `webhooks`",
            ),
            (
                self.runs_as
                    .iter()
                    .chain(&self.webhooks)
                    .any(String::is_empty),
                "an empty name in `runsAs` or `webhooks` would match all; remove it",
            ),
        ];
        rules
            .into_iter()
            .find_map(|(is_broken, mistake)| is_broken.then_some(mistake))
    }
}

fn is_zero(seconds: &u32) -> bool {
    *seconds == 0
}

fn has(labels: &Labels, key: &str, pattern: &str) -> bool {
    labels.get(key).is_some_and(|value| {
        pattern.split('|').any(|one| {
            one.strip_prefix('*')
                .map_or(one == value, |end| value.ends_with(end))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::labels;

    #[test]
    fn the_built_in_operators_keep_the_rules_that_users_must() {
        assert_eq!(built_in().len(), 9);
        for protocol in built_in() {
            assert_eq!(protocol.mistake(), None, "{}", protocol.name);
            assert!(!protocol.remedy.is_empty(), "{}", protocol.name);
        }
    }

    #[test]
    fn a_kafka_clusters_other_pods_are_not_brokers() {
        let is_run = |name| {
            let labels = labels(&[("strimzi.io/kind", "Kafka"), ("strimzi.io/name", name)]);
            built_in().iter().any(|protocol| protocol.runs(&labels))
        };
        let names = [
            "bus-kafka",
            "bus-zookeeper",
            "bus-entity-operator",
            "bus-kafka-exporter",
        ];
        assert_eq!(names.map(is_run), [true, true, false, false]);
    }
}
