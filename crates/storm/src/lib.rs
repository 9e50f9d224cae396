//! Takes a backend through a pool's life under seeded faults, and judges it by what really became of the machines.
//!
//! A test gives a [`Site`]: a backend, and the world behind it, whose calls meet the [`Weather`]. [`Store`] is such a
//! world for backends that act through Kubernetes objects.

mod life;
mod store;
mod weather;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use life::{Site, Truth, launch, live, settle};
pub use store::{Controllers, Shelf, Store, workload};
pub use weather::{Mishap, Weather};

/// Plays the seeds in `REMUDA_SEEDS`, which is a number or a range such as `0..5000`, or else the usual ones.
pub fn for_seeds(usual: Range<u64>, mut play: impl FnMut(u64)) {
    let number = |text: &str| text.parse::<u64>().expect("REMUDA_SEEDS is a number, or a range such as 0..5000");
    let seeds = std::env::var("REMUDA_SEEDS").map_or(usual, |text| match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    });
    for seed in seeds {
        assert!(catch_unwind(AssertUnwindSafe(|| play(seed))).is_ok(), "replay it with REMUDA_SEEDS={seed}");
    }
}

/// Lives a pool's life once for each of its writes and each mishap that a write can have.
pub fn at_each_write<S: Site>(site: impl Fn(&Weather) -> S) {
    let calm = Weather::calm();
    live(&mut site(&calm), &calm);
    assert!(calm.writes() > 0, "no write met the weather");
    for (write, mishap) in (0..calm.writes()).flat_map(|write| Mishap::OF_WRITES.map(|mishap| (write, mishap))) {
        let weather = Weather::at(write, mishap);
        live(&mut site(&weather), &weather);
    }
}
