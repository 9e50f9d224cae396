//! AWS's fields in a Fleet. The descriptions appear in editors, in the CRD and in the reference.

mod build;
mod formats;
mod lifecycle;
mod siting;
mod write;

use remuda_document::shape::Field;
use remuda_document::shape::Shape::{self, Count, Either, Flag, List, Map, Record, Text};
use remuda_provider::{Tables, node};

pub(crate) use build::complete;
use formats::*;
use lifecycle::{HOOK, NODE_REPAIR};
use siting::{CAPACITY_RESERVATION, PLACEMENT};
pub(crate) use write::write;

pub(crate) const TABLES: Tables = Tables {
    section: Some(Field::new(
        "aws",
        Record(&[AWS]),
        "Where the machines live. Any pool on AWS needs it.",
    )),
    machine: MACHINE,
    settings: SETTINGS,
};

const NODES: Shape = Count(0, remuda_document::limits::NODES);
/// The bounds of a disk's numbers depend on its type, so a rule checks them.
const DISK_NUMBER: Shape = Count(0, i32::MAX as u32);

const MACHINE: &[Field] = &[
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
    Field::new("image", Text(&IMAGE), "On AWS, an AMI's id. Excludes `amiType`.")
        .known_as(&["ami", "amiId", "imageId", "nodeImage"]),
    Field::new("os", Text(&OS), "How `image` joins the cluster. Default: on AWS `al2023`, or what `amiType` implies."),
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
    node::MAX_PODS,
    node::KUBELET,
    node::BOOTSTRAP,
    Field::new(
        "launchTemplate",
        Either(&Text(&TEMPLATE_NAME), &Record(&[LAUNCH_TEMPLATE])),
        "A launch template of your own, by name or as a map. Only for `eks`. Default: one that remuda makes.",
    ),
];

const SETTINGS: &[Field] = &[
    Field::new(
        "zones",
        List(&Text(&ZONE)),
        "Zones of the cluster's region. Nodes in a zone that leaves the list are drained and removed. Default: \
         each zone with a subnet.",
    )
    .known_as(&["availabilityZones", "az", "azs"]),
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
];

const AWS: &[Field] = &[
    Field::new("region", Text(&REGION), "The cluster's region.").required(),
    Field::new("eksCluster", Text(&CLUSTER), "The EKS cluster's name.")
        .required()
        .known_as(&["cluster", "clusterName", "name"]),
];

const NEW_ROLE: &[Field] = &[
    Field::new(
        "ebsCsi",
        Flag,
        "Whether the role gets the EBS CSI driver's policy. Default: false.",
    ),
    Field::new(
        "policies",
        List(&Text(&POLICY)),
        "More policies: ARNs, or the names of AWS's own, such as `AmazonSSMManagedInstanceCore`.",
    )
    .known_as(&["attachPolicyARNs"]),
    Field::new(
        "permissionsBoundary",
        Text(&POLICY),
        "A policy that bounds the role, named like those in `policies`.",
    )
    .known_as(&["instanceRolePermissionsBoundary", "rolePermissionsBoundary"]),
];

const LAUNCH_TEMPLATE: &[Field] = &[
    Field::new(
        "name",
        Text(&TEMPLATE_NAME),
        "The template's name. It or `id` is needed.",
    ),
    Field::new(
        "id",
        Text(&TEMPLATE_ID),
        "The template's id. Excludes `name`.",
    ),
    Field::new(
        "version",
        Text(&TEMPLATE_VERSION),
        "A version's number. `$Latest` is refused. Default: its default version, looked up once.",
    ),
];

const DEVICE_NAME: &[Field] = &[Field::new(
    "device",
    Text(&DEVICE),
    "Where the disk is attached, such as `/dev/xvdf`.",
)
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
    Field::new(
        "onDemandBase",
        NODES,
        "Machines in each zone that are always on demand. Default: 0.",
    )
    .known_as(&["onDemandBaseCapacity"]),
    Field::new(
        "onDemandPercent",
        Count(0, 100),
        "The share of the rest that is on demand. Default: 0.",
    )
    .known_as(&["onDemandPercentageAboveBaseCapacity"]),
    Field::new(
        "allocationStrategy",
        Text(&SPOT_STRATEGY),
        "How AWS chooses among spot offers. Default: price-capacity-optimized.",
    )
    .known_as(&["spotAllocationStrategy"]),
    Field::new(
        "maxPrice",
        Text(&PRICE),
        "US dollars an hour. Default: the on-demand price.",
    ),
];

const INSTANCE_METADATA: &[Field] = &[
    Field::new(
        "requireTokens",
        Flag,
        "Whether IMDSv2 is required. Default: true.",
    )
    .known_as(&["httpTokens"]),
    Field::new(
        "hopLimit",
        Count(1, 64),
        "Hops that a token may travel. With 1, only pods on the host network get one. Default: 2.",
    )
    .known_as(&["httpPutResponseHopLimit"]),
];
