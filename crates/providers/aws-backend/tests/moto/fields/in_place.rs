use remuda_aws::spec::*;
use remuda_model::amount::Amount;
use remuda_testbed::Fault as Injected;

use super::*;

fn hook(name: &str, timeout_seconds: u32) -> LifecycleHook {
    LifecycleHook {
        name: name.into(),
        timeout_seconds,
        ..LifecycleHook::default()
    }
}

/// Each hook's name, timeout and metadata.
fn hooks(world: &World, group: &str) -> Vec<String> {
    let reply = world.front.query(
        "autoscaling",
        "DescribeLifecycleHooks",
        &[("AutoScalingGroupName", group)],
    );
    let word = |object: &Value| {
        [
            "LifecycleHookName",
            "HeartbeatTimeout",
            "NotificationMetadata",
        ]
        .map(|key| text(&object[key]))
        .join(" ")
    };
    let mut all = Vec::from_iter(
        items(&reply["LifecycleHooks"])
            .iter()
            .map(|hook| word(hook).trim_end().to_owned()),
    );
    all.sort();
    all
}

/// Brings a launch's only group to other settings.
#[track_caller]
fn change(world: &mut World, launch: &Launch, settings: Settings) {
    let launch = Arc::new(Launch {
        settings,
        ..launch.clone()
    });
    for _ in 0..4 {
        let group = world.list().groups[0].clone();
        if group.owned.unwrap().stamp == launch.stamp() {
            return;
        }
        world.perform(CloudStep::Configure {
            launch: launch.clone(),
            group: group.id,
        });
        world.front.settle_nodegroups();
    }
    panic!("the group never got its stamp");
}

#[test]
fn hooks_come_before_any_machine_change_in_place_and_leave_others_alone() {
    for backend in ["asg", "eks"] {
        let mut world = World::new();
        let with =
            |lifecycle_hooks| in_zone().with_aws(|aws| aws.lifecycle_hooks = lifecycle_hooks);
        let noted = LifecycleHook {
            metadata: Some(Confidential::new("note")),
            ..hook("a", 60)
        };
        let launch = world.launch(spec_on(&world, backend), with(vec![noted, hook("b", 70)]));
        let (_, group) = start(&mut world, &launch);
        let writes = world.front.writes();
        let put = writes
            .iter()
            .rposition(|call| call.action == "PutLifecycleHook")
            .unwrap();
        assert!(
            writes[..put]
                .iter()
                .all(|call| call.param("DesiredCapacity").is_none_or(|size| size == "0"))
        );
        let theirs = [
            ("LifecycleHookName", "theirs"),
            ("LifecycleTransition", "autoscaling:EC2_INSTANCE_LAUNCHING"),
        ];
        world.scaling("PutLifecycleHook", &group, &theirs);
        assert_eq!(hooks(&world, &group), ["a 60 note", "b 70", "theirs 3600"]);

        // A run that ends after it has put a hook must not leave it as another's.
        let cut_short = Arc::new(Launch {
            settings: with(vec![hook("c", 80)]),
            ..(*launch).clone()
        });
        world
            .front
            .inject("PutLifecycleHook", Injected::FailAfterEffect);
        let step = CloudStep::Configure {
            launch: cut_short,
            group: world.list().groups[0].id.clone(),
        };
        assert!(world.backend.perform(&step).is_err());
        world.front.clear_faults();
        world.restart();
        change(&mut world, &launch, launch.settings.clone());
        change(
            &mut world,
            &launch,
            with(vec![hook("a", 60), hook("b", 90)]),
        );
        assert_eq!(hooks(&world, &group), ["a 60", "b 90", "theirs 3600"]);

        let next = world.launch(
            spec_on(&world, backend).with_aws(|aws| aws.max_pods = Some(30)),
            with(vec![hook("d", 99)]),
        );
        let next = following(&next, &world.list().groups[0].id, Some(&launch));
        assert_eq!(findings(&mut world, &next, Remedy::Loses), "");
        let (_, successor) = start(&mut world, &next);
        assert_eq!(
            (hooks(&world, &successor), world.aws.instances().len()),
            (vec!["d 99".into(), "theirs 3600".into()], 2)
        );
    }
}

#[test]
fn repair_changes_in_place_and_goes_off_only_if_the_pool_had_set_it() {
    let mut world = World::new();
    let with = |node_repair| in_zone().with_aws(|aws| aws.node_repair = node_repair);
    let on = NodeRepair {
        enabled: true,
        ..NodeRepair::default()
    };
    let launch = world.launch(spec_on(&world, "eks"), with(Some(on.clone())));
    start(&mut world, &launch);
    let config = |world: &World| world.front.nodegroups()[0]["nodeRepairConfig"].clone();
    assert_eq!(
        (
            config(&world),
            world.front.calls_of("UpdateNodegroupConfig").len()
        ),
        (json!({"enabled": true}), 0)
    );

    let condition = "Ready".to_owned();
    let reason = "Down".to_owned();
    let overrides = vec![RepairOverride {
        condition,
        reason,
        after_minutes: 9,
        action: RepairAction::Reboot,
    }];
    let max_unhealthy = Some(Amount::Percent(20));
    let max_parallel = Some(Amount::Count(2));
    change(
        &mut world,
        &launch,
        with(Some(NodeRepair {
            max_unhealthy,
            max_parallel,
            overrides,
            ..on
        })),
    );
    let exception = json!({
        "nodeMonitoringCondition": "Ready", "nodeUnhealthyReason": "Down", "minRepairWaitTimeMins": 9, "repairAction": "Reboot",
    });
    let expected = json!({
        "enabled": true, "maxUnhealthyNodeThresholdPercentage": 20, "maxParallelNodesRepairedCount": 2,
        "nodeRepairConfigOverrides": [exception],
    });
    assert_eq!(config(&world), expected);
    change(&mut world, &launch, with(None));
    assert_eq!(config(&world), json!({"enabled": false}));

    let path = format!(
        "/clusters/shop/node-groups/{}/update-config",
        text(&world.front.nodegroups()[0]["nodegroupName"])
    );
    world
        .front
        .eks(
            "POST",
            &path,
            &json!({"nodeRepairConfig": {"enabled": true}}),
        )
        .unwrap();
    world.front.settle_nodegroups();
    change(
        &mut world,
        &launch,
        Settings {
            tags: labels(&[("a", "b")]),
            ..in_zone()
        },
    );
    assert_eq!(
        (config(&world), world.aws.instances().len()),
        (json!({"enabled": true}), 1)
    );
}

#[test]
fn a_role_is_never_without_its_boundary_and_keeps_one_that_remuda_did_not_set() {
    let mut world = World::new();
    let document = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
    let [first, second] = ["first", "second"].map(|name| {
        let made = world.aws.query(
            "iam",
            "CreatePolicy",
            &[
                ("PolicyName", name),
                ("PolicyDocument", &document.to_string()),
            ],
        );
        text(&made["Policy"]["Arn"]).to_owned()
    });
    let spec = world.spec().with_aws(|aws| {
        aws.node_role = Some("made".into());
        aws.create_role = true;
    });
    let plain = world.launch(spec, in_zone());
    let within = |pool: &str, arn: Option<&str>| {
        let settings = in_zone().with_aws(|aws| aws.role_boundary = arn.map(str::to_owned));
        Arc::new(Launch {
            pool: pool.into(),
            settings,
            ..(*plain).clone()
        })
    };
    let ensure_prerequisites = |world: &mut World, launches: &[Arc<Launch>]| {
        world.backend.ensure_prerequisites(launches).unwrap();
        let role = world.aws.query("iam", "GetRole", &[("RoleName", "made")]);
        text(&role["Role"]["PermissionsBoundary"]["PermissionsBoundaryArn"]).to_owned()
    };
    let typo = within("web", Some(&format!("{first}-typo")));
    assert!(
        findings(&mut world, &typo, Remedy::Blocks)
            .contains("Check createRole.permissionsBoundary")
    );
    assert_eq!(
        ensure_prerequisites(&mut world, &[within("web", Some(&first))]),
        first
    );
    assert_eq!(world.front.calls_of("PutRolePermissionsBoundary"), []);
    assert!(
        findings(&mut world, &within("web", Some(&second)), Remedy::Fixes)
            .contains("makes second its")
    );
    assert_eq!(
        ensure_prerequisites(&mut world, &[within("web", Some(&second))]),
        second
    );
    assert_eq!(
        ensure_prerequisites(
            &mut world,
            &[within("web", Some(&first)), within("api", None)]
        ),
        second
    );
    assert_eq!(ensure_prerequisites(&mut world, &[within("web", None)]), "");
    world.aws.query(
        "iam",
        "PutRolePermissionsBoundary",
        &[("RoleName", "made"), ("PermissionsBoundary", &first)],
    );
    assert_eq!(
        ensure_prerequisites(&mut world, &[within("web", None)]),
        first
    );
}
