use std::collections::BTreeSet;

use remuda_model::cloud::CloudStep;
use remuda_model::fleet::Settings;
use remuda_model::targets::{TargetHealth, TargetStatus, TargetStep};
use remuda_testbed::Fault as Injected;

use crate::world::*;

fn statuses(world: &mut World) -> Vec<TargetStatus> {
    world
        .list()
        .machines
        .iter()
        .flat_map(|machine| machine.targets.clone())
        .collect()
}

#[test]
fn a_target_leaves_and_returns_and_its_group_does_not_replace_it_meanwhile() {
    let mut world = World::new();
    let arn = world.target_group("web");
    let theirs = world.target_group("theirs");
    let launch = world.launch(
        world.spec(),
        Settings {
            target_groups: vec![arn.clone()],
            ..Settings::default()
        },
    );
    world.perform(grow(&launch, 0, 2));
    let group = world.group().name;
    world.scaling(
        "AttachLoadBalancerTargetGroups",
        &group,
        &[("TargetGroupARNs.member.1", &theirs)],
    );
    assert!(
        statuses(&mut world)
            .iter()
            .all(|status| status.checked_by.is_none() && status.target.target_group == arn)
    );
    world.scaling(
        "UpdateAutoScalingGroup",
        &group,
        &[("HealthCheckType", "ELB")],
    );
    let [first, second] = &statuses(&mut world)[..] else {
        panic!("there are two")
    };
    assert_eq!(
        (&first.health, first.checked_by.as_deref()),
        (&TargetHealth::Healthy, Some(group.as_str()))
    );

    let targets = vec![first.target.clone()];
    world.perform(CloudStep::Targets(TargetStep::Deregister {
        targets: targets.clone(),
        suspend: [group.as_str().into()].into(),
    }));
    world
        .front
        .inject_times("DescribeTargetHealth", Injected::Stale, 1);
    let after = statuses(&mut world);
    assert_eq!(
        (&after[0].health, &after[1]),
        (&TargetHealth::Absent, second)
    );
    assert_eq!(
        world.front.targets_of(&arn),
        BTreeSet::from([second.target.machine.to_string()])
    );

    world.perform(CloudStep::Targets(TargetStep::Register { targets }));
    world.perform(CloudStep::Targets(TargetStep::ResumeHealthChecks {
        group: group.into(),
    }));
    assert_eq!(
        (
            world.front.targets_of(&arn).len(),
            world.front.replaced_targets().len()
        ),
        (2, 0)
    );
    assert_eq!(world.group().suspended_processes, ["AZRebalance"]);

    world.front.check_targets_with(|_| false);
    world.restart();
    assert_eq!(
        statuses(&mut world)[0].health,
        TargetHealth::Unhealthy("Health checks failed".into())
    );
}
