//! The network interfaces of a machine with Elastic Fabric Adapters.

use aws_sdk_ec2::operation::run_instances::builders::RunInstancesFluentBuilder;
use aws_sdk_ec2::types::{InstanceNetworkInterfaceSpecification, InstanceTypeInfo};
use remuda_aws::spec::OnAws;
use remuda_model::cloud::Launch;
use remuda_model::fleet::MachineSpec;
use remuda_provider::Fault;

use crate::account::Account;
use crate::fault::Called;

/// The interface type of an adapter that also carries IP.
pub(crate) const EFA: &str = "efa";

/// One interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Adapter {
    pub card: i32,
    pub device: i32,
    pub is_efa: bool,
}

/// The interfaces that all of a spec's instance types take. There are none unless it asks for EFA.
pub(crate) async fn of(aws: &Account, spec: &MachineSpec) -> Result<Vec<Adapter>, Fault> {
    common_layout(aws, spec).await?.ok_or_else(|| {
        Fault::Fatal(format!(
            "no Elastic Fabric Adapters suit every one of {}; change instanceTypes, or remove efa",
            spec.aws().instance_types.join(", ")
        ))
    })
}

/// `None` if the instance types have no adapters in common.
async fn common_layout(aws: &Account, spec: &MachineSpec) -> Result<Option<Vec<Adapter>>, Fault> {
    if !spec.aws().efa {
        return Ok(Some(Vec::new()));
    }
    let names = spec
        .aws()
        .instance_types
        .iter()
        .map(|name| name.as_str().into())
        .collect();
    let pages = aws
        .ec2
        .describe_instance_types()
        .set_instance_types(Some(names))
        .into_paginator();
    let types = pages
        .items()
        .send()
        .try_collect()
        .await
        .called("ec2:DescribeInstanceTypes")?;
    let mut layouts = Vec::from_iter(types.iter().map(layout));
    layouts.sort_by_key(Vec::len);
    Ok(layouts
        .first()
        .filter(|least| !least.is_empty() && layouts.iter().all(|other| other.starts_with(least)))
        .cloned())
}

/// Whether a spec's machines launch with more than one interface. The plan's check of `efa` reports types that share none.
pub(crate) async fn are_several(aws: &Account, spec: &MachineSpec) -> Result<bool, Fault> {
    Ok(Box::pin(common_layout(aws, spec))
        .await?
        .is_some_and(|all| all.len() > 1))
}

/// An adapter on each network card that takes one.
fn layout(info: &InstanceTypeInfo) -> Vec<Adapter> {
    let Some(network) = info.network_info() else {
        return Vec::new();
    };
    let count = network
        .efa_info()
        .and_then(|info| info.maximum_efa_interfaces())
        .unwrap_or(0);
    // Where there are several and one card takes none, as on P6-B300, that is the first.
    let first = i32::from(count > 1 && network.maximum_network_cards() > Some(count));
    let takes_one = |card| {
        let mut cards = network.network_cards().iter();
        cards.any(|info| {
            info.network_card_index() == Some(card) && info.maximum_network_interfaces() == Some(1)
        })
    };
    let adapter = |card| Adapter {
        card,
        device: i32::from(card > 0 && !takes_one(card)),
        is_efa: card >= first,
    };
    (0..first + count).map(adapter).collect()
}

/// Names the subnet of a single launch. EC2 takes it on the interfaces where there are any, and then ignores the
/// template's.
pub(crate) fn place(
    call: RunInstancesFluentBuilder,
    adapters: &[Adapter],
    launch: &Launch,
    subnet: &str,
) -> RunInstancesFluentBuilder {
    if adapters.is_empty() {
        return call.subnet_id(subnet);
    }
    let groups =
        Some(launch.generation.pins.security_groups.clone()).filter(|groups| !groups.is_empty());
    adapters.iter().fold(call, |call, adapter| {
        let interface = (InstanceNetworkInterfaceSpecification::builder()
            .subnet_id(subnet)
            .set_groups(groups.clone()))
        .network_card_index(adapter.card)
        .device_index(adapter.device)
        .set_interface_type(adapter.is_efa.then(|| EFA.to_owned()))
        .delete_on_termination(true);
        call.network_interfaces(interface.build())
    })
}
