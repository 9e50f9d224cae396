use remuda_aws::spec::*;
use remuda_model::api::{Effect, Taint};
use remuda_model::cloud::{CloudStep, Owned};
use remuda_model::fleet::*;
use remuda_model::generation::Pins;
use remuda_provider::{Backend, Fault};
use remuda_testbed::object::{items, text};
use serde_json::{Value, json};

use crate::world::*;

fn template_data(world: &World, id: &str) -> Value {
    let mut reply = world.aws.query(
        "ec2",
        "DescribeLaunchTemplateVersions",
        &[("LaunchTemplateId", id)],
    );
    reply["launchTemplateVersionSet"][0]["launchTemplateData"].take()
}

#[test]
fn a_group_is_guarded_before_it_launches_and_is_listed_with_its_pins() {
    let mut world = World::new();
    let launch = world.plain_launch();
    world.perform(grow(&launch, 0, 2));

    let writes: Vec<_> = world
        .front
        .writes()
        .into_iter()
        .map(|call| call.action)
        .collect();
    let expected = [
        "CreateLaunchTemplate",
        "CreateAutoScalingGroup",
        "SuspendProcesses",
        "CreateOrUpdateTags",
        "SetDesiredCapacity",
    ];
    assert_eq!(writes, expected);
    let group = world.group();
    assert_eq!(
        (group.protected.len(), &*group.launch_template_version),
        (2, "1")
    );
    assert_eq!(group.suspended_processes, ["AZRebalance"]);
    assert!(!group.tags.keys().any(|key| key.contains("autoscaler")));

    world.restart();
    let listed = world.list();
    let subnets = [(ZONE.to_owned(), group.subnets)].into();
    let owned = Owned {
        pool: "web".into(),
        backend: "asg".into(),
        generation: launch.generation.name.clone(),
        zone: ZONE.into(),
        pins: Pins {
            subnets,
            ..launch.generation.pins.clone()
        },
        stamp: launch.stamp(),
    };
    assert_eq!(
        (
            &listed.groups[0].owned,
            listed.groups[0].desired,
            listed.machines.len()
        ),
        (&Some(owned), 2, 2)
    );
    for machine in &listed.machines {
        assert_eq!(
            (
                machine.group.as_deref(),
                &*machine.zone,
                machine.terminating
            ),
            (Some(group.name.as_str()), ZONE, false)
        );
        assert!(machine.launched.0 > 0);
    }

    world.perform(CloudStep::Grow {
        launch,
        zone: "eu-west-1b".into(),
        from: 0,
        to: 1,
    });
    assert_eq!((world.aws.groups().len(), world.templates().len()), (2, 1));
}

#[test]
fn every_field_reaches_the_machine() {
    let mut world = World::new();
    world
        .aws
        .query("ec2", "CreateKeyPair", &[("KeyName", "ops")]);
    let disk = Disk {
        size_gib: Some(80),
        iops: Some(4000),
        throughput: Some(250),
        ..Disk::default()
    };
    let extra = Disk {
        size_gib: Some(500),
        kind: DiskKind::St1,
        kms_key: Some("alias/k".into()),
        ..Disk::default()
    };
    let spec = world.spec().with_aws(|aws| {
        aws.instance_types = vec!["m6i.xlarge".into(), "m5.xlarge".into()];
        aws.spot = Some(Spot {
            on_demand_base: 1,
            max_price: Some("0.2".into()),
            ..Spot::default()
        });
        aws.disk = disk;
        aws.volumes = vec![ExtraVolume {
            device: "/dev/xvdc".into(),
            disk: extra,
        }];
        aws.key_pair = Some("ops".into());
        aws.instance_profile = Some("arn:aws:iam::123456789012:instance-profile/shop-nodes".into());
        aws.instance_metadata = InstanceMetadata {
            require_tokens: true,
            hop_limit: 1,
        };
        aws.max_pods = Some(30);
    });
    let settings = Settings {
        size: Size::Range { min: 1, max: 9 },
        labels: labels(&[("tier", "web")]),
        taints: vec![Taint {
            key: "team".into(),
            value: "ml".into(),
            effect: Effect::NoSchedule,
        }],
        tags: labels(&[("cost centre", "a&b <c>")]),
        target_groups: vec![world.target_group("front")],
        ..Settings::default()
    };
    let launch = world.launch(spec, settings);
    world.perform(grow(&launch, 0, 1));
    world.perform(grow(&launch, 1, 2));

    let group = world.group();
    let described = world.described_group();
    let mix = &described["MixedInstancesPolicy"];
    assert_eq!(
        mix["LaunchTemplate"]["Overrides"],
        json!([{"InstanceType": "m6i.xlarge"}, {"InstanceType": "m5.xlarge"}])
    );
    let distribution = json!({
        "OnDemandAllocationStrategy": "prioritized", "OnDemandBaseCapacity": "1", "SpotMaxPrice": "0.2",
        "OnDemandPercentageAboveBaseCapacity": "0", "SpotAllocationStrategy": "price-capacity-optimized",
    });
    assert_eq!(mix["InstancesDistribution"], distribution);
    assert_eq!(
        described["TargetGroupARNs"],
        json!(launch.settings.target_groups)
    );
    for (key, value) in [
        ("enabled", "true"),
        ("shop", "owned"),
        ("node-template/label/tier", "web"),
        ("node-template/taint/team", "ml:NoSchedule"),
        ("node-template/resources/pods", "30"),
    ] {
        assert_eq!(
            group.tags[&format!("k8s.io/cluster-autoscaler/{key}")],
            value
        );
    }

    let data = template_data(&world, &group.launch_template_id);
    let volumes = json!([
        {"deviceName": "/dev/xvda", "ebs": {"volumeSize": "80", "volumeType": "gp3", "iops": "4000",
            "throughput": "250", "encrypted": "true", "deleteOnTermination": "true"}},
        {"deviceName": "/dev/xvdc", "ebs": {"volumeSize": "500", "volumeType": "st1", "kmsKeyId": "alias/k",
            "encrypted": "true", "deleteOnTermination": "true"}},
    ]);
    assert_eq!(data["blockDeviceMappingSet"], volumes);
    let metadata = json!({"httpEndpoint": "enabled", "httpTokens": "required", "httpPutResponseHopLimit": "1", "instanceMetadataTags": "disabled"});
    assert_eq!(data["metadataOptions"], metadata);
    assert_eq!(
        (
            text(&data["keyName"]),
            text(&data["iamInstanceProfile"]["name"])
        ),
        ("ops", "shop-nodes")
    );
    assert_eq!(
        data["securityGroupIdSet"],
        json!([world.seeded.network.security_group])
    );
    let tagged = &data["tagSpecificationSet"];
    assert_eq!(
        (text(&tagged[1]["resourceType"]), &tagged[1]["tagSet"]),
        ("volume", &tagged[0]["tagSet"])
    );

    let instance = world.aws.instances().remove(1);
    assert_eq!(
        (&instance.image, &instance.subnet),
        (
            &world.seeded.image,
            &world.seeded.network.private_subnets[0].id
        )
    );
    for tags in [&instance.tags, &group.tags] {
        let values = [
            "cost centre",
            "kubernetes.io/cluster/shop",
            "remuda.dev/cluster-uid",
        ]
        .map(|key| &*tags[key]);
        assert_eq!(values, ["a&b <c>", "owned", "uid-1"]);
    }
    let user_data = world.aws.user_data(&instance.id);
    for part in [
        "kind: NodeConfig",
        "172.20.0.0/16",
        "maxPods: 30",
        "tier=web",
        "team=ml:NoSchedule",
    ] {
        assert!(user_data.contains(part), "{part} in {user_data}");
    }
}

#[test]
fn the_disk_goes_where_each_os_keeps_pods() {
    let mut world = World::new();
    for (ami_type, os, devices) in [
        (
            "BOTTLEROCKET_x86_64",
            Os::Bottlerocket,
            &["/dev/xvda", "/dev/xvdb"][..],
        ),
        ("WINDOWS_CORE_2022_x86_64", Os::Windows, &["/dev/sda1"]),
    ] {
        let disk = Disk {
            size_gib: Some(99),
            ..Disk::default()
        };
        let spec = world.spec().with_aws(|aws| {
            aws.image = None;
            aws.ami_type = Some(ami_type.into());
            aws.os = os;
            aws.disk = disk;
        });
        let launch = world.launch(spec, Settings::default());
        world.perform(grow(&launch, 0, 1));
        let data = template_data(&world, &world.templates().pop().unwrap());
        let mappings = items(&data["blockDeviceMappingSet"]);
        assert_eq!(
            mappings
                .iter()
                .map(|mapping| text(&mapping["deviceName"]))
                .collect::<Vec<_>>(),
            devices
        );
        assert_eq!(mappings.last().unwrap()["ebs"]["volumeSize"], "99");
    }
}

#[test]
fn no_step_undoes_an_autoscalers_write() {
    let mut world = World::new();
    let launch = world.plain_launch();
    let is_conflict =
        |world: &mut World, step| matches!(world.backend.perform(&step), Err(Fault::Conflict(_)));
    assert!(is_conflict(&mut world, grow(&launch, 1, 2)));
    assert_eq!(world.front.writes(), []);

    world.perform(grow(&launch, 0, 1));
    let group = world.group().name;
    world.perform(CloudStep::Bound {
        group: group.clone().into(),
        min: 1,
        max: 9,
    });
    world.scaling("SetDesiredCapacity", &group, &[("DesiredCapacity", "4")]);
    world.front.clear_calls();
    assert!(is_conflict(&mut world, grow(&launch, 1, 2)));
    assert!(is_conflict(
        &mut world,
        CloudStep::CancelLaunches {
            group: group.clone().into(),
            from: 1,
            to: 0
        }
    ));
    assert!(is_conflict(
        &mut world,
        CloudStep::CancelLaunches {
            group: group.clone().into(),
            from: 4,
            to: 3
        }
    ));
    world.perform(grow(&launch, 4, 2));
    assert_eq!(world.front.writes(), []);

    world.perform(CloudStep::Bound {
        group: group.into(),
        min: 2,
        max: 3,
    });
    let group = world.group();
    assert_eq!((group.min, group.desired, group.max), (2, 4, 4));
    assert!(
        world
            .front
            .writes()
            .iter()
            .all(|call| call.param("DesiredCapacity").is_none())
    );
}

#[test]
fn a_short_group_says_why_and_can_give_up() {
    let mut world = World::new();
    // moto rounds both halves of this mix down, so a group of one stays empty.
    let spec = world.spec().with_aws(|aws| {
        aws.spot = Some(Spot {
            on_demand_percent: 50,
            ..Spot::default()
        })
    });
    let launch = world.launch(spec, Settings::default());
    world.perform(grow(&launch, 0, 1));
    let group = world.group().name;
    world
        .front
        .report_failed_launch(&group, "no m6i.xlarge\ncapacity");
    assert_eq!(
        world.list().groups[0].launch_error.as_deref(),
        Some("no m6i.xlarge capacity")
    );
    world
        .front
        .inject("DescribeScalingActivities", remuda_testbed::Fault::Deny);
    assert_eq!(world.list().groups[0].launch_error, None);

    world.perform(CloudStep::CancelLaunches {
        group: group.into(),
        from: 1,
        to: 0,
    });
    assert_eq!(world.group().desired, 0);
}
