//! A pool's subnets and security groups.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{RouteTable, Subnet};
use remuda_core::fleet::CLUSTER_GROUPS;
use remuda_engine::Fault;

use crate::account::Account;
use crate::fault::Called;
use crate::instances::filter;
use crate::session::Session;
use crate::tags;

/// Subnet ids by zone.
type Subnets = BTreeMap<String, Vec<String>>;

/// The named subnets, or else the cluster's most private ones in each zone. Each of `zones` must have one.
pub async fn subnets(
    session: &Session,
    named: &[String],
    zones: &[String],
    notes: &mut Vec<String>,
) -> Result<Subnets, Fault> {
    let Session { aws, cluster, .. } = session;
    let (chosen, source) = if named.is_empty() {
        let found = describe_subnets(aws, &cluster.subnets).await?;
        let tables = route_tables(aws, &found).await?;
        let chosen = most_private(&found, &tables);
        let public = chosen.iter().filter(|subnet| is_public(subnet, &tables)).map(|subnet| zone(subnet));
        let public = BTreeSet::from_iter(public.filter(|zone| zones.is_empty() || zones.iter().any(|it| it == zone)));
        if !public.is_empty() {
            let zones = Vec::from_iter(public).join(", ");
            notes.push(format!("the cluster has no private subnet in {zones}, so machines there use a public one"));
        }
        (by_zone(chosen), format!("cluster {}", cluster.name))
    } else {
        let found = describe_subnets(aws, named).await?;
        check_found(session, "subnet", "subnets", named, found.iter().map(|it| (it.subnet_id(), it.vpc_id())))?;
        (by_zone(&found), "the pool's list of subnets".to_owned())
    };
    if chosen.is_empty() {
        return Err(Fault::Fatal(format!("{source} has no subnet; set subnets")));
    }
    if let Some(zone) = zones.iter().find(|zone| !chosen.contains_key(*zone)) {
        let known = Vec::from_iter(chosen.keys().map(String::as_str)).join(", ");
        return Err(Fault::Fatal(format!(
            "{source} has no subnet in {zone}, only in {known}; change zones or subnets"
        )));
    }
    Ok(chosen)
}

/// Those of these subnets that exist, by zone.
pub async fn zones_of(aws: &Account, ids: &[String]) -> Result<Subnets, Fault> {
    Ok(by_zone(&describe_subnets(aws, ids).await?))
}

/// The listed security groups, with the cluster's if the list is empty or asks for them.
pub async fn security_groups(session: &Session, listed: &[String]) -> Result<Vec<String>, Fault> {
    let named: &[String] = &Vec::from_iter(listed.iter().filter(|id| *id != CLUSTER_GROUPS).cloned());
    if !named.is_empty() {
        let pages = session.aws.ec2.describe_security_groups().filters(filter("group-id", named)).into_paginator();
        let found = pages.items().send().try_collect().await.called("ec2:DescribeSecurityGroups")?;
        let found = found.iter().map(|group| (group.group_id(), group.vpc_id()));
        check_found(session, "security group", "securityGroups", named, found)?;
    }
    let defaults = session.cluster.security_groups.iter().filter(|_| listed.is_empty() || named.len() < listed.len());
    Ok(BTreeSet::from_iter(named.iter().chain(defaults)).into_iter().cloned().collect())
}

/// `found` holds each resource's id and VPC.
fn check_found<'a>(
    session: &Session,
    kind: &str,
    field: &str,
    named: &[String],
    found: impl Iterator<Item = (Option<&'a str>, Option<&'a str>)>,
) -> Result<(), Fault> {
    let found: BTreeMap<_, _> = found.collect();
    for id in named {
        let problem = match (found.get(&Some(id.as_str())), session.cluster.vpc.as_deref()) {
            (None, _) => format!("does not exist in {}", session.aws.region),
            (Some(Some(vpc)), Some(ours)) if *vpc != ours => format!("is in {vpc}, and the cluster in {ours}"),
            _ => continue,
        };
        return Err(Fault::Fatal(format!("{kind} {id} {problem}; check {field}")));
    }
    Ok(())
}

/// Asks by filter, because a cluster goes on listing subnets that were deleted.
async fn describe_subnets(aws: &Account, ids: &[String]) -> Result<Vec<Subnet>, Fault> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let pages = aws.ec2.describe_subnets().filters(filter("subnet-id", ids)).into_paginator();
    Ok(pages.items().send().try_collect().await.called("ec2:DescribeSubnets")?)
}

async fn route_tables(aws: &Account, subnets: &[Subnet]) -> Result<Vec<RouteTable>, Fault> {
    let vpcs: BTreeSet<_> = subnets.iter().filter_map(Subnet::vpc_id).collect();
    if vpcs.is_empty() {
        return Ok(Vec::new());
    }
    let pages = aws.ec2.describe_route_tables().filters(filter("vpc-id", vpcs)).into_paginator();
    Ok(pages.items().send().try_collect().await.called("ec2:DescribeRouteTables")?)
}

fn zone(subnet: &Subnet) -> &str {
    subnet.availability_zone().unwrap_or_default()
}

/// Whether its own route table, or else the VPC's main one, leads to an internet gateway.
fn is_public(subnet: &Subnet, tables: &[RouteTable]) -> bool {
    let own = tables.iter().find(|table| table.associations().iter().any(|it| it.subnet_id() == subnet.subnet_id()));
    let mut in_vpc = tables.iter().filter(|table| table.vpc_id() == subnet.vpc_id());
    let table = own.or_else(|| in_vpc.find(|table| table.associations().iter().any(|it| it.main() == Some(true))));
    let mut gateways = table.into_iter().flat_map(RouteTable::routes).filter_map(|route| route.gateway_id());
    gateways.any(|gateway| gateway.starts_with("igw-"))
}

fn most_private<'a>(subnets: &'a [Subnet], tables: &[RouteTable]) -> Vec<&'a Subnet> {
    // Lower is better. Behind an internet gateway, only a machine with a public address can reach out.
    let rank = |subnet: &Subnet| {
        let (public, gives_addresses) = (is_public(subnet, tables), subnet.map_public_ip_on_launch() == Some(true));
        (public, public != gives_addresses, tags::from_ec2(subnet.tags()).contains_key("kubernetes.io/role/elb"))
    };
    let is_best = |it: &&Subnet| subnets.iter().all(|other| zone(other) != zone(it) || rank(it) <= rank(other));
    subnets.iter().filter(is_best).collect()
}

fn by_zone<'a>(subnets: impl IntoIterator<Item = &'a Subnet>) -> Subnets {
    let mut zones = Subnets::new();
    for subnet in subnets {
        zones.entry(zone(subnet).to_owned()).or_default().extend(subnet.subnet_id().map(str::to_owned));
    }
    zones.values_mut().for_each(|ids| ids.sort());
    zones
}
