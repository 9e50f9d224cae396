//! Instants and how to write a duration. Nothing here reads a clock.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch, real or simulated.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Time(pub i64);

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, span: Duration) -> Time {
        Time(
            self.0
                .saturating_add(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)),
        )
    }
}

/// The time from `earlier` to `self`, or zero if `earlier` is later.
impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Time) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }
}

/// Writes a duration as Go and kubectl do, without zero parts: `1h5m`, `45s`.
pub fn spell(span: Duration) -> String {
    let total = span.as_secs();
    let parts = [
        (total / 3600, 'h'),
        (total / 60 % 60, 'm'),
        (total % 60, 's'),
    ];
    let text: String = parts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect();
    if text.is_empty() {
        "0s".to_owned()
    } else {
        text
    }
}

/// About 292 years, which is the most that Go holds. Far beyond it, a float loses seconds.
const LONGEST: Duration = Duration::from_secs(2_562_047 * 3600);

/// Reads a duration as Go does: `90s`, `1h30m`, `1.5h`, `500ms` or `0`. One of centuries is cut to Go's longest.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let mut rest = text.trim();
    if rest == "0" {
        return Some(Duration::ZERO);
    }
    let mut total = None;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let (unit, tail) = tail.split_at(
            tail.find(|c: char| c.is_ascii_digit())
                .unwrap_or(tail.len()),
        );
        let scale = match unit {
            "ms" => 0.001,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        let part = Duration::try_from_secs_f64(number.parse::<f64>().ok()? * scale).ok()?;
        total = Some(part.checked_add(total.unwrap_or_default())?);
        rest = tail;
    }
    total.map(|total| total.min(LONGEST))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_and_write_as_in_go() {
        assert_eq!(parse_duration("1h30m"), Some(Duration::from_secs(5400)));
        assert_eq!(parse_duration("1.5s"), Some(Duration::from_millis(1500)));
        assert_eq!(spell(Duration::from_secs(3605)), "1h5s");
        assert_eq!(spell(Duration::ZERO), "0s");
        assert_eq!(
            parse_duration("77777777777777777.7m").map(spell).as_deref(),
            Some("2562047h")
        );
        for bad in ["", "5", "m", "-1s", "5 minutes", "1e400h"] {
            assert_eq!(parse_duration(bad), None, "{bad}");
        }
    }
}
