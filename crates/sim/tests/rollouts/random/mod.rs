//! Random clusters, edits and mishaps. One seed decides a whole case.
//!
//! `REMUDA_SEEDS=17` replays one case and prints its runs. `REMUDA_SEEDS=0..5000` runs many.

mod apps;
mod case;
mod pools;

use std::ops::Range;
use std::panic::catch_unwind;

use fastrand::Rng;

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

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("REMUDA_SEEDS") else { return 0..150 };
    let number = |text: &str| text.parse::<u64>().expect("REMUDA_SEEDS is a number, or a range such as 0..5000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

#[test]
fn random_cases_keep_every_invariant() {
    let is_replay = seeds().count() == 1;
    let fails = |seed: &u64| {
        let failed = catch_unwind(|| case::play(*seed, is_replay)).is_err();
        if failed {
            eprintln!("replay that with REMUDA_SEEDS={seed}");
        }
        failed
    };
    let failed: Vec<u64> = seeds().filter(fails).take(100).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
