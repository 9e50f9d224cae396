//! Random clusters, edits and mishaps. One seed decides a whole case.
//!
//! `REMUDA_SEEDS=17` replays one case and prints its runs. `REMUDA_SEEDS=0..5000` runs many.

mod apps;
mod case;
mod crowd;
mod pools;
mod storm;

use std::ops::Range;
use std::panic::catch_unwind;

use fastrand::Rng;

use crate::harness::weather::TALLY;

/// How hard a case is.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Pressure {
    /// There is room to spare, so every rollout with a surge must complete.
    Loose,
    /// The nodes are all but full. A rollout may be blocked for want of room, and for nothing else.
    Tight,
    /// Budgets, constraints and edits may make a rollout impossible.
    Hostile,
}

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// The seeds that the environment names, if it does.
fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("REMUDA_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("REMUDA_SEEDS is a number, or a range such as 0..5000");
    Some(text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to)))
}

fn play_all(test: &str, play: fn(u64, bool)) {
    let (seeds, mut failed) = (chosen_seeds().unwrap_or(0..150), Vec::new());
    let is_replay = seeds.clone().count() == 1;
    for (played, seed) in (1..).zip(seeds) {
        if catch_unwind(|| play(seed, is_replay)).is_err() {
            eprintln!("replay: REMUDA_SEEDS={seed} cargo test -p remuda-sim --test rollouts {test} -- --nocapture");
            failed.push(seed);
        }
        if played % 1000 == 0 {
            eprintln!("{test}: {played} seeds played, {} failed", failed.len());
        }
        if failed.len() == 100 {
            break;
        }
    }
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[test]
fn random_cases_keep_every_invariant() {
    play_all("random_cases", case::play);
}

#[test]
fn storms_keep_every_invariant_and_the_rollout_finishes_afterwards() {
    play_all("storms", storm::play);
    let tally = TALLY.take();
    tally.iter().for_each(|(fault, times)| println!("{times:>10} {fault}"));
    assert!(chosen_seeds().is_some() || tally.len() == 25, "some kind of fault never struck");
}
