//! The policy of `roll`, for groups that no Fleet owns.

use serde_json::{Value, json};

use super::Access;

const READ: [&str; 6] = [
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeInstanceRefreshes",
    "autoscaling:DescribeScalingActivities",
    "ec2:DescribeInstances",
    "ec2:DescribeLaunchTemplateVersions",
    "elasticloadbalancing:DescribeTargetHealth",
];
const RESIZE: [&str; 6] = [
    "autoscaling:ResumeProcesses",
    "autoscaling:SetDesiredCapacity",
    "autoscaling:SetInstanceProtection",
    "autoscaling:SuspendProcesses",
    "autoscaling:TerminateInstanceInAutoScalingGroup",
    "autoscaling:UpdateAutoScalingGroup",
];
const RETARGET: [&str; 2] = [
    "elasticloadbalancing:DeregisterTargets",
    "elasticloadbalancing:RegisterTargets",
];

/// With no `groups`, it covers all. It can change only the `target_groups` that are named.
pub fn policy(groups: &[String], target_groups: &[String], access: Access) -> Value {
    let allow = |sid: &str, actions: &[&str], resources: &[String]| json!({"Sid": sid, "Effect": "Allow", "Action": actions, "Resource": resources});
    let all = ["*".to_owned()];
    let arn = |name: &String| {
        format!("arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/{name}")
    };
    let groups = Vec::from_iter(
        if groups.is_empty() { &all } else { groups }
            .iter()
            .map(arn),
    );
    let mut statements = vec![allow("Read", &READ, &all)];
    if access == Access::Write {
        statements.push(allow("Resize", &RESIZE, &groups));
        statements.extend(
            (!target_groups.is_empty()).then(|| allow("Retarget", &RETARGET, target_groups)),
        );
    }
    json!({"Version": "2012-10-17", "Statement": statements})
}
