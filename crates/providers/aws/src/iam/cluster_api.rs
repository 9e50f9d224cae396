//! The policies of a Fleet that Cluster API runs. Three parties act on AWS then, each under its own.

use std::collections::{BTreeMap, BTreeSet};

use crate::spec::AwsCluster;
use crate::spec::OnAws;
use remuda_model::fleet::Pool;
use remuda_model::format::serialized_name;
use serde_json::{Value, json};

use crate::iam::Access;
use crate::iam::names::{name_in, partition};
use On::*;
use When::*;

/// Whose policy it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Party {
    /// The Cluster API provider, beside what it needs for the cluster itself.
    Provider,
    /// remuda, which takes chosen machines out of MachinePools.
    Remuda(Access),
    /// Cluster Autoscaler's `aws` provider, which scales MachinePools.
    Autoscaler,
}

#[derive(Clone, Copy)]
enum When {
    Always,
    Machines,
    MachinePools,
    Managed,
    CreatesRole,
    NamesRole,
    Writes,
}

/// What a statement applies to. Its name is the statement's `Sid`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
enum On {
    Anything,
    Images,
    Groups,
    /// Those with the cluster's tag.
    ClusterGroups,
    /// With its node groups.
    Cluster,
    NodeRoles,
    ServiceRoles,
}

/// A service, and its actions with spaces between.
type Grant = (When, On, &'static str, &'static str);

const PROVIDER: &[Grant] = &[
    (
        Always,
        Anything,
        "ec2",
        "DescribeImages DescribeInstances DescribeInstanceTypes DescribeKeyPairs",
    ),
    (
        Always,
        Anything,
        "ec2",
        "DescribeSecurityGroups DescribeSubnets DescribeVolumes",
    ),
    (
        Always,
        Anything,
        "ec2",
        "RunInstances CreateTags DeleteTags",
    ),
    (Always, Images, "ssm", "GetParameter"),
    (Always, NodeRoles, "iam", "GetRole PassRole"),
    (
        Always,
        ServiceRoles,
        "iam",
        "GetRole CreateServiceLinkedRole",
    ),
    (
        Machines,
        Anything,
        "ec2",
        "TerminateInstances ModifyInstanceMetadataOptions DescribeNetworkInterfaces",
    ),
    (
        Machines,
        Anything,
        "ec2",
        "DescribeNetworkInterfaceAttribute ModifyNetworkInterfaceAttribute",
    ),
    (
        MachinePools,
        Anything,
        "ec2",
        "CreateLaunchTemplate DescribeLaunchTemplates DeleteLaunchTemplate",
    ),
    (
        MachinePools,
        Anything,
        "ec2",
        "CreateLaunchTemplateVersion DescribeLaunchTemplateVersions",
    ),
    (
        MachinePools,
        Anything,
        "ec2",
        "DeleteLaunchTemplateVersions",
    ),
    (
        MachinePools,
        Anything,
        "autoscaling",
        "DescribeAutoScalingGroups DescribeInstanceRefreshes",
    ),
    (
        MachinePools,
        Anything,
        "autoscaling",
        "DescribeLifecycleHooks",
    ),
    (
        MachinePools,
        Groups,
        "autoscaling",
        "CreateAutoScalingGroup UpdateAutoScalingGroup DeleteAutoScalingGroup",
    ),
    (
        MachinePools,
        Groups,
        "autoscaling",
        "CreateOrUpdateTags DeleteTags",
    ),
    (
        MachinePools,
        Groups,
        "autoscaling",
        "StartInstanceRefresh SuspendProcesses ResumeProcesses",
    ),
    (
        Managed,
        Cluster,
        "eks",
        "CreateNodegroup DescribeNodegroup DeleteNodegroup TagResource UntagResource",
    ),
    (
        Managed,
        Cluster,
        "eks",
        "UpdateNodegroupConfig UpdateNodegroupVersion",
    ),
    (
        Managed,
        NodeRoles,
        "iam",
        "ListAttachedRolePolicies TagRole UntagRole",
    ),
    (Managed, Anything, "iam", "GetPolicy"),
    (
        CreatesRole,
        NodeRoles,
        "iam",
        "CreateRole DeleteRole AttachRolePolicy DetachRolePolicy UpdateAssumeRolePolicy",
    ),
];

const REMUDA: &[Grant] = &[
    (Always, Anything, "autoscaling", "DescribeAutoScalingGroups"),
    (Always, Anything, "ec2", "DescribeInstances"),
    (Always, Cluster, "eks", "DescribeCluster DescribeNodegroup"),
    (NamesRole, NodeRoles, "iam", "GetRole"),
    (
        Writes,
        ClusterGroups,
        "autoscaling",
        "SetDesiredCapacity SetInstanceProtection SuspendProcesses",
    ),
    (
        Writes,
        ClusterGroups,
        "autoscaling",
        "TerminateInstanceInAutoScalingGroup UpdateAutoScalingGroup",
    ),
];

const AUTOSCALER: &[Grant] = &[
    (
        Always,
        Anything,
        "autoscaling",
        "DescribeAutoScalingGroups DescribeAutoScalingInstances DescribeTags",
    ),
    (
        Always,
        Anything,
        "autoscaling",
        "DescribeLaunchConfigurations DescribeScalingActivities",
    ),
    (
        Always,
        Anything,
        "ec2",
        "DescribeImages DescribeInstanceTypes DescribeLaunchTemplateVersions",
    ),
    (
        Always,
        Anything,
        "ec2",
        "GetInstanceTypesFromInstanceRequirements",
    ),
    (Always, Cluster, "eks", "DescribeNodegroup"),
    (
        Always,
        ClusterGroups,
        "autoscaling",
        "SetDesiredCapacity TerminateInstanceInAutoScalingGroup",
    ),
];

/// A party's policy document.
pub fn policy(party: Party, aws: &AwsCluster, pools: &[Pool]) -> Value {
    let has = |backend: &str| pools.iter().any(|pool| pool.machine.backend == backend);
    let applies = |when: When| match when {
        Always => true,
        Machines => has("ec2"),
        MachinePools => has("eks") || has("asg"),
        Managed => has("eks"),
        CreatesRole => pools.iter().any(|pool| pool.machine.aws().create_role),
        NamesRole => pools.iter().any(|pool| {
            pool.machine.aws().node_role.is_some() || pool.machine.aws().instance_profile.is_some()
        }),
        Writes => party != Party::Remuda(Access::Read),
    };
    let grants = match party {
        Party::Provider => PROVIDER,
        Party::Remuda(_) => REMUDA,
        Party::Autoscaler => AUTOSCALER,
    };
    let mut actions: BTreeMap<On, BTreeSet<String>> = BTreeMap::new();
    for (_, on, service, names) in grants.iter().filter(|grant| applies(grant.0)) {
        actions
            .entry(*on)
            .or_default()
            .extend(names.split(' ').map(|name| format!("{service}:{name}")));
    }
    let statements = actions.into_iter().map(|(on, actions)| {
        let id = serialized_name(&on);
        let resources = resources(on, aws, pools);
        let mut statement =
            json!({"Sid": id, "Effect": "Allow", "Action": actions, "Resource": resources});
        if on == ClusterGroups {
            let tag = format!("aws:ResourceTag/kubernetes.io/cluster/{}", aws.eks_cluster);
            statement["Condition"] = json!({"Null": {tag: "false"}});
        }
        statement
    });
    json!({"Version": "2012-10-17", "Statement": Value::from_iter(statements)})
}

fn resources(
    on: On,
    AwsCluster {
        region,
        eks_cluster,
    }: &AwsCluster,
    pools: &[Pool],
) -> BTreeSet<String> {
    let arn = |rest: String| format!("arn:{}:{rest}", partition(region));
    let role = |path: &str| arn(format!("iam::*:role/{path}"));
    // The provider's own names may be hashed, and only IAM knows the role in a profile.
    let roles = pools
        .iter()
        .map(|pool| pool.machine.aws().node_role.as_deref());
    let profiles = pools
        .iter()
        .map(|pool| pool.machine.aws().instance_profile.as_deref())
        .filter(Option::is_some);
    let named: Option<Vec<&str>> = roles
        .chain(profiles)
        .map(|role| role.map(name_in))
        .collect();
    match (on, named.filter(|items| !items.is_empty())) {
        (Anything, _) => ["*".to_owned()].into(),
        (Images, _) => [arn(format!(
            "ssm:{region}::parameter/aws/service/eks/optimized-ami/*"
        ))]
        .into(),
        (Groups | ClusterGroups, _) => [arn(format!(
            "autoscaling:{region}:*:autoScalingGroup:*:autoScalingGroupName/*"
        ))]
        .into(),
        (Cluster, _) => [
            format!("cluster/{eks_cluster}"),
            format!("nodegroup/{eks_cluster}/*"),
        ]
        .map(|resource| arn(format!("eks:{region}:*:{resource}")))
        .into(),
        (NodeRoles, Some(names)) => names
            .iter()
            .flat_map(|name| [role(name), role(&format!("*/{name}"))])
            .collect(),
        (NodeRoles, None) => [role("*")].into(),
        (ServiceRoles, _) => [role("aws-service-role/*")].into(),
    }
}
