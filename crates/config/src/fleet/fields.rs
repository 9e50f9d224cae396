//! Every field of a Fleet. The descriptions appear in editors.

use super::formats::*;
use super::servers::{AFFINITY, INSTALL};
use super::serving::{AUTOSCALER, AUTOSCALING, HOURLY_PRICE, OPERATOR, UPKEEP};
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
    Field::new("name", Text(&FLEET_NAME), "The Fleet's name. It marks the machines that the Fleet owns.").required(),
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
    Field::new("pools", List(&Record(&[POOL_ONLY, POOL])), "The node pools, in the order in which they roll.")
        .required()
        .known_as(&["nodePools", "nodeGroups", "managedNodeGroups", "workerNodes"]),
    Field::new("kubernetesVersion", Text(&VERSION), "The nodes' minor version. Default: the cluster's.")
        .known_as(&["version", "k8sVersion"]),
    Field::new("aws", Record(&[AWS]), "Where the machines live."),
    Field::new("maxParallelPools", Count(1, 1000), "How many pools may replace or remove nodes at once. Default: 1."),
    Field::new(
        "defaults",
        Record(&[POOL, NEVER_DEFAULTS]),
        "Fields for every pool. Maps merge key by key; lists and size replace.",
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
];

const AWS: &[Field] = &[
    Field::new("region", Text(&REGION), "The cluster's region.").required(),
    Field::new("eksCluster", Text(&CLUSTER), "The EKS cluster's name.").required().known_as(&[
        "cluster",
        "clusterName",
        "name",
    ]),
];

const POOL_ONLY: &[Field] = &[
    Field::new("name", Text(&POOL_NAME), "The pool's name, which its nodes carry as remuda.dev/pool.").required(),
    Field::new("replaces", Map(&LABEL_KEY, &LABEL_VALUE), "The labels of existing nodes to take over from."),
    Field::new("adopts", Text(&GROUP), "An existing group to keep, if it is what the pool describes. Needs replaces."),
];

const NEVER_DEFAULTS: &[Field] = &[
    Field::new("name", Refused(no_default), "Not allowed."),
    Field::new("replaces", Refused(no_default), "Not allowed."),
    Field::new("adopts", Refused(no_default), "Not allowed."),
];

fn no_default() -> Fault {
    Fault::new("this field differs for each pool, so it has no default", "move it to a pool")
}

const POOL: &[Field] = &[
    Field::new("backend", Text(&BACKEND), "What launches the machines. Default: ec2 with image, otherwise eks."),
    Field::new("size", Either(&NODES, &Record(&[RANGE])), "A count of nodes, or the range that an autoscaler may use.")
        .known_as(&["replicas", "count", "quantity", "desiredCapacity", "desiredSize"]),
    Field::new("zones", List(&Text(&ZONE)), "The zones to spread over. Default: each zone with a subnet.").known_as(&[
        "availabilityZones",
        "az",
        "azs",
    ]),
    Field::new("kubernetesVersion", Text(&VERSION), "Overrides the Fleet's version.").known_as(&["version"]),
    Field::new("instanceTypes", List(&Text(&INSTANCE_TYPE)), "EC2 instance types, all of one architecture.")
        .known_as(&["machineType"]),
    Field::new("amiType", Text(&AMI_TYPE), "An image family that EKS publishes. Excludes image.")
        .known_as(&["amiFamily"]),
    Field::new("image", Text(&IMAGE), "An AMI's id, or on bare metal a URL. Excludes amiType.").known_as(&[
        "ami",
        "amiId",
        "imageId",
        "nodeImage",
    ]),
    Field::new("os", Text(&OS), "The family of image, which sets how it joins the cluster. Default: al2023."),
    Field::new("nodeRole", Text(&ROLE), "The nodes' IAM role, by name or ARN.").known_as(&[
        "role",
        "iamRole",
        "nodeRoleArn",
    ]),
    Field::new("createRole", Either(&Flag, &Record(&[NEW_ROLE])), "Whether remuda creates the role. Default: false.")
        .known_as(&["createIam"]),
    Field::new("instanceProfile", Text(&PROFILE), "The nodes' instance profile, by name or ARN.")
        .known_as(&["iamInstanceProfile"]),
    Field::new("disk", Record(&[DISK]), "The root disk.").known_as(&["rootVolume", "rootDisk"]),
    Field::new("volumes", List(&Record(&[DEVICE_NAME, DISK])), "More disks. Each needs device and sizeGiB.")
        .known_as(&["extraVolumes", "additionalVolumes"]),
    Field::new("spot", Either(&Flag, &Record(&[SPOT])), "true for spot machines only, or a mix. Default: false.")
        .known_as(&["capacityType"]),
    Field::new("subnets", List(&Text(&SUBNET)), "Subnet ids. Default: the cluster's.").known_as(&["subnetIds"]),
    Field::new(
        "securityGroups",
        List(&Text(&SECURITY_GROUP)),
        "Security group ids, and `cluster` for the cluster's. Default: the cluster's.",
    )
    .known_as(&["securityGroupIds"]),
    Field::new("targetGroups", List(&Text(&TARGET_GROUP)), "The ARNs of load balancer target groups to join.")
        .known_as(&["targetGroupArns"]),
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
        "A launch template of your own, by name or id. Only for eks.",
    ),
    Field::new(
        "hardwareSelector",
        Map(&LABEL_KEY, &LABEL_VALUE),
        "The labels of the Hardware to use. Only for tinkerbell.",
    ),
    Field::new("hardwareAffinity", Record(&[AFFINITY]), "Which Hardware to use, and which first. Only for tinkerbell."),
    Field::new("install", Record(&[INSTALL]), "How the image gets onto a server. Only for tinkerbell."),
    Field::new("capacity", Map(&RESOURCE, &QUANTITY), "What pods can use on one node, for rehearsals."),
    Field::new("labels", Map(&NODE_LABEL_KEY, &LABEL_VALUE), "Node labels.").known_as(&["nodeLabels"]),
    Field::new("taints", List(&Either(&Text(&TAINT), &Record(&[TAINT_FIELDS]))), "Node taints, as key=value:Effect."),
    Field::new("tags", Map(&TAG_KEY, &TAG_VALUE), "AWS tags."),
    Field::new("paused", Flag, "Stops all changes to the pool. Default: false."),
    Field::new("rollout", Record(&[ROLLOUT]), "How fast and how carefully nodes are replaced.")
        .known_as(&["updateConfig", "rollingUpdate"]),
    Field::new("autoscaling", Record(&[AUTOSCALING]), "How the pool is shown to Cluster Autoscaler."),
    Field::new("hourlyPrice", Text(&HOURLY_PRICE), "What one machine costs in an hour.").known_as(&["price", "cost"]),
    Field::new("upkeep", Record(&[UPKEEP]), "Maintenance windows, repairs and a greatest age.")
        .known_as(&["maintenance"]),
];

const NEW_ROLE: &[Field] = &[
    Field::new("ebsCsi", Flag, "Whether the role gets the EBS CSI driver's policy. Default: false."),
    Field::new("policies", List(&Text(&POLICY)), "More policies: ARNs, or the names of AWS's own.")
        .known_as(&["attachPolicyARNs"]),
];

const KUBELET: &[Field] = &[
    Field::new("config", Document, "Fields of a KubeletConfiguration.").known_as(&["kubeletExtraConfig"]),
    Field::new("flags", List(&Text(&KUBELET_FLAG)), "Flags, one for each item.").known_as(&["args", "extraArgs"]),
];

const BOOTSTRAP: &[Field] = &[
    Field::new("before", Text(&SCRIPT), "Commands to run before the kubelet starts: shell, or PowerShell on Windows.")
        .known_as(&["preBootstrapCommands"]),
    Field::new("after", Text(&SCRIPT), "Commands to run after the bootstrap script of AL2 or Windows.")
        .known_as(&["postBootstrapCommands"]),
    Field::new("settings", Text(&SCRIPT), "Merged over remuda's own: TOML on Bottlerocket, a NodeConfig on AL2023."),
];

const LAUNCH_TEMPLATE: &[Field] = &[
    Field::new("name", Text(&TEMPLATE_NAME), "The template's name. Excludes id."),
    Field::new("id", Text(&TEMPLATE_ID), "The template's id. Excludes name."),
    Field::new("version", Text(&TEMPLATE_VERSION), "A version's number. Default: the template's default version."),
];

const RANGE: &[Field] = &[
    Field::new("min", NODES, "The fewest nodes.").required().known_as(&["minSize", "minimum"]),
    Field::new("max", NODES, "The most nodes.").required().known_as(&["maxSize", "maximum"]),
];

const DEVICE_NAME: &[Field] =
    &[Field::new("device", Text(&DEVICE), "Where the disk is attached.").required().known_as(&["deviceName"])];

const DISK: &[Field] = &[
    Field::new("sizeGiB", DISK_NUMBER, "The size in GiB. Default for the root disk: 20, or 50 on Windows.")
        .known_as(&["size", "diskSize", "volumeSize"]),
    Field::new("type", Text(&DISK_TYPE), "The EBS volume type. Default: gp3.").known_as(&["volumeType"]),
    Field::new("iops", DISK_NUMBER, "Provisioned IOPS: optional for gp3, required for io1 and io2."),
    Field::new("throughput", DISK_NUMBER, "MiB/s, for gp3 only. Default: 125."),
    Field::new("encrypted", Flag, "Whether the disk is encrypted. Default: true."),
    Field::new("kmsKey", Text(&KMS_KEY), "A KMS key's id, alias or ARN. Default: the account's key for EBS.")
        .known_as(&["kmsKeyId", "encryptionKey"]),
];

const SPOT: &[Field] = &[
    Field::new("onDemandBase", NODES, "Machines in each zone that are always on demand. Default: 0.")
        .known_as(&["onDemandBaseCapacity"]),
    Field::new("onDemandPercent", Count(0, 100), "The share of the rest that is on demand. Default: 0.")
        .known_as(&["onDemandPercentageAboveBaseCapacity"]),
    Field::new("allocationStrategy", Text(&SPOT_STRATEGY), "How to choose. Default: price-capacity-optimized.")
        .known_as(&["spotAllocationStrategy"]),
    Field::new("maxPrice", Text(&PRICE), "US dollars an hour. Default: the on-demand price."),
];

const INSTANCE_METADATA: &[Field] = &[
    Field::new("requireTokens", Flag, "Whether IMDSv2 is required. Default: true.").known_as(&["httpTokens"]),
    Field::new("hopLimit", Count(1, 64), "Hops that a token may travel; 1 keeps pods out. Default: 2.")
        .known_as(&["httpPutResponseHopLimit"]),
];

const TAINT_FIELDS: &[Field] = &[
    Field::new("key", Text(&TAINT_KEY), "The taint's key.").required(),
    Field::new("value", Text(&LABEL_VALUE), "The taint's value. Default: none."),
    Field::new("effect", Text(&EFFECT), "What happens to pods that do not tolerate it.").required(),
];

const ROLLOUT: &[Field] = &[
    Field::new("strategy", Text(&STRATEGY), "Who replaces nodes: remuda, or EKS's own update. Default: replace."),
    Field::new("maxSurge", Text(&AMOUNT), "Extra machines allowed. A percentage rounds up. Default: 25%."),
    Field::new(
        "maxUnavailable",
        Text(&SHARE),
        "Ready nodes that may be missing. A percentage rounds down. Default: 0.",
    ),
    Field::new("canary", Flag, "Whether a new generation must prove itself on one node first. Default: true."),
    Field::new("soak", Text(&WAIT), "How long the canary must stay healthy. Default: 0s."),
    Field::new("autoRollback", Flag, "Whether a failed canary brings back the previous generation. Default: false."),
    Field::new(
        "joinTimeout",
        Text(&DEADLINE),
        "From launch to a Ready node. Default: 15m; Windows 30m; tinkerbell 1h.",
    ),
    Field::new("bootTimeout", Text(&DEADLINE), "Until a server starts its installer, or is set aside. Default: 20m."),
    Field::new("drainTimeout", Text(&DEADLINE), "How long draining may go on with nothing moving. Default: 15m."),
    Field::new("loadBalancerWait", Text(&WAIT), "From leaving load balancers to the first eviction. Default: 30s."),
    Field::new(
        "unbudgetedMaxUnavailable",
        Text(&SHARE),
        "Pods of a workload with no budget that may be down. Default: 25%.",
    ),
    Field::new("surgeLoneReplicas", Flag, "Whether a one-replica Deployment gets a second pod first. Default: false."),
    Field::new("force", Flag, "Whether pods with no controller may be evicted, never to return. Default: false."),
];
