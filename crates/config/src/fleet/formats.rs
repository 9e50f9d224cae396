//! The kinds of text in a Fleet.

use remuda_catalog::AMI_TYPES;
use remuda_catalog::BACKENDS;
use remuda_model::accept::{Acceptance, AcceptanceError};
use remuda_model::amount::Amount;
use remuda_model::time::parse_duration;

use crate::problem::{Fault, quoted};
use crate::rules::{aws, cluster_api, kubelet, kubernetes, metal, one_of, reserved};
use crate::shape::Format;

const ANY_SCALAR: &[&str] = &["string", "number", "boolean", "null"];
const STRING_OR_NUMBER: &[&str] = &["string", "number"];
pub const STRING_OR_INTEGER: &[&str] = &["string", "integer"];

pub const AMOUNT_PATTERN: &str = r"^\+?[0-9]+%?$";
pub const DURATION_PATTERN: &str = r"^\s*(0|([0-9.]+(ms|s|m|h))+)\s*$";
const DNS_LABEL: &str = "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$";
const DNS_NAME: &str = "^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$";
const QUALIFIED_NAME: &str = "^([a-z0-9.-]+/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$";
const IAM_NAME: &str = "^(arn:aws.*|[A-Za-z0-9+=,.@_/-]+)$";

/// A format that is one of some words. The first is its example.
macro_rules! choice {
    ($what:literal, $words:expr) => {
        Format::new($words[0], |text| one_of(text, $what, &$words)).choices(|| $words.to_vec())
    };
}
pub(super) use choice;

pub const API_VERSION: Format = choice!("apiVersion", ["remuda.dev/v1"]);
pub const KIND: Format = choice!("kind", ["Fleet"]);
pub const OS: Format = choice!("os", ["al2023", "bottlerocket", "windows", "al2"]);
pub const DISK_TYPE: Format = choice!("disk type", ["gp3", "gp2", "io1", "io2", "st1", "sc1", "standard"]);
pub const STRATEGY: Format = choice!("strategy", ["replace", "eksUpdate"]);
pub const EFFECT: Format = choice!("taint effect", kubernetes::EFFECTS);
pub const SPOT_STRATEGY: Format = choice!(
    "allocation strategy",
    ["price-capacity-optimized", "capacity-optimized", "capacity-optimized-prioritized", "lowest-price"]
);
pub const BACKEND: Format = Format::new("asg", |text| one_of(text, "backend", BACKENDS)).choices(|| BACKENDS.to_vec());
pub const AMI_TYPE: Format =
    Format::new("AL2023_x86_64_STANDARD", aws::ami_type).choices(|| AMI_TYPES.iter().map(|ami| ami.name).collect());

pub const FLEET_NAME: Format = Format::new("shop", kubernetes::fleet_name).pattern(DNS_NAME);
pub const POOL_NAME: Format = Format::new("general", kubernetes::pool_name).pattern(DNS_LABEL);
pub const NAMESPACE: Format = Format::new("cluster-shop", kubernetes::namespace).pattern(DNS_LABEL);
pub const VERSION: Format =
    Format::new("1.34", kubernetes::version).types(STRING_OR_NUMBER).pattern(r"^1\.[1-9][0-9]$");
pub const FULL_VERSION: Format = Format::new("v1.34.2", cluster_api::full_version).pattern(r"^v1\.[0-9]+\.[0-9]+$");
pub const LABEL_KEY: Format = Format::new("tier", kubernetes::label_key).pattern(QUALIFIED_NAME);
pub const NODE_LABEL_KEY: Format = Format::new("tier", reserved::node_label_key);
pub const LABEL_VALUE: Format = Format::new("web", kubernetes::label_value)
    .types(ANY_SCALAR)
    .pattern("^([A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?$");
pub const TAINT: Format = Format::new("team=ml:NoSchedule", |text| reserved::taint_key(&kubernetes::taint(text)?.key))
    .pattern(":(NoSchedule|PreferNoSchedule|NoExecute)$");
pub const TAINT_KEY: Format = Format::new("team", reserved::taint_key).pattern(QUALIFIED_NAME);
pub const RESOURCE: Format = Format::new("cpu", kubernetes::resource_name);
pub const QUANTITY: Format = Format::new("4", kubernetes::quantity).types(STRING_OR_NUMBER);
pub const KUBELET_FLAG: Format = Format::new("--v=2", kubelet::flag).pattern("^--");
pub const SCRIPT: Format = Format::new("echo hello", |_| Ok(())).types(&["string", "null"]);

pub const ACCEPTANCE: Format = Format::new("local-data=pv-1", |text| {
    let refuse = |why: AcceptanceError| Fault::new(format!("{} cannot be accepted", quoted(text)), why.to_string());
    text.parse::<Acceptance>().map(drop).map_err(refuse)
});

pub const REGION: Format = Format::new("eu-west-1", aws::region).pattern("^([a-z]+-){2,}[0-9]+$");
pub const ZONE: Format = Format::new("eu-west-1a", aws::zone).pattern("^[a-z0-9]*(-[a-z0-9]*){2,}$");
pub const CLUSTER: Format = Format::new("shop", aws::cluster_name).pattern("^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$");
pub const INSTANCE_TYPE: Format = Format::new("m6i.xlarge", aws::instance_type).pattern(r"^[a-z0-9-]+\.[a-z0-9-]+$");
pub const IMAGE: Format = Format::new("ami-0123456789abcdef0", image).pattern("^(ami-[a-z0-9]+|https?://.+)$");
pub const SUBNET: Format =
    Format::new("subnet-0123456789abcdef0", |text| aws::id(text, "subnet", "a subnet")).pattern("^subnet-[a-z0-9]+$");
pub const SECURITY_GROUP: Format =
    Format::new("sg-0123456789abcdef0", aws::security_group).pattern("^(cluster|sg-[a-z0-9]+)$");
pub const ROLE: Format = Format::new("shop-nodes", |text| aws::iam_name(text, "role", 64)).pattern(IAM_NAME);
pub const PROFILE: Format =
    Format::new("shop-nodes", |text| aws::iam_name(text, "instance-profile", 128)).pattern(IAM_NAME);
pub const POLICY: Format = Format::new("AmazonSSMManagedInstanceCore", aws::policy).pattern(IAM_NAME);
pub const RELEASE: Format = Format::new("1.50.0-0123abcd", aws::release).pattern("^[+0-9.]+-[0-9a-fA-F.]+$");
pub const SNAPSHOT: Format =
    Format::new("snap-0123456789abcdef0", |text| aws::id(text, "snap", "a snapshot")).pattern("^snap-[a-z0-9]+$");
pub const GROUP: Format = Format::new("legacy", aws::group_name).pattern("^[ -9;-~]{1,255}$");
pub const TEMPLATE_NAME: Format = Format::new("nodes", aws::template_name).pattern("^[A-Za-z0-9()./_-]{3,128}$");
pub const TEMPLATE_ID: Format =
    Format::new("lt-0123456789abcdef0", |text| aws::id(text, "lt", "a launch template")).pattern("^lt-[a-z0-9]+$");
pub const TEMPLATE_VERSION: Format =
    Format::new("3", aws::template_version).types(STRING_OR_INTEGER).pattern("^[0-9]+$");
pub const KMS_KEY: Format = Format::new("alias/nodes", aws::kms_key);
pub const KEY_PAIR: Format = Format::new("ops", aws::key_pair).pattern("^[ -~]{1,255}$");
pub const DEVICE: Format = Format::new("/dev/xvdf", aws::device).pattern("^(/dev/sd|/dev/xvd|xvd)[a-z]{1,2}[0-9]*$");
pub const TARGET_GROUP: Format =
    Format::new(aws::TARGET_GROUP_EXAMPLE, aws::target_group).pattern("^arn:aws.*:targetgroup/");
pub const PRICE: Format = Format::new("0.25", aws::price).types(STRING_OR_NUMBER).pattern("^[0-9.]+$");
pub const TAG_KEY: Format = Format::new("team", aws::tag_key);
pub const TAG_VALUE: Format = Format::new("web", aws::tag_value).types(ANY_SCALAR);

pub const AMOUNT: Format =
    Format::new("25%", |text| amount(text).map(drop)).types(STRING_OR_INTEGER).pattern(AMOUNT_PATTERN);
pub const SHARE: Format = Format::new("25%", share).types(STRING_OR_INTEGER).pattern(AMOUNT_PATTERN);
pub const WAIT: Format = Format::new("30s", wait).types(STRING_OR_INTEGER).pattern(DURATION_PATTERN);
pub const DEADLINE: Format = Format::new("15m", deadline).pattern(DURATION_PATTERN);

/// Which of the two a pool needs depends on its backend, so a rule checks that.
fn image(text: &str) -> Result<(), Fault> {
    if text.contains("://") { metal::image_url(text) } else { aws::id(text, "ami", "an image") }
}

fn amount(text: &str) -> Result<Amount, Fault> {
    Amount::parse(text).ok_or_else(|| {
        Fault::new(
            format!("{} is not a count or a percentage", quoted(text)),
            "write a whole number, such as `2` or `25%`",
        )
    })
}

fn share(text: &str) -> Result<(), Fault> {
    match amount(text)? {
        Amount::Percent(101..) => Err(Fault::new(format!("{} is more than all", quoted(text)), "write at most `100%`")),
        _ => Ok(()),
    }
}

fn wait(text: &str) -> Result<(), Fault> {
    match (parse_duration(text), text.parse::<u32>()) {
        (Some(_), _) => Ok(()),
        (None, Ok(number)) => {
            Err(Fault::new(format!("{} has no unit", quoted(text)), format!("write `{number}s` or `{number}m`")))
        }
        (None, Err(_)) => {
            Err(Fault::new(format!("{} is not a duration", quoted(text)), "write it like `90s`, `15m` or `1h30m`"))
        }
    }
}

fn deadline(text: &str) -> Result<(), Fault> {
    wait(text)?;
    if parse_duration(text).is_some_and(|span| span.is_zero()) {
        return Err(Fault::new(
            "a timeout cannot be zero",
            "every wait has a deadline; write a long one, such as `24h`",
        ));
    }
    Ok(())
}
