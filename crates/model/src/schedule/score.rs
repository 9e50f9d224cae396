//! An approximation of the scheduler's default scoring, with its plugins' weights.

use super::Placer;
use super::filter::Site;
use super::topology::Census;
use crate::api::Effect;
use crate::state::{Class, ClassId, Room};

const TAINT_WEIGHT: i64 = 300 * Room::POINT;
const PREFERENCE_WEIGHT: i64 = 200 * Room::POINT;
/// A workload with more pods than this is spread well enough by free room alone.
const MOST_SIBLINGS: usize = 128;

/// What a pod prefers in a node.
pub(super) struct Taste<'a> {
    class: &'a Class,
    /// The classes that the default spreading keeps it away from.
    siblings: &'a [ClassId],
    /// The score for each counted pod in the node's domain, and whether a cohort lies in one domain.
    crowds: Vec<(i64, Census<'a>, bool)>,
}

/// How much a pod likes a node.
#[derive(Clone, Copy)]
pub(super) struct Rating {
    pub(super) score: i64,
    /// No node of its cohort with less room can score much higher.
    pub(super) unbeatable: bool,
}

impl<'a> Taste<'a> {
    pub(super) fn new(placer: &Placer<'a>, id: ClassId) -> Taste<'a> {
        let (state, class) = (placer.state, placer.state.class(id));
        let (template, ties, mut crowds) = (&class.template, state.ties(class), Vec::new());
        let total: i64 = template.preferred_pods.iter().map(|(weight, _)| i64::from(*weight).abs()).sum();
        for ((weight, term), selected) in template.preferred_pods.iter().zip(&ties.preferred) {
            let Some(census) = Census::of_classes(placer, &term.topology_key, selected) else { continue };
            let each = PREFERENCE_WEIGHT * i64::from(*weight) / total.max(1);
            crowds.push((each, census, state.layout.is_shared(&term.topology_key)));
        }
        // A pod is drawn to those that must be beside it, strongly enough to outweigh the default spreading.
        for (class, key) in &ties.attracting {
            let census = Census::of_classes(placer, key, &[*class]);
            crowds.extend(census.map(|census| (PREFERENCE_WEIGHT, census, state.layout.is_shared(key))));
        }
        for (spread, counted) in template.spread.iter().zip(&ties.spread).filter(|(it, _)| !it.required) {
            let Some(mut census) = Census::new(state, &spread.topology_key) else { continue };
            counted.iter().for_each(|class| census.add(placer, *class, |it| !it.terminating));
            let each = -PREFERENCE_WEIGHT / (i64::from(spread.max_skew.max(1)) + i64::from(census.total().max(0)) / 3);
            crowds.push((each, census, state.layout.is_shared(&spread.topology_key)));
        }
        let few = |classes: &&[ClassId]| {
            classes.len() <= MOST_SIBLINGS
                && classes.iter().map(|it| state.class(*it).pods.len()).sum::<usize>() <= MOST_SIBLINGS
        };
        let workload = state.workload_of(id).filter(|_| template.spread.is_empty());
        Taste { class, siblings: workload.map(|it| it.classes.as_slice()).filter(few).unwrap_or_default(), crowds }
    }

    /// What the pod's own requests add to the score for free room: less room, and balance between CPU and memory.
    fn fit(&self, placer: &Placer, site: Site) -> i64 {
        let (asked, used, total) = (&self.class.requests, placer.used(site.id), &site.node.allocatable);
        let share = |part: i64, whole: i64| (part as f64 / whole.max(1) as f64).min(1.0);
        let (cpu, memory) = (share(asked.cpu, total.cpu), share(asked.memory, total.memory));
        let imbalance = (cpu + share(used.cpu, total.cpu) - memory - share(used.memory, total.memory)).abs();
        (-50.0 * (cpu + memory + imbalance) * Room::POINT as f64) as i64
    }

    pub(super) fn rate(&self, placer: &Placer, site: Site, room: Room) -> Rating {
        let template = &self.class.template;
        let mut rating = Rating { score: room.score + self.fit(placer, site), unbeatable: true };
        let discouraged =
            site.node.taints.iter().any(|it| it.effect == Effect::PreferNoSchedule && !template.tolerates(it));
        if discouraged {
            rating.score -= TAINT_WEIGHT;
        }
        let total: i64 = template.preferred_nodes.iter().map(|(weight, _)| i64::from(*weight)).sum();
        for (weight, term) in &template.preferred_nodes {
            if term.matches(&site.node.name, &site.node.labels) {
                rating.score += PREFERENCE_WEIGHT * i64::from(*weight) / total.max(1);
            } else {
                rating.unbeatable &= placer.state.layout.decides(std::slice::from_ref(term));
            }
        }
        for (each, census, by_cohort) in &self.crowds {
            let count = i64::from(census.at(site).unwrap_or(0));
            rating.score += each * count;
            rating.unbeatable &= *by_cohort || (count == 0 && *each < 0);
        }
        let zones = placer.state.layout.zones();
        let zone = site.id.and_then(|id| zones.domain(id));
        let (mut on_node, mut in_zone, mut all) = (0, 0, 0);
        for class in self.siblings {
            placer.each_seat(*class, |seat, weight| {
                let weight = if seat.terminating { 0 } else { i64::from(weight) };
                on_node += weight * i64::from(Some(seat.node) == site.id);
                in_zone += weight * i64::from(zone.is_some() && zones.domain(seat.node) == zone);
                all += weight;
            });
        }
        // The default constraints, with a skew of 3 by host and 5 by zone, soften each sibling's weight.
        rating.score -= PREFERENCE_WEIGHT * (4 * on_node + 3 * in_zone) / (16 + all.max(0));
        rating.unbeatable &= on_node == 0;
        rating
    }
}
