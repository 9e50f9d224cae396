use std::sync::Arc;

use remuda_aws::spec::OnAws;
use remuda_model::cloud::{CloudStep, Launch};
use remuda_model::fleet::{Settings, Size};
use remuda_provider::Backend;
use remuda_testbed::Fault as Injected;
use remuda_testbed::object::items;
use serde_json::json;

use crate::world::*;

fn configure(world: &World, launch: &Arc<Launch>) -> CloudStep {
    CloudStep::Configure {
        launch: launch.clone(),
        group: world.group().name.into(),
    }
}

fn stamp(world: &mut World) -> String {
    world.list().groups[0].owned.clone().unwrap().stamp
}

fn tagged(world: &mut World, tags: &[(&str, &str)]) -> Arc<Launch> {
    world.launch(
        world.spec(),
        Settings {
            tags: labels(tags),
            ..Settings::default()
        },
    )
}

#[test]
fn only_what_the_pool_set_and_dropped_is_removed() {
    let mut world = World::new();
    let [old, new, theirs] = ["old", "new", "theirs"].map(|name| world.target_group(name));
    let size = Size::Range { min: 0, max: 5 };
    let tags = labels(&[("kept", "1"), ("dropped", "1")]);
    let before = world.launch(
        world.spec(),
        Settings {
            size,
            tags,
            target_groups: vec![old],
            ..Settings::default()
        },
    );
    world.perform(grow(&before, 0, 1));
    let group = world.group().name;
    let instance = world.aws.instances().remove(0).id;
    world.scaling(
        "AttachLoadBalancerTargetGroups",
        &group,
        &[("TargetGroupARNs.member.1", &theirs)],
    );
    let tag = [
        ("Tags.member.1.ResourceId", &*group),
        ("Tags.member.1.Key", "theirs"),
        ("Tags.member.1.Value", "1"),
    ];
    world.aws.query("autoscaling", "CreateOrUpdateTags", &tag);
    world.aws.query(
        "ec2",
        "CreateTags",
        &[
            ("ResourceId.1", &instance),
            ("Tag.1.Key", "theirs"),
            ("Tag.1.Value", "1"),
        ],
    );

    let tags = labels(&[("kept", "2")]);
    let labels = labels(&[("tier", "new")]);
    let settings = Settings {
        tags,
        labels,
        target_groups: vec![new.clone()],
        ..Settings::default()
    };
    let after = world.launch(world.spec(), settings);
    world.restart();
    world.front.clear_calls();
    world.perform(configure(&world, &after));

    assert!(
        world
            .front
            .writes()
            .iter()
            .all(|call| call.param("DesiredCapacity").is_none())
    );
    assert_eq!(stamp(&mut world), after.stamp());
    assert_eq!(
        world.described_group()["TargetGroupARNs"],
        json!([theirs, new])
    );
    for tags in [world.group().tags, world.aws.instances().remove(0).tags] {
        assert_eq!(
            (&*tags["kept"], &*tags["theirs"], tags.get("dropped")),
            ("2", "1", None)
        );
        assert!(!tags.keys().any(|key| key.contains("autoscaler")));
    }
    let filter = [("Filter.1.Name", "tag:kept"), ("Filter.1.Value.1", "2")];
    assert!(!items(&world.aws.query("ec2", "DescribeVolumes", &filter)["volumeSet"]).is_empty());

    world.perform(grow(&after, 1, 2));
    let launched = world.aws.instances().remove(1);
    assert!(
        world.aws.user_data(&launched.id).contains("tier=new")
            && !launched.tags.contains_key("dropped")
    );
}

#[test]
fn a_change_that_was_cut_short_has_no_stamp_and_can_be_taken_back() {
    let mut world = World::new();
    let before = tagged(&mut world, &[]);
    let after = tagged(&mut world, &[("trial", "1")]);
    world.perform(grow(&before, 0, 1));
    world.front.inject("CreateTags", Injected::FailAfterEffect);
    assert!(world.backend.perform(&configure(&world, &after)).is_err());
    assert!(world.aws.instances()[0].tags.contains_key("trial"));
    assert_eq!(stamp(&mut world), "");

    world.front.clear_faults();
    world.restart();
    world.perform(configure(&world, &before));
    assert!(!world.aws.instances()[0].tags.contains_key("trial"));
    assert_eq!(stamp(&mut world), before.stamp());
}

#[test]
fn drift_empties_the_stamp_and_is_fixed() {
    let mut world = World::new();
    let launch = tagged(&mut world, &[("team", "web")]);
    world.perform(grow(&launch, 0, 1));
    let group = world.group();
    for (action, params) in [
        (
            "ResumeProcesses",
            &[("ScalingProcesses.member.1", "AZRebalance")][..],
        ),
        (
            "UpdateAutoScalingGroup",
            &[("NewInstancesProtectedFromScaleIn", "false")],
        ),
        (
            "SetInstanceProtection",
            &[
                ("InstanceIds.member.1", &group.instances[0]),
                ("ProtectedFromScaleIn", "false"),
            ],
        ),
        (
            "DeleteTags",
            &[
                ("Tags.member.1.ResourceId", &group.name),
                ("Tags.member.1.Key", "team"),
            ],
        ),
    ] {
        world.scaling(action, &group.name, params);
        assert_eq!(stamp(&mut world), "", "{action}");
        world.perform(configure(&world, &launch));
        assert_eq!(
            (stamp(&mut world), &world.group()),
            (launch.stamp(), &group),
            "{action}"
        );
    }
}

#[test]
fn too_many_tags_and_another_generation_change_nothing() {
    let mut world = World::new();
    let launch = world.plain_launch();
    world.perform(grow(&launch, 0, 1));
    let tags = (0..45).map(|n| (n.to_string(), String::new())).collect();
    let crowded = world.launch(
        world.spec(),
        Settings {
            tags,
            ..Settings::default()
        },
    );
    let other = world.launch(
        world.spec().with_aws(|aws| aws.max_pods = Some(9)),
        Settings::default(),
    );
    world.front.clear_calls();
    assert!(fatal(world.backend.perform(&configure(&world, &crowded))).contains("AWS allows 50"));
    assert!(fatal(world.backend.perform(&configure(&world, &other))).contains("left alone"));
    assert_eq!(world.front.writes(), []);
}
