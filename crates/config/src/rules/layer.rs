//! Rules for one pool, or the defaults, as written. They hold whatever is merged in later.

use remuda_document::kubernetes::taint_of;
use remuda_document::problem::{Diagnostic, Problems, quoted};
use remuda_document::reserved::replaceable;
use remuda_document::rule::{no_duplicates, repeats};
use remuda_document::shape::Item;
use remuda_model::api::Resources;
use remuda_provider::kubelet;

/// Checks the fields of a pool or of `spec.defaults`.
pub(super) fn check(fields: &Item, problems: &mut Problems) {
    if !fields.is_valid() {
        return;
    }
    duplicates(fields, problems);
    size(fields, problems);
    replaces(fields, problems);
    capacity(fields, problems);
    kubelet::check_config(fields, problems);
}

fn duplicates(fields: &Item, problems: &mut Problems) {
    no_duplicates(fields, "zones", problems);
    no_duplicates(fields, "targetGroups", problems);
    let taints = fields
        .list("taints")
        .iter()
        .chain(fields.list("startupTaints"))
        .filter_map(|item| taint_of(item).map(|taint| ((taint.key, taint.effect), item)));
    for ((key, effect), item) in repeats(taints) {
        let message = format!(
            "duplicate taint: a node holds only one with key {} and effect {effect}",
            quoted(&key)
        );
        problems.error(&item.place, Diagnostic::new(message, "remove one"));
    }
}

fn size(fields: &Item, problems: &mut Problems) {
    if let (Some(item), Some(min), Some(max)) = (
        fields.get("size.min"),
        fields.count("size.min"),
        fields.count("size.max"),
    ) && min > max
    {
        problems.error(
            &item.place,
            Diagnostic::new(
                format!("min {min} is above max {max}"),
                "lower `min` or raise `max`",
            ),
        );
    }
}

fn replaces(fields: &Item, problems: &mut Problems) {
    let Some(replaces) = fields.get("replaces").filter(|item| item.is_valid()) else {
        return;
    };
    if fields.entries("replaces").next().is_none() {
        let fix = "name the old nodes' labels, as in `{eks.amazonaws.com/nodegroup: legacy}`, or remove it";
        problems.error(
            &replaces.place,
            Diagnostic::new("an empty `replaces` would take over every node", fix),
        );
    }
    for (key, item) in fields.entries("replaces") {
        if let Some(Err(diagnostic)) = item.as_text().map(|value| replaceable(key, value)) {
            problems.error(&item.key_place(), diagnostic);
        }
    }
}

fn capacity(fields: &Item, problems: &mut Problems) {
    const MEBIBYTE: i64 = 1 << 20;
    for (name, item) in fields
        .entries("capacity")
        .filter(|(name, _)| ["memory", "ephemeral-storage"].contains(name))
    {
        let mut stated = Resources::default();
        if item
            .as_text()
            .and_then(|text| stated.set(name, text))
            .is_some()
            && (1..MEBIBYTE).contains(&stated.get(name))
        {
            let message = format!("this is only {} bytes of {name}", stated.get(name));
            problems.warning(
                &item.place,
                Diagnostic::new(message, "add a unit, as in `15Gi`"),
            );
        }
    }
}
