//! AWS's rules for names, ids and tags.

use crate::catalog::{AMI_TYPES, instance_types};
use crate::spec::CLUSTER_GROUPS;

use remuda_document::problem::require;
use remuda_document::problem::{Diagnostic, quoted};
use remuda_document::reserved;
use remuda_document::rule::{expect, made_of};
use remuda_objects::spelling::{nearest, suggest};

/// What a target group's ARN looks like.
pub(crate) const TARGET_GROUP_EXAMPLE: &str =
    "arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/web/0123456789abcdef";
/// What a resource group's ARN looks like.
pub(crate) const RESOURCE_GROUP_EXAMPLE: &str =
    "arn:aws:resource-groups:eu-west-1:111122223333:group/training";

fn is_lower(text: &str, extra: &str) -> bool {
    made_of(text, extra) && !text.contains(|c: char| c.is_ascii_uppercase())
}

/// What follows the account in an ARN of this service.
pub(super) fn arn_resource<'a>(text: &'a str, service: &str) -> Option<&'a str> {
    match text.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", partition, found, _, _, resource]
            if partition.starts_with("aws") && found == service =>
        {
            Some(resource).filter(|_| text.chars().all(|c| c.is_ascii_graphic()))
        }
        _ => None,
    }
}

/// Judged by its form, so that a new region needs no new release.
pub fn region(text: &str) -> Result<(), Diagnostic> {
    let is_word =
        |word: &&str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    let parts: Vec<&str> = text.split('-').collect();
    let holds = matches!(&parts[..], [words @ .., number]
        if words.len() >= 2 && words.iter().all(is_word) && number.parse::<u8>().is_ok() && made_of(number, ""));
    expect(holds, text, "an AWS region", "write it like `eu-west-1`")
}

/// An Availability Zone, a Local Zone or a Wavelength Zone, by name.
pub fn zone(text: &str) -> Result<(), Diagnostic> {
    let holds = is_lower(text, "-") && text.split('-').count() >= 3 && region(text).is_err();
    expect(
        holds,
        text,
        "the name of a zone",
        "write it like `eu-west-1a`",
    )
}

/// Whether a zone's name is the region's and a letter, or the region's and a place.
pub(crate) fn is_in_region(zone: &str, region: &str) -> bool {
    zone.strip_prefix(region)
        .is_some_and(|rest| matches!(rest.as_bytes(), [b'a'..=b'z'] | [b'-', b'a'..=b'z', _, ..]))
}

/// An EKS cluster's name.
pub fn cluster_name(text: &str) -> Result<(), Diagnostic> {
    let holds = made_of(text, "-_") && text.len() <= 100 && !text.starts_with(['-', '_']);
    expect(
        holds,
        text,
        "an EKS cluster's name",
        "write the name, not the ARN: up to 100 letters, digits, `-` and `_`",
    )
}

/// An id such as `subnet-0123456789abcdef0`.
pub fn id(text: &str, prefix: &str, what: &str) -> Result<(), Diagnostic> {
    let holds = text
        .split_once('-')
        .is_some_and(|(found, rest)| found == prefix && is_lower(rest, ""));
    expect(
        holds,
        text,
        &format!("the id of {what}"),
        &format!("write it like `{prefix}-0123456789abcdef0`"),
    )
}

/// An AMI's id. A URL is not repeated, as it may hold a password.
pub fn image(text: &str) -> Result<(), Diagnostic> {
    require(!text.contains("://"), || {
        Diagnostic::new(
            "this is for bare metal, and the pool is on AWS",
            "write an AMI's id, or use `backend: tinkerbell`",
        )
    })?;
    id(text, "ami", "an image")
}

/// A security group's id, or the word for the cluster's.
pub fn security_group(text: &str) -> Result<(), Diagnostic> {
    if text == CLUSTER_GROUPS {
        Ok(())
    } else {
        id(text, "sg", "a security group")
    }
}

/// A launch template's name. An id has the same form.
pub(crate) fn template_name(text: &str) -> Result<(), Diagnostic> {
    let holds = made_of(text, "().-/_") && (3..=128).contains(&text.len());
    expect(
        holds,
        text,
        "a launch template's name or id",
        "write 3 to 128 letters, digits and `().-/_`",
    )
}

/// The number of a launch template's version.
pub fn template_version(text: &str) -> Result<(), Diagnostic> {
    let holds = made_of(text, "") && text.parse::<u32>().is_ok_and(|number| number > 0);
    let fix = "write its number, so that only an edit replaces nodes; or leave it out, for the default version";
    expect(holds, text, "the number of a version", fix)
}

/// A managed policy's ARN, or the path and name of one of AWS's own.
pub fn policy(text: &str) -> Result<(), Diagnostic> {
    let name = arn_resource(text, "iam")
        .and_then(|resource| resource.strip_prefix("policy/"))
        .unwrap_or(text);
    let fix = "write `arn:aws:iam::ACCOUNT:policy/NAME`, or a name of AWS's, like `AmazonSSMManagedInstanceCore`";
    expect(made_of(name, "+=,.@_-/"), text, "an IAM policy", fix)
}

/// The name or ARN of an IAM resource of this kind.
pub(crate) fn iam_name(text: &str, kind: &str, max_length: usize) -> Result<(), Diagnostic> {
    let name = match arn_resource(text, "iam") {
        Some(resource)
            if resource
                .split_once('/')
                .is_some_and(|(found, _)| found == kind) =>
        {
            iam_short_name(resource)
        }
        _ => text,
    };
    let fix = format!(
        "write up to {max_length} letters, digits and `+=,.@_-`, or `arn:aws:iam::ACCOUNT:{kind}/NAME`"
    );
    expect(
        made_of(name, "+=,.@_-") && name.len() <= max_length,
        text,
        &format!("the name or ARN of an IAM {kind}"),
        &fix,
    )
}

/// The name in a name or an ARN.
pub(crate) fn iam_short_name(text: &str) -> &str {
    text.rsplit('/').next().unwrap_or(text)
}

/// A KMS key's id, alias or ARN.
pub fn kms_key(text: &str) -> Result<(), Diagnostic> {
    let key = arn_resource(text, "kms").map_or(text, |resource| {
        resource.strip_prefix("key/").unwrap_or(resource)
    });
    let is_id = |id: &str| id.len() >= 32 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let holds = match key.strip_prefix("alias/") {
        Some(alias) => made_of(alias, "/_-"),
        None => {
            is_id(key.strip_prefix("mrk-").unwrap_or(key)) || (key != text && made_of(key, "-"))
        }
    };
    expect(
        holds,
        text,
        "a KMS key",
        "write the key's id, its ARN, or `alias/NAME`",
    )
}

/// An EC2 key pair's name.
pub fn key_pair(text: &str) -> Result<(), Diagnostic> {
    let holds =
        (1..=255).contains(&text.len()) && text.chars().all(|c| c == ' ' || c.is_ascii_graphic());
    // The text is not repeated, since it may be the key itself.
    require(holds, || {
        Diagnostic::new(
            "this is not a key pair's name",
            "write its name in EC2: up to 255 ASCII characters",
        )
    })
}

/// A target group's ARN.
pub fn target_group(text: &str) -> Result<(), Diagnostic> {
    let holds = arn_resource(text, "elasticloadbalancing")
        .is_some_and(|resource| resource.starts_with("targetgroup/"));
    expect(
        holds,
        text,
        "a target group's ARN",
        &format!("write it like `{TARGET_GROUP_EXAMPLE}`"),
    )
}

/// A resource group's ARN.
pub fn resource_group(text: &str) -> Result<(), Diagnostic> {
    let holds = arn_resource(text, "resource-groups")
        .is_some_and(|resource| resource.starts_with("group/"));
    expect(
        holds,
        text,
        "a resource group's ARN",
        &format!("write it like `{RESOURCE_GROUP_EXAMPLE}`"),
    )
}

/// A placement group's name. An id has the same form.
pub fn placement_group(text: &str) -> Result<(), Diagnostic> {
    let holds = (1..=255).contains(&text.len()) && text.chars().all(|c| (' '..='~').contains(&c));
    expect(
        holds && !text.starts_with("arn:"),
        text,
        "a placement group's name or id",
        "write its name, not its ARN",
    )
}

/// A release of any of EKS's image families. A rule holds it against the pool's own.
pub fn release(text: &str) -> Result<(), Diagnostic> {
    let fix = "write it like `1.34.1-20251101`, on Bottlerocket `1.50.0-0123abcd`, or on Windows `1.34-2025.11.11`";
    expect(
        AMI_TYPES.iter().any(|ami| ami.is_release(text)),
        text,
        "the release of an image",
        fix,
    )
}

/// The letters that tell one device from another: `/dev/sdf` and `/dev/xvdf` are both `f`.
pub(crate) fn device_slot(text: &str) -> Option<&str> {
    let slot = ["/dev/sd", "/dev/xvd", "xvd"]
        .iter()
        .find_map(|prefix| text.strip_prefix(prefix))?;
    let slot = slot.trim_end_matches(|c: char| c.is_ascii_digit());
    ((1..=2).contains(&slot.len()) && slot.bytes().all(|byte| byte.is_ascii_lowercase()))
        .then_some(slot)
}

/// A device's name in a block device mapping.
pub fn device(text: &str) -> Result<(), Diagnostic> {
    expect(
        device_slot(text).is_some(),
        text,
        "a device name that EC2 takes",
        "write it like `/dev/xvdf` or `/dev/sdf`",
    )
}

/// US dollars an hour.
pub fn price(text: &str) -> Result<(), Diagnostic> {
    let is_decimal = text.chars().all(|c| c.is_ascii_digit() || c == '.');
    let holds = is_decimal
        && text
            .parse::<f64>()
            .is_ok_and(|price| price > 0.001 && price.is_finite());
    expect(
        holds,
        text,
        "a spot price",
        "write US dollars an hour, above 0.001, like `0.25`",
    )
}

/// One of EKS's image families.
pub fn ami_type(text: &str) -> Result<(), Diagnostic> {
    require(crate::catalog::ami_type(text).is_some(), || {
        let names = || AMI_TYPES.iter().map(|ami| ami.name);
        let upper = text.to_ascii_uppercase();
        let begun =
            names().find(|name| !text.is_empty() && name.to_ascii_uppercase().starts_with(&upper));
        let fix = match begun.or_else(|| nearest(text, names())) {
            _ if upper == "CUSTOM" || text.starts_with("ami-") => {
                "for an AMI of your own, use `image` instead".to_owned()
            }
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("use one of: {}", names().collect::<Vec<_>>().join(", ")),
        };
        Diagnostic::new(format!("unknown amiType {}", quoted(text)), fix)
    })
}

/// The names in the built-in table.
pub(crate) fn known_instance_types() -> impl Iterator<Item = &'static str> {
    instance_types().iter().map(|known| known.name.as_str())
}

/// A family, a dot and a size. Whether it exists is a separate question.
pub fn instance_type(text: &str) -> Result<(), Diagnostic> {
    require(
        text.split_once('.')
            .is_some_and(|(family, size)| is_lower(family, "-") && is_lower(size, "-")),
        || {
            let fix = suggest(
                text,
                known_instance_types(),
                "write one type for each item, like `m6i.xlarge`",
            );
            Diagnostic::new(format!("{} is not an instance type", quoted(text)), fix)
        },
    )
}

fn tag_text(text: &str, what: &str, max_length: usize) -> Result<(), Diagnostic> {
    let length = text.chars().count();
    require(length <= max_length, || {
        Diagnostic::new(
            format!("this tag {what} has {length} characters"),
            format!("shorten it to {max_length} or fewer"),
        )
    })?;
    require(!text.contains(char::is_control), || {
        Diagnostic::new(
            format!("the tag {what} {} holds a control character", quoted(text)),
            "write it on one line, as plain text",
        )
    })
}

/// A tag's key.
pub fn tag_key(text: &str) -> Result<(), Diagnostic> {
    require(!text.trim().is_empty(), || {
        Diagnostic::new("a tag's key cannot be empty", "give it a name")
    })?;
    tag_text(text, "key", 128)?;
    require(!text.to_ascii_lowercase().starts_with("aws:"), || {
        Diagnostic::new(
            format!(
                "{} is reserved: keys that start with `aws:` are AWS's own",
                quoted(text)
            ),
            "use another prefix",
        )
    })?;
    reserved::not_remudas(text)
}

/// A tag's value. It may be empty.
pub(crate) fn tag_value(text: &str) -> Result<(), Diagnostic> {
    tag_text(text, "value", 256)
}
