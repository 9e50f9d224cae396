//! Lifecycle hooks, node repair and the permissions boundary.

use remuda_aws::spec::*;
use remuda_conformance::Hashed;
use remuda_model::amount::Amount;
use remuda_model::fleet::*;

use crate::importing::survives_import;
use crate::rules::refuses;
use crate::siting::eksctl;
use crate::{file, pool, valid};

const ALL: &str = "lifecycleHooks: [{name: z, transition: launching}, {name: a, transition: terminating, timeout: 5m, \
    defaultResult: continue, notificationTarget: 'arn:aws:sqs:eu-west-1:111122223333:a', \
    role: 'arn:aws:iam::111122223333:role/a', metadata: hunter2}], createRole: {permissionsBoundary: PowerUserAccess}, \
    nodeRepair: {maxUnhealthy: 20%, maxParallel: 2, overrides: [{condition: Ready, reason: Down, after: 1h, action: Reboot}]}";

fn repair() -> NodeRepair {
    let condition = "Ready".into();
    let reason = "Down".into();
    NodeRepair {
        enabled: true,
        max_unhealthy: Some(Amount::Percent(20)),
        max_parallel: Some(Amount::Count(2)),
        overrides: vec![RepairOverride {
            condition,
            reason,
            after_minutes: 60,
            action: RepairAction::Reboot,
        }],
    }
}

#[test]
fn they_change_in_place() {
    let (
        plain,
        Pool {
            machine, settings, ..
        },
    ) = (pool("", "createRole: true"), pool("", ALL));
    assert_eq!(machine.hash(), plain.machine.hash());
    assert_ne!(
        settings.stamp(&plain.traits),
        plain.settings.stamp(&plain.traits)
    );
    assert_eq!(
        (
            settings.aws().role_boundary.as_deref(),
            &settings.aws().node_repair
        ),
        (Some("PowerUserAccess"), &Some(repair()))
    );
    let hooks = settings
        .aws()
        .lifecycle_hooks
        .iter()
        .map(|hook| (&*hook.name, hook.timeout_seconds, hook.default_result));
    assert_eq!(
        Vec::from_iter(hooks),
        [
            ("a", 300, HookResult::Continue),
            ("z", 3600, HookResult::Abandon)
        ]
    );

    let stored = serde_json::to_string(&settings).unwrap();
    assert!(!stored.contains("hunter2"));
    assert_eq!(serde_json::from_str::<Settings>(&stored).unwrap(), settings);
    [ALL, "nodeRepair: true", "nodeRepair: false"]
        .iter()
        .for_each(|fields| _ = survives_import(&file("", &[fields])));
}

#[test]
fn a_backend_that_cannot_have_them_says_so() {
    let hook = |more: &str| format!("lifecycleHooks: [{{name: a, transition: launching, {more}}}]");
    refuses(&[
        (
            "backend: asg, nodeRepair: true",
            "nodeRepair",
            "`upkeep.repair`",
        ),
        (
            &format!("backend: ec2, {}", hook("")),
            "lifecycleHooks",
            "`backend: asg` or `eks`",
        ),
        (
            &hook("timeout: 10s"),
            "lifecycleHooks[0].timeout",
            "from `30s` to `2h`",
        ),
        (
            &hook("role: 'arn:aws:iam::111122223333:role/a'"),
            "lifecycleHooks[0].role",
            "need each other",
        ),
        (
            &hook("}, {name: a, transition: terminating"),
            "lifecycleHooks[1].name",
            "duplicate",
        ),
        (
            "lifecycleHooks: [{name: Launch-LC-Hook, transition: launching}]",
            "lifecycleHooks[0].name",
            "EKS's own",
        ),
        (
            "nodeRepair: {maxParallel: 0}",
            "nodeRepair.maxParallel",
            "a count from 1",
        ),
    ]);
    let shown = crate::read(&file("", &[&hook("metadata: hunter2é")])).render(false);
    assert!(
        shown.contains("printable ASCII") && !shown.contains("hunter2"),
        "{shown}"
    );
    pool("nodeRepair: true", "backend: asg, nodeRepair: false");
}

#[test]
fn an_eksctl_group_keeps_its_repair_and_its_boundary() {
    let text = eksctl(
        "iam: {instanceRolePermissionsBoundary: 'arn:aws:iam::111122223333:policy/a'}, nodeRepairConfig: {enabled: true, \
         maxUnhealthyNodeThresholdPercentage: 20, maxParallelNodesRepairedCount: 2, nodeRepairConfigOverrides: \
         [{nodeMonitoringCondition: Ready, nodeUnhealthyReason: Down, minRepairWaitTimeMins: 60, repairAction: Reboot}]}",
    );
    let settings = valid(&text).pools.remove(0).settings;
    assert_eq!(settings.aws().node_repair, Some(repair()));
    assert_eq!(
        settings.aws().role_boundary.as_deref(),
        Some("arn:aws:iam::111122223333:policy/a")
    );
    let plain = valid(&eksctl("nodeRepairConfig: {enabled: true}"))
        .pools
        .remove(0)
        .settings
        .aws()
        .node_repair
        .clone();
    assert_eq!(
        plain,
        Some(NodeRepair {
            enabled: true,
            ..NodeRepair::default()
        })
    );
}
