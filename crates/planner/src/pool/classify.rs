//! Sorts a pool's members into zones, and says which are old and which are in service.

use super::maintenance::is_aged;
use super::membership::{Origin, OwnGroup};
use super::observed::{Aim, ObservedPool, Suspension, ZoneTally};
use super::{TargetGroups, missing_daemon};
use remuda_model::api::Stage;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use std::time::Duration;

impl<'a> ObservedPool<'a> {
    fn zone_named(&mut self, name: &'a str) -> usize {
        self.zones
            .iter()
            .position(|zone| zone.name.has(name))
            .unwrap_or_else(|| {
                self.zones.push(ZoneTally {
                    name: name.into(),
                    ..ZoneTally::default()
                });
                self.zones.len() - 1
            })
    }

    /// Sorts members into zones, and says which are old and which are in service.
    pub(super) fn classify(
        &mut self,
        state: &ClusterState,
        target_groups: &TargetGroups<'_>,
        run_started: Time,
    ) {
        let target = self.launch().map(|launch| launch.generation.name.as_str());
        for name in self.launch().map_or(&[][..], |launch| &launch.spans) {
            let here = |own: &&OwnGroup<'_>| {
                own.owned.zone == *name && Some(own.owned.generation.as_str()) == target
            };
            let group = self.groups.iter().find(here).copied();
            let kept = group.map_or(0, |group| group.unfilled());
            self.zones.push(ZoneTally {
                name: name.clone(),
                listed: true,
                group,
                kept,
                ..ZoneTally::default()
            });
        }
        let started = self.progress().map(|progress| progress.started);
        let join_timeout = self.goal.pool.rollout.join_timeout;
        let max_age = self.goal.pool.upkeep.max_node_age;
        let is_deferred = self.is_deferred();
        for index in 0..self.members.len() {
            let mut member = self.members[index];
            member.zone = self.zone_named(member.real_zone());
            let zone = &mut self.zones[member.zone];
            member.in_target = zone.group.is_some_and(
                |zone_group| matches!(member.origin, Origin::Own(own) if std::ptr::eq(own, zone_group.owned)),
            );

            let launched = member
                .machine
                .map(|machine| machine.launched)
                .unwrap_or_default();
            // Clouds give launch times to the second.
            member.is_new = member.origin != Origin::Foreign
                && started.is_some_and(|started| launched + Duration::from_secs(1) > started);
            let is_unproven = member.is_new
                && member.stage != Some(Stage::Serving)
                && (member.in_target || target.is_none());
            let has_daemons = || {
                member
                    .node
                    .is_some_and(|(id, node)| missing_daemon(state, id, node).is_none())
            };
            let is_healthy = || {
                member
                    .machine
                    .is_none_or(|machine| target_groups.awaited(&machine.id).is_none())
            };
            let joined = member.is_ready()
                && (!is_unproven || has_daemons() && (member.is_in_flight() || is_healthy()));
            member.joining = !joined && (is_unproven || member.node.is_none()) && started.is_some();
            let given_up = member.joining && launched + join_timeout <= run_started;

            member.serving = joined && !member.is_in_flight();
            // Ages count from the start, or a long rollout would never end.
            member.is_aged = member
                .machine
                .is_some_and(|machine| is_aged(machine, max_age, started.unwrap_or(run_started)));
            let is_spent =
                given_up || member.is_aged || member.machine.is_some_and(|machine| machine.stopped);
            let is_being_removed = member.stage == Some(Stage::Removing);
            let is_skipped = !is_being_removed
                && member.is_alive()
                && member
                    .node
                    .is_some_and(|(_, node)| self.goal.pool.rollout.drain.skips(&node.name));
            member.leaving = match (self.suspension, self.aim) {
                _ if is_skipped => false,
                (Some(Suspension::Failed), _) => is_being_removed,
                (Some(_), _) => false,
                (None, Aim::Launch(_)) => is_being_removed || !member.in_target || is_spent,
                (None, Aim::Retreat) => {
                    is_being_removed || member.origin != Origin::Foreign && !joined
                }
                (None, _) => true,
            };
            zone.alive += u32::from(member.is_alive());
            zone.serving += u32::from(member.serving);
            zone.kept += u32::from(
                (member.in_target || is_deferred || is_skipped)
                    && member.is_alive()
                    && !member.leaving,
            );
            self.members[index] = member;
        }
    }
}
