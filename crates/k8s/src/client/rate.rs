//! The limit on requests to one API server.

use std::time::{Duration, Instant};

/// 500 requests a second.
const GAP: Duration = Duration::from_millis(2);
/// How many may go at once after a quiet second.
const BURST: u32 = 500;

/// Gives requests their turns in order. Few wait at a time, so a Lease's renewal is never far back.
pub(super) struct Rate {
    /// When all requests so far would have gone, with no burst.
    paid_off: Instant,
}

impl Rate {
    pub(super) fn unused(now: Instant) -> Rate {
        Rate { paid_off: now }
    }

    /// Takes the next turn, and returns how far off it is.
    pub(super) fn reserve(&mut self, now: Instant) -> Duration {
        self.paid_off = self.paid_off.max(now) + GAP;
        (self.paid_off - now).saturating_sub(GAP * BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_hundred_go_at_once_and_then_five_hundred_a_second_however_long_it_was_quiet() {
        let start = Instant::now();
        let mut rate = Rate::unused(start);
        for now in [start, start + Duration::from_secs(3600)] {
            let waits: Vec<_> = (0..1500).map(|_| rate.reserve(now).as_millis()).collect();
            assert_eq!(
                [499, 500, 999, 1499].map(|index| waits[index]),
                [0, 2, 1000, 2000]
            );
        }
    }
}
