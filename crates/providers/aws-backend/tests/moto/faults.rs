use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use remuda_aws::spec::OnAws;
use remuda_model::cloud::CloudStep;
use remuda_model::fleet::Settings;
use remuda_provider::{Backend, Fault, Fence};
use remuda_testbed::Fault as Injected;

use crate::world::*;

#[test]
fn a_listing_is_whole_or_an_error() {
    let mut world = World::new();
    let launch = world.plain_launch();
    for zone in launch.generation.pins.subnets.keys() {
        world.perform(CloudStep::Grow {
            launch: launch.clone(),
            zone: zone.clone().into(),
            from: 0,
            to: 2,
        });
    }
    world.restart();
    let whole = world.list();
    assert_eq!((whole.groups.len(), whole.machines.len()), (3, 6));
    world.front.inject("*", Injected::SparsePages(1));
    assert_eq!(world.list(), whole);

    for (service, action) in [
        ("autoscaling", "DescribeAutoScalingGroups"),
        ("ec2", "DescribeInstances"),
    ] {
        world.front.clear_faults();
        world.front.inject(action, Injected::Throttle);
        assert_eq!(
            world.backend.list(&[]),
            Err(Fault::Transient(format!(
                "AWS is throttling {service}:{action}"
            )))
        );
        world.front.clear_faults();
        world.front.inject(action, Injected::Deny);
        let expected = format!("AWS denied {service}:{action}; allow it in your IAM policy");
        assert_eq!(fatal(world.backend.list(&[])), expected);
    }
}

#[test]
fn a_crash_after_any_write_of_a_first_launch_is_recovered_with_nothing_made_twice() {
    let mut world = World::new();
    let writes = [
        "CreateLaunchTemplate",
        "CreateInstanceProfile",
        "AddRoleToInstanceProfile",
        "CreateAutoScalingGroup",
        "SuspendProcesses",
        "CreateOrUpdateTags",
        "SetDesiredCapacity",
    ];
    for (round, action) in (1..).zip(writes) {
        world.bare_role(action);
        let launch = world.launch(
            world
                .spec()
                .with_aws(|aws| aws.node_role = Some(action.into())),
            Settings::default(),
        );
        world.front.inject(action, Injected::FailAfterEffect);
        let first = world.backend.perform(&grow(&launch, 0, 1));
        assert!(
            matches!(first, Err(Fault::Transient(_))),
            "{action}: {first:?}"
        );

        world.front.clear_faults();
        world.restart();
        let second = world.backend.perform(&grow(&launch, 0, 1));
        assert!(
            matches!(second, Ok(()) | Err(Fault::Conflict(_))),
            "{action}: {second:?}"
        );
        let listed = world.list();
        assert!(
            listed
                .groups
                .iter()
                .all(|group| group.owned.as_ref().unwrap().stamp == launch.stamp()),
            "{action}"
        );
        let made = [
            listed.groups.len(),
            world.aws.instances().len(),
            world.templates().len(),
        ];
        assert_eq!(
            (made, world.profiles().len()),
            ([round; 3], round + 1),
            "{action}"
        );
    }
}

#[test]
fn a_termination_whose_reply_is_lost_decrements_once() {
    let mut world = World::new();
    let launch = world.plain_launch();
    world.perform(grow(&launch, 0, 3));
    let group = world.group();
    let action = "TerminateInstanceInAutoScalingGroup";
    let step = remove(&group.instances[0], &group.name);
    world
        .front
        .inject_times(action, Injected::FailAfterEffect, 1);
    assert!(matches!(
        world.backend.perform(&step),
        Err(Fault::Transient(_))
    ));
    world.perform(step);
    assert_eq!(
        (world.group().desired, world.front.calls_of(action).len()),
        (2, 1)
    );
}

#[test]
fn a_step_stops_between_two_calls_once_the_lease_is_lost() {
    let mut world = World::new();
    let launch = world.plain_launch();
    let is_lost = Arc::new(AtomicBool::new(false));
    let lose = Arc::clone(&is_lost);
    let lost = || Fault::LeaseLost("taken".to_owned());
    world.front.before_answers(move |call| {
        _ = lose.fetch_or(call.action == "CreateAutoScalingGroup", SeqCst)
    });
    world.backend.guard(Fence::new(move || {
        if is_lost.load(SeqCst) {
            Err(lost())
        } else {
            Ok(())
        }
    }));
    assert_eq!(world.backend.perform(&grow(&launch, 0, 1)), Err(lost()));
    assert_eq!(
        world.front.writes().pop().unwrap().action,
        "CreateAutoScalingGroup"
    );
}

#[test]
fn many_tags_go_in_batches_with_the_stamp_last() {
    let mut world = World::new();
    let launch = world.plain_launch();
    world.perform(grow(&launch, 0, 1));
    let tags = (0..30)
        .map(|n| (format!("tag{n}"), "x".to_owned()))
        .collect();
    let launch = world.launch(
        world.spec(),
        Settings {
            tags,
            ..Settings::default()
        },
    );
    let group = world.group().name;
    world.front.clear_calls();
    world.perform(CloudStep::Configure {
        launch: launch.clone(),
        group: group.into(),
    });
    let calls = world.front.calls_of("CreateOrUpdateTags");
    assert!(
        calls
            .iter()
            .all(|call| call.param("Tags.member.26.Key").is_none())
    );
    let stamped = calls.iter().position(|call| {
        call.params
            .values()
            .any(|param| param == "remuda.dev/stamp")
    });
    assert_eq!(stamped, Some(calls.len() - 1));
    assert_eq!(
        world.list().groups[0].owned.as_ref().unwrap().stamp,
        launch.stamp()
    );
}
