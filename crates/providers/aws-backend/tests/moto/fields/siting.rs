use remuda_aws::spec::*;
use remuda_testbed::{Family, Image};

use super::*;

fn in_a_block(world: &World, backend: &str, snapshot: &str) -> MachineSpec {
    spec_on(world, backend).with_aws(|aws| {
        aws.instance_types = vec!["p4d.24xlarge".into()];
        aws.efa = true;
        aws.placement = Placement {
            group: Some("close".into()),
            tenancy: Tenancy::Dedicated,
            ..Placement::default()
        };
        aws.capacity_reservation = CapacityReservation {
            id: Some("cr-0a".into()),
            block: true,
            ..Default::default()
        };
        aws.volumes = from_snapshot(snapshot, None);
    })
}

#[test]
fn every_backend_launches_with_them() {
    let mut world = World::new();
    let snapshot = snapshot(&world, "30");
    let group = world.seeded.network.security_group.clone();
    for backend in ["eks", "asg", "ec2"] {
        let launch = world.launch(in_a_block(&world, backend, &snapshot), in_zone());
        assert_eq!(launch.shape.allocatable.get("vpc.amazonaws.com/efa"), 4);
        let (template, _) = start(&mut world, &launch);
        assert_eq!(
            interfaces(&template),
            ["0/0 efa", "1/1 efa", "2/1 efa", "3/1 efa"]
        );
        assert!(
            items(&template["networkInterfaceSet"])
                .iter()
                .all(|set| set.to_string().contains(&group))
        );
        let shown = [
            "/placement/groupName",
            "/placement/tenancy",
            "/capacityReservationSpecification/capacityReservationTarget/capacityReservationId",
            "/instanceMarketOptions/marketType",
            "/instanceType",
            "/blockDeviceMappingSet/1/ebs/snapshotId",
            "/metadataOptions/instanceMetadataTags",
        ];
        assert_eq!(
            shown.map(|path| template.pointer(path).map_or("", text)),
            [
                "close",
                "dedicated",
                "cr-0a",
                "capacity-block",
                "p4d.24xlarge",
                &snapshot,
                "disabled"
            ]
        );
    }
    assert_eq!(world.aws.live_instances().len(), 3);
    assert_eq!(
        world.front.nodegroups()[0]["capacityType"],
        "CAPACITY_BLOCK"
    );
    let run = world.front.calls_of("RunInstances").remove(0);
    let last = ["SubnetId", "InterfaceType", "SecurityGroupId.1"]
        .map(|text| run.param(&format!("NetworkInterface.4.{text}")));
    assert_eq!(
        last,
        [&world.seeded.network.private_subnets[0].id, "efa", &group].map(Some)
    );
}

#[test]
fn adapters_go_only_where_a_type_takes_them() {
    let mut world = World::new();
    for (types, count, first) in [
        (&["c5n.18xlarge"][..], 1, &["0/0 efa"][..]),
        (&["i7ie.48xlarge"], 1, &["0/0 efa"]),
        (&["hpc6id.32xlarge"], 2, &["0/0 efa", "1/0 efa"]),
        (&["p6-b300.48xlarge"], 17, &["0/0 ", "1/1 efa"]),
        (&["p5.48xlarge", "p4d.24xlarge"], 4, &["0/0 efa", "1/1 efa"]),
    ] {
        let instance_types = types.iter().map(|text| (*text).to_owned()).collect();
        let launch = world.launch(
            world.spec().with_aws(|aws| {
                aws.instance_types = instance_types;
                aws.efa = true;
            }),
            in_zone(),
        );
        let all = interfaces(&start(&mut world, &launch).0);
        assert!(
            all.len() == count && all[..first.len()] == *first,
            "{types:?}: {all:?}"
        );
    }
    let launch = world.launch(world.spec().with_aws(|aws| aws.efa = true), in_zone());
    assert!(
        findings(&mut world, &launch, Remedy::Blocks).contains("no Elastic Fabric Adapters suit")
    );
}

#[test]
fn a_plan_is_blocked_by_what_could_not_take_the_machines() {
    let mut world = World::new();
    let snapshot = snapshot(&world, "30");
    let spec = in_a_block(&world, "asg", &snapshot);
    let launch = world.launch(spec.clone(), in_zone());
    assert_eq!(
        findings(&mut world, &launch, Remedy::Blocks)
            .matches("does not exist")
            .count(),
        2
    );
    let idle = Demand {
        launch: launch.clone(),
        new_groups: 0,
        launches: 0,
        peak_extra: 0,
        lasting_extra: 0,
    };
    assert!(
        world
            .backend
            .preflight(&[idle])
            .unwrap()
            .iter()
            .all(|prerequisite| prerequisite.remedy != Remedy::Blocks)
    );

    world.front.seed_placement_group("close", "cluster");
    let fitting = [
        ("reservationType", "capacity-block"),
        ("tenancy", "dedicated"),
    ];
    for (field, words) in [
        (
            ("reservationType", "default"),
            "Set capacityReservation.block to false",
        ),
        (("tenancy", "default"), "Set placement.tenancy"),
        (("instanceType", "p5.48xlarge"), "It is for p5.48xlarge"),
        (("availabilityZone", "eu-west-1b"), "It is in eu-west-1b"),
        (("state", "scheduled"), "It is scheduled"),
        (("availableInstanceCount", "0"), "rollout.maxSurge to 0"),
    ] {
        world.front.seed_reservation(
            "cr-0a",
            "p4d.24xlarge",
            ZONE,
            &[fitting[0], fitting[1], field],
        );
        let blockers = findings(&mut world, &launch, Remedy::Blocks);
        assert!(blockers.contains(words), "{blockers}");
    }
    world
        .front
        .seed_reservation("cr-0a", "p4d.24xlarge", ZONE, &fitting);
    assert_eq!(findings(&mut world, &launch, Remedy::Blocks), "");

    let group = world.seeded.network.security_group.clone();
    let rule = [
        ("GroupId", &*group),
        ("IpPermissions.1.IpProtocol", "-1"),
        ("IpPermissions.1.Groups.1.GroupId", &group),
    ];
    for action in [
        "AuthorizeSecurityGroupIngress",
        "AuthorizeSecurityGroupEgress",
    ] {
        assert!(findings(&mut world, &launch, Remedy::Warns).contains("to and from itself"));
        _ = world.aws.try_query("ec2", action, &rule);
    }
    assert!(!findings(&mut world, &launch, Remedy::Warns).contains("EFA"));

    let zones = vec![ZONE.into(), "eu-west-1b".into()];
    let small = spec.with_aws(|aws| aws.volumes = from_snapshot(&snapshot, Some(20)));
    let launch = world.launch(
        small,
        Settings {
            zones,
            ..Settings::default()
        },
    );
    let blockers = findings(&mut world, &launch, Remedy::Blocks);
    assert!(
        blockers.contains("cluster placement group is in one zone") && blockers.contains("30 GiB"),
        "{blockers}"
    );
}

#[test]
fn a_chosen_release_is_launched_though_there_is_a_newer_one() {
    let mut world = World::new();
    world.front.publish_newer_images();
    for (backend, name, os, family) in [
        ("eks", AL2023, Os::Al2023, Family::Al2023),
        (
            "asg",
            "BOTTLEROCKET_x86_64",
            Os::Bottlerocket,
            Family::Bottlerocket,
        ),
        (
            "ec2",
            "WINDOWS_CORE_2022_x86_64",
            Os::Windows,
            Family::Windows,
        ),
    ] {
        let image = Image {
            family,
            arm: false,
            newer: false,
        };
        let release = image.release("1.34");
        let mut spec = spec_on(&world, backend).with_aws(|aws| {
            aws.ami_type = Some(name.into());
            aws.os = os;
        });
        spec.aws_mut().release_version = Some(release.clone());
        let launch = world.launch(spec.clone(), in_zone());
        start(&mut world, &launch);
        assert!(
            world
                .aws
                .live_instances()
                .iter()
                .any(|instance| instance.image == image.id()),
            "{backend}"
        );
        spec.aws_mut().release_version = Some(format!("{}9", &release[..release.len() - 1]));
        assert!(fatal(world.backend.look_up(&spec, &[])).contains("check releaseVersion"));
    }
    assert_eq!(
        world.front.nodegroups()[0]["releaseVersion"],
        "1.34.0-20251101"
    );
}
