//! Rules for bare metal pools.

use remuda_document::problem::{Diagnostic, Place, Problems, path_to};
use remuda_document::shape::{Item, Value};

use crate::fields;
use crate::workflow::image_in;

pub(crate) fn check(pool: &Item, is_indirect: bool, problems: &mut Problems) {
    let stated = |path: &str| pool.get(path).filter(|item| item.is_valid());
    let refused = [
        "adopts",
        "bootstrap.after",
        "bootstrap.settings",
        "kubelet.config",
    ];
    for (path, item) in refused
        .into_iter()
        .chain(is_indirect.then_some("os"))
        .filter_map(|path| Some((path, stated(path)?)))
    {
        problems.error(
            &item.key_place(),
            Diagnostic::new(
                format!("a pool on bare metal takes no `{path}`"),
                "remove it",
            ),
        );
    }
    if let Some(item) = stated("rollout.strategy").filter(|item| item.as_text() != Some("replace"))
    {
        problems.error(
            &item.place,
            Diagnostic::new(
                "on bare metal, remuda replaces the nodes itself",
                "remove it",
            ),
        );
    }
    for path in ["install.template", "install.isoUrl", "rollout.bootTimeout"]
        .into_iter()
        .filter(|_| is_indirect)
    {
        if let Some(item) =
            stated(path).filter(|item| !matches!(&item.value, Value::Map(map) if map.is_empty()))
        {
            let fix = "remove it, or manage the pool in a Fleet without `clusterApi`";
            problems.error(
                &item.key_place(),
                Diagnostic::new(format!("remuda does not pass `{path}` to Cluster API"), fix),
            );
        }
    }
    completeness(pool, is_indirect, problems);
    selection(pool, problems);
    installation(pool, problems);
}

fn completeness(fields: &Item, is_indirect: bool, problems: &mut Problems) {
    let is_unread = |name: &str| fields.get(name).is_some_and(|item| !item.is_valid());
    let selects = fields.entries("hardwareSelector").next().is_some()
        || !fields.list("hardwareAffinity.required").is_empty();
    let has_template = is_unread("install.template") || fields::template(fields).is_some();
    let needed = [
        (
            "image",
            "image: https://images.example.com/ubuntu.raw.gz",
            fields.get("image").is_some() || has_template,
        ),
        (
            "hardwareSelector",
            "hardwareSelector: {type: worker}",
            selects || is_unread("hardwareSelector") || is_unread("hardwareAffinity.required"),
        ),
        (
            "kubernetesVersion",
            "kubernetesVersion: \"1.34\"",
            !is_indirect || fields.get("kubernetesVersion").is_some(),
        ),
    ];
    for (name, example, _) in needed.into_iter().filter(|(.., is_there)| !is_there) {
        let place = Place::new(&path_to(&fields.place.path, name), fields.key_span);
        problems.error(
            &place,
            Diagnostic::new(
                format!("`{name}` is missing"),
                format!("add it, as in `{example}`"),
            ),
        );
    }
}

fn selection(fields: &Item, problems: &mut Problems) {
    let required = fields.list("hardwareAffinity.required");
    if let (Some(item), Some(_)) = (required.first(), fields.entries("hardwareSelector").next()) {
        let message = "`hardwareSelector` and `hardwareAffinity.required` exclude each other";
        problems.error(
            &item.place,
            Diagnostic::new(
                message,
                "move the selector's labels into each term's `matchLabels`",
            ),
        );
    }
    let preferred = fields
        .list("hardwareAffinity.preferred")
        .iter()
        .filter_map(|item| item.get("hardwareAffinityTerm"));
    for selector in required
        .iter()
        .chain(preferred)
        .filter_map(|item| item.get("labelSelector"))
        .filter(|item| item.is_valid())
    {
        let is_sound = ["matchLabels", "matchExpressions"]
            .iter()
            .all(|field| selector.get(field).is_none_or(Item::is_valid));
        if is_sound
            && selector.entries("matchLabels").next().is_none()
            && selector.list("matchExpressions").is_empty()
        {
            let diagnostic = Diagnostic::new(
                "an empty selector matches every server",
                "name a label, as in `matchLabels: {type: worker}`",
            );
            problems.error(&selector.key_place(), diagnostic);
        }
        for expression in selector.list("matchExpressions") {
            let Some(operator) = expression.text("operator") else {
                continue;
            };
            if operator.ends_with("In") == expression.list("values").is_empty() {
                let fix = "`In` and `NotIn` need `values`, and the others take none";
                problems.error(
                    &expression.place,
                    Diagnostic::new(format!("`values` does not suit `{operator}`"), fix),
                );
            }
        }
    }
}

fn installation(fields: &Item, problems: &mut Problems) {
    let mut flags = fields.texts("kubelet.flags");
    if let Some((_, item)) = flags.find(|(flag, _)| {
        ["--provider-id", "--hostname-override"]
            .iter()
            .any(|reserved| flag.starts_with(reserved))
    }) {
        problems.error(
            &item.place,
            Diagnostic::new(
                "this flag ties a node to its server, so remuda sets it",
                "remove it",
            ),
        );
    }
    let (Some(template), Some(item)) = (fields::template(fields), fields.get("install.template"))
    else {
        return;
    };
    if !template.contains("tasks") || !template.contains("actions") {
        let fix = "write a Template's `spec.data`: `tasks`, each with a `worker` and `actions`";
        return problems.error(
            &item.key_place(),
            Diagnostic::new("this template has no actions", fix),
        );
    }
    match (
        image_in(&template),
        fields.get("image").filter(|item| item.is_valid()),
    ) {
        (Some(url), None) if url.is_empty() => {
            problems.warning(
                &item.key_place(),
                Diagnostic::new(
                    "the template's `IMG_URL` is empty",
                    "write the image's URL there",
                ),
            );
        }
        (url, Some(image))
            if url
                .as_deref()
                .is_none_or(|url| !url.is_empty() && Some(url) != image.as_text()) =>
        {
            let fix =
                "change `IMG_URL` in the template, or make that empty and it takes this image";
            problems.warning(
                &image.place,
                Diagnostic::new(
                    "this image will not reach the workflow: only the template's `IMG_URL` counts",
                    fix,
                ),
            );
        }
        _ => {}
    }
}
