//! A provider's part of the Fleet file.

use std::collections::HashSet;

use remuda_document::problem::Problems;
use remuda_document::shape::{Field, Item};
use remuda_document::writer::Writer;
use remuda_model::fleet::Pool;

/// A provider's fields. The JSON Schema, the CRD and the reference are made from them.
///
/// A pool takes the common fields and its own provider's. Two providers may each have a field of one name.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tables {
    /// A record in the Fleet's `spec` that says where the machines live.
    pub section: Option<Field>,
    /// Those whose change replaces a pool's nodes.
    pub machine: &'static [Field],
    /// Those whose change replaces none. `zones`, `tags` and `targetGroups` become part of the common settings.
    pub settings: &'static [Field],
}

impl Tables {
    /// All of a pool's.
    pub fn fields(&self) -> impl Iterator<Item = &'static Field> + use<> {
        self.machine.iter().chain(self.settings)
    }

    pub fn field(&self, name: &str) -> Option<&'static Field> {
        self.fields().find(|field| field.name == name)
    }
}

/// A pool with the Fleet's defaults merged in. Each field keeps the place where it was written.
#[derive(Debug)]
pub struct StatedPool {
    pub fields: Item,
    /// `None` if it depends on an invalid value.
    pub backend: Option<String>,
}

/// A Fleet, as far as it has the shape of one.
#[derive(Debug)]
pub struct StatedFleet<'a> {
    pub spec: &'a Item,
    /// Every provider's.
    pub pools: &'a [StatedPool],
    /// The fields that were found at the wrong level, and so must not be called missing too.
    pub misplaced: &'a HashSet<&'static str>,
    pub is_under_cluster_api: bool,
}

/// The backend of a pool that names none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ImpliedBackend {
    Named(&'static str),
    /// Its fields exclude each other, which a rule reports.
    Contradictory,
}

/// Reads, checks and writes a provider's fields.
pub trait PoolFormat {
    fn tables(&self) -> Tables;

    /// Puts a pool's own fields into the configs of its spec and its settings. `None` if one that it needs is invalid.
    fn complete(&self, stated: &StatedPool, pool: &mut Pool, problems: &mut Problems)
    -> Option<()>;

    /// Writes those fields back, as `import` prints them.
    fn write(&self, pool: &Pool, out: &mut Writer);

    /// Checks all that involves several fields of a pool. It also gets the pools whose backend is invalid.
    fn check_pool(&self, _pool: &StatedPool, _fleet: &StatedFleet<'_>, _problems: &mut Problems) {}

    /// Checks all that involves several pools. It gets every Fleet, also one with no pool of its own.
    fn check_fleet(&self, _fleet: &StatedFleet<'_>, _problems: &mut Problems) {}

    /// Claims a pool that names no backend.
    fn implied_backend(&self, _pool: &Item) -> Option<ImpliedBackend> {
        None
    }

    /// Whether what a pool states takes the place of the default of this name, so that the two are not merged.
    fn overrides_default(&self, _pool: &Item, _name: &str) -> bool {
        false
    }

    /// Whether its pools may be in a Fleet that has `spec.clusterApi`.
    fn runs_under_cluster_api(&self) -> bool {
        false
    }
}
