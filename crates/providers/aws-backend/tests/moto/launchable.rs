//! What EC2 accepts in a plan and then does not run.

use remuda_aws::spec::OnAws;
use remuda_aws::spec::Spot;
use remuda_model::cloud::CloudStep;
use remuda_model::fleet::{MachineSpec, Settings};
use remuda_model::prerequisite::Demand;
use remuda_model::prerequisite::Remedy::*;
use remuda_provider::Backend;

use crate::world::*;

fn in_zones(letters: &str) -> Settings {
    Settings {
        zones: letters
            .chars()
            .map(|character| format!("eu-west-1{character}"))
            .collect(),
        ..Settings::default()
    }
}

#[test]
fn a_zone_without_the_pools_types_is_left_out_or_blocks() {
    let mut world = World::new();
    world.front.stop_offering("m6i.xlarge", "eu-west-1b");
    let open = world.plain_launch();
    assert_eq!(
        Vec::from_iter(open.generation.pins.subnets.keys()),
        ["eu-west-1a", "eu-west-1c"]
    );

    let named = world.launch(world.spec(), in_zones("ab"));
    assert_eq!(
        world.said_of(&named, &["instance types"]),
        [(Blocks, "EC2 has no m6i.xlarge in eu-west-1b.".to_owned())]
    );
    let mixed = world
        .spec()
        .with_aws(|aws| aws.instance_types = vec!["m6i.xlarge".into(), "m5.xlarge".into()]);
    let mixed = world.launch(mixed, in_zones("ab"));
    assert_eq!(world.said_of(&mixed, &["instance types"]), []);
}

#[test]
fn machines_that_ec2_ends_at_once_are_not_launched_without_end() {
    let mut world = World::new();
    let launch = world.launch(
        MachineSpec {
            backend: "ec2".into(),
            ..world.spec()
        },
        in_zones("a"),
    );
    assert_eq!(world.said_of(&launch, &["disks"]), []);
    world
        .front
        .set_default_disk_key("arn:aws:kms:eu-west-1:123456789012:key/ours");
    let found = world.said_of(&launch, &["disks"]);
    assert!(
        matches!(&found[..], [(Warns, why)] if why.contains("key/ours")),
        "{found:?}"
    );

    world.front.end_launches(Some("Client.InternalError"));
    for _ in 0..4 {
        world.perform(grow(&launch, 0, 1));
    }
    let error = world.list().groups[0].launch_error.clone().unwrap();
    assert!(
        error.contains("Client.InternalError: Client error on launch"),
        "{error}"
    );
    assert_eq!(world.aws.instances().len(), 3);
}

#[test]
fn a_group_whose_image_is_withdrawn_says_so_and_can_still_be_emptied() {
    let mut world = World::new();
    let launch = world.launch(
        world
            .spec()
            .with_aws(|aws| aws.spot = Some(Spot::default())),
        in_zones("a"),
    );
    world.perform(grow(&launch, 0, 1));
    let group = world.group();
    world.perform(CloudStep::Bound {
        group: group.name.clone().into(),
        min: 1,
        max: 1,
    });
    world.front.withdraw_image(&world.seeded.image);
    world.restart();

    assert!(world.list().groups[0].health[0].contains("has been withdrawn"));
    assert_eq!(world.said_of(&launch, &["image"])[0].0, Blocks);
    let idle = Demand {
        launch,
        new_groups: 0,
        launches: 0,
        peak_extra: 0,
        lasting_extra: 0,
    };
    let found = world.backend.preflight(&[idle]).unwrap();
    assert!(
        found.iter().any(|prerequisite| prerequisite.remedy == Warns
            && prerequisite.subject == "image of pool web"),
        "{found:?}"
    );

    world.perform(remove(&group.instances[0], &group.name));
    assert_eq!(
        (world.group().min, world.aws.live_instances().len()),
        (0, 0)
    );
    assert!(world.described_group()["MixedInstancesPolicy"].is_object());
}
