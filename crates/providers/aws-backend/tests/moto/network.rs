//! New nodes get the network of the working ones, and one that cannot work is blocked.

use std::sync::Arc;

use remuda_aws::spec::OnAws;
use remuda_model::cloud::{Identity, Launch, WorkingNode};
use remuda_model::fleet::{MachineSpec, Settings};
use remuda_model::prerequisite::Remedy::{self, *};
use remuda_provider::{Backend, Fault};
use remuda_testbed::{Fault as Injected, ForeignGroup, Network, Subnet};

use crate::world::*;

fn ids(subnets: &[Subnet]) -> Vec<String> {
    subnets.iter().map(|subnet| subnet.id.clone()).collect()
}

/// A cluster whose control plane has subnets and a security group of its own.
struct Apart {
    world: World,
    isolated: Vec<Subnet>,
    node_group: String,
}

impl Apart {
    fn new() -> Apart {
        let mut world = World::new();
        let network = world.seeded.network.clone();
        let isolated = world.aws.seed_isolated_subnets(&network.vpc);
        let node_group = world.aws.seed_security_group(&network.vpc, "nodes");
        let of_control_plane = Network {
            private_subnets: isolated.clone(),
            public_subnets: Vec::new(),
            ..network
        };
        world.aws.seed_cluster("apart", "1.34", &of_control_plane);
        world.backend = connect(
            world.front.url(),
            Identity {
                cluster_name: "apart".into(),
                ..identity()
            },
        );
        Apart {
            world,
            isolated,
            node_group,
        }
    }

    /// With a node in each of the first two zones.
    fn running(mut self) -> Apart {
        let World {
            aws,
            seeded,
            backend,
            ..
        } = &mut self.world;
        for (name, subnets) in ["a", "b"]
            .into_iter()
            .zip(seeded.network.private_subnets.chunks(1))
        {
            let group = ForeignGroup {
                name,
                size: 1,
                subnets,
                labels: "",
            };
            aws.seed_group_with(
                seeded,
                &group,
                b"",
                &[("SecurityGroupId.1", &self.node_group)],
            );
        }
        let nodes = aws
            .live_instances()
            .into_iter()
            .map(|instance| WorkingNode {
                machine: instance.id.into(),
                serves_dns: true,
            });
        backend.model_on(&Vec::from_iter(nodes));
        self
    }

    fn launch(&mut self, spec: MachineSpec) -> Arc<Launch> {
        self.world.launch(
            spec,
            Settings {
                zones: vec![ZONE.into()],
                ..Settings::default()
            },
        )
    }

    fn check(&mut self, spec: MachineSpec) -> Vec<(Remedy, String)> {
        let launch = self.launch(spec);
        self.world.said_of(&launch, &["subnets", "security groups"])
    }
}

#[test]
fn a_pool_that_names_no_network_gets_that_of_the_working_nodes() {
    let mut apart = Apart::new().running();
    let spec = apart.world.spec();
    let private = apart.world.seeded.network.private_subnets.clone();
    for backend in ["asg", "ec2", "eks"] {
        let spec = MachineSpec {
            backend: backend.into(),
            ..spec.clone()
        };
        let pins = apart.launch(spec.clone()).generation.pins.clone();
        assert_eq!(
            pins.subnets,
            private[..2]
                .iter()
                .map(|subnet| (subnet.zone.clone(), vec![subnet.id.clone()]))
                .collect()
        );
        assert_eq!(pins.security_groups, [apart.node_group.clone()]);
        assert_eq!(apart.check(spec), []);
    }
}

#[test]
fn a_subnet_with_no_way_out_blocks_unless_the_vpc_has_endpoints() {
    let mut apart = Apart::new();
    let spec = apart.world.spec();
    let found = apart.check(spec.clone());
    assert!(
        matches!(&found[..], [(Blocks, why)] if why.contains(&format!("No route leads out of {}", apart.isolated[0].id))),
        "{found:?}"
    );

    let Network {
        vpc,
        public_subnets,
        ..
    } = apart.world.seeded.network.clone();
    let public = spec
        .clone()
        .with_aws(|aws| aws.subnets = ids(&public_subnets));
    assert_eq!(apart.check(public.clone()), []);
    let unmapped = [
        ("SubnetId", &*public_subnets[0].id),
        ("MapPublicIpOnLaunch.Value", "false"),
    ];
    apart
        .world
        .aws
        .query("ec2", "ModifySubnetAttribute", &unmapped);
    let found = apart.check(public);
    assert!(
        matches!(&found[..], [(Blocks, why)] if why.contains("no public address")),
        "{found:?}"
    );

    let endpoint = [
        ("VpcId", &*vpc),
        ("VpcEndpointType", "Interface"),
        ("ServiceName", "com.amazonaws.eu-west-1.ec2"),
    ];
    apart.world.aws.query("ec2", "CreateVpcEndpoint", &endpoint);
    assert_eq!(apart.check(spec), []);
}

#[test]
fn security_groups_with_no_path_to_the_other_nodes_block() {
    let mut apart = Apart::new().running();
    let spec = apart.world.spec();
    let nodes = apart.node_group.clone();
    let of_cluster = apart.world.seeded.network.security_group.clone();
    let with = |groups: &[&str]| {
        spec.clone().with_aws(|aws| {
            aws.security_groups = groups.iter().map(|group| (*group).into()).collect()
        })
    };
    let found = apart.check(with(&["cluster"]));
    assert!(
        matches!(&found[..], [(Blocks, why)] if why.contains("cannot reach the cluster's DNS")),
        "{found:?}"
    );

    let aws = (*apart.world.aws).clone();
    let tag = |id: &str| {
        aws.query(
            "ec2",
            "CreateTags",
            &[
                ("ResourceId.1", id),
                ("Tag.1.Key", "kubernetes.io/cluster/apart"),
                ("Tag.1.Value", "owned"),
            ],
        )
    };
    for (tagged, expected) in [
        (None, Some("0 have the tag")),
        (Some(&nodes), None),
        (Some(&of_cluster), Some("2 have the tag")),
    ] {
        tagged.map(|id| tag(id));
        let found = apart.check(with(&["cluster", &nodes]));
        assert_eq!(found.len(), expected.iter().count(), "{found:?}");
        assert!(
            found
                .iter()
                .zip(expected)
                .all(|((remedy, why), text)| *remedy == Warns && why.contains(text))
        );
    }

    aws.admit(&of_cluster, &nodes);
    let found = apart.check(with(&["cluster"]));
    assert!(
        matches!(&found[..], [(Blocks, why)] if why.contains("cannot reach pods")),
        "{found:?}"
    );
    aws.admit(&nodes, &of_cluster);
    assert_eq!(apart.check(with(&["cluster"])), []);
}

#[test]
fn a_failure_to_count_interfaces_chooses_no_subnet_and_verifies_no_route() {
    const ACTION: &str = "DescribeInstanceTypes";
    let mut world = World::new();
    let spec = world.spec().with_aws(|aws| {
        aws.instance_types = vec!["p4d.24xlarge".into()];
        aws.efa = true;
    });
    let launch = world.launch(
        spec.clone(),
        Settings {
            zones: vec![ZONE.into()],
            ..Settings::default()
        },
    );
    assert_eq!(world.said_of(&launch, &["subnets"]), []);

    // A look-up reads the types for their size before it reads the subnets, and for their interfaces afterwards.
    let mut has_read_subnets = false;
    world.front.choose_faults(move |call| {
        has_read_subnets |= call.action == "DescribeSubnets";
        (has_read_subnets && call.action == ACTION).then_some(Injected::Throttle)
    });
    let fault = world.backend.look_up(&spec, &[]).err();
    assert!(
        matches!(&fault, Some(Fault::Transient(why)) if why.contains(ACTION)),
        "{fault:?}"
    );

    let found = world.said_of(&launch, &["subnets"]);
    assert!(
        matches!(&found[..], [(Warns, why)] if why.contains(ACTION)),
        "{found:?}"
    );
}
