//! Finds the best node by looking at only the roomiest few of each cohort.

use super::Placer;
use super::filter::Needs;
use super::score::Taste;
use crate::state::{NodeId, PodEntry, Room, RoomTree};

/// The most nodes of one cohort that are scored. The scheduler, too, scores only a sample of a large cluster.
const SAMPLE: u32 = 6;

struct Search<'p, 'a> {
    placer: &'p Placer<'a>,
    pod: &'p PodEntry,
    except: Option<NodeId>,
    /// Worked out only once some node has room, so that a full cluster answers at once.
    wants: Option<(Needs<'p>, Taste<'p>)>,
    best: Option<(i64, NodeId)>,
    /// A node of the present cohort needs more room than this to be worth a look.
    floor: i64,
    scored: u32,
}

impl Placer<'_> {
    pub(super) fn search(&mut self, pod: &PodEntry, except: Option<NodeId>) -> Option<NodeId> {
        let (state, class) = (self.state, self.state.class(pod.class));
        self.refresh_trees(class.tolerates_cordon);
        let mut search = Search { placer: self, pod, except, wants: None, best: None, floor: -1, scored: 0 };
        if let Some(name) = &pod.pod.made_for {
            let (id, _) = state.node_named(name)?;
            search.consider(id, self.room(id));
            return search.best.map(|(_, id)| id);
        }
        for (index, cohort) in state.layout.cohorts().iter().enumerate() {
            if cohort.likeness.ready && (class.tolerates_cordon || !cohort.likeness.cordoned) {
                (search.floor, search.scored) = (-1, 0);
                search.descend(index, &cohort.tree, RoomTree::ROOT, self.room_in_tree(index, RoomTree::ROOT));
            }
        }
        if class.tolerates_cordon {
            // The trees show these as full.
            self.overlay.cordoned.iter().for_each(|id| search.consider(*id, self.room(*id)));
        }
        search.best.map(|(_, id)| id)
    }

    /// Every node that the pod fits, with its score, best first. This looks at the whole cluster.
    pub(crate) fn ranking(&self, pod: &PodEntry) -> Vec<(i64, NodeId)> {
        let (needs, taste) = (Needs::new(self, pod, None), Taste::new(self, pod.class));
        let rate = |id| {
            let site = self.site(id).filter(|site| self.filter(&needs, *site).is_ok())?;
            Some((taste.rate(self, site, self.room(id)).score, id))
        };
        let mut ranking: Vec<_> = self.state.nodes().filter_map(|(id, _)| rate(id)).collect();
        ranking.sort_by_key(|(score, id)| (-score, *id));
        ranking
    }
}

impl Search<'_, '_> {
    fn descend(&mut self, cohort: usize, tree: &RoomTree, at: usize, room: Room) {
        if room.score <= self.floor || !room.may_hold(&self.placer.state.class(self.pod.class).requests) {
            return;
        }
        if let Some(id) = tree.member_at(at) {
            return self.consider(id, room);
        }
        let mut children = [2 * at, 2 * at + 1].map(|child| (child, self.placer.room_in_tree(cohort, child)));
        if children[1].1.score > children[0].1.score {
            children.swap(0, 1);
        }
        for (child, room) in children {
            self.descend(cohort, tree, child, room);
        }
    }

    fn consider(&mut self, id: NodeId, room: Room) {
        let (placer, pod) = (self.placer, self.pod);
        let Some(site) = placer.site(id).filter(|_| Some(id) != self.except) else { return };
        let (needs, taste) =
            self.wants.get_or_insert_with(|| (Needs::new(placer, pod, None), Taste::new(placer, pod.class)));
        if let Err(misfit) = placer.filter(needs, site) {
            if misfit.holds_for_cohort(placer.state, needs, site.node) {
                self.floor = i64::MAX;
            }
            return;
        }
        let rating = taste.rate(placer, site, room);
        if self.best.is_none_or(|(score, best)| rating.score > score || (rating.score == score && id < best)) {
            self.best = Some((rating.score, id));
        }
        self.scored += 1;
        if self.scored == SAMPLE {
            self.floor = i64::MAX;
        } else if rating.unbeatable {
            self.floor = room.score;
        }
    }
}
