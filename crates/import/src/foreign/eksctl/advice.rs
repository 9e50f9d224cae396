//! What to do about each field of a node group that a pool cannot state.

const AS_A_MAP: &str = "write them as a map, like `{tier: web}`";
const IN_ITS_TEMPLATE: &str =
    "with `launchTemplate`, set it in the template; otherwise new machines go without it";
const IN_A_TEMPLATE: &str =
    "new machines go without it; an `eks` pool can have it in a `launchTemplate` of your own";

/// By the field's path within its group. An entry also covers all below it.
const ADVICE: &[(&str, &str)] = &[
    (
        "additionalVolumes",
        "new machines get a volume with only the settings that its type takes",
    ),
    (
        "asgMetricsCollection",
        "new groups publish no metrics until you enable them",
    ),
    (
        "asgSuspendProcesses",
        "remuda decides which processes its groups suspend",
    ),
    ("capacityReservation", IN_ITS_TEMPLATE),
    (
        "classicLoadBalancerNames",
        "new machines do not join it; move to a target group, and use `targetGroupARNs`",
    ),
    (
        "containerRuntime",
        "new machines run their image's own container runtime",
    ),
    ("cpuCredits", IN_A_TEMPLATE),
    (
        "ebsOptimized",
        "new machines get their instance type's default",
    ),
    ("efaEnabled", IN_ITS_TEMPLATE),
    ("enableDetailedMonitoring", IN_A_TEMPLATE),
    ("enclaveEnabled", IN_A_TEMPLATE),
    (
        "iam",
        "a role that remuda creates lacks it; to keep the group's role, name it in `iam.instanceRoleARN`",
    ),
    ("instanceMarketOptions", IN_ITS_TEMPLATE),
    ("instanceSelector", "list the types that you want instead"),
    ("instancesDistribution", "new groups go without it"),
    ("labels", AS_A_MAP),
    (
        "maxInstanceLifetime",
        "AWS would end machines without draining them, so remuda's groups set no lifetime",
    ),
    (
        "nodeRepairConfig",
        "only a managed group takes it, with `enabled: true`",
    ),
    ("outpostARN", "list the Outpost's subnets in `subnets`"),
    ("placement", IN_ITS_TEMPLATE),
    (
        "propagateASGTags",
        "remuda tags the groups of a pool with a size range for the autoscaler by itself",
    ),
    (
        "releaseVersion",
        "it must be a release of a managed group's image family, for `metadata.version`",
    ),
    (
        "spot",
        "only managed groups take it; here, use `instancesDistribution`",
    ),
    (
        "ssh.enableSsm",
        "nothing to do if the nodes' role has the policy AmazonSSMManagedInstanceCore",
    ),
    (
        "ssh.publicKey",
        "import the key into EC2, and name it in `ssh.publicKeyName`",
    ),
    (
        "ssh.publicKeyPath",
        "import the key into EC2, and name it in `ssh.publicKeyName`",
    ),
    (
        "ssh",
        "remuda opens no port; list a group that admits SSH in `securityGroups.attachIDs`",
    ),
    ("tags", AS_A_MAP),
    (
        "volumeName",
        "remuda sets the disk that holds pods' files; list any other in `additionalVolumes`",
    ),
];

/// The fix for a field that is not carried over.
pub(super) fn advice(path: &str) -> Option<&'static str> {
    let covers = |field: &str| {
        path.strip_prefix(field)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    ADVICE
        .iter()
        .find(|(field, _)| covers(field))
        .map(|(_, fix)| *fix)
}
