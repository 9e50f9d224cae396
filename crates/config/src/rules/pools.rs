//! Rules that span pools.

use remuda_document::kubernetes::minor_version;
use remuda_document::problem::{Diagnostic, Place, Problems, quoted};
use remuda_document::rule::repeats;
use remuda_document::shape::Item;
use remuda_provider::StatedPool;

/// Checks the pools against each other and against the Fleet.
pub(super) fn check(spec: &Item, pools: &[StatedPool], problems: &mut Problems) {
    // A key with no value has the key's own position.
    if let Some(list) = spec
        .get("pools")
        .filter(|list| list.is_valid() && list.place.span == list.key_span)
    {
        let fix =
            "write `pools: []` if there are none; if the file was cut short, restore the rest";
        problems.warning(
            &list.place,
            Diagnostic::new("nothing follows `pools`, so the Fleet has none", fix),
        );
    }
    unique_names(pools, problems);
    one_successor(pools, problems);
    one_adopter(pools, problems);
    none_ahead(spec, pools, problems);
}

fn unique_names(pools: &[StatedPool], problems: &mut Problems) {
    let names = pools
        .iter()
        .filter_map(|pool| Some((pool.fields.text("name")?, (pool, pool.fields.get("name")?))));
    for (name, (pool, item)) in repeats(names) {
        // A name that a merge key brought in is written above its pool, where it is not wrong.
        let place = Place::new(&item.place.path, item.place.span.max(pool.fields.key_span));
        problems.error(
            &place,
            Diagnostic::new(
                format!("duplicate pool name {}", quoted(name)),
                "give each pool its own name",
            ),
        );
    }
}

fn one_successor(pools: &[StatedPool], problems: &mut Problems) {
    let selectors = pools.iter().filter_map(|pool| {
        let labels = pool.fields.pairs("replaces");
        let is_sound =
            !labels.is_empty() && labels.len() == pool.fields.entries("replaces").count();
        is_sound.then_some((labels, (pool, pool.fields.get("replaces")?)))
    });
    for (_, (pool, item)) in repeats(selectors) {
        let place = Place::new(&item.place.path, item.key_span.max(pool.fields.key_span));
        let fix = "keep it in one pool, or add a label that splits the old nodes between them";
        problems.error(
            &place,
            Diagnostic::new("an earlier pool has the same `replaces`", fix),
        );
    }
}

fn one_adopter(pools: &[StatedPool], problems: &mut Problems) {
    let groups = pools.iter().filter_map(|pool| {
        Some((
            (pool.backend.as_deref()?, pool.fields.text("adopts")?),
            pool.fields.get("adopts")?,
        ))
    });
    for ((_, name), item) in repeats(groups) {
        problems.error(
            &item.place,
            Diagnostic::new(
                format!("an earlier pool adopts {}", quoted(name)),
                "keep it in one",
            ),
        );
    }
}

/// The Fleet's version is all that a file says of the control plane's, which no kubelet may be ahead of.
fn none_ahead(spec: &Item, pools: &[StatedPool], problems: &mut Problems) {
    let Some(fleet) = spec.text("kubernetesVersion").and_then(minor_version) else {
        return;
    };
    for item in pools
        .iter()
        .filter_map(|pool| pool.fields.get("kubernetesVersion"))
    {
        if let Some(own) = item
            .as_text()
            .and_then(minor_version)
            .filter(|own| *own > fleet)
        {
            let message = format!(
                "1.{own} is ahead of the Fleet's 1.{fleet}, and a kubelet may not lead the control plane"
            );
            let fix = format!(
                "once the control plane is at 1.{own}, raise `spec.kubernetesVersion`, and state 1.{fleet} in the pools that wait"
            );
            problems.error(&item.place, Diagnostic::new(message, fix));
        }
    }
}
