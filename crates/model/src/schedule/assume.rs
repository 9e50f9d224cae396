//! Fills in what a partial dump lacks, and says what was assumed.

use std::collections::BTreeSet;

use super::volumes::{Backing, backing};
use crate::api::{Claim, Kind, NodeTerm, Object, Operator, OwnerKind, Requirement, Volume};
use crate::names;
use crate::phrase::counted;
use crate::state::{BudgetEntry, ClusterState, PodEntry, WorkloadEntry};

/// Makes a state ready for pods to move in it, and returns each assumption as a sentence.
pub fn assume_missing(state: &mut ClusterState) -> Vec<String> {
    let assumed = assumptions(state);
    state.freeze_scales();
    let stand_ins: Vec<Object> = state
        .pods()
        .flat_map(|pod| unlisted_claims(state, pod).flat_map(|claim| stand_in(state, pod, claim)))
        .collect();
    stand_ins.into_iter().for_each(|object| state.put(object));
    assumed
}

/// What is taken for granted because the source did not list a kind that its pods depend on.
pub fn assumptions(state: &ClusterState) -> Vec<String> {
    let unlisted = |kind| !state.listed.contains(&kind);
    let movers = || {
        state
            .pods()
            .filter(|entry| !entry.pod.is_finished() && !state.class(entry.class).stays_with_node)
    };
    let mut assumed = Vec::new();
    if unlisted(Kind::Pod) && state.pods().next().is_none() {
        assumed.push("No pods were listed, so the nodes are assumed to be empty.".to_owned());
    }
    if unlisted(Kind::Budget) && state.budgets().next().is_none() && movers().next().is_some() {
        assumed
            .push("No PodDisruptionBudgets were listed, so none is assumed to exist.".to_owned());
    }
    let counts_unseen_pods = |(_, entry): &(_, &BudgetEntry)| {
        let seen = || {
            entry
                .classes
                .iter()
                .map(|class| state.class(*class).pods.len())
                .sum::<usize>()
        };
        entry
            .budget
            .status
            .as_ref()
            .is_some_and(|status| status.current_healthy as usize > seen())
    };
    if let Some((_, entry)) = state.budgets().find(counts_unseen_pods) {
        let name = entry.budget.full_name();
        assumed.push(format!(
            "PodDisruptionBudget {name} counts more pods than were listed. Those are assumed to be gone."
        ));
    }
    let guessed = state
        .workloads()
        .filter(|(_, workload)| workload.active > 0 && workload.object.is_none());
    let kinds: BTreeSet<_> = guessed
        .filter_map(|(_, workload)| listed_as(workload))
        .filter(|kind| unlisted(*kind))
        .collect();
    let scaled: Vec<_> = kinds
        .iter()
        .filter(|kind| **kind != Kind::DaemonSet)
        .map(|kind| format!("{kind:?}s"))
        .collect();
    if !scaled.is_empty() {
        assumed.push(format!(
            "No {} were listed, so each is assumed to want as many pods as it has.",
            scaled.join(" or ")
        ));
    }
    if kinds.contains(&Kind::DaemonSet) {
        assumed
            .push("No DaemonSets were listed, so each is assumed to be like its pods.".to_owned());
    }
    let tied = movers()
        .filter(|pod| unlisted_claims(state, pod).next().is_some())
        .count();
    if tied > 0 {
        let missing = if unlisted(Kind::Claim) {
            "PersistentVolumeClaims"
        } else {
            "PersistentVolumes"
        };
        let pods = counted(tied, "pod");
        assumed.push(format!(
            "No {missing} were listed, so a pod with a claim is assumed to be tied to its present zone ({pods})."
        ));
    }
    let attaches = |pod: &PodEntry| {
        pod.pod.claims.iter().any(|claim| {
            state
                .volume_of(&pod.pod.template.namespace, claim)
                .is_some_and(|volume| volume.driver.is_some())
        })
    };
    if unlisted(Kind::AttachLimits) && movers().any(attaches) {
        assumed.push(
            "No CSINodes were listed, so a node is assumed to attach any number of volumes."
                .to_owned(),
        );
    }
    if unlisted(Kind::Service)
        && state
            .webhooks
            .values()
            .flat_map(|webhooks| &webhooks.hooks)
            .any(|hook| hook.fails_closed && hook.admits_pods)
    {
        assumed.push(
            "No Services were listed, so each admission webhook is assumed to keep answering."
                .to_owned(),
        );
    }
    assumed
}

fn listed_as(workload: &WorkloadEntry) -> Option<Kind> {
    match workload.key.kind {
        OwnerKind::Deployment => Some(Kind::Deployment),
        OwnerKind::ReplicaSet => Some(Kind::ReplicaSet),
        OwnerKind::StatefulSet => Some(Kind::StatefulSet),
        OwnerKind::DaemonSet => Some(Kind::DaemonSet),
        OwnerKind::ReplicationController => Some(Kind::ReplicationController),
        OwnerKind::Job | OwnerKind::Other { .. } => None,
    }
}

pub(super) fn unlisted_claims<'a>(
    state: &'a ClusterState,
    pod: &'a PodEntry,
) -> impl Iterator<Item = &'a String> {
    pod.pod.claims.iter().filter(|name| {
        let found = backing(state, name, state.claim(&pod.pod.template.namespace, name));
        pod.node.is_some() && matches!(found, Backing::Unlisted(Kind::Claim | Kind::Volume))
    })
}

/// A claim and a volume that tie a pod to the zone that it is in.
fn stand_in(state: &ClusterState, pod: &PodEntry, name: &str) -> [Object; 2] {
    let namespace = &pod.pod.template.namespace;
    let fresh = || Claim {
        namespace: namespace.clone(),
        name: name.to_owned(),
        ..Claim::default()
    };
    let mut claim = state.claim(namespace, name).cloned().unwrap_or_else(fresh);
    let volume = claim
        .volume
        .get_or_insert_with(|| format!("assumed.{namespace}.{name}"))
        .clone();
    let node_affinity = pod.node.and_then(|id| state.node(id)?.zone()).map(|zone| {
        let in_zone = |key: &str| NodeTerm {
            expressions: vec![Requirement {
                key: key.to_owned(),
                operator: Operator::In,
                values: vec![zone.to_owned()],
            }],
            fields: Vec::new(),
        };
        vec![in_zone(names::ZONE), in_zone(names::LEGACY_ZONE)]
    });
    [
        Object::Claim(Box::new(claim)),
        Object::Volume(Box::new(Volume {
            name: volume,
            node_affinity,
            ..Volume::default()
        })),
    ]
}
