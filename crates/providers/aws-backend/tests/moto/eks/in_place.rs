use remuda_model::api::{Effect, Taint};
use remuda_model::fleet::Size;
use remuda_provider::{Backend, Fault};
use remuda_testbed::ForeignNodegroup;
use serde_json::json;

use super::*;

#[test]
fn labels_taints_tags_and_target_groups_change_with_no_machine_replaced() {
    let mut world = World::managed();
    let [old, new] = ["old", "new"].map(|name| world.target_group(name));
    let before = Settings {
        labels: labels(&[
            ("tier", "a"),
            ("dropped", "x"),
            ("empty", ""),
            ("node-role.kubernetes.io/web", "x"),
        ]),
        taints: vec![Taint::bare("team", Effect::NoSchedule)],
        tags: labels(&[("cost", "1"), ("dropped", "1")]),
        target_groups: vec![old],
        ..Settings::default()
    };
    world.running(world.managed_spec(), before, 1);
    let after = Settings {
        labels: labels(&[("tier", "b")]),
        taints: vec![Taint::bare("team", Effect::NoExecute)],
        tags: labels(&[("cost", "2"), ("added", "1")]),
        target_groups: vec![new.clone()],
        ..Settings::default()
    };
    let launch = world.launch(world.managed_spec(), after);
    world.settle(grow_span(&launch, 1, 2));
    assert_eq!(
        world.nodegroup()["taints"][0]["effect"],
        "NO_SCHEDULE",
        "growing taints no running node"
    );

    let step = CloudStep::Configure {
        launch: launch.clone(),
        group: world.listed().id,
    };
    world.perform(step.clone());
    assert_eq!(world.listed().busy.as_deref(), Some("being updated"));
    assert!(matches!(
        world.backend.perform(&step),
        Err(Fault::Conflict(_))
    ));
    world.front.settle_nodegroups();
    world.restart();
    world.configure_fully(&launch);

    let shown = world.nodegroup();
    assert_eq!(
        (&shown["labels"], &shown["taints"]),
        (
            &json!(launch.node_labels()),
            &json!([{"key": "team", "effect": "NO_EXECUTE"}])
        )
    );
    assert_eq!(
        (&shown["tags"]["cost"], shown["tags"].get("dropped")),
        (&json!("2"), None)
    );
    assert_eq!(world.described_group()["TargetGroupARNs"], json!([new]));
    let tags = world.aws.instances().remove(0).tags;
    assert_eq!((&*tags["cost"], tags.get("dropped")), ("2", None));
    world.settle(grow_span(&launch, 2, 3));
    let latest = world.aws.instances().remove(2);
    assert!(
        latest.tags.contains_key("added") && world.aws.user_data(&latest.id).contains("tier=b")
    );
    assert_eq!(
        (
            world.aws.live_instances().len(),
            world.front.calls_of("UpdateNodegroupVersion").len()
        ),
        (3, 0)
    );

    world.scaling(
        "ResumeProcesses",
        &world.group().name,
        &[("ScalingProcesses.member.1", "AZRebalance")],
    );
    assert_eq!(world.listed().owned.unwrap().stamp, "");
}

#[test]
fn a_taint_that_stays_in_the_user_data_is_reported() {
    let mut world = World::managed();
    let spec = MachineSpec {
        backend: "eks".into(),
        ..world.spec()
    };
    let taints = vec![Taint::bare("team", Effect::NoSchedule)];
    world.running(
        spec.clone(),
        Settings {
            taints,
            ..Settings::default()
        },
        1,
    );
    assert_eq!(world.listed().health, [""; 0]);
    let launch = world.launch(spec, Settings::default());
    world.configure_fully(&launch);
    assert!(world.listed().health[0].contains("still get the taint team:NoSchedule"));
}

#[test]
fn an_autoscalers_count_survives_a_stale_size_at_eks() {
    let mut world = World::managed();
    let settings = Settings {
        size: Size::Range { min: 2, max: 9 },
        ..Settings::default()
    };
    let launch = world.running(world.managed_spec(), settings, 1);
    let id = world.listed().id;
    let scaling = world.group();
    assert_eq!(scaling.tags["k8s.io/cluster-autoscaler/enabled"], "true");
    world.settle(CloudStep::Bound {
        group: id.clone(),
        min: 1,
        max: 9,
    });
    world.scaling(
        "SetDesiredCapacity",
        &scaling.name,
        &[("DesiredCapacity", "4")],
    );
    for step in [
        grow_span(&launch, 1, 2),
        CloudStep::CancelLaunches {
            group: id.clone(),
            from: 4,
            to: 3,
        },
    ] {
        assert!(matches!(
            world.backend.perform(&step),
            Err(Fault::Conflict(_))
        ));
    }
    world.settle(CloudStep::Bound {
        group: id,
        min: 2,
        max: 3,
    });
    let group = world.listed();
    assert_eq!(
        (
            group.min,
            group.desired,
            group.max,
            world.aws.live_instances().len()
        ),
        (2, 4, 4, 4)
    );
    assert_eq!(world.front.calls_of("UpdateNodegroupConfig"), []);
    assert_eq!(world.front.forced_removals(), [""; 0]);
}

#[test]
fn a_foreign_group_is_emptied_and_cannot_launch_again() {
    let mut world = World::managed();
    world.front.seed_nodegroup(
        &world.seeded,
        &ForeignNodegroup {
            name: "legacy",
            size: 3,
            fields: json!({}),
        },
    );
    world.backend = connect(world.front.url(), identity()).using(["asg"]);
    let machines = world.group().instances;
    assert!(
        fatal(
            world
                .backend
                .perform(&remove(&machines[0], "nodegroup/legacy"))
        )
        .contains("left alone")
    );
    assert_eq!(world.front.writes(), []);

    let listed = world.backend.list(&crate::machine_ids(&machines)).unwrap();
    assert_eq!(
        (&*listed.groups[0].id, &listed.groups[0].owned),
        ("nodegroup/legacy", &None)
    );
    world.settle_after_update(remove(&machines[0], "nodegroup/legacy"));
    machines[1..]
        .iter()
        .for_each(|machine| world.perform(remove(machine, "nodegroup/legacy")));
    let scaling = world.group();
    assert_eq!(
        (
            scaling.min,
            scaling.desired,
            &world.nodegroup()["scalingConfig"]["minSize"]
        ),
        (0, 0, &json!(0))
    );
    assert_eq!(
        (
            world.aws.live_instances().len(),
            world.aws.instances().len()
        ),
        (0, 3)
    );
    assert_eq!(
        (
            world.front.calls_of("UpdateNodegroupConfig").len(),
            world.front.forced_removals().len()
        ),
        (1, 0)
    );
    let delete = CloudStep::DeleteGroup {
        group: "nodegroup/legacy".into(),
    };
    assert!(fatal(world.backend.perform(&delete)).contains("left alone"));
}
