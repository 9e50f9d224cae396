//! Seeded faults in calls: refusals, lost answers, outages and lag.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use remuda_model::time::Time;

/// The most that a read lags, and the longest outage, in seconds.
pub(crate) const LONGEST_LAG: u64 = 30;
const LONGEST_OUTAGE: u64 = 200;

thread_local! {
    /// How often each fault has struck on this thread.
    pub static TALLY: RefCell<BTreeMap<&'static str, u64>> = const { RefCell::new(BTreeMap::new()) };
}

/// Notes that a fault has struck.
pub(crate) fn count(fault: &'static str) {
    TALLY.with_borrow_mut(|tally| *tally.entry(fault).or_default() += 1);
}

/// Whom a call goes to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Cluster,
    Cloud,
}

/// What becomes of a write.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Luck {
    Works,
    Throttled,
    /// It takes effect, and times out.
    Unanswered,
}

/// How calls fare until some moment. Afterwards all are prompt and right.
#[derive(Debug)]
pub(crate) struct Weather {
    pub rng: Rng,
    pub until: Time,
    /// How long the engine may keep a listing of the cloud.
    pub poll_interval: Duration,
    /// Chances in a hundred.
    failing: u8,
    lagging: u8,
    /// By side, when the outage ends.
    outages: [Time; 2],
}

impl Weather {
    pub(crate) fn new(mut rng: Rng, until: Time) -> Weather {
        let [failing, lagging] =
            [[0, 3, 10, 25], [0, 5, 20, 60]].map(|chances| chances[rng.usize(..4)]);
        let poll_interval = Duration::from_secs([5, 20, 20][rng.usize(..3)]);
        Weather {
            rng,
            until,
            poll_interval,
            failing,
            lagging,
            outages: [Time(0); 2],
        }
    }

    /// Whether something with this many chances in a hundred happens now.
    pub(crate) fn strikes(&mut self, chances: u8, now: Time) -> bool {
        now < self.until && self.rng.u8(..100) < chances
    }

    /// Whether a read is whole. One that is not, such as a listing that lost a page, is an error.
    pub(crate) fn read(&mut self, side: Side, now: Time) -> bool {
        let works = !self.is_down(side, now) && !self.strikes(self.failing / 2, now);
        if !works {
            count("a partial or failed read");
        }
        works
    }

    pub(crate) fn write(&mut self, side: Side, now: Time) -> Luck {
        if self.is_down(side, now) || self.strikes(self.failing, now) {
            count("a throttled write");
            Luck::Throttled
        } else if self.strikes(self.failing, now) {
            count("a write that timed out but took effect");
            Luck::Unanswered
        } else {
            Luck::Works
        }
    }

    /// Until when a reader that is up to date now will hear nothing new, if it starts to lag.
    pub(crate) fn lag(&mut self, now: Time) -> Option<Time> {
        self.strikes(self.lagging, now)
            .then(|| now + Duration::from_secs(self.rng.u64(1..=LONGEST_LAG)))
    }

    fn is_down(&mut self, side: Side, now: Time) -> bool {
        let is_fresh = self.outages[side as usize] + Duration::from_secs(LONGEST_OUTAGE) < now;
        if is_fresh && self.strikes(self.failing, now) && self.rng.u8(..40) == 0 {
            count("an outage");
            self.outages[side as usize] = self
                .until
                .min(now + Duration::from_secs(self.rng.u64(1..=LONGEST_OUTAGE)));
        }
        now < self.outages[side as usize]
    }
}
