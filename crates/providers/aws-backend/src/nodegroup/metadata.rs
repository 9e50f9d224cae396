//! The labels and taints that a node group gives its nodes. There is no I/O here.

use std::collections::BTreeSet;

use aws_sdk_eks::types::{self as sdk, TaintEffect};
use remuda_model::api::{Effect, Labels, Taint};
use remuda_model::cloud::Launch;
use remuda_model::names::kubelet_may_set;
use remuda_provider::Fault;

use super::Nodegroup;
use crate::facts::{mark, marks};

/// For a key this includes its prefix, unlike in Kubernetes.
const LONGEST_WORD: usize = 63;
const RESERVED_PREFIXES: [&str; 3] = ["kubernetes.io/", "k8s.io/", "eks.amazonaws.com/"];

/// Labels and taints.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
pub(crate) struct NodeMetadata {
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

/// Whether EKS takes a label, and the kubelet then starts. Any other arrives through the Kubernetes API.
pub(crate) fn takes_label(key: &str, value: &str) -> bool {
    let is_reserved = RESERVED_PREFIXES
        .iter()
        .any(|prefix| key.starts_with(prefix));
    key.len() <= LONGEST_WORD && !value.is_empty() && !is_reserved && kubelet_may_set(key)
}

impl NodeMetadata {
    /// What a launch's group should have. A taint cannot come later as a label can: pods would get there first.
    pub(crate) fn of(launch: &Launch) -> Result<NodeMetadata, Fault> {
        let mut labels = launch.node_labels();
        let taints = launch.settings.taints.clone();
        labels.retain(|key, value| takes_label(key, value));
        match taints.iter().find(|taint| taint.key.len() > LONGEST_WORD) {
            None => Ok(NodeMetadata { labels, taints }),
            Some(taint) => Err(Fault::Fatal(format!(
                "EKS takes taint keys of up to {LONGEST_WORD} characters, and pool {} has {}; \
                 shorten it, or use `backend: asg`",
                launch.pool, taint.key
            ))),
        }
    }

    /// What a group has.
    pub(crate) fn on(group: &Nodegroup) -> NodeMetadata {
        NodeMetadata {
            labels: group.labels.clone(),
            taints: group.taints.clone(),
        }
    }

    /// Leaves the group's start-up taints as they are: EKS would put a new or changed one on the running nodes.
    pub(crate) fn keep_start_up_taints(&mut self, group: &Nodegroup, lifted: &[String]) {
        let (start_up, lasting): (Vec<_>, Vec<_>) = self
            .taints
            .drain(..)
            .partition(|taint| taint.is_start_up() || lifted.contains(&taint.key));
        let kept = group
            .taints
            .iter()
            .filter(|taint| start_up.iter().any(|wanted| wanted.key == taint.key));
        self.taints = lasting.into_iter().chain(kept.cloned()).collect();
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == NodeMetadata::default()
    }

    /// A mark for each label and taint, with its value.
    pub(crate) fn marks(&self) -> BTreeSet<String> {
        let labels = self
            .labels
            .iter()
            .map(|(key, value)| label_mark(key, value));
        labels.chain(self.taints.iter().map(taint_mark)).collect()
    }

    /// What to add to a group and what to remove from it next. Only what the pool had set is removed.
    pub(crate) fn changes_to(&self, group: &Nodegroup) -> (NodeMetadata, NodeMetadata) {
        let mut added = self.clone();
        let mut removed = NodeMetadata::on(group);
        let set_before = marks(&group.tags);
        added
            .labels
            .retain(|key, value| group.labels.get(key) != Some(value));
        added.taints.retain(|taint| !group.taints.contains(taint));
        removed.labels.retain(|key, value| {
            !self.labels.contains_key(key) && set_before.contains(&label_mark(key, value))
        });
        // A key is not both added and removed in one update.
        let stays = |taint: &Taint| {
            self.taints.contains(taint) || added.taints.iter().any(|new| new.key == taint.key)
        };
        removed
            .taints
            .retain(|taint| !stays(taint) && set_before.contains(&taint_mark(taint)));
        (added, removed)
    }

    /// Its taints as EKS takes them, if it has any.
    pub(crate) fn sdk_taints(&self) -> Option<Vec<sdk::Taint>> {
        let convert = |taint: &Taint| {
            let effect = match taint.effect {
                Effect::NoSchedule => TaintEffect::NoSchedule,
                Effect::PreferNoSchedule => TaintEffect::PreferNoSchedule,
                Effect::NoExecute => TaintEffect::NoExecute,
            };
            let value = Some(taint.value.clone()).filter(|value| !value.is_empty());
            sdk::Taint::builder()
                .key(&taint.key)
                .set_value(value)
                .effect(effect)
                .build()
        };
        (!self.taints.is_empty()).then(|| self.taints.iter().map(convert).collect())
    }
}

fn label_mark(key: &str, value: &str) -> String {
    mark(&format!("label {key}={value}"))
}

fn taint_mark(taint: &Taint) -> String {
    mark(&format!("taint {taint}"))
}

/// A taint as EKS describes it.
pub(crate) fn from_sdk(taint: &sdk::Taint) -> Option<Taint> {
    let effect = match taint.effect()? {
        TaintEffect::NoSchedule => Effect::NoSchedule,
        TaintEffect::PreferNoSchedule => Effect::PreferNoSchedule,
        TaintEffect::NoExecute => Effect::NoExecute,
        _ => return None,
    };
    Some(Taint {
        key: taint.key()?.to_owned(),
        value: taint.value().unwrap_or_default().to_owned(),
        effect,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tags;

    #[test]
    fn labels_that_eks_or_the_kubelet_would_refuse_are_left_out() {
        assert!(takes_label("tier", "web") && takes_label("node.kubernetes.io/lifecycle", "spot"));
        let long = format!("example.com/{}", "k".repeat(52));
        for key in [
            "kubernetes.io/os",
            "k8s.io/a",
            "eks.amazonaws.com/a",
            "node-role.kubernetes.io/web",
            &long,
        ] {
            assert!(!takes_label(key, "x"), "{key}");
        }
        assert!(!takes_label("tier", ""));
    }

    #[test]
    fn no_update_puts_a_start_up_taint_on_running_nodes() {
        let [known, plain, before] = ["cni.istio.io/not-ready", "team", "agent"]
            .map(|text| Taint::bare(text, Effect::NoSchedule));
        let mut group = Nodegroup {
            taints: vec![before],
            ..Nodegroup::default()
        };
        let set = NodeMetadata::on(&group).marks();
        tags::set_list(&mut group.tags, tags::MANAGED, set);
        let mut metadata = NodeMetadata {
            taints: vec![
                known,
                plain.clone(),
                Taint::bare("agent", Effect::NoExecute),
            ],
            ..NodeMetadata::default()
        };
        metadata.keep_start_up_taints(&group, &["agent".to_owned()]);
        assert_eq!(
            metadata.changes_to(&group),
            (
                NodeMetadata {
                    taints: vec![plain],
                    ..NodeMetadata::default()
                },
                NodeMetadata::default()
            )
        );
    }

    #[test]
    fn a_taint_changes_its_effect_in_two_updates_and_anothers_stays() {
        let [old, new] = [Effect::NoSchedule, Effect::PreferNoSchedule]
            .map(|effect| Taint::bare("team", effect));
        let with_taint = |taint: &Taint| NodeMetadata {
            taints: vec![taint.clone()],
            ..NodeMetadata::default()
        };
        let theirs = Taint::bare("theirs", Effect::NoSchedule);
        let mut group = Nodegroup {
            taints: vec![old.clone(), theirs],
            ..Nodegroup::default()
        };
        tags::set_list(&mut group.tags, tags::MANAGED, with_taint(&old).marks());
        assert_eq!(
            with_taint(&new).changes_to(&group),
            (with_taint(&new), NodeMetadata::default())
        );
        group.taints.push(new.clone());
        assert_eq!(
            with_taint(&new).changes_to(&group),
            (NodeMetadata::default(), with_taint(&old))
        );
    }
}
