//! This process's own writes, laid over EC2's replies until those show them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use remuda_model::api::Labels;

use crate::instances::{Instance, Life};

/// After this long, EC2 is believed even if it still does not show a write.
const LONGEST_LAG: Duration = Duration::from_secs(300);

/// How many launches in a row EC2 may accept and then end, before no more are tried.
const MOST_FAILURES: usize = 3;

/// Recent writes.
#[derive(Default)]
pub(crate) struct RecentEc2Writes {
    launched: BTreeMap<String, (Instant, Instance)>,
    /// The tags that were written last. They are dropped once a reply has them.
    retagged: BTreeMap<String, (Instant, Labels)>,
    /// A termination cannot be undone, so these never lapse.
    terminated: BTreeSet<String>,
    /// Every instance that this process has launched, in order.
    sequence: Vec<String>,
    /// By group, for those that have no live machine to carry one.
    stamps: BTreeMap<String, String>,
    /// Client tokens that can launch nothing any more.
    pub spent: BTreeSet<String>,
}

impl RecentEc2Writes {
    pub(crate) fn launched(&mut self, instance: Instance, now: Instant) {
        self.sequence.push(instance.id.clone());
        self.launched.insert(instance.id.clone(), (now, instance));
    }

    /// Why a group launches no more, if this process's last launches in it have all failed. That lasts while EC2
    /// lists them, which is about an hour.
    pub(crate) fn failures(&self, members: &[Instance]) -> Option<String> {
        let newest = self
            .sequence
            .iter()
            .rev()
            .filter_map(|id| members.iter().find(|instance| instance.id == *id));
        let failed = newest.map_while(|instance| {
            instance
                .failure
                .as_ref()
                .filter(|_| instance.life != Life::Live)
        });
        let failed = Vec::from_iter(failed.take(MOST_FAILURES));
        let latest = failed.first().filter(|_| failed.len() == MOST_FAILURES)?;
        Some(format!(
            "EC2 ended the last {MOST_FAILURES} as they started ({latest}). Check that their disks' key may be used."
        ))
    }

    pub(crate) fn retagged(&mut self, id: &str, tags: Labels, now: Instant) {
        self.launched
            .entry(id.to_owned())
            .and_modify(|(_, instance)| instance.tags.extend(tags.clone()));
        self.retagged.insert(id.to_owned(), (now, tags));
    }

    pub(crate) fn terminated(&mut self, id: &str) {
        self.terminated.insert(id.to_owned());
    }

    pub(crate) fn configured(&mut self, group: &str, stamp: String) {
        self.stamps.insert(group.to_owned(), stamp);
    }

    pub(crate) fn stamp_of_group(&self, group: &str) -> Option<&str> {
        self.stamps.get(group).map(String::as_str)
    }

    /// Corrects what EC2 reported. One reply can show a new instance and the next lack it, so those stay a while.
    pub(crate) fn correct(&mut self, mut reported: Vec<Instance>, now: Instant) -> Vec<Instance> {
        self.launched
            .retain(|_, (at, _)| now.saturating_duration_since(*at) < LONGEST_LAG);
        self.retagged
            .retain(|_, (at, _)| now.saturating_duration_since(*at) < LONGEST_LAG);
        for (id, (_, last_seen)) in &mut self.launched {
            match reported.iter().find(|instance| instance.id == *id) {
                Some(instance) => last_seen.life = instance.life,
                None => reported.push(last_seen.clone()),
            }
        }
        for instance in &mut reported {
            if instance.life == Life::Live && self.terminated.contains(&instance.id) {
                instance.life = Life::Terminating;
            }
            if let Some((at, tags)) = self.retagged.remove(&instance.id)
                && tags
                    .iter()
                    .any(|(key, value)| instance.tags.get(key) != Some(value))
            {
                instance.tags.extend(tags.clone());
                self.retagged.insert(instance.id.clone(), (at, tags));
            }
        }
        reported
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instance(life: Life) -> Instance {
        Instance {
            id: "i-1".into(),
            life,
            ..Instance::default()
        }
    }

    #[test]
    fn a_launch_is_listed_through_stale_replies_until_it_is_seen_to_end() {
        let mut recent = RecentEc2Writes::default();
        let now = Instant::now();
        recent.launched(instance(Life::Live), now);
        let replies = [None, Some(Life::Live), None, Some(Life::Gone), None];
        let lives =
            replies.map(|life| recent.correct(Vec::from_iter(life.map(instance)), now)[0].life);
        assert_eq!(
            lives,
            [Life::Live, Life::Live, Life::Live, Life::Gone, Life::Gone]
        );
        assert!(recent.correct(Vec::new(), now + LONGEST_LAG).is_empty());
    }

    #[test]
    fn tags_are_corrected_only_until_a_reply_has_them() {
        let mut recent = RecentEc2Writes::default();
        let now = Instant::now();
        let tags = Labels::from([("team".into(), "web".into())]);
        recent.retagged("i-1", tags.clone(), now);
        let replies = [Labels::new(), tags, Labels::new()];
        let counts = replies.map(|tags| {
            recent.correct(
                vec![Instance {
                    tags,
                    ..instance(Life::Live)
                }],
                now,
            )[0]
            .tags
            .len()
        });
        assert_eq!(counts, [1, 1, 0]);
    }
}
