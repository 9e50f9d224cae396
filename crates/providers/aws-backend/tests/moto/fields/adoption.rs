use remuda_aws::spec::*;
use remuda_testbed::{ForeignGroup, ForeignNodegroup};

use super::*;
use remuda_provider::Generations;

#[test]
fn a_groups_settings_are_imported_kept_by_their_fields_and_given_up_with_them() {
    let mut world = World::new();
    let snapshot = snapshot(&world, "30");
    let security_group = world.seeded.network.security_group.clone();
    let fields = [
        ("InstanceType", "p4d.24xlarge"),
        ("Placement.GroupName", "close"),
        ("Placement.Tenancy", "dedicated"),
        ("NetworkInterface.1.DeviceIndex", "0"),
        ("NetworkInterface.1.InterfaceType", "efa"),
        ("NetworkInterface.1.SecurityGroupId.1", &security_group),
        (
            "CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId",
            "cr-0a",
        ),
        ("InstanceMarketOptions.MarketType", "capacity-block"),
        ("BlockDeviceMapping.1.DeviceName", "/dev/xvdf"),
        ("BlockDeviceMapping.1.Ebs.SnapshotId", &snapshot),
    ];
    let group = ForeignGroup {
        name: "legacy",
        size: 1,
        subnets: &world.seeded.network.private_subnets[..1],
        labels: "",
    };
    world
        .aws
        .seed_group_with(&world.seeded, &group, b"", &fields);
    for (name, more) in [
        ("bye", ("HeartbeatTimeout", "77")),
        ("noted", ("NotificationMetadata", "hunter2")),
    ] {
        let transition = (
            "LifecycleTransition",
            "autoscaling:EC2_INSTANCE_TERMINATING",
        );
        let params = [
            ("AutoScalingGroupName", "legacy"),
            ("LifecycleHookName", name),
            transition,
            more,
        ];
        world
            .front
            .query("autoscaling", "PutLifecycleHook", &params);
    }
    let found = world.backend.candidates(None).unwrap().remove(0);
    let spec = found.spec.clone();
    assert!(
        found.adoptable && spec.aws().efa && !found.gaps.concat().contains("settings-lost"),
        "{found:?}"
    );
    assert_eq!(
        spec.aws().placement,
        Placement {
            group: Some("close".into()),
            tenancy: Tenancy::Dedicated,
            ..Default::default()
        }
    );
    assert_eq!(
        spec.aws().capacity_reservation,
        CapacityReservation {
            id: Some("cr-0a".into()),
            block: true,
            ..Default::default()
        }
    );
    assert_eq!(spec.aws().volumes[0].disk.snapshot, Some(snapshot));
    let hook = LifecycleHook {
        name: "bye".into(),
        timeout_seconds: 77,
        ..LifecycleHook::default()
    };
    assert_eq!(found.settings.aws().lifecycle_hooks, [hook]);

    // A file from before these fields adopts it all the same, and one that says otherwise does not.
    let (placement, efa, capacity_reservation) = Default::default();
    let mut silent = spec.clone().with_aws(|aws| {
        aws.placement = placement;
        aws.efa = efa;
        aws.capacity_reservation = capacity_reservation;
    });
    silent.aws_mut().volumes[0].disk.snapshot = None;
    silent.aws_mut().volumes[0].disk.size_gib = spec.aws().volumes[0].disk.size_gib;
    let adopts = |machine: &MachineSpec| {
        remuda_aws::Aws::OFFLINE.adopt(
            &found,
            &Pool {
                machine: machine.clone(),
                ..Pool::default()
            },
        )
    };
    assert!(adopts(&spec).is_ok() && adopts(&silent).is_ok());
    let mut elsewhere = spec.clone();
    elsewhere.aws_mut().placement.group = Some("far".into());
    assert!(
        adopts(&elsewhere)
            .unwrap_err()
            .contains("placement.group is close, not far")
    );

    silent.aws_mut().volumes[0].disk.size_gib = Some(30);
    let launch = following(&world.launch(silent.clone(), in_zone()), "legacy", None);
    let lost = findings(&mut world, &launch, Remedy::Loses);
    assert!(
        lost.contains("can state in `snapshot`") && lost.contains("in `capacityReservation.block`"),
        "{lost}"
    );

    let mut moved = Launch::clone(&following(
        &world.launch(elsewhere, in_zone()),
        "legacy",
        None,
    ));
    moved.generation.spec.aws_mut().placement.tenancy = Tenancy::Default;
    let moved = Arc::new(moved);
    assert_eq!(findings(&mut world, &moved, Remedy::Loses), "");
    let (template, group) = start(&mut world, &moved);
    assert_eq!(
        (&template["placement"], interfaces(&template).len()),
        (&json!({"groupName": "far", "tenancy": "dedicated"}), 4)
    );

    let plain = following(&world.launch(silent, in_zone()), &group, Some(&moved));
    assert_eq!(findings(&mut world, &plain, Remedy::Loses), "");
    let (template, _) = start(&mut world, &plain);
    assert_eq!(
        (&template["placement"], interfaces(&template).len()),
        (&json!({"tenancy": "dedicated"}), 0)
    );
    assert!(!template.to_string().contains("cr-0a"));
}

#[test]
fn a_managed_groups_repair_and_release_are_compared_and_a_warm_pool_is_not_adopted() {
    let mut world = World::new();
    let repair = json!({"enabled": true, "maxParallelNodesRepairedCount": 2});
    let fields = json!({"nodeRepairConfig": repair});
    world.front.seed_nodegroup(
        &world.seeded,
        &ForeignNodegroup {
            name: "legacy",
            size: 1,
            fields,
        },
    );
    let found = world.backend.candidates(None).unwrap().remove(0);
    assert!(
        found
            .settings
            .aws()
            .node_repair
            .as_ref()
            .is_some_and(|repair| repair.max_parallel.is_some())
            && found.gaps.is_empty()
    );
    let adopts = |release: &str| {
        let machine = found
            .spec
            .clone()
            .with_aws(|aws| aws.release_version = Some(release.into()));
        remuda_aws::Aws::OFFLINE
            .adopt(
                &found,
                &Pool {
                    machine,
                    ..Pool::default()
                },
            )
            .is_ok()
    };
    assert!(
        found.spec.aws().release_version.is_none()
            && adopts("1.34.0-20251101")
            && !adopts("1.34.0-20251201")
    );

    let silent = following(
        &world.launch(spec_on(&world, "eks"), in_zone()),
        "nodegroup/legacy",
        None,
    );
    assert!(findings(&mut world, &silent, Remedy::Loses).contains("can state in `nodeRepair`"));
    let mut off = Launch::clone(&silent);
    off.settings.aws_mut().node_repair = Some(NodeRepair::default());
    assert_eq!(findings(&mut world, &Arc::new(off), Remedy::Loses), "");

    world.scaling("PutWarmPool", &world.group().name, &[("MinSize", "1")]);
    let found = world.backend.candidates(None).unwrap().remove(0);
    assert!(!found.adoptable && found.gaps.concat().contains("because it has a warm pool"));
}
