//! Rules for pools and defaults as they are written, and for pools among each other.

use std::collections::HashMap;

use remuda_document::problem::{Diagnostic, Place, Problems, quoted};
use remuda_document::rule::{blame, no_duplicates, repeats};
use remuda_document::shape::Item;
use remuda_provider::StatedFleet;

use super::text::{device_slot, iam_short_name, is_in_region};
use crate::catalog::instance_type;
use crate::pool::AwsPool;
use crate::spec::BACKENDS;
use crate::spec::Os;

pub(crate) fn check(fleet: &StatedFleet<'_>, problems: &mut Problems) {
    let spec = fleet.spec;
    for written in spec
        .get("defaults")
        .into_iter()
        .chain(spec.list("pools"))
        .filter(|item| item.is_valid())
    {
        duplicates(written, problems);
        zones(written, spec.text("aws.region"), problems);
        one_image(written, problems);
        one_architecture(written, problems);
    }
    let mut pools = Vec::from_iter(fleet.pools.iter().map(AwsPool::of));
    pools.retain(|pool| {
        pool.backend
            .is_none_or(|backend| BACKENDS.contains(&backend))
    });
    if spec.get("aws").is_none()
        && !fleet.misplaced.contains("aws")
        && pools.iter().any(AwsPool::has_backend)
    {
        let fix = "add it, as in `aws: {region: eu-west-1, eksCluster: shop}`";
        problems.error(
            &Place::new("spec.aws", spec.key_span),
            Diagnostic::new("`aws` is missing", fix),
        );
    }
    for field in ["nodeRole", "instanceProfile"] {
        separate_windows_roles(&pools, field, problems);
    }
}

fn duplicates(fields: &Item, problems: &mut Problems) {
    for list in ["instanceTypes", "subnets", "securityGroups"] {
        no_duplicates(fields, list, problems);
    }
    let devices = fields
        .list("volumes")
        .iter()
        .filter_map(|volume| volume.get("device"));
    for (slot, item) in
        repeats(devices.filter_map(|item| Some((device_slot(item.as_text()?)?, item))))
    {
        let message =
            format!("duplicate device: another volume is at `/dev/xvd{slot}` or `/dev/sd{slot}`");
        problems.error(
            &item.place,
            Diagnostic::new(message, "give each volume a letter of its own"),
        );
    }
}

fn zones(fields: &Item, region: Option<&str>, problems: &mut Problems) {
    let Some(region) = region else { return };
    for (zone, item) in fields
        .texts("zones")
        .filter(|(zone, _)| !is_in_region(zone, region))
    {
        let fix = format!("use a zone such as `{region}a`, or correct `spec.aws.region`");
        problems.error(
            &item.place,
            Diagnostic::new(
                format!("zone {} is not in region `{region}`", quoted(zone)),
                fix,
            ),
        );
    }
}

fn one_image(fields: &Item, problems: &mut Problems) {
    if let (Some(image), Some(ami_type)) = (fields.get("image"), fields.get("amiType"))
        && image.is_valid()
        && ami_type.is_valid()
    {
        let later = if image.key_span > ami_type.key_span {
            image
        } else {
            ami_type
        };
        let fix =
            "keep `amiType` for an image that EKS publishes, or `image` and `os` for your own";
        problems.error(
            &later.key_place(),
            Diagnostic::new("`image` and `amiType` exclude each other", fix),
        );
    }
}

fn one_architecture(fields: &Item, problems: &mut Problems) {
    let mut known = fields
        .texts("instanceTypes")
        .filter_map(|(name, item)| Some((instance_type(name)?, item)));
    if let Some((first, _)) = known.next()
        && let Some((other, item)) = known.find(|(other, _)| other.arch != first.arch)
    {
        let message = format!(
            "mixed architectures: `{}` is {}, but `{}` is {}",
            other.name, other.arch, first.name, first.arch
        );
        problems.error(
            &item.place,
            Diagnostic::new(message, "one image cannot boot both; make a pool for each"),
        );
    }
}

/// A role has one access entry, whose type is Linux or Windows.
fn separate_windows_roles(pools: &[AwsPool], field: &str, problems: &mut Problems) {
    let mut first_use: HashMap<(String, bool), &Item> = HashMap::new();
    for pool in pools {
        let (Some(item), Some(role), Some(os)) =
            (pool.fields.get(field), pool.fields.text(field), pool.os())
        else {
            continue;
        };
        let name = iam_short_name(role);
        let windows = os == Os::Windows;
        first_use
            .entry((name.to_lowercase(), windows))
            .or_insert(item);
        if let Some(other) = first_use.get(&(name.to_lowercase(), !windows)) {
            let message = format!("Windows and Linux pools share the {field} {}", quoted(name));
            let fix = "give Windows a role of its own: it needs an EC2_WINDOWS access entry, or the group \
                       eks:kube-proxy-windows in aws-auth, and a role can be mapped only once";
            problems.error(blame(item, [*other]), Diagnostic::new(message, fix));
        }
    }
}
