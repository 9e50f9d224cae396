//! Waiting for a condition, with a deadline.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// A deadline for what takes seconds, long enough for a slow and loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(240);

/// Polls until `probe` gives a value. Panics with the description after the deadline.
#[track_caller]
pub fn wait_for<T>(
    description: &str,
    deadline: Duration,
    mut probe: impl FnMut() -> Option<T>,
) -> T {
    let start = Instant::now();
    let mut pause = Duration::from_millis(10);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(
            start.elapsed() < deadline,
            "gave up after {deadline:?} waiting until {description}"
        );
        sleep(pause);
        pause = (pause * 3 / 2).min(Duration::from_millis(200));
    }
}

/// Polls until `holds` is true. Panics with the description after the deadline.
#[track_caller]
pub fn wait_until(description: &str, deadline: Duration, mut holds: impl FnMut() -> bool) {
    wait_for(description, deadline, || holds().then_some(()));
}
