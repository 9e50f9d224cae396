//! The kinds of text in AWS's fields.

use remuda_document::formats::{ANY_SCALAR, STRING_OR_INTEGER, STRING_OR_NUMBER};
use remuda_document::shape::TextFormat;

use crate::catalog::AMI_TYPES;
use crate::rules::text;

pub(super) const OS: TextFormat =
    TextFormat::one_of("os", &["al2023", "bottlerocket", "windows", "al2"]);
pub(crate) const DISK_TYPE: TextFormat = TextFormat::one_of(
    "disk type",
    &["gp3", "gp2", "io1", "io2", "st1", "sc1", "standard"],
);
pub(crate) const SPOT_STRATEGY: TextFormat = TextFormat::one_of(
    "allocation strategy",
    &[
        "price-capacity-optimized",
        "capacity-optimized",
        "capacity-optimized-prioritized",
        "lowest-price",
    ],
);
pub(super) const AMI_TYPE: TextFormat =
    TextFormat::listed("AL2023_x86_64_STANDARD", text::ami_type, || {
        AMI_TYPES.iter().map(|ami| ami.name).collect()
    });
const IAM_NAME: &str = "^(arn:aws.*|[A-Za-z0-9+=,.@_/-]+)$";
pub(super) const REGION: TextFormat =
    TextFormat::new("eu-west-1", text::region).pattern("^([a-z]+-){2,}[0-9]+$");
pub(super) const ZONE: TextFormat =
    TextFormat::new("eu-west-1a", text::zone).pattern("^[a-z0-9]*(-[a-z0-9]*){2,}$");
pub(super) const CLUSTER: TextFormat =
    TextFormat::new("shop", text::cluster_name).pattern("^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$");
pub(super) const INSTANCE_TYPE: TextFormat =
    TextFormat::new("m6i.xlarge", text::instance_type).pattern(r"^[a-z0-9-]+\.[a-z0-9-]+$");
pub(super) const IMAGE: TextFormat =
    TextFormat::new("ami-0123456789abcdef0", text::image).pattern("^ami-[a-z0-9]+$");
pub(crate) const SUBNET: TextFormat = TextFormat::new("subnet-0123456789abcdef0", |value| {
    text::id(value, "subnet", "a subnet")
})
.pattern("^subnet-[a-z0-9]+$");
pub(crate) const SECURITY_GROUP: TextFormat =
    TextFormat::new("sg-0123456789abcdef0", text::security_group)
        .pattern("^(cluster|sg-[a-z0-9]+)$");
pub(super) const ROLE: TextFormat =
    TextFormat::new("shop-nodes", |value| text::iam_name(value, "role", 64)).pattern(IAM_NAME);
pub(super) const PROFILE: TextFormat = TextFormat::new("shop-nodes", |value| {
    text::iam_name(value, "instance-profile", 128)
})
.pattern(IAM_NAME);
pub(super) const POLICY: TextFormat =
    TextFormat::new("AmazonSSMManagedInstanceCore", text::policy).pattern(IAM_NAME);
pub(super) const RELEASE: TextFormat =
    TextFormat::new("1.50.0-0123abcd", text::release).pattern("^[+0-9.]+-[0-9a-fA-F.]+$");
pub(super) const SNAPSHOT: TextFormat = TextFormat::new("snap-0123456789abcdef0", |value| {
    text::id(value, "snap", "a snapshot")
})
.pattern("^snap-[a-z0-9]+$");
pub(crate) const TEMPLATE_NAME: TextFormat =
    TextFormat::new("nodes", text::template_name).pattern("^[A-Za-z0-9()./_-]{3,128}$");
pub(super) const TEMPLATE_ID: TextFormat = TextFormat::new("lt-0123456789abcdef0", |value| {
    text::id(value, "lt", "a launch template")
})
.pattern("^lt-[a-z0-9]+$");
pub(super) const TEMPLATE_VERSION: TextFormat = TextFormat::new("3", text::template_version)
    .types(STRING_OR_INTEGER)
    .pattern("^[0-9]+$");
pub(crate) const KMS_KEY: TextFormat = TextFormat::new("alias/nodes", text::kms_key);
pub(crate) const KEY_PAIR: TextFormat =
    TextFormat::new("ops", text::key_pair).pattern("^[ -~]{1,255}$");
pub(crate) const DEVICE: TextFormat =
    TextFormat::new("/dev/xvdf", text::device).pattern("^(/dev/sd|/dev/xvd|xvd)[a-z]{1,2}[0-9]*$");
pub(crate) const TARGET_GROUP: TextFormat =
    TextFormat::new(text::TARGET_GROUP_EXAMPLE, text::target_group)
        .pattern("^arn:aws.*:targetgroup/");
pub(super) const PRICE: TextFormat = TextFormat::new("0.25", text::price)
    .types(STRING_OR_NUMBER)
    .pattern("^[0-9.]+$");
pub(crate) const TAG_KEY: TextFormat = TextFormat::new("team", text::tag_key);
pub(crate) const TAG_VALUE: TextFormat = TextFormat::new("web", text::tag_value).types(ANY_SCALAR);
