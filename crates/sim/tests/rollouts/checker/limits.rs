//! The surge above a pool's size, and the floor under its ready nodes.

use std::time::Duration;

use remuda_model::api::{Node, Readiness};
use remuda_model::cloud::Machine;
use remuda_model::fleet::Pool;
use remuda_model::record::Canary;
use remuda_sim::View;

use super::machines::{PoolFacts, alive_in, groups_of, is_draining, node_of, serves};
use super::{Allowance, Checker, Rule, all_pods, as_in, share};
use crate::harness::weather::LONGEST_LAG;

impl Checker {
    pub(super) fn keeps_surge(&mut self, view: View<'_>, pool: &Pool, machine: &Machine) {
        let facts = &self.facts[&pool.name];
        let ceiling = |size: u32| size.max(facts.start_count) + limits(pool, size).0;
        let most = ceiling(facts.size);
        let most_in_doubt = facts.possible_sizes().map(ceiling).max().unwrap_or(0);
        let count_in = |seen: View<'_>| {
            // A listing from before the launch shows it as a size that its group has yet to fill.
            let is_earlier = seen
                .inventory
                .machines
                .iter()
                .all(|other| other.id != machine.id);
            let asked = groups_of(seen, &pool.name).map(|group| {
                group
                    .desired
                    .saturating_sub(alive_in(seen.inventory, group))
            });
            self.machines_of(seen, &pool.name).len() as u32
                + if is_earlier { asked.sum() } else { 0 }
        };
        let count = count_in(view);
        let shown = self.as_shown(view).map_or(count, count_in);
        let allowances = [
            (Allowance::StaleCount, shown <= most),
            (Allowance::SizeInDoubt, count.min(shown) <= most_in_doubt),
        ];
        self.require_unless(count <= most, Rule::SurgeAndFloor, allowances, || {
            format!("{} has {count} of {most} machines", pool.name)
        });
    }

    pub(super) fn keeps_floor_while_draining(&mut self, view: View<'_>, node: &Node) {
        let Some(pool) = self
            .pool_of(node)
            .and_then(|name| self.pool(&name))
            .cloned()
        else {
            return;
        };
        let facts = &self.facts[&pool.name];
        let left = self.in_service(view, &pool.name);
        let (fewest, fewest_in_doubt) = floors(
            &pool,
            facts,
            facts.start_count.min(facts.in_service_at_first),
        );
        let keeps = |view: View<'_>, fewest: u32| {
            let seen = as_in(view, node);
            let is_counted = seen.readiness == Readiness::Ready && !is_draining(seen);
            self.in_service(view, &pool.name) >= fewest + u32::from(is_counted)
                || !serves(view, seen)
        };
        let keeps_as_shown = |fewest| {
            keeps(view, fewest)
                || self
                    .as_shown(view)
                    .is_some_and(|shown| keeps(shown, fewest))
        };
        let is_unconfirmed = facts
            .last_failed_edit
            .is_some_and(|at| view.now - at <= Duration::from_secs(LONGEST_LAG));
        let is_canary_host = self.is_only_canary_host(view, &pool, node);
        let allowances = [
            (Allowance::StaleCount, keeps_as_shown(fewest)),
            (Allowance::SizeInDoubt, keeps_as_shown(fewest_in_doubt)),
            (
                Allowance::UnconfirmedEdit,
                is_unconfirmed && keeps_as_shown(fewest_in_doubt.saturating_sub(1)),
            ),
            (Allowance::SwappedDrain, facts.last_return == Some(view.now)),
            (Allowance::CanaryHost, is_canary_host),
        ];
        let holds = keeps(view, fewest);
        if let Some(facts) = self.facts.get_mut(&pool.name) {
            facts.last_return = None;
            if is_canary_host && !holds {
                facts.canary_host = Some(node.name.clone());
            }
        }
        self.require_unless(holds, Rule::SurgeAndFloor, allowances, || {
            format!("draining {} leaves {left} of {fewest}", node.name)
        });
    }

    /// Whether a pod that the canary is to try is on this node, and no other that was excused for it is still draining.
    fn is_only_canary_host(&self, view: View<'_>, pool: &Pool, node: &Node) -> bool {
        let mut rollouts = view
            .state
            .records
            .values()
            .filter_map(|record| record.pools.get(&pool.name)?.rollout.as_ref());
        let is_here = |uid: &str| {
            let mut pods = all_pods(view).chain(self.as_shown(view).into_iter().flat_map(all_pods));
            pods.any(|pod| pod.uid == uid && pod.node.as_ref() == Some(&node.name))
        };
        let hosts_one = rollouts.any(|rollout| match &rollout.canary {
            Canary::Probing { probes, .. } => probes.iter().any(|probe| is_here(&probe.uid)),
            _ => false,
        });
        let earlier = self.facts[&pool.name]
            .canary_host
            .as_ref()
            .filter(|name| **name != node.name);
        let alive = view
            .inventory
            .machines
            .iter()
            .filter(|machine| !machine.terminating);
        hosts_one
            && !alive
                .filter_map(|machine| node_of(view, machine))
                .any(|node| Some(&node.name) == earlier && is_draining(node) && serves(view, node))
    }

    pub(super) fn keeps_floor_without(
        &mut self,
        view: View<'_>,
        pool: &Pool,
        machine: &Machine,
        node: &Node,
    ) {
        let (id, (fewest, fewest_in_doubt)) =
            (&machine.id, floors(pool, &self.facts[&pool.name], u32::MAX));
        let ready = |view: View<'_>| {
            let others = self
                .machines_of(view, &pool.name)
                .into_iter()
                .filter(|machine| !machine.terminating && machine.id != *id);
            others
                .filter_map(|machine| node_of(view, machine))
                .filter(|node| node.readiness == Readiness::Ready)
                .count() as u32
        };
        let keeps = |view: View<'_>, fewest: u32| ready(view) >= fewest || !serves(view, node);
        let keeps_as_shown = |fewest| {
            keeps(view, fewest)
                || self
                    .as_shown(view)
                    .is_some_and(|shown| keeps(shown, fewest))
        };
        let allowances = [
            (Allowance::StaleCount, keeps_as_shown(fewest)),
            (Allowance::SizeInDoubt, keeps_as_shown(fewest_in_doubt)),
        ];
        let left = ready(view);
        let holds = keeps(view, fewest);
        self.require_unless(holds, Rule::SurgeAndFloor, allowances, || {
            format!("without {id}, {left} of {fewest} are ready")
        });
    }

    pub(super) fn in_service(&self, view: View<'_>, pool: &str) -> u32 {
        let nodes = self
            .machines_of(view, pool)
            .into_iter()
            .filter(|machine| !machine.terminating)
            .filter_map(|machine| node_of(view, machine));
        nodes
            .filter(|node| node.readiness == Readiness::Ready && !is_draining(node))
            .count() as u32
    }
}

/// The surge, and how many nodes may be missing.
pub(super) fn limits(pool: &Pool, size: u32) -> (u32, u32) {
    let surge = share(pool.rollout.max_surge, size, f64::ceil);
    (
        surge,
        share(pool.rollout.max_unavailable, size, f64::floor).max(u32::from(surge == 0)),
    )
}

/// The fewest nodes that a pool may be left with, if it had no more than `had`: at its size, and at any that it may have.
fn floors(pool: &Pool, facts: &PoolFacts, had: u32) -> (u32, u32) {
    let floor = |size: u32| size.min(had).saturating_sub(limits(pool, size).1);
    (
        floor(facts.size),
        facts.possible_sizes().map(floor).min().unwrap_or(0),
    )
}
