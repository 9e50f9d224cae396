//! Rules for one pool, or the defaults, as written. They hold whatever is merged in later.

use std::collections::HashSet;
use std::hash::Hash;

use remuda_catalog::instance_type;
use remuda_model::api::Resources;

use super::aws::{device_slot, is_in_region};
use super::kubelet;
use super::kubernetes::taint_of;
use super::reserved::replaceable;
use crate::problem::{Fault, Problems, quoted};
use crate::shape::Item;

/// Checks the fields of a pool or of `spec.defaults`.
pub fn check(fields: &Item, region: Option<&str>, problems: &mut Problems) {
    if !fields.is_valid() {
        return;
    }
    duplicates(fields, problems);
    zones(fields, region, problems);
    size(fields, problems);
    one_image(fields, problems);
    one_architecture(fields, problems);
    replaces(fields, problems);
    capacity(fields, problems);
    kubelet::check_config(fields, problems);
}

/// The items whose key an earlier one had.
pub fn repeats<K: Eq + Hash + Clone, T>(items: impl Iterator<Item = (K, T)>) -> impl Iterator<Item = (K, T)> {
    let mut seen = HashSet::new();
    items.filter(move |(key, _)| !seen.insert(key.clone()))
}

fn duplicates(fields: &Item, problems: &mut Problems) {
    for list in ["zones", "instanceTypes", "subnets", "securityGroups", "targetGroups"] {
        for (text, item) in repeats(fields.texts(list)) {
            problems.error(&item.place, Fault::new(format!("duplicate {} in `{list}`", quoted(text)), "remove one"));
        }
    }
    let devices = fields.list("volumes").iter().filter_map(|volume| volume.get("device"));
    for (slot, item) in repeats(devices.filter_map(|item| Some((device_slot(item.as_text()?)?, item)))) {
        let message = format!("duplicate device: another volume is at `/dev/xvd{slot}` or `/dev/sd{slot}`");
        problems.error(&item.place, Fault::new(message, "give each volume a letter of its own"));
    }
    let taints =
        fields.list("taints").iter().filter_map(|item| taint_of(item).map(|taint| ((taint.key, taint.effect), item)));
    for ((key, effect), item) in repeats(taints) {
        let message = format!("duplicate taint: a node holds only one with key {} and effect {effect:?}", quoted(&key));
        problems.error(&item.place, Fault::new(message, "remove one"));
    }
}

fn zones(fields: &Item, region: Option<&str>, problems: &mut Problems) {
    let Some(region) = region else { return };
    for (zone, item) in fields.texts("zones").filter(|(zone, _)| !is_in_region(zone, region)) {
        let fix = format!("use a zone such as `{region}a`, or correct `spec.aws.region`");
        problems.error(&item.place, Fault::new(format!("zone {} is not in region `{region}`", quoted(zone)), fix));
    }
}

fn size(fields: &Item, problems: &mut Problems) {
    if let (Some(item), Some(min), Some(max)) =
        (fields.get("size.min"), fields.count("size.min"), fields.count("size.max"))
        && min > max
    {
        problems.error(&item.place, Fault::new(format!("min {min} is above max {max}"), "lower `min` or raise `max`"));
    }
}

fn one_image(fields: &Item, problems: &mut Problems) {
    if let (Some(image), Some(ami_type)) = (fields.get("image"), fields.get("amiType"))
        && image.is_valid()
        && ami_type.is_valid()
    {
        let later = if image.key_span > ami_type.key_span { image } else { ami_type };
        let fix = "keep `amiType` for an image that EKS publishes, or `image` and `os` for your own";
        problems.error(&later.key_place(), Fault::new("`image` and `amiType` exclude each other", fix));
    }
}

fn one_architecture(fields: &Item, problems: &mut Problems) {
    let mut known = fields.texts("instanceTypes").filter_map(|(name, item)| Some((instance_type(name)?, item)));
    if let Some((first, _)) = known.next()
        && let Some((other, item)) = known.find(|(other, _)| other.arch != first.arch)
    {
        let message =
            format!("mixed architectures: `{}` is {}, but `{}` is {}", other.name, other.arch, first.name, first.arch);
        problems.error(&item.place, Fault::new(message, "one image cannot boot both; make a pool for each"));
    }
}

fn replaces(fields: &Item, problems: &mut Problems) {
    let Some(replaces) = fields.get("replaces").filter(|item| item.is_valid()) else { return };
    if fields.entries("replaces").next().is_none() {
        let fix = "name the old nodes' labels, as in `{eks.amazonaws.com/nodegroup: legacy}`, or remove it";
        problems.error(&replaces.place, Fault::new("an empty `replaces` would take over every node", fix));
    }
    for (key, item) in fields.entries("replaces") {
        if let Some(Err(fault)) = item.as_text().map(|value| replaceable(key, value)) {
            problems.error(&item.key_place(), fault);
        }
    }
}

fn capacity(fields: &Item, problems: &mut Problems) {
    const MEBIBYTE: i64 = 1 << 20;
    for (name, item) in fields.entries("capacity").filter(|(name, _)| ["memory", "ephemeral-storage"].contains(name)) {
        let mut stated = Resources::default();
        if item.as_text().and_then(|text| stated.set(name, text)).is_some() && (1..MEBIBYTE).contains(&stated.get(name))
        {
            let message = format!("this is only {} bytes of {name}", stated.get(name));
            problems.warning(&item.place, Fault::new(message, "add a unit, as in `15Gi`"));
        }
    }
}
