//! What came of one run.

use remuda_engine::Outcome;
use remuda_model::event::Event;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::report::PoolPlan;

use super::script::name_of;

/// A run that has ended, or was killed.
pub(crate) struct Run {
    pub outcome: Outcome,
    pub killed: bool,
    /// Each with its second.
    pub events: Vec<(u64, Event)>,
    /// What was planned for it. Empty for a drain.
    pub pools: Vec<PoolPlan>,
    /// How many points there were at which to kill it.
    pub points: u32,
    /// How often it stored the record.
    pub saves: u32,
    /// It failed, and the cause was a fault that the test gave it.
    pub failed_on_a_fault: bool,
    /// The seconds at which some pod had no node.
    pub(super) unschedulable: Vec<u64>,
}

impl Run {
    #[track_caller]
    pub(crate) fn done(self) -> Run {
        assert_eq!(self.outcome, Outcome::Done, "\n{}", self.story());
        self
    }

    /// The blocker that the run must have ended with.
    #[track_caller]
    pub(crate) fn blocked_by(&self, reason: BlockReason) -> &Blocker {
        let blockers = if let Outcome::Blocked(blockers) = &self.outcome {
            &blockers[..]
        } else {
            &[]
        };
        blockers
            .iter()
            .find(|blocker| blocker.reason == reason)
            .unwrap_or_else(|| panic!("no {reason:?} in\n{}", self.story()))
    }

    /// The seconds of the events with this name.
    pub(crate) fn times(&self, name: &str) -> Vec<u64> {
        self.events
            .iter()
            .filter(|(_, event)| name_of(event) == name)
            .map(|(second, _)| *second)
            .collect()
    }

    /// Whether some pod had no node when an event with this name came.
    pub(crate) fn lacked_room_at(&self, name: &str) -> bool {
        self.times(name)
            .iter()
            .any(|second| self.unschedulable.contains(second))
    }

    pub(crate) fn count(&self, name: &str) -> usize {
        self.times(name).len()
    }

    pub(crate) fn launched(&self) -> u32 {
        self.events
            .iter()
            .map(|(_, event)| {
                if let Event::Launching { count, .. } = event {
                    *count
                } else {
                    0
                }
            })
            .sum()
    }

    pub(crate) fn seconds(&self) -> u64 {
        self.events.last().map_or(0, |(second, _)| *second)
    }

    /// One line for each event but the waits.
    pub(crate) fn story(&self) -> String {
        let line = |(second, event): &(u64, Event)| {
            let mut fields = serde_json::to_value(event)
                .unwrap()
                .as_object()
                .unwrap()
                .clone();
            fields.remove("event");
            let mut fields: Vec<_> = fields
                .iter()
                .filter(|field| !field.1.is_null())
                .map(|(key, value)| format!(" {key}={value}"))
                .collect();
            fields.sort();
            format!(
                "{second:>5}s {}{}\n",
                name_of(event),
                fields.concat().replace('"', "")
            )
        };
        self.events
            .iter()
            .filter(|(_, event)| !matches!(event, Event::Waiting { .. }))
            .map(line)
            .collect()
    }
}
