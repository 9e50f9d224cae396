//! Whether a generation's nodes can get out of their subnets, and reach the other nodes.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{SecurityGroup, Subnet};
use remuda_aws::spec::OnAws;
use remuda_model::cloud::Launch;
use remuda_provider::Fault;

use super::firewall::{PodTraffic, Side, is_cut_off};
use super::routes::{Routing, WayOut};
use super::{describe_groups, describe_subnets, id, route_tables, working};
use crate::cache::{GroupSet, NodeNetwork};
use crate::fault::Called;
use crate::finding::{About, Finding};
use crate::instances::filter;
use crate::session::Session;
use crate::{adapters, tags};

/// What stands between a launch's machines and a working node.
pub(crate) async fn check(session: &Session, launch: &Launch) -> Vec<Finding> {
    let about = |what: &str| About::pool(&launch.pool, format!("{what} of pool {}", launch.pool));
    let subnets = about("subnets");
    let groups = about("security groups");
    let network = match PoolNetwork::read(session, launch).await {
        Ok(network) => network,
        Err(fault) => {
            return vec![subnets.unverified("whether its nodes will have a network", &fault)];
        }
    };
    let routes = Box::pin(network.check_routes(&subnets)).await;
    let paths = Box::pin(network.check_paths(&groups)).await;
    let mut found = routes
        .unwrap_or_else(|fault| vec![subnets.unverified("whether they have a route out", &fault)]);
    found.extend(paths.unwrap_or_else(|fault| {
        vec![groups.unverified("whether they admit the other nodes", &fault)]
    }));
    found
}

struct PoolNetwork<'a> {
    session: &'a Session,
    launch: &'a Launch,
    /// The ids of the subnets that it launches in.
    own: Vec<&'a String>,
    /// Those, and the working nodes'.
    subnets: Vec<Subnet>,
    working: Vec<NodeNetwork>,
}

impl<'a> PoolNetwork<'a> {
    async fn read(session: &'a Session, launch: &'a Launch) -> Result<PoolNetwork<'a>, Fault> {
        let working = working::read(session).await?.to_vec();
        let pinned = &launch.generation.pins.subnets;
        let own = Vec::from_iter(
            launch
                .settings
                .zones
                .iter()
                .filter_map(|zone| pinned.get(zone))
                .flatten(),
        );
        let ids = Vec::from_iter(
            own.iter()
                .copied()
                .chain(working.iter().map(|network| &network.subnet)),
        );
        Ok(PoolNetwork {
            subnets: describe_subnets(&session.aws, ids).await?,
            session,
            launch,
            own,
            working,
        })
    }

    fn own_subnets(&self) -> impl Iterator<Item = &Subnet> {
        self.subnets
            .iter()
            .filter(|subnet| self.own.iter().any(|own| *own == id(subnet)))
    }

    async fn check_routes(&self, about: &About) -> Result<Vec<Finding>, Fault> {
        let tables = route_tables(&self.session.aws, &self.subnets).await?;
        let spec = &self.launch.generation.spec;
        let has_several_interfaces = adapters::are_several(&self.session.aws, spec).await?;
        let routing = Routing {
            tables: &tables,
            subnets: &self.subnets,
            working: &self.working,
            has_several_interfaces,
        };
        let mut ways: BTreeMap<WayOut, Vec<&str>> = BTreeMap::new();
        self.own_subnets().for_each(|subnet| {
            ways.entry(routing.way_out(subnet))
                .or_default()
                .push(id(subnet))
        });
        let is_closed = ways
            .keys()
            .any(|way| matches!(way, WayOut::Partial | WayOut::None));
        let has_endpoints = is_closed && self.has_endpoints().await?;
        // A template can ask for an address itself, and so can one that the pool inherits from.
        let may_ask = spec.aws().launch_template.is_some()
            || self
                .working
                .iter()
                .any(|network| network.has_public_address)
                && !self.launch.succession.predecessors.is_empty();

        let gone = Vec::from_iter(
            self.own
                .iter()
                .filter(|own| self.subnets.iter().all(|subnet| id(subnet) != **own)),
        );
        let gone = gone
            .first()
            .map(|id| about.blocks(format!("Subnet {id} no longer exists.")));
        let judged = ways.into_iter().filter_map(|(way, ids)| {
            let ids = ids.join(", ");
            let (is_sure, message) = match way {
                WayOut::Private => return None,
                WayOut::Public if !spec.aws().subnets.is_empty() || !self.launch.succession.predecessors.is_empty() => return None,
                WayOut::Public => return Some(about.informs(format!("Its machines get public addresses in {ids}."))),
                WayOut::Partial | WayOut::None if has_endpoints => return None,
                WayOut::NoAddress if has_several_interfaces => (
                    !may_ask,
                    format!("The only way out of {ids} is an internet gateway, and a machine with several EFA interfaces gets no public address."),
                ),
                WayOut::NoAddress => {
                    (!may_ask, format!("The only way out of {ids} is an internet gateway, and machines get no public address there."))
                }
                WayOut::Partial => (false, format!("No default route leads out of {ids}, so machines there need a proxy or endpoints in another network.")),
                WayOut::None => (
                    !routing.is_opaque(),
                    format!("No route leads out of {ids}, and the VPC has no endpoint for EC2, so machines there cannot join."),
                ),
            };
            Some(if is_sure { about.blocks(message) } else { about.warns(message) })
        });
        let usual = BTreeSet::from_iter(self.working.iter().map(|network| network.subnet.as_str()));
        let fix = match Vec::from_iter(usual).join(", ") {
            usual if usual.is_empty() => "# set subnets to ones with a NAT gateway".to_owned(),
            usual => {
                format!("# set subnets, and zones to match; the cluster's nodes use [{usual}]")
            }
        };
        Ok(gone
            .into_iter()
            .chain(judged)
            .map(|finding| finding.with_command(fix.clone()))
            .collect())
    }

    /// A node asks EC2 for its own name before it joins, so a VPC with no way out must have an endpoint for that.
    async fn has_endpoints(&self) -> Result<bool, Fault> {
        let vpcs = BTreeSet::from_iter(self.own_subnets().filter_map(Subnet::vpc_id));
        let pages = self
            .session
            .aws
            .ec2
            .describe_vpc_endpoints()
            .filters(filter("vpc-id", vpcs))
            .into_paginator();
        let found = pages
            .items()
            .send()
            .try_collect()
            .await
            .called("ec2:DescribeVpcEndpoints")?;
        Ok(found
            .iter()
            .filter_map(|endpoint| endpoint.service_name())
            .any(|name| name.ends_with(".ec2")))
    }

    async fn check_paths(&self, about: &About) -> Result<Vec<Finding>, Fault> {
        let own = GroupSet::from_iter(self.launch.generation.pins.security_groups.iter().cloned());
        let mut others: BTreeMap<&GroupSet, Vec<&NodeNetwork>> = BTreeMap::new();
        self.working
            .iter()
            .filter(|network| !network.groups.is_empty())
            .for_each(|network| others.entry(&network.groups).or_default().push(network));
        let is_in_use = others.remove(&own).is_some();
        if own.is_empty() || is_in_use && others.is_empty() {
            return Ok(Vec::new());
        }
        let all = describe_groups(
            &self.session.aws,
            others.keys().copied().flatten().chain(&own),
        )
        .await?;
        let usual = working::usual_groups(&self.working)
            .map(|set| format!("# set securityGroups: [{}]", list(set)));
        let with_fix =
            |finding: Finding| usual.iter().cloned().fold(finding, Finding::with_command);
        if let Some(id) = own
            .iter()
            .find(|id| all.iter().all(|group| group.group_id() != Some(id)))
        {
            return Ok(vec![with_fix(
                about.blocks(format!("Security group {id} no longer exists.")),
            )]);
        }

        let range = |subnet: &Subnet| subnet.cidr_block().map(str::to_owned);
        let own_ranges = Vec::from_iter(self.own_subnets().filter_map(range));
        let lacks = |(groups, nodes): &(&&GroupSet, &Vec<&NodeNetwork>), traffic| {
            let used = self
                .subnets
                .iter()
                .filter(|subnet| nodes.iter().any(|node| node.subnet == id(subnet)));
            let ranges = Vec::from_iter(used.filter_map(range));
            is_cut_off(
                &all,
                Side {
                    groups: &own,
                    ranges: &own_ranges,
                },
                Side {
                    groups,
                    ranges: &ranges,
                },
                traffic,
            )
        };
        let no_dns = others.iter().find(|other @ (_, nodes)| {
            nodes.iter().any(|node| node.serves_dns) && lacks(other, PodTraffic::Dns)
        });
        let no_pods = Vec::from_iter(others.iter().filter(|pair| lacks(pair, PodTraffic::Pods)));
        let cut = no_dns
            .map(|(group, _)| (*group, "the cluster's DNS on"))
            .or(no_pods.first().map(|(group, _)| (**group, "pods on")));
        let path = cut.map(|(theirs, what)| {
            let message = format!(
                "Nodes with {} turn Ready, but their pods cannot reach {what} the nodes with {}.",
                list(&own),
                list(theirs)
            );
            // One set of nodes may be walled off on purpose, and what runs already is the user's to judge.
            let is_sure = no_dns.is_some() || no_pods.len() == others.len();
            with_fix(if is_sure && !is_in_use {
                about.blocks(message)
            } else {
                about.warns(message)
            })
        });
        let tagging = self.check_tags(&own, &all, about).filter(|_| !is_in_use);
        Ok(path.into_iter().chain(tagging).collect())
    }

    /// The load balancer controller opens ports in the one group of an interface that has the cluster's tag.
    fn check_tags(&self, own: &GroupSet, all: &[SecurityGroup], about: &About) -> Option<Finding> {
        let key = tags::of_cluster(&self.session.cluster.name);
        let is_own = |group: &&SecurityGroup| group.group_id().is_some_and(|id| own.contains(id));
        let count = all
            .iter()
            .filter(is_own)
            .filter(|group| tags::from_ec2(group.tags()).contains_key(&key))
            .count();
        (own.len() > 1 && count != 1).then(|| {
            let message = format!(
                "Of {}, {count} have the tag {key}. Load balancer controllers need exactly one to reach these nodes.",
                list(own)
            );
            about
                .warns(message)
                .with_command("# list one group with that tag in securityGroups, and no second".to_owned())
        })
    }
}

fn list(groups: &GroupSet) -> String {
    Vec::from_iter(groups.iter().map(String::as_str)).join(", ")
}
