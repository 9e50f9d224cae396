//! The estimate that a rehearsal prints.

use jiff::SignedDuration;

/// The least, the estimated and the most seconds, from a line such as `Estimated duration: 1m4s (from 47s to 2m)`.
#[track_caller]
pub fn estimate_in(report: &str) -> [i64; 3] {
    let line = report
        .lines()
        .find(|line| line.contains("Estimated duration:"))
        .unwrap_or_default();
    let durations = line
        .split([' ', ')'])
        .filter_map(|word| word.parse::<SignedDuration>().ok());
    match Vec::from_iter(durations.map(|duration| duration.as_secs()))[..] {
        [estimate, least, most] => [least, estimate, most],
        _ => panic!("no estimate with a range in\n{report}"),
    }
}
