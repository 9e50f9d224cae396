use remuda_aws::spec::*;
use remuda_model::cloud::{CloudStep, Owned};
use remuda_model::fleet::*;
use remuda_model::ids::ZoneSet;
use remuda_model::prerequisite::{Demand, Remedy};
use remuda_provider::node::Bootstrap;
use remuda_provider::{Backend, Fault};
use remuda_testbed::object::text;
use remuda_testbed::{Family, Fault as Injected, Image};
use serde_json::json;

use super::*;

#[test]
fn a_group_is_created_empty_then_guarded_then_grown_and_deleted_only_when_empty() {
    let mut world = World::managed();
    let settings = Settings {
        size: Size::Fixed(3),
        ..Settings::default()
    };
    let launch = world.launch(
        world
            .managed_spec()
            .with_aws(|aws| aws.spot = Some(Spot::default())),
        settings,
    );
    world.front.publish_newer_images();
    world
        .front
        .inject_times("CreateNodegroup", Injected::FailAfterEffect, 1);
    world.perform(grow_span(&launch, 0, 3));
    world.restart();
    world.perform(grow_span(&launch, 0, 3));
    let group = world.listed();
    assert_eq!(
        (group.busy.as_deref(), group.desired),
        (Some("being created"), 0)
    );

    world.front.settle_nodegroups();
    world.perform(grow_span(&launch, 0, 3));
    let writes: Vec<_> = world
        .front
        .writes()
        .into_iter()
        .map(|call| call.action)
        .collect();
    assert_eq!(writes.last().unwrap(), "SetDesiredCapacity");
    let shown = world.nodegroup();
    let scaling = world.group();
    assert_eq!(
        (text(&shown["amiType"]), text(&shown["capacityType"])),
        ("BOTTLEROCKET_x86_64", "SPOT")
    );
    assert_eq!(
        (&scaling.suspended_processes[..], scaling.protected.len()),
        (&["AZRebalance".to_owned()][..], 0)
    );
    assert!(
        !scaling.tags.keys().any(|key| key.contains("autoscaler")),
        "a fixed size is no autoscaler's"
    );
    let pinned = Image {
        family: Family::Bottlerocket,
        ..Image::AL2023
    }
    .id();
    assert!(
        world
            .aws
            .instances()
            .iter()
            .all(|instance| instance.image == pinned && instance.tags["remuda.dev/pool"] == "web")
    );

    world.restart();
    let group = world.listed();
    let machines = world.list().machines.clone();
    let generation = launch.generation.name.clone();
    let pins = launch.generation.pins.clone();
    let owned = Owned {
        pool: "web".into(),
        backend: "eks".into(),
        generation,
        zone: SPAN.into(),
        pins,
        stamp: launch.stamp(),
    };
    assert_eq!(
        (
            group.owned,
            group.desired,
            &shown["scalingConfig"]["desiredSize"]
        ),
        (Some(owned), 3, &json!(0))
    );
    assert_eq!(
        ZoneSet::of(machines.iter().map(|machine| &machine.zone)),
        SPAN
    );

    let delete = CloudStep::DeleteGroup {
        group: group.id.clone(),
    };
    for machine in &machines {
        assert_eq!(machine.group.as_ref(), Some(&group.id));
        assert!(matches!(
            world.backend.perform(&delete),
            Err(Fault::Conflict(_))
        ));
        world.perform(remove(&machine.id, &group.id));
    }
    world.perform(delete.clone());
    world.perform(garbage_collect());
    assert_eq!(
        (world.listed().busy.as_deref(), world.templates().len()),
        (Some("being deleted"), 2)
    );
    world.settle(delete);
    world.perform(garbage_collect());
    assert_eq!(
        (
            world.list().groups.len(),
            world.templates().len(),
            world.aws.instances().len()
        ),
        (0, 0, 3)
    );
    assert_eq!(world.front.forced_removals(), [""; 0]);
}

#[test]
fn every_ami_type_launches_its_pinned_release() {
    let mut world = World::managed();
    world.front.upgrade_cluster("shop", "1.32");
    world.restart();
    for ami in remuda_aws::catalog::AMI_TYPES {
        let spec = MachineSpec {
            kubernetes_version: Some("1.32".into()),
            ..world.managed_spec()
        }
        .with_aws(|aws| {
            aws.ami_type = Some(ami.name.into());
            aws.os = ami.os;
            aws.instance_types = vec![
                if ami.name.contains("ARM") {
                    "m6g.large"
                } else {
                    "m5.large"
                }
                .into(),
            ];
            aws.max_pods = Some(20).filter(|_| ami.os != Os::Windows);
        });
        let launch = world.launch(spec, Settings::default());
        world.perform(grow_span(&launch, 0, 0));
        let call = world.front.calls_of("CreateNodegroup").pop().unwrap();
        assert_eq!(
            (call.param("amiType"), call.param("version")),
            (Some(ami.name), Some("1.32"))
        );
        assert_eq!(
            call.param("releaseVersion"),
            Some(launch.generation.pins.release.as_deref().unwrap())
        );
    }
}

#[test]
fn a_custom_image_and_a_pool_behind_the_cluster_go_through_the_template() {
    let mut world = World::managed();
    let custom = MachineSpec {
        backend: "eks".into(),
        ..world.spec()
    };
    let behind = MachineSpec {
        kubernetes_version: Some("1.33".into()),
        ..world.managed_spec()
    };
    assert!(
        world.backend.look_up(&behind, &[]).unwrap().notes[0]
            .contains("only at the cluster's version, 1.34")
    );
    for spec in [custom, behind] {
        let launch = world.running(spec, Settings::default(), 1);
        let instance = world.aws.instances().pop().unwrap();
        assert_eq!(
            (text(&world.nodegroup()["amiType"]), &instance.image),
            ("CUSTOM", &launch.generation.pins.image)
        );
        assert!(
            world
                .aws
                .user_data(&instance.id)
                .contains(".eks.amazonaws.com"),
            "it has the API server's address"
        );
    }
}

#[test]
fn a_users_template_is_pinned_and_checked_before_any_write() {
    let mut world = World::managed();
    let image = world.seeded.image.clone();
    let naming = |world: &World, name: &str| {
        world.managed_spec().with_aws(|aws| {
            aws.launch_template = Some(LaunchTemplate {
                name: name.into(),
                version: None,
            })
        })
    };
    for (field, value, words) in [
        ("IamInstanceProfile.Name", "p", "names an instance profile"),
        ("NetworkInterface.1.SubnetId", "subnet-1", "names a subnet"),
        ("InstanceMarketOptions.MarketType", "spot", "asks for spot"),
        (
            "InstanceType",
            "m5.large",
            "remove the pool's instanceTypes",
        ),
        ("ImageId", &image, "remove the pool's amiType"),
    ] {
        world.own_template(field, &[(field, value)]);
        assert!(
            fatal(world.backend.look_up(&naming(&world, field), &[])).contains(words),
            "{words}"
        );
    }
    assert!(
        fatal(world.backend.look_up(&naming(&world, "none"), &[]))
            .contains("no launch template none")
    );

    world.own_template("theirs", &[("MetadataOptions.HttpTokens", "required")]);
    let behind = MachineSpec {
        kubernetes_version: Some("1.33".into()),
        ..naming(&world, "theirs")
    };
    let launch = world.launch(behind, Settings::default());
    let demand = |new_groups| Demand {
        launch: launch.clone(),
        new_groups,
        launches: 0,
        peak_extra: 0,
        lasting_extra: 0,
    };
    let mut blocks = |new_groups| {
        let found = world.backend.preflight(&[demand(new_groups)]).unwrap();
        found.iter().any(|prerequisite| {
            prerequisite.remedy == Remedy::Blocks && prerequisite.message.contains("names no image")
        })
    };
    assert_eq!([blocks(0), blocks(1)], [false, true]);
    assert_eq!(world.front.writes(), []);

    let launch = world.running(naming(&world, "theirs"), Settings::default(), 1);
    assert_eq!(
        (
            launch.generation.pins.template_version,
            text(&world.nodegroup()["launchTemplate"]["name"])
        ),
        (Some(1), "theirs")
    );
    assert_eq!(
        world.aws.instances()[0].tags["remuda.dev/cluster-uid"],
        "uid-1"
    );
    assert_eq!(world.front.calls_of("CreateLaunchTemplate"), []);
}

#[test]
fn a_group_that_failed_says_why_and_the_next_run_makes_it_anew() {
    let mut world = World::managed();
    let launch = world.launch(world.managed_spec(), Settings::default());
    world
        .front
        .fail_next("CreateNodegroup", "IamNodeRoleNotFound");
    world.settle(grow_span(&launch, 0, 1));
    let group = world.listed();
    assert!(group.busy.is_none() && group.launch_error.unwrap().contains("nodeRole that exists"));
    assert!(
        fatal(world.backend.perform(&grow_span(&launch, 0, 1))).contains("IamNodeRoleNotFound")
    );

    world.restart();
    for _ in [
        "delete",
        "create, past EKS's replay of its first answer",
        "grow",
    ] {
        world.settle(grow_span(&launch, 0, 1));
    }
    assert_eq!(
        (world.listed().health.len(), world.aws.instances().len()),
        (0, 1)
    );
    world
        .front
        .degrade_nodegroups("Ec2LaunchTemplateVersionMismatch");
    assert!(world.listed().health[0].contains("edited by hand"));

    let id = world.listed().id;
    let machine = world.aws.instances().remove(0).id;
    world.perform(remove(&machine, &id));
    world
        .front
        .fail_next("DeleteNodegroup", "Ec2SecurityGroupDeletionFailure");
    world.settle(CloudStep::DeleteGroup { group: id.clone() });
    assert!(
        fatal(world.backend.perform(&CloudStep::DeleteGroup { group: id }))
            .contains("still uses it")
    );
}

#[test]
fn a_rollback_reuses_the_user_data_of_a_template_that_was_spared() {
    let mut world = World::managed();
    let bootstrap = Bootstrap {
        before: Some(Confidential::new("echo hunter2")),
        ..Bootstrap::default()
    };
    let al2023 = world.managed_spec().with_aws(|aws| {
        aws.ami_type = Some("AL2023_x86_64_STANDARD".into());
        aws.os = Os::Al2023;
    });
    for spec in [world.spec(), al2023] {
        let launch = world.launch(
            spec.with_aws(|aws| aws.bootstrap = bootstrap.clone()),
            Settings::default(),
        );
        let recorded: MachineSpec = serde_json::from_value(json!(launch.generation.spec)).unwrap();
        assert!(fatal(world.backend.look_up(&recorded, &[])).contains("put that text back"));
        world.settle(grow_span(&launch, 0, 0));
        let group = world
            .list()
            .groups
            .iter()
            .find(|group| group.desired == 0)
            .unwrap()
            .id
            .clone();
        world.settle(CloudStep::DeleteGroup { group });
        world.perform(CloudStep::GarbageCollect {
            pool: "web".into(),
            spare: vec![launch.generation.name.clone()],
        });

        let settings = Settings {
            tags: labels(&[("new", "tag")]),
            ..Settings::default()
        };
        let earlier = world.launch(recorded, settings);
        world.settle(grow_span(&earlier, 0, 0));
        world.settle(grow_span(&earlier, 0, 1));
        assert!(
            world
                .aws
                .user_data(&world.aws.instances().pop().unwrap().id)
                .contains("echo hunter2")
        );
    }
}

#[test]
fn a_backend_that_is_not_named_is_called_only_once_its_machines_are_met() {
    let mut world = World::managed();
    let only_asg = |world: &World| connect(world.front.url(), identity()).using(["asg"]);
    world.front.inject("ListNodegroups", Injected::Deny);
    world.backend = only_asg(&world);
    let launch = world.plain_launch();
    world.perform(grow(&launch, 0, 1));
    world.perform(garbage_collect());
    assert_eq!(world.list().groups.len(), 1);

    world.front.clear_faults();
    world.running(world.managed_spec(), Settings::default(), 1);
    let listed = only_asg(&world).list(&[]).unwrap();
    let backends: Vec<_> = listed
        .groups
        .iter()
        .map(|group| &*group.owned.as_ref().unwrap().backend)
        .collect();
    assert_eq!((backends, listed.machines.len()), (vec!["asg", "eks"], 2));
}
