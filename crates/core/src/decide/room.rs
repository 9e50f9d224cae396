//! Where replacements would run, given all that is already on its way.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::schedule::Placer;
use crate::state::{ClassId, ClusterState, NodeId, PodEntry};

/// A [`Placer`] that has set room aside for pending pods. It is made only when first asked.
pub(super) struct Room<'a> {
    state: &'a ClusterState,
    in_flight: Vec<NodeId>,
    placer: Option<Placer<'a>>,
    /// Pending pods that fit nowhere.
    homeless: Vec<&'a PodEntry>,
    /// Spares the search for a pod whose twin on the same node did not fit.
    full_for: FxHashSet<(ClassId, Option<NodeId>)>,
    /// Room is set aside on a roomy node, without asking which the scheduler would prefer.
    pub is_rough: bool,
}

impl<'a> Room<'a> {
    pub fn new(state: &'a ClusterState, in_flight: Vec<NodeId>) -> Self {
        Room { state, in_flight, placer: None, homeless: Vec::new(), full_for: FxHashSet::default(), is_rough: false }
    }

    /// Sets room aside for a pod's replacement, if there is any.
    pub fn reserve(&mut self, entry: &PodEntry) -> bool {
        let twins = entry.pod.claims.is_empty().then_some((entry.class, entry.node));
        if twins.is_some_and(|it| self.full_for.contains(&it)) {
            return false;
        }
        let fits = match self.is_rough {
            true => self.placer().try_move_anywhere(entry).is_some(),
            false => self.placer().try_move(entry).is_some(),
        };
        self.full_for.extend(twins.filter(|_| !fits));
        fits
    }

    /// Sets room aside for a second pod beside this one, if there is any.
    pub fn reserve_beside(&mut self, entry: &PodEntry) -> bool {
        let placer = self.placer();
        placer.best(entry).map(|node| placer.assume(entry, node)).is_some()
    }

    /// The pending pods that fit nowhere.
    pub fn homeless(&mut self) -> Vec<&'a PodEntry> {
        self.placer();
        self.homeless.clone()
    }

    pub fn placer(&mut self) -> &mut Placer<'a> {
        let (state, in_flight, homeless) = (self.state, &self.in_flight, &mut self.homeless);
        self.placer.get_or_insert_with(|| {
            let mut placer = Placer::new(state);
            let mut hopeless = FxHashSet::default();
            for entry in state.pending_pods().filter(|entry| !state.class(entry.class).stays_with_node) {
                let twins = entry.pod.claims.is_empty().then_some(entry.class);
                match twins.is_none_or(|it| !hopeless.contains(&it)).then(|| placer.best(entry)).flatten() {
                    Some(node) => placer.assume(entry, node),
                    None => {
                        hopeless.extend(twins);
                        homeless.push(entry);
                    }
                }
            }
            // Replacements that their controllers have yet to create.
            let mut expected = FxHashMap::default();
            for entry in in_flight.iter().flat_map(|id| state.pods_on(*id)).filter(|it| it.pod.deleted_by.is_some()) {
                let Some(id) = state.class(entry.class).workload else { continue };
                let workload = state.workload(id);
                if workload.active < workload.scale() {
                    let count: &mut u32 = expected.entry(id).or_default();
                    if workload.active + *count < workload.scale() {
                        *count += 1;
                        placer.try_move(entry);
                    }
                }
            }
            placer
        })
    }
}
