//! Whether a subnet's machines can reach EC2 and their registries. There is no I/O here.

use aws_sdk_ec2::types::{Route, RouteState, RouteTable, Subnet};

use super::id;
use crate::cache::NodeNetwork;

/// A subnet's way out of its VPC, the best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WayOut {
    /// A default route that needs no public address, or a node that works without one.
    Private,
    /// An internet gateway, and a public address for each machine.
    Public,
    /// Routes to some other networks, which may have a proxy or endpoints.
    Partial,
    /// An internet gateway, which only a machine with a public address can use.
    NoAddress,
    None,
}

/// A VPC's route tables, and the nodes that are known to work in its subnets.
pub(crate) struct Routing<'a> {
    pub tables: &'a [RouteTable],
    pub subnets: &'a [Subnet],
    pub working: &'a [NodeNetwork],
    /// EC2 gives no public address to a machine that launches with several interfaces.
    pub has_several_interfaces: bool,
}

impl Routing<'_> {
    pub(crate) fn way_out(&self, subnet: &Subnet) -> WayOut {
        let routes = || self.table(subnet).into_iter().flat_map(active);
        let is_internet = |route: &Route| {
            route
                .gateway_id()
                .is_some_and(|gateway_id| gateway_id.starts_with("igw-"))
        };
        let leaves = |route: &Route| {
            route
                .gateway_id()
                .is_none_or(|gateway_id| gateway_id != "local" && !gateway_id.starts_with("vpce-"))
        };
        match routes().find(|route| is_default(route)) {
            Some(route) if !is_internet(route) => WayOut::Private,
            Some(_)
                if subnet.map_public_ip_on_launch() == Some(true)
                    && !self.has_several_interfaces =>
            {
                WayOut::Public
            }
            _ if self.has_private_node_like(subnet) => WayOut::Private,
            Some(_) => WayOut::NoAddress,
            None if routes().any(leaves) => WayOut::Partial,
            None => WayOut::None,
        }
    }

    /// Whether nothing here shows how any machine gets out, as in a VPC whose owner shares only its subnets.
    pub(crate) fn is_opaque(&self) -> bool {
        self.working.is_empty() && !self.tables.iter().flat_map(active).any(is_default)
    }

    /// Whether a node with no public address works under the same routes.
    fn has_private_node_like(&self, subnet: &Subnet) -> bool {
        let table = |subnet: &Subnet| self.table(subnet).map(RouteTable::route_table_id);
        // A mapped address is what makes a node of a subnet with a gateway work.
        let is_proof =
            |node: &NodeNetwork| !node.has_public_address || !self.has_default_route(&node.subnet);
        let mut alike = self
            .subnets
            .iter()
            .filter(|other| table(other) == table(subnet));
        alike.any(|subnet| {
            self.working
                .iter()
                .any(|node| node.subnet == id(subnet) && is_proof(node))
        })
    }

    fn has_default_route(&self, subnet: &str) -> bool {
        let tables = self
            .subnets
            .iter()
            .filter(|other| id(other) == subnet)
            .filter_map(|subnet| self.table(subnet));
        tables.flat_map(active).any(is_default)
    }

    /// Its own table, or else the VPC's main one.
    fn table(&self, subnet: &Subnet) -> Option<&RouteTable> {
        let mut all = self.tables.iter();
        let own = all.clone().find(|table| {
            table
                .associations()
                .iter()
                .any(|association| association.subnet_id() == subnet.subnet_id())
        });
        let is_main = |table: &RouteTable| {
            table
                .associations()
                .iter()
                .any(|association| association.main() == Some(true))
        };
        own.or_else(|| all.find(|table| table.vpc_id() == subnet.vpc_id() && is_main(table)))
    }
}

fn active(table: &RouteTable) -> impl Iterator<Item = &Route> {
    table
        .routes()
        .iter()
        .filter(|route| route.state() != Some(&RouteState::Blackhole))
}

fn is_default(route: &Route) -> bool {
    route.destination_cidr_block() == Some("0.0.0.0/0")
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::RouteTableAssociation;

    use super::*;

    fn way_out(routes: &[(&str, &str, &str)], maps: bool, working: &[NodeNetwork]) -> WayOut {
        let route = |(to, through, state): &(&str, &str, &str)| {
            Route::builder()
                .destination_cidr_block(*to)
                .gateway_id(*through)
                .state((*state).into())
                .build()
        };
        let routes = [("10.0.0.0/16", "local", "active")]
            .iter()
            .chain(routes)
            .map(route)
            .collect();
        let main = RouteTableAssociation::builder().main(true).build();
        let tables = [RouteTable::builder()
            .associations(main)
            .set_routes(Some(routes))
            .build()];
        let subnets = ["a", "b"].map(|id| {
            Subnet::builder()
                .subnet_id(id)
                .map_public_ip_on_launch(maps)
                .build()
        });
        Routing {
            tables: &tables,
            subnets: &subnets,
            working,
            has_several_interfaces: false,
        }
        .way_out(&subnets[0])
    }

    #[test]
    fn a_way_out_is_a_live_default_route_that_a_new_machine_can_use() {
        let nat = ("0.0.0.0/0", "nat-1", "active");
        let gateway = ("0.0.0.0/0", "igw-1", "active");
        let node = |has_public_address| {
            [NodeNetwork {
                subnet: "b".into(),
                has_public_address,
                ..NodeNetwork::default()
            }]
        };
        assert_eq!(way_out(&[nat], false, &[]), WayOut::Private);
        assert_eq!(way_out(&[gateway], true, &[]), WayOut::Public);
        assert_eq!(way_out(&[gateway], false, &[]), WayOut::NoAddress);
        assert_eq!(way_out(&[gateway], false, &node(true)), WayOut::NoAddress);
        assert_eq!(
            way_out(&[("0.0.0.0/0", "nat-1", "blackhole")], false, &[]),
            WayOut::None
        );
        assert_eq!(
            way_out(&[("10.0.0.0/8", "tgw-1", "active")], false, &[]),
            WayOut::Partial
        );
        assert_eq!(
            way_out(&[("52.0.0.0/8", "vpce-1", "active")], false, &[]),
            WayOut::None
        );
        assert_eq!(way_out(&[], false, &node(false)), WayOut::Private);
    }
}
