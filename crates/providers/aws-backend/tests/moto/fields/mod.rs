//! Placement, adapters, reservations, snapshots and releases; and hooks, repair and the boundary, which change in place.

mod adoption;
mod in_place;
mod managed;
mod siting;

use remuda_aws::spec::*;
use std::sync::Arc;

use remuda_model::adoption::Predecessor;
use remuda_model::cloud::{CloudStep, Launch};
use remuda_model::fleet::*;
use remuda_model::prerequisite::{Demand, Remedy};
use remuda_provider::Backend;
use remuda_testbed::object::{items, text};
use serde_json::{Value, json};

use crate::world::*;

const AL2023: &str = "AL2023_x86_64_STANDARD";

fn in_zone() -> Settings {
    Settings {
        zones: vec![ZONE.into()],
        ..Settings::default()
    }
}

fn spec_on(world: &World, backend: &str) -> MachineSpec {
    let ami_type = Some(AL2023.into());
    let kubernetes_version = Some("1.34".into());
    MachineSpec {
        backend: backend.into(),
        kubernetes_version,
        ..world.spec()
    }
    .with_aws(|aws| {
        aws.image = None;
        aws.ami_type = ami_type;
    })
}

/// Launches one machine, and returns its launch template's data and the Auto Scaling group's name.
#[track_caller]
fn start(world: &mut World, launch: &Arc<Launch>) -> (Value, String) {
    world.perform(grow(launch, 0, 1));
    if launch.generation.spec.backend == "eks" {
        world.front.settle_nodegroups();
        world.perform(grow(launch, 0, 1));
    }
    let is_its = |group: &remuda_testbed::Group| {
        group.tags.get("remuda.dev/generation") == Some(&launch.generation.name.to_string())
    };
    let group = world
        .aws
        .groups()
        .into_iter()
        .find(is_its)
        .map(|group| group.name)
        .unwrap_or_default();
    let created = world.front.calls_of("CreateLaunchTemplate").pop().unwrap();
    let name = [(
        "LaunchTemplateName",
        created.param("LaunchTemplateName").unwrap(),
    )];
    let mut versions = world
        .aws
        .query("ec2", "DescribeLaunchTemplateVersions", &name);
    (
        versions["launchTemplateVersionSet"][0]["launchTemplateData"].take(),
        group,
    )
}

/// The messages of the findings with this remedy, for a plan that launches two machines.
fn findings(world: &mut World, launch: &Arc<Launch>, remedy: Remedy) -> String {
    let demand = Demand {
        launch: launch.clone(),
        new_groups: 1,
        launches: 2,
        peak_extra: 2,
        lasting_extra: 0,
    };
    let found = world
        .backend
        .preflight(&[demand])
        .unwrap()
        .into_iter()
        .filter(|prerequisite| prerequisite.remedy == remedy);
    Vec::from_iter(found.map(|prerequisite| prerequisite.message)).join("\n")
}

/// A launch after one group, which is foreign unless it has a launch.
fn following(launch: &Launch, group: &str, earlier: Option<&Launch>) -> Arc<Launch> {
    let (mut launch, generation) = (
        launch.clone(),
        earlier.map(|launch| launch.generation.name.clone()),
    );
    launch.succession.predecessors.push(Predecessor {
        group: group.into(),
        generation,
        settings: Vec::new(),
    });
    launch.succession.earlier = earlier.map(|launch| launch.generation.spec.clone());
    Arc::new(launch)
}

fn snapshot(world: &World, gib: &str) -> String {
    let volume = world.aws.query(
        "ec2",
        "CreateVolume",
        &[("AvailabilityZone", ZONE), ("Size", gib)],
    );
    text(
        &world.aws.query(
            "ec2",
            "CreateSnapshot",
            &[("VolumeId", text(&volume["volumeId"]))],
        )["snapshotId"],
    )
    .to_owned()
}

fn from_snapshot(id: &str, size_gib: Option<u32>) -> Vec<ExtraVolume> {
    vec![ExtraVolume {
        device: "/dev/xvdf".into(),
        disk: Disk {
            snapshot: Some(id.into()),
            size_gib,
            ..Disk::default()
        },
    }]
}

/// The card, the device and the type of each of a template's interfaces.
fn interfaces(template: &Value) -> Vec<String> {
    let word = |object: &Value| {
        let card = object["networkCardIndex"].as_str().unwrap_or("0");
        format!(
            "{card}/{} {}",
            text(&object["deviceIndex"]),
            text(&object["interfaceType"])
        )
    };
    items(&template["networkInterfaceSet"])
        .iter()
        .map(word)
        .collect()
}
