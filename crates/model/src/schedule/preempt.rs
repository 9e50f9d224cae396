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

/// A node, and the pods that would be deleted to make room on it.
pub struct Preemption<'a> {
    pub node: NodeId,
    pub victims: Vec<&'a PodEntry>,
    harm: Harm,
}

impl<'a> Placer<'a> {
    /// The node that the scheduler would clear for a pod that fits nowhere, and the pods that it would delete.
    ///
    /// An assumed pod is never a victim.
    pub fn preemption(&mut self, pod: &PodEntry) -> Option<(NodeId, Vec<PodId>)> {
        let before = self.checkpoint();
        self.vacate(pod);
        let way = self
            .ways_to_preempt(pod, |placer, node| placer.residents(node).collect())
            .into_iter()
            .next();
        self.roll_back(before);
        way.map(|way| {
            (
                way.node,
                way.victims.iter().map(|victim| victim.id).collect(),
            )
        })
    }

    /// The ways to preempt that do the least harm, of which the scheduler could take any. Assumed pods may be victims.
    pub fn preemptions(
        &mut self,
        pod: &PodEntry,
        except: impl Fn(NodeId) -> bool,
    ) -> Vec<Preemption<'a>> {
        self.ways_to_preempt(pod, |placer, node| {
            if except(node) {
                Vec::new()
            } else {
                placer.occupants(node).collect()
            }
        })
    }

    fn ways_to_preempt(
        &mut self,
        pod: &PodEntry,
        exposed: impl Fn(&Self, NodeId) -> Vec<&'a PodEntry>,
    ) -> Vec<Preemption<'a>> {
        let state = self.state;
        let template = &pod.pod.template;
        let mut ways = Vec::new();
        if template.never_preempts || template.priority <= state.lowest_priority() {
            return ways;
        }
        let needs = Needs::new(self, pod, None);
        for cohort in state.layout.cohorts() {
            for &id in cohort.tree.members() {
                let Some(site) = self.site(id).filter(|_| ways.len() < SAMPLE) else {
                    break;
                };
                match self.filter(&needs, site) {
                    Err(failure) if failure.yields_to_preemption() => {
                        ways.extend(self.clear(pod, id, exposed(self, id)))
                    }
                    Err(failure) if failure.holds_for_cohort(state, &needs, site.node) => break,
                    _ => {}
                }
            }
        }
        let least = ways.iter().map(|way| way.harm).min();
        ways.retain(|way| Some(way.harm) == least);
        ways.sort_by_key(|way| way.node);
        ways
    }

    /// Takes every lower pod off the node, then puts back all that it can, the most important first.
    fn clear(
        &mut self,
        pod: &PodEntry,
        node: NodeId,
        mut lower: Vec<&'a PodEntry>,
    ) -> Option<Preemption<'a>> {
        let priority = |entry: &PodEntry| entry.pod.template.priority;
        lower.retain(|victim| priority(victim) < priority(pod));
        if lower.is_empty() {
            return None;
        }
        lower.sort_by_key(|entry| {
            (
                Reverse(priority(entry)),
                entry.pod.scheduled_at,
                &entry.pod.name,
            )
        });
        let mut lower = self.mark_protected(lower);
        lower.sort_by_key(|(protected, _)| !protected);

        let before = self.checkpoint();
        lower
            .iter()
            .for_each(|(_, victim)| self.withdraw(victim, node));
        let workable = self.fits(pod, node);
        lower.retain(|(_, victim)| {
            let without = self.checkpoint();
            self.assume(victim, node);
            let in_the_way = workable && !self.fits(pod, node);
            if in_the_way {
                self.roll_back(without);
            }
            in_the_way
        });
        self.roll_back(before);

        // The offset makes each further victim count against a node, whatever the sign of its priority.
        let sum = lower
            .iter()
            .map(|(_, victim)| i64::from(priority(victim)) - i64::from(i32::MIN))
            .sum();
        let harm = (
            lower.iter().filter(|victim| victim.0).count(),
            lower.iter().map(|(_, victim)| priority(victim)).max()?,
            sum,
        );
        Some(Preemption {
            node,
            victims: lower.into_iter().map(|(_, victim)| victim).collect(),
            harm,
        })
    }

    /// Says of each pod whether deleting it after those before it would break a budget.
    fn mark_protected(&self, pods: Vec<&'a PodEntry>) -> Vec<(bool, &'a PodEntry)> {
        let mut taken = FxHashMap::<BudgetId, u32>::default();
        let mut breaks = |id: &&BudgetId| {
            let taken = taken.entry(**id).or_default();
            *taken += 1;
            // The scheduler, unlike the API server, takes an empty selector to match nothing.
            self.state
                .budget(**id)
                .budget
                .selector
                .as_ref()
                .is_some_and(|selector| !selector.is_empty())
                && *taken > self.state.allowance(**id).disruptions
        };
        pods.into_iter()
            .map(|entry| {
                (
                    self.state
                        .class(entry.class)
                        .budgets
                        .iter()
                        .filter(&mut breaks)
                        .count()
                        > 0,
                    entry,
                )
            })
            .collect()
    }

    /// Whether the pod passes every filter on this node.
    pub(super) fn fits(&self, pod: &PodEntry, node: NodeId) -> bool {
        self.site(node)
            .is_some_and(|site| self.filter(&Needs::new(self, pod, None), site).is_ok())
    }
}
