//! An approximation of the scheduler's default scoring, with its plugins' weights.

use super::Placer;
use super::filter::NodeSite;
use super::topology::DomainCounts;
use crate::api::Effect;
use crate::state::{Class, ClassId, RoomIndex};

const TAINT_WEIGHT: i64 = 300 * RoomIndex::POINT;
const PREFERENCE_WEIGHT: i64 = 200 * RoomIndex::POINT;
/// A workload with more pods than this is spread well enough by free room alone.
const MOST_SIBLINGS: usize = 128;

/// What a pod prefers in a node.
pub(super) struct Preferences<'a> {
    class: &'a Class,
    /// The classes that the default spreading keeps it away from.
    siblings: &'a [ClassId],
    /// The score for each counted pod in the node's domain, and whether a cohort lies in one domain.
    crowds: Vec<(i64, DomainCounts<'a>, bool)>,
}

/// How much a pod likes a node.
#[derive(Clone, Copy)]
pub(super) struct Rating {
    pub(super) score: i64,
    /// No node of its cohort with less room can score much higher.
    pub(super) unbeatable: bool,
}

impl<'a> Preferences<'a> {
    pub(super) fn new(placer: &Placer<'a>, id: ClassId) -> Preferences<'a> {
        let state = placer.state;
        let class = placer.state.class(id);
        let template = &class.template;
        let ties = state.ties(class);
        let mut crowds = Vec::new();
        let total: i64 = template
            .preferred_pods
            .iter()
            .map(|(weight, _)| i64::from(*weight).abs())
            .sum();
        for ((weight, term), selected) in template.preferred_pods.iter().zip(&ties.preferred) {
            let Some(counts) = DomainCounts::of_classes(placer, &term.topology_key, selected)
            else {
                continue;
            };
            let each = PREFERENCE_WEIGHT * i64::from(*weight) / total.max(1);
            crowds.push((each, counts, state.layout.is_shared(&term.topology_key)));
        }
        // A pod is drawn to those that must be beside it, strongly enough to outweigh the default spreading.
        for (class, key) in &ties.attracting {
            let counts = DomainCounts::of_classes(placer, key, &[*class]);
            crowds.extend(
                counts.map(|counts| (PREFERENCE_WEIGHT, counts, state.layout.is_shared(key))),
            );
        }
        for (spread, counted) in template
            .spread
            .iter()
            .zip(&ties.spread)
            .filter(|(spread, _)| !spread.required)
        {
            let Some(mut counts) = DomainCounts::new(state, &spread.topology_key) else {
                continue;
            };
            counted
                .iter()
                .for_each(|class| counts.add(placer, *class, |machine| !machine.terminating));
            let each = -PREFERENCE_WEIGHT
                / (i64::from(spread.max_skew.max(1)) + i64::from(counts.total().max(0)) / 3);
            crowds.push((each, counts, state.layout.is_shared(&spread.topology_key)));
        }
        let few = |classes: &&[ClassId]| {
            classes.len() <= MOST_SIBLINGS
                && classes
                    .iter()
                    .map(|class| state.class(*class).pods.len())
                    .sum::<usize>()
                    <= MOST_SIBLINGS
        };
        let workload = state.workload_of(id).filter(|_| template.spread.is_empty());
        Preferences {
            class,
            siblings: workload
                .map(|workload| workload.classes.as_slice())
                .filter(few)
                .unwrap_or_default(),
            crowds,
        }
    }

    /// What the pod's own requests add to the score for free room: less room, and balance between CPU and memory.
    fn fit(&self, placer: &Placer, site: NodeSite) -> i64 {
        let asked = &self.class.requests;
        let used = placer.used(site.id);
        let total = &site.node.allocatable;
        let share = |part: i64, whole: i64| (part as f64 / whole.max(1) as f64).min(1.0);
        let cpu = share(asked.cpu, total.cpu);
        let memory = share(asked.memory, total.memory);
        let imbalance =
            (cpu + share(used.cpu, total.cpu) - memory - share(used.memory, total.memory)).abs();
        (-50.0 * (cpu + memory + imbalance) * RoomIndex::POINT as f64) as i64
    }

    pub(super) fn rate(&self, placer: &Placer, site: NodeSite, room: RoomIndex) -> Rating {
        let template = &self.class.template;
        let mut rating = Rating {
            score: room.score + self.fit(placer, site),
            unbeatable: true,
        };
        let discouraged =
            site.node.taints.iter().any(|taint| {
                taint.effect == Effect::PreferNoSchedule && !template.tolerates(taint)
            });
        if discouraged {
            rating.score -= TAINT_WEIGHT;
        }
        let total: i64 = template
            .preferred_nodes
            .iter()
            .map(|(weight, _)| i64::from(*weight))
            .sum();
        for (weight, term) in &template.preferred_nodes {
            if term.matches(&site.node.name, &site.node.labels) {
                rating.score += PREFERENCE_WEIGHT * i64::from(*weight) / total.max(1);
            } else {
                rating.unbeatable &= placer.state.layout.decides(std::slice::from_ref(term));
            }
        }
        for (each, counts, by_cohort) in &self.crowds {
            let count = i64::from(counts.at(site).unwrap_or(0));
            rating.score += each * count;
            rating.unbeatable &= *by_cohort || (count == 0 && *each < 0);
        }
        let zones = placer.state.layout.zones();
        let zone = site.id.and_then(|id| zones.domain(id));
        let mut on_node = 0;
        let mut in_zone = 0;
        let mut all = 0;
        for class in self.siblings {
            placer.each_seat(*class, |seat, weight| {
                let weight = if seat.terminating {
                    0
                } else {
                    i64::from(weight)
                };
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
