//! A rollout that is killed again and again, on servers that offer remuda as little as they can.

use std::thread::sleep;
use std::time::Duration;

use remuda_testbed::object::{items, text};
use remuda_testbed::{Aws, JoinerOptions, build};
use serde_json::{Value, json};

use crate::site::{APPLY, FLEET, Site, deploy, launch, unhurried_pods};

/// An event, and how many milliseconds after it the kill comes.
const MOMENTS: [(&str, u64); 9] = [
    ("pool-started", 150),
    ("launching", 0),
    ("cordoned", 0),
    ("evicted", 0),
    ("launching", 60),
    ("drained", 0),
    ("terminating", 0),
    ("evicted", 200),
    ("node-deleted", 30),
];

/// Makes a cluster on the default VPC's subnets and a role with no profile. Returns a pool with one of moto's images.
fn seed_the_least(aws: &Aws) -> Value {
    let subnets = aws.query("ec2", "DescribeSubnets", &[]);
    let subnets: Vec<_> = items(&subnets["subnetSet"])
        .iter()
        .map(|subnet| text(&subnet["subnetId"]))
        .collect();
    let role = "arn:aws:iam::123456789012:role/eks";
    let cluster =
        json!({"name": FLEET, "roleArn": role, "resourcesVpcConfig": {"subnetIds": subnets}});
    aws.eks("POST", "/clusters", &cluster).unwrap();
    aws.query(
        "iam",
        "CreateRole",
        &[("RoleName", "nodes"), ("AssumeRolePolicyDocument", "{}")],
    );
    let images = aws.query("ec2", "DescribeImages", &[]);
    json!({
        "name": "general", "backend": "asg", "size": 6, "instanceTypes": ["m5.xlarge"],
        "image": images["imagesSet"][0]["imageId"], "nodeRole": "nodes", "rollout": {"maxSurge": 2},
    })
}

#[test]
fn a_killed_rollout_resumes_and_launches_each_machine_once() {
    let site = Site::on(
        Aws::start_plain(),
        unhurried_pods().minimal(),
        JoinerOptions::default().minimal(),
    );
    let mut pool = seed_the_least(&site.aws);
    site.write(&[&pool]);
    site.run(APPLY).exits(0);
    site.assert_settled(6);

    let api = site.api();
    api.create(&build::daemon_set("agent").tolerate("").build());
    api.wait_for_ready_pods("app=agent", 6);
    deploy(api, "web", 8);
    launch(
        api,
        &build::deployment("api", 6)
            .node_selector("remuda.dev/pool", "general")
            .build(),
        6,
    );
    launch(api, &build::stateful_set("db", 3).build(), 3);

    pool["disk"] = json!({"sizeGiB": 80});
    site.write(&[&pool]);
    assert_eq!(site.actions(""), ["replace"]);
    let old = site.machines();
    let observer = site.observe();
    let mut kills = 0;
    for (event, millis) in MOMENTS {
        let mut run = site.spawn(APPLY);
        // An earlier kill may have come late, when this moment had passed.
        if run.reach_any(&[event, "terminating"]).is_none() {
            run.finish().exits(0);
            break;
        }
        sleep(Duration::from_millis(millis));
        kills += usize::from(run.kill().code.is_none());
        site.shorten_lease();
    }
    // On a busy machine a kill can come so late that the rollout outruns the last moments.
    assert!(kills >= 5, "only {kills} kills");
    site.run(APPLY).exits(0);

    let report = observer.finish();
    report.assert_safe();
    assert_eq!(report.launched.len(), 6);
    assert!(
        report.peak_live_instances <= 8,
        "{} machines at once",
        report.peak_live_instances
    );
    assert_eq!(report.lowest_ready_nodes, 6);
    let moves: Vec<_> = report
        .moves
        .iter()
        .map(|(name, moves)| (name.as_str(), moves.total))
        .collect();
    assert_eq!(
        moves,
        [("default/api", 6), ("default/db", 3), ("default/web", 8)]
    );
    site.assert_settled(6);
    assert!(site.machines().is_disjoint(&old));
    assert_eq!((site.spread(), site.aws.groups().len()), (vec![2, 2, 2], 3));
    let templates = site.aws.query("ec2", "DescribeLaunchTemplates", &[]);
    assert_eq!(items(&templates["launchTemplates"]).len(), 1);
}
