//! Pods that move to machines which their images may not be built for.

use remuda_model::api::PodTemplate;
use remuda_model::finding::{WarnReason, Warning};
use remuda_model::names;
use remuda_model::phrase::{comment, counted};
use remuda_model::state::ClusterState;

use crate::explain::is_node_helper;
use crate::pool::ObservedPool;

/// The labels that an image must suit, and what each is called.
const PLATFORM: [(&str, &str); 2] = [
    (names::ARCH, "architecture"),
    (names::WINDOWS_BUILD, "Windows build"),
];

/// A warning for each of those labels that changes under pods which do not select by it.
pub fn platform_changes(pool: &ObservedPool<'_>, state: &ClusterState) -> Vec<Warning> {
    let of_label = |(key, what): (&str, &str)| {
        let launch = pool.launch()?;
        let new = launch.shape.labels.get(key)?;
        let old = pool.leaving().filter_map(|member| member.node);
        let other = old.filter(|(_, node)| node.label(key).is_some_and(|own| own != new));
        let pods = other.flat_map(|(id, _)| state.pods_on(id));
        let exposed = Vec::from_iter(pods.filter(|entry| {
            let template = &entry.pod.template;
            entry.pod.is_active()
                && !template.mirror
                && !selects_by(template, key)
                && !is_node_helper(state, entry)
        }));
        // The user's own pods are the likelier to have one image only.
        let first = exposed.iter().min_by_key(|entry| {
            (
                state.class(entry.class).stays_with_node,
                entry.pod.full_name(),
            )
        })?;
        let was = state.node(first.node?)?.label(key)?;
        Some(Warning {
            reason: WarnReason::PlatformChange,
            pod: Some(first.pod.full_name()),
            node: None,
            cause: format!("{what} of pool {}", launch.pool),
            message: format!(
                "The {what} changes from {was} to {new} under {} with no selector on {key}, such as {}. An image that is not built for {new} will not start.",
                counted(exposed.len(), "pod"),
                first.pod.full_name()
            ),
            fix: Some(
                r"kubectl get pods -A -o 'jsonpath={..image}'".to_owned()
                    + &comment(&format!("check that each image has a variant for {new}")),
            ),
            location: None,
        })
    };
    PLATFORM.into_iter().filter_map(of_label).collect()
}

fn selects_by(template: &PodTemplate, key: &str) -> bool {
    let mut required = template
        .node_affinity
        .iter()
        .flatten()
        .flat_map(|term| &term.expressions);
    template.node_selector.contains_key(key) || required.any(|requirement| requirement.key == key)
}
