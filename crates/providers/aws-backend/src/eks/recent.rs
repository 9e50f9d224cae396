//! This process's own writes to node groups, laid over EKS's replies until those show them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use remuda_model::api::Labels;

use crate::clock::LONGEST_LAG;
use crate::nodegroup::{Nodegroup, NodegroupState};

/// What the backend remembers. A new process needs none of it.
#[derive(Default)]
pub(crate) struct RecentEksWrites {
    /// The names of the cluster's node groups that are not the Fleet's.
    pub(super) foreign: BTreeSet<String>,
    /// The id of the configuration update under way, by the group's name.
    pub(super) updates: BTreeMap<String, String>,
    /// Why a configuration update failed, by the group's name.
    pub(super) failures: BTreeMap<String, String>,
    /// By name.
    created: BTreeMap<String, (Nodegroup, Instant)>,
    /// By ARN.
    tagged: BTreeMap<String, (Labels, Instant)>,
    /// When each was last modified before it was deleted, by ARN.
    deleted: BTreeMap<String, i64>,
    /// The ARNs of all that this process created.
    made: BTreeSet<String>,
}

impl RecentEksWrites {
    pub(super) fn created(&mut self, group: Nodegroup, now: Instant) {
        self.made.insert(group.arn.clone());
        self.failures.remove(&group.name);
        self.created.insert(group.name.clone(), (group, now));
    }

    pub(super) fn tagged(&mut self, group: &Nodegroup, now: Instant) {
        self.foreign.remove(&group.name);
        self.tagged
            .insert(group.arn.clone(), (group.tags.clone(), now));
    }

    pub(super) fn deleted(&mut self, group: &Nodegroup) {
        self.created.remove(&group.name);
        self.deleted.insert(group.arn.clone(), group.modified);
    }

    pub(super) fn has_created(&self, group: &Nodegroup) -> bool {
        self.made.contains(&group.arn)
    }

    pub(super) fn has_deleted(&self, group: &Nodegroup) -> bool {
        self.deleted.contains_key(&group.arn)
    }

    /// The names that a list may still lack.
    pub(super) fn newly_created(&self) -> impl Iterator<Item = String> {
        self.created.keys().cloned()
    }

    /// Corrects what EKS reported under a name, and forgets the writes that it shows.
    pub(super) fn correct(
        &mut self,
        name: &str,
        reported: Option<Nodegroup>,
        now: Instant,
    ) -> Option<Nodegroup> {
        let is_fresh = |at: &Instant| now.saturating_duration_since(*at) < LONGEST_LAG;
        self.created.retain(|_, (_, at)| is_fresh(at));
        self.tagged.retain(|_, (_, at)| is_fresh(at));
        let just_made = self
            .created
            .get(name)
            .map(|(group, _)| group)
            .filter(|nodegroup| nodegroup.status == NodegroupState::Creating);
        let mut group = reported.or_else(|| just_made.cloned())?;
        if let Some((earlier, _)) = self.created.get_mut(name) {
            // Once it has been seen to exist in full, its absence is news.
            earlier.status = group.status;
        }
        match self.tagged.get(&group.arn) {
            Some((written, _)) if *written != group.tags => group.tags = written.clone(),
            _ => _ = self.tagged.remove(&group.arn),
        }
        let is_unchanged = |modified: &i64| {
            *modified == group.modified || group.status != NodegroupState::DeleteFailed
        };
        if self.deleted.get(&group.arn).is_some_and(is_unchanged) {
            group.status = NodegroupState::Deleting;
        }
        Some(group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(status: NodegroupState, modified: i64) -> Nodegroup {
        Nodegroup {
            name: "g".into(),
            arn: "arn".into(),
            status,
            modified,
            ..Nodegroup::default()
        }
    }

    #[test]
    fn a_new_group_is_there_before_eks_shows_it_but_not_after_it_has_gone() {
        let mut recent = RecentEksWrites::default();
        let now = Instant::now();
        recent.created(group(NodegroupState::Creating, 1), now);
        assert_eq!(
            recent.correct("g", None, now),
            Some(group(NodegroupState::Creating, 1))
        );
        recent.correct("g", Some(group(NodegroupState::Ready, 2)), now);
        assert_eq!(recent.correct("g", None, now), None);
    }

    #[test]
    fn a_deleted_group_is_being_deleted_until_that_has_failed() {
        let mut recent = RecentEksWrites::default();
        let now = Instant::now();
        recent.deleted(&group(NodegroupState::DeleteFailed, 1));
        let mut seen = |modified| {
            recent
                .correct(
                    "g",
                    Some(group(NodegroupState::DeleteFailed, modified)),
                    now,
                )
                .unwrap()
                .status
        };
        assert_eq!(
            [seen(1), seen(2)],
            [NodegroupState::Deleting, NodegroupState::DeleteFailed]
        );
    }

    #[test]
    fn tags_are_corrected_until_eks_shows_them() {
        let mut recent = RecentEksWrites::default();
        let now = Instant::now();
        let bare = group(NodegroupState::Ready, 1);
        let mut tagged = group(NodegroupState::Ready, 1);
        tagged.tags.insert("a".into(), "b".into());
        recent.tagged(&tagged, now);
        let seen = [&bare, &tagged, &bare].map(|nodegroup| {
            recent
                .correct("g", Some(nodegroup.clone()), now)
                .unwrap()
                .tags
                .len()
        });
        assert_eq!(seen, [1, 1, 0]);
    }
}
