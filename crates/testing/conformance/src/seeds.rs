//! Which seeds a random test plays.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// More failures than this tell nothing new.
const MOST_FAILURES: usize = 100;

/// The seeds in `REMUDA_SEEDS`, which is a number or a range such as `0..5000`.
pub fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("REMUDA_SEEDS").ok()?;
    let number = |text: &str| {
        text.parse::<u64>()
            .expect("REMUDA_SEEDS is a number, or a range such as 0..5000")
    };
    Some(text.split_once("..").map_or_else(
        || number(&text)..number(&text) + 1,
        |(from, to)| number(from)..number(to),
    ))
}

/// Plays the chosen seeds, or else the usual ones, and names each that fails.
pub fn for_seeds(usual: Range<u64>, mut play: impl FnMut(u64)) {
    let mut failed = Vec::new();
    for (played, seed) in (1..).zip(chosen_seeds().unwrap_or(usual)) {
        if catch_unwind(AssertUnwindSafe(|| play(seed))).is_err() {
            eprintln!("replay it with REMUDA_SEEDS={seed}");
            failed.push(seed);
        }
        if played % 1000 == 0 {
            eprintln!("{played} seeds played, {} failed", failed.len());
        }
        if failed.len() == MOST_FAILURES {
            break;
        }
    }
    assert!(
        failed.is_empty(),
        "these seeds failed: {failed:?}; replay one with REMUDA_SEEDS"
    );
}
