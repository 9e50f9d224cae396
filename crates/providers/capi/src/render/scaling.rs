//! What Cluster Autoscaler reads of a group: its range, and what a node would look like while it has none.

use remuda_model::api::{Labels, format_quantity};
use remuda_model::names;

use super::{GroupToRender, is_machine_pool};
use crate::keys;

const NODE_TEMPLATE: &str = "k8s.io/cluster-autoscaler/node-template/";
const GPU: &str = "nvidia.com/gpu";

impl GroupToRender<'_> {
    fn expected_labels(&self) -> Labels {
        let mut labels = self.launch.shape.labels.clone();
        if let [zone] = self.zones()[..] {
            labels.insert(names::ZONE.to_owned(), zone.to_owned());
        }
        labels.extend(self.launch.node_labels());
        labels
    }

    /// For the `clusterapi` provider.
    pub(crate) fn autoscaler_annotations(&self) -> Labels {
        if !self.launch.is_autoscaled() {
            return Labels::new();
        }
        let room = &self.launch.shape.allocatable;
        let amount = |resource: &str| {
            Some(room.get(resource))
                .filter(|amount| *amount > 0)
                .map(|amount| format_quantity(resource, amount))
        };
        let joined = |parts: Vec<String>| Some(parts.join(",")).filter(|text| !text.is_empty());
        let capacity = [
            ("cpu", amount("cpu")),
            ("memory", amount("memory")),
            ("ephemeral-disk", amount("ephemeral-storage")),
            (
                "maxPods",
                Some(room.pods)
                    .filter(|pods| *pods > 0)
                    .map(|pods| pods.to_string()),
            ),
            ("gpu-count", amount(GPU)),
            ("gpu-type", amount(GPU).map(|_| GPU.to_owned())),
            (
                "labels",
                joined(
                    self.expected_labels()
                        .iter()
                        .map(|(key, value)| format!("{key}={value}"))
                        .collect(),
                ),
            ),
            ("taints", joined(self.taints(&self.launch.lasting_taints()))),
        ];
        let stated = capacity
            .into_iter()
            .filter_map(|(key, value)| Some((format!("{}{key}", keys::CAPACITY), value?)));
        let mut all = Labels::from_iter(stated);
        all.insert(keys::MIN_SIZE.to_owned(), self.sizes.min.to_string());
        all.insert(keys::MAX_SIZE.to_owned(), self.sizes.max.to_string());
        if is_machine_pool(self.spec()) {
            all.insert(keys::MANAGED_BY.to_owned(), keys::BY_AUTOSCALER.to_owned());
        }
        all
    }

    /// The user's tags, and for the `aws` provider those that make it find the group. It asks EKS for the rest.
    pub(crate) fn group_tags(&self) -> Labels {
        let mut tags = self.launch.settings.tags.clone();
        if self.launch.is_autoscaled() {
            tags.insert(keys::AUTOSCALED.to_owned(), self.launch.fleet.clone());
        }
        if self.launch.is_autoscaled() && self.spec().backend == "asg" {
            let labels = self
                .launch
                .node_labels()
                .into_iter()
                .map(|(key, value)| (format!("label/{key}"), value));
            let taints = self.launch.lasting_taints().into_iter();
            let taints = taints.map(|taint| {
                (
                    format!("taint/{}", taint.key),
                    format!("{}:{}", taint.value, taint.effect),
                )
            });
            tags.extend(
                labels
                    .chain(taints)
                    .map(|(key, value)| (format!("{NODE_TEMPLATE}{key}"), value)),
            );
        }
        tags
    }
}
