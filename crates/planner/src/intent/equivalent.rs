//! The generations that a pool runs, and whether one of them is as good as what the file now says.

use remuda_model::cloud::Owned;
use remuda_model::fleet::{MachineSpec, Pool};
use remuda_model::generation::{Pins, hash_in};
use remuda_model::record::PoolRecord;
use remuda_provider::{Equivalent, Generations};

use super::Options;

/// A pool as it is on record and in its groups' tags, with the provider that reads its spec.
#[derive(Clone, Copy)]
pub(super) struct PoolHistory<'a> {
    pub provider: &'a dyn Generations,
    pub entry: &'a PoolRecord,
    pub groups: &'a [&'a Owned],
}

impl<'a> PoolHistory<'a> {
    /// The names and pins of the present generation, and then of any that has groups.
    pub(super) fn running(self) -> impl Iterator<Item = (&'a str, &'a Pins)> {
        let has_group = move |name: &str| self.groups.iter().any(|group| group.generation == name);
        let previous = self
            .entry
            .previous
            .iter()
            .filter(move |previous| has_group(&previous.name));
        let recorded = self
            .entry
            .current
            .iter()
            .chain(previous)
            .map(|known| (known.name.as_str(), &known.pins));
        recorded.chain(
            self.groups
                .iter()
                .map(|group| (group.generation.as_str(), &group.pins)),
        )
    }

    /// The equivalent of a spec under which some of the pool's machines run.
    pub(super) fn equivalent(
        self,
        pool: &Pool,
        spec: &MachineSpec,
        options: &Options,
    ) -> Option<Equivalent> {
        self.running().find_map(|(name, pins)| {
            let mut forms = self
                .provider
                .equivalents(pool, spec, pins, options.update_images)
                .into_iter();
            forms.find(|form| self.provider.hash(&form.spec) == hash_in(name))
        })
    }
}
