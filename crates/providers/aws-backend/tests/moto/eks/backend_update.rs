use remuda_aws::spec::Disk;
use remuda_aws::spec::OnAws;
use remuda_provider::Backend;
use remuda_testbed::Fault as Injected;

use super::*;

fn delegate(world: &mut World, launch: &Arc<Launch>) -> CloudStep {
    CloudStep::Delegate {
        launch: launch.clone(),
        group: world.listed().id,
        max_unavailable: 2,
        surges: true,
    }
}

#[test]
fn an_update_fails_with_a_fix_then_succeeds_and_the_first_generation_can_return() {
    let mut world = World::managed();
    let first = world.running(world.managed_spec(), Settings::default(), 2);
    world.front.upgrade_cluster("shop", "1.35");
    world.front.publish_newer_images();
    world.restart();
    let disk = Disk {
        size_gib: Some(99),
        ..Disk::default()
    };
    let spec = MachineSpec {
        kubernetes_version: Some("1.35".into()),
        ..world.managed_spec()
    }
    .with_aws(|aws| aws.disk = disk);
    let next = world.launch(spec, Settings::default());
    let step = delegate(&mut world, &next);
    world.settle(step.clone());
    assert_eq!(
        (
            world.nodegroup()["updateConfig"]["maxUnavailable"].as_u64(),
            world.listed().backend_update
        ),
        (Some(2), None)
    );

    world
        .front
        .fail_next("UpdateNodegroupVersion", "PodEvictionFailure");
    world.perform(step.clone());
    let group = world.listed();
    assert_eq!(
        (
            group.busy.is_some(),
            group.backend_update.unwrap().generation
        ),
        (true, next.generation.name.clone())
    );
    world.front.settle_nodegroups();
    world.restart();
    let group = world.listed();
    assert!(
        group
            .backend_update
            .unwrap()
            .failure
            .unwrap()
            .contains("`remuda check` names the PDB")
    );
    assert_eq!(group.owned.unwrap().generation, first.generation.name);

    world.settle(step);
    world.restart();
    world.front.clear_calls();
    let group = world.listed();
    let owned = group.owned.unwrap();
    assert_eq!(
        (&owned.generation, &owned.pins, &*owned.stamp),
        (&next.generation.name, &next.generation.pins, "")
    );
    assert_eq!(
        (group.backend_update, world.front.writes().len()),
        (None, 0)
    );
    let images: Vec<_> = world
        .aws
        .live_instances()
        .into_iter()
        .map(|instance| instance.image)
        .collect();
    assert_eq!(images, vec![next.generation.pins.image.clone(); 2]);
    world.configure_fully(&next);
    let shown = world.nodegroup();
    assert_eq!(
        shown["labels"]["remuda.dev/generation"],
        next.generation.name.as_str()
    );
    assert_eq!(
        (
            shown["launchTemplate"]["version"].as_str(),
            shown["tags"].get("remuda.dev/handover")
        ),
        (Some("2"), None)
    );

    let back = delegate(&mut world, &first);
    assert!(fatal(world.backend.perform(&back)).contains("rollout.strategy: replace"));
    world.settle(grow_span(&first, 0, 0));
    assert_eq!(
        (
            world.front.nodegroups().len(),
            world.nodegroup()["amiType"].as_str()
        ),
        (2, Some("CUSTOM"))
    );
    assert_eq!(world.front.forced_removals(), [""; 0]);
}

#[test]
fn an_update_whose_answer_was_lost_is_followed_and_keeps_the_groups_version() {
    let mut world = World::managed();
    world.running(world.managed_spec(), Settings::default(), 1);
    world.front.upgrade_cluster("shop", "1.35");
    world.restart();
    let next = world.launch(
        world.managed_spec().with_aws(|aws| aws.max_pods = Some(30)),
        Settings::default(),
    );
    let step = delegate(&mut world, &next);
    world.settle(step.clone());
    world
        .front
        .inject("UpdateNodegroupVersion", Injected::FailAfterEffect);
    assert!(world.backend.perform(&step).is_err());
    world.restart();
    assert_eq!(
        world
            .listed()
            .backend_update
            .map(|backend_update| backend_update.failure),
        Some(None)
    );

    world.front.settle_nodegroups();
    assert_eq!(
        world.listed().owned.unwrap().generation,
        next.generation.name
    );
    assert_eq!(
        (
            world.nodegroup()["version"].as_str(),
            world.aws.instances().len()
        ),
        (Some("1.34"), 2)
    );
}
