//! Finds the subnets and security groups that a pool names, or chooses them.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::Subnet;
use remuda_aws::spec::{CLUSTER_GROUPS, OnAws};
use remuda_model::fleet::MachineSpec;
use remuda_provider::Fault;

use super::routes::{Routing, WayOut};
use super::{describe_groups, describe_subnets, id, route_tables, working, zone};
use crate::account::Account;
use crate::session::Session;
use crate::{adapters, tags};

/// Subnet ids by zone.
pub(crate) type Subnets = BTreeMap<String, Vec<String>>;

/// The named subnets, or else those that suit a node best. Each of `zones` must have one.
pub(crate) async fn subnets(
    session: &Session,
    spec: &MachineSpec,
    zones: &[String],
) -> Result<Subnets, Fault> {
    let Session { aws, cluster, .. } = session;
    let named = &spec.aws().subnets;
    let (chosen, source) = if named.is_empty() {
        let working = working::read(session).await?;
        let subnets = describe_subnets(
            aws,
            working
                .iter()
                .map(|network| &network.subnet)
                .chain(&cluster.subnets),
        )
        .await?;
        let tables = route_tables(aws, &subnets).await?;
        let has_several_interfaces = adapters::are_several(aws, spec).await?;
        let routing = Routing {
            tables: &tables,
            subnets: &subnets,
            working: &working,
            has_several_interfaces,
        };
        (
            by_zone(best(&routing, &cluster.subnets, zones)),
            format!("cluster {}", cluster.name),
        )
    } else {
        let found = describe_subnets(aws, named).await?;
        check_found(
            session,
            "subnet",
            "subnets",
            named,
            found
                .iter()
                .map(|subnet| (subnet.subnet_id(), subnet.vpc_id())),
        )?;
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
pub(crate) async fn zones_of(aws: &Account, ids: &[String]) -> Result<Subnets, Fault> {
    Ok(by_zone(&describe_subnets(aws, ids).await?))
}

/// The groups that a spec lists. With none, those of the working nodes, or else the cluster's.
pub(crate) async fn security_groups(
    session: &Session,
    spec: &MachineSpec,
) -> Result<Vec<String>, Fault> {
    let listed = &spec.aws().security_groups;
    // EKS gives its own to the machines of a template that has none.
    if listed.is_empty()
        && spec.aws().launch_template.is_none()
        && let Some(usual) = working::usual_groups(&working::read(session).await?)
    {
        return Ok(usual.iter().cloned().collect());
    }
    let named: &[String] =
        &Vec::from_iter(listed.iter().filter(|id| *id != CLUSTER_GROUPS).cloned());
    let found = describe_groups(&session.aws, named).await?;
    check_found(
        session,
        "security group",
        "securityGroups",
        named,
        found.iter().map(|group| (group.group_id(), group.vpc_id())),
    )?;
    let defaults = session
        .cluster
        .security_groups
        .iter()
        .filter(|_| listed.is_empty() || named.len() < listed.len());
    Ok(BTreeSet::from_iter(named.iter().chain(defaults))
        .into_iter()
        .cloned()
        .collect())
}

/// In each zone, the most private of the subnets that nodes work in, or else of the cluster's.
fn best<'a>(routing: &Routing<'a>, of_cluster: &[String], asked: &[String]) -> Vec<&'a Subnet> {
    let is_used = |subnet: &Subnet| routing.working.iter().any(|node| node.subnet == id(subnet));
    let is_usable = |subnet: &Subnet| routing.way_out(subnet) <= WayOut::Public;
    let rank = |subnet: &Subnet| {
        let is_for_balancers = tags::from_ec2(subnet.tags()).contains_key("kubernetes.io/role/elb");
        (
            !is_usable(subnet),
            !is_used(subnet),
            routing.way_out(subnet),
            is_for_balancers,
        )
    };
    let all = routing.subnets;
    let is_best = |subnet: &&Subnet| {
        all.iter()
            .all(|other| zone(other) != zone(subnet) || rank(subnet) <= rank(other))
    };
    // Where nodes have subnets of their own, the cluster's are for its control plane alone.
    let mut used = all
        .iter()
        .filter(|subnet| is_used(subnet) && is_usable(subnet))
        .peekable();
    let are_apart = used.peek().is_some()
        && used.all(|subnet| of_cluster.iter().all(|other| other != id(subnet)));
    let has_usable = all.iter().any(is_usable);
    let is_fit =
        |subnet: &Subnet| (is_used(subnet) || !are_apart) && (is_usable(subnet) || !has_usable);
    all.iter()
        .filter(is_best)
        .filter(|subnet| is_fit(subnet) || asked.iter().any(|name| name == zone(subnet)))
        .collect()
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
        let problem = match (
            found.get(&Some(id.as_str())),
            session.cluster.vpc.as_deref(),
        ) {
            (None, _) => format!("does not exist in {}", session.aws.region),
            (Some(Some(vpc)), Some(ours)) if *vpc != ours => {
                format!("is in {vpc}, and the cluster in {ours}")
            }
            _ => continue,
        };
        return Err(Fault::Fatal(format!(
            "{kind} {id} {problem}; check {field}"
        )));
    }
    Ok(())
}

fn by_zone<'a>(subnets: impl IntoIterator<Item = &'a Subnet>) -> Subnets {
    let mut zones = Subnets::new();
    for subnet in subnets {
        zones
            .entry(zone(subnet).to_owned())
            .or_default()
            .extend(subnet.subnet_id().map(str::to_owned));
    }
    zones.values_mut().for_each(|ids| ids.sort());
    zones
}
