//! The scheduler's default preemption.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Placer;
use super::filter::Needs;
use crate::state::{BudgetId, NodeId, PodEntry, PodId};

/// How many workable nodes are compared. The scheduler, too, stops at a sample.
const SAMPLE: usize = 16;

/// What the scheduler minimises, in its order: broken budgets, then the victims' highest and summed priority.
type Harm = (usize, i32, i64);

impl<'a> Placer<'a> {
    /// The node that the scheduler would clear for a pod that fits nowhere, and the pods that it would delete.
    pub fn preemption(&mut self, pod: &PodEntry) -> Option<(NodeId, Vec<PodId>)> {
        self.preemptions(pod).into_iter().next()
    }

    /// The ways to preempt that do the least harm. The scheduler could take any of them.
    pub(crate) fn preemptions(&mut self, pod: &PodEntry) -> Vec<(NodeId, Vec<PodId>)> {
        let template = &pod.pod.template;
        if template.never_preempts || template.priority <= self.state.lowest_priority() {
            return Vec::new();
        }
        let before = self.checkpoint();
        self.vacate(pod);
        let nodes = self.nodes_to_clear(pod);
        let mut ways: Vec<_> =
            nodes.into_iter().filter_map(|node| Some((self.victims(pod, node)?, node))).take(SAMPLE).collect();
        self.roll_back(before);
        let least = ways.iter().map(|((harm, _), _)| *harm).min();
        ways.retain(|((harm, _), _)| Some(*harm) == least);
        ways.into_iter().map(|((_, victims), node)| (node, victims)).collect()
    }

    fn nodes_to_clear(&self, pod: &PodEntry) -> Vec<NodeId> {
        let needs = Needs::new(self, pod, None);
        let mut nodes = Vec::new();
        for cohort in self.state.layout.cohorts() {
            for (id, site) in cohort.tree.members().iter().filter_map(|id| Some((*id, self.site(*id)?))) {
                match self.filter(&needs, site) {
                    Err(misfit) if misfit.yields_to_preemption() => nodes.push(id),
                    Err(misfit) if misfit.holds_for_cohort(self.state, &needs, site.node) => break,
                    _ => {}
                }
            }
        }
        nodes.sort_unstable();
        nodes
    }

    /// Takes every lower pod off the node, then puts back all that it can, the most important first.
    fn victims(&mut self, pod: &PodEntry, node: NodeId) -> Option<(Harm, Vec<PodId>)> {
        let priority = |it: &PodEntry| it.pod.template.priority;
        let mut lower: Vec<&'a PodEntry> = self.residents(node).filter(|it| priority(it) < priority(pod)).collect();
        if lower.is_empty() {
            return None;
        }
        lower.sort_by_key(|it| (Reverse(priority(it)), it.pod.scheduled_at, &it.pod.name));
        let mut lower = self.mark_protected(lower);
        lower.sort_by_key(|(protected, _)| !protected);

        let before = self.checkpoint();
        lower.iter().for_each(|(_, it)| self.vacate(it));
        let workable = self.fits(pod, node);
        lower.retain(|(_, it)| {
            let without = self.checkpoint();
            self.assume(it, node);
            let in_the_way = workable && !self.fits(pod, node);
            if in_the_way {
                self.roll_back(without);
            }
            in_the_way
        });
        self.roll_back(before);

        // The offset makes each further victim count against a node, whatever the sign of its priority.
        let sum = lower.iter().map(|(_, it)| i64::from(priority(it)) - i64::from(i32::MIN)).sum();
        let harm = (lower.iter().filter(|it| it.0).count(), lower.iter().map(|(_, it)| priority(it)).max()?, sum);
        Some((harm, lower.iter().map(|(_, it)| it.id).collect()))
    }

    /// Says of each pod whether deleting it after those before it would break a budget.
    fn mark_protected(&self, pods: Vec<&'a PodEntry>) -> Vec<(bool, &'a PodEntry)> {
        let mut taken = FxHashMap::<BudgetId, u32>::default();
        let mut breaks = |id: &&BudgetId| {
            let taken = taken.entry(**id).or_default();
            *taken += 1;
            // The scheduler, unlike the API server, takes an empty selector to match nothing.
            self.state.budget(**id).budget.selector.as_ref().is_some_and(|selector| !selector.is_empty())
                && *taken > self.state.allowance(**id).disruptions
        };
        pods.into_iter()
            .map(|it| (self.state.class(it.class).budgets.iter().filter(&mut breaks).count() > 0, it))
            .collect()
    }

    /// Whether the pod passes every filter on this node.
    pub(crate) fn fits(&self, pod: &PodEntry, node: NodeId) -> bool {
        self.site(node).is_some_and(|site| self.filter(&Needs::new(self, pod, None), site).is_ok())
    }
}
