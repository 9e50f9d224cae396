//! A pool's checked fields to AWS's types, with every default filled in.

use remuda_document::rule::word;
use remuda_document::shape::Item;
use remuda_model::fleet::{Pool, ProviderConfig};
use remuda_provider::node::{Bootstrap, Kubelet};

use super::{lifecycle, siting};
use crate::catalog::EBS_CSI_POLICY;
use crate::pool::AwsPool;
use crate::spec::*;

/// `None` if something that the pool needs is missing.
pub(crate) fn complete(stated: &AwsPool, pool: &mut Pool) -> Option<()> {
    pool.machine.config = ProviderConfig::new(machine(stated)?);
    pool.settings.config = ProviderConfig::new(AwsSettings {
        role_policies: role_policies(stated.fields),
        role_boundary: stated.fields.string("createRole.permissionsBoundary"),
        lifecycle_hooks: lifecycle::hooks(stated.fields),
        node_repair: lifecycle::node_repair(stated.fields),
    });
    Some(())
}

fn machine(pool: &AwsPool) -> Option<AwsMachine> {
    let fields = pool.fields;
    let metadata = InstanceMetadata::default();
    let volume = |item: &Item| {
        Some(ExtraVolume {
            device: item.string("device")?,
            disk: disk(item),
        })
    };
    Some(AwsMachine {
        instance_types: fields.strings("instanceTypes"),
        ami_type: pool.ami_type().map(|ami| ami.name.to_owned()),
        image: fields.string("image"),
        os: pool.os()?,
        node_role: fields.string("nodeRole"),
        instance_profile: fields.string("instanceProfile"),
        disk: fields.get("disk").map(disk).unwrap_or_default(),
        volumes: fields
            .list("volumes")
            .iter()
            .map(volume)
            .collect::<Option<_>>()?,
        spot: pool.switched_on("spot").map(spot),
        subnets: fields.strings("subnets"),
        security_groups: fields.strings("securityGroups"),
        key_pair: fields.string("keyPair"),
        instance_metadata: InstanceMetadata {
            require_tokens: fields
                .flag("instanceMetadata.requireTokens")
                .unwrap_or(metadata.require_tokens),
            hop_limit: fields
                .count("instanceMetadata.hopLimit")
                .unwrap_or(metadata.hop_limit),
        },
        max_pods: fields.count("maxPods"),
        create_role: pool.switched_on("createRole").is_some(),
        release_version: fields.string("releaseVersion"),
        placement: siting::placement(fields),
        efa: fields.flag("efa").unwrap_or(false),
        capacity_reservation: siting::capacity_reservation(fields),
        launch_template: fields.get("launchTemplate").and_then(launch_template),
        kubelet: Kubelet::read(fields),
        bootstrap: Bootstrap::read(fields),
    })
}

fn launch_template(item: &Item) -> Option<LaunchTemplate> {
    let name = item.as_text().or(item.text("name")).or(item.text("id"))?;
    Some(LaunchTemplate {
        name: name.to_owned(),
        version: item.text("version").and_then(|text| text.parse().ok()),
    })
}

fn role_policies(fields: &Item) -> Vec<String> {
    let mut policies = fields.strings("createRole.policies");
    policies.extend(
        (fields.flag("createRole.ebsCsi") == Some(true)).then(|| EBS_CSI_POLICY.to_owned()),
    );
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
        kms_key: fields.string("kmsKey"),
        snapshot: fields.string("snapshot"),
    }
}

fn spot(fields: &Item) -> Spot {
    Spot {
        on_demand_base: fields.count("onDemandBase").unwrap_or_default(),
        on_demand_percent: fields.count("onDemandPercent").unwrap_or_default(),
        allocation_strategy: fields
            .text("allocationStrategy")
            .and_then(word)
            .unwrap_or_default(),
        // One spelling for each price, or `0.10` and `0.1` would be two generations.
        max_price: fields
            .text("maxPrice")
            .and_then(|price| price.parse::<f64>().ok())
            .map(|price| price.to_string()),
    }
}
