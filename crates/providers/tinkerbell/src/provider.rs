//! Tinkerbell behind the provider's traits.

use remuda_document::problem::Problems;
use remuda_document::writer::Writer;
use remuda_model::cloud::{Abilities, LookUp};
use remuda_model::fleet::{Fleet, ImageSource, MachineSpec, MachineTraits, Pool, ProviderConfig};
use remuda_model::generation::{Fields, flatten, hash_in};
use remuda_model::ids::NO_ZONE;
use remuda_model::state::ClusterState;
use remuda_objects::rights;
use remuda_provider::node::Bootstrap;
use remuda_provider::{
    ConnectError, Connected, Evidence, Generations, PoolFormat, Provider, Rights, StatedFleet,
    StatedPool, Tables, WorkloadCluster,
};

use crate::spec::{MetalMachine, OnMetal};
use crate::{BARE_METAL, MetalBackend, fields, rules};

/// Specs were once stored with AWS's defaults for these.
const NOT_ITS_OWN: [&str; 2] = ["disk", "instanceMetadata"];

pub struct Tinkerbell;

/// All that there is to look up: a server's image is in the file, and it is in no zone.
pub(crate) fn look_up(spec: &MachineSpec) -> LookUp {
    let mut found = LookUp::default();
    found.pins.image = spec.metal().image.clone().unwrap_or_default();
    found.pins.subnets.insert(NO_ZONE.to_owned(), Vec::new());
    found
}

impl Provider for Tinkerbell {
    fn title(&self) -> &'static str {
        "bare metal"
    }

    fn backends(&self) -> &'static [&'static str] {
        &[BARE_METAL]
    }

    fn estimate(&self, spec: &MachineSpec, _: &[String], evidence: &Evidence) -> LookUp {
        let picks_servers = evidence.fleet.cluster_api.is_some();
        let mut found = LookUp {
            abilities: Abilities {
                picks_servers,
                ..Abilities::default()
            },
            ..look_up(spec)
        };
        let hash = self.hash(spec);
        if let Some(recorded) = evidence
            .generations
            .iter()
            .find(|generation| hash_in(&generation.name) == hash)
        {
            found.pins.image.clone_from(&recorded.pins.image);
        }
        found
    }

    fn rights(&self, fleet: &str) -> Rights {
        Rights {
            in_cluster: rights::join_servers(fleet),
            in_management: rights::install_servers(),
            optional: Vec::new(),
        }
    }

    fn connect(
        &self,
        cluster: &dyn WorkloadCluster,
        fleet: &Fleet,
        state: &ClusterState,
    ) -> Result<Connected, ConnectError> {
        let (tinkerbell, place) = cluster.management()?;
        Ok(Connected {
            backend: Box::new(MetalBackend::open(
                tinkerbell,
                cluster.objects(),
                fleet,
                state,
            )?),
            description: format!(
                "Tinkerbell in {}",
                place.as_deref().unwrap_or("the same cluster")
            ),
            version: None,
        })
    }
}

impl PoolFormat for Tinkerbell {
    fn tables(&self) -> Tables {
        fields::TABLES
    }

    fn complete(&self, stated: &StatedPool, pool: &mut Pool, _: &mut Problems) -> Option<()> {
        pool.machine.config = ProviderConfig::new(fields::read(&stated.fields));
        Some(())
    }

    fn write(&self, pool: &Pool, out: &mut Writer) {
        fields::write(pool.machine.metal(), out);
    }

    fn check_pool(&self, pool: &StatedPool, fleet: &StatedFleet<'_>, problems: &mut Problems) {
        if pool.backend.is_some() {
            rules::check(&pool.fields, fleet.is_under_cluster_api, problems);
        }
    }

    fn runs_under_cluster_api(&self) -> bool {
        true
    }
}

impl Generations for Tinkerbell {
    fn traits(&self, spec: &MachineSpec) -> MachineTraits {
        let machine = spec.metal();
        MachineTraits {
            image: machine
                .image
                .clone()
                .map_or(ImageSource::Behind("install.template"), ImageSource::Named),
            max_pods: machine.max_pods,
            servers: machine.servers.clone(),
            ..MachineTraits::default()
        }
    }

    fn understands(&self, spec: &MachineSpec) -> bool {
        spec.config.fits::<MetalMachine>(&NOT_ITS_OWN)
    }

    fn fields(&self, spec: &MachineSpec) -> Fields {
        let mut machine = spec.metal().clone();
        // These say how a server is picked and booted, and leave no trace on it.
        machine.servers.affinity.preferred.clear();
        machine.install.iso_url = None;
        let mut fields = flatten("", &machine);
        fields.insert("backend".to_owned(), BARE_METAL.into());
        fields
    }

    fn default_fields(&self) -> Fields {
        flatten("", &MetalMachine::default())
    }

    fn bootstrap<'a>(&self, spec: &'a MachineSpec) -> Option<&'a Bootstrap> {
        Some(&spec.metal().bootstrap)
    }

    fn refresh(
        &self,
        stored: &mut MachineSpec,
        written: &MachineSpec,
        bootstrap: Option<&Bootstrap>,
    ) {
        let mut stored = stored.config.edit::<MetalMachine>();
        if let Some(same) = bootstrap.filter(|written| **written == stored.bootstrap) {
            stored.bootstrap.clone_from(same);
        }
        if written.backend != BARE_METAL {
            return;
        }
        let written = written.metal();
        if stored.install.template == written.install.template {
            stored
                .install
                .template
                .clone_from(&written.install.template);
        }
        stored.install.iso_url.clone_from(&written.install.iso_url);
        stored
            .servers
            .affinity
            .preferred
            .clone_from(&written.servers.affinity.preferred);
    }
}
