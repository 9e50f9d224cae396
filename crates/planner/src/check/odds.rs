//! What to make of a failure that depends on the order in which things happen.

use remuda_model::finding::{BlockReason, Blocker};

/// How a failure stands against the orders that were played.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Odds {
    Certain,
    /// At most one in four went well, so nobody should start it.
    Poor,
    Open,
}

impl Odds {
    /// When `passed` of so many `trials` did not have the failure.
    pub fn of(passed: usize, trials: usize) -> Odds {
        match passed {
            0 => Odds::Certain,
            _ if 4 * passed <= trials => Odds::Poor,
            _ => Odds::Open,
        }
    }

    /// The blocker, as far as it can be counted on.
    pub fn tell(self, blocker: Blocker) -> Blocker {
        let (reason, share) = match self {
            Odds::Certain => return blocker,
            Odds::Poor => (blocker.reason, "in most"),
            Odds::Open => (BlockReason::Unknown, "only in some"),
        };
        let message = format!(
            "{} That happens {share} of the ways in which the drain can go.",
            blocker.message
        );
        Blocker {
            reason,
            message,
            ..blocker
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_unknown_only_if_over_a_quarter_of_the_orders_avoid_it() {
        assert_eq!(
            [0, 1, 24, 25].map(|passed| Odds::of(passed, 96)),
            [Odds::Certain, Odds::Poor, Odds::Poor, Odds::Open]
        );
    }
}
