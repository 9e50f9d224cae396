//! Brings pods' data into the processor's cache ahead of work on them.
//!
//! In a large cluster nearly every read misses the cache, and working on one pod is a chain of reads that each wait for
//! the last. Reading one link of many pods' chains in a tight loop lets those waits overlap. It changes no result.

use std::hint::black_box;

use smallvec::SmallVec;

use super::{ClusterState, PodEntry, PodId};

/// How many pods are worth fetching together. More would push one another out again.
pub const PREFETCH_BATCH: usize = 32;

impl ClusterState {
    /// Fetches what judging, placing or changing these pods will read.
    pub fn prefetch(&self, pods: impl IntoIterator<Item = PodId>) {
        let entries: SmallVec<[&PodEntry; PREFETCH_BATCH]> = pods.into_iter().filter_map(|id| self.pod(id)).collect();
        let classes = || entries.iter().map(|entry| self.class(entry.class));
        let first = |text: &str| text.bytes().next();
        for PodEntry { pod, node, id, .. } in &entries {
            let node = node.map(|id| self.node_entry(id)).map(|it| (it.used.cpu, it.pods.len()));
            black_box((first(&pod.name), first(&pod.uid), pod.node.as_deref().map(first), node));
            black_box((pod.claims.len(), pod.deleted_by, pod.ready, self.pods.place_in_class[id.0 as usize]));
        }
        for class in classes() {
            black_box((class.requests.cpu, class.workload, class.tolerates_cordon, class.ties.get().is_some()));
            black_box((class.pods.first().copied(), class.seats.first().copied(), class.seats.last().copied()));
        }
        for class in classes() {
            let template = &class.template;
            black_box((template.spread.len(), template.anti_affinity.len(), template.tolerations.len()));
            black_box((template.node_selector.len(), template.empty_dirs.len(), template.priority));
            black_box((first(&template.namespace), template.owner.as_ref().map(|owner| first(&owner.name))));
            black_box(class.workload.map(|id| self.workload(id)).map(|it| (it.active, it.scale(), it.classes.len())));
            black_box(
                class.budgets.first().map(|id| self.budget(*id)).map(|it| (it.budget.limit, it.workloads().next())),
            );
        }
    }
}
