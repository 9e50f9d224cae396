//! A pool of a Fleet file as AWS reads it: with its backend and its image settled.

use remuda_document::rule::word;
use remuda_document::shape::Item;
use remuda_provider::{ImpliedBackend, StatedPool};

use crate::catalog::likely_arch;
use crate::catalog::{AmiType, Arch, ami_type, instance_type};
use crate::spec::Os;

/// The fields that a launch template of the user's own sets instead.
pub(crate) const HELD_BY_A_TEMPLATE: &[&str] = &[
    "image",
    "disk",
    "volumes",
    "securityGroups",
    "keyPair",
    "instanceMetadata",
    "maxPods",
    "kubelet",
    "bootstrap",
    "placement",
    "efa",
    "capacityReservation",
];

/// A pool's effective fields. Each keeps the place where it was written.
#[derive(Debug)]
pub(crate) struct AwsPool<'a> {
    pub fields: &'a Item,
    /// `None` if it depends on an invalid value.
    pub backend: Option<&'a str>,
    pub image: Image,
}

/// What a pool's machines boot.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Image {
    /// The pool's `image`.
    Own,
    /// Whatever the pool's `launchTemplate` names.
    InTemplate,
    /// The pool's `amiType`.
    Stated(&'static AmiType),
    /// The backend's default.
    Implied(&'static AmiType),
    /// It depends on an invalid value.
    Unknown,
}

impl<'a> AwsPool<'a> {
    pub(crate) fn of(pool: &'a StatedPool) -> AwsPool<'a> {
        let backend = pool.backend.as_deref();
        AwsPool {
            fields: &pool.fields,
            backend,
            image: image(&pool.fields, backend),
        }
    }

    /// Whether its backend is known. One that is not AWS's never gets here.
    pub(crate) fn has_backend(&self) -> bool {
        self.backend.is_some()
    }

    /// A field that is a switch or a record, unless it is absent or `false`.
    pub(crate) fn switched_on(&self, name: &str) -> Option<&Item> {
        self.fields
            .get(name)
            .filter(|_| self.fields.flag(name) != Some(false))
    }

    /// The image family, stated or implied.
    pub(crate) fn ami_type(&self) -> Option<&'static AmiType> {
        match self.image {
            Image::Stated(ami) | Image::Implied(ami) => Some(ami),
            Image::Own | Image::InTemplate | Image::Unknown => None,
        }
    }

    /// `None` if it depends on an invalid value.
    pub(crate) fn os(&self) -> Option<Os> {
        match (self.image, self.fields.get("os")) {
            (Image::Own | Image::InTemplate, Some(os)) => word(os.as_text()?),
            (Image::Own | Image::InTemplate, None) => Some(Os::default()),
            _ => self.ami_type().map(|ami| ami.os),
        }
    }
}

/// Format 1 lets a pool on AWS leave out its `backend`.
pub(crate) fn implied_backend(pool: &Item) -> ImpliedBackend {
    match (pool.get("image"), pool.get("amiType")) {
        _ if pool.get("launchTemplate").is_some() => ImpliedBackend::Named("eks"),
        (Some(_), Some(_)) => ImpliedBackend::Contradictory,
        (Some(_), None) => ImpliedBackend::Named("ec2"),
        (None, _) => ImpliedBackend::Named("eks"),
    }
}

/// Whether what a pool states takes the place of this default, so that the two are not merged.
pub(crate) fn overrides_default(pool: &Item, name: &str) -> bool {
    match name {
        _ if HELD_BY_A_TEMPLATE.contains(&name) && pool.get("launchTemplate").is_some() => true,
        "image" | "os" => pool.get("amiType").is_some(),
        "amiType" | "releaseVersion" => pool.get("image").is_some(),
        "launchTemplate" | "capacityReservation" => pool.get(name).is_some(),
        _ => false,
    }
}

fn image(fields: &Item, backend: Option<&str>) -> Image {
    let implied = |name| ami_type(name).map_or(Image::Unknown, Image::Implied);
    match (fields.get("image"), fields.get("amiType"), backend) {
        (Some(_), Some(_), _) | (None, None, None) => Image::Unknown,
        (Some(_), None, _) => Image::Own,
        (None, Some(name), _) => name
            .as_text()
            .and_then(ami_type)
            .map_or(Image::Unknown, Image::Stated),
        (None, None, Some(_)) if fields.get("launchTemplate").is_some() => Image::InTemplate,
        (None, None, Some("eks")) => implied("BOTTLEROCKET_x86_64"),
        (None, None, Some(_)) => {
            let names = || fields.texts("instanceTypes").map(|(name, _)| name);
            let known = names().find_map(instance_type).map(|known| known.arch);
            match known.or_else(|| names().next().map(likely_arch)) {
                Some(Arch::Arm64) => implied("AL2023_ARM_64_STANDARD"),
                _ => implied("AL2023_x86_64_STANDARD"),
            }
        }
    }
}
