//! The canonical form of a spec, and its hash. A change to either would replace every node.

use remuda_model::fleet::MachineSpec;
use remuda_model::generation::{Fields, flatten};
use remuda_provider::hash_of;
use serde_json::Value;

use crate::spec::{AwsMachine, Disk, DiskKind, OnAws, Spot};

/// Each field's effective value, with sets sorted and nothing empty.
pub(crate) fn fields(spec: &MachineSpec) -> Fields {
    let mut fields = fields_of(spec.aws().clone());
    fields.insert("backend".to_owned(), spec.backend.as_str().into());
    let version = spec
        .kubernetes_version
        .as_deref()
        .filter(|_| spec.aws().ami_type.is_some());
    fields.extend(version.map(|version| ("kubernetesVersion".to_owned(), version.into())));
    fields
}

pub(crate) fn defaults() -> Fields {
    fields_of(AwsMachine::default())
}

pub(crate) fn hash(spec: &MachineSpec) -> String {
    let mut fields = fields(spec);
    fields.retain(|path, value| !is_default_within_option(path, value));
    hash_of(fields, &defaults())
}

fn fields_of(mut machine: AwsMachine) -> Fields {
    machine.disk.size_gib = Some(machine.root_gib());
    machine.disk = without_baseline(machine.disk);
    for set in [
        &mut machine.instance_types,
        &mut machine.subnets,
        &mut machine.security_groups,
    ] {
        set.sort();
        set.dedup();
    }
    let volumes = std::mem::take(&mut machine.volumes);
    let mut fields = flatten("", &machine);
    for volume in volumes {
        fields.extend(flatten(
            &format!("volumes[{}]", volume.device),
            &without_baseline(volume.disk),
        ));
    }
    if !machine.create_role {
        fields.remove("createRole");
    }
    if machine.spot.is_some() {
        fields.insert("spot".to_owned(), Value::Bool(true));
    }
    fields
}

/// `spot` and `volumes` are absent from the default spec, so their own fields' defaults are looked up here.
fn is_default_within_option(path: &str, value: &Value) -> bool {
    let (defaults, field) = match (path.strip_prefix("spot."), path.rsplit_once("].")) {
        (Some(field), _) => (flatten("", &Spot::default()), field),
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
