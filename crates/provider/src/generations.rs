//! What a provider says of its specs: when two are the same machine, and what one owes to those before it.

use remuda_model::adoption::{Adoption, Candidate, Succession};
use remuda_model::cloud::{ForeignSetting, Launch, LookUp};
use remuda_model::fleet::{MachineSpec, MachineTraits, Pool, Settings};
use remuda_model::generation::{Fields, Generation, Pins, digest, flatten};
use remuda_model::ids::{PoolName, ZoneSet};
use remuda_model::prerequisite::Prerequisite;
use remuda_model::record::PoolRecord;

use crate::node::Bootstrap;

/// Another spec that a pool's machines may be running under, and that needs no new ones.
#[derive(Debug, Clone, PartialEq)]
pub struct Equivalent {
    pub spec: MachineSpec,
    /// What a plan says if they are.
    pub note: Option<String>,
}

/// Ten digits for the fields that are not at their defaults, so that a new field changes no hash until it is set.
pub fn hash_of(fields: Fields, defaults: &Fields) -> String {
    let stated = fields
        .into_iter()
        .filter(|(path, value)| defaults.get(path) != Some(value));
    digest(
        String::from_iter(stated.map(|(path, value)| format!("{path}={value}\n"))).as_bytes(),
        10,
    )
}

/// Pure functions over a provider's specs. Only the first two have no default.
pub trait Generations {
    fn traits(&self, spec: &MachineSpec) -> MachineTraits;

    /// Whether this release reads all of a stored spec. A newer one may have written it.
    fn understands(&self, spec: &MachineSpec) -> bool;

    /// The same for stored settings.
    fn understands_settings(&self, settings: &Settings) -> bool {
        settings.config == Default::default()
    }

    /// The canonical form: the effective value of each field that shapes a machine. Plans show its differences.
    fn fields(&self, spec: &MachineSpec) -> Fields {
        flatten("", spec)
    }

    /// The canonical form of a spec that states nothing.
    fn default_fields(&self) -> Fields {
        Fields::new()
    }

    /// Changes exactly when the machine would, and never between releases.
    fn hash(&self, spec: &MachineSpec) -> String {
        hash_of(self.fields(spec), &self.default_fields())
    }

    /// The canonical form of its own settings.
    fn setting_fields(&self, settings: &Settings) -> Fields {
        flatten("", &settings.config)
    }

    /// A spec's additions to user data, if the provider has that shared field.
    fn bootstrap<'a>(&self, _spec: &'a MachineSpec) -> Option<&'a Bootstrap> {
        None
    }

    /// Takes from the file what a stored spec lacks: secret text, and whatever shapes no machine. The file's spec may
    /// be another provider's, so its `bootstrap` comes apart.
    fn refresh(
        &self,
        _stored: &mut MachineSpec,
        _written: &MachineSpec,
        _bootstrap: Option<&Bootstrap>,
    ) {
    }

    /// Takes out of a pool what its running machines have outgrown. Returns what a plan says of that.
    fn drop_stale(
        &self,
        _pool: &mut Pool,
        _current: Option<&Generation>,
        _running: &Pins,
    ) -> Option<String> {
        None
    }

    /// The specs that machines with these pins may have been made from, and that are as good as `spec`.
    fn equivalents(
        &self,
        _pool: &Pool,
        _spec: &MachineSpec,
        _running: &Pins,
        _update_images: bool,
    ) -> Vec<Equivalent> {
        Vec::new()
    }

    /// Gives a new generation the pins of those before it, where its pool leaves them open. Returns notes for the plan.
    fn inherit_pins(
        &self,
        _from: &Succession,
        _pool: &Pool,
        _entry: &PoolRecord,
        _new: &mut Generation,
    ) -> Vec<String> {
        Vec::new()
    }

    /// Adopts a group if its machines are what the pool describes. If not, says why, as a sentence.
    fn adopt(&self, candidate: &Candidate, pool: &Pool) -> Result<Adoption, String> {
        Err(format!(
            "Group {} is not adopted, because backend {} adopts none.",
            candidate.name, pool.machine.backend
        ))
    }

    /// Whether a setting of one of its foreign groups describes the machine, which a pool is there to choose anew.
    fn describes_machine(&self, _setting: &ForeignSetting) -> bool {
        false
    }

    /// Whether a launch's own fields have a setting of another group.
    fn keeps(&self, _launch: &Launch, _setting: &ForeignSetting) -> bool {
        false
    }

    /// What taking over its nodes changes on a foreign group, beside its size, as phrases.
    fn takeover_effects(&self) -> Vec<String> {
        Vec::new()
    }

    /// What is known offline to stop a launch.
    fn obstacles(&self, _launch: &Launch) -> Vec<Prerequisite> {
        Vec::new()
    }

    /// Names a spec with its pins.
    fn generation(&self, spec: MachineSpec, pins: Pins) -> Generation {
        Generation::new(&self.hash(&spec), spec, pins)
    }

    /// A launch with a group in each of the settings' zones.
    fn launch(
        &self,
        fleet: &str,
        pool: &PoolName,
        generation: Generation,
        settings: Settings,
        found: &LookUp,
    ) -> Launch {
        Launch {
            fleet: fleet.to_owned(),
            pool: pool.to_owned(),
            traits: self.traits(&generation.spec),
            generation,
            spans: settings
                .zones
                .iter()
                .map(|zone| ZoneSet::of([zone]))
                .collect(),
            settings,
            shape: found.shape.clone(),
            abilities: found.abilities.clone(),
            succession: Succession::default(),
            lifted: Vec::new(),
            start_up_keys: Vec::new(),
            additions: Default::default(),
            surge: 0,
        }
    }
}
