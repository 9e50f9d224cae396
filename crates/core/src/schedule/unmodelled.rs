//! What decides where a pod runs, and cannot be seen or followed from here.

use super::volumes::{Backing, backing};
use crate::explain::{blocker, comment, kubectl};
use crate::finding::{BlockReason, Blocker};
use crate::model::{Kind, Selector};
use crate::state::{ClusterState, NAMESPACE_NAME, PodEntry};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// Why nobody can tell from this state whether the pod's replacement would be placed.
pub fn unmodelled(state: &ClusterState, pod: &PodEntry) -> Option<Blocker> {
    let (cause, what) =
        in_template(state, pod).or_else(|| pod.pod.claims.iter().find_map(|it| in_claim(state, pod, it)))?;
    let message = format!("It is unknown whether {} would run again: {what}.", pod.pod.full_name());
    let fix = kubectl(&pod.pod.template.namespace, "describe", "pod", &pod.pod.name)
        + &comment("check by hand that it can run on another node");
    Some(blocker(BlockReason::Unknown, &pod.pod, cause, message, fix))
}

fn in_template(state: &ClusterState, pod: &PodEntry) -> Option<(String, String)> {
    let template = &pod.pod.template;
    if let Some(name) = &template.scheduler {
        return Some((format!("scheduler {name}"), format!("it is placed by {name}, not by the default scheduler")));
    }
    if let Some(name) = template.resource_claims.first() {
        return Some(("dynamic resource allocation".to_owned(), format!("its resource claim {name} needs a device")));
    }
    if let Some(name) = template.scheduling_gates.first() {
        return Some((format!("scheduling gate {name}"), format!("it waits for the scheduling gate {name}")));
    }
    let needs_labels = |it: &Selector| {
        it.labels.keys().chain(it.expressions.iter().map(|it| &it.key)).any(|key| key != NAMESPACE_NAME)
    };
    let mut selectors = template.affinity.iter().chain(&template.anti_affinity).flat_map(|it| &it.namespace_selector);
    (selectors.any(needs_labels) && !state.listed.contains(&Kind::Namespace)).then(|| {
        ("unlisted Namespaces".to_owned(), "its affinity selects namespaces by label, and none were listed".to_owned())
    })
}

fn in_claim(state: &ClusterState, pod: &PodEntry, name: &str) -> Option<(String, String)> {
    let namespace = &pod.pod.template.namespace;
    let what = match backing(state, name, state.claim(namespace, name)) {
        Backing::Missing(Kind::Claim, _) => format!("its claim {name} was not found"),
        Backing::Missing(Kind::Volume, volume) => format!("the volume {volume} of its claim {name} was not found"),
        Backing::Missing(_, class) => format!("the StorageClass {class} of its claim {name} was not found"),
        Backing::Unlisted(Kind::StorageClass) => {
            format!("its claim {name} is not bound, and no StorageClass was listed")
        }
        Backing::Provisioned(class) if class.provisioner == NO_PROVISIONER => {
            format!("its claim {name} has yet to be matched with a volume made by hand")
        }
        _ => return None,
    };
    Some((format!("PersistentVolumeClaim {namespace}/{name}"), what))
}
