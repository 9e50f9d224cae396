//! Telling an autoscaler's launches from remuda's own, while both act on one pool.

use std::collections::BTreeMap;

use super::{Origin, Survey};
use crate::fleet::Size;
use crate::record::Progress;

impl Survey<'_> {
    /// Each of the pool's zones, with its share of the size.
    pub(crate) fn shares(&self) -> BTreeMap<String, u32> {
        self.zones.iter().filter(|zone| zone.listed).map(|zone| (zone.name.to_owned(), zone.want)).collect()
    }

    /// The change under way, with all that an autoscaler has added since it was stored.
    ///
    /// In the groups that remuda grows, that is any size beyond what it asked for. Elsewhere it is any recent machine.
    pub(crate) fn caught_up(&self) -> Option<Progress> {
        let mut progress = self.progress()?.clone();
        if matches!(self.goal.pool.settings.size, Size::Fixed(_)) {
            (progress.asked_of, progress.asked, progress.latecomers) = Default::default();
            return Some(progress);
        }
        let followed = progress.asked_of.clone();
        for own in self.groups.iter().filter(|own| Some(&own.owned.generation) == followed.as_ref()) {
            let (zone, desired) = (&own.owned.zone, own.group.desired);
            let asked = progress.asked.entry(zone.clone()).or_insert(desired);
            *progress.live_target.entry(zone.clone()).or_default() += desired.saturating_sub(*asked);
            // A lower size comes from a removal, or else from a write that has yet to show.
            *asked = if own.terminating > 0 { desired } else { desired.max(*asked) };
        }

        let target = self.launch().map_or("", |launch| &launch.generation.name);
        let retargeted = followed.as_deref() != Some(target);
        for member in self.members.iter().filter(|member| member.is_alive()) {
            let Some(machine) = member.machine.filter(|it| it.launched > progress.started) else { continue };
            let was_asked = matches!(member.origin, Origin::Own(own) if Some(&own.generation) == followed.as_ref());
            if (retargeted || !was_asked) && !progress.latecomers.contains(&machine.id) {
                progress.latecomers.push(machine.id.clone());
                let zone = self.zones[member.zone].name.to_owned();
                *progress.live_target.entry(zone).or_default() += u32::from(!was_asked && followed.is_some());
            }
        }
        if retargeted {
            let groups = self.groups.iter().filter(|own| own.owned.generation == target);
            progress.asked = groups.map(|own| (own.owned.zone.clone(), own.group.desired)).collect();
            progress.asked_of = Some(target.to_owned());
        }
        Some(progress)
    }
}
