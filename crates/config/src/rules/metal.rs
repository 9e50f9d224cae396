//! Rules for bare metal pools, and for the fields that only those have.

use remuda_catalog::BARE_METAL;

use super::{blame, require};
use crate::fleet::MergedPool;
use crate::problem::{Fault, Place, Problems, path_to};

const OF_AWS: [&str; 19] = [
    "zones",
    "instanceTypes",
    "amiType",
    "os",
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

/// Checks that a pool has the fields of its own backend, and none of the other kind.
pub fn check(pool: &MergedPool, is_indirect: bool, problems: &mut Problems) {
    let (fields, backend) = (&pool.fields, pool.fields.get("backend"));
    let image = fields.get("image").and_then(|item| Some((item, item.as_text()?.contains("://"))));
    if pool.is_on_aws() {
        let url = image.and_then(|(item, is_url)| is_url.then_some(item));
        for item in url.into_iter().chain(fields.get("hardwareSelector").filter(|it| it.is_valid())) {
            let fault =
                Fault::new("this is for bare metal, and the pool is on AWS", "remove it, or use `backend: tinkerbell`");
            problems.error(blame(item, backend), fault);
        }
    }
    let Some(backend) = backend.filter(|it| it.as_text() == Some(BARE_METAL)) else { return };
    if !is_indirect {
        let message = "this release does not support the `tinkerbell` backend without Cluster API";
        return problems.error(&backend.place, Fault::new(message, "add `spec.clusterApi`, or remove the pool"));
    }
    for (name, item) in OF_AWS.iter().filter_map(|name| Some((name, fields.get(name).filter(|it| it.is_valid())?))) {
        problems.error(&item.key_place(), Fault::new(format!("a bare metal pool takes no `{name}`"), "remove it"));
    }
    let needed = [
        ("image", "image: https://images.example.com/ubuntu.raw.gz"),
        ("hardwareSelector", "hardwareSelector: {type: worker}"),
        ("kubernetesVersion", "kubernetesVersion: \"1.34\""),
    ];
    let is_missing = |name: &str| match fields.get(name) {
        Some(item) => name == "hardwareSelector" && item.is_valid() && fields.entries(name).next().is_none(),
        None => true,
    };
    for (name, example) in needed.into_iter().filter(|(name, _)| is_missing(name)) {
        let place = Place::new(&path_to(&fields.place.path, name), fields.key_span);
        problems.error(&place, Fault::new(format!("`{name}` is missing"), format!("add it, as in `{example}`")));
    }
    if let Some((item, false)) = image {
        problems.error(&item.place, Fault::new("a server cannot boot an AMI", "write the URL of a gzipped disk image"));
    }
}
