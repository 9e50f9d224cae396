//! What the storms of rotation, handover and migration share.

use std::time::Duration;

use remuda_conformance::{Weather, for_each_write, for_seeds};
use remuda_engine::{EventSink, Fault, Outcome};
use remuda_model::event::Event;

const MOST_RUNS: u32 = 200;

#[derive(Default)]
pub(crate) struct Events(pub Vec<Event>);

impl EventSink for Events {
    fn event(&mut self, _: Duration, event: &Event) {
        self.0.push(event.clone());
    }
}

/// Plays under each mishap at each write, under a crash around every write, and under random faults.
pub(crate) fn storm(play: impl Fn(&Weather, u64)) {
    for_each_write(|weather| play(weather, 0));
    play(&Weather::crashing(), 0);
    for_seeds(0..40, |seed| play(&Weather::random(seed), seed));
}

/// Runs a command once, and returns whether it is done. An error is a failure before the run began.
/// Only a crash may end a run that has begun.
pub(crate) fn run_once(
    weather: &Weather,
    command: impl FnOnce() -> Result<Outcome, Fault>,
) -> bool {
    weather.set(true);
    let ended = command();
    let has_crashed = weather.revive();
    match ended {
        _ if has_crashed => false,
        Ok(Outcome::Done) => true,
        Err(Fault::Transient(_)) => false,
        ended => panic!("{ended:?}\n{}", weather.story()),
    }
}

/// Runs a command again and again, as a person would.
pub(crate) fn run_until_done(
    weather: &Weather,
    mut command: impl FnMut() -> Result<Outcome, Fault>,
) {
    assert!(
        (0..MOST_RUNS).any(|_| run_once(weather, &mut command)),
        "it never ends\n{}",
        weather.story()
    );
}
