use remuda_aws::spec::OnAws;
use remuda_aws::spec::{LaunchTemplate, Spot};
use remuda_model::adoption::Candidate;
use remuda_model::api::{Effect, Taint};
use remuda_model::fleet::Size;
use remuda_model::ids::ZoneSet;
use remuda_provider::Backend;
use remuda_provider::Generations;
use remuda_testbed::{ForeignGroup, ForeignNodegroup};
use serde_json::json;

use super::*;

/// Adopts a group as it is, gives it a tag and grows it. No machine may end, and no template be made.
fn adopt_and_grow(world: &mut World, found: &Candidate) {
    let mut settings = found.settings.clone();
    settings.tags.insert("added".into(), "1".into());
    let looked_up = world.backend.look_up(&found.spec, &[]).unwrap();
    let generation = remuda_aws::Aws::OFFLINE.generation(found.spec.clone(), found.pins.clone());
    let launch = Arc::new(remuda_aws::Aws::OFFLINE.launch(
        "shop",
        &"web".into(),
        generation,
        settings,
        &looked_up,
    ));
    let adopt = CloudStep::Adopt {
        launch: launch.clone(),
        group: found.group.id.clone(),
        zone: SPAN.into(),
    };
    assert_eq!(world.list().groups, []);
    world.perform(adopt.clone());
    world.restart();
    world.perform(adopt.clone());
    assert!(
        fatal(
            connect(
                world.front.url(),
                cloud::Identity {
                    fleet: "other".into(),
                    ..identity()
                }
            )
            .perform(&adopt)
        )
        .contains("left alone")
    );

    let group = world.listed();
    let owned = group.owned.unwrap();
    assert_eq!(
        (&group.id, &owned.pins, &*owned.stamp),
        (&found.group.id, &found.pins, "")
    );
    let mut listed = world.list().machines.clone();
    listed.iter_mut().for_each(|machine| machine.fleet = None);
    assert_eq!(listed, found.machines);
    world.configure_fully(&launch);
    match found.spec.backend.as_str() {
        "eks" => world.settle_after_update(grow_span(&launch, 2, 3)),
        _ => world.settle(grow_span(&launch, 2, 3)),
    }
    world.perform(garbage_collect());
    let instances = world.aws.instances();
    assert!(instances.iter().all(|instance| instance.is_live()
        && instance.tags["remuda.dev/pool"] == "web"
        && instance.tags["added"] == "1"));
    assert_eq!(
        (
            instances.len(),
            world.front.calls_of("CreateLaunchTemplate").len()
        ),
        (3, 0)
    );
    assert_eq!(
        (
            world.listed().desired,
            world.backend.candidates(None).unwrap().len()
        ),
        (3, 0)
    );
}

#[test]
fn a_managed_group_is_described_and_adopted() {
    let mut world = World::managed();
    let fields = json!({
        "version": "1.33", "capacityType": "SPOT", "diskSize": 80, "tags": {"team": "web"},
        "labels": {"tier": "web", "alpha.eksctl.io/nodegroup-name": "legacy"},
        "taints": [{"key": "team", "effect": "NO_SCHEDULE"}],
    });
    world.front.seed_nodegroup(
        &world.seeded,
        &ForeignNodegroup {
            name: "legacy",
            size: 2,
            fields,
        },
    );
    assert_eq!(world.backend.candidates(Some("other")).unwrap(), []);
    let [found] = &world.backend.candidates(None).unwrap()[..] else {
        panic!("there is one group")
    };
    let mut spec = MachineSpec {
        kubernetes_version: Some("1.33".into()),
        ..world.managed_spec()
    }
    .with_aws(|aws| {
        aws.ami_type = Some("AL2023_x86_64_STANDARD".into());
        aws.os = Os::Al2023;
        aws.spot = Some(Spot::default());
        aws.subnets = world
            .seeded
            .network
            .private_subnets
            .iter()
            .map(|subnet| subnet.id.clone())
            .collect();
    });
    spec.aws_mut().disk.size_gib = Some(80);
    spec.aws_mut().disk.encrypted = false;
    let settings = Settings {
        size: Size::Fixed(2),
        zones: ZoneSet::from(SPAN).zones().map(str::to_owned).collect(),
        labels: labels(&[("tier", "web")]),
        taints: vec![Taint::bare("team", Effect::NoSchedule)],
        tags: labels(&[("team", "web")]),
        ..Settings::default()
    };
    assert_eq!((&found.spec, &found.settings), (&spec, &settings));
    assert_eq!(
        (&found.pins.image, found.pins.release.as_deref()),
        (&world.seeded.image, Some("1.33.0-20251101"))
    );
    assert_eq!(
        (found.adoptable, found.unknown.len(), found.gaps.len()),
        (true, 0, 0)
    );
    assert_eq!(
        (&found.node_labels, world.front.writes().len()),
        (&labels(&[("eks.amazonaws.com/nodegroup", "legacy")]), 0)
    );

    adopt_and_grow(&mut world, found);
    assert_eq!(
        world.nodegroup()["labels"]["alpha.eksctl.io/nodegroup-name"],
        "legacy"
    );
}

#[test]
fn a_users_template_is_named_and_eksctls_is_read() {
    let mut world = World::managed();
    let disk = [
        ("BlockDeviceMapping.1.DeviceName", "/dev/xvda"),
        ("BlockDeviceMapping.1.Ebs.VolumeSize", "70"),
    ];
    for name in ["eksctl-shop-nodegroup-a", "theirs"] {
        world.own_template(name, &disk);
        let fields = json!({"launchTemplate": {"name": name}});
        world.front.seed_nodegroup(
            &world.seeded,
            &ForeignNodegroup {
                name,
                size: 0,
                fields,
            },
        );
    }
    let found = world.backend.candidates(None).unwrap();
    let found: Vec<_> = found
        .into_iter()
        .map(|candidate| {
            (
                candidate.spec.aws().disk.size_gib,
                candidate.spec.aws().launch_template.clone(),
            )
        })
        .collect();
    assert_eq!(
        found,
        [
            (Some(70), None),
            (
                None,
                Some(LaunchTemplate {
                    name: "theirs".into(),
                    version: Some(1)
                })
            )
        ]
    );
}

#[test]
fn a_self_managed_group_is_described_and_adopted_with_its_own_template() {
    let mut world = World::managed();
    let subnets = &world.seeded.network.private_subnets;
    let group = world.aws.seed_group(
        &world.seeded,
        &ForeignGroup {
            name: "stack-1",
            size: 2,
            subnets,
            labels: "tier=web",
        },
    );
    let key = "alpha.eksctl.io/nodegroup-name";
    let tag = [
        ("Tags.member.1.ResourceId", "stack-1"),
        ("Tags.member.1.Key", key),
        ("Tags.member.1.Value", "ng"),
    ];
    world.aws.query("autoscaling", "CreateOrUpdateTags", &tag);
    world.scaling(
        "PutScalingPolicy",
        "stack-1",
        &[("PolicyName", "cpu"), ("ScalingAdjustment", "1")],
    );

    let [found] = &world.backend.candidates(Some("ng")).unwrap()[..] else {
        panic!("there is one group")
    };
    let spec = &found.spec;
    let plain = world.spec();
    assert_eq!(
        (
            &spec.aws().image,
            &spec.aws().node_role,
            &spec.aws().instance_types
        ),
        (
            &plain.aws().image,
            &plain.aws().node_role,
            &plain.aws().instance_types
        )
    );
    assert_eq!(
        (found.settings.size, &found.settings.labels),
        (Size::Range { min: 2, max: 4 }, &labels(&[("tier", "web")]))
    );
    assert_eq!(
        (&found.node_labels, found.unknown.join(" ")),
        (&labels(&[(key, "ng")]), "bootstrap kubelet maxPods".into())
    );
    assert!(found.adoptable && found.gaps[0].contains("scaling policy: cpu"));

    adopt_and_grow(&mut world, found);
    assert!(
        world
            .list()
            .machines
            .iter()
            .all(|machine| machine.fleet.as_deref() == Some("shop"))
    );
    let after = world.group();
    assert_eq!(
        (after.launch_template_id, after.protected.len()),
        (group.launch_template_id, 3)
    );
}
