//! Auto Scaling groups that OpenTofu or a person owns.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use remuda_testbed::object::{self, items, text};
use remuda_testbed::{ForeignGroup, JoinerOptions, Kind, Seeded, Tofu, build};
use serde_json::{Value, json};

use super::{assert_no_trace, from_guide, roll_through_kills};
use crate::site::{FLEET, Site, deploy, launch, unhurried_pods};

const SECRET: &str = "hunter2-in-user-data";
const ROLL: &str = "roll --yes -o json";

fn module(seeded: &Seeded, instance_type: &str) -> Value {
    let script = format!("#!/bin/sh\nexport JOIN={SECRET}\nkubelet --node-labels=tier=web\n");
    let template = json!({
        // moto launches the default version, whichever a group names.
        "update_default_version": true,
        "name": "web", "image_id": seeded.image, "instance_type": instance_type, "user_data": BASE64_STANDARD.encode(script),
    });
    let group = json!({
        "name": "web", "min_size": 3, "desired_capacity": 3, "max_size": 3, "wait_for_capacity_timeout": "0",
        "vpc_zone_identifier": [seeded.network.private_subnets[0].id],
        "launch_template": {"id": "${aws_launch_template.web.id}", "version": "${aws_launch_template.web.latest_version}"},
    });
    json!({"aws_launch_template": {"web": template}, "aws_autoscaling_group": {"web": group}})
}

fn described(site: &Site) -> Value {
    let mut group = site
        .aws
        .query("autoscaling", "DescribeAutoScalingGroups", &[])["AutoScalingGroups"][0]
        .take();
    let protected = items(&group["Instances"])
        .iter()
        .filter(|member| member["ProtectedFromScaleIn"] == "true");
    group["Instances"] = protected.count().into();
    group
}

/// Checks OpenTofu's plan, and asserts that neither form of the answer shows what is in user data.
fn check(site: &Site, tofu: &Tofu, code: i32) -> Value {
    let plan = tofu.plan();

    fs::write(site.plane.dir().join("plan.json"), plan).unwrap();
    let [shown, json] =
        ["", "-o json"].map(|flag| site.run(&format!("check -f plan.json {flag}")).exits(code));
    let all = [&shown.stdout, &shown.stderr, &json.stdout]
        .map(String::as_str)
        .concat();
    assert!(
        !all.contains(SECRET) && !all.contains(&BASE64_STANDARD.encode("#!/bin/sh")),
        "{all}"
    );
    json.json()
}

#[test]
fn opentofus_group_is_rolled_through_kills_under_the_least_policy_and_has_not_drifted() {
    let (site, seeded) = Site::start(
        unhurried_pods(),
        JoinerOptions::default().label("tier", "web"),
    );
    let (api, front) = (site.api(), site.front.as_ref().unwrap());
    let tofu = Tofu::new(front);
    tofu.write(&module(&seeded, "m6i.xlarge"));
    tofu.apply();
    api.wait_for_ready_nodes("tier=web", 3);
    deploy(api, "web", 6);
    launch(api, &build::stateful_set("db", 3).build(), 3);
    assert!(
        site.run("roll --yes")
            .exits(0)
            .stdout
            .contains("No changes")
    );

    let mut next = module(&seeded, "m7i.xlarge");
    next["aws_autoscaling_group"]["web"]["instance_refresh"] = json!({"strategy": "Rolling"});
    tofu.write(&next);
    let found = check(&site, &tofu, 3);
    assert!(
        text(&found["changes"][0]).contains("instance refresh then rolls its 3 nodes"),
        "{found}"
    );
    let mut next = module(&seeded, "m7i.xlarge");
    // moto cannot launch from a later version that has user data.
    next["aws_launch_template"]["web"]["user_data"].take();
    tofu.write(&next);
    let found = check(&site, &tofu, 0);
    assert!(
        text(&found["changes"][0]).contains("starts no instance refresh"),
        "{found}"
    );
    tofu.apply();

    let (old, settings, observer) = (site.machines(), described(&site), site.observe());
    front.enforce(
        &site
            .run("render iam --for roll --group web")
            .exits(0)
            .json(),
    );
    let command = || {
        let mut command = site.command("");
        command.args(from_guide("roll-auto-scaling-group"));
        command
    };
    let stages = [
        "launching",
        "cordoned",
        "evicted",
        "drained",
        "terminating",
        "launching",
        "evicted",
        "node-deleted",
    ];
    roll_through_kills(&site.plane, command, &stages);
    let report = observer.finish();
    report.assert_safe();
    assert_eq!(
        (
            report.launched.len(),
            report.peak_live_instances,
            report.lowest_ready_nodes
        ),
        (3, 4, 3)
    );
    assert!(site.machines().is_disjoint(&old));
    assert_eq!(
        (described(&site), front.denied(), front.forced_removals()),
        (settings, vec![], vec![])
    );
    assert_no_trace(api);
    front.clear_calls();
    site.run(ROLL).exits(0);
    assert_eq!(front.writes(), []);
    front.enforce(&json!({"Statement": [{"Effect": "Allow", "Action": ["*"], "Resource": ["*"]}]}));
    tofu.assert_no_change();
}

#[test]
fn a_plan_that_updates_or_replaces_a_managed_group_is_rehearsed() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let (api, tofu) = (site.api(), Tofu::new(site.front.as_ref().unwrap()));
    let write = |change: Value| {
        let mut group = json!({
            "cluster_name": FLEET, "node_group_name": "web", "instance_types": ["m6i.xlarge"], "version": "1.34",
            "node_role_arn": format!("arn:aws:iam::123456789012:role/{}", seeded.node_role),
            "subnet_ids": [seeded.network.private_subnets[0].id],
            "scaling_config": {"min_size": 2, "desired_size": 2, "max_size": 2},
        });
        group
            .as_object_mut()
            .unwrap()
            .extend(change.as_object().unwrap().clone());
        tofu.write(&json!({"aws_eks_node_group": {"web": group}}));
    };
    write(json!({}));
    tofu.apply();
    api.wait_for_ready_nodes("eks.amazonaws.com/nodegroup=web", 2);
    deploy(api, "web", 4);
    let told = |code| check(&site, &tofu, code).to_string();
    write(json!({"labels": {"team": "shop"}}));
    assert!(!told(0).contains("rolls its"));
    write(json!({"version": "1.35"}));
    assert!(told(0).contains("update in place, but EKS then rolls its 2 nodes"));
    api.apply(&build::budget("web").max_unavailable(0).build());
    api.wait_for_budgets();
    assert!(told(3).contains("PodEvictionFailure"));
    write(json!({"instance_types": ["m7i.xlarge"]}));
    assert!(told(3).contains("before the new group exists"));
}

/// A group of two whose template has a newer version, with this instance type.
fn outdated_group(site: &Site, seeded: &Seeded, instance_type: &str) {
    let subnets = &seeded.network.private_subnets[..1];
    site.aws.seed_group(
        seeded,
        &ForeignGroup {
            name: "web",
            size: 2,
            subnets,
            labels: "tier=web",
        },
    );
    site.api().wait_for_ready_nodes("tier=web", 2);
    deploy(site.api(), "web", 4);
    let version = [
        ("LaunchTemplateName", "web"),
        ("LaunchTemplateData.ImageId", &seeded.image),
        ("LaunchTemplateData.InstanceType", instance_type),
    ];
    site.aws
        .query("ec2", "CreateLaunchTemplateVersion", &version);
    // moto launches the default version, whichever a group names.
    let default = [("LaunchTemplateName", "web"), ("SetDefaultVersion", "2")];
    site.aws.query("ec2", "ModifyLaunchTemplate", &default);
    let update = [
        ("AutoScalingGroupName", "web"),
        ("LaunchTemplate.LaunchTemplateName", "web"),
        ("LaunchTemplate.Version", "$Latest"),
    ];
    site.aws
        .query("autoscaling", "UpdateAutoScalingGroup", &update);
}

#[test]
fn a_refresh_is_not_raced_and_a_failed_canary_leaves_the_group_as_it_was() {
    let is_bad =
        |node: &_| object::label(node, "node.kubernetes.io/instance-type") == Some("c5.xlarge");
    let (site, seeded) = Site::start(
        unhurried_pods().never_ready_on(is_bad),
        JoinerOptions::default(),
    );
    let front = site.front.as_ref().unwrap();
    outdated_group(&site, &seeded, "c5.xlarge");
    let (old, settings) = (site.machines(), described(&site));
    front.refresh_instances_of(&["web"]);
    let refused = site.run("roll --yes --allow-blocked").exits(3);
    assert!(
        refused.stdout.contains("has an instance refresh running"),
        "{}",
        refused.stdout
    );
    assert_eq!(front.writes(), []);

    front.refresh_instances_of(&[]);
    let observer = site.observe();
    assert_eq!(
        site.run(&format!("{ROLL} --timeout 15s"))
            .exits(3)
            .reasons(),
        ["canary-failed"]
    );
    site.api().wait_for_ready_pods("app=web", 4);
    let report = observer.finish();
    assert_eq!(
        (report.launched.len(), report.breaches, report.undrained),
        (1, vec![], vec![])
    );
    assert_eq!((site.machines(), described(&site)), (old, settings));
    assert_no_trace(site.api());
}

#[test]
fn it_waits_after_its_canary_and_keeps_what_an_autoscaler_adds_meanwhile() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    outdated_group(&site, &seeded, "m7i.xlarge");
    let (old, observer) = (site.machines(), site.observe());
    let mut run = site.spawn(&format!("{ROLL} --pause-after-canary"));
    run.expect("canary-passed");
    run.expect("paused");
    let status = site.run("status -o json").exits(0).json();
    assert_eq!(status["pools"][0]["state"], "paused", "{status}");
    site.run("roll --exec true --yes")
        .exits(2)
        .says("another roll is unfinished");
    let size: u32 = text(&described(&site)["DesiredCapacity"]).parse().unwrap();
    let more = [
        ("AutoScalingGroupName", "web"),
        ("DesiredCapacity", &(size + 1).to_string()),
    ];
    site.aws.query("autoscaling", "SetDesiredCapacity", &more);
    let watch = site.spawn("status --watch -o json");
    // Longer than one of its looks.
    std::thread::sleep(std::time::Duration::from_secs(5));
    site.run("resume").exits(0);
    run.finish().exits(0);
    let watched = watch.finish().exits(0).stdout;
    let looks = Vec::from_iter(
        watched
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    assert!(
        looks[0]["writer"].is_string() && looks[looks.len() - 1]["writer"].is_null(),
        "{watched}"
    );
    let report = observer.finish();
    assert_eq!(
        (report.launched.len(), report.breaches, report.undrained),
        (3, vec![], vec![])
    );
    assert!(site.machines().is_disjoint(&old));
    let group = described(&site);
    assert_eq!(
        ["MinSize", "DesiredCapacity", "MaxSize"].map(|field| text(&group[field])),
        ["2", "3", "4"]
    );
    assert_no_trace(site.api());
}

#[test]
fn a_roll_is_given_up_though_its_group_has_been_deleted() {
    let (site, seeded) = Site::start(
        unhurried_pods(),
        JoinerOptions::default().never_join(|each| each.instance_type == "m7i.xlarge"),
    );
    outdated_group(&site, &seeded, "m7i.xlarge");
    let mut run = site.spawn(ROLL);
    run.expect("launching");
    run.interrupt();
    run.finish().exits(1);
    site.aws.query(
        "autoscaling",
        "DeleteAutoScalingGroup",
        &[("AutoScalingGroupName", "web"), ("ForceDelete", "true")],
    );
    let api = site.api();
    api.list(Kind::NODE)
        .iter()
        .for_each(|node| api.delete(Kind::NODE, object::name(node)));
    api.create(&build::node("other").build());
    site.run("roll --abort --yes").exits(0).says("no node left");
    site.run("roll --abort --yes")
        .exits(2)
        .says("no roll is unfinished");
}
