//! When a run first saw each change to the pods. Their own timestamps are cut to the second, and come from other clocks.

use std::time::Duration;

use remuda_model::state::{ClusterState, PodEntry, Revision, WorkloadId};
use remuda_model::time::Time;

/// The revisions at which a run has looked, each with the time. Both only grow.
#[derive(Debug, Clone, Default)]
pub(super) struct SeenRevisions(Vec<(Revision, Time)>);

impl SeenRevisions {
    pub(super) fn observe(&mut self, state: &ClusterState, now: Time) {
        let revision = state.revision();
        // A state that was built anew counts from the start again.
        if self.0.last().is_some_and(|(last, _)| *last > revision) {
            self.0.clear();
        }
        if self.0.last().is_none_or(|(last, _)| *last < revision) {
            self.0.push((revision, now));
        }
    }

    /// When a change was first seen. One from before the run is assumed to have come just before.
    pub(crate) fn seen_at(&self, change: Revision) -> Time {
        let first = self.0.partition_point(|(revision, _)| *revision < change);
        self.0
            .get(first)
            .or(self.0.last())
            .map(|(_, time)| *time)
            .unwrap_or_default()
    }

    /// When any pod last changed.
    pub(crate) fn last_change(&self) -> Time {
        self.0.last().map(|(_, time)| *time).unwrap_or_default()
    }

    /// When each of a workload's pods that is ready, but not yet for `minReadySeconds`, becomes available.
    pub(crate) fn warming<'a>(
        &'a self,
        state: &'a ClusterState,
        id: WorkloadId,
        now: Time,
    ) -> impl Iterator<Item = Time> + 'a {
        let min_ready = state.workload(id).min_ready();
        let pods = (!min_ready.is_zero())
            .then(|| state.pods_of_workload(id))
            .into_iter()
            .flatten();
        let ready_at = pods
            .filter(|entry| entry.pod.is_healthy())
            .filter_map(|entry| self.ready_since(entry));
        ready_at
            .map(move |time| time + min_ready)
            .filter(move |time| *time > now)
    }

    /// Whether the pod became healthy, or stopped being so, during this run.
    pub(crate) fn has_seen_change(&self, entry: &PodEntry) -> bool {
        self.0
            .first()
            .is_some_and(|(first, _)| entry.health_changed > *first)
    }

    pub(super) fn ready_since(&self, entry: &PodEntry) -> Option<Time> {
        if self.has_seen_change(entry) {
            return Some(self.seen_at(entry.health_changed));
        }
        let stated = entry.pod.ready_at? + Duration::from_secs(1);
        Some(
            self.0
                .first()
                .map_or(stated, |(_, start)| stated.min(*start)),
        )
    }
}
