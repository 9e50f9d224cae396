//! Pools with placement, adapters, reservations, hooks, repair and a boundary, under the policy of `render iam`.

use remuda_testbed::object::text;
use remuda_testbed::{JoinerOptions, KubeletOptions};
use serde_json::{Value, json};

use crate::site::{APPLY, Site};

#[test]
fn eks() {
    live_under_policy("eks");
}

#[test]
fn asg() {
    live_under_policy("asg");
}

#[test]
fn ec2() {
    live_under_policy("ec2");
}

fn live_under_policy(backend: &str) {
    let (site, _) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    front.seed_placement_group("close", "cluster");
    front.seed_reservation("cr-0a", "c5n.18xlarge", "eu-west-1a", &[]);
    let volume = site.aws.query(
        "ec2",
        "CreateVolume",
        &[("AvailabilityZone", "eu-west-1a"), ("Size", "30")],
    );
    let snapshot = site.aws.query(
        "ec2",
        "CreateSnapshot",
        &[("VolumeId", text(&volume["volumeId"]))],
    );
    let document = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
    let [first, second] = ["first", "second"].map(|name| {
        let params = [
            ("PolicyName", name),
            ("PolicyDocument", &document.to_string()),
        ];
        site.aws.query("iam", "CreatePolicy", &params)["Policy"]["Arn"].take()
    });
    let hooks = json!([{
        "name": "bye", "transition": "terminating", "role": "arn:aws:iam::123456789012:role/hooks",
        "notificationTarget": "arn:aws:sqs:eu-west-1:123456789012:nodes",
    }]);
    let mut pool = json!({
        "name": "general", "backend": backend, "size": 1, "zones": ["eu-west-1a"], "instanceTypes": ["c5n.18xlarge"],
        "amiType": "AL2023_x86_64_STANDARD", "releaseVersion": "1.34.0-20251101", "efa": true,
        "placement": {"group": "close"}, "capacityReservation": {"id": "cr-0a"},
        "volumes": [{"device": "/dev/xvdf", "snapshot": snapshot["snapshotId"]}],
        "createRole": {"permissionsBoundary": first}, "nodeRepair": backend == "eks",
        "lifecycleHooks": if backend == "ec2" { json!([]) } else { hooks },
    });
    let apply = |pool: &Value, action: &str| {
        site.write(&[pool]);
        let [reading, policy] = ["--read-only", ""].map(|flag| {
            site.run(&format!("render iam -f fleet.json {flag}"))
                .exits(0)
                .json()
        });
        front.enforce(&reading);
        assert_eq!(
            (site.actions(""), front.denied()),
            (vec![action.to_owned()], vec![])
        );
        front.enforce(&policy);
        site.run(APPLY).exits(0);
        assert_eq!(front.denied(), [""; 0]);
        policy.to_string()
    };
    assert!(!apply(&pool, "create").contains("DeleteRolePermissionsBoundary"));
    let machines = site.machines();
    pool["createRole"]["permissionsBoundary"] = second;
    pool["lifecycleHooks"] = json!([]);
    pool["nodeRepair"] = false.into();
    apply(&pool, "update");
    pool["createRole"] = true.into();
    apply(&pool, "update");
    site.assert_settled(1);
    assert_eq!(site.machines(), machines);

    let of_groups = ["PutLifecycleHook", "DeleteLifecycleHook"]
        .into_iter()
        .filter(|_| backend != "ec2");
    let of_all = "DescribePlacementGroups DescribeCapacityReservations DescribeSnapshots PutRolePermissionsBoundary \
                  DeleteRolePermissionsBoundary";
    for action in of_all.split_whitespace().chain(of_groups) {
        assert!(
            front.calls_of(action).iter().any(|call| call.status == 200),
            "{action}"
        );
    }
}
