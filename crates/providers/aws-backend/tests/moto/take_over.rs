use remuda_model::cloud::CloudStep;
use remuda_model::ids::MachineId;
use remuda_provider::Backend;
use remuda_testbed::object::text;
use remuda_testbed::{ForeignGroup, Group};

use crate::world::*;

fn legacy(world: &World) -> Group {
    let subnets = &world.seeded.network.private_subnets;
    world.aws.seed_group(
        &world.seeded,
        &ForeignGroup {
            name: "legacy",
            size: 3,
            subnets,
            labels: "secret=hunter2",
        },
    )
}

#[test]
fn a_foreign_groups_settings_are_read_once() {
    let mut world = World::new();
    let group = legacy(&world);
    let target = world.target_group("front");
    let tag = |key| {
        [
            ("Tags.member.1.ResourceId", "legacy"),
            ("Tags.member.1.Key", key),
            ("Tags.member.1.Value", "x"),
        ]
    };
    let hook = [
        ("LifecycleHookName", "bye"),
        (
            "LifecycleTransition",
            "autoscaling:EC2_INSTANCE_TERMINATING",
        ),
    ];
    for (action, params) in [
        (
            "AttachLoadBalancerTargetGroups",
            &[("TargetGroupARNs.member.1", &*target)][..],
        ),
        ("CreateOrUpdateTags", &tag("team")),
        ("CreateOrUpdateTags", &tag("eks:cluster-name")),
        ("PutLifecycleHook", &hook),
        (
            "PutScalingPolicy",
            &[("PolicyName", "cpu"), ("ScalingAdjustment", "1")],
        ),
        (
            "PutScheduledUpdateGroupAction",
            &[("ScheduledActionName", "night"), ("DesiredCapacity", "0")],
        ),
        ("PutWarmPool", &[("MinSize", "2")]),
    ] {
        world.scaling(action, "legacy", params);
    }

    let asked = [&group.instances[0], "i-00000000000000000", "*", ""].map(MachineId::from);
    let listed = world.backend.list(&asked).unwrap();
    let machines: Vec<_> = listed
        .machines
        .iter()
        .map(|machine| (&machine.id, machine.group.as_deref()))
        .collect();
    assert_eq!(machines, [(&asked[0], Some("legacy"))]);
    assert_eq!(
        (
            listed.groups.len(),
            &listed.groups[0].owned,
            listed.groups[0].desired
        ),
        (1, &None, 3)
    );
    let settings: Vec<_> = listed.groups[0]
        .settings
        .iter()
        .map(|setting| (&*setting.field, &*setting.value))
        .collect();
    let expected = [
        ("instanceProfile", "shop-nodes"),
        ("lifecycle hook", "bye"),
        ("scaling policy", "cpu"),
        ("scheduled action", "night"),
        ("securityGroups", &world.seeded.network.security_group),
        ("tags.team", "x"),
        ("targetGroups", &target),
        ("user data", "present"),
        ("warm pool", "at least 2"),
    ];
    assert_eq!(settings, expected);
    assert_eq!(world.backend.list(&asked).unwrap(), listed);
    assert_eq!(
        (
            world.front.calls_of("DescribeLifecycleHooks").len(),
            world.front.writes().len()
        ),
        (1, 0)
    );
}

#[test]
fn a_foreign_group_is_emptied_through_itself_and_launches_nothing() {
    let mut world = World::new();
    let group = legacy(&world);
    world
        .backend
        .list(&crate::machine_ids(&group.instances))
        .unwrap();
    world.perform(remove(&group.instances[0], "legacy"));
    let writes: Vec<_> = world
        .front
        .writes()
        .into_iter()
        .map(|call| call.action)
        .collect();
    assert_eq!(
        writes,
        [
            "SuspendProcesses",
            "UpdateAutoScalingGroup",
            "TerminateInstanceInAutoScalingGroup"
        ]
    );

    for id in &group.instances {
        world.perform(remove(id, "legacy"));
    }
    assert_eq!(
        (
            world.group().desired,
            world.aws.live_instances().len(),
            world.aws.instances().len()
        ),
        (0, 0, 3)
    );
    assert!(
        fatal(world.backend.perform(&CloudStep::DeleteGroup {
            group: "legacy".into()
        }))
        .contains("left alone")
    );
}

#[test]
fn a_lone_machine_is_terminated_and_one_that_was_not_named_is_not() {
    let mut world = World::new();
    let group = legacy(&world);
    let params = [
        ("ImageId", &*world.seeded.image),
        ("MinCount", "1"),
        ("MaxCount", "1"),
    ];
    let id =
        text(&world.aws.query("ec2", "RunInstances", &params)["instancesSet"][0]["instanceId"])
            .to_owned();
    let lone = CloudStep::Remove {
        machine: id.clone().into(),
        group: None,
    };
    let bound = CloudStep::Bound {
        group: "legacy".into(),
        min: 0,
        max: 3,
    };
    for step in [&lone, &remove(&group.instances[0], "legacy"), &bound] {
        assert!(fatal(world.backend.perform(step)).contains("left alone"));
    }
    assert_eq!(world.front.writes(), []);

    let asked = [MachineId::from(id)];
    assert_eq!(world.backend.list(&asked).unwrap().machines[0].group, None);
    world.perform(lone);
    assert_eq!(
        (
            world.backend.list(&asked).unwrap().machines.len(),
            world.aws.live_instances().len()
        ),
        (0, 3)
    );
}
