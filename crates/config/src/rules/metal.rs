//! Rules for bare metal pools, and for the fields that only those have.

use remuda_bootstrap::workflow::image_in;
use remuda_catalog::BARE_METAL;

use super::{blame, made_of, require};
use crate::fleet::{MergedPool, servers};
use crate::problem::{Fault, Place, Problems, path_to, quoted};
use crate::shape::Item;

const OF_AWS: [&str; 24] = [
    "zones",
    "instanceTypes",
    "amiType",
    "nodeRole",
    "createRole",
    "instanceProfile",
    "disk",
    "volumes",
    "spot",
    "subnets",
    "securityGroups",
    "targetGroups",
    "keyPair",
    "instanceMetadata",
    "tags",
    "releaseVersion",
    "placement",
    "efa",
    "capacityReservation",
    "lifecycleHooks",
    "nodeRepair",
    "bootstrap.after",
    "bootstrap.settings",
    "kubelet.config",
];

/// The URL of a disk image. It is never repeated, as it may hold a password.
pub fn image_url(text: &str) -> Result<(), Fault> {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://")).unwrap_or_default();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~:/%+[]".contains(c);
    require(!rest.is_empty() && rest.chars().all(is_plain), || {
        let fix = "write it like `https://images.example.com/ubuntu.raw.gz`, with no user, password or query";
        Fault::new("this is not a plain http or https URL", fix)
    })
}

/// The name of an account.
pub fn user_name(text: &str) -> Result<(), Fault> {
    require(made_of(text, "-_.") && !text.starts_with('-'), || {
        Fault::new(format!("{} is not a user name", quoted(text)), "use letters, digits, `-`, `_` and `.`")
    })
}

/// Checks that a pool has the fields of its own backend, and none of the other kind.
pub fn check(pool: &MergedPool, is_indirect: bool, problems: &mut Problems) {
    let (fields, backend) = (&pool.fields, pool.fields.get("backend"));
    let stated = |name: &str| fields.get(name).filter(|it| it.is_valid());
    let image = fields.get("image").and_then(|item| Some((item, item.as_text()?.contains("://"))));
    if pool.is_on_aws() {
        let url = image.and_then(|(item, is_url)| is_url.then_some(item));
        let others =
            ["hardwareSelector", "hardwareAffinity", "install", "rollout.bootTimeout"].into_iter().filter_map(stated);
        for item in url.into_iter().chain(others) {
            let fault =
                Fault::new("this is for bare metal, and the pool is on AWS", "remove it, or use `backend: tinkerbell`");
            problems.error(blame(item, backend), fault);
        }
    }
    if backend.and_then(Item::as_text) != Some(BARE_METAL) {
        return;
    }
    let os = stated("os").filter(|it| is_indirect || it.as_text() != Some("bottlerocket")).map(|it| ("os", it));
    let of_aws = OF_AWS.into_iter().chain(["adopts"]).filter_map(|name| Some((name, stated(name)?)));
    for (name, item) in of_aws.chain(os) {
        problems.error(&item.key_place(), Fault::new(format!("a bare metal pool takes no `{name}`"), "remove it"));
    }
    if let Some((item, false)) = image {
        problems.error(&item.place, Fault::new("a server cannot boot an AMI", "write the URL of a gzipped disk image"));
    }
    completeness(fields, is_indirect, problems);
    selection(fields, problems);
    installation(fields, problems);
}

fn completeness(fields: &Item, is_indirect: bool, problems: &mut Problems) {
    let is_unread = |name: &str| fields.get(name).is_some_and(|it| !it.is_valid());
    let selects =
        fields.entries("hardwareSelector").next().is_some() || !fields.list("hardwareAffinity.required").is_empty();
    let has_template = is_unread("install.template") || servers::template(fields).is_some();
    let needed = [
        ("image", "image: https://images.example.com/ubuntu.raw.gz", fields.get("image").is_some() || has_template),
        (
            "hardwareSelector",
            "hardwareSelector: {type: worker}",
            selects || is_unread("hardwareSelector") || is_unread("hardwareAffinity.required"),
        ),
        ("kubernetesVersion", "kubernetesVersion: \"1.34\"", !is_indirect || fields.get("kubernetesVersion").is_some()),
    ];
    for (name, example, _) in needed.into_iter().filter(|(.., is_there)| !is_there) {
        let place = Place::new(&path_to(&fields.place.path, name), fields.key_span);
        problems.error(&place, Fault::new(format!("`{name}` is missing"), format!("add it, as in `{example}`")));
    }
}

fn selection(fields: &Item, problems: &mut Problems) {
    let required = fields.list("hardwareAffinity.required");
    if let (Some(item), Some(_)) = (required.first(), fields.entries("hardwareSelector").next()) {
        let message = "`hardwareSelector` and `hardwareAffinity.required` exclude each other";
        problems.error(&item.place, Fault::new(message, "move the selector's labels into each term's `matchLabels`"));
    }
    let preferred = fields.list("hardwareAffinity.preferred").iter().filter_map(|it| it.get("hardwareAffinityTerm"));
    for selector in required.iter().chain(preferred).filter_map(|it| it.get("labelSelector")).filter(|it| it.is_valid())
    {
        let is_sound = ["matchLabels", "matchExpressions"].iter().all(|it| selector.get(it).is_none_or(Item::is_valid));
        if is_sound && selector.entries("matchLabels").next().is_none() && selector.list("matchExpressions").is_empty()
        {
            let fault = Fault::new(
                "an empty selector matches every server",
                "name a label, as in `matchLabels: {type: worker}`",
            );
            problems.error(&selector.key_place(), fault);
        }
        for expression in selector.list("matchExpressions") {
            let Some(operator) = expression.text("operator") else { continue };
            if operator.ends_with("In") == expression.list("values").is_empty() {
                let fix = "`In` and `NotIn` need `values`, and the others take none";
                problems.error(&expression.place, Fault::new(format!("`values` does not suit `{operator}`"), fix));
            }
        }
    }
}

fn installation(fields: &Item, problems: &mut Problems) {
    let mut flags = fields.texts("kubelet.flags");
    if let Some((_, item)) =
        flags.find(|(flag, _)| ["--provider-id", "--hostname-override"].iter().any(|it| flag.starts_with(it)))
    {
        problems.error(&item.place, Fault::new("this flag ties a node to its server, so remuda sets it", "remove it"));
    }
    let (Some(template), Some(item)) = (servers::template(fields), fields.get("install.template")) else { return };
    if !template.contains("tasks") || !template.contains("actions") {
        let fix = "write a Template's `spec.data`: `tasks`, each with a `worker` and `actions`";
        return problems.error(&item.key_place(), Fault::new("this template has no actions", fix));
    }
    match (image_in(&template), fields.get("image").filter(|it| it.is_valid())) {
        (Some(url), None) if url.is_empty() => {
            problems.warning(
                &item.key_place(),
                Fault::new("the template's `IMG_URL` is empty", "write the image's URL there"),
            );
        }
        (url, Some(image)) if url.as_deref().is_none_or(|it| !it.is_empty() && Some(it) != image.as_text()) => {
            let fix = "change `IMG_URL` in the template, or make that empty and it takes this image";
            problems.warning(
                &image.place,
                Fault::new("this image will not reach the workflow: only the template's `IMG_URL` counts", fix),
            );
        }
        _ => {}
    }
}
