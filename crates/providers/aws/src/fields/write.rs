//! AWS's fields of a pool in their normal form: image and root disk spelled out, and the rest where it is no default.

use std::time::Duration;

use remuda_document::writer::{Writer, amount, duration};
use remuda_model::fleet::{Confidential, Pool};

use crate::catalog::EBS_CSI_POLICY;
use crate::spec::*;

pub(crate) fn write(pool: &Pool, out: &mut Writer) {
    let spec = pool.machine.aws();
    let settings = pool.settings.aws();
    image(out, spec);
    role(out, spec, settings);
    machine(out, spec);
    out.put("targetGroups", &pool.settings.target_groups);
    out.put_list("lifecycleHooks", settings.lifecycle_hooks.iter().map(hook));
    match &settings.node_repair {
        Some(repair) if repair.enabled => out.put_switch("nodeRepair", node_repair(repair)),
        other => out.put("nodeRepair", other.as_ref().map(|_| false)),
    }
}

fn image(out: &mut Writer, spec: &AwsMachine) {
    out.put("instanceTypes", &spec.instance_types);
    out.put("amiType", &spec.ami_type);
    out.put("releaseVersion", &spec.release_version);
    out.put("image", &spec.image);
    let is_own =
        spec.ami_type.is_none() && (spec.image.is_some() || spec.launch_template.is_some());
    out.put("os", is_own.then_some(spec.os));
    if let Some(LaunchTemplate { name, version }) = &spec.launch_template {
        out.put(
            if crate::rules::text::id(name, "lt", "").is_ok() {
                "launchTemplate.id"
            } else {
                "launchTemplate.name"
            },
            name,
        );
        out.put("launchTemplate.version", version);
    }
}

fn role(out: &mut Writer, spec: &AwsMachine, settings: &AwsSettings) {
    out.put("nodeRole", &spec.node_role);
    out.put("instanceProfile", &spec.instance_profile);
    if spec.create_role {
        let (ebs_csi, others): (Vec<_>, Vec<_>) = settings
            .role_policies
            .iter()
            .partition(|role_policy| *role_policy == EBS_CSI_POLICY);
        let mut record = Writer::default();
        record.put_unless("ebsCsi", !ebs_csi.is_empty(), false);
        record.put("policies", others);
        record.put("permissionsBoundary", &settings.role_boundary);
        out.put_switch("createRole", record);
    }
}

fn machine(out: &mut Writer, spec: &AwsMachine) {
    if let Some(spot) = &spec.spot {
        let mut record = Writer::default();
        record.put_unless("onDemandBase", spot.on_demand_base, 0);
        record.put_unless("onDemandPercent", spot.on_demand_percent, 0);
        record.put_unless(
            "allocationStrategy",
            spot.allocation_strategy,
            SpotStrategy::default(),
        );
        record.put("maxPrice", &spot.max_price);
        out.put_switch("spot", record);
    }
    out.put("subnets", &spec.subnets);
    if spec.launch_template.is_some() {
        return;
    }
    out.put("securityGroups", &spec.security_groups);
    out.put_record(
        "disk",
        disk(
            None,
            &Disk {
                size_gib: Some(spec.root_gib()),
                ..spec.disk.clone()
            },
        ),
    );
    out.put_list(
        "volumes",
        spec.volumes
            .iter()
            .map(|volume| disk(Some(&volume.device), &volume.disk)),
    );
    siting(out, spec);
    out.put("keyPair", &spec.key_pair);
    let metadata = &spec.instance_metadata;
    let usual = InstanceMetadata::default();
    out.put_unless(
        "instanceMetadata.requireTokens",
        metadata.require_tokens,
        usual.require_tokens,
    );
    out.put_unless(
        "instanceMetadata.hopLimit",
        metadata.hop_limit,
        usual.hop_limit,
    );
    out.put("maxPods", spec.max_pods);
    spec.kubelet.write(out);
    spec.bootstrap.write(out);
}

fn siting(
    out: &mut Writer,
    AwsMachine {
        placement,
        efa,
        capacity_reservation: reserved,
        ..
    }: &AwsMachine,
) {
    out.put("capacityReservation.id", &reserved.id);
    out.put(
        "capacityReservation.resourceGroup",
        &reserved.resource_group,
    );
    out.put_unless(
        "capacityReservation.preference",
        reserved.preference,
        ReservationPreference::default(),
    );
    out.put_unless("capacityReservation.block", reserved.block, false);
    out.put("placement.group", &placement.group);
    out.put("placement.partition", placement.partition);
    out.put_unless("placement.tenancy", placement.tenancy, Tenancy::default());
    out.put(
        "placement.hostResourceGroup",
        &placement.host_resource_group,
    );
    out.put_unless("efa", *efa, false);
}

fn hook(hook: &LifecycleHook) -> Writer {
    let mut out = Writer::default();
    out.put("name", &hook.name);
    out.put("transition", hook.transition);
    out.put(
        "timeout",
        duration(Duration::from_secs(hook.timeout_seconds.into())),
    );
    out.put("defaultResult", hook.default_result);
    out.put("notificationTarget", &hook.notification_target);
    out.put("role", &hook.role);
    out.put(
        "metadata",
        hook.metadata.as_ref().and_then(Confidential::text),
    );
    out
}

fn node_repair(repair: &NodeRepair) -> Writer {
    let exception = |repair_override: &RepairOverride| {
        let mut out = Writer::default();
        out.put("condition", &repair_override.condition);
        out.put("reason", &repair_override.reason);
        out.put("after", format!("{}m", repair_override.after_minutes));
        out.put("action", repair_override.action);
        out
    };
    let mut out = Writer::default();
    out.put("maxUnhealthy", repair.max_unhealthy.map(amount));
    out.put("maxParallel", repair.max_parallel.map(amount));
    out.put_list("overrides", repair.overrides.iter().map(exception));
    out
}

fn disk(device: Option<&str>, disk: &Disk) -> Writer {
    let mut out = Writer::default();
    out.put("device", device);
    out.put("sizeGiB", disk.size_gib);
    out.put("type", disk.kind);
    out.put("iops", disk.iops);
    out.put("throughput", disk.throughput);
    out.put("encrypted", disk.encrypted);
    out.put("kmsKey", &disk.kms_key);
    out.put("snapshot", &disk.snapshot);
    out
}
