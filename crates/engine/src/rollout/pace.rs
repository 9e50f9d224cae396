//! Limits how often a rollout decides, by what its decisions cost.
//!
//! In a large cluster some pod changes many times a second, and each decision goes over every machine. Changes that
//! come while the limit holds are all taken in by the next decision.

use std::time::Duration;

use remuda_model::time::Time;

/// How many machines a rollout's decisions may go over in a second, taken together.
const MACHINES_A_SECOND: usize = 1600;

/// The machines that decisions have gone over lately.
#[derive(Debug, Default)]
pub(super) struct RateLimit {
    since: Time,
    machines: usize,
}

impl RateLimit {
    /// Notes a decision that was made at this time.
    pub(super) fn spend(&mut self, machines: usize, at: Time) {
        if !(self.since..self.since + Duration::from_secs(1)).contains(&at) {
            *self = RateLimit {
                since: at,
                machines: 0,
            };
        }
        self.machines += machines;
    }

    /// When the next decision may come, unless that is now.
    pub(super) fn delay(&self, now: Time) -> Option<Time> {
        let until = self.since + Duration::from_secs((self.machines / MACHINES_A_SECOND) as u64);
        (self.since..until).contains(&now).then_some(until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many decisions there are in ten seconds, if something changes every ten milliseconds.
    fn decisions(machines: usize) -> usize {
        let mut limit = RateLimit::default();
        let changes = (0..1000).map(|tick| Time(5000 + 10 * tick));
        let mut decides = |now: &Time| {
            limit
                .delay(*now)
                .is_none()
                .then(|| limit.spend(machines, *now))
                .is_some()
        };
        changes.filter(|now| decides(now)).count()
    }

    #[test]
    fn a_small_fleet_reacts_to_every_change_and_a_large_one_in_proportion() {
        assert_eq!(decisions(10), 1000);
        assert_eq!(decisions(MACHINES_A_SECOND / 5), 50);
        assert_eq!(decisions(MACHINES_A_SECOND * 2), 5);
    }
}
