//! A pool's subnets and security groups: what it gets by default, and whether its nodes can work there.
//!
//! The cluster's working nodes are the model for both. The subnets and the security group that EKS names are the
//! control plane's, which often has a network of its own.

pub(crate) mod check;
pub(crate) mod choose;
mod firewall;
mod routes;
pub(crate) mod working;

use std::collections::BTreeSet;

use aws_sdk_ec2::types::{RouteTable, SecurityGroup, Subnet};
use remuda_provider::Fault;

use crate::account::Account;
use crate::fault::Called;
use crate::instances::{self, filter};

/// Asks by filter, because a cluster goes on listing subnets that were deleted.
pub(crate) async fn describe_subnets(
    aws: &Account,
    ids: impl IntoIterator<Item = &String>,
) -> Result<Vec<Subnet>, Fault> {
    let ids = BTreeSet::from_iter(ids);
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let pages = aws
        .ec2
        .describe_subnets()
        .filters(filter("subnet-id", ids))
        .into_paginator();
    Ok(pages
        .items()
        .send()
        .try_collect()
        .await
        .called("ec2:DescribeSubnets")?)
}

async fn describe_groups(
    aws: &Account,
    ids: impl IntoIterator<Item = &String>,
) -> Result<Vec<SecurityGroup>, Fault> {
    let mut found = Vec::new();
    for batch in Vec::from_iter(BTreeSet::from_iter(ids)).chunks(instances::BATCH) {
        let call = aws
            .ec2
            .describe_security_groups()
            .filters(filter("group-id", batch.iter().copied()));
        let pages = call.into_paginator().items().send().try_collect().await;
        found.extend(pages.called("ec2:DescribeSecurityGroups")?);
    }
    Ok(found)
}

/// All route tables of these subnets' VPCs.
async fn route_tables(aws: &Account, subnets: &[Subnet]) -> Result<Vec<RouteTable>, Fault> {
    let vpcs: BTreeSet<_> = subnets.iter().filter_map(Subnet::vpc_id).collect();
    if vpcs.is_empty() {
        return Ok(Vec::new());
    }
    let pages = aws
        .ec2
        .describe_route_tables()
        .filters(filter("vpc-id", vpcs))
        .into_paginator();
    Ok(pages
        .items()
        .send()
        .try_collect()
        .await
        .called("ec2:DescribeRouteTables")?)
}

fn id(subnet: &Subnet) -> &str {
    subnet.subnet_id().unwrap_or_default()
}

fn zone(subnet: &Subnet) -> &str {
    subnet.availability_zone().unwrap_or_default()
}
