//! Groups behind a load balancer are adopted, replaced and taken over, under the policy of `render iam`.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use remuda_testbed::object::{items, text};
use remuda_testbed::{ForeignGroup, JoinerOptions, Kind, KubeletOptions};
use serde_json::json;

use crate::site::{APPLY, Site, deploy, pool};

#[test]
fn no_pod_leaves_a_registered_target_and_no_old_target_goes_before_a_new_one_is_healthy() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    let api = site.api();
    let arn = site.aws.seed_target_group(&seeded.network.vpc, "web");
    let group = ForeignGroup {
        name: "legacy",
        size: 2,
        subnets: &seeded.network.private_subnets[..1],
        labels: "",
    };
    site.aws.seed_group_with(&seeded, &group, b"", &[]);
    let on_group = |action, params: &[(&str, &str)]| {
        site.aws.query(
            "autoscaling",
            action,
            &[params, &[("AutoScalingGroupName", "legacy")]].concat(),
        )
    };
    on_group(
        "AttachLoadBalancerTargetGroups",
        &[("TargetGroupARNs.member.1", &arn)],
    );
    on_group(
        "UpdateAutoScalingGroup",
        &[("HealthCheckType", "ELB"), ("MaxSize", "2")],
    );
    api.wait_for_ready_nodes("kubernetes.io/os=linux", 2);
    deploy(api, "web", 2);

    let mut pool = site
        .run("import --region eu-west-1 --cluster shop -o json")
        .exits(0)
        .json()["spec"]["pools"][0]
        .take();
    site.write(&[&pool]);
    front.enforce(&site.run("render iam -f fleet.json").exits(0).json());
    site.run(APPLY).exits(0);
    let old = site.machines();

    let healthy = old.clone();
    front.check_targets_with(move |id| healthy.contains(id));
    pool["disk"] = json!({"sizeGiB": 40});
    pool["rollout"] = json!({"joinTimeout": "30s", "loadBalancerWait": "2s"});
    site.write(&[&pool]);
    let failed = site.run(&format!("{APPLY} --allow-blocked")).exits(3);
    assert!(
        text(&failed.events("canary-failed")[0]["cause"])
            .contains("is not a healthy target of web")
    );
    assert_eq!(
        (
            failed.events("evicted").len(),
            front.calls_of("DeregisterTargets").len()
        ),
        (0, 0)
    );

    front.check_targets_with(|_| true);
    pool["disk"] = json!({"sizeGiB": 50});
    pool["rollout"] = json!({"loadBalancerWait": "1h"});
    site.write(&[&pool]);
    let mut run = site.spawn(APPLY);
    let is_whole = || site.machines().is_subset(&front.targets_of(&arn));
    remuda_testbed::wait_until(
        "a machine is deregistered",
        remuda_testbed::PATIENCE,
        || !is_whole(),
    );
    run.interrupt();
    run.reach("interrupted");
    let stopped = run.finish();
    assert!(is_whole() && stopped.events("evicted").is_empty());
    let suspended = || {
        BTreeSet::from_iter(
            site.aws
                .groups()
                .into_iter()
                .flat_map(|group| group.suspended_processes),
        )
    };
    assert_eq!(suspended(), ["AZRebalance".to_owned()].into());

    // Each old machine must still have its pod when it is deregistered.
    let pods_then = Arc::new(Mutex::new(Vec::new()));
    let seen = pods_then.clone();
    let watcher = api.clone();
    front.before_answers(move |call| {
        let Some(id) = call
            .param("Targets.member.1.Id")
            .filter(|_| call.action == "DeregisterTargets")
        else {
            return;
        };
        let nodes = watcher.list(Kind::NODE);
        let node = nodes
            .iter()
            .find(|node| text(&node["spec"]["providerID"]).ends_with(id))
            .unwrap();
        let pods = watcher
            .list(Kind::POD)
            .into_iter()
            .filter(|pod| pod["spec"]["nodeName"] == node["metadata"]["name"]);
        seen.lock().unwrap().push((id.to_owned(), pods.count()));
    });
    pool["rollout"] = json!({"loadBalancerWait": "2s"});
    site.write(&[&pool]);
    let observer = site.observe();
    site.run_through_kills(APPLY, &["left-load-balancers"]);
    observer.finish().assert_safe();
    site.assert_settled(2);
    let pods_then = pods_then.lock().unwrap();
    let first_time = |id: &String| pods_then.iter().find(|(other, _)| other == id).unwrap().1;
    assert_eq!(
        old.iter().map(first_time).sum::<usize>(),
        2,
        "{pods_then:?}"
    );
    assert_eq!(
        (
            front.targets_of(&arn),
            front.replaced_targets(),
            front.denied()
        ),
        (site.machines(), vec![], vec![])
    );
    let groups = site
        .aws
        .query("autoscaling", "DescribeAutoScalingGroups", &[]);
    let [heir] = items(&groups["AutoScalingGroups"]) else {
        panic!("{groups}")
    };
    assert_eq!(
        (text(&heir["HealthCheckType"]), suspended()),
        ("ELB", ["AZRebalance".to_owned()].into())
    );
}

#[test]
fn a_managed_pools_machines_are_deregistered() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    let arn = site.aws.seed_target_group(&seeded.network.vpc, "web");
    let mut pool = pool(&seeded, "eks", 1);
    pool["targetGroups"] = json!([arn]);
    pool["rollout"] = json!({"loadBalancerWait": "1s"});
    site.write(&[&pool]);
    front.enforce(&site.run("render iam -f fleet.json").exits(0).json());
    site.run(APPLY).exits(0);
    pool["disk"] = json!({"sizeGiB": 40});
    site.write(&[&pool]);
    site.run(APPLY).exits(0);
    let deregistered = front.calls_of("DeregisterTargets").len();
    assert_eq!(
        (deregistered, front.targets_of(&arn), front.denied()),
        (1, site.machines(), vec![])
    );
}

#[test]
fn a_group_that_is_taken_over_is_deregistered_though_no_file_names_its_target_group() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    let arn = site.aws.seed_target_group(&seeded.network.vpc, "web");
    let subnets = &seeded.network.private_subnets[..1];
    site.aws.seed_group(
        &seeded,
        &ForeignGroup {
            name: "legacy",
            size: 1,
            subnets,
            labels: "group=legacy",
        },
    );
    for (action, param) in [
        (
            "AttachLoadBalancerTargetGroups",
            ("TargetGroupARNs.member.1", arn.as_str()),
        ),
        ("UpdateAutoScalingGroup", ("HealthCheckType", "ELB")),
    ] {
        site.aws.query(
            "autoscaling",
            action,
            &[param, ("AutoScalingGroupName", "legacy")],
        );
    }
    site.api().wait_for_ready_nodes("group=legacy", 1);
    let mut pool = pool(&seeded, "asg", 1);
    pool["replaces"] = json!({"group": "legacy"});
    pool["rollout"] = json!({"loadBalancerWait": "1s"});
    site.write(&[&pool]);
    front.enforce(&site.run("render iam -f fleet.json").exits(0).json());
    site.run(&format!("{APPLY} --accept settings-lost"))
        .exits(0);
    let deregistered = front.calls_of("DeregisterTargets").len();
    assert_eq!(
        (deregistered, front.replaced_targets(), front.denied()),
        (1, vec![], vec![])
    );
}
