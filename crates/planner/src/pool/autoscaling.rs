//! Telling an autoscaler's launches from remuda's own, while both act on one pool.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Member, ObservedPool, Origin};
use remuda_model::fleet::Size;
use remuda_model::ids::{MachineId, ZoneSet};
use remuda_model::record::RolloutRecord;
use remuda_model::time::Time;

/// A machine launched this long before a change began may have been missing from the listing that it began with.
const LISTING_LAG: Duration = Duration::from_secs(60);

fn recent_id<'a>(member: &Member<'a>, started: Time) -> Option<&'a MachineId> {
    member
        .machine
        .filter(|machine| !machine.terminating && machine.launched + LISTING_LAG > started)
        .map(|machine| &machine.id)
}

impl ObservedPool<'_> {
    /// Each of the pool's zones, with its share of the size.
    pub(crate) fn shares(&self) -> BTreeMap<ZoneSet, u32> {
        self.zones
            .iter()
            .filter(|zone| zone.listed)
            .map(|zone| (zone.name.to_owned(), zone.want))
            .collect()
    }

    /// A change that begins now. Its size and what is counted in that come from one look, so no launch falls between.
    pub(crate) fn opening(&self, now: Time) -> RolloutRecord {
        let mut progress = RolloutRecord {
            started: now,
            start_count: self.alive(),
            live_target: self.shares(),
            ..RolloutRecord::default()
        };
        if matches!(self.goal.pool.settings.size, Size::Range { .. }) {
            progress.latecomers = self
                .members
                .iter()
                .filter_map(|member| recent_id(member, now))
                .cloned()
                .collect();
            self.follow_target(&mut progress);
        }
        self.raise_ceiling(&mut progress);
        progress
    }

    fn raise_ceiling(&self, progress: &mut RolloutRecord) {
        if let Size::Fixed(size) = self.goal.pool.settings.size {
            progress.ceiling = progress
                .ceiling
                .max(Some(self.most_machines_at(size, progress.start_count)));
        }
    }

    /// A size has become a range in mid-change, so nothing notes remuda's own launches. Those stayed under the ceiling.
    fn count_above_ceiling(&self, progress: &mut RolloutRecord) {
        let Some(ceiling) = progress.ceiling.take() else {
            return;
        };
        let mut alive = Vec::from_iter(self.members.iter().filter(|member| member.is_alive()));
        alive.sort_by_key(|member| member.machine.map(|machine| machine.launched));
        for member in alive.into_iter().skip(ceiling as usize) {
            *progress
                .live_target
                .entry(self.zones[member.zone].name.to_owned())
                .or_default() += 1;
        }
    }

    fn target_name(&self) -> &str {
        self.launch().map_or("", |launch| &launch.generation.name)
    }

    fn follow_target(&self, progress: &mut RolloutRecord) {
        let groups = self
            .groups
            .iter()
            .filter(|own| own.owned.generation == self.target_name());
        progress.asked = groups
            .map(|own| (own.owned.zone.clone(), own.group.desired))
            .collect();
        progress.asked_of = Some(self.target_name().into());
    }

    /// The change under way, with all that an autoscaler has added since it was stored.
    ///
    /// In the groups that remuda grows, that is any size beyond what it asked for. Elsewhere it is any recent machine.
    pub(crate) fn caught_up(&self) -> Option<RolloutRecord> {
        let mut progress = self.progress()?.clone();
        if matches!(self.goal.pool.settings.size, Size::Fixed(_)) {
            self.raise_ceiling(&mut progress);
            (progress.asked_of, progress.asked, progress.latecomers) = Default::default();
            return Some(progress);
        }
        let followed = progress.asked_of.clone();
        for own in self
            .groups
            .iter()
            .filter(|own| Some(&own.owned.generation) == followed.as_ref())
        {
            let zone = &own.owned.zone;
            let desired = own.group.desired;
            let asked = progress.asked.entry(zone.clone()).or_insert(desired);
            *progress.live_target.entry(zone.clone()).or_default() +=
                desired.saturating_sub(*asked);
            // A lower size comes from a removal, or else from a write that has yet to show.
            *asked = if own.terminating > 0 {
                desired
            } else {
                desired.max(*asked)
            };
        }

        let retargeted = followed.as_deref() != Some(self.target_name());
        for member in &self.members {
            let Some(id) = recent_id(member, progress.started) else {
                continue;
            };
            let was_asked = matches!(member.origin, Origin::Own(own) if Some(&own.generation) == followed.as_ref());
            if (retargeted || !was_asked) && !progress.latecomers.contains(id) {
                progress.latecomers.push(id.clone());
                let zone = self.zones[member.zone].name.to_owned();
                *progress.live_target.entry(zone).or_default() +=
                    u32::from(!was_asked && followed.is_some());
            }
        }
        self.count_above_ceiling(&mut progress);
        if retargeted {
            self.follow_target(&mut progress);
        }
        Some(progress)
    }
}
