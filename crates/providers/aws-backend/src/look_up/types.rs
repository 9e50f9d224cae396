//! Instance types as the region has them today.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::{InstanceTypeInfo, LocationType};
use remuda_aws::catalog::{Arch, InstanceType};
use remuda_provider::Fault;

use crate::account::Account;
use crate::convert::unsigned;
use crate::fault::Called;
use crate::instances::filter;

/// Describes each of these types, in order.
pub(crate) async fn describe(aws: &Account, names: &[String]) -> Result<Vec<InstanceType>, Fault> {
    if names.is_empty() {
        return Err(Fault::Fatal(
            "the pool has no instance type; set instanceTypes".to_owned(),
        ));
    }
    let missing = |name: &str| {
        Fault::Fatal(format!(
            "{} has no instance type {name}; check instanceTypes",
            aws.region
        ))
    };
    let Some(found) = fetch(aws, names).await? else {
        // One unknown type fails the whole call.
        for name in names {
            fetch(aws, std::slice::from_ref(name))
                .await?
                .ok_or_else(|| missing(name))?;
        }
        return Err(missing(&names.join(" or ")));
    };
    let named = |name: &String| {
        found
            .iter()
            .find(|instance_type| instance_type.name == *name)
            .cloned()
            .ok_or_else(|| missing(name))
    };
    names.iter().map(named).collect()
}

/// The zones that have any of these types. `None` if EC2 names no zone at all, as for an Outpost's types.
pub(crate) async fn zones_offering(
    aws: &Account,
    names: &[String],
) -> Result<Option<BTreeSet<String>>, Fault> {
    if names.is_empty() {
        return Ok(None);
    }
    let call = aws
        .ec2
        .describe_instance_type_offerings()
        .location_type(LocationType::AvailabilityZone);
    let pages = call
        .filters(filter("instance-type", names))
        .into_paginator();
    let found = pages
        .items()
        .send()
        .try_collect()
        .await
        .called("ec2:DescribeInstanceTypeOfferings")?;
    let zones = BTreeSet::from_iter(found.into_iter().filter_map(|offering| offering.location));
    Ok((!zones.is_empty()).then_some(zones))
}

async fn fetch(aws: &Account, names: &[String]) -> Result<Option<Vec<InstanceType>>, Fault> {
    let distinct = BTreeSet::from_iter(names)
        .into_iter()
        .map(|name| name.as_str().into())
        .collect();
    let pages = aws
        .ec2
        .describe_instance_types()
        .set_instance_types(Some(distinct))
        .into_paginator();
    let reply = pages.items().send().try_collect().await;
    let found = reply.called_unless("ec2:DescribeInstanceTypes", &["InvalidInstanceType"])?;
    Ok(found.map(|found| found.iter().filter_map(condense).collect()))
}

/// The same reading as `scripts/instance_types.py` makes for the built-in table.
fn condense(info: &InstanceTypeInfo) -> Option<InstanceType> {
    let network = info.network_info()?;
    let default_card = network.default_network_card_index().unwrap_or(0);
    let card = network
        .network_cards()
        .iter()
        .find(|card| card.network_card_index() == Some(default_card));
    let gpus = |maker| {
        let all = info
            .gpu_info()
            .map(|info| info.gpus())
            .unwrap_or_default()
            .iter();
        all.filter(|gpu| gpu.manufacturer() == Some(maker))
            .map(|gpu| unsigned(gpu.count()).unwrap_or(0).max(1))
            .sum()
    };
    let neuron = info
        .neuron_info()
        .map(|info| info.neuron_devices())
        .unwrap_or_default();
    Some(InstanceType {
        name: info.instance_type()?.as_str().to_owned(),
        arch: info
            .processor_info()?
            .supported_architectures()
            .iter()
            .find_map(|arch| Arch::named(arch.as_str()))?,
        vcpus: unsigned(info.v_cpu_info()?.default_v_cpus())?,
        memory_mib: u32::try_from(info.memory_info()?.size_in_mib()?).ok()?,
        interfaces: unsigned(
            card.and_then(|info| info.maximum_network_interfaces())
                .or(network.maximum_network_interfaces()),
        )?,
        addresses_per_interface: unsigned(network.ipv4_addresses_per_interface())?,
        nvidia_gpus: gpus("NVIDIA"),
        amd_gpus: gpus("AMD"),
        neuron_devices: neuron
            .iter()
            .filter_map(|device| unsigned(device.count()))
            .sum(),
        network_cards: unsigned(network.maximum_network_cards()).unwrap_or(1),
        efa_interfaces: unsigned(
            network
                .efa_info()
                .and_then(|info| info.maximum_efa_interfaces()),
        )
        .unwrap_or(0),
    })
}
