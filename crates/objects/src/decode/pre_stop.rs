//! How long a `preStop` hook sleeps. Nothing else of its command is kept.

use std::time::Duration;

use remuda_model::time::parse_duration;

use crate::wire::{List, Raw, Scalar, shapes};

shapes! {
    struct Hook<'a> {
        sleep: Sleep<'a>,
        exec: Exec<'a>,
    }

    struct Sleep<'a> {
        seconds: Scalar<'a>,
    }

    struct Exec<'a> {
        command: List<Scalar<'a>>,
    }
}

/// The hook's `sleep` action, or the sum of the sleeps in its command. It is only an estimate, so it never fails.
pub(super) fn seconds(hook: Raw) -> u32 {
    let hook: Hook = hook.parse_part().unwrap_or_default();
    let stated = hook.sleep.seconds.number().ok().flatten();
    stated.unwrap_or_else(|| slept_by(&hook.exec.command.strings().join(" ")))
}

fn slept_by(command: &str) -> u32 {
    let words = command.split(|c: char| c.is_whitespace() || ";&|()'\"`".contains(c));
    // A sleep in a loop or behind a test may never happen.
    let is_certain =
        |word: &&str| !["while", "until", "if", "case", "[", "[[", "test"].contains(word);
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()).take_while(is_certain));
    let sleeps = words
        .windows(2)
        .filter(|pair| pair[0].rsplit('/').next() == Some("sleep"));
    let spans = sleeps.filter_map(|pair| match pair[1] {
        "infinity" => Some(Duration::MAX),
        span => parse_duration(span).or_else(|| parse_duration(&format!("{span}s"))),
    });
    spans
        .fold(Duration::ZERO, Duration::saturating_add)
        .as_secs_f64()
        .ceil() as u32
}

#[cfg(test)]
mod tests {
    use super::slept_by;

    #[test]
    fn sleeps_are_found_as_people_write_them() {
        for (command, seconds) in [
            ("sleep 20", 20),
            ("/bin/sleep 1.5", 2),
            ("sh -c sleep 5; nginx -s quit && sleep 1m", 65),
            ("bash -c 'sleep 15s'", 15),
            ("sh -c sleep infinity", u32::MAX),
            ("sh -c sleep $DELAY", 0),
            ("/wait-shutdown --no-sleep 9", 0),
        ] {
            assert_eq!(slept_by(command), seconds, "{command}");
        }
    }
}
