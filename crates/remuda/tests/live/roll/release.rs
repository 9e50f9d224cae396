//! The way out of an adoption.

use remuda_testbed::{ForeignGroup, JoinerOptions, KubeletOptions};
use serde_json::{Value, json};

use super::assert_no_trace;
use crate::site::{APPLY, Site, pool};

/// The groups, and the tags of all that is in EC2 but launch templates.
fn account(site: &Site) -> Value {
    let instances = site
        .aws
        .live_instances()
        .into_iter()
        .map(|instance| json!([instance.id, instance.tags]));
    json!([
        site.aws
            .query("autoscaling", "DescribeAutoScalingGroups", &[])["AutoScalingGroups"],
        Value::from_iter(instances)
    ])
}

#[test]
fn an_adopted_group_is_handed_back_as_it_was() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let (front, subnets) = (
        site.front.as_ref().unwrap(),
        &seeded.network.private_subnets[..1],
    );
    site.aws.seed_group(
        &seeded,
        &ForeignGroup {
            name: "web",
            size: 2,
            subnets,
            labels: "tier=web",
        },
    );
    site.api().wait_for_ready_nodes("tier=web", 2);
    let before = account(&site);
    let imported = site
        .run("import --region eu-west-1 --cluster shop -o json")
        .exits(0)
        .json();
    let pool = &imported["spec"]["pools"][0];
    site.write(&[pool]);
    site.run(APPLY).exits(0);
    assert_ne!(account(&site), before);
    site.run("roll --all --yes")
        .exits(2)
        .says("belongs to a Fleet");

    front.enforce(&site.run("render iam -f fleet.json").exits(0).json());
    site.run(&format!(
        "release {} -f fleet.json --yes",
        pool["name"].as_str().unwrap()
    ))
    .exits(0);
    assert_eq!((account(&site), front.denied()), (before, vec![]));
    assert_no_trace(site.api());
    assert_eq!(
        site.api()
            .select(remuda_testbed::Kind::NODE, "tier=web")
            .len(),
        2
    );
}

#[test]
fn a_pool_that_remuda_made_is_left_running_and_is_no_longer_pruned() {
    for backend in ["asg", "eks", "ec2"] {
        let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
        site.write(&[&pool(&seeded, backend, 1)]);
        site.run(APPLY).exits(0);
        let machines = site.machines();
        site.front
            .as_ref()
            .unwrap()
            .enforce(&site.run("render iam -f fleet.json").exits(0).json());
        site.run("release general -f fleet.json --yes").exits(0);
        site.write(&[]);
        site.run(&format!("{APPLY} --prune")).exits(0);
        assert_eq!(site.machines(), machines, "{backend}");
    }
}
