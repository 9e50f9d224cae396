//! The tags below stand for those in users' accounts. Never edit one: if a test here fails, fix the code.

use remuda_model::cloud::Owned;
use remuda_model::fleet::Settings;
use remuda_model::generation::Pins;
use remuda_provider::Backend;

use crate::world::*;

const V1: [(&str, &str); 12] = [
    ("remuda.dev/fleet", "shop"),
    ("remuda.dev/cluster", "shop"),
    ("remuda.dev/cluster-uid", "uid-1"),
    ("remuda.dev/pool", "stored"),
    ("remuda.dev/backend", "asg"),
    ("remuda.dev/generation", "0123456789-abcdef"),
    ("remuda.dev/zone", ZONE),
    ("remuda.dev/image", "ami-1"),
    ("remuda.dev/release", "1.34.1-20261101"),
    ("remuda.dev/subnets", "subnet-1 subnet-2"),
    ("remuda.dev/security-groups", "sg-1"),
    ("remuda.dev/security-groups.2", "sg-2"),
];

/// An account whose only group has had these tags written over its own.
fn tagged(tags: &[(&str, &str)]) -> World {
    let mut world = World::new();
    let launch = world.plain_launch();
    world.perform(grow(&launch, 0, 1));
    let group = world.group().name;
    for (key, value) in tags {
        let fields = [
            ("ResourceId", &*group),
            ("ResourceType", "auto-scaling-group"),
            ("Key", key),
            ("Value", value),
        ];
        let fields = fields.map(|(field, value)| (format!("Tags.member.1.{field}"), value));
        world.aws.query(
            "autoscaling",
            "CreateOrUpdateTags",
            &fields.each_ref().map(|(field, text)| (&**field, *text)),
        );
    }
    world.restart();
    world
}

#[test]
fn stored_tags_give_a_groups_owner_and_pins() {
    let words = |text: &str| Vec::from_iter(text.split(' ').map(str::to_owned));
    let Owned {
        pool,
        backend,
        generation,
        zone,
        pins,
        ..
    } = tagged(&V1).list().groups[0].owned.clone().unwrap();
    assert_eq!(
        [pool.as_str(), &backend, &generation, &zone],
        ["stored", "asg", "0123456789-abcdef", ZONE]
    );
    let expected = Pins {
        image: "ami-1".into(),
        release: Some("1.34.1-20261101".into()),
        subnets: [(ZONE.to_owned(), words("subnet-1 subnet-2"))].into(),
        security_groups: words("sg-1 sg-2"),
        ..Pins::default()
    };
    assert_eq!(pins, expected);
}

#[test]
fn unchanged_settings_keep_their_stamp() {
    let settings = Settings {
        labels: labels(&[("team", "web")]),
        tags: labels(&[("cost", "a")]),
        ..Settings::default()
    };
    let mut world = World::new();
    let launch = world.launch(world.spec(), settings);
    world.perform(grow(&launch, 0, 1));
    let tags = world.group().tags;
    assert_eq!(
        [&tags["remuda.dev/stamp"], &tags["remuda.dev/managed"]],
        ["d7886b84c2", "9f82f7b3 bb506d9a dcd1d522"]
    );
}

#[test]
fn a_group_in_a_newer_format_stops_the_run() {
    assert!(
        fatal(tagged(&[("remuda.dev/format", "2")]).backend.list(&[])).contains("upgrade remuda")
    );
}
