//! What decides where a pod runs, and cannot be seen or followed from here.

use super::assume::unlisted_claims;
use super::filter::{host_ports, runs_on, selects, selects_by_cohort};
use super::volumes::{Backing, backing, ephemeral_classes};
use crate::api::{Kind, PodTemplate, Selector, has_all};
use crate::finding::{BlockReason, Blocker};
use crate::names;
use crate::phrase::{blocker, comment, kubectl};
use crate::state::{ClusterState, NAMESPACE_NAME, PodEntry};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
const REVISION: &str = "controller-revision-hash";
/// Admission adds tolerations for these taints, so a template need not have them.
const BUILT_IN_TAINTS: &str = "node.kubernetes.io/";

/// Why nobody can tell from this state whether the pod's replacement would be placed.
pub fn unmodelled(state: &ClusterState, pod: &PodEntry) -> Option<Blocker> {
    let (cause, what) = in_template(state, pod)
        .or_else(|| in_other_os(state, pod))
        .or_else(|| in_update(state, pod))
        .or_else(|| {
            pod.pod
                .claims
                .iter()
                .find_map(|claim| in_claim(state, pod, claim))
        })
        .or_else(|| in_own_volumes(state, pod))?;
    let fix = kubectl(
        &pod.pod.template.namespace,
        "describe",
        "pod",
        &pod.pod.name,
    ) + &comment("check by hand that it can run on another node");
    Some(unknown(pod, cause, &what, fix))
}

/// Says that the source does not show which nodes can reach one of the pod's volumes.
pub fn unlisted_volume(state: &ClusterState, pod: &PodEntry) -> Option<Blocker> {
    let claim = unlisted_claims(state, pod).next()?;
    let what =
        format!("the volume of its claim {claim} was not listed, and may be tied to this node");
    let fix = "kubectl get pv,pvc,sc,csinodes -A -o json > volumes.json".to_owned()
        + &comment("then pass that as one more --snapshot");
    Some(unknown(pod, "unlisted volumes".to_owned(), &what, fix))
}

fn unknown(pod: &PodEntry, cause: String, what: &str, fix: String) -> Blocker {
    let message = format!(
        "It is unknown whether {} would run again: {what}.",
        pod.pod.full_name()
    );
    blocker(BlockReason::Unknown, &pod.pod, cause, message, fix)
}

fn in_template(state: &ClusterState, pod: &PodEntry) -> Option<(String, String)> {
    let template = &pod.pod.template;
    if let Some(name) = &template.scheduler {
        return Some((
            format!("scheduler {name}"),
            format!("it is placed by {name}, not by the default scheduler"),
        ));
    }
    if let Some(name) = template.resource_claims.first() {
        return Some((
            "dynamic resource allocation".to_owned(),
            format!("its resource claim {name} needs a device"),
        ));
    }
    if let Some(name) = template.scheduling_gates.first() {
        return Some((
            format!("scheduling gate {name}"),
            format!("it waits for the scheduling gate {name}"),
        ));
    }
    let needs_labels = |selector: &Selector| {
        selector
            .labels
            .keys()
            .chain(
                selector
                    .expressions
                    .iter()
                    .map(|requirement| &requirement.key),
            )
            .any(|key| key != NAMESPACE_NAME)
    };
    let mut selectors = template
        .affinity
        .iter()
        .chain(&template.anti_affinity)
        .flat_map(|term| &term.namespace_selector);
    (selectors.any(needs_labels) && !state.listed.contains(&Kind::Namespace)).then(|| {
        (
            "unlisted Namespaces".to_owned(),
            "its affinity selects namespaces by label, and none were listed".to_owned(),
        )
    })
}

fn in_other_os(state: &ClusterState, pod: &PodEntry) -> Option<(String, String)> {
    let template = &*pod.pod.template;
    let os = template
        .os
        .as_deref()
        .filter(|_| !template.node_selector.contains_key(names::OS))?;
    let examples = state
        .layout
        .cohorts()
        .iter()
        .filter_map(|cohort| state.node(*cohort.tree.members().first()?));
    let mut others = examples.filter(|node| node.label(names::OS).is_some_and(|label| label != os));
    let other = others
        .find(|node| runs_on(template, node))?
        .label(names::OS)?;
    Some((
        format!("{other} nodes"),
        format!("it is for {os}, and nothing keeps the scheduler from a {other} node"),
    ))
}

/// A replacement is assumed to be like the pod, which is unsound if it comes from a more demanding template.
fn in_update(state: &ClusterState, pod: &PodEntry) -> Option<(String, String)> {
    let workload = state.workload_of(pod.class)?.object.as_ref()?;
    let old = &*pod.pod.template;
    let update = workload
        .update
        .as_ref()
        .filter(|update| old.labels.get(REVISION) != Some(&update.revision))?;
    let what = further_demand(&update.template, old)?;
    Some((
        format!("update of {}", workload.key),
        format!("its StatefulSet has a newer template, which changes its {what}"),
    ))
}

/// Something in which `new` may fit fewer nodes than `old`.
fn further_demand(new: &PodTemplate, old: &PodTemplate) -> Option<&'static str> {
    fn adds<T: PartialEq>(new: &[T], old: &[T]) -> bool {
        new.iter().any(|item| !old.contains(item))
    }
    let requests = old.requests();
    let mut tolerations = old
        .tolerations
        .iter()
        .filter(|toleration| !toleration.key.starts_with(BUILT_IN_TAINTS));
    let changes = [
        (
            "requests",
            new.requests()
                .iter()
                .any(|(name, amount)| amount > requests.get(name)),
        ),
        (
            "node selector",
            !has_all(&old.node_selector, &new.node_selector),
        ),
        (
            "node affinity",
            new.node_affinity.is_some() && new.node_affinity != old.node_affinity,
        ),
        (
            "pod affinity",
            adds(&new.affinity, &old.affinity) || adds(&new.anti_affinity, &old.anti_affinity),
        ),
        ("topology spread", adds(&new.spread, &old.spread)),
        (
            "tolerations",
            tolerations.any(|toleration| !new.tolerations.contains(toleration)),
        ),
        (
            "host ports",
            host_ports(new).any(|port| host_ports(old).all(|other| other != port)),
        ),
        (
            "volumes",
            adds(&new.inline_disks, &old.inline_disks)
                || adds(&new.ephemeral_volumes, &old.ephemeral_volumes),
        ),
        (
            "scheduler",
            new.scheduler.is_some() || new.scheduling_gates.len() + new.resource_claims.len() > 0,
        ),
    ];
    changes
        .into_iter()
        .find_map(|(what, changed)| changed.then_some(what))
}

fn in_own_volumes(state: &ClusterState, pod: &PodEntry) -> Option<(String, String)> {
    if let Some((name, class)) =
        ephemeral_classes(state, pod).find(|(_, class)| class.provisioner == NO_PROVISIONER)
    {
        let what = format!("its ephemeral volume {name} needs a free volume made by hand");
        return Some((format!("StorageClass {}", class.name), what));
    }
    let template = &*pod.pod.template;
    let disk = template
        .inline_disks
        .iter()
        .find(|disk| disk.driver.is_some())?;
    let zone = state.node(pod.node?)?.zone()?;
    let mut examples = state
        .layout
        .cohorts()
        .iter()
        .filter_map(|cohort| state.node(*cohort.tree.members().first()?));
    let may_stray = examples.any(|node| {
        node.zone() != Some(zone)
            && (!selects_by_cohort(state, template) || selects(template, node))
    });
    let what = format!(
        "the scheduler does not know that its inline volume {} is in zone {zone}",
        disk.name
    );
    may_stray.then(|| (format!("disk {}", disk.id), what))
}

fn in_claim(state: &ClusterState, pod: &PodEntry, name: &str) -> Option<(String, String)> {
    let namespace = &pod.pod.template.namespace;
    let what = match backing(state, name, state.claim(namespace, name)) {
        Backing::Missing(Kind::Claim, _) => format!("its claim {name} was not found"),
        Backing::Missing(Kind::Volume, volume) => {
            format!("the volume {volume} of its claim {name} was not found")
        }
        Backing::Missing(_, class) => {
            format!("the StorageClass {class} of its claim {name} was not found")
        }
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
