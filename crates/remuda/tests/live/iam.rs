//! A pool's life under no more than the policy that `render iam` printed.

use remuda_testbed::object::items;
use remuda_testbed::{JoinerOptions, KubeletOptions};
use serde_json::{Value, json};

use crate::site::{APPLY, Site};

#[test]
fn eks() {
    live_under_policy("eks", "eks:CreateNodegroup");
}

#[test]
fn asg() {
    live_under_policy("asg", "autoscaling:CreateAutoScalingGroup");
}

#[test]
fn ec2() {
    live_under_policy("ec2", "ec2:RunInstances");
}

fn without(policy: &Value, action: &str) -> Value {
    let mut policy = policy.clone();
    for statement in policy["Statement"].as_array_mut().unwrap() {
        statement["Action"]
            .as_array_mut()
            .unwrap()
            .retain(|each| each != action);
    }
    policy
}

fn live_under_policy(backend: &str, launches_with: &str) {
    let (site, _) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    let mut pool = json!({
        "name": "general", "backend": backend, "size": 1, "zones": ["eu-west-1a"], "instanceTypes": ["m6i.xlarge"],
        "amiType": "AL2023_x86_64_STANDARD", "createRole": {"ebsCsi": true}, "tags": {"old": "x"},
    });
    site.write(&[&pool]);
    let [reading, policy] = ["--read-only", ""].map(|flag| {
        site.run(&format!("render iam -f fleet.json {flag}"))
            .exits(0)
            .json()
    });
    // moto checks a policy's grammar.
    site.aws.query(
        "iam",
        "CreatePolicy",
        &[
            ("PolicyName", "remuda"),
            ("PolicyDocument", &policy.to_string()),
        ],
    );

    front.enforce(&reading);
    assert_eq!(
        (site.actions(""), front.denied()),
        (vec!["create".to_owned()], vec![])
    );
    site.run(APPLY).exits(1).says("AWS denied iam:CreateRole");
    for action in ["iam:PassRole", launches_with] {
        front.enforce(&without(&policy, action));
        site.run(APPLY)
            .exits(1)
            .says(&format!("AWS denied {action}"));
    }
    assert_eq!(site.aws.instances(), []);

    front.enforce(&policy);
    let changes = [
        json!({}),
        json!({"size": 2, "tags": {"new": "y"}, "createRole": true}),
        json!({"size": 1, "disk": {"sizeGiB": 40}}),
    ];
    for change in changes {
        pool.as_object_mut()
            .unwrap()
            .extend(change.as_object().unwrap().clone());
        site.write(&[&pool]);
        site.run(APPLY).exits(0);
    }
    site.run("rollback").exits(0);
    site.run(APPLY).exits(0);
    assert_eq!(front.denied(), [""; 0]);
    front.enforce(&reading);
    site.assert_settled(1);
    site.run("status").exits(0);
    assert_eq!(front.denied(), [""; 0]);

    front.enforce(&policy);
    site.write(&[]);
    site.run(&format!("{APPLY} --prune")).exits(0);
    assert_eq!(
        (
            front.denied(),
            site.machines().len(),
            front.access_entries().len()
        ),
        (vec![], 0, 0)
    );
    let roles = site.aws.query("iam", "ListRoles", &[]);
    assert!(
        items(&roles["Roles"])
            .iter()
            .all(|role| role["RoleName"] == "shop-nodes"),
        "{roles}"
    );
}
