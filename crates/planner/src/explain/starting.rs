//! Tells a pod that is on its way to being ready from one that is failing.

use std::time::Duration;

use remuda_model::api::{Actor, Phase, Pod};
use remuda_model::state::{ClusterState, PodEntry};
use remuda_model::time::Time;

/// How long a pod may take to pull its images and run its init containers.
const LONGEST_SET_UP: Duration = Duration::from_secs(10 * 60);
/// How long it may run unready, unless its siblings took over half of that.
const LONGEST_WARM_UP: Duration = Duration::from_secs(2 * 60);

/// Whether one of a pod's containers has crashed, or waits for more than its turn.
pub(crate) fn is_failing(pod: &Pod) -> bool {
    pod.unready_container.as_deref().is_some_and(|container| {
        container.last_exit.is_some()
            || container
                .waiting
                .as_deref()
                .is_some_and(|reason| !["ContainerCreating", "PodInitializing"].contains(&reason))
    })
}

/// Whether a pod that has a node and is not ready can be expected to be soon.
///
/// One that runs must have come after a sibling was ready. Otherwise nothing shows that it only needs time.
pub fn is_starting_up(state: &ClusterState, entry: &PodEntry, now: Time) -> bool {
    let pod = &entry.pod;
    let is_on_sound_node = entry
        .node
        .and_then(|id| state.node(id))
        .is_some_and(|node| node.is_ready());
    let Some(began) = pod.scheduled_at.or(pod.created) else {
        return false;
    };
    if pod.ready || !pod.is_active() || is_failing(pod) || !is_on_sound_node {
        return false;
    }
    if pod.phase == Phase::Pending {
        return began + LONGEST_SET_UP > now;
    }
    let siblings = state
        .class(entry.class)
        .workload
        .into_iter()
        .flat_map(|id| state.pods_of_workload(id));
    let mut ready = siblings
        .map(|sibling| &sibling.pod)
        .filter(|sibling| sibling.is_healthy());
    ready.any(|sibling| {
        let allowed = LONGEST_WARM_UP.max(2 * sibling.start_time().unwrap_or_default());
        sibling
            .ready_at
            .or(sibling.created)
            .is_some_and(|since| since < began)
            && began + allowed > now
    })
}

/// Makes the pods that are starting ready, in a copy of the cluster that is to be judged. A run waits for them. So it
/// does for those that a killed drain has just moved. Returns their names.
pub fn assume_starting_pods_get_ready(state: &mut ClusterState, now: Time) -> Vec<String> {
    let marks = state.nodes().filter_map(|(_, node)| node.marks.as_ref());
    let drain_began = marks
        .filter(|marks| marks.actor == Actor::Drain)
        .map(|marks| marks.since)
        .min();
    let was_just_moved = |entry: &PodEntry| {
        let pod = &entry.pod;
        drain_began.is_some_and(|began| pod.is_made_since(began))
            && pod.created.is_some_and(|at| at + LONGEST_WARM_UP > now)
            && entry
                .node
                .and_then(|id| state.node(id))
                .is_some_and(|node| !node.unschedulable)
    };
    let unready = state
        .pods()
        .filter(|entry| entry.pod.is_active() && !entry.pod.ready);
    let starting =
        unready.filter(|entry| is_starting_up(state, entry, now) || was_just_moved(entry));
    let (ids, names): (Vec<_>, Vec<_>) = starting
        .map(|entry| (entry.id, entry.pod.full_name()))
        .unzip();
    for id in ids {
        state.update_pod(id, |pod| (pod.phase, pod.ready) = (Phase::Running, true));
    }
    names
}
