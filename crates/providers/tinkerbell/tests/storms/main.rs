//! The backend against an API server in memory, with a stand-in for Tinkerbell.

mod formats;
mod rack;
mod release;

use remuda_conformance::{Weather, at_each_write, for_seeds, live};

use crate::rack::Yard;

#[test]
fn servers_survive_each_mishap_at_each_write() {
    at_each_write(|weather| Yard::new(weather, 0));
}

#[test]
fn servers_survive_random_faults() {
    for_seeds(0..40, |seed| {
        let weather = Weather::random(seed);
        live(&mut Yard::new(&weather, seed), &weather);
    });
}
