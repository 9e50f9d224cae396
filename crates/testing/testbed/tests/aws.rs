//! moto, its seeds and its front.

use std::process::Command;

use remuda_testbed::object::{items, text};
use remuda_testbed::{Aws, AwsError, Fault, ForeignGroup, Front, Image, Seeded, servers_dir};
use serde_json::{Value, json};

const AL2023: &str =
    "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id";

#[test]
fn one_moto_serves_many_scenarios() {
    let aws = Aws::start();
    let seeded = aws.seed("shop", "1.34");
    for (name, subnet) in ["a", "b", "c"]
        .into_iter()
        .zip(seeded.network.private_subnets.chunks(1))
    {
        aws.seed_group(
            &seeded,
            &ForeignGroup {
                name,
                size: 2,
                subnets: subnet,
                labels: "old=yes",
            },
        );
    }
    the_seeds_are_there(&aws, &seeded);
    let scenarios: [fn(&Front); 5] = [
        images_come_from_ssm,
        lists_come_in_short_pages,
        activities_list_launches_and_failures,
        a_real_sdk_reads_the_fronts_replies,
        faults_end_and_calls_are_recorded,
    ];
    for scenario in scenarios {
        scenario(&aws.front());
    }
}

fn code(reply: Result<Value, AwsError>) -> String {
    reply.unwrap_err().code
}

fn the_seeds_are_there(aws: &Aws, seeded: &Seeded) {
    let cluster = &aws.eks("GET", "/clusters/shop", &Value::Null).unwrap()["cluster"];
    assert_eq!(cluster["version"], "1.34");
    let network = &cluster["resourcesVpcConfig"];
    assert_eq!(
        network["clusterSecurityGroupId"],
        seeded.network.security_group
    );
    assert_eq!(items(&network["subnetIds"]).len(), 6);

    let public = |id: &str| {
        aws.query("ec2", "DescribeSubnets", &[("SubnetId.1", id)])["subnetSet"][0]["mapPublicIpOnLaunch"]
            == "true"
    };
    assert!(public(&seeded.network.public_subnets[2].id));
    assert!(!public(&seeded.network.private_subnets[2].id));
    let profiles = aws.query(
        "iam",
        "ListInstanceProfilesForRole",
        &[("RoleName", "shop-nodes")],
    );
    assert_eq!(
        profiles["InstanceProfiles"][0]["InstanceProfileName"],
        "shop-nodes"
    );
    let images = aws.query("ec2", "DescribeImages", &[("ImageId.1", &seeded.image)]);
    assert_eq!(images["imagesSet"][0]["rootDeviceName"], "/dev/xvda");

    let group = &aws.groups()[1];
    assert_eq!((group.min, group.desired, group.max), (2, 2, 4));
    assert_eq!(group.launch_template_version, "1");
    let instances = aws.live_instances();
    let instance = instances
        .iter()
        .find(|instance| instance.id == group.instances[0])
        .unwrap();
    assert_eq!(
        (instance.zone.as_str(), instance.group()),
        ("eu-west-1b", Some("b"))
    );
    assert!(
        aws.user_data(&instance.id)
            .contains("--node-labels=old=yes")
    );
}

fn images_come_from_ssm(front: &Front) {
    let get = |name: &str| front.ssm("GetParameter", &json!({"Name": name}));
    assert_eq!(
        get(AL2023).unwrap()["Parameter"]["Value"],
        Image::AL2023.id()
    );
    front.publish_newer_images();
    assert_eq!(
        get(AL2023).unwrap()["Parameter"]["Value"],
        Image::AL2023.newer().id()
    );
    assert_eq!(
        code(get(&AL2023.replace("standard", "deluxe"))),
        "ParameterNotFound"
    );

    front
        .ssm(
            "PutParameter",
            &json!({"Name": "/own", "Value": "x", "Type": "String"}),
        )
        .unwrap();
    assert_eq!(get("/own").unwrap()["Parameter"]["Value"], "x");
}

fn lists_come_in_short_pages(front: &Front) {
    let whole = (front.instances(), front.groups());
    front.clear_calls();
    front.inject("*", Fault::ShortPages(1));
    assert_eq!((front.instances(), front.groups()), whole);
    assert_eq!(front.calls_of("DescribeInstances").len(), 3);
    assert_eq!(front.calls_of("DescribeAutoScalingGroups").len(), 3);
    for (action, list) in [
        ("DescribeLaunchTemplates", "launchTemplates"),
        ("DescribeSubnets", "subnetSet"),
        ("DescribeRouteTables", "routeTableSet"),
        ("DescribeSecurityGroups", "securityGroupInfo"),
    ] {
        let page = front.query("ec2", action, &[]);
        assert_eq!(items(&page[list]).len(), 1, "{action}");
        assert_ne!(text(&page["nextToken"]), "", "{action}");
    }
}

fn activities_list_launches_and_failures(front: &Front) {
    front.report_failed_launch("a", "no <m6i> capacity");
    front.report_failed_launch("b", "another group's");
    let reply = front.query(
        "autoscaling",
        "DescribeScalingActivities",
        &[("AutoScalingGroupName", "a")],
    );
    let statuses: Vec<_> = items(&reply["Activities"])
        .iter()
        .map(|a| text(&a["StatusCode"]))
        .collect();
    assert_eq!(statuses, ["Failed", "Successful", "Successful"]);
    assert_eq!(reply["Activities"][0]["StatusMessage"], "no <m6i> capacity");
}

/// boto3 comes with moto, and knows the protocols independently of this crate.
fn a_real_sdk_reads_the_fronts_replies(front: &Front) {
    front.inject("*", Fault::ShortPages(1));
    for action in [
        "DescribeVpcs",
        "DescribeTags",
        "DescribeCluster",
        "GetParameters",
        "GetRole",
    ] {
        front.inject_times(action, Fault::Deny, 1);
        front.inject_times(action, Fault::Throttle, 1);
    }
    let script = r#"
import sys, boto3, botocore
ec2, asg, eks, ssm, iam = map(boto3.client, ["ec2", "autoscaling", "eks", "ssm", "iam"])
for call in [ec2.describe_vpcs, asg.describe_tags, lambda: eks.describe_cluster(name="shop"),
             lambda: ssm.get_parameters(Names=[sys.argv[1]]), lambda: iam.get_role(RoleName="shop-nodes")]:
    for _ in range(3):
        try:
            print(call()["ResponseMetadata"]["HTTPStatusCode"])
        except botocore.exceptions.ClientError as error:
            print(error.response["Error"]["Code"], end=" ")
print(len(list(asg.get_paginator("describe_scaling_activities").paginate())))
"#;
    let mut python = Command::new(servers_dir().join("moto/bin/python"));
    front.configure(&mut python).env("AWS_MAX_ATTEMPTS", "1");
    let output = python.args(["-c", script, AL2023]).output().unwrap();
    let expected = [
        "UnauthorizedOperation RequestLimitExceeded 200",
        "AccessDenied Throttling 200",
        "AccessDeniedException ThrottlingException 200",
        "AccessDeniedException ThrottlingException 200",
        "AccessDenied Throttling 200",
        "6",
    ];
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(stdout.lines().collect::<Vec<_>>(), expected, "{stderr}");
    assert_eq!(
        front.calls_of("DescribeCluster")[0].param("clusterName"),
        Some("shop")
    );
    assert_eq!(front.writes(), []);
}

fn faults_end_and_calls_are_recorded(front: &Front) {
    let action = "SetDesiredCapacity";
    let resize = |size| {
        front.try_query(
            "autoscaling",
            action,
            &[("AutoScalingGroupName", "a"), ("DesiredCapacity", size)],
        )
    };
    front.inject_times(action, Fault::Throttle, 2);
    front.inject_times(action, Fault::FailAfterEffect, 1);
    front.inject(action, Fault::Deny);
    assert_eq!([code(resize("3")), code(resize("3"))], ["Throttling"; 2]);
    assert_eq!(front.groups()[0].desired, 2);
    assert_eq!(code(resize("3")), "InternalFailure");
    assert_eq!(code(resize("4")), "AccessDenied");
    assert_eq!(front.groups()[0].desired, 3);
    front.clear_faults();
    resize("4").unwrap();

    let writes = front.writes();
    let seen: Vec<_> = writes
        .iter()
        .map(|call| (call.param("DesiredCapacity").unwrap(), call.status))
        .collect();
    assert_eq!(
        seen,
        [("3", 400), ("3", 400), ("3", 500), ("4", 403), ("4", 200)]
    );
}
