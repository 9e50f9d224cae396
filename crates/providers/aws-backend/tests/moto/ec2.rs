use std::collections::BTreeSet;
use std::sync::Arc;

use remuda_aws::spec::OnAws;
use remuda_aws::spec::Spot;
use remuda_model::cloud::{CloudStep, Identity, Launch};
use remuda_model::fleet::{MachineSpec, Settings};
use remuda_provider::{Backend, Fault};
use remuda_testbed::{Fault as Injected, PATIENCE, wait_until};

use crate::world::*;

fn launch(world: &mut World, settings: Settings) -> Arc<Launch> {
    let instance_types = vec!["m6i.xlarge".into(), "m5.xlarge".into()];
    world.launch(
        MachineSpec {
            backend: "ec2".into(),
            ..world.spec()
        }
        .with_aws(|aws| aws.instance_types = instance_types),
        settings,
    )
}

fn live(world: &World) -> Vec<String> {
    world
        .aws
        .live_instances()
        .into_iter()
        .map(|instance| instance.id)
        .collect()
}

/// Starts a new run, to which EC2 does not show these instances.
fn restart_without(world: &mut World, hidden: &[String]) {
    world
        .front
        .hide_instances(&Vec::from_iter(hidden.iter().map(String::as_str)));
    world.restart();
}

#[test]
fn instances_are_listed_as_a_group_and_retagged_in_place() {
    let mut world = World::new();
    let first = launch(
        &mut world,
        Settings {
            tags: labels(&[("team", "a"), ("old", "x")]),
            ..Settings::default()
        },
    );
    world.perform(grow(&first, 0, 2));
    assert!(matches!(
        world.backend.perform(&grow(&first, 1, 3)),
        Err(Fault::Conflict(_))
    ));
    world.restart();
    let listed = world.list();
    let group = &listed.groups[0];
    let owned = listed.groups[0].owned.as_ref().unwrap();
    assert_eq!(
        (listed.groups.len(), group.desired, listed.machines.len()),
        (1, 2, 2)
    );
    assert_eq!(
        (&*owned.backend, &*owned.zone, &owned.stamp),
        ("ec2", ZONE, &first.stamp())
    );
    assert_eq!(
        owned.pins.subnets[ZONE],
        first.generation.pins.subnets[ZONE]
    );
    assert!(
        listed
            .machines
            .iter()
            .all(|machine| machine.group.as_ref() == Some(&group.id))
            && world.aws.groups().is_empty()
    );

    let ids = live(&world);
    world.aws.query(
        "ec2",
        "CreateTags",
        &[
            ("ResourceId.1", &ids[0]),
            ("Tag.1.Key", "theirs"),
            ("Tag.1.Value", "y"),
        ],
    );
    let second = launch(
        &mut world,
        Settings {
            tags: labels(&[("team", "b")]),
            ..Settings::default()
        },
    );
    world.perform(CloudStep::Configure {
        launch: second.clone(),
        group: group.id.clone(),
    });
    let tags = world.aws.live_instances().remove(0).tags;
    assert_eq!(
        (&*tags["team"], &*tags["theirs"], tags.get("old")),
        ("b", "y", None)
    );
    let stamp = |world: &mut World| world.list().groups[0].owned.clone().unwrap().stamp;
    assert_eq!(stamp(&mut world), second.stamp());
    world.aws.query(
        "ec2",
        "DeleteTags",
        &[("ResourceId.1", &ids[1]), ("Tag.1.Key", "team")],
    );
    assert_eq!(stamp(&mut world), "");

    let mut elsewhere = connect(
        world.front.url(),
        Identity {
            cluster_uid: "uid-2".into(),
            ..identity()
        },
    );
    assert!(fatal(elsewhere.list(&[])).starts_with("wrong context"));
    let mut neighbour = connect(
        world.front.url(),
        Identity {
            fleet: "other".into(),
            ..identity()
        },
    );
    assert!(fatal(neighbour.perform(&remove(&ids[0], &group.id))).contains("left alone"));

    world
        .aws
        .query("ec2", "StopInstances", &[("InstanceId.1", &ids[0])]);
    assert_eq!(
        Vec::from_iter(
            world
                .list()
                .machines
                .iter()
                .filter(|machine| machine.stopped)
                .map(|machine| &machine.id)
        ),
        [&ids[0]]
    );
    ids.iter()
        .for_each(|id| world.perform(remove(id, &group.id)));
    world.perform(garbage_collect());
    assert_eq!(
        (&*world.list(), world.templates().len()),
        (&Default::default(), 0)
    );
}

#[test]
fn a_run_that_cannot_see_a_killed_runs_instances_does_not_launch_them_again() {
    let mut world = World::new();
    let launch = launch(&mut world, Settings::default());
    world.front.sell_out(&["m6i.xlarge"]);
    world.perform(grow(&launch, 0, 3));
    world.front.sell_out(&[]);
    let ids = live(&world);
    for hidden in [&ids[..], &ids[1..2], &ids[2..]] {
        restart_without(&mut world, hidden);
        world.perform(grow(&launch, 3 - hidden.len() as u32, 3));
        assert_eq!(
            (world.list().machines.len(), live(&world)),
            (3, ids.clone())
        );
    }

    // With other tags the token no longer says which instance it has, so the run waits for the listing.
    let edited = self::launch(
        &mut world,
        Settings {
            tags: labels(&[("a", "b")]),
            ..Settings::default()
        },
    );
    restart_without(&mut world, &ids[2..]);
    world.perform(grow(&edited, 2, 3));
    assert!(
        world.list().groups[0]
            .launch_error
            .as_ref()
            .unwrap()
            .contains("does not list yet")
    );
    world.front.hide_instances(&[]);
    assert_eq!(
        (world.list().groups[0].launch_error.clone(), live(&world)),
        (None, ids)
    );
}

#[test]
fn a_later_launch_never_gets_a_terminated_instance_back() {
    let mut world = World::new();
    let launch = launch(&mut world, Settings::default());
    world.perform(grow(&launch, 0, 2));
    let old = live(&world);
    old.iter().for_each(|id| world.aws.terminate(id));
    restart_without(&mut world, &old);
    world.perform(grow(&launch, 0, 2));
    let listed = BTreeSet::from_iter(
        world
            .list()
            .machines
            .iter()
            .map(|machine| machine.id.clone()),
    );
    assert_eq!(
        (listed.len(), &listed),
        (
            2,
            &BTreeSet::from_iter(live(&world).into_iter().map(Into::into))
        )
    );
}

#[test]
fn a_lost_reply_launches_once_whether_or_not_tokens_are_honoured() {
    let mut world = World::new();
    let launch = launch(&mut world, Settings::default());
    world
        .front
        .inject_times("RunInstances", Injected::FailAfterEffect, 1);
    assert!(matches!(
        world.backend.perform(&grow(&launch, 0, 1)),
        Err(Fault::Transient(_))
    ));
    assert_eq!(world.front.calls_of("RunInstances").len(), 1);

    let mut plain = connect(world.aws.url(), identity());
    assert!(matches!(
        plain.perform(&grow(&launch, 0, 1)),
        Err(Fault::Conflict(_))
    ));
    plain.perform(&grow(&launch, 1, 2)).unwrap();
    assert_eq!(world.aws.instances().len(), 2);
}

#[test]
fn a_sold_out_zone_is_a_launch_error_until_a_type_has_capacity() {
    let mut world = World::new();
    let launch = launch(&mut world, Settings::default());
    world.front.bind_refused_tokens();
    world.front.sell_out(&["m6i.xlarge", "m5.xlarge"]);
    world.perform(grow(&launch, 0, 3));
    let group = world.list().groups[0].clone();
    assert!(
        group.desired == 3
            && group
                .launch_error
                .unwrap()
                .starts_with("InsufficientInstanceCapacity")
    );

    world.perform(CloudStep::CancelLaunches {
        group: group.id,
        from: 3,
        to: 2,
    });
    world.front.sell_out(&["m6i.xlarge"]);
    wait_until("the launches are tried again", PATIENCE, || {
        world.backend.relaunch().is_ok() && world.list().machines.len() == 2
    });
    let types: Vec<_> = world
        .aws
        .instances()
        .into_iter()
        .map(|instance| instance.instance_type)
        .collect();
    assert_eq!(
        (types, &world.list().groups[0].launch_error),
        (vec!["m5.xlarge".to_owned(); 2], &None)
    );
}

#[test]
fn spot_machines_follow_the_on_demand_base() {
    let mut world = World::new();
    let spot = Some(Spot {
        on_demand_base: 1,
        max_price: Some("0.2".into()),
        ..Spot::default()
    });
    let launch = world.launch(
        MachineSpec {
            backend: "ec2".into(),
            ..world.spec()
        }
        .with_aws(|aws| aws.spot = spot),
        Settings::default(),
    );
    world.perform(grow(&launch, 0, 2));
    world.aws.terminate(&live(&world)[0]);
    world.restart();
    world.perform(grow(&launch, 1, 3));
    let calls = world.front.calls_of("RunInstances");
    let prices: Vec<_> = calls
        .iter()
        .map(|call| call.param("InstanceMarketOptions.SpotOptions.MaxPrice"))
        .collect();
    assert_eq!(prices, [None, Some("0.2"), None, Some("0.2")]);
}
