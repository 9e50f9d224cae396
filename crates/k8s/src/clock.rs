//! The time as the API server tells it, kept by a clock that cannot be set.
//!
//! Deadlines and the wait for load balancers must outlast a jump of this computer's clock, and they are compared with
//! times that the cluster and the cloud have written.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use remuda_model::time::Time;

/// The time at one instant, and so at every later one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ServerClock {
    at: Instant,
    time: Time,
}

impl ServerClock {
    /// Set by this computer's clock.
    pub(crate) fn local() -> ServerClock {
        ServerClock {
            at: Instant::now(),
            time: Time(Timestamp::now().as_millisecond()),
        }
    }

    /// This clock, unless it disagrees with the `Date` of an answer that has just come, `took` after its request.
    pub(crate) fn checked_by(self, date: &str, took: Duration) -> ServerClock {
        let Ok(date) = jiff::fmt::rfc2822::parse(date) else {
            return self;
        };
        // A date is cut to the second.
        let earliest = Time(date.timestamp().as_millisecond());
        let agrees = (earliest..=earliest + Duration::from_secs(1) + took).contains(&self.time);
        ServerClock {
            time: if agrees { self.time } else { earliest },
            ..self
        }
    }

    pub(crate) fn now(self) -> Time {
        self.time + self.at.elapsed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_clock_is_set_by_the_server_and_a_right_one_keeps_its_milliseconds() {
        let set = |millis, date| {
            ServerClock {
                at: Instant::now(),
                time: Time(millis),
            }
            .checked_by(date, Duration::ZERO)
            .time
            .0
        };
        let date = "Thu, 01 Jan 1970 01:00:00 GMT";
        assert_eq!(
            [3_600_400, 0, 7_200_000].map(|ours| set(ours, date)),
            [3_600_400, 3_600_000, 3_600_000]
        );
        assert_eq!(set(5, "soon"), 5);
    }
}
