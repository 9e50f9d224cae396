//! The resources and conditions that a statement is limited to.

use std::collections::{BTreeMap, BTreeSet};

use crate::spec::OnAws;
use crate::spec::{AwsCluster, Os};
use remuda_model::fleet::Pool;
use remuda_model::names::FLEET;
use serde_json::{Value, json};

use crate::iam::When;
use crate::iam::grants::keys;
use crate::iam::names::{
    CLUSTER_TAG, PROFILE_PATH, name_in, partition, policy_arn, readable, role_stem,
};
use crate::iam::nodes;

/// What a statement applies to. Its name is the statement's `Sid`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Scope {
    /// For actions that AWS cannot limit.
    Anything,
    Quotas,
    PublicParameters,
    /// The cluster, with its node groups and access entries.
    Cluster,
    /// What is given the Fleet's tags by the same call.
    NewInEc2,
    /// What a launch uses, and does not own.
    LaunchParts,
    AtCreation,
    OwnInEc2,
    /// Instances and Auto Scaling groups with the cluster's tag.
    ClusterTagged,
    /// The cluster's instances, as they are given the Fleet's tags.
    TakenInstances,
    /// Their volumes, which have no tag to tell them by.
    TakenVolumes,
    TargetGroups,
    Keys,
    NewGroups,
    OwnGroups,
    /// The Auto Scaling groups of the cluster's managed node groups.
    UnderNodeGroups,
    NewInEks,
    OwnNodeGroups,
    NewNodeEntries,
    NodeEntries,
    NodeRoles,
    /// For reading roles that no file names.
    AnyRole,
    /// For the role of a lifecycle hook. No file names that of an inherited one.
    HookRoles,
    ServiceRoles,
    NamedProfiles,
    MadeProfiles,
    Policies,
    MadeRoles,
    /// Those of the pools that name a permissions boundary, within it.
    BoundedRoles,
    /// Those of the pools that name none.
    UnboundedRoles,
    MadeRolePolicies,
    ClusterRolePolicy,
}

/// The Fleet that a policy is for.
pub(crate) struct Subject<'a> {
    pub fleet: &'a str,
    pub aws: &'a AwsCluster,
    pub pools: &'a [Pool],
    /// A name that is longer is matched by its start, so that like names share one pattern.
    pub longest_name: usize,
}

impl Subject<'_> {
    /// The resources of each of a scope's statements, and its condition or null.
    pub(super) fn statements(&self, scope: Scope) -> Vec<(BTreeSet<String>, Value)> {
        if scope != Scope::BoundedRoles {
            return vec![self.limits(scope)];
        }
        // One statement for all would let each role take any other's boundary.
        let mut sharing: BTreeMap<_, Vec<Pool>> = BTreeMap::new();
        for pool in self.having(When::Boundary) {
            sharing
                .entry(&pool.settings.aws().role_boundary)
                .or_default()
                .push(pool.clone());
        }
        sharing
            .values()
            .map(|pools| Subject { pools, ..*self }.limits(scope))
            .collect()
    }

    fn limits(&self, scope: Scope) -> (BTreeSet<String>, Value) {
        let cluster = &self.aws.eks_cluster;
        let partition = partition(&self.aws.region);
        let tagged = |kind: &str| {
            let fleet = format!("aws:{kind}Tag/{FLEET}");
            let of = format!("aws:{kind}Tag/{CLUSTER_TAG}");
            json!({"StringEquals": {fleet: self.fleet, of: cluster}})
        };
        let equals = |key: &str, values: Value| json!({"StringEquals": {key: values}});
        let ec2 =
            |kinds: &[&str]| self.regional("ec2", kinds.iter().map(|kind| format!("{kind}/*")));
        let groups =
            |name: &str| self.regional("autoscaling", [format!("autoScalingGroup:*{name}")]);
        let eks = |within: Vec<String>| {
            self.regional(
                "eks",
                within.into_iter().chain([format!("cluster/{cluster}")]),
            )
        };
        let in_cluster =
            json!({format!("aws:ResourceTag/kubernetes.io/cluster/{cluster}"): "false"});
        let plain = |resources| (resources, Value::Null);
        let own = ["instance", "launch-template", "volume"];
        let stem = format!("remuda-{}-*", readable(cluster));
        match scope {
            Scope::Anything => plain(["*".to_owned()].into()),
            Scope::Quotas => plain(self.regional("servicequotas", ["*".to_owned()])),
            Scope::PublicParameters => plain(
                [format!(
                    "arn:{partition}:ssm:{}::parameter/aws/service/*",
                    self.aws.region
                )]
                .into(),
            ),
            Scope::Cluster => plain(eks(vec![
                format!("nodegroup/{cluster}/*"),
                format!("access-entry/{cluster}/*"),
            ])),
            Scope::NewInEc2 => (ec2(&own), tagged("Request")),
            Scope::LaunchParts => {
                let mut parts = vec![
                    "image",
                    "network-interface",
                    "security-group",
                    "snapshot",
                    "subnet",
                    "volume",
                ];
                parts.extend(self.any(When::KeyPair).then_some("key-pair"));
                parts.extend(self.any(When::Spot).then_some("spot-instances-request"));
                parts.extend(self.any(When::PlacementGroup).then_some("placement-group"));
                parts.extend(
                    self.any(When::Reservation)
                        .then_some("capacity-reservation"),
                );
                if self.any(When::Replaces) {
                    // An inherited template may name a reservation, and a placement group beside its security groups.
                    parts.retain(|part| !part.ends_with("-group"));
                    parts.extend(["*-group", "capacity-reservation"]);
                }
                // Another's template can name anything, and tags nothing.
                let mut all = ec2(if self.any(When::OwnTemplate) || self.any(When::Adopts) {
                    &["*"]
                } else {
                    &parts
                });
                let specs = self.pools.iter().map(|pool| &pool.machine);
                let groups = specs.flat_map(|spec| {
                    [
                        &spec.aws().capacity_reservation.resource_group,
                        &spec.aws().placement.host_resource_group,
                    ]
                });
                all.extend(groups.flatten().cloned());
                plain(all)
            }
            Scope::AtCreation => (
                ec2(&["*"]),
                equals(
                    "ec2:CreateAction",
                    json!(["CreateLaunchTemplate", "RunInstances"]),
                ),
            ),
            Scope::OwnInEc2 => (ec2(&["*"]), tagged("Resource")),
            Scope::ClusterTagged => (
                &ec2(&["instance"]) | &groups(""),
                json!({"Null": in_cluster}),
            ),
            Scope::TakenInstances => {
                let mut condition = tagged("Request");
                condition["Null"] = in_cluster;
                (ec2(&["instance"]), condition)
            }
            Scope::TakenVolumes => (ec2(&["volume"]), tagged("Request")),
            // No file names those of a group that is taken over.
            Scope::TargetGroups if self.any(When::Replaces) => {
                plain(self.regional("elasticloadbalancing", ["targetgroup/*".to_owned()]))
            }
            Scope::TargetGroups => plain(
                self.pools
                    .iter()
                    .flat_map(|pool| pool.settings.target_groups.clone())
                    .collect(),
            ),
            Scope::Keys => {
                // IAM does not resolve an alias.
                let key = |key: &String| {
                    if key.contains("alias/") {
                        "*".to_owned()
                    } else {
                        name_in(key).to_owned()
                    }
                };
                let ids = self
                    .having(When::Ec2Key)
                    .flat_map(|pool| keys(&pool.machine))
                    .map(key);
                let via =
                    json!({"StringLike": {"kms:ViaService": format!("ec2.{}.*", self.aws.region)}});
                (
                    self.regional("kms", ids.map(|id| format!("key/{}", self.pattern(&id)))),
                    via,
                )
            }
            Scope::NewGroups => (
                groups(&format!(":autoScalingGroupName/{stem}")),
                tagged("Request"),
            ),
            Scope::OwnGroups => (groups(""), tagged("Resource")),
            Scope::UnderNodeGroups => (
                groups(""),
                equals("aws:ResourceTag/eks:cluster-name", json!(cluster)),
            ),
            Scope::NewInEks => {
                let adopted = self
                    .having(When::Eks)
                    .filter_map(|pool| pool.adopts.as_deref())
                    .map(|name| self.pattern(name));
                let names = adopted.chain(self.any(When::Eks).then(|| "remuda-*".to_owned()));
                let within = names.map(|name| format!("nodegroup/{cluster}/{name}/*"));
                (
                    eks(within
                        .chain([format!("access-entry/{cluster}/*")])
                        .collect()),
                    tagged("Request"),
                )
            }
            Scope::OwnNodeGroups => (
                self.regional("eks", [format!("nodegroup/{cluster}/*")]),
                tagged("Resource"),
            ),
            Scope::NewNodeEntries => (
                eks(Vec::new()),
                equals("eks:accessEntryType", json!(["EC2_LINUX", "EC2_WINDOWS"])),
            ),
            Scope::NodeEntries => {
                let pools = self
                    .pools
                    .iter()
                    .filter(|pool| When::CreateRole.holds(pool) || When::Windows.holds(pool));
                let roles = pools.filter_map(|pool| self.role_of(pool));
                plain(self.regional(
                    "eks",
                    roles.map(|role| format!("access-entry/{cluster}/role/*/{role}/*")),
                ))
            }
            Scope::NodeRoles => plain(
                self.pools
                    .iter()
                    .flat_map(|pool| self.role_arns(pool))
                    .collect(),
            ),
            Scope::AnyRole => plain(self.global(["role/*".to_owned()])),
            Scope::HookRoles => {
                let hooks = self
                    .pools
                    .iter()
                    .flat_map(|pool| &pool.settings.aws().lifecycle_hooks);
                let roles = match self.any(When::Replaces) || self.any(When::Adopts) {
                    true => self.global(["role/*".to_owned()]),
                    false => hooks.filter_map(|hook| hook.role.clone()).collect(),
                };
                (
                    roles,
                    equals("iam:PassedToService", json!("autoscaling.amazonaws.com")),
                )
            }
            Scope::ServiceRoles => {
                let services = [
                    (When::Asg, "autoscaling"),
                    (When::Eks, "eks-nodegroup"),
                    (When::Spot, "spot"),
                ];
                let services = services.into_iter().filter(|(when, _)| self.any(*when));
                let services = services.map(|(_, name)| format!("{name}.amazonaws.com"));
                (
                    self.global(["role/aws-service-role/*".to_owned()]),
                    equals("iam:AWSServiceName", services.collect()),
                )
            }
            Scope::NamedProfiles if self.any(When::Adopts) => {
                plain(self.global(["instance-profile/*".to_owned()]))
            }
            Scope::NamedProfiles => {
                let names = self
                    .pools
                    .iter()
                    .filter_map(|pool| pool.machine.aws().instance_profile.as_deref());
                plain(
                    names
                        .flat_map(|name| {
                            self.at_any_path("instance-profile", &self.pattern(name_in(name)))
                        })
                        .collect(),
                )
            }
            // One that does not exist yet is asked for without its path.
            Scope::MadeProfiles => {
                plain(self.global(
                    ["/", PROFILE_PATH].map(|path| format!("instance-profile{path}{stem}")),
                ))
            }
            Scope::Policies => plain(self.global(["policy/*".to_owned()])),
            Scope::MadeRoles => plain(self.made_roles(When::CreateRole)),
            Scope::UnboundedRoles => plain(self.made_roles(When::NoBoundary)),
            Scope::BoundedRoles => {
                let names = self
                    .having(When::Boundary)
                    .filter_map(|pool| pool.settings.aws().role_boundary.as_ref());
                let arns = BTreeSet::from_iter(names.map(|name| policy_arn(partition, name)));
                (
                    self.made_roles(When::Boundary),
                    equals("iam:PermissionsBoundary", arns.into_iter().collect()),
                )
            }
            Scope::MadeRolePolicies => {
                let of = |pool: &Pool| {
                    nodes::policies(
                        partition,
                        When::Windows.holds(pool),
                        &pool.settings.aws().role_policies,
                    )
                };
                (
                    self.made_roles(When::CreateRole),
                    equals(
                        "iam:PolicyARN",
                        BTreeSet::from_iter(self.having(When::CreateRole).flat_map(of))
                            .into_iter()
                            .collect(),
                    ),
                )
            }
            Scope::ClusterRolePolicy => {
                let policy = policy_arn(partition, nodes::RESOURCE_CONTROLLER);
                (
                    self.global(["role/*".to_owned()]),
                    equals("iam:PolicyARN", policy.into()),
                )
            }
        }
    }

    pub(super) fn any(&self, when: When) -> bool {
        self.having(when).next().is_some()
    }

    fn having(&self, when: When) -> impl Iterator<Item = &Pool> {
        self.pools.iter().filter(move |pool| when.holds(pool))
    }

    /// The account is not known offline, and a policy only ever acts within its own.
    fn regional(
        &self,
        service: &str,
        resources: impl IntoIterator<Item = String>,
    ) -> BTreeSet<String> {
        let partition = partition(&self.aws.region);
        let region = &self.aws.region;
        resources
            .into_iter()
            .map(|resource| format!("arn:{partition}:{service}:{region}:*:{resource}"))
            .collect()
    }

    fn global(&self, resources: impl IntoIterator<Item = String>) -> BTreeSet<String> {
        let partition = partition(&self.aws.region);
        resources
            .into_iter()
            .map(|resource| format!("arn:{partition}:iam::*:{resource}"))
            .collect()
    }

    fn at_any_path(&self, kind: &str, name: &str) -> BTreeSet<String> {
        self.global([format!("{kind}/{name}"), format!("{kind}/*/{name}")])
    }

    fn pattern(&self, name: &str) -> String {
        match name.char_indices().nth(self.longest_name) {
            Some((end, _)) => format!("{}*", &name[..end]),
            None => name.to_owned(),
        }
    }

    /// A pattern for the name of a pool's role. Only IAM knows which role a profile holds.
    fn role_of(&self, Pool { machine, .. }: &Pool) -> Option<String> {
        match &machine.aws().node_role {
            Some(role) => Some(self.pattern(name_in(role))),
            None if machine.aws().create_role => {
                Some(role_stem(&self.aws.eks_cluster, machine.aws().os == Os::Windows) + "*")
            }
            None => machine
                .aws()
                .instance_profile
                .as_ref()
                .map(|_| "*".to_owned()),
        }
    }

    fn role_arns(&self, pool: &Pool) -> BTreeSet<String> {
        let Some(name) = self.role_of(pool) else {
            return BTreeSet::new();
        };
        match &pool.machine.aws().node_role {
            Some(arn) if arn.starts_with("arn:") && !name.ends_with('*') => [arn.clone()].into(),
            Some(_) => self.at_any_path("role", &name),
            None => self.global([format!("role/{name}")]),
        }
    }

    fn made_roles(&self, when: When) -> BTreeSet<String> {
        self.global(
            self.having(when)
                .filter_map(|pool| Some(format!("role/{}", self.role_of(pool)?))),
        )
    }
}
