//! This process's own writes, laid over AWS's replies until those show them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Instant, SystemTime};

use crate::clock::LONGEST_LAG;
use crate::scaling_group::{GroupSize, LifecycleState, ScalingGroup, Setup};
use crate::tags;

/// Recent writes.
#[derive(Default)]
pub(crate) struct RecentAsgWrites {
    groups: BTreeMap<String, Written>,
    /// A termination cannot be undone, so these never lapse.
    terminated: BTreeSet<String>,
    grown: BTreeMap<String, SystemTime>,
}

struct Written {
    at: Instant,
    /// The group as the last write left it. `None` if that deleted it.
    expected: Option<ScalingGroup>,
    is_new: bool,
    has_new_setup: bool,
    /// The sizes that our writes replaced. Any other size is news, such as an autoscaler's write.
    stale_sizes: Vec<GroupSize>,
}

impl RecentAsgWrites {
    pub(crate) fn created(&mut self, group: &ScalingGroup, now: Instant) {
        self.groups.remove(&group.name);
        self.note(group, now).is_new = true;
    }

    pub(crate) fn configured(&mut self, group: &ScalingGroup, now: Instant) {
        self.note(group, now).has_new_setup = true;
    }

    /// `group` has just been given the Fleet's tags, so a search by them may not find it yet.
    pub(crate) fn claimed(&mut self, group: &ScalingGroup, now: Instant) {
        let written = self.note(group, now);
        written.is_new = true;
        written.has_new_setup = true;
    }

    /// `group` has its new size.
    pub(crate) fn resized(&mut self, group: &ScalingGroup, before: GroupSize, now: Instant) {
        if group.size.desired > before.desired {
            self.grown.insert(group.name.clone(), SystemTime::now());
        }
        self.note(group, now).stale_sizes.push(before);
    }

    pub(crate) fn deleted(&mut self, group: &ScalingGroup, now: Instant) {
        self.note(group, now).expected = None;
    }

    pub(crate) fn terminated(&mut self, machine: &str) {
        self.terminated.insert(machine.to_owned());
    }

    pub(crate) fn has_terminated(&self, machine: &str) -> bool {
        self.terminated.contains(machine)
    }

    /// When this process last raised a group's size.
    pub(crate) fn grown_at(&self, group: &str) -> Option<SystemTime> {
        self.grown.get(group).copied()
    }

    fn note(&mut self, group: &ScalingGroup, at: Instant) -> &mut Written {
        let blank = || Written {
            at,
            expected: None,
            is_new: false,
            has_new_setup: false,
            stale_sizes: Vec::new(),
        };
        let written = self.groups.entry(group.name.clone()).or_insert_with(blank);
        written.at = at;
        written.expected = Some(group.clone());
        written
    }

    /// Corrects a whole listing, which may lack a new group.
    pub(crate) fn correct_all(
        &mut self,
        reported: Vec<ScalingGroup>,
        now: Instant,
    ) -> Vec<ScalingGroup> {
        for group in &reported {
            self.groups
                .entry(group.name.clone())
                .and_modify(|written| written.is_new = false);
        }
        let new = self.groups.iter().filter(|(_, written)| written.is_new);
        let mut all: BTreeMap<_, _> = new.map(|(name, _)| (name.clone(), None)).collect();
        all.extend(
            reported
                .into_iter()
                .map(|group| (group.name.clone(), Some(group))),
        );
        all.into_iter()
            .filter_map(|(name, group)| self.correct(&name, group, now))
            .collect()
    }

    /// Corrects what AWS reported under a name, and forgets the writes that it shows.
    pub(crate) fn correct(
        &mut self,
        name: &str,
        reported: Option<ScalingGroup>,
        now: Instant,
    ) -> Option<ScalingGroup> {
        self.groups
            .retain(|_, written| now.saturating_duration_since(written.at) < LONGEST_LAG);
        let mut group = match self.groups.get_mut(name) {
            Some(written) => written.correct(reported)?,
            None => reported?,
        };
        for member in group
            .members
            .iter_mut()
            .filter(|member| self.terminated.contains(&member.id))
        {
            member.stage = LifecycleState::Terminating;
        }
        Some(group)
    }
}

impl Written {
    fn correct(&mut self, reported: Option<ScalingGroup>) -> Option<ScalingGroup> {
        let Some(expected) = &self.expected else {
            return reported.map(|group| ScalingGroup {
                is_deleting: true,
                ..group
            });
        };
        // A search by tags can lag behind a read by name, so only a listing ends `is_new`.
        let Some(mut group) = reported else {
            return self.is_new.then(|| expected.clone());
        };
        if self.stale_sizes.contains(&group.size) {
            group.size = expected.size;
        } else {
            self.stale_sizes.clear();
        }
        // The stamp is written last, so a reply that has it has the rest.
        let stamp =
            |setup: &Setup| [tags::STAMP, tags::GENERATION].map(|key| setup.tags.get(key).cloned());
        self.has_new_setup &= stamp(&group.setup) != stamp(&expected.setup);
        if self.has_new_setup {
            group.setup = expected.setup.clone();
            group
                .members
                .iter_mut()
                .for_each(|member| member.is_protected = true);
        }
        self.expected = Some(group.clone());
        Some(group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scaling_group::GroupMember;

    fn sized(desired: u32) -> ScalingGroup {
        ScalingGroup {
            name: "g".into(),
            size: GroupSize {
                min: 0,
                desired,
                max: 9,
            },
            ..ScalingGroup::default()
        }
    }

    fn desired(recent: &mut RecentAsgWrites, reported: u32, now: Instant) -> u32 {
        recent
            .correct("g", Some(sized(reported)), now)
            .unwrap()
            .size
            .desired
    }

    #[test]
    fn a_stale_size_is_corrected_until_aws_shows_the_write() {
        let mut recent = RecentAsgWrites::default();
        let now = Instant::now();
        recent.resized(&sized(4), sized(5).size, now);
        recent.resized(&sized(3), sized(4).size, now);
        assert_eq!(
            [5, 4, 3, 5].map(|reported| desired(&mut recent, reported, now)),
            [3, 3, 3, 5]
        );
    }

    #[test]
    fn anothers_write_and_time_both_end_the_correction() {
        let mut recent = RecentAsgWrites::default();
        let now = Instant::now();
        recent.resized(&sized(3), sized(2).size, now);
        assert_eq!(desired(&mut recent, 7, now), 7);
        recent.resized(&sized(8), sized(7).size, now);
        assert_eq!(desired(&mut recent, 7, now + LONGEST_LAG), 7);
    }

    #[test]
    fn a_new_group_is_listed_before_aws_lists_it_and_a_deleted_one_is_marked() {
        let mut recent = RecentAsgWrites::default();
        let now = Instant::now();
        recent.created(&sized(0), now);
        recent.resized(&sized(2), sized(0).size, now);
        assert_eq!(recent.correct_all(vec![], now), [sized(2)]);
        recent.deleted(&sized(0), now);
        assert!(recent.correct_all(vec![sized(0)], now)[0].is_deleting);
        assert_eq!(recent.correct_all(vec![], now), []);
    }

    #[test]
    fn a_setup_is_corrected_until_its_stamp_shows() {
        let mut recent = RecentAsgWrites::default();
        let now = Instant::now();
        let mut stamped = sized(1);
        stamped.setup.tags.insert(tags::STAMP.into(), "new".into());
        recent.configured(&stamped, now);
        assert_eq!(
            recent.correct("g", Some(sized(1)), now),
            Some(stamped.clone())
        );
        stamped.setup.rebalances = true;
        assert_eq!(
            recent.correct("g", Some(stamped.clone()), now),
            Some(stamped)
        );
    }

    #[test]
    fn a_terminated_member_never_counts_again() {
        let mut recent = RecentAsgWrites::default();
        let now = Instant::now();
        let id = "i-1".to_owned();
        let zone = String::new();
        let stage = LifecycleState::InService;
        let member = GroupMember {
            id,
            zone,
            stage,
            is_protected: true,
            weight: 1,
            template_id: None,
            launch_configuration: None,
            template_version: None,
        };
        recent.terminated("i-1");
        let group = recent.correct(
            "g",
            Some(ScalingGroup {
                members: vec![member],
                ..sized(1)
            }),
            now + LONGEST_LAG * 9,
        );
        assert_eq!(group.unwrap().live(), 0);
    }
}
