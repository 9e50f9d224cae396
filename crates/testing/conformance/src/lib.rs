//! Takes a backend through a pool's life under seeded faults, and judges it by what really became of the machines.
//!
//! A test gives a [`Site`]: a backend, and the world behind it, whose calls meet the [`Weather`]. [`Store`] is such a
//! world for backends that act through Kubernetes objects.

mod format;
mod intercept;
mod life;
mod seeds;
mod store;
mod weather;

use remuda_aws::Aws;
use remuda_model::fleet::MachineSpec;
use remuda_provider::Registry;
use remuda_tinkerbell::Tinkerbell;

pub use format::check_format;
pub use intercept::BeforePatch;
pub use life::{Site, Truth, launch, live, settle};
pub use seeds::{chosen_seeds, for_seeds};
pub use store::{Controllers, Shelf, Store, workload};
pub use weather::{Mishap, Weather};

/// The built-in providers, for tests that reach no AWS.
pub static PROVIDERS: Registry = Registry::new(&[&Aws::OFFLINE, &Tinkerbell]);

/// A spec's hash, as its built-in provider has it.
pub trait Hashed {
    fn hash(&self) -> String;
}

impl Hashed for MachineSpec {
    fn hash(&self) -> String {
        PROVIDERS.of(self).hash(self)
    }
}

/// Lives a pool's life once for each of its writes and each mishap that a write can have.
pub fn at_each_write<S: Site>(site: impl Fn(&Weather) -> S) {
    for_each_write(|weather| live(&mut site(weather), weather));
}

/// Plays once with no fault, and then once for each write and each mishap that a write can have.
pub fn for_each_write(play: impl Fn(&Weather)) {
    let calm = Weather::calm();
    play(&calm);
    assert!(calm.writes() > 0, "no write met the weather");
    for (write, mishap) in
        (0..calm.writes()).flat_map(|write| Mishap::OF_WRITES.map(|mishap| (write, mishap)))
    {
        play(&Weather::at(write, mishap));
    }
}
