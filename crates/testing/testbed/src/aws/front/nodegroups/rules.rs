//! What EKS refuses, from its API model and its guide.

use serde_json::Value;

use crate::aws::client::AwsError;
use crate::aws::images::{Family, Image};
use crate::object::{items, text};

const LAST_AL2_VERSION: &str = "1.32";

/// An error of EKS's.
#[derive(Debug)]
pub(super) struct Refusal {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
}

impl Refusal {
    pub(super) fn invalid(message: impl Into<String>) -> Refusal {
        Refusal {
            status: 400,
            code: "InvalidParameterException",
            message: message.into(),
        }
    }

    pub(super) fn in_use(message: String) -> Refusal {
        Refusal {
            status: 409,
            code: "ResourceInUseException",
            message,
        }
    }

    pub(super) fn missing(name: &str) -> Refusal {
        Refusal {
            status: 404,
            code: "ResourceNotFoundException",
            message: format!("No resource found for {name}"),
        }
    }
}

impl From<AwsError> for Refusal {
    fn from(error: AwsError) -> Refusal {
        Refusal {
            status: 500,
            code: "ServerException",
            message: error.to_string(),
        }
    }
}

pub(super) fn require(holds: bool, otherwise: &str) -> Result<(), Refusal> {
    if holds {
        Ok(())
    } else {
        Err(Refusal::invalid(otherwise))
    }
}

/// Whether a field is there. moto's XML gives an absent one as empty.
pub(super) fn has(value: &Value) -> bool {
    !value.is_null() && value != ""
}

/// Refuses a field that the call does not take, which is how a field is immutable.
pub(super) fn only(body: &Value, fields: &[&str]) -> Result<(), Refusal> {
    let is_known = |key: &str| key == "clientRequestToken" || fields.contains(&key);
    pairs(body).try_for_each(|(key, _)| require(is_known(key), &format!("{key} cannot be changed")))
}

pub(super) fn pairs(map: &Value) -> impl Iterator<Item = (&str, &str)> {
    map.as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.as_str(), text(value)))
}

pub(super) fn name(name: &str) -> Result<(), Refusal> {
    let is_plain = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    require(
        is_plain && starts_well && name.len() <= 63,
        "The nodegroup name is invalid",
    )
}

pub(super) fn labels(labels: &Value) -> Result<(), Refusal> {
    pairs(labels).try_for_each(|(key, value)| {
        require(
            [key, value]
                .iter()
                .all(|text| (1..=63).contains(&text.len())),
            "A label must have 1 to 63 characters",
        )?;
        let is_reserved = ["kubernetes.io/", "k8s.io/", "eks.amazonaws.com/"]
            .iter()
            .any(|text| key.starts_with(text));
        require(!is_reserved, "A label cannot start with a reserved prefix")
    })
}

pub(super) fn taints(taints: &Value) -> Result<(), Refusal> {
    require(items(taints).len() <= 50, "A node group takes 50 taints")?;
    items(taints).iter().try_for_each(|taint| {
        let fits =
            (1..=63).contains(&text(&taint["key"]).len()) && text(&taint["value"]).len() <= 63;
        require(fits && effect(taint).is_some(), "A taint is invalid")
    })
}

/// A taint's effect as Kubernetes spells it.
pub(super) fn effect(taint: &Value) -> Option<&'static str> {
    let effects = [
        ("NO_SCHEDULE", "NoSchedule"),
        ("NO_EXECUTE", "NoExecute"),
        ("PREFER_NO_SCHEDULE", "PreferNoSchedule"),
    ];
    effects
        .into_iter()
        .find(|(name, _)| taint["effect"] == *name)
        .map(|(_, spelled)| spelled)
}

pub(super) fn tags(tags: &Value) -> Result<(), Refusal> {
    let is_plain = |text: &str| {
        text.chars()
            .all(|c| c.is_alphanumeric() || " +-=._:/@".contains(c))
    };
    let fits = |(key, value): (&str, &str)| {
        key.len() <= 128 && value.len() <= 256 && is_plain(key) && is_plain(value)
    };
    require(
        pairs(tags).count() <= 50 && pairs(tags).all(fits),
        "The tags are invalid",
    )
}

/// A whole `scalingConfig`, as its minimum, desired size and maximum.
pub(super) fn sizes(config: &Value) -> Result<[u32; 3], Refusal> {
    let sizes = ["minSize", "desiredSize", "maxSize"]
        .map(|size| u32::try_from(config[size].as_u64()?).ok());
    let [Some(min), Some(desired), Some(max)] = sizes else {
        return Err(Refusal::invalid("Give all sizes or none"));
    };
    require(max >= 1, "The maximum size must be at least 1")?;
    require(
        min <= desired,
        &format!("Minimum capacity {min} can't be greater than desired size {desired}"),
    )?;
    require(
        desired <= max,
        &format!("Desired capacity {desired} can't be greater than max size {max}"),
    )?;
    Ok([min, desired, max])
}

/// A `nodeRepairConfig`, if there is one.
pub(super) fn repair(config: &Value) -> Result<(), Refusal> {
    ["maxUnhealthyNodeThreshold", "maxParallelNodesRepaired"]
        .into_iter()
        .try_for_each(|limit| {
            let [count, percentage] =
                ["Count", "Percentage"].map(|unit| has(&config[format!("{limit}{unit}")]));
            require(
                !(count && percentage),
                "Give a count or a percentage, not both",
            )
        })
}

/// Refuses a version update for a group with any health issue but these.
pub(super) fn health(group: &Value) -> Result<(), Refusal> {
    const TOLERATED: &str = "AsgInstanceLaunchFailures, InstanceLimitExceeded, InsufficientFreeAddresses, \
                             ClusterUnreachable, Ec2LaunchTemplateVersionMismatch";
    let is_tolerated = |issue: &Value| TOLERATED.split(", ").any(|code| issue["code"] == code);
    let message = format!("Nodegroup health has issues other than [ {TOLERATED} ]");
    require(
        items(&group["health"]["issues"]).iter().all(is_tolerated),
        &message,
    )
    .map_err(|refusal| Refusal {
        code: "InvalidRequestException",
        ..refusal
    })
}

/// The data of a launch template, beside the request that names it.
pub(super) fn template(data: &Value, request: &Value) -> Result<(), Refusal> {
    let names_subnet = items(&data["networkInterfaceSet"])
        .iter()
        .any(|interface| has(&interface["subnetId"]));
    require(!names_subnet, "The launch template cannot name a subnet")?;
    let is_block = data["instanceMarketOptions"]["marketType"] == "capacity-block";
    require(
        is_block || !has(&data["instanceMarketOptions"]),
        "The launch template cannot have instanceMarketOptions",
    )?;
    if has(&request["nodegroupName"]) {
        let reserved = &data["capacityReservationSpecification"]["capacityReservationTarget"]["capacityReservationId"];
        let is_whole = is_block && has(reserved) && has(&data["instanceType"]);
        let fits = if request["capacityType"] == "CAPACITY_BLOCK" {
            is_whole
        } else {
            !is_block
        };
        require(
            fits,
            "CAPACITY_BLOCK goes with a launch template that has the market, a reservation and a type",
        )?;
    }
    for field in [
        "iamInstanceProfile",
        "hibernationOptions",
        "instanceInitiatedShutdownBehavior",
    ] {
        require(
            !has(&data[field]),
            &format!("The launch template cannot have {field}"),
        )?;
    }
    for field in ["diskSize", "remoteAccess"] {
        require(
            !has(&request[field]),
            &format!("{field} cannot be given with a launch template"),
        )?;
    }
    let has_both = has(&data["instanceType"]) && !items(&request["instanceTypes"]).is_empty();
    require(
        !has_both,
        "Instance types cannot be given both in the launch template and in the request",
    )?;
    for field in ["amiType", "version", "releaseVersion"]
        .into_iter()
        .filter(|_| has(&data["imageId"]))
    {
        require(
            !has(&request[field]) || request[field] == "CUSTOM",
            &format!("{field} cannot be given with an image id"),
        )?;
    }
    Ok(())
}

/// The image of an `amiType` at a version: of this release, or else the newest.
pub(super) fn image(
    ami_type: &str,
    version: &str,
    release: &Value,
    newer: bool,
) -> Result<Image, Refusal> {
    let family = match ami_type.split('_').next() {
        Some("AL2023") => Family::Al2023,
        Some("AL2") if version <= LAST_AL2_VERSION => Family::Al2,
        Some("BOTTLEROCKET") => Family::Bottlerocket,
        Some("WINDOWS") => Family::Windows,
        _ => {
            return Err(Refusal::invalid(format!(
                "AMI type {ami_type} is not supported at version {version}"
            )));
        }
    };
    let mut published = [newer, false].into_iter().map(|newer| Image {
        family,
        arm: ami_type.contains("ARM"),
        newer,
    });
    let found = published.find(|image| release.is_null() || *release == image.release(version));
    found.ok_or_else(|| Refusal::invalid(format!("Requested release version {release} is invalid")))
}
