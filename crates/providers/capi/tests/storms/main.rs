//! The backend and the operations against an API server in memory, with a stand-in for Cluster API and its AWS provider.

mod delegated;
mod fitness;
#[path = "../../../../model/src/fixture.rs"]
mod fixture;
mod formats;
mod hub;
mod migration;
mod operation;
mod providers;
mod victims;

use remuda_conformance::{Weather, at_each_write, for_seeds, live};

use crate::hub::Hub;

const BACKENDS: [&str; 3] = ["ec2", "asg", "eks"];

#[test]
fn groups_survive_each_mishap_at_each_write() {
    for backend in BACKENDS {
        at_each_write(|weather| Hub::new(backend, weather, 0));
    }
}

#[test]
fn groups_survive_random_faults() {
    for_seeds(0..40, |seed| {
        for backend in BACKENDS {
            let weather = Weather::random(seed);
            live(&mut Hub::new(backend, &weather, seed), &weather);
        }
    });
}
