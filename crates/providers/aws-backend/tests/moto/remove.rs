use remuda_aws::spec::OnAws;
use remuda_model::cloud::CloudStep;
use remuda_model::fleet::Settings;
use remuda_provider::{Backend, Fault};

use crate::world::*;

#[test]
fn the_chosen_machine_goes_once_and_nothing_replaces_it() {
    let mut world = World::new();
    let launch = world.plain_launch();
    world.perform(grow(&launch, 0, 3));
    let group = world.group();
    world.perform(CloudStep::Bound {
        group: group.name.clone().into(),
        min: 3,
        max: 3,
    });
    let step = remove(&group.instances[1], &group.name);
    world.perform(step.clone());

    world.front.clear_calls();
    world.perform(step.clone());
    world.restart();
    world.perform(step);
    world.perform(remove("i-00000000000000000", &group.name));
    assert_eq!(world.front.writes(), []);
    let after = world.group();
    assert_eq!(
        (after.min, after.desired, world.aws.instances().len()),
        (2, 2, 3)
    );
    assert_eq!(
        after.instances,
        [&*group.instances[0], &*group.instances[2]]
    );
    assert_eq!(world.list().machines.len(), 2);
}

#[test]
fn a_size_that_is_already_low_is_not_lowered_again() {
    let mut world = World::new();
    let launch = world.plain_launch();
    world.perform(grow(&launch, 0, 2));
    let group = world.group();
    world.scaling(
        "SetDesiredCapacity",
        &group.name,
        &[("DesiredCapacity", "1")],
    );
    assert_eq!(world.aws.live_instances().len(), 2);
    world.perform(remove(&group.instances[0], &group.name));
    assert_eq!(
        (
            world.group().desired,
            world.aws.live_instances().len(),
            world.aws.instances().len()
        ),
        (1, 1, 2)
    );
}

#[test]
fn templates_and_the_profile_go_only_when_nothing_uses_them() {
    let mut world = World::new();
    world.bare_role("bare");
    let spec = world
        .spec()
        .with_aws(|aws| aws.node_role = Some("bare".into()));
    let [first, second, third] = ["1", "2", "3"].map(|value| {
        world.launch(
            spec.clone(),
            Settings {
                labels: labels(&[("n", value)]),
                ..Settings::default()
            },
        )
    });
    world.perform(grow(&first, 0, 1));
    assert_eq!(world.profiles()[1]["Roles"][0]["RoleName"], "bare");
    let group = world.group();
    for launch in [second, third] {
        world.perform(CloudStep::Configure {
            launch,
            group: group.name.clone().into(),
        });
    }

    let templates = world.templates();
    world.perform(garbage_collect());
    assert_eq!(
        world.templates(),
        [&*templates[0], &*templates[2]],
        "the machine's, and the group's"
    );
    let delete = CloudStep::DeleteGroup {
        group: group.name.clone().into(),
    };
    assert!(matches!(
        world.backend.perform(&delete),
        Err(Fault::Conflict(_))
    ));

    world.perform(remove(&group.instances[0], &group.name));
    world.perform(garbage_collect());
    assert_eq!(
        (world.templates(), world.profiles().len()),
        (vec![templates[2].clone()], 2)
    );

    for step in [delete.clone(), delete, garbage_collect(), garbage_collect()] {
        world.perform(step);
    }
    assert_eq!(
        (
            world.aws.groups().len(),
            world.templates().len(),
            world.profiles().len()
        ),
        (0, 0, 1)
    );
    assert_eq!(*world.list(), Default::default());

    world.perform(grow(&first, 0, 1));
    assert_eq!(world.list().machines.len(), 1);
}
