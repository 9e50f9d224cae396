//! What can be said of AWS from a cluster's objects alone.

pub(crate) mod candidates;

use remuda_model::api::Resources;
use remuda_model::cloud::LookUp;
use remuda_model::fleet::MachineSpec;
use remuda_model::generation::{Generation, Pins};
use remuda_provider::Evidence;

use crate::catalog::{self};
use crate::hash::hash;
use crate::spec::{AwsCluster, OnAws, Os, is_on_aws};
use remuda_model::names::WINDOWS_BUILD;

/// What every look-up of an image finds.
const STAND_IN_IMAGE: &str = "ami-simulated";
/// The kubelet's own default.
const DEFAULT_MAX_PODS: u32 = 110;

/// What a look-up would most likely find. Shapes come from the built-in catalogue.
pub(crate) fn estimate(spec: &MachineSpec, zones: &[String], evidence: &Evidence) -> LookUp {
    let machine = spec.aws();
    let region = AwsCluster::of(&evidence.fleet).map_or("", |aws| &aws.region);
    let pins = Pins {
        image: image(spec, &evidence.generations),
        subnets: zones_of(zones, region, evidence)
            .into_iter()
            .map(|zone| (zone, Vec::new()))
            .collect(),
        security_groups: machine.security_groups.clone(),
        ..Pins::default()
    };
    let types = catalog::known_types(spec);
    let abilities = match evidence.fleet.cluster_api {
        Some(_) => catalog::abilities_through_cluster_api(spec),
        None => catalog::abilities(spec),
    };
    let mut found = LookUp {
        pins,
        shape: catalog::shape(spec, &types, region),
        abilities,
        notes: Vec::new(),
    };
    let is_own_windows_image = machine.os == Os::Windows && machine.ami_type.is_none();
    if let Some(build) = evidence
        .windows_builds
        .last()
        .filter(|_| is_own_windows_image)
    {
        found
            .shape
            .labels
            .insert(WINDOWS_BUILD.to_owned(), build.clone());
        found.notes.push(format!(
            "its image is assumed to be Windows build {build}, the newest in the cluster"
        ));
    }
    if types.is_empty() {
        let seen = machine
            .instance_types
            .iter()
            .find_map(|name| evidence.allocatable.get(name))
            .cloned();
        found.shape.allocatable = seen.unwrap_or_else(|| Resources {
            pods: machine.max_pods.unwrap_or(DEFAULT_MAX_PODS).into(),
            ephemeral_storage: i64::from(machine.root_gib()) * (1 << 30) * 9 / 10,
            ..Resources::default()
        });
    }
    found
}

/// Offline, there is no newer image than those on record.
fn image(spec: &MachineSpec, recorded: &[Generation]) -> String {
    if let Some(own) = &spec.aws().image {
        return own.clone();
    }
    let is_of_same_family = |other: &&Generation| {
        is_on_aws(&other.spec)
            && other.spec.aws().ami_type == spec.aws().ami_type
            && other.spec.kubernetes_version == spec.kubernetes_version
    };
    let own_hash = hash(spec);
    let nearest = recorded
        .iter()
        .filter(is_of_same_family)
        .min_by_key(|other| hash(&other.spec) != own_hash);
    nearest
        .map_or(STAND_IN_IMAGE, |generation| &generation.pins.image)
        .to_owned()
}

fn zones_of(stated: &[String], region: &str, evidence: &Evidence) -> Vec<String> {
    let with_nodes = Vec::from_iter(
        evidence
            .zones
            .iter()
            .filter(|zone| zone.starts_with(region))
            .cloned(),
    );
    match (stated, &with_nodes[..]) {
        ([], []) => ["a", "b", "c"]
            .map(|letter| format!("{region}{letter}"))
            .into(),
        ([], _) => with_nodes,
        _ => stated.to_vec(),
    }
}
