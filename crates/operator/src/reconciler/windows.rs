//! When a pool's maintenance windows are open.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, Zoned};
use remuda_model::fleet::Window;
use remuda_model::time::Time;

/// Whether pods may be disrupted now. A pool with no window is always open.
pub(super) fn is_open(windows: &[Window], now: Time) -> bool {
    let covers = |window: &Window| {
        openings(window, now)
            .any(|opening| time(&opening) <= now && now < time(&opening) + window.duration)
    };
    windows.is_empty() || windows.iter().any(covers)
}

/// When the next window opens, on its own clock.
pub(super) fn next_opening(windows: &[Window], now: Time) -> Option<String> {
    let next = windows
        .iter()
        .flat_map(|window| openings(window, now))
        .filter(|opening| time(opening) > now)
        .min()?;
    Some(next.strftime("%a %Y-%m-%d %H:%M %Q").to_string())
}

/// From a week before to a week after. A time that the clock skips is taken an hour later, and one that it
/// repeats is taken the first time.
fn openings(window: &Window, now: Time) -> impl Iterator<Item = Zoned> {
    let here = TimeZone::get(&window.time_zone)
        .and_then(|zone| Ok(Timestamp::from_millisecond(now.0)?.to_zoned(zone)))
        .ok();
    (-8..=8).filter_map(move |days: i32| {
        let here = here.as_ref()?;
        let day = here.date().checked_add(days.days()).ok()?;
        let is_listed = window.days.is_empty()
            || window
                .days
                .contains(&(day.weekday().to_monday_zero_offset() as usize));
        let clock =
            jiff::civil::Time::new(window.start.0 as i8, window.start.1 as i8, 0, 0).ok()?;
        day.to_datetime(clock)
            .to_zoned(here.time_zone().clone())
            .ok()
            .filter(|_| is_listed)
    })
}

fn time(at: &Zoned) -> Time {
    Time(at.timestamp().as_millisecond())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn window(days: &[usize], start: (u8, u8), hours: u64, zone: &str) -> [Window; 1] {
        [Window {
            days: days.to_vec(),
            start,
            duration: Duration::from_secs(hours * 3600),
            time_zone: zone.to_owned(),
        }]
    }

    fn at(text: &str) -> Time {
        Time(text.parse::<Timestamp>().unwrap().as_millisecond())
    }

    #[test]
    fn a_window_runs_past_midnight_on_its_own_clock() {
        let saturday_night = window(&[5], (22, 0), 4, "America/New_York");
        for (time, open) in [
            ("2026-07-05T01:59:59Z", false),
            ("2026-07-05T02:00:00Z", true),
            ("2026-07-05T05:59:59Z", true),
            ("2026-07-05T06:00:00Z", false),
            ("2026-07-06T03:00:00Z", false),
            ("2026-01-04T02:30:00Z", false),
            ("2026-01-04T06:30:00Z", true),
        ] {
            assert_eq!(is_open(&saturday_night, at(time)), open, "{time}");
        }
        let next = next_opening(&saturday_night, at("2026-07-05T03:00:00Z"));
        assert_eq!(
            next.as_deref(),
            Some("Sat 2026-07-11 22:00 America/New_York")
        );
    }

    #[test]
    fn a_window_opens_once_on_the_days_when_the_clock_changes() {
        let nightly = window(&[], (2, 30), 1, "Europe/Berlin");
        assert!(!is_open(&nightly, at("2026-03-29T01:15:00Z")));
        assert!(is_open(&nightly, at("2026-03-29T01:45:00Z")));
        assert!(is_open(&nightly, at("2026-10-25T00:45:00Z")));
        assert!(!is_open(&nightly, at("2026-10-25T01:45:00Z")));
    }
}
