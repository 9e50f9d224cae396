//! The simulated cloud as a backend.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use remuda_catalog::WINDOWS_BUILD;
use remuda_engine::{Backend, Fault};
use remuda_model::adoption::Candidate;
use remuda_model::api::Resources;
use remuda_model::cloud::{Abilities, CloudStep, Inventory, LookUp, NO_ZONE};
use remuda_model::fleet::{Fleet, MachineSpec, Os};
use remuda_model::generation::{Generation, Pins};
use remuda_model::names;
use remuda_model::prerequisite::{Demand, Prerequisite};
use remuda_model::state::ClusterState;

use crate::cloud::Cloud;

/// What every look-up of an image finds.
pub(crate) const STAND_IN_IMAGE: &str = "ami-simulated";
/// The kubelet's own default.
const DEFAULT_MAX_PODS: u32 = 110;

/// Stands in for every backend. Machine shapes come from the built-in catalogue.
#[derive(Debug, Clone)]
pub struct SimBackend {
    /// What its preflight finds.
    pub unmet: Vec<Prerequisite>,
    cloud: Rc<RefCell<Cloud>>,
    region: String,
    /// The zones that the cluster has nodes in.
    zones: BTreeSet<String>,
    /// The generations on record. Offline, there is no newer image than theirs.
    known: Vec<Generation>,
    /// What the cluster's nodes offer, by instance type, for types that the catalogue lacks.
    seen: BTreeMap<String, Resources>,
    abilities: fn(&MachineSpec) -> Abilities,
    /// The builds of the cluster's Windows nodes.
    windows_builds: BTreeSet<String>,
}

impl SimBackend {
    pub(crate) fn new(cloud: Rc<RefCell<Cloud>>, fleet: Option<&Fleet>, state: &ClusterState) -> SimBackend {
        let region = fleet.and_then(|it| it.aws.as_ref()).map(|aws| aws.region.clone()).unwrap_or_default();
        let windows_builds =
            state.nodes().filter_map(|(_, node)| Some(node.label(WINDOWS_BUILD)?.to_owned())).collect();
        let mut backend = SimBackend {
            unmet: Vec::new(),
            cloud,
            region,
            zones: BTreeSet::new(),
            known: Vec::new(),
            seen: BTreeMap::new(),
            abilities: match fleet.and_then(|it| it.cluster_api.as_ref()) {
                Some(_) => remuda_catalog::abilities_through_cluster_api,
                None => remuda_catalog::abilities,
            },
            windows_builds,
        };
        let Some(fleet) = fleet else { return backend };
        for (_, node) in state.nodes() {
            if let Some(zone) =
                node.zone().filter(|zone| zone.starts_with(&backend.region) && !backend.zones.contains(*zone))
            {
                backend.zones.insert(zone.to_owned());
            }
            if let Some(kind) = node.label(names::INSTANCE_TYPE).filter(|kind| !backend.seen.contains_key(*kind)) {
                backend.seen.insert(kind.to_owned(), node.allocatable.clone());
            }
        }
        let entries = state.records.get(&fleet.name).into_iter().flat_map(|record| record.pools.values());
        backend.known = entries.flat_map(|entry| [&entry.current, &entry.previous]).flatten().cloned().collect();
        backend
    }

    pub(crate) fn with_cloud(&self, cloud: Rc<RefCell<Cloud>>) -> SimBackend {
        SimBackend { cloud, ..self.clone() }
    }
}

/// The image that a spec names, or a stand-in for the one that a look-up would find.
pub(crate) fn image_of(spec: &MachineSpec) -> String {
    spec.image.clone().unwrap_or_else(|| STAND_IN_IMAGE.to_owned())
}

impl Backend for SimBackend {
    fn preflight(&mut self, _: &[Demand]) -> Result<Vec<Prerequisite>, Fault> {
        Ok(self.unmet.clone())
    }

    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault> {
        let mut zones: Vec<String> =
            if zones.is_empty() { self.zones.iter().cloned().collect() } else { zones.to_vec() };
        if spec.backend == remuda_catalog::BARE_METAL {
            zones = vec![NO_ZONE.to_owned()];
        } else if zones.is_empty() {
            zones = ["a", "b", "c"].map(|letter| format!("{}{letter}", self.region)).into();
        }
        let same_image = |it: &&Generation| {
            (&it.spec.ami_type, &it.spec.kubernetes_version) == (&spec.ami_type, &spec.kubernetes_version)
                && spec.image.is_none()
        };
        let hash = spec.hash();
        let known = self.known.iter().filter(same_image).min_by_key(|it| it.spec.hash() != hash);
        let pins = Pins {
            image: known.map_or_else(|| image_of(spec), |it| it.pins.image.clone()),
            subnets: zones.into_iter().map(|zone| (zone, Vec::new())).collect(),
            security_groups: spec.security_groups.clone(),
            ..Pins::default()
        };

        let types: Vec<_> =
            spec.instance_types.iter().filter_map(|name| remuda_catalog::instance_type(name)).cloned().collect();
        let shape = remuda_catalog::shape(spec, &types, &self.region);
        let mut found = LookUp { pins, shape, abilities: (self.abilities)(spec), notes: Vec::new() };
        if let Some(build) = self.windows_builds.last().filter(|_| spec.os == Os::Windows && spec.ami_type.is_none()) {
            found.shape.labels.insert(WINDOWS_BUILD.to_owned(), build.clone());
            found.notes.push(format!("its image is taken to be Windows build {build}, the newest in the cluster"));
        }
        if types.is_empty() {
            let like = spec.instance_types.iter().find_map(|name| self.seen.get(name)).cloned();
            found.shape.allocatable = like.unwrap_or_else(|| Resources {
                pods: spec.max_pods.unwrap_or(DEFAULT_MAX_PODS).into(),
                ephemeral_storage: i64::from(spec.root_gib()) * (1 << 30) * 9 / 10,
                ..Resources::default()
            });
        }
        Ok(found)
    }

    fn list(&mut self, _foreign: &[String]) -> Result<Arc<Inventory>, Fault> {
        Ok(Arc::clone(&self.cloud.borrow().inventory))
    }

    fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        self.cloud.borrow_mut().perform(step)
    }

    fn candidates(&mut self, name: Option<&str>) -> Result<Vec<Candidate>, Fault> {
        let all = &self.cloud.borrow().candidates;
        Ok(all.iter().filter(|it| name.is_none_or(|name| it.name == name)).cloned().collect())
    }

    fn poll_interval(&self) -> Option<Duration> {
        None
    }
}
