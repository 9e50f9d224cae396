//! How long to pause before trying again. Jitter makes each pause up to twice as long.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

pub(crate) const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// How often a compare-and-swap is tried before its conflict is passed on.
pub(crate) const CONFLICT_ATTEMPTS: usize = 8;

/// Doubles four times, and never ends.
fn doubling(first: Duration) -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_jitter()
        .with_min_delay(first)
        .with_max_delay(first * 16)
        .without_max_times()
        .build()
}

/// The pauses after a request, a listing or a watch has failed.
pub(crate) fn after_failure() -> impl Iterator<Item = Duration> {
    doubling(FIRST_PAUSE)
}

/// One pause for each attempt at a compare-and-swap. The first conflict is usually just a lagging watch.
pub(crate) fn after_conflict() -> impl Iterator<Item = Duration> {
    [Duration::ZERO]
        .into_iter()
        .chain(doubling(Duration::from_millis(4)))
        .take(CONFLICT_ATTEMPTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_differ_between_clients() {
        for (pause, least) in after_failure().zip([100, 200, 400, 800, 1600, 1600, 1600]) {
            assert!(
                (least..=2 * least).contains(&pause.as_millis()),
                "{pause:?}"
            );
        }
        assert!(after_failure().take(5).ne(after_failure().take(5)));
    }
}
