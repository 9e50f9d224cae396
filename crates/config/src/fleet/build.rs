//! Checked fields to the core's types, with every default filled in.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_catalog::EBS_CSI_POLICY;
use remuda_model::accept::Acceptances;
use remuda_model::amount::Amount;
use remuda_model::api::Resources;
use remuda_model::fleet::*;
use remuda_model::time::parse_duration;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use super::{MergedPool, lifecycle, servers, serving, siting};
use crate::rules::kubernetes::taint_of;
use crate::shape::{Item, Value};

/// Windows images boot and unpack slowly.
const WINDOWS_JOIN_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// The kubelet takes only strings in these, and does not start on `cpu: 1`.
const KUBELET_TEXTS: &[&str] = &[
    "kubeReserved",
    "systemReserved",
    "qosReserved",
    "reservedSystemCPUs",
    "evictionHard",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "evictionMinimumReclaim",
    "cpuManagerPolicyOptions",
    "topologyManagerPolicyOptions",
    "containerLogMaxSize",
];

/// The Fleet, or `None` if something that it needs is missing.
pub fn fleet(root: &Item, pools: Vec<Pool>) -> Option<Fleet> {
    let aws = owned(root, "spec.aws.region").zip(owned(root, "spec.aws.eksCluster"));
    Some(Fleet {
        name: owned(root, "metadata.name")?,
        aws: aws.map(|(region, eks_cluster)| AwsCluster { region, eks_cluster }),
        cluster_api: owned(root, "spec.clusterApi.cluster").map(|cluster| ClusterApi {
            cluster,
            namespace: owned(root, "spec.clusterApi.namespace").unwrap_or_else(|| "default".to_owned()),
        }),
        full_version: owned(root, "spec.clusterApi.version"),
        max_parallel_pools: root.count("spec.maxParallelPools").unwrap_or(1),
        pools,
        autoscaler: serving::autoscaler(root),
        operator: serving::operator(root),
    })
}

/// The variant of one of the core's enums that a word names.
pub fn word<T: DeserializeOwned>(text: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(text)).ok()
}

/// The pool, or `None` if something that it needs is missing.
pub fn pool(pool: &MergedPool) -> Option<Pool> {
    let (fields, machine) = (&pool.fields, machine(pool)?);
    let mut capacity = Resources::default();
    for (name, quantity) in fields.pairs("capacity") {
        capacity.set(&name, &quantity)?;
    }
    Some(Pool {
        name: owned(fields, "name")?,
        rollout: rollout(fields, &machine),
        machine,
        settings: settings(fields)?,
        replaces: fields.get("replaces").map(|_| fields.pairs("replaces")),
        adopts: owned(fields, "adopts"),
        capacity,
        paused: fields.flag("paused").unwrap_or(false),
        autoscaling: serving::autoscaling(fields),
        upkeep: serving::upkeep(fields),
        hourly_price: fields.text("hourlyPrice").and_then(|price| price.parse().ok()),
        is_translated: false,
    })
}

fn machine(pool: &MergedPool) -> Option<MachineSpec> {
    let (fields, metadata) = (&pool.fields, InstanceMetadata::default());
    let volume = |item| Some(ExtraVolume { device: owned(item, "device")?, disk: disk(item) });
    Some(MachineSpec {
        backend: pool.backend.clone()?,
        kubernetes_version: owned(fields, "kubernetesVersion"),
        instance_types: all_owned(fields, "instanceTypes"),
        ami_type: pool.ami_type().map(|ami| ami.name.to_owned()),
        image: servers::image(fields),
        os: pool.os()?,
        node_role: owned(fields, "nodeRole"),
        instance_profile: owned(fields, "instanceProfile"),
        disk: fields.get("disk").map(disk).unwrap_or_default(),
        volumes: fields.list("volumes").iter().map(volume).collect::<Option<_>>()?,
        spot: pool.switched_on("spot").map(spot),
        subnets: all_owned(fields, "subnets"),
        security_groups: all_owned(fields, "securityGroups"),
        key_pair: owned(fields, "keyPair"),
        instance_metadata: InstanceMetadata {
            require_tokens: fields.flag("instanceMetadata.requireTokens").unwrap_or(metadata.require_tokens),
            hop_limit: fields.count("instanceMetadata.hopLimit").unwrap_or(metadata.hop_limit),
        },
        max_pods: fields.count("maxPods"),
        create_role: pool.switched_on("createRole").is_some(),
        hardware_selector: fields.pairs("hardwareSelector"),
        hardware_affinity: servers::affinity(fields),
        install: servers::install(fields),
        release_version: owned(fields, "releaseVersion"),
        placement: siting::placement(fields),
        efa: fields.flag("efa").unwrap_or(false),
        capacity_reservation: siting::capacity_reservation(fields),
        launch_template: fields.get("launchTemplate").and_then(launch_template),
        kubelet: Kubelet { config: kubelet_config(fields), flags: all_owned(fields, "kubelet.flags") },
        bootstrap: Bootstrap {
            before: confidential(fields, "bootstrap.before"),
            after: confidential(fields, "bootstrap.after"),
            settings: confidential(fields, "bootstrap.settings"),
        },
    })
}

fn launch_template(item: &Item) -> Option<LaunchTemplate> {
    let name = item.as_text().or(item.text("name")).or(item.text("id"))?;
    Some(LaunchTemplate { name: name.to_owned(), version: item.text("version").and_then(|text| text.parse().ok()) })
}

fn kubelet_config(fields: &Item) -> BTreeMap<String, serde_json::Value> {
    let settings = fields.entries("kubelet.config");
    settings.filter_map(|(key, item)| Some((key.to_owned(), json(item, KUBELET_TEXTS.contains(&key))?))).collect()
}

/// `None` for a null, and for a map of nothing else.
fn json(item: &Item, as_text: bool) -> Option<serde_json::Value> {
    match &item.value {
        Value::Map(entries) => {
            let inner = entries.iter().filter_map(|(key, item)| Some((key.clone(), json(item, as_text)?)));
            Some(serde_json::Map::from_iter(inner)).filter(|inner| !inner.is_empty()).map(Into::into)
        }
        Value::Unread(node) => match node.as_text() {
            Some(text) if as_text => Some(text.into()),
            _ => Some(node.to_json()).filter(|value| !value.is_null()),
        },
        _ => None,
    }
}

pub(super) fn confidential(fields: &Item, path: &str) -> Option<Confidential> {
    fields.text(path).filter(|text| !text.trim().is_empty()).map(Confidential::new)
}

fn role_policies(fields: &Item) -> Vec<String> {
    let mut policies = all_owned(fields, "createRole.policies");
    policies.extend((fields.flag("createRole.ebsCsi") == Some(true)).then(|| EBS_CSI_POLICY.to_owned()));
    policies.sort();
    policies.dedup();
    policies
}

fn disk(fields: &Item) -> Disk {
    let default = Disk::default();
    Disk {
        size_gib: fields.count("sizeGiB"),
        kind: fields.text("type").and_then(word).unwrap_or(default.kind),
        iops: fields.count("iops"),
        throughput: fields.count("throughput"),
        encrypted: fields.flag("encrypted").unwrap_or(default.encrypted),
        kms_key: owned(fields, "kmsKey"),
        snapshot: owned(fields, "snapshot"),
    }
}

fn spot(fields: &Item) -> Spot {
    Spot {
        on_demand_base: fields.count("onDemandBase").unwrap_or_default(),
        on_demand_percent: fields.count("onDemandPercent").unwrap_or_default(),
        allocation_strategy: fields.text("allocationStrategy").and_then(word).unwrap_or_default(),
        // One spelling for each price, or `0.10` and `0.1` would be two generations.
        max_price: fields.text("maxPrice").and_then(|price| price.parse::<f64>().ok()).map(|price| price.to_string()),
    }
}

fn settings(fields: &Item) -> Option<Settings> {
    let range = || Some(Size::Range { min: fields.count("size.min")?, max: fields.count("size.max")? });
    Some(Settings {
        size: fields.count("size").map(Size::Fixed).or_else(range)?,
        zones: all_owned(fields, "zones"),
        labels: fields.pairs("labels"),
        taints: fields.list("taints").iter().map(taint_of).collect::<Option<_>>()?,
        tags: fields.pairs("tags"),
        target_groups: all_owned(fields, "targetGroups"),
        role_policies: role_policies(fields),
        role_boundary: owned(fields, "createRole.permissionsBoundary"),
        lifecycle_hooks: lifecycle::hooks(fields),
        node_repair: lifecycle::node_repair(fields),
    })
}

/// The rollout of a pool that states none.
pub fn default_rollout(spec: &MachineSpec) -> Rollout {
    let mut default = if spec.takes_servers() { Rollout::for_servers() } else { Rollout::default() };
    if spec.os == Os::Windows {
        default.join_timeout = WINDOWS_JOIN_TIMEOUT;
    }
    default
}

fn rollout(pool: &Item, spec: &MachineSpec) -> Rollout {
    let default = default_rollout(spec);
    let Some(fields) = pool.get("rollout") else { return default };
    let amount = |name| fields.text(name).and_then(Amount::parse);
    let duration = |name| fields.text(name).and_then(parse_duration);
    let drain = default.drain;
    Rollout {
        strategy: if fields.text("strategy") == Some("eksUpdate") { Strategy::Delegate } else { Strategy::Replace },
        max_surge: amount("maxSurge").unwrap_or(default.max_surge),
        max_unavailable: amount("maxUnavailable").unwrap_or(default.max_unavailable),
        canary: fields.flag("canary").unwrap_or(default.canary),
        soak: duration("soak").unwrap_or(default.soak),
        auto_rollback: fields.flag("autoRollback").unwrap_or(default.auto_rollback),
        join_timeout: duration("joinTimeout").unwrap_or(default.join_timeout),
        boot_timeout: duration("bootTimeout").unwrap_or(default.boot_timeout),
        drain: DrainPolicy {
            stall_timeout: duration("drainTimeout").unwrap_or(drain.stall_timeout),
            load_balancer_wait: duration("loadBalancerWait").unwrap_or(drain.load_balancer_wait),
            unbudgeted_max_unavailable: amount("unbudgetedMaxUnavailable").unwrap_or(drain.unbudgeted_max_unavailable),
            surge_lone_replicas: fields.flag("surgeLoneReplicas").unwrap_or(drain.surge_lone_replicas),
            force: fields.flag("force").unwrap_or(drain.force),
            accept: Acceptances(fields.texts("accept").filter_map(|(text, _)| text.parse().ok()).collect()),
            ..drain
        },
    }
}

pub(super) fn owned(fields: &Item, path: &str) -> Option<String> {
    fields.text(path).map(str::to_owned)
}

fn all_owned(fields: &Item, path: &str) -> Vec<String> {
    fields.texts(path).map(|(text, _)| text.to_owned()).collect()
}
