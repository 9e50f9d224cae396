//! A pool with the Fleet's defaults merged in, and its backend and image settled.

use remuda_catalog::{AmiType, Arch, ami_type};
use remuda_model::fleet::Os;

use super::build::word;
use crate::rules::aws::likely_arch;
use crate::shape::{Item, Value};

/// The fields that a launch template of the user's own sets instead.
pub const HELD_BY_A_TEMPLATE: &[&str] = &[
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
pub struct MergedPool {
    pub fields: Item,
    /// `None` if it depends on an invalid value.
    pub backend: Option<String>,
    pub image: Image,
}

/// What a pool's machines boot.
#[derive(Debug, Clone, Copy)]
pub enum Image {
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

impl MergedPool {
    /// Lays a pool over what `spec` says for all pools.
    pub fn new(pool: &Item, spec: &Item) -> MergedPool {
        let overridden = |name: &str| match name {
            _ if HELD_BY_A_TEMPLATE.contains(&name) && pool.get("launchTemplate").is_some() => true,
            "image" | "os" => pool.get("amiType").is_some(),
            "amiType" | "releaseVersion" => pool.get("image").is_some(),
            "size" | "launchTemplate" | "capacityReservation" => pool.get(name).is_some(),
            "name" | "replaces" | "adopts" => true,
            _ => false,
        };
        let mut fields = pool.clone();
        let defaults = spec.entries("defaults").filter(|(name, _)| !overridden(name));
        let version = spec.get("kubernetesVersion").map(|version| ("kubernetesVersion", version));
        for (name, default) in defaults.chain(version) {
            inherit(&mut fields, name, default);
        }
        let backend = match (fields.get("backend"), fields.get("image"), fields.get("amiType")) {
            (Some(backend), ..) => backend.as_text(),
            (None, ..) if fields.get("launchTemplate").is_some() => Some("eks"),
            (None, Some(_), Some(_)) => None,
            (None, Some(_), None) => Some("ec2"),
            (None, None, _) => Some("eks"),
        };
        MergedPool { image: image(&fields, backend), backend: backend.map(str::to_owned), fields }
    }

    /// Whether its backend is known, and is one of AWS's.
    pub fn is_on_aws(&self) -> bool {
        self.backend.as_deref().is_some_and(|backend| backend != remuda_catalog::BARE_METAL)
    }

    /// A field that is a switch or a record, unless it is absent or `false`.
    pub fn switched_on(&self, name: &str) -> Option<&Item> {
        self.fields.get(name).filter(|_| self.fields.flag(name) != Some(false))
    }

    /// The image family, stated or implied.
    pub fn ami_type(&self) -> Option<&'static AmiType> {
        match self.image {
            Image::Stated(ami) | Image::Implied(ami) => Some(ami),
            Image::Own | Image::InTemplate | Image::Unknown => None,
        }
    }

    /// `None` if it depends on an invalid value.
    pub fn os(&self) -> Option<Os> {
        match (self.image, self.fields.get("os")) {
            (Image::Own | Image::InTemplate, Some(os)) => word(os.as_text()?),
            (Image::Own | Image::InTemplate, None) => Some(Os::default()),
            _ => self.ami_type().map(|ami| ami.os),
        }
    }
}

/// Adds a default that `own` does not state. Maps merge key by key.
fn inherit(own: &mut Item, name: &str, default: &Item) {
    let Value::Map(entries) = &mut own.value else { return };
    match (entries.get_mut(name), &default.value) {
        (Some(own), Value::Map(inner)) => inner.iter().for_each(|(key, default)| inherit(own, key, default)),
        // An unreadable default might have held any of the keys that `own` lacks.
        (Some(own), Value::Invalid) if matches!(own.value, Value::Map(_)) => *own = default.clone(),
        (Some(_), _) => {}
        (None, _) => _ = entries.insert(name.to_owned(), default.clone()),
    }
}

fn image(fields: &Item, backend: Option<&str>) -> Image {
    let implied = |name| ami_type(name).map_or(Image::Unknown, Image::Implied);
    match (fields.get("image"), fields.get("amiType"), backend) {
        (Some(_), Some(_), _) | (None, None, None) => Image::Unknown,
        (Some(_), None, _) => Image::Own,
        (None, Some(name), _) => name.as_text().and_then(ami_type).map_or(Image::Unknown, Image::Stated),
        (None, None, Some(_)) if fields.get("launchTemplate").is_some() => Image::InTemplate,
        (None, None, Some(remuda_catalog::BARE_METAL)) => Image::Own,
        (None, None, Some("eks")) => implied("BOTTLEROCKET_x86_64"),
        (None, None, Some(_)) => {
            let names = || fields.texts("instanceTypes").map(|(name, _)| name);
            let known = names().find_map(remuda_catalog::instance_type).map(|known| known.arch);
            match known.or_else(|| names().next().map(likely_arch)) {
                Some(Arch::Arm64) => implied("AL2023_ARM_64_STANDARD"),
                _ => implied("AL2023_x86_64_STANDARD"),
            }
        }
    }
}
