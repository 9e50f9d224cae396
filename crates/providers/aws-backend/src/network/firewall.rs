//! Whether security groups let pods on two nodes reach each other. There is no I/O here.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use aws_sdk_ec2::types::{IpPermission, SecurityGroup};

use crate::cache::GroupSet;

/// Nodes with the same security groups.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Side<'a> {
    pub groups: &'a GroupSet,
    /// The address ranges of their subnets.
    pub ranges: &'a [String],
}

/// What pods send each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PodTraffic {
    Dns,
    /// TCP to a port that a pod would choose.
    Pods,
}

impl PodTraffic {
    /// The protocol's name and number, and the ports.
    fn packets(self) -> ([&'static str; 2], RangeInclusive<i32>) {
        match self {
            PodTraffic::Dns => (["udp", "17"], 53..=53),
            PodTraffic::Pods => (["tcp", "6"], 8080..=8080),
        }
    }
}

/// Whether new nodes lack a path that the `old` ones have among themselves.
pub(crate) fn is_cut_off(
    all: &[SecurityGroup],
    new: Side<'_>,
    old: Side<'_>,
    traffic: PodTraffic,
) -> bool {
    if !passes(all, old, old, traffic) {
        // Their pods use other ports or a tunnel, so only having no group in common tells anything.
        return new.groups.is_disjoint(old.groups) && !is_named(all, new, old);
    }
    !passes(all, new, old, traffic)
        || traffic == PodTraffic::Pods && !passes(all, old, new, traffic)
}

fn passes(all: &[SecurityGroup], from: Side<'_>, to: Side<'_>, traffic: PodTraffic) -> bool {
    let allows = |rules: fn(&SecurityGroup) -> &[IpPermission], own: Side<'_>, peer: Side<'_>| {
        of(all, own)
            .flat_map(rules)
            .any(|rule| carries(rule, traffic) && names(rule, peer))
    };
    allows(SecurityGroup::ip_permissions_egress, from, to)
        && allows(SecurityGroup::ip_permissions, to, from)
}

/// Whether any rule of the `old` nodes admits the `new` ones.
fn is_named(all: &[SecurityGroup], new: Side<'_>, old: Side<'_>) -> bool {
    of(all, old)
        .flat_map(SecurityGroup::ip_permissions)
        .any(|rule| names(rule, new))
}

fn of<'a>(all: &'a [SecurityGroup], side: Side<'a>) -> impl Iterator<Item = &'a SecurityGroup> {
    all.iter()
        .filter(move |group| group.group_id().is_some_and(|id| side.groups.contains(id)))
}

fn carries(rule: &IpPermission, traffic: PodTraffic) -> bool {
    let ((protocols, ports), protocol) =
        (traffic.packets(), rule.ip_protocol().unwrap_or_default());
    let is_open = rule.from_port().unwrap_or(0) <= *ports.start()
        && rule.to_port().unwrap_or(i32::MAX) >= *ports.end();
    protocol == "-1" || protocols.contains(&protocol) && is_open
}

/// A prefix list or an IPv6 range is assumed to hold the peer.
fn names(rule: &IpPermission, peer: Side<'_>) -> bool {
    let mut groups = rule
        .user_id_group_pairs()
        .iter()
        .filter_map(|pair| pair.group_id());
    let ranges = || rule.ip_ranges().iter().filter_map(|range| range.cidr_ip());
    groups.any(|id| peer.groups.contains(id))
        || peer
            .ranges
            .iter()
            .any(|own| ranges().any(|range| contains(range, own) == Some(true)))
        || !rule.prefix_list_ids().is_empty()
        || !rule.ipv6_ranges().is_empty()
}

fn contains(outer: &str, inner: &str) -> Option<bool> {
    let read = |range: &str| {
        let (address, length) = range.split_once('/')?;
        Some((
            u64::from(address.parse::<Ipv4Addr>().ok()?.to_bits()),
            32_u32.checked_sub(length.parse().ok()?)?,
        ))
    };
    let ((outer, free_bits), (inner, inner_free_bits)) = (read(outer)?, read(inner)?);
    Some(free_bits >= inner_free_bits && outer >> free_bits == inner >> free_bits)
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::{IpRange, UserIdGroupPair};

    use super::*;

    /// Each rule is a protocol, its ports, and a group or a range.
    fn group(id: &str, inbound: &[(&str, i32, i32, &str)]) -> SecurityGroup {
        let rule = |(protocol, from, to, peer): &(&str, i32, i32, &str)| {
            let rule = IpPermission::builder()
                .ip_protocol(*protocol)
                .from_port(*from)
                .to_port(*to);
            match peer.contains('/') {
                true => rule
                    .ip_ranges(IpRange::builder().cidr_ip(*peer).build())
                    .build(),
                false => rule
                    .user_id_group_pairs(UserIdGroupPair::builder().group_id(*peer).build())
                    .build(),
            }
        };
        let group = SecurityGroup::builder()
            .group_id(id)
            .ip_permissions_egress(rule(&("-1", -1, -1, "0.0.0.0/0")));
        group
            .set_ip_permissions(Some(inbound.iter().map(rule).collect()))
            .build()
    }

    #[test]
    fn a_path_takes_a_rule_for_the_traffic_and_the_peer() {
        let all = [
            group(
                "n",
                &[
                    ("udp", 53, 53, "n"),
                    ("tcp", 1025, 65535, "n"),
                    ("tcp", 443, 443, "c"),
                    ("tcp", 10250, 10250, "c"),
                ],
            ),
            group("c", &[("-1", -1, -1, "c")]),
            group("v", &[("-1", -1, -1, "10.0.0.0/16")]),
            group("w", &[("-1", -1, -1, "10.0.0.0/8")]),
            group("x", &[("-1", -1, -1, "x"), ("-1", -1, -1, "10.9.0.0/16")]),
            group("s", &[]),
        ];
        let ranges = ["10.0.32.0/19".to_owned()];
        let cut = |new: &str, old: &str| {
            let [new, old] =
                [new, old].map(|ids| GroupSet::from_iter(ids.chars().map(String::from)));
            let side = |groups| Side {
                groups,
                ranges: &ranges,
            };
            [PodTraffic::Dns, PodTraffic::Pods]
                .map(|traffic| is_cut_off(&all, side(&new), side(&old), traffic))
        };
        assert_eq!(cut("c", "n"), [true, true]);
        assert_eq!(cut("cn", "n"), [false, false]);
        assert_eq!(cut("w", "v"), [false, false]);
        assert_eq!(cut("c", "v"), [false, true]);
        assert_eq!(cut("v", "x"), [true, true]);
        assert_eq!(cut("cs", "ns"), [true, true]);
        assert_eq!(
            (cut("cs", "s"), cut("c", "s")),
            ([false, false], [true, true])
        );
    }
}
