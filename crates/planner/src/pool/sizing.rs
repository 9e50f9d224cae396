//! A pool's size, each zone's share of it, and the machines that are too many.

use super::membership::{Member, Origin};
use super::observed::{Aim, ObservedPool, ZoneTally};
use super::{fullest_zone_first, level};
use crate::explain::{Losses, hold, is_forbidden, must_leave};
use remuda_model::api::Stage;
use remuda_model::eviction::{Verdict, verdict};
use remuda_model::fleet::Size;
use remuda_model::ids::MachineId;
use remuda_model::roll::BorrowedGroup;
use remuda_model::state::ClusterState;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

impl ObservedPool<'_> {
    /// Works out the pool's size, and each zone's share of it.
    pub(super) fn share_size(&mut self) {
        let listed = self.zones.iter().filter(|zone| zone.listed).count();
        let progress = self.caught_up();
        let mut shares = vec![0; listed];
        self.size = match (self.aim, self.goal.pool.settings.size) {
            (Aim::Delete, _) => 0,
            _ if let Some(entry) = self.entry.filter(|entry| !entry.borrowed.is_empty()) => {
                // A machine that someone else has ended is its owner's to replace, or not.
                let alive = FxHashSet::from_iter(
                    self.members
                        .iter()
                        .filter(|member| member.is_alive())
                        .filter_map(Member::machine_id),
                );
                let owed = |group: &BorrowedGroup| {
                    let is_owed = |id: &&MachineId| {
                        group.removed.contains(*id) || alive.contains(id.as_str())
                    };
                    group.chosen.iter().filter(is_owed).count() as u32
                };
                for (share, zone) in shares.iter_mut().zip(&self.zones) {
                    *share = entry
                        .borrowed
                        .iter()
                        .filter(|group| group.span == zone.name)
                        .map(owed)
                        .sum();
                }
                entry.borrowed.iter().map(owed).sum()
            }
            (_, Size::Fixed(size)) => size,
            (_, Size::Range { min, max }) => {
                let ordered = self
                    .orders()
                    .map(|orders| &orders.targets)
                    .filter(|targets| !targets.is_empty());
                let targets = progress
                    .as_ref()
                    .map(|progress| ordered.unwrap_or(&progress.live_target))
                    .filter(|targets| !targets.is_empty());
                let live = |zone: &ZoneTally<'_>| match targets {
                    Some(targets) => targets.get(&zone.name).copied().unwrap_or(0),
                    // An autoscaler names each machine that it wants gone, so no other is one too many.
                    None if ordered.is_some() => zone.alive.max(
                        ordered
                            .and_then(|targets| targets.get(&zone.name))
                            .map_or(0, |target| *target),
                    ),
                    None => zone.alive + zone.unfilled(),
                };
                shares = self.zones[..listed].iter().map(live).collect();
                let total = targets.map_or_else(
                    || self.zones.iter().map(live).sum(),
                    |targets| targets.values().sum(),
                );
                u32::min(total, max).max(min)
            }
        };
        // The odd nodes of an uneven share go where the target has them already, or else where old nodes are.
        let zones = &self.zones;
        // Each zone gets a share, so a span gets as many as it has zones. An autoscaler's own division is kept.
        let is_divided = shares.iter().any(|share| *share > 0);
        let width = |zone: usize| if is_divided { 1 } else { zones[zone].width() };
        let places: Vec<usize> = (0..listed)
            .flat_map(|zone| std::iter::repeat_n(zone, width(zone)))
            .collect();
        let base = self.size / (places.len().max(1) as u32);
        let weight = |place: usize| {
            let zone = places[place];
            // Nodes that were chosen to go must not be counted on, or the choice would change as they leave.
            let here = self.staying().filter(|member| member.zone == zone);
            let kept = zones[zone].kept
                - here.clone().filter(|member| member.is_in_flight()).count() as u32;
            let chosen = here
                .filter(|member| matches!(member.stage, Some(Stage::Waiting | Stage::Reopened)))
                .count() as u32;
            // A span's second zone has an odd node only if its first has one.
            let even = base * width(zone) as u32
                + (place - places.partition_point(|other| *other < zone)) as u32;
            // Nor may it change with a listing that is too old to show a launch.
            let is_promised = progress
                .as_ref()
                .and_then(|progress| progress.live_target.get(&zones[zone].name))
                > Some(&even);
            let old = zones[zone].alive.saturating_sub(zones[zone].kept);
            (kept - chosen > even, kept > even, is_promised, old + kept)
        };
        let weights: Vec<_> = (0..places.len()).map(weight).collect();
        shares.resize(places.len(), 0);
        level(&mut shares, self.size, |place| weights[place]);
        for (zone, share) in places.into_iter().zip(shares) {
            self.zones[zone].want += share;
        }
    }

    /// Picks which of our own machines go where there are more than wanted.
    pub(super) fn choose_excess(&mut self, state: &ClusterState) {
        if self.is_deferred() {
            return;
        }
        if matches!(self.aim, Aim::Retreat) {
            // A drain that has begun is called off if the node turns out to be needed.
            let draining = self
                .members
                .iter()
                .filter(|member| member.is_ready() && member.is_in_flight() && !member.leaving);
            let draining = draining
                .filter(|member| member.origin != Origin::Foreign)
                .count() as u32;
            let excess = (self.serving() + draining).saturating_sub(self.size);
            self.mark_leaving(state, excess, |member| member.origin != Origin::Foreign);
        }
        for index in 0..self.zones.len() {
            let zone = &self.zones[index];
            let launched = zone.kept - zone.unfilled();
            let excess = launched.saturating_sub(zone.want);
            self.zones[index].kept -= excess;
            self.mark_leaving(state, excess, |member| {
                member.zone == index && member.in_target
            });
        }
    }

    /// Marks `count` members as leaving: first those already on their way, then the easiest to empty.
    fn mark_leaving(
        &mut self,
        state: &ClusterState,
        count: u32,
        eligible: impl Fn(&Member<'_>) -> bool,
    ) {
        if count == 0 {
            return;
        }
        let policy = &self.goal.pool.rollout.drain;
        let mut candidates: Vec<&mut Member<'_>> = self
            .members
            .iter_mut()
            .filter(|member| member.is_alive() && !member.leaving && eligible(member))
            .collect();
        let mut losses = Losses::new(state);
        candidates.sort_by_cached_key(|member| {
            let has_data = member
                .node
                .is_some_and(|(id, _)| !losses.of(id, None, &policy.accept).is_empty());
            let chosen = matches!(member.stage, Some(Stage::Waiting | Stage::Reopened));
            let pods = member
                .node
                .into_iter()
                .flat_map(|(id, _)| state.pods_on(id));
            let mut held = false;
            let mut moving = 0;
            for entry in pods.filter(|entry| must_leave(state, entry, policy)) {
                moving += 1;
                held |= is_forbidden(entry, policy)
                    || hold(state, entry, policy, 0).is_some()
                    || !matches!(
                        verdict(state, entry, |_| 0),
                        Verdict::Free | Verdict::Spends(_)
                    );
            }
            (
                Reverse((member.is_in_flight(), chosen)),
                has_data,
                member.is_ready(),
                held,
                moving,
                member.name(),
            )
        });
        let settled = candidates
            .iter()
            .take_while(|member| member.stage.is_some_and(Stage::is_leaving) || !member.is_ready())
            .count();
        if self.zones.iter().any(|zone| zone.width() > 1) {
            fullest_zone_first(&mut candidates[settled..], |member| member.real_zone());
        }
        for member in candidates.into_iter().take(count as usize) {
            member.leaving = true;
        }
    }
}
