//! Every field of a Fleet. The descriptions appear in editors, in the CRD and in `docs/reference/fleet.md`.

use super::formats::*;
use super::lifecycle::{HOOK, NODE_REPAIR};
use super::servers::{AFFINITY, INSTALL};
use super::serving::{AUTOSCALER, AUTOSCALING, HOURLY_PRICE, OPERATOR, UPKEEP};
use super::siting::{CAPACITY_RESERVATION, PLACEMENT};
use crate::problem::Fault;
use crate::shape::Field;
use crate::shape::Shape::{self, Anything, Count, Document, Either, Flag, List, Map, Record, Refused, Text};

/// No cluster has more nodes.
const NODES: Shape = Count(0, 100_000);
/// The bounds of a disk's numbers depend on its type, so a rule checks them.
const DISK_NUMBER: Shape = Count(0, i32::MAX as u32);

/// A whole Fleet document.
pub static FLEET: Shape = Record(&[&[
    Field::new("apiVersion", Text(&API_VERSION), "The version of this format.").required(),
    Field::new("kind", Text(&KIND), "Always Fleet.").required(),
    Field::new("metadata", Record(&[METADATA]), "The Fleet's name, and the usual metadata of an object.").required(),
    Field::new("spec", Record(&[SPEC]), "The cluster and its pools.").required(),
    Field::new("status", Anything, IGNORED),
]]);

const IGNORED: &str = "Accepted as on any Kubernetes object, and ignored.";

const METADATA: &[Field] = &[
    Field::new(
        "name",
        Text(&FLEET_NAME),
        "Up to 63 lower-case letters, digits, `-` and `.`. It marks the machines that the Fleet owns, so a \
         renamed Fleet does not own the old ones.",
    )
    .required(),
    Field::new("namespace", Anything, IGNORED),
    Field::new("labels", Anything, IGNORED),
    Field::new("annotations", Anything, IGNORED),
    Field::new("uid", Anything, IGNORED),
    Field::new("resourceVersion", Anything, IGNORED),
    Field::new("generation", Anything, IGNORED),
    Field::new("generateName", Anything, IGNORED),
    Field::new("creationTimestamp", Anything, IGNORED),
    Field::new("deletionTimestamp", Anything, IGNORED),
    Field::new("deletionGracePeriodSeconds", Anything, IGNORED),
    Field::new("finalizers", Anything, IGNORED),
    Field::new("ownerReferences", Anything, IGNORED),
    Field::new("managedFields", Anything, IGNORED),
    Field::new("selfLink", Anything, IGNORED),
];

const SPEC: &[Field] = &[
    Field::new(
        "pools",
        List(&Record(&[POOL_ONLY, MACHINE, SETTINGS])),
        "The node pools, in the order in which they roll. Write `[]` to prune the last one.",
    )
    .required()
    .known_as(&["nodePools", "nodeGroups", "managedNodeGroups", "workerNodes"]),
    Field::new(
        "kubernetesVersion",
        Text(&VERSION),
        "The nodes' minor version, such as \"1.34\". Default: the cluster's.",
    )
    .known_as(&["version", "k8sVersion"]),
    Field::new("aws", Record(&[AWS]), "Where the machines live. Any pool on AWS needs it."),
    Field::new("maxParallelPools", Count(1, 1000), "How many pools may replace or remove nodes at once. Default: 1."),
    Field::new(
        "defaults",
        Record(&[MACHINE, SETTINGS, NEVER_DEFAULTS]),
        "Fields for every pool: any but `name`, `replaces` and `adopts`.",
    ),
    Field::new("clusterApi", Record(&[CLUSTER_API]), "Makes the pools Cluster API objects."),
    Field::new("autoscaler", Record(&[AUTOSCALER]), "Cluster Autoscaler's settings, for `render autoscaler`."),
    Field::new("operator", Record(&[OPERATOR]), "What `serve` may delete."),
];

const CLUSTER_API: &[Field] = &[
    Field::new("cluster", Text(&FLEET_NAME), "The name of the Cluster object.")
        .required()
        .known_as(&["clusterName", "name"]),
    Field::new("namespace", Text(&NAMESPACE), "Its namespace in the management cluster. Default: default."),
    Field::new(
        "version",
        Text(&FULL_VERSION),
        "The full version in the objects of new groups of its minor version, such as v1.34.2. Default: patch 0.",
    ),
];

const AWS: &[Field] = &[
    Field::new("region", Text(&REGION), "The cluster's region.").required(),
    Field::new("eksCluster", Text(&CLUSTER), "The EKS cluster's name.").required().known_as(&[
        "cluster",
        "clusterName",
        "name",
    ]),
];

pub(super) const POOL_ONLY: &[Field] = &[
    Field::new(
        "name",
        Text(&POOL_NAME),
        "Up to 63 lower-case letters, digits and `-`. Its nodes carry it as `remuda.dev/pool`. A new name is a \
         new pool, and `--prune` deletes the old one.",
    )
    .required(),
    Field::new(
        "replaces",
        Map(&LABEL_KEY, &LABEL_VALUE),
        "Labels of existing nodes. Nodes that have them all are drained and removed as the pool's own become \
         ready.",
    ),
    Field::new(
        "adopts",
        Text(&GROUP),
        "An existing group of the pool's backend. If its machines are what the pool describes, it becomes the \
         pool's own and no node is replaced. Otherwise `replaces` takes the nodes over, and without that the plan \
         is blocked.",
    ),
];

const NEVER_DEFAULTS: &[Field] = &[
    Field::new("name", Refused(no_default), "Not allowed."),
    Field::new("replaces", Refused(no_default), "Not allowed."),
    Field::new("adopts", Refused(no_default), "Not allowed."),
];

fn no_default() -> Fault {
    Fault::new("this field differs for each pool, so it has no default", "move it to a pool")
}

/// The fields that make up a pool's generation.
pub(super) const MACHINE: &[Field] = &[
    Field::new(
        "backend",
        Text(&BACKEND),
        "What launches the machines: a managed node group, Auto Scaling groups, single instances or bare metal. \
         Default: `ec2` with `image`, otherwise `eks`.",
    ),
    Field::new(
        "kubernetesVersion",
        Text(&VERSION),
        "Picks the image of an `amiType`. It may trail the Fleet's, and not lead it. With `image`, a change \
         replaces nothing. Default: the Fleet's.",
    )
    .known_as(&["version"]),
    Field::new(
        "instanceTypes",
        List(&Text(&INSTANCE_TYPE)),
        "EC2 instance types, all of one architecture. A pool on AWS needs one, unless its `launchTemplate` has \
         it.",
    )
    .known_as(&["machineType"]),
    Field::new(
        "amiType",
        Text(&AMI_TYPE),
        "An image family that EKS publishes. Excludes `image`. Default: `BOTTLEROCKET_x86_64` on `eks`, and \
         otherwise standard AL2023 for the instance types' architecture.",
    )
    .known_as(&["amiFamily"]),
    Field::new(
        "releaseVersion",
        Text(&RELEASE),
        "The release of the `amiType` to run, as EKS spells it. Default: the newest, looked up once.",
    )
    .known_as(&["amiVersion", "amiReleaseVersion"]),
    Field::new("image", Text(&IMAGE), "An AMI's id, or on `tinkerbell` a disk image's URL. Excludes `amiType`.")
        .known_as(&["ami", "amiId", "imageId", "nodeImage"]),
    Field::new("os", Text(&OS), "How `image` joins the cluster. Default: `al2023`, or what `amiType` implies."),
    Field::new("nodeRole", Text(&ROLE), "The nodes' IAM role, by name or ARN.").known_as(&[
        "role",
        "iamRole",
        "nodeRoleArn",
    ]),
    Field::new(
        "createRole",
        Either(&Flag, &Record(&[NEW_ROLE])),
        "Whether remuda creates the role, under the name in `nodeRole` if there is one. Excludes \
         `instanceProfile`. A change to its fields replaces no node. Default: false.",
    )
    .known_as(&["createIam"]),
    Field::new("instanceProfile", Text(&PROFILE), "The nodes' instance profile, by name or ARN.")
        .known_as(&["iamInstanceProfile"]),
    Field::new("disk", Record(&[DISK]), "The root disk.").known_as(&["rootVolume", "rootDisk"]),
    Field::new(
        "volumes",
        List(&Record(&[DEVICE_NAME, DISK])),
        "More disks. Each has a `device` and the fields of `disk`, and needs `sizeGiB` or `snapshot`.",
    )
    .known_as(&["extraVolumes", "additionalVolumes"]),
    Field::new("spot", Either(&Flag, &Record(&[SPOT])), "`true` for spot machines only, or a mix. Default: false.")
        .known_as(&["capacityType"]),
    Field::new("capacityReservation", Record(&[CAPACITY_RESERVATION]), "Reserved capacity, or a Capacity Block."),
    Field::new("placement", Record(&[PLACEMENT]), "A placement group, and tenancy."),
    Field::new("efa", Flag, "Whether a machine gets every Elastic Fabric Adapter that it takes. Default: false.")
        .known_as(&["efaEnabled", "enableEfaSupport"]),
    Field::new("subnets", List(&Text(&SUBNET)), "Subnet ids. Default: those of the Ready nodes.").known_as(&["subnetIds"]),
    Field::new(
        "securityGroups",
        List(&Text(&SECURITY_GROUP)),
        "Security group ids, among which the word `cluster` stands for the cluster's own. Default: those of the Ready nodes.",
    )
    .known_as(&["securityGroupIds"]),
    Field::new("keyPair", Text(&KEY_PAIR), "The name of an EC2 key pair, for SSH.").known_as(&["keyName", "sshKey"]),
    Field::new("instanceMetadata", Record(&[INSTANCE_METADATA]), "Access to the instance metadata service.")
        .known_as(&["metadataOptions"]),
    Field::new("maxPods", Count(1, 10_000), "The kubelet's limit on pods. Default: what the instance type allows.")
        .known_as(&["maxPodsPerNode"]),
    Field::new("kubelet", Record(&[KUBELET]), "The kubelet's settings."),
    Field::new("bootstrap", Record(&[BOOTSTRAP]), "Your additions to the machines' user data.").known_as(&["userData"]),
    Field::new(
        "launchTemplate",
        Either(&Text(&TEMPLATE_NAME), &Record(&[LAUNCH_TEMPLATE])),
        "A launch template of your own, by name or as a map. Only for `eks`. Default: one that remuda makes.",
    ),
    Field::new(
        "hardwareSelector",
        Map(&LABEL_KEY, &LABEL_VALUE),
        "Labels that a server's Hardware must have. Only for `tinkerbell`.",
    ),
    Field::new(
        "hardwareAffinity",
        Record(&[AFFINITY]),
        "Which Hardware to use, and which first. Only for `tinkerbell`.",
    ),
    Field::new("install", Record(&[INSTALL]), "How the image gets onto a server. Only for `tinkerbell`."),
];

/// The fields that change with no node replaced.
pub(super) const SETTINGS: &[Field] = &[
    Field::new(
        "size",
        Either(&NODES, &Record(&[RANGE])),
        "A count of nodes, or a range if an autoscaler owns the count. Surplus nodes are drained first. Every \
         pool needs one.",
    )
    .known_as(&["replicas", "count", "quantity", "desiredCapacity", "desiredSize"]),
    Field::new(
        "zones",
        List(&Text(&ZONE)),
        "Zones of the cluster's region. Nodes in a zone that leaves the list are drained and removed. Default: \
         each zone with a subnet.",
    )
    .known_as(&["availabilityZones", "az", "azs"]),
    Field::new("labels", Map(&NODE_LABEL_KEY, &LABEL_VALUE), "Node labels.").known_as(&["nodeLabels"]),
    Field::new(
        "taints",
        List(&Either(&Text(&TAINT), &Record(&[TAINT_FIELDS]))),
        "Node taints. Each is `key=value:Effect`, `key:Effect` or a map.",
    ),
    Field::new("tags", Map(&TAG_KEY, &TAG_VALUE), "AWS tags."),
    Field::new("targetGroups", List(&Text(&TARGET_GROUP)), "The ARNs of load balancer target groups to join.")
        .known_as(&["targetGroupArns"]),
    Field::new("lifecycleHooks", List(&Record(&[HOOK])), "Auto Scaling's lifecycle hooks. Only for `eks` and `asg`."),
    Field::new(
        "nodeRepair",
        Either(&Flag, &Record(&[NODE_REPAIR])),
        "Whether EKS repairs unhealthy nodes, or how. Only for `eks`. Default: off, unless a group inherits it.",
    )
    .known_as(&["nodeRepairConfig"]),
    Field::new(
        "capacity",
        Map(&RESOURCE, &QUANTITY),
        "What pods can use on one node, such as `{cpu: 3920m, memory: 14Gi, pods: 58}`. It informs rehearsals and \
         configures nothing. Default: from the instance type, or from the smallest node on a matching server.",
    ),
    Field::new("paused", Flag, "Stops all changes to the pool. Default: false."),
    Field::new("rollout", Record(&[ROLLOUT]), "How fast and how carefully nodes are replaced.")
        .known_as(&["updateConfig", "rollingUpdate"]),
    Field::new("autoscaling", Record(&[AUTOSCALING]), "How the pool is shown to Cluster Autoscaler."),
    Field::new(
        "hourlyPrice",
        Text(&HOURLY_PRICE),
        "What one machine costs in an hour, in any one currency. It prices a rollout in `plan`, and a node for \
         the autoscaler.",
    )
    .known_as(&["price", "cost"]),
    Field::new("upkeep", Record(&[UPKEEP]), "Maintenance windows, repairs and a greatest age.")
        .known_as(&["maintenance"]),
];

const NEW_ROLE: &[Field] = &[
    Field::new("ebsCsi", Flag, "Whether the role gets the EBS CSI driver's policy. Default: false."),
    Field::new(
        "policies",
        List(&Text(&POLICY)),
        "More policies: ARNs, or the names of AWS's own, such as `AmazonSSMManagedInstanceCore`.",
    )
    .known_as(&["attachPolicyARNs"]),
    Field::new("permissionsBoundary", Text(&POLICY), "A policy that bounds the role, named like those in `policies`.")
        .known_as(&["instanceRolePermissionsBoundary", "rolePermissionsBoundary"]),
];

const KUBELET: &[Field] = &[
    Field::new("config", Document, "Fields of a KubeletConfiguration, merged over the image's.")
        .known_as(&["kubeletExtraConfig"]),
    Field::new(
        "flags",
        List(&Text(&KUBELET_FLAG)),
        "Flags such as `--v=2`, in order, with no spaces, quotes, `$` or backticks.",
    )
    .known_as(&["args", "extraArgs"]),
];

const BOOTSTRAP: &[Field] = &[
    Field::new("before", Text(&SCRIPT), "Commands to run before the kubelet starts: shell, or PowerShell on Windows.")
        .known_as(&["preBootstrapCommands"]),
    Field::new("after", Text(&SCRIPT), "Commands to run after the bootstrap script of AL2 or Windows.")
        .known_as(&["postBootstrapCommands"]),
    Field::new(
        "settings",
        Text(&SCRIPT),
        "Text that is merged over remuda's own: a whole NodeConfig on AL2023, TOML on Bottlerocket.",
    ),
];

const LAUNCH_TEMPLATE: &[Field] = &[
    Field::new("name", Text(&TEMPLATE_NAME), "The template's name. It or `id` is needed."),
    Field::new("id", Text(&TEMPLATE_ID), "The template's id. Excludes `name`."),
    Field::new(
        "version",
        Text(&TEMPLATE_VERSION),
        "A version's number. `$Latest` is refused. Default: its default version, looked up once.",
    ),
];

const RANGE: &[Field] = &[
    Field::new("min", NODES, "The fewest nodes.").required().known_as(&["minSize", "minimum"]),
    Field::new("max", NODES, "The most nodes.").required().known_as(&["maxSize", "maximum"]),
];

const DEVICE_NAME: &[Field] =
    &[Field::new("device", Text(&DEVICE), "Where the disk is attached, such as `/dev/xvdf`.")
        .required()
        .known_as(&["deviceName"])];

const DISK: &[Field] = &[
    Field::new("sizeGiB", DISK_NUMBER, "The size in GiB. Default: 20 for the root disk, or 50 on Windows.")
        .known_as(&["size", "diskSize", "volumeSize"]),
    Field::new("type", Text(&DISK_TYPE), "The EBS volume type. Default: gp3.").known_as(&["volumeType"]),
    Field::new("iops", DISK_NUMBER, "Provisioned IOPS, which io1 and io2 need. Default: 3,000 on gp3."),
    Field::new("throughput", DISK_NUMBER, "MiB/s, for gp3 only. Default: 125."),
    Field::new("encrypted", Flag, "Whether the disk is encrypted. Default: true."),
    Field::new(
        "kmsKey",
        Text(&KMS_KEY),
        "A KMS key's id, ARN or `alias/NAME`. Needs encryption. Default: the account's key for EBS.",
    )
    .known_as(&["kmsKeyId", "encryptionKey"]),
    Field::new(
        "snapshot",
        Text(&SNAPSHOT),
        "The EBS snapshot that it starts as. Only in `volumes`, or in `disk` on Bottlerocket.",
    )
    .known_as(&["snapshotId"]),
];

const SPOT: &[Field] = &[
    Field::new("onDemandBase", NODES, "Machines in each zone that are always on demand. Default: 0.")
        .known_as(&["onDemandBaseCapacity"]),
    Field::new("onDemandPercent", Count(0, 100), "The share of the rest that is on demand. Default: 0.")
        .known_as(&["onDemandPercentageAboveBaseCapacity"]),
    Field::new(
        "allocationStrategy",
        Text(&SPOT_STRATEGY),
        "How AWS chooses among spot offers. Default: price-capacity-optimized.",
    )
    .known_as(&["spotAllocationStrategy"]),
    Field::new("maxPrice", Text(&PRICE), "US dollars an hour. Default: the on-demand price."),
];

const INSTANCE_METADATA: &[Field] = &[
    Field::new("requireTokens", Flag, "Whether IMDSv2 is required. Default: true.").known_as(&["httpTokens"]),
    Field::new(
        "hopLimit",
        Count(1, 64),
        "Hops that a token may travel. With 1, only pods on the host network get one. Default: 2.",
    )
    .known_as(&["httpPutResponseHopLimit"]),
];

const TAINT_FIELDS: &[Field] = &[
    Field::new("key", Text(&TAINT_KEY), "The taint's key.").required(),
    Field::new("value", Text(&LABEL_VALUE), "The taint's value. Default: none."),
    Field::new("effect", Text(&EFFECT), "What happens to pods that do not tolerate it.").required(),
];

const ROLLOUT: &[Field] = &[
    Field::new(
        "strategy",
        Text(&STRATEGY),
        "With `replace`, remuda grows a new generation and drains the old one. With `eksUpdate`, only on `eks`, \
         EKS's own update makes the changes that it supports. Default: replace.",
    ),
    Field::new(
        "maxSurge",
        Text(&AMOUNT),
        "Extra machines allowed, as a count or a percentage of the size, rounded up. Default: 25%.",
    ),
    Field::new(
        "maxUnavailable",
        Text(&SHARE),
        "Ready nodes that may be missing. A percentage rounds down. It and `maxSurge` cannot both be 0. Default: \
         0.",
    ),
    Field::new("canary", Flag, "Whether a new generation must prove itself on one node first. Default: true."),
    Field::new("soak", Text(&WAIT), "How long the canary must stay healthy. Default: 0s."),
    Field::new("autoRollback", Flag, "Whether a failed canary brings back the previous generation. Default: false."),
    Field::new(
        "joinTimeout",
        Text(&DEADLINE),
        "From launch, or a server's boot, to a Ready node that runs its DaemonSets. Default: 15m; 30m on Windows, \
         1h on bare metal.",
    ),
    Field::new(
        "bootTimeout",
        Text(&DEADLINE),
        "On bare metal, how long a server has to start its installer before another is tried. Default: 20m.",
    ),
    Field::new(
        "drainTimeout",
        Text(&DEADLINE),
        "How long draining may go on with nothing moving. The run then ends as blocked and forces nothing. \
         Default: 15m.",
    ),
    Field::new(
        "loadBalancerWait",
        Text(&WAIT),
        "How long a node is out of its load balancers before its pods go, where the cluster has any. Default: \
         30s.",
    ),
    Field::new(
        "unbudgetedMaxUnavailable",
        Text(&SHARE),
        "Pods of a workload with no disruption budget that may be down at once. One always may. Default: 25%.",
    ),
    Field::new(
        "surgeLoneReplicas",
        Flag,
        "Whether a one-replica Deployment gets a second pod before its first goes. Default: false.",
    ),
    Field::new("force", Flag, "Whether pods with no controller may be evicted, never to return. Default: false."),
    Field::new(
        "accept",
        List(&Text(&ACCEPTANCE)),
        "Findings that do not block, each as `REASON` or `REASON=OBJECT`, like `--accept`.",
    ),
];
