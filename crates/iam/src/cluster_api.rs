//! The policies of a Fleet that Cluster API runs. Three parties act on AWS then, each under its own.

use remuda_core::fleet::{AwsCluster, Pool};
use serde_json::{Value, json};

use crate::Access;
use crate::names::{name_in, partition};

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

/// One statement's id, its actions by service, and its resources.
struct Draft(&'static str, Vec<(&'static str, &'static str)>, Vec<String>);

/// A party's policy document.
pub fn policy(party: Party, aws: &AwsCluster, pools: &[Pool]) -> Value {
    let arn = |service: &str, region: &str, resource: &str| {
        format!("arn:{}:{service}:{region}:*:{resource}", partition(&aws.region))
    };
    let groups = vec![arn("autoscaling", &aws.region, "autoScalingGroup:*:autoScalingGroupName/*")];
    let cluster = ["cluster/{}", "nodegroup/{}/*"]
        .map(|it| arn("eks", &aws.region, &it.replace("{}", &aws.eks_cluster)))
        .to_vec();
    let (any, has) = (|| vec!["*".to_owned()], |backend: &str| pools.iter().any(|it| it.machine.backend == backend));
    let is_pooled = has("eks") || has("asg");
    let drafts = match party {
        Party::Provider => vec![
            (
                true,
                Draft(
                    "Read",
                    vec![(
                        "ec2",
                        "DescribeImages DescribeInstances DescribeInstanceTypes DescribeKeyPairs DescribeSecurityGroups DescribeSubnets DescribeVolumes",
                    )],
                    any(),
                ),
            ),
            (true, Draft("Launch", vec![("ec2", "RunInstances CreateTags DeleteTags")], any())),
            (
                true,
                Draft(
                    "Images",
                    vec![("ssm", "GetParameter")],
                    vec![arn("ssm", &aws.region, "parameter/aws/service/eks/optimized-ami/*").replace(":*:", "::")],
                ),
            ),
            (
                has("ec2"),
                Draft(
                    "Machines",
                    vec![(
                        "ec2",
                        "TerminateInstances DescribeNetworkInterfaces DescribeNetworkInterfaceAttribute ModifyNetworkInterfaceAttribute ModifyInstanceMetadataOptions",
                    )],
                    any(),
                ),
            ),
            (
                is_pooled,
                Draft(
                    "LaunchTemplates",
                    vec![(
                        "ec2",
                        "CreateLaunchTemplate CreateLaunchTemplateVersion DescribeLaunchTemplates DescribeLaunchTemplateVersions DeleteLaunchTemplate DeleteLaunchTemplateVersions",
                    )],
                    any(),
                ),
            ),
            (
                is_pooled,
                Draft(
                    "ReadGroups",
                    vec![("autoscaling", "DescribeAutoScalingGroups DescribeInstanceRefreshes DescribeLifecycleHooks")],
                    any(),
                ),
            ),
            (
                is_pooled,
                Draft(
                    "AutoScalingGroups",
                    vec![(
                        "autoscaling",
                        "CreateAutoScalingGroup UpdateAutoScalingGroup DeleteAutoScalingGroup CreateOrUpdateTags DeleteTags StartInstanceRefresh SuspendProcesses ResumeProcesses",
                    )],
                    groups,
                ),
            ),
            (
                has("eks"),
                Draft(
                    "NodeGroups",
                    vec![(
                        "eks",
                        "CreateNodegroup DescribeNodegroup UpdateNodegroupConfig UpdateNodegroupVersion DeleteNodegroup TagResource UntagResource",
                    )],
                    cluster,
                ),
            ),
            (true, Draft("PassRoles", vec![("iam", "PassRole")], roles(pools, &arn))),
            (
                has("eks"),
                Draft(
                    "NodeRoles",
                    vec![("iam", "GetRole ListAttachedRolePolicies TagRole UntagRole")],
                    roles(pools, &arn),
                ),
            ),
            (
                pools.iter().any(|it| it.machine.create_role),
                Draft(
                    "CreatedRoles",
                    vec![("iam", "CreateRole DeleteRole AttachRolePolicy DetachRolePolicy UpdateAssumeRolePolicy")],
                    roles(pools, &arn),
                ),
            ),
            (has("eks"), Draft("ReadPolicies", vec![("iam", "GetPolicy")], any())),
            (
                true,
                Draft(
                    "ServiceRoles",
                    vec![("iam", "GetRole CreateServiceLinkedRole")],
                    vec![arn("iam", "", "role/aws-service-role/*")],
                ),
            ),
        ],
        Party::Remuda(access) => vec![
            (
                true,
                Draft("Read", vec![("autoscaling", "DescribeAutoScalingGroups"), ("ec2", "DescribeInstances")], any()),
            ),
            (true, Draft("Cluster", vec![("eks", "DescribeCluster DescribeNodegroup")], cluster)),
            (
                access == Access::Write,
                Draft(
                    OWN_GROUPS,
                    vec![(
                        "autoscaling",
                        "SetDesiredCapacity SetInstanceProtection SuspendProcesses TerminateInstanceInAutoScalingGroup",
                    )],
                    groups,
                ),
            ),
        ],
        Party::Autoscaler => vec![
            (
                true,
                Draft(
                    "Read",
                    vec![
                        (
                            "autoscaling",
                            "DescribeAutoScalingGroups DescribeAutoScalingInstances DescribeLaunchConfigurations DescribeScalingActivities DescribeTags",
                        ),
                        (
                            "ec2",
                            "DescribeImages DescribeInstanceTypes DescribeLaunchTemplateVersions GetInstanceTypesFromInstanceRequirements",
                        ),
                    ],
                    any(),
                ),
            ),
            (true, Draft("Cluster", vec![("eks", "DescribeNodegroup")], cluster)),
            (
                true,
                Draft(
                    OWN_GROUPS,
                    vec![("autoscaling", "SetDesiredCapacity TerminateInstanceInAutoScalingGroup")],
                    groups,
                ),
            ),
        ],
    };
    let statements =
        drafts.into_iter().filter(|(applies, _)| *applies).map(|(_, draft)| draft.statement(&aws.eks_cluster));
    json!({"Version": "2012-10-17", "Statement": Value::from_iter(statements)})
}

/// The statement that is limited to groups with the cluster's tag.
const OWN_GROUPS: &str = "ClusterGroups";

impl Draft {
    fn statement(self, cluster: &str) -> Value {
        let Draft(id, services, resources) = self;
        let actions =
            services.iter().flat_map(|(service, names)| names.split(' ').map(move |name| format!("{service}:{name}")));
        let mut statement =
            json!({"Sid": id, "Effect": "Allow", "Action": Value::from_iter(actions), "Resource": resources});
        if id == OWN_GROUPS {
            statement["Condition"] =
                json!({"Null": {format!("aws:ResourceTag/kubernetes.io/cluster/{cluster}"): "false"}});
        }
        statement
    }
}

/// The nodes' roles. The provider's own names may be hashed, and only IAM knows the role in a profile.
fn roles(pools: &[Pool], arn: &dyn Fn(&str, &str, &str) -> String) -> Vec<String> {
    let named: Option<Vec<&str>> = pools.iter().map(|it| it.machine.node_role.as_deref().map(name_in)).collect();
    let mut paths = named.filter(|it| !it.is_empty()).map_or(vec!["*".to_owned()], |names| {
        names.iter().flat_map(|it| [it.to_string(), format!("*/{it}")]).collect()
    });
    paths.sort();
    paths.dedup();
    paths.iter().map(|path| arn("iam", "", &format!("role/{path}"))).collect()
}
