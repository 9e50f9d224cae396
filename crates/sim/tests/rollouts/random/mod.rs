//! Random clusters, edits and mishaps. One seed decides a whole case.
//!
//! `REMUDA_SEEDS=17` replays one case and prints its runs. `REMUDA_SEEDS=0..5000` runs many.

mod apps;
mod case;
mod crowd;
mod pools;
mod storm;

use fastrand::Rng;
use remuda_storm::{chosen_seeds, for_seeds};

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

fn play_all(play: fn(u64, bool)) {
    let is_replay = chosen_seeds().is_some_and(|seeds| seeds.count() == 1);
    for_seeds(0..150, |seed| play(seed, is_replay));
}

#[test]
fn random_cases_keep_every_invariant() {
    play_all(case::play);
}

#[test]
fn storms_keep_every_invariant_and_the_rollout_finishes_afterwards() {
    play_all(storm::play);
    let tally = TALLY.take();
    tally.iter().for_each(|(fault, times)| println!("{times:>10} {fault}"));
    assert!(chosen_seeds().is_some() || tally.len() == 25, "some kind of fault never struck");
}
