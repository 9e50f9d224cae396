use remuda_aws::spec::OnAws;
use remuda_provider::Fault;
use remuda_testbed::Fault as Injected;

use super::*;

/// The launch with a newest release that EKS does not take.
fn unknown_to_eks(launch: &Launch) -> Launch {
    let mut launch = launch.clone();
    launch.generation.pins.release = Some("1.34.0-20990101".into());
    launch
}

#[test]
fn a_group_is_created_with_all_the_room_that_it_may_need() {
    let mut world = World::new();
    let sizes = [
        (Size::Fixed(6), 8),
        (Size::Range { min: 0, max: 20 }, 22),
        (Size::Fixed(449), 450),
    ];
    for (max_pods, (size, most)) in (30..).zip(sizes) {
        let spec = spec_on(&world, "eks").with_aws(|aws| aws.max_pods = Some(max_pods));
        let launch = Launch {
            surge: 2,
            ..Launch::clone(&world.launch(spec, Settings { size, ..in_zone() }))
        };
        world.perform(grow(&Arc::new(launch), 0, 1));
        let created = world.front.calls_of("CreateNodegroup").pop().unwrap();
        assert_eq!(
            created.param("scalingConfig.maxSize"),
            Some(&*most.to_string())
        );
    }
}

#[test]
fn eks_picks_the_release_if_it_refuses_the_newest_but_not_in_place_of_a_chosen_one() {
    let mut world = World::new();
    let launch = Arc::new(unknown_to_eks(
        &world.launch(spec_on(&world, "eks"), in_zone()),
    ));
    start(&mut world, &launch);
    world.front.publish_newer_images();
    world.perform(CloudStep::Grow {
        launch: launch.clone(),
        zone: "eu-west-1b".into(),
        from: 0,
        to: 1,
    });
    let releases = Vec::from_iter(
        world
            .front
            .nodegroups()
            .iter()
            .map(|nodegroup| nodegroup["releaseVersion"].clone()),
    );
    assert_eq!(releases, ["1.34.0-20251101"; 2]);

    let mut next = unknown_to_eks(&world.launch(
        spec_on(&world, "eks").with_aws(|aws| aws.max_pods = Some(30)),
        in_zone(),
    ));
    let group = world
        .list()
        .groups
        .iter()
        .find(|group| group.desired == 1)
        .unwrap()
        .id
        .clone();
    let step = CloudStep::Delegate {
        launch: Arc::new(next.clone()),
        group,
        max_unavailable: 1,
        surges: true,
    };
    world.perform(step);
    world.front.settle_nodegroups();
    assert!(
        world
            .list()
            .groups
            .iter()
            .any(|group| group.owned.as_ref().unwrap().generation == next.generation.name)
    );

    next.generation
        .spec
        .aws_mut()
        .release_version
        .clone_from(&next.generation.pins.release);
    let step = CloudStep::Grow {
        launch: Arc::new(next),
        zone: "eu-west-1c".into(),
        from: 0,
        to: 1,
    };
    assert!(fatal(world.backend.perform(&step)).contains("release version"));
}

#[test]
fn a_role_that_remuda_has_just_created_is_waited_for() {
    let mut world = World::new();
    let code = "InvalidParameterException".into();
    let message = "The provided role cannot be assumed".into();
    world.front.inject(
        "CreateNodegroup",
        Injected::Error {
            status: 400,
            code,
            message,
        },
    );
    for create_role in [true, false] {
        let launch = world.launch(
            spec_on(&world, "eks").with_aws(|aws| aws.create_role = create_role),
            in_zone(),
        );
        assert_eq!(
            matches!(
                world.backend.perform(&grow(&launch, 0, 1)),
                Err(Fault::Transient(_))
            ),
            create_role
        );
    }
}

#[test]
fn a_degraded_group_blocks_eks_own_update_unless_eks_tolerates_its_issue() {
    for (code, blocks) in [
        ("InsufficientFreeAddresses", false),
        ("Ec2SecurityGroupNotFound", true),
    ] {
        let mut world = World::new();
        let first = world.launch(spec_on(&world, "eks"), in_zone());
        start(&mut world, &first);
        world.front.degrade_nodegroups(code);
        let next = spec_on(&world, "eks").with_aws(|aws| aws.max_pods = Some(30));
        let group = world.list().groups[0].id.clone();
        let replacing = following(&world.launch(next, in_zone()), &group, Some(&first));
        assert_eq!(findings(&mut world, &replacing, Remedy::Blocks), "");
        let mut launch = Launch::clone(&replacing);
        launch.succession.keeps_groups = true;
        let launch = Arc::new(launch);
        assert_eq!(
            findings(&mut world, &launch, Remedy::Blocks).contains(code),
            blocks
        );
        let step = CloudStep::Delegate {
            launch,
            group,
            max_unavailable: 1,
            surges: true,
        };
        assert_eq!(world.backend.perform(&step).is_err(), blocks);
    }
}
