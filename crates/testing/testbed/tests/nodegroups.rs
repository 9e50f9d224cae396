//! The front's managed node groups: what they refuse, and what they record.

use remuda_testbed::object::text;
use remuda_testbed::{Aws, AwsError, ForeignNodegroup, Front, Image, Seeded};
use serde_json::{Value, json};

const GROUPS: &str = "/clusters/shop/node-groups";

#[test]
fn the_front_plays_eks() {
    let aws = Aws::start();
    let seeded = aws.seed("shop", "1.34");
    let scenarios: [fn(&Front, &Seeded); 4] = [
        it_refuses_to_create_what_eks_refuses,
        it_refuses_updates_that_eks_refuses,
        a_version_update_replaces_instances_or_fails_as_told,
        it_records_each_way_to_have_aws_pick_victims,
    ];
    for scenario in scenarios {
        let front = aws.front();
        front.hold_nodegroups(true);
        scenario(&front, &seeded);
    }
}

#[track_caller]
fn assert_refused(reply: Result<Value, AwsError>, words: &str) {
    let error = reply.expect_err(words);
    assert!(error.to_string().contains(words), "{words} in {error}");
}

/// Makes a launch template with one field, or adds a version to it.
fn template(front: &Front, name: &str, field: &str, value: &str) -> Value {
    let params = [
        ("LaunchTemplateName", name),
        (&format!("LaunchTemplateData.{field}"), value),
    ];
    if front
        .try_query("ec2", "CreateLaunchTemplate", &params)
        .is_err()
    {
        front.query("ec2", "CreateLaunchTemplateVersion", &params);
    }
    json!({"name": name})
}

fn seed(front: &Front, seeded: &Seeded, name: &str, fields: Value) -> String {
    let group = front.seed_nodegroup(
        seeded,
        &ForeignNodegroup {
            name,
            size: 2,
            fields,
        },
    );
    text(&group["resources"]["autoScalingGroups"][0]["name"]).to_owned()
}

fn it_refuses_to_create_what_eks_refuses(front: &Front, seeded: &Seeded) {
    let create = |fields: Value| {
        let role = "arn:aws:iam::123456789012:role/shop-nodes";
        let subnet = &seeded.network.private_subnets[0].id;
        let mut body = json!({"nodegroupName": "web", "nodeRole": role, "subnets": [subnet]});
        body.as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        front.eks("POST", GROUPS, &body)
    };
    let with = |field: &str, value| template(front, field, field, value);
    let typed = with("InstanceType", "m5.large");
    let imaged = with("ImageId", &seeded.image);
    for (fields, words) in [
        (json!({"nodegroupName": "x".repeat(64)}), "name is invalid"),
        (json!({"version": "1.33"}), "must be the cluster's"),
        (
            json!({"releaseVersion": "1.34.0-19990101"}),
            "release version",
        ),
        (json!({"amiType": "AL2_x86_64"}), "not supported"),
        (
            json!({"nodeRole": "arn:aws:iam::123456789012:role/none"}),
            "role does not exist",
        ),
        (json!({"labels": {"tier": ""}}), "1 to 63"),
        (json!({"labels": {"k8s.io/tier": "web"}}), "reserved prefix"),
        (
            json!({"taints": [{"key": "a", "effect": "NoSchedule"}]}),
            "taint is invalid",
        ),
        (json!({"tags": {"a": "<b>"}}), "tags are invalid"),
        (
            json!({"scalingConfig": {"minSize": 0, "desiredSize": 0, "maxSize": 0}}),
            "at least 1",
        ),
        (
            json!({"scalingConfig": {"maxSize": 3}}),
            "all sizes or none",
        ),
        (
            json!({"launchTemplate": {"name": "none"}}),
            "does not exist",
        ),
        (
            json!({"launchTemplate": {"name": "ImageId", "id": "lt-1"}}),
            "its name",
        ),
        (
            json!({"launchTemplate": with("NetworkInterface.1.SubnetId", "subnet-1")}),
            "subnet",
        ),
        (
            json!({"launchTemplate": with("IamInstanceProfile.Name", "p")}),
            "iamInstanceProfile",
        ),
        (
            json!({"launchTemplate": with("InstanceMarketOptions.MarketType", "spot")}),
            "instanceMarketOptions",
        ),
        (
            json!({"launchTemplate": with("HibernationOptions.Configured", "true")}),
            "hibernationOptions",
        ),
        (
            json!({"launchTemplate": with("InstanceInitiatedShutdownBehavior", "stop")}),
            "ShutdownBehavior",
        ),
        (
            json!({"launchTemplate": with("UserData", "IyEvYmluL3No")}),
            "MIME",
        ),
        (json!({"launchTemplate": typed, "diskSize": 20}), "diskSize"),
        (
            json!({"launchTemplate": typed, "remoteAccess": {"ec2SshKey": "k"}}),
            "remoteAccess",
        ),
        (
            json!({"launchTemplate": typed, "instanceTypes": ["m5.large"]}),
            "both",
        ),
        (
            json!({"launchTemplate": imaged, "amiType": "AL2023_x86_64_STANDARD"}),
            "amiType",
        ),
        (
            json!({"launchTemplate": imaged, "version": "1.34"}),
            "version cannot",
        ),
    ] {
        assert_refused(create(fields), words);
    }
    assert!(front.nodegroups().is_empty());

    let first = create(json!({"clientRequestToken": "t"})).unwrap();
    assert_eq!(create(json!({"clientRequestToken": "t"})).unwrap(), first);
    assert_refused(
        create(json!({"clientRequestToken": "t", "diskSize": 9})),
        "other parameters",
    );
    assert_refused(create(json!({})), "ResourceInUseException");
    assert_eq!(front.nodegroups()[0]["status"], "CREATING");
}

fn it_refuses_updates_that_eks_refuses(front: &Front, seeded: &Seeded) {
    let [own, other] = ["own", "other"].map(|name| template(front, name, "KeyName", "ops"));
    template(front, "own", "ImageId", &seeded.image);
    seed(
        front,
        seeded,
        "fixed",
        json!({"launchTemplate": own, "version": "1.32"}),
    );
    let update = |kind: &str, body: Value| {
        front.eks("POST", &format!("{GROUPS}/fixed/update-{kind}"), &body)
    };
    for (kind, body, words) in [
        (
            "config",
            json!({"instanceTypes": ["m5.large"]}),
            "instanceTypes cannot be changed",
        ),
        (
            "version",
            json!({"amiType": "BOTTLEROCKET_x86_64"}),
            "amiType cannot be changed",
        ),
        (
            "config",
            json!({"scalingConfig": {"minSize": 3, "maxSize": 3}}),
            "greater than desired",
        ),
        (
            "config",
            json!({"scalingConfig": {"desiredSize": 3}}),
            "greater than max",
        ),
        (
            "config",
            json!({"labels": {"addOrUpdateLabels": {"a": ""}}}),
            "1 to 63",
        ),
        (
            "config",
            json!({"updateConfig": {"maxUnavailable": 101}}),
            "from 1 to 100",
        ),
        (
            "config",
            json!({"labels": {"removeLabels": ["absent"]}}),
            "No changes",
        ),
        (
            "version",
            json!({"version": "1.33"}),
            "must be the cluster's",
        ),
        ("version", json!({"launchTemplate": other}), "was made with"),
        (
            "version",
            json!({"launchTemplate": {"name": "own", "version": "2"}}),
            "gain or lose",
        ),
    ] {
        assert_refused(update(kind, body), words);
    }
    update(
        "config",
        json!({"labels": {"addOrUpdateLabels": {"a": "b"}}}),
    )
    .unwrap();
    assert_refused(
        update("config", json!({"scalingConfig": {"maxSize": 9}})),
        "ResourceInUseException",
    );
    assert_refused(
        update("version", json!({"version": "1.34"})),
        "ResourceInUseException",
    );
    assert_refused(
        front.eks("DELETE", &format!("{GROUPS}/fixed"), &Value::Null),
        "ResourceInUseException",
    );
    front.settle_nodegroups();
    assert_eq!(
        (
            &front.nodegroups()[0]["labels"],
            front.forced_removals().len()
        ),
        (&json!({"a": "b"}), 0)
    );
}

fn a_version_update_replaces_instances_or_fails_as_told(front: &Front, seeded: &Seeded) {
    let scaling = seed(front, seeded, "rolling", json!({}));
    let members = || {
        Vec::from_iter(
            front
                .live_instances()
                .into_iter()
                .filter(|instance| instance.group() == Some(&scaling)),
        )
    };
    let update = |release: Image| {
        let body = json!({"version": "1.34", "releaseVersion": release.release("1.34")});
        let started = front.eks("POST", &format!("{GROUPS}/rolling/update-version"), &body)?;
        front.settle_nodegroups();
        let path = format!(
            "/clusters/shop/updates/{}?nodegroupName=rolling",
            text(&started["update"]["id"])
        );
        front.eks("GET", &path, &Value::Null)
    };
    let before = members();
    assert_ne!(before[0].zone, before[1].zone);
    front.publish_newer_images();
    front.fail_next("UpdateNodegroupVersion", "PodEvictionFailure");
    assert_eq!(
        update(Image::AL2023.newer()).unwrap()["update"]["errors"][0]["errorCode"],
        "PodEvictionFailure"
    );
    assert_eq!(members(), before);

    assert_eq!(
        update(Image::AL2023.newer()).unwrap()["update"]["status"],
        "Successful"
    );
    assert_eq!(
        Vec::from_iter(members().into_iter().map(|instance| instance.image)),
        vec![Image::AL2023.newer().id(); 2]
    );
    assert_refused(update(Image::AL2023), "rolled back");
}

fn it_records_each_way_to_have_aws_pick_victims(front: &Front, seeded: &Seeded) {
    let sizes = json!({"scalingConfig": {"minSize": 0, "desiredSize": 3, "maxSize": 3}});
    let scaling = seed(front, seeded, "shrinking", sizes);
    let path = format!("{GROUPS}/shrinking");
    front
        .eks(
            "POST",
            &format!("{path}/update-config"),
            &json!({"scalingConfig": {"desiredSize": 2}}),
        )
        .unwrap();
    front.settle_nodegroups();
    front.query(
        "autoscaling",
        "SetDesiredCapacity",
        &[("AutoScalingGroupName", &scaling), ("DesiredCapacity", "1")],
    );
    assert_eq!(
        front.nodegroups()[0]["scalingConfig"]["desiredSize"],
        2,
        "it reads stale"
    );
    front.eks("DELETE", &path, &Value::Null).unwrap();
    front.settle_nodegroups();

    let expected = [
        ("UpdateNodegroupConfig", 3),
        ("SetDesiredCapacity", 2),
        ("DeleteNodegroup", 1),
    ];
    let expected = expected
        .map(|(action, n)| format!("{action} takes {scaling} from {n} instances to {}", n - 1));
    assert_eq!(front.forced_removals(), expected);
    assert!(
        front.nodegroups().is_empty() && front.groups().iter().all(|group| group.name != scaling)
    );
}
