use remuda_aws::spec::OnAws;
use remuda_aws::spec::{Disk, ExtraVolume, Os};
use remuda_model::cloud::Identity;
use remuda_model::fleet::Settings;
use remuda_provider::Backend;
use remuda_testbed::{Fault as Injected, Image, Subnet};
use serde_json::json;

use crate::world::*;

fn ids(subnets: &[Subnet]) -> Vec<String> {
    subnets.iter().map(|subnet| subnet.id.clone()).collect()
}

#[test]
fn defaults_come_from_the_cluster_and_nothing_is_written() {
    let mut world = World::new();
    world.front.inject("*", Injected::ShortPages(1));
    world.bare_role("bare");
    let ami_type = Some("AL2023_x86_64_STANDARD".to_owned());
    let spec = world.spec().with_aws(|aws| {
        aws.image = None;
        aws.ami_type = ami_type;
        aws.node_role = Some("bare".into());
    });
    let found = world.backend.look_up(&spec, &[ZONE.into()]).unwrap();
    let network = world.seeded.network.clone();
    assert_eq!(found.pins.image, Image::AL2023.id());
    assert_eq!(found.pins.security_groups, [network.security_group]);
    assert_eq!(
        found.pins.subnets,
        network
            .private_subnets
            .into_iter()
            .map(|subnet| (subnet.zone, vec![subnet.id]))
            .collect()
    );
    assert!(
        found.notes.len() == 1 && found.notes[0].contains("role bare"),
        "{:?}",
        found.notes
    );

    let named = world
        .spec()
        .with_aws(|aws| aws.subnets = ids(&network.public_subnets[..1]));
    assert_eq!(
        world.backend.look_up(&named, &[]).unwrap().pins.subnets,
        [(ZONE.into(), named.aws().subnets.clone())].into()
    );
    assert_eq!(world.front.writes(), []);
}

#[test]
fn live_shapes_agree_with_the_built_in_table() {
    let mut world = World::new();
    for names in [
        &["m6i.xlarge", "c5.2xlarge"][..],
        &["p4d.24xlarge"],
        &["trn1.32xlarge"],
        &["g6f.large"],
    ] {
        let spec = world
            .spec()
            .with_aws(|aws| aws.instance_types = names.iter().map(|name| (*name).into()).collect());
        let types: Vec<_> = names
            .iter()
            .map(|name| remuda_aws::catalog::instance_type(name).unwrap().clone())
            .collect();
        let offline = remuda_aws::catalog::shape(&spec, &types, "eu-west-1");
        assert_eq!(world.backend.look_up(&spec, &[]).unwrap().shape, offline);
    }
}

#[test]
fn a_spec_that_could_never_launch_is_refused_with_the_cause() {
    let mut world = World::new();
    let base = world.spec();
    let some = |text: &str| Some(text.to_owned());
    let list = |text: &str| vec![text.to_owned()];
    let root = ExtraVolume {
        device: "/dev/xvda".into(),
        disk: Disk::default(),
    };
    let elsewhere = ids(&world.aws.seed_network().private_subnets);
    for (spec, expected) in [
        (
            base.clone()
                .with_aws(|aws| aws.image = some("ami-00000000000000000")),
            "does not exist in eu-west-1",
        ),
        (
            base.clone()
                .with_aws(|aws| aws.instance_types = list("m7g.large")),
            "is for x86_64, but m7g.large is arm64",
        ),
        (
            base.clone()
                .with_aws(|aws| aws.instance_types = vec!["m5.large".into(), "m5.huge".into()]),
            "type m5.huge;",
        ),
        (
            base.clone().with_aws(|aws| {
                aws.image = None;
                aws.ami_type = some("AL2_x86_64");
                aws.os = Os::Al2;
            }),
            "Kubernetes 1.34",
        ),
        (
            base.clone().with_aws(|aws| {
                aws.disk = Disk {
                    size_gib: Some(1),
                    ..Disk::default()
                }
            }),
            "raise disk.sizeGiB",
        ),
        (
            base.clone().with_aws(|aws| aws.volumes = vec![root]),
            "uses /dev/xvda itself",
        ),
        (
            base.clone().with_aws(|aws| aws.subnets = list("subnet-0")),
            "subnet subnet-0 does not exist",
        ),
        (
            base.clone().with_aws(|aws| aws.subnets = elsewhere),
            "and the cluster in vpc-",
        ),
        (
            base.clone()
                .with_aws(|aws| aws.security_groups = list("sg-0")),
            "security group sg-0 does not exist",
        ),
        (
            base.clone().with_aws(|aws| aws.key_pair = some("lost")),
            "key pair lost does not exist",
        ),
        (
            base.clone().with_aws(|aws| aws.node_role = some("lost")),
            "role lost does not exist",
        ),
        (
            base.clone()
                .with_aws(|aws| aws.instance_profile = some("lost")),
            "profile lost does not exist",
        ),
        (
            base.clone().with_aws(|aws| aws.node_role = None),
            "set nodeRole or createRole",
        ),
    ] {
        let text = fatal(world.backend.look_up(&spec, &[]));
        assert!(text.contains(expected), "{text}");
    }
    assert!(
        fatal(world.backend.look_up(&base, &list("eu-west-1z")))
            .contains("no subnet in eu-west-1z, only in")
    );
}

#[test]
fn plain_moto_and_a_bare_cluster_are_enough() {
    let mut world = World::new();
    let network = json!({"subnetIds": ids(&world.seeded.network.public_subnets)});
    let cluster = json!({"name": "bare", "roleArn": "arn:aws:iam::123456789012:role/r", "resourcesVpcConfig": network});
    world.aws.eks("POST", "/clusters", &cluster).unwrap();
    world.bare_role("bare");
    world.backend = connect(
        world.aws.url(),
        Identity {
            cluster_name: "bare".into(),
            ..identity()
        },
    );

    for size_gib in [Some(40), Some(80)] {
        let disk = Disk {
            size_gib,
            ..Disk::default()
        };
        let spec = world.spec().with_aws(|aws| {
            aws.disk = disk;
            aws.node_role = Some("bare".into());
        });
        let launch = world.launch(spec, Settings::default());
        world.perform(grow(&launch, 0, 2));
    }
    let listed = world.list();
    assert_eq!(
        (
            listed.groups.len(),
            listed.machines.len(),
            world.aws.instances().len()
        ),
        (2, 4, 4)
    );
}
