//! A generation: an immutable description of a pool's machines, and its name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::fleet::{Disk, DiskKind, MachineSpec};

/// Values by their dotted path in the Fleet file.
pub type Fields = BTreeMap<String, Value>;

/// What a pool's machines are launched from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    /// The spec's hash, a dash, and a revision taken from the pinned image.
    pub name: String,
    pub spec: MachineSpec,
    pub pins: Pins,
}

/// What was looked up when a generation was made. It is stored and never looked up again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pins {
    pub image: String,
    /// By zone, for every zone that has one, so that adding a zone to the pool needs no new generation.
    pub subnets: BTreeMap<String, Vec<String>>,
    pub security_groups: Vec<String>,
    /// The version of the user's own launch template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template_version: Option<u32>,
    /// The release of an `amiType` that `image` belongs to, where the backend launches by release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The subnets or security groups are those of a group that was there before, and later generations keep them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_inherited: bool,
}

impl Generation {
    /// Names a spec with its pins.
    pub fn new(spec: MachineSpec, pins: Pins) -> Generation {
        let version = pins.template_version.map(|version| format!("/{version}")).unwrap_or_default();
        let revision = digest(format!("{}{version}", pins.image).as_bytes(), 6);
        Generation { name: format!("{}-{revision}", spec.hash()), spec, pins }
    }
}

/// Releases read `1.34.1-20251101`.
pub fn is_earlier_release(one: &str, other: &str) -> bool {
    let numbers = |release: &str| Vec::from_iter(release.split(['.', '-']).map_while(|it| it.parse::<u64>().ok()));
    numbers(one) < numbers(other)
}

/// The spec's hash within a generation's name.
pub fn hash_in(generation: &str) -> &str {
    generation.split('-').next().unwrap_or(generation)
}

/// The first `digits` hexadecimal digits of a SHA-256 hash.
pub fn digest(bytes: &[u8], digits: usize) -> String {
    let mut text: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    text.truncate(digits);
    text
}

impl MachineSpec {
    /// Ten digits that change exactly when the machine would.
    pub fn hash(&self) -> String {
        let defaults = MachineSpec::default().fields();
        let stated = self.fields().into_iter().filter(|(path, value)| defaults.get(path) != Some(value));
        let text: String = stated
            .filter(|(path, value)| !is_default_within_option(path, value))
            .map(|(path, value)| format!("{path}={value}\n"))
            .collect();
        digest(text.as_bytes(), 10)
    }

    /// The canonical form: each field's effective value, with sets sorted and nothing empty.
    pub fn fields(&self) -> Fields {
        let mut spec = self.clone();
        spec.disk.size_gib = Some(self.root_gib());
        spec.disk = without_baseline(spec.disk);
        if spec.ami_type.is_none() {
            spec.kubernetes_version = None;
        }
        for set in [&mut spec.instance_types, &mut spec.subnets, &mut spec.security_groups] {
            set.sort();
            set.dedup();
        }
        // These say how a server is picked and booted, and leave no trace on it.
        (spec.hardware_affinity.preferred, spec.install.iso_url) = Default::default();
        let volumes = std::mem::take(&mut spec.volumes);
        let mut fields = flatten("", &spec);
        for volume in volumes {
            fields.extend(flatten(&format!("volumes[{}]", volume.device), &without_baseline(volume.disk)));
        }
        if !spec.create_role {
            fields.remove("createRole");
        }
        if spec.spot.is_some() {
            fields.insert("spot".to_owned(), Value::Bool(true));
        }
        fields
    }
}

/// Whether a field is `parent`, or a part of it.
pub fn is_under(field: &str, parent: &str) -> bool {
    field.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// `spot` and `volumes` are absent from the default spec, so their own fields' defaults are looked up here.
fn is_default_within_option(path: &str, value: &Value) -> bool {
    let (defaults, field) = match (path.strip_prefix("spot."), path.rsplit_once("].")) {
        (Some(field), _) => (flatten("", &crate::fleet::Spot::default()), field),
        (None, Some((_, field))) => (flatten("", &Disk::default()), field),
        (None, None) => return false,
    };
    defaults.get(field) == Some(value)
}

/// gp3 comes with 3,000 IOPS and 125 MiB/s, so stating them changes nothing.
fn without_baseline(mut disk: Disk) -> Disk {
    if disk.kind == DiskKind::Gp3 {
        disk.iops = disk.iops.filter(|iops| *iops != 3000);
        disk.throughput = disk.throughput.filter(|throughput| *throughput != 125);
    }
    disk
}

/// A value's leaves by dotted path, without nulls and empty lists. A list is one leaf.
pub fn flatten(prefix: &str, value: &impl Serialize) -> Fields {
    fn walk(path: String, value: Value, fields: &mut Fields) {
        match value {
            Value::Null => {}
            Value::Array(items) if items.is_empty() => {}
            Value::Object(entries) => {
                for (key, value) in entries {
                    walk(if path.is_empty() { key } else { format!("{path}.{key}") }, value, fields);
                }
            }
            leaf => _ = fields.insert(path, leaf),
        }
    }
    let mut fields = Fields::new();
    walk(prefix.to_owned(), serde_json::to_value(value).unwrap_or_default(), &mut fields);
    fields
}
