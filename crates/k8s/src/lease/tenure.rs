//! Whether a Lease that we took is still surely ours.

use std::time::{Duration, Instant, SystemTime};

use remuda_engine::Fault;

/// How long a Lease must go unrenewed before another may take it.
pub(super) const DURATION: Duration = Duration::from_secs(15);
/// How long after a renewal began we may still write. The rest of [`DURATION`] is for that write to land.
const SURE_FOR: Duration = Duration::from_secs(10);
/// How long we wait to hear whether the Lease is still ours.
const HOPE_FOR: Duration = Duration::from_secs(60);

/// An instant by two clocks: the monotonic one stands still while the machine sleeps, and the wall clock can be
/// set back.
#[derive(Debug, Clone, Copy)]
pub(super) struct Moment {
    steady: Instant,
    wall: SystemTime,
}

impl Moment {
    pub(super) fn now() -> Moment {
        Moment {
            steady: Instant::now(),
            wall: SystemTime::now(),
        }
    }

    fn since(self, earlier: Moment) -> Duration {
        self.steady
            .duration_since(earlier.steady)
            .max(self.wall.duration_since(earlier.wall).unwrap_or_default())
    }
}

#[derive(Debug)]
pub(super) enum Tenure {
    Held {
        /// When the last successful renewal began.
        renewed: Moment,
        /// Why the renewals since then failed.
        trouble: Option<String>,
    },
    /// For good, and why.
    Lost(String),
}

impl Tenure {
    /// Whether a write may be sent now.
    pub(super) fn check(&mut self, now: Moment) -> Result<(), Fault> {
        let (age, trouble) = match self {
            Tenure::Lost(why) => return Err(Fault::LeaseLost(why.clone())),
            Tenure::Held { renewed, trouble } => (now.since(*renewed), trouble),
        };
        if age < SURE_FOR {
            return Ok(());
        }
        let cause = trouble.as_deref().unwrap_or("this process was held up");
        let why = format!(
            "the Lease has not been renewed for {} s: {cause}",
            age.as_secs()
        );
        if age < HOPE_FOR {
            return Err(Fault::Transient(why));
        }
        *self = Tenure::Lost(why.clone());
        Err(Fault::LeaseLost(why))
    }

    /// Notes how a renewal that began then went.
    pub(super) fn note(&mut self, began: Moment, outcome: Result<(), Fault>) {
        let Tenure::Held { renewed, trouble } = self else {
            return;
        };
        match outcome {
            Ok(()) => (*renewed, *trouble) = (began, None),
            Err(Fault::LeaseLost(why)) => *self = Tenure::Lost(why),
            Err(fault) => *trouble = Some(fault.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn later(start: Moment, steady: u64, wall: u64) -> Moment {
        Moment {
            steady: start.steady + Duration::from_secs(steady),
            wall: start.wall + Duration::from_secs(wall),
        }
    }

    #[test]
    fn either_clock_stops_writes_until_the_next_renewal() {
        let start = Moment::now();
        let mut tenure = Tenure::Held {
            renewed: start,
            trouble: None,
        };
        assert_eq!(tenure.check(later(start, 9, 9)), Ok(()));
        assert!(matches!(
            tenure.check(later(start, 10, 0)),
            Err(Fault::Transient(_))
        ));
        assert!(matches!(
            tenure.check(later(start, 1, 10)),
            Err(Fault::Transient(_))
        ));
        tenure.note(later(start, 20, 20), Ok(()));
        assert_eq!(tenure.check(later(start, 21, 21)), Ok(()));
    }

    #[test]
    fn a_lost_lease_stays_lost() {
        let start = Moment::now();
        let mut slept = Tenure::Held {
            renewed: start,
            trouble: None,
        };
        assert!(matches!(
            slept.check(later(start, 1, 3600)),
            Err(Fault::LeaseLost(_))
        ));
        let mut taken = Tenure::Held {
            renewed: start,
            trouble: None,
        };
        taken.note(start, Err(Fault::LeaseLost("taken".to_owned())));
        for mut tenure in [slept, taken] {
            tenure.note(start, Ok(()));
            assert!(matches!(tenure.check(start), Err(Fault::LeaseLost(_))));
        }
    }
}
