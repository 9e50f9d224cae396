//! Why a workload lacks a ready pod.

use std::collections::BTreeMap;

use remuda_model::accept;
use remuda_model::api::{OwnerKind, Pod};
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::phrase::{blocker, comment, kubectl, quote};
use remuda_model::schedule::{Placer, unmodelled};
use remuda_model::state::{ClusterState, PodEntry, WorkloadId};

/// An object whose events may say what is wrong.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventSubject {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

/// The newest warning that the cluster has for each of some objects.
pub type Events = BTreeMap<EventSubject, String>;

/// The pod that best explains why a workload is short: of those that are not ready, the newest that is to stay.
pub(super) fn culprit(state: &ClusterState, id: WorkloadId) -> Option<&PodEntry> {
    let unready = state
        .pods_of_workload(id)
        .filter(|entry| !entry.pod.is_healthy() && !entry.pod.is_finished());
    // One that is stopping holds up only a controller that reuses its name.
    let in_the_way =
        unready.filter(|entry| entry.pod.is_active() || state.workload(id).replaces_in_turn());
    in_the_way.max_by_key(|entry| (entry.pod.is_active(), entry.pod.created))
}

/// The object to ask about: that pod, or else the controller that has made none.
pub(super) fn event_subject(state: &ClusterState, id: WorkloadId) -> EventSubject {
    let key = &state.workload(id).key;
    let (kind, name) = match culprit(state, id) {
        Some(entry) => ("Pod".to_owned(), entry.pod.name.clone()),
        None => (key.kind.to_string(), key.name.clone()),
    };
    EventSubject {
        namespace: key.namespace.clone(),
        kind,
        name,
    }
}

/// Why a workload is short of a ready pod.
pub(super) fn short_blocker(state: &ClusterState, id: WorkloadId, events: &Events) -> Blocker {
    let event = events
        .get(&event_subject(state, id))
        .map(|event| format!(" Its latest warning: {}.", event.trim_end_matches('.')));
    let Some(entry) = culprit(state, id) else {
        return missing_pod(state, id, event);
    };
    let pod = &entry.pod;
    let mut placer = Placer::new(state);
    let unplaced = match pod.node {
        None if placer.best(entry).is_none() => Some(placer.why_not(entry)),
        None => unmodelled(state, entry),
        Some(_) => None,
    };
    let found = unplaced.unwrap_or_else(|| {
        let place = match &pod.node {
            Some(node) if pod.deleted_by.is_some() => format!("has not stopped on {node}"),
            Some(node) => format!("is not ready on {node}"),
            None => "has no node".to_owned(),
        };
        let message = format!(
            "{} {place}{}.",
            pod.full_name(),
            container_state(pod).unwrap_or_default()
        );
        let fix = kubectl(&pod.template.namespace, "describe", "pod", &pod.name);
        blocker(
            BlockReason::NotReady,
            pod,
            state.workload(id).key.to_string(),
            message,
            fix,
        )
    });
    Blocker {
        message: found.message + &event.unwrap_or_default(),
        ..found
    }
}

/// The same for a workload whose moved pod has stopped the run.
pub(super) fn overdue_blocker(state: &ClusterState, id: WorkloadId, events: &Events) -> Blocker {
    let found = short_blocker(state, id, events);
    let key = &state.workload(id).key;
    let flag = accept::flag(
        BlockReason::NotReady,
        &format!("{}/{}", key.namespace, key.name),
    );
    let message = format!(
        "{} remuda moved a pod of {key}, and moves no more until that runs again, or with {flag}.",
        found.message
    );
    Blocker { message, ..found }
}

fn container_state(pod: &Pod) -> Option<String> {
    let container = pod.unready_container.as_ref()?;
    let ended = container
        .last_exit
        .as_ref()
        .map(|(code, reason)| format!("last ended with exit code {code} ({reason})"));
    let state = match (&container.waiting, ended) {
        (Some(reason), Some(ended)) => format!("is waiting ({reason}), and {ended}"),
        (Some(reason), None) => format!("is waiting ({reason})"),
        (None, Some(ended)) => ended,
        (None, None) => "does not pass its probes".to_owned(),
    };
    Some(format!(": container {} {state}", container.name))
}

fn missing_pod(state: &ClusterState, id: WorkloadId, event: Option<String>) -> Blocker {
    let workload = state.workload(id);
    let key = &workload.key;
    // A Deployment repeats the condition of its ReplicaSet, but only a moment later.
    let sets = state
        .workloads()
        .filter_map(|(_, workload)| workload.object.as_ref())
        .filter(|set| {
            set.key.namespace == key.namespace
                && set
                    .owner
                    .as_ref()
                    .is_some_and(|owner| (&owner.kind, &owner.name) == (&key.kind, &key.name))
        });
    let failure = workload
        .object
        .iter()
        .chain(sets)
        .find_map(|object| object.replica_failure.as_ref());
    let (reason, message) = match failure {
        Some(failure) => (
            BlockReason::NotAdmitted,
            format!(
                "{key} cannot create a pod (ReplicaFailure): {}.",
                failure.trim_end_matches('.')
            ),
        ),
        None if workload.active == workload.healthy
            && !workload.min_ready().is_zero()
            && workload.active >= workload.scale() =>
        {
            (
                BlockReason::NotReady,
                format!("A new pod of {key} has not yet been ready for its minReadySeconds."),
            )
        }
        None => (
            BlockReason::NotReady,
            format!(
                "{key} has not replaced the pod that was evicted.{}",
                event.unwrap_or_default()
            ),
        ),
    };
    let fix = kubectl(
        &key.namespace,
        "describe",
        &quote(&key.kind.to_string().to_lowercase()),
        &key.name,
    );
    let hint = matches!(key.kind, OwnerKind::Other { .. })
        .then(|| comment("and read the log of its controller"));
    Blocker {
        reason,
        pod: None,
        node: None,
        cause: key.to_string(),
        message,
        fix: fix + &hint.unwrap_or_default(),
        context: Default::default(),
    }
}
