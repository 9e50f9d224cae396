//! A Fleet as a document in its normal form: no `defaults`, fields in one order, and each pool's backend, image
//! and root disk spelled out. Other fields appear where they are not at their default.

use std::time::Duration;

use remuda_bootstrap::workflow::image_in;
use remuda_catalog::EBS_CSI_POLICY;
use remuda_model::amount::Amount;
use remuda_model::api::format_quantity;
use remuda_model::fleet::*;
use remuda_model::time::{parse_duration, spell};
use serde::Serialize;
use serde_json::{Value, json};

use super::build::default_rollout;
use crate::source::Span;
use crate::yaml::Node;

/// A map that keeps its keys in the order in which they are put.
struct Fields(Node);

impl Fields {
    fn new() -> Fields {
        Fields(Node::map(Span::default()))
    }

    /// Leaves out a null and an empty collection.
    fn put(&mut self, path: &str, value: impl Serialize) {
        let value = serde_json::to_value(value).ok().filter(|value| !value.is_null());
        self.0.set(path, value.as_ref().map(Node::of_json));
    }

    fn put_unless<T: Serialize + PartialEq>(&mut self, path: &str, value: T, default: T) {
        self.put(path, Some(value).filter(|value| *value != default));
    }

    /// `true`, or the record if it says more.
    fn put_switch(&mut self, name: &str, record: Fields) {
        self.0.set(name, if record.0.is_empty_collection() { Node::plain(Span::default(), true) } else { record.0 });
    }
}

/// The document of a Fleet. `version` is the one that pools need not state.
pub fn document(fleet: &Fleet, version: Option<&str>) -> Node {
    let mut root = Fields::new();
    root.put("apiVersion", "remuda.dev/v1");
    root.put("kind", "Fleet");
    root.put("metadata.name", &fleet.name);
    let mut spec = Fields::new();
    spec.put("kubernetesVersion", version);
    spec.put("aws.region", fleet.aws.as_ref().map(|aws| &aws.region));
    spec.put("aws.eksCluster", fleet.aws.as_ref().map(|aws| &aws.eks_cluster));
    spec.put("clusterApi", &fleet.cluster_api);
    spec.put("clusterApi.version", &fleet.full_version);
    spec.put_unless("maxParallelPools", fleet.max_parallel_pools, 1);
    spec.put("autoscaler.expanders", &fleet.autoscaler.expanders);
    spec.put("autoscaler.options", &fleet.autoscaler.options);
    spec.put_unless("operator.prune", fleet.operator.prune, false);
    spec.put_unless("operator.deleteMachines", fleet.operator.delete_machines, false);
    let pools = Node::list(Span::default(), fleet.pools.iter().map(|each| pool(each, version)));
    spec.0.insert("pools", Span::default(), pools);
    root.0.set("spec", spec.0);
    root.0
}

fn pool(pool: &Pool, version: Option<&str>) -> Node {
    let (mut out, spec, settings) = (Fields::new(), &pool.machine, &pool.settings);
    out.put("name", &pool.name);
    out.put("backend", &spec.backend);
    match settings.size {
        Size::Fixed(count) => out.put("size", count),
        Size::Range { min, max } => {
            [("size.min", min), ("size.max", max)].into_iter().for_each(|(at, n)| out.put(at, n))
        }
    }
    out.put("zones", &settings.zones);
    out.put_unless("kubernetesVersion", spec.kubernetes_version.as_deref(), version);
    if spec.backend == remuda_catalog::BARE_METAL {
        // Where a template names the image, that is the one place to change it.
        let template = spec.install.template.as_ref().and_then(Confidential::text);
        out.put("image", spec.image.as_ref().filter(|_| template.and_then(image_in).is_none_or(|it| it.is_empty())));
        out.put_unless("os", spec.os, Os::default());
        out.put("hardwareSelector", &spec.hardware_selector);
        out.put("hardwareAffinity", &spec.hardware_affinity);
        out.put("install", super::servers::written(&spec.install));
        kubelet(&mut out, spec);
    } else {
        image(&mut out, spec);
        role(&mut out, spec, settings);
        machine(&mut out, spec);
    }
    out.put("targetGroups", &settings.target_groups);
    out.0.set("lifecycleHooks", Node::list(Span::default(), settings.lifecycle_hooks.iter().map(hook)));
    match &settings.node_repair {
        Some(repair) if repair.enabled => out.put_switch("nodeRepair", node_repair(repair)),
        other => out.put("nodeRepair", other.as_ref().map(|_| false)),
    }
    let capacity = pool.capacity.iter().filter(|(_, amount)| *amount != 0);
    out.put("capacity", Value::from_iter(capacity.map(|(name, amount)| (name, format_quantity(name, amount)))));
    out.put("labels", &settings.labels);
    out.put("taints", Vec::from_iter(settings.taints.iter().map(ToString::to_string)));
    out.put("tags", &settings.tags);
    out.put_unless("paused", pool.paused, false);
    out.0.set("rollout", rollout(&pool.rollout, &default_rollout(spec)));
    out.put_unless("autoscaling.groupPerZone", pool.autoscaling.group_per_zone, false);
    out.put("autoscaling.priority", pool.autoscaling.priority);
    out.put("hourlyPrice", pool.hourly_price);
    out.0.set("upkeep", upkeep(&pool.upkeep));
    out.put("adopts", &pool.adopts);
    out.put("replaces", &pool.replaces);
    out.0
}

fn image(out: &mut Fields, spec: &MachineSpec) {
    out.put("instanceTypes", &spec.instance_types);
    out.put("amiType", &spec.ami_type);
    out.put("releaseVersion", &spec.release_version);
    out.put("image", &spec.image);
    let is_own = spec.ami_type.is_none() && (spec.image.is_some() || spec.launch_template.is_some());
    out.put("os", is_own.then_some(spec.os));
    if let Some(LaunchTemplate { name, version }) = &spec.launch_template {
        out.put(
            if crate::rules::aws::id(name, "lt", "").is_ok() { "launchTemplate.id" } else { "launchTemplate.name" },
            name,
        );
        out.put("launchTemplate.version", version);
    }
}

fn role(out: &mut Fields, spec: &MachineSpec, settings: &Settings) {
    out.put("nodeRole", &spec.node_role);
    out.put("instanceProfile", &spec.instance_profile);
    if spec.create_role {
        let (ebs_csi, others): (Vec<_>, Vec<_>) = settings.role_policies.iter().partition(|it| *it == EBS_CSI_POLICY);
        let mut record = Fields::new();
        record.put_unless("ebsCsi", !ebs_csi.is_empty(), false);
        record.put("policies", others);
        record.put("permissionsBoundary", &settings.role_boundary);
        out.put_switch("createRole", record);
    }
}

fn machine(out: &mut Fields, spec: &MachineSpec) {
    if let Some(spot) = &spec.spot {
        let mut record = Fields::new();
        record.put_unless("onDemandBase", spot.on_demand_base, 0);
        record.put_unless("onDemandPercent", spot.on_demand_percent, 0);
        record.put_unless("allocationStrategy", spot.allocation_strategy, SpotStrategy::default());
        record.put("maxPrice", &spot.max_price);
        out.put_switch("spot", record);
    }
    out.put("subnets", &spec.subnets);
    if spec.launch_template.is_some() {
        return;
    }
    out.put("securityGroups", &spec.security_groups);
    out.0.set("disk", disk(None, &Disk { size_gib: Some(spec.root_gib()), ..spec.disk.clone() }));
    out.0.set("volumes", Node::list(Span::default(), spec.volumes.iter().map(|it| disk(Some(&it.device), &it.disk))));
    siting(out, spec);
    out.put("keyPair", &spec.key_pair);
    let (metadata, usual) = (&spec.instance_metadata, InstanceMetadata::default());
    out.put_unless("instanceMetadata.requireTokens", metadata.require_tokens, usual.require_tokens);
    out.put_unless("instanceMetadata.hopLimit", metadata.hop_limit, usual.hop_limit);
    kubelet(out, spec);
}

fn siting(out: &mut Fields, MachineSpec { placement, efa, capacity_reservation: reserved, .. }: &MachineSpec) {
    out.put("capacityReservation.id", &reserved.id);
    out.put("capacityReservation.resourceGroup", &reserved.resource_group);
    out.put_unless("capacityReservation.preference", reserved.preference, ReservationPreference::default());
    out.put_unless("capacityReservation.block", reserved.block, false);
    out.put("placement.group", &placement.group);
    out.put("placement.partition", placement.partition);
    out.put_unless("placement.tenancy", placement.tenancy, Tenancy::default());
    out.put("placement.hostResourceGroup", &placement.host_resource_group);
    out.put_unless("efa", *efa, false);
}

fn hook(hook: &LifecycleHook) -> Node {
    let mut out = Fields::new();
    out.put("name", &hook.name);
    out.put("transition", hook.transition);
    out.put("timeout", duration(Duration::from_secs(hook.timeout_seconds.into())));
    out.put("defaultResult", hook.default_result);
    out.put("notificationTarget", &hook.notification_target);
    out.put("role", &hook.role);
    out.put("metadata", hook.metadata.as_ref().and_then(Confidential::text));
    out.0
}

fn node_repair(repair: &NodeRepair) -> Fields {
    let exception = |it: &RepairOverride| {
        let mut out = Fields::new();
        out.put("condition", &it.condition);
        out.put("reason", &it.reason);
        out.put("after", format!("{}m", it.after_minutes));
        out.put("action", it.action);
        out.0
    };
    let mut out = Fields::new();
    out.put("maxUnhealthy", repair.max_unhealthy.map(amount));
    out.put("maxParallel", repair.max_parallel.map(amount));
    out.0.set("overrides", Node::list(Span::default(), repair.overrides.iter().map(exception)));
    out
}

fn kubelet(out: &mut Fields, spec: &MachineSpec) {
    out.put("maxPods", spec.max_pods);
    out.put("kubelet.config", &spec.kubelet.config);
    out.put("kubelet.flags", &spec.kubelet.flags);
    let Bootstrap { before, after, settings } = &spec.bootstrap;
    for (path, text) in [("bootstrap.before", before), ("bootstrap.after", after), ("bootstrap.settings", settings)] {
        out.put(path, text.as_ref().and_then(Confidential::text).map(|text| format!("{text}\n")));
    }
}

fn disk(device: Option<&str>, disk: &Disk) -> Node {
    let mut out = Fields::new();
    out.put("device", device);
    out.put("sizeGiB", disk.size_gib);
    out.put("type", disk.kind);
    out.put("iops", disk.iops);
    out.put("throughput", disk.throughput);
    out.put("encrypted", disk.encrypted);
    out.put("kmsKey", &disk.kms_key);
    out.put("snapshot", &disk.snapshot);
    out.0
}

fn rollout(own: &Rollout, default: &Rollout) -> Node {
    let mut out = Fields::new();
    for ((name, own), (_, default)) in rollout_fields(own).into_iter().zip(rollout_fields(default)) {
        out.put_unless(name, own, default);
    }
    out.0
}

fn rollout_fields(rollout: &Rollout) -> [(&'static str, Value); 14] {
    let drain = &rollout.drain;
    [
        ("strategy", json!(if rollout.strategy == Strategy::Delegate { "eksUpdate" } else { "replace" })),
        ("maxSurge", amount(rollout.max_surge)),
        ("maxUnavailable", amount(rollout.max_unavailable)),
        ("canary", json!(rollout.canary)),
        ("soak", duration(rollout.soak)),
        ("autoRollback", json!(rollout.auto_rollback)),
        ("joinTimeout", duration(rollout.join_timeout)),
        ("bootTimeout", duration(rollout.boot_timeout)),
        ("drainTimeout", duration(drain.stall_timeout)),
        ("loadBalancerWait", duration(drain.load_balancer_wait)),
        ("unbudgetedMaxUnavailable", amount(drain.unbudgeted_max_unavailable)),
        ("surgeLoneReplicas", json!(drain.surge_lone_replicas)),
        ("force", json!(drain.force)),
        ("accept", json!(Vec::from_iter(drain.accept.0.iter().map(ToString::to_string)))),
    ]
}

fn upkeep(upkeep: &Upkeep) -> Node {
    let window = |window: &Window| {
        let mut out = Fields::new();
        out.put("days", Vec::from_iter(window.days.iter().filter_map(|day| WEEKDAYS.get(*day))));
        out.put("start", format!("{:02}:{:02}", window.start.0, window.start.1));
        out.put("duration", duration(window.duration));
        out.put("timeZone", &window.time_zone);
        out.0
    };
    let mut out = Fields::new();
    out.0.set("windows", Node::list(Span::default(), upkeep.windows.iter().map(window)));
    out.put("repair.after", upkeep.repair.map(|it| duration(it.after)));
    out.put("repair.maxUnready", upkeep.repair.map(|it| amount(it.max_unready)));
    out.put("maxNodeAge", upkeep.max_node_age.map(duration));
    out.0
}

fn amount(amount: Amount) -> Value {
    if let Amount::Count(count) = amount { json!(count) } else { json!(amount.to_string()) }
}

/// As people write it, unless that would round it.
fn duration(span: Duration) -> Value {
    let exact =
        [spell(span), format!("{}s", span.as_secs())].into_iter().find(|text| parse_duration(text) == Some(span));
    exact.unwrap_or_else(|| format!("{}ms", span.as_millis())).into()
}
