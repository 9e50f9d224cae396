//! The deadline of a wait for another controller.

use std::fmt::Display;
use std::time::Duration;

use remuda_model::event::Progress;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::time::{Time, spell};

use crate::{Clock, Next, Outcome, Run};

const SHORTEST_POLL: Duration = Duration::from_millis(500);
const LONGEST_POLL: Duration = Duration::from_secs(5);

/// One round's reason to wait.
#[derive(Debug, Clone, PartialEq)]
pub struct Waiting<R> {
    /// It reads as a phrase after "waiting for". The lesser of two is nearer the end.
    pub reason: R,
    /// The controller's own error, which may differ at each attempt.
    pub complaint: Option<String>,
    /// How long it may go on with no progress.
    pub timeout: Duration,
    /// What to do when it has.
    pub fix: String,
}

/// Only progress restarts it: a reason that is nearer the end than the last one, and has not come before.
pub struct Deadline<R> {
    reached: Vec<R>,
    last: Option<R>,
    since: Time,
}

impl<R> Default for Deadline<R> {
    fn default() -> Deadline<R> {
        Deadline {
            reached: Vec::new(),
            last: None,
            since: Time::default(),
        }
    }
}

impl<R: Clone + Ord + Display> Deadline<R> {
    /// Reports a wait. Returns the pause before the next look, or the end if nothing has moved for too long.
    pub fn wait<C: Clock + ?Sized>(&mut self, run: &mut Run<'_, C>, wait: Waiting<R>) -> Next {
        let now = run.cluster.now();
        if self.note(&wait.reason, now) {
            run.report_next_wait();
        }
        let complaint = wait
            .complaint
            .map(|text| format!(" (it says: {text})"))
            .unwrap_or_default();
        let cause = format!("{}{complaint}", wait.reason);
        let deadline = self.since + wait.timeout;
        if now > deadline {
            let message = format!(
                "Nothing moved for {} while waiting for {cause}.",
                spell(wait.timeout)
            );
            let blocker = Blocker {
                reason: BlockReason::Timeout,
                pod: None,
                node: None,
                cause,
                message,
                fix: wait.fix,
                context: Default::default(),
            };
            return Next::End(Outcome::Blocked(vec![blocker]));
        }
        run.report_progress(
            Progress {
                waiting: Some(cause),
                ..Progress::default()
            },
            Some(deadline),
        );
        Next::Pause(((now - self.since) / 10).clamp(SHORTEST_POLL, LONGEST_POLL))
    }

    /// Returns whether the reason is progress.
    fn note(&mut self, reason: &R, now: Time) -> bool {
        let is_nearer = self
            .last
            .replace(reason.clone())
            .is_none_or(|last| *reason < last);
        let is_progress = is_nearer && !self.reached.contains(reason);
        if is_progress {
            self.reached.push(reason.clone());
            self.since = now;
        }
        is_progress
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restarts<const N: usize>(machines_left: [u32; N]) -> [bool; N] {
        let mut deadline = Deadline::default();
        machines_left.map(|left| deadline.note(&left, Time(0)))
    }

    #[test]
    fn only_progress_restarts_the_deadline() {
        assert_eq!(restarts([3, 3, 2, 1]), [true, false, true, true]);
        assert_eq!(
            restarts([2, 3, 4, 5]),
            [true, false, false, false],
            "falling behind"
        );
        assert_eq!(
            restarts([2, 3, 2, 3]),
            [true, false, false, false],
            "a machine that keeps failing"
        );
        assert_eq!(
            restarts([1, 5, 4, 3]),
            [true, false, true, true],
            "a group that was scaled up"
        );
    }
}
