//! EKS may write its stale desired size along with any bound that it is told.

use super::*;

#[test]
fn bounds_reach_eks_only_while_its_stored_size_is_the_true_one() {
    let mut world = World::managed();
    let launch = world.running(world.managed_spec(), Settings::default(), 1);
    let group = world.listed().id;
    let beyond = world.nodegroup()["scalingConfig"]["maxSize"]
        .as_u64()
        .unwrap() as u32
        + 1;
    world.settle(grow_span(&launch, 1, 3));
    world.settle(CloudStep::Bound {
        group: group.clone(),
        min: 3,
        max: beyond + 3,
    });
    assert_eq!(
        (
            world.front.calls_of("UpdateNodegroupConfig").len(),
            world.listed().max
        ),
        (0, beyond + 3)
    );

    world.front.copy_sizes();
    world.restart();
    let removal = remove(&world.list().machines[0].id, &group);
    for _ in 0..2 {
        assert!(matches!(
            world.backend.perform(&removal),
            Err(Fault::Conflict(_))
        ));
    }
    world.front.settle_nodegroups();
    world.settle(removal);
    assert_eq!(
        (
            world.aws.instances().len(),
            world.aws.live_instances().len()
        ),
        (3, 2)
    );
    assert_eq!(
        (
            &world.nodegroup()["scalingConfig"]["minSize"],
            world.front.forced_removals()
        ),
        (&0.into(), vec![])
    );
}

#[test]
fn a_degraded_group_at_its_minimum_still_loses_a_machine() {
    let mut world = World::managed();
    world.running(world.managed_spec(), Settings::default(), 1);
    let group = world.listed().id;
    world.settle(CloudStep::Bound {
        group: group.clone(),
        min: 1,
        max: 1,
    });
    world.front.copy_sizes();
    world.front.degrade_nodegroups("Ec2LaunchTemplateNotFound");
    world.restart();
    let machine = world.list().machines[0].id.clone();
    world.settle(remove(&machine, &group));
    assert_eq!(world.aws.live_instances(), []);
}
