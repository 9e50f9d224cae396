//! Every action that remuda calls, or that AWS checks on its behalf.

use crate::spec::OnAws;
use crate::spec::Os;
use remuda_model::fleet::{MachineSpec, Pool, Strategy};

use crate::iam::Scope::{self, *};
use Access::*;
use When::*;

/// Who needs a grant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// `plan`, and so `apply` too.
    Read,
    /// Only `apply`.
    Write,
}

/// Something about a pool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum When {
    Always,
    Eks,
    Asg,
    Ec2,
    AmiType,
    KeyPair,
    OwnTemplate,
    OwnProfile,
    MayMakeProfile,
    AsgTargetGroups,
    EksTargetGroups,
    EksUpdate,
    Ec2Key,
    Spot,
    Windows,
    CreateRole,
    Boundary,
    NoBoundary,
    PlacementGroup,
    Reservation,
    Snapshot,
    HookRole,
    Replaces,
    Adopts,
}

/// Actions that are allowed on one scope if any pool meets any of the conditions.
#[derive(Debug)]
pub struct Grant {
    pub access: Access,
    pub when: &'static [When],
    pub scope: Scope,
    pub service: &'static str,
    /// With spaces between them.
    names: &'static str,
}

const fn grant(
    access: Access,
    when: &'static [When],
    scope: Scope,
    service: &'static str,
    names: &'static str,
) -> Grant {
    Grant {
        access,
        when,
        scope,
        service,
        names,
    }
}

const RESIZE: &str = "SetDesiredCapacity SuspendProcesses TerminateInstanceInAutoScalingGroup UpdateAutoScalingGroup";
const CONFIGURE: &str = "CreateOrUpdateTags DeleteTags SetInstanceProtection";
const INHERIT: &str = "AttachLoadBalancers DeleteLifecycleHook EnableMetricsCollection PutLifecycleHook PutNotificationConfiguration";
const TARGET_GROUPS: &str = "AttachLoadBalancerTargetGroups DetachLoadBalancerTargetGroups";

/// All grants.
#[rustfmt::skip]
pub const GRANTS: &[Grant] = &[
    grant(Read, &[Always], Anything, "sts", "GetCallerIdentity"),
    grant(Read, &[Always], Anything, "ec2", "DescribeImages DescribeInstances DescribeInstanceTypeOfferings DescribeInstanceTypes DescribeLaunchTemplates DescribeLaunchTemplateVersions DescribeRouteTables DescribeSecurityGroups DescribeSubnets DescribeVpcEndpoints GetEbsDefaultKmsKeyId"),
    grant(Read, &[KeyPair], Anything, "ec2", "DescribeKeyPairs"),
    grant(Read, &[AsgTargetGroups, EksTargetGroups, Replaces], Anything, "elasticloadbalancing", "DescribeTargetHealth"),
    grant(Read, &[PlacementGroup], Anything, "ec2", "DescribePlacementGroups"),
    grant(Read, &[Reservation], Anything, "ec2", "DescribeCapacityReservations"),
    grant(Read, &[Snapshot], Anything, "ec2", "DescribeSnapshots"),
    grant(Read, &[Eks, Asg, Replaces], Anything, "autoscaling", "DescribeAutoScalingGroups DescribeLifecycleHooks DescribeNotificationConfigurations DescribePolicies DescribeScheduledActions"),
    grant(Read, &[Eks, Asg], Anything, "autoscaling", "DescribeAccountLimits DescribeScalingActivities"),
    grant(Read, &[Replaces, Adopts], Anything, "autoscaling", "DescribeLaunchConfigurations"),
    grant(Read, &[Eks], Anything, "servicequotas", "GetAWSDefaultServiceQuota"),
    grant(Read, &[Always], Quotas, "servicequotas", "GetServiceQuota"),
    grant(Read, &[AmiType], PublicParameters, "ssm", "GetParameter"),
    grant(Read, &[Always], Cluster, "eks", "DescribeAccessEntry DescribeCluster"),
    grant(Read, &[Eks, Windows, Replaces, Adopts], Cluster, "eks", "DescribeNodegroup ListNodegroups"),
    grant(Read, &[Eks, Replaces], Cluster, "eks", "DescribeUpdate"),
    grant(Read, &[Always], NodeRoles, "iam", "GetRole ListInstanceProfilesForRole"),
    grant(Read, &[Eks, CreateRole], NodeRoles, "iam", "ListAttachedRolePolicies"),
    grant(Read, &[Windows], AnyRole, "iam", "ListAttachedRolePolicies"),
    grant(Read, &[OwnProfile, Adopts], NamedProfiles, "iam", "GetInstanceProfile"),
    grant(Read, &[CreateRole, Windows], Policies, "iam", "GetPolicy"),

    grant(Write, &[Always], NewInEc2, "ec2", "CreateLaunchTemplate RunInstances"),
    grant(Write, &[Always], LaunchParts, "ec2", "RunInstances"),
    grant(Write, &[Always], AtCreation, "ec2", "CreateTags"),
    grant(Write, &[Always], OwnInEc2, "ec2", "CreateTags DeleteLaunchTemplate DeleteTags RunInstances"),
    grant(Write, &[Asg, Ec2], OwnInEc2, "ec2", "TerminateInstances"),
    grant(Write, &[EksUpdate], OwnInEc2, "ec2", "CreateLaunchTemplateVersion"),
    grant(Write, &[Replaces], ClusterTagged, "ec2", "TerminateInstances"),
    grant(Write, &[OwnTemplate, Adopts], TakenInstances, "ec2", "CreateTags"),
    grant(Write, &[OwnTemplate, Adopts], TakenVolumes, "ec2", "CreateTags"),
    grant(Write, &[Ec2Key], Keys, "kms", "CreateGrant Decrypt DescribeKey GenerateDataKeyWithoutPlaintext ReEncryptFrom ReEncryptTo"),

    grant(Write, &[Asg], NewGroups, "autoscaling", "CreateAutoScalingGroup CreateOrUpdateTags"),
    grant(Write, &[Asg], OwnGroups, "autoscaling", RESIZE),
    grant(Write, &[Asg], OwnGroups, "autoscaling", CONFIGURE),
    grant(Write, &[Asg], OwnGroups, "autoscaling", "DeleteAutoScalingGroup"),
    grant(Write, &[Eks, Asg], OwnGroups, "autoscaling", INHERIT),
    grant(Write, &[AsgTargetGroups], OwnGroups, "autoscaling", TARGET_GROUPS),
    grant(Write, &[Eks], UnderNodeGroups, "autoscaling", RESIZE),
    grant(Write, &[Eks], UnderNodeGroups, "autoscaling", CONFIGURE),
    grant(Write, &[EksTargetGroups], UnderNodeGroups, "autoscaling", TARGET_GROUPS),
    grant(Write, &[Replaces], ClusterTagged, "autoscaling", RESIZE),
    grant(Write, &[Adopts], ClusterTagged, "autoscaling", "CreateOrUpdateTags"),
    grant(Write, &[Asg, Adopts, EksTargetGroups, Replaces], ClusterTagged, "autoscaling", "ResumeProcesses"),
    grant(Write, &[AsgTargetGroups, EksTargetGroups, Replaces], TargetGroups, "elasticloadbalancing", "DeregisterTargets RegisterTargets"),

    grant(Write, &[Eks], NewInEks, "eks", "CreateNodegroup"),
    grant(Write, &[Always], NewInEks, "eks", "TagResource"),
    grant(Write, &[Eks], OwnNodeGroups, "eks", "DeleteNodegroup TagResource UntagResource UpdateNodegroupConfig"),
    grant(Write, &[EksUpdate], OwnNodeGroups, "eks", "UpdateNodegroupVersion"),
    grant(Write, &[Replaces], Cluster, "eks", "UpdateNodegroupConfig"),
    grant(Write, &[Always], NewNodeEntries, "eks", "CreateAccessEntry"),
    grant(Write, &[CreateRole, Windows], NodeEntries, "eks", "DeleteAccessEntry"),

    grant(Write, &[Always], NodeRoles, "iam", "PassRole"),
    grant(Write, &[HookRole, Replaces, Adopts], HookRoles, "iam", "PassRole"),
    grant(Write, &[Eks, Asg, Spot], ServiceRoles, "iam", "CreateServiceLinkedRole"),
    grant(Write, &[Eks], AnyRole, "iam", "GetRole"),
    grant(Write, &[MayMakeProfile], MadeProfiles, "iam", "AddRoleToInstanceProfile CreateInstanceProfile DeleteInstanceProfile GetInstanceProfile RemoveRoleFromInstanceProfile TagInstanceProfile"),
    grant(Write, &[CreateRole], MadeRoles, "iam", "DeleteRole DetachRolePolicy TagRole"),
    grant(Write, &[NoBoundary], UnboundedRoles, "iam", "CreateRole DeleteRolePermissionsBoundary"),
    grant(Write, &[Boundary], BoundedRoles, "iam", "CreateRole PutRolePermissionsBoundary"),
    grant(Write, &[CreateRole], MadeRolePolicies, "iam", "AttachRolePolicy"),
    grant(Write, &[Windows], ClusterRolePolicy, "iam", "AttachRolePolicy"),
];

impl Grant {
    /// Its actions, without their service.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(' ')
    }

    /// Its actions, such as `ec2:RunInstances`.
    pub fn actions(&self) -> impl Iterator<Item = String> + use<> {
        let service = self.service;
        self.names().map(move |name| format!("{service}:{name}"))
    }
}

impl When {
    /// Whether it is so for a pool.
    pub fn holds(self, pool: &Pool) -> bool {
        let spec = &pool.machine;
        let on = |backend| spec.backend == backend;
        match self {
            Always => true,
            Eks => on("eks"),
            Asg => on("asg"),
            Ec2 => on("ec2"),
            AmiType => spec.aws().ami_type.is_some(),
            KeyPair => spec.aws().key_pair.is_some(),
            OwnTemplate => spec.aws().launch_template.is_some(),
            OwnProfile => spec.aws().instance_profile.is_some(),
            MayMakeProfile => !on("eks") && spec.aws().instance_profile.is_none(),
            AsgTargetGroups => on("asg") && !pool.settings.target_groups.is_empty(),
            EksTargetGroups => on("eks") && !pool.settings.target_groups.is_empty(),
            EksUpdate => pool.rollout.strategy == Strategy::Delegate,
            Ec2Key => on("ec2") && keys(spec).next().is_some(),
            Spot => spec.aws().spot.is_some(),
            Windows => spec.aws().os == Os::Windows,
            CreateRole => spec.aws().create_role,
            Boundary => spec.aws().create_role && pool.settings.aws().role_boundary.is_some(),
            NoBoundary => spec.aws().create_role && pool.settings.aws().role_boundary.is_none(),
            PlacementGroup => spec.aws().placement.group.is_some(),
            Reservation => spec.aws().capacity_reservation.id.is_some(),
            Snapshot => spec.aws().disks().any(|disk| disk.snapshot.is_some()),
            HookRole => pool
                .settings
                .aws()
                .lifecycle_hooks
                .iter()
                .any(|hook| hook.role.is_some()),
            Replaces => pool.replaces.is_some(),
            Adopts => pool.adopts.is_some(),
        }
    }
}

/// The KMS keys of a spec's disks.
pub(crate) fn keys(spec: &MachineSpec) -> impl Iterator<Item = &String> {
    spec.aws()
        .volumes
        .iter()
        .map(|volume| &volume.disk)
        .chain([&spec.aws().disk])
        .filter_map(|disk| disk.kms_key.as_ref())
}
