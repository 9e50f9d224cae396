//! The providers that a program has, and the one way to find them.

use std::sync::OnceLock;

use remuda_document::shape::Shape;
use remuda_model::fleet::{Fleet, MachineSpec, MachineTraits, ProviderConfig, Sections};
use remuda_model::format::loses_fields;
use remuda_model::record::Record;
use remuda_model::state::ClusterState;
use serde_json::Value;

use crate::router::Router;
use crate::{ConnectError, Connected, Generations, Provider, WorkloadCluster};

pub struct Registry {
    providers: &'static [&'static dyn Provider],
    fleet_shape: OnceLock<Shape>,
}

impl Registry {
    pub const fn new(providers: &'static [&'static dyn Provider]) -> Registry {
        Registry {
            providers,
            fleet_shape: OnceLock::new(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &'static dyn Provider> + use<> {
        self.providers.iter().copied()
    }

    /// Every name that a pool's `backend` may have.
    pub fn backends(&self) -> Vec<&'static str> {
        self.all()
            .flat_map(|provider| provider.backends())
            .copied()
            .collect()
    }

    /// The provider of the backend with this name.
    pub fn named(&self, backend: &str) -> Option<&'static dyn Provider> {
        self.all()
            .find(|provider| provider.backends().contains(&backend))
    }

    /// Who reads a spec. One of a backend that this build lacks has no traits, and is not understood.
    pub fn of(&self, spec: &MachineSpec) -> &'static dyn Generations {
        self.named(&spec.backend)
            .map_or(&Unknown, |provider| provider)
    }

    /// What its provider says of a spec.
    pub fn traits(&self, spec: &MachineSpec) -> MachineTraits {
        self.of(spec).traits(spec)
    }

    /// The shape of a Fleet with all of these providers' fields, which is put together once.
    pub fn fleet_shape(&self, build: impl FnOnce() -> Shape) -> &Shape {
        self.fleet_shape.get_or_init(build)
    }

    /// Whether the providers read all that a record holds for them.
    pub fn understand(&self, record: &Record) -> bool {
        // A roll has no spec, and asks an owner only when it needs one.
        if record.roll.is_some() {
            return true;
        }
        let is_known = |(name, stored): (&String, &ProviderConfig)| {
            let mut sections = self.all().filter_map(|provider| provider.tables().section);
            sections
                .find(|section| section.name == name)
                .is_some_and(|section| {
                    let is_field =
                        |key: &str| section.shape.fields().any(|field| field.name == key);
                    stored
                        .json()
                        .iter()
                        .all(|(key, value)| is_field(key) || !loses_fields(value, &Value::Null))
                })
        };
        Sections::from(record.sections.clone()).iter().all(is_known)
            && record.pools.values().all(|entry| {
                let specs = || entry.generations().map(|generation| &generation.spec);
                let settings = entry.settled.as_ref().map(|settled| &settled.settings);
                specs().all(|spec| self.of(spec).understands(spec))
                    && settings.is_none_or(|settings| {
                        self.all()
                            .any(|provider| provider.understands_settings(settings))
                    })
            })
    }

    /// The providers of these specs, and those that have a section in the Fleet.
    pub fn used_by<'a>(
        &self,
        fleet: &Fleet,
        specs: impl IntoIterator<Item = &'a MachineSpec>,
    ) -> Vec<&'static dyn Provider> {
        let backends = Vec::from_iter(specs.into_iter().map(|spec| spec.backend.as_str()));
        let is_used = |provider: &&dyn Provider| {
            provider
                .backends()
                .iter()
                .any(|backend| backends.contains(backend))
                || provider
                    .tables()
                    .section
                    .is_some_and(|section| fleet.sections.contains_key(section.name))
        };
        self.all().filter(is_used).collect()
    }

    /// One backend over every provider that a Fleet has machines of, or is to have.
    pub fn connect(
        &self,
        cluster: &dyn WorkloadCluster,
        fleet: &Fleet,
        state: &ClusterState,
    ) -> Result<Connected, ConnectError> {
        let mut router = Router::default();
        let mut descriptions = Vec::new();
        let mut version = None;
        for provider in self.used_by(fleet, specs_in_use(fleet, state)) {
            let connected = provider.connect(cluster, fleet, state)?;
            descriptions.push(connected.description);
            version = version.or(connected.version);
            router.add(provider.backends(), connected.backend);
        }
        Ok(Connected {
            backend: router.into_backend(),
            description: descriptions.join(", "),
            version,
        })
    }
}

/// The specs that a Fleet has machines of, or is to have.
pub fn specs_in_use<'a>(
    fleet: &'a Fleet,
    state: &'a ClusterState,
) -> impl Iterator<Item = &'a MachineSpec> {
    let entries = state
        .records
        .get(&fleet.name)
        .into_iter()
        .flat_map(|record| record.pools.values());
    let recorded = entries.flat_map(|entry| {
        let settled = entry.settled.as_ref().map(|settled| &settled.generation);
        let is_settled = settled == entry.current.as_ref().map(|current| &current.name)
            && entry.rollout.is_none();
        entry
            .current
            .iter()
            .chain(entry.previous.as_ref().filter(|_| !is_settled))
    });
    fleet
        .pools
        .iter()
        .map(|pool| &pool.machine)
        .chain(recorded.map(|generation| &generation.spec))
}

struct Unknown;

impl Generations for Unknown {
    fn traits(&self, _: &MachineSpec) -> MachineTraits {
        MachineTraits::default()
    }

    fn understands(&self, _: &MachineSpec) -> bool {
        false
    }
}
