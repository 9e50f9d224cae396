//! What exists in an account before remuda comes to it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::client::{AwsClient, must};
use super::images::Image;
use super::inventory::{Group, string};

/// A subnet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subnet {
    pub id: String,
    pub zone: String,
}

/// A VPC with a private and a public subnet in each of the zones a, b and c.
#[derive(Clone, Debug)]
pub struct Network {
    pub vpc: String,
    /// These have a route to a NAT gateway.
    pub private_subnets: Vec<Subnet>,
    /// These give public addresses, and have a route to an internet gateway.
    pub public_subnets: Vec<Subnet>,
    /// It admits all traffic from itself.
    pub security_group: String,
}

/// An EKS cluster and all that its nodes need.
#[derive(Clone, Debug)]
pub struct Seeded {
    pub cluster: String,
    pub network: Network,
    /// `CLUSTER-nodes`, the name of both the role and its instance profile.
    pub node_role: String,
    /// The id of [`Image::AL2023`].
    pub image: String,
}

/// An Auto Scaling group that someone else made.
#[derive(Clone, Debug)]
pub struct ForeignGroup<'a> {
    pub name: &'a str,
    /// Its desired and its minimum size; the maximum is twice as large.
    pub size: u32,
    /// moto launches all of a group's instances in the first of these.
    pub subnets: &'a [Subnet],
    /// The labels that its nodes register with, as `a=b,c=d`.
    pub labels: &'a str,
}

impl AwsClient {
    /// Makes a network, a node role, and an EKS cluster of this name and version.
    pub fn seed(&self, cluster: &str, version: &str) -> Seeded {
        let network = self.seed_network();
        self.seed_cluster(cluster, version, &network);
        let node_role = format!("{cluster}-nodes");
        self.seed_node_role(&node_role);
        Seeded {
            cluster: cluster.to_owned(),
            network,
            node_role,
            image: Image::AL2023.id(),
        }
    }

    /// Makes a VPC.
    pub fn seed_network(&self) -> Network {
        let ec2 = |action, params: &[(&str, &str)]| self.query("ec2", action, params);
        let vpc = string(&ec2("CreateVpc", &[("CidrBlock", "10.0.0.0/16")])["vpc"]["vpcId"]);
        let in_vpc = ("VpcId", vpc.as_str());
        let route_table =
            || string(&ec2("CreateRouteTable", &[in_vpc])["routeTable"]["routeTableId"]);
        let private_routes = route_table();
        let public_routes = route_table();
        let gateway =
            string(&ec2("CreateInternetGateway", &[])["internetGateway"]["internetGatewayId"]);
        ec2(
            "AttachInternetGateway",
            &[in_vpc, ("InternetGatewayId", &gateway)],
        );
        ec2(
            "CreateRoute",
            &[
                ("RouteTableId", &public_routes),
                ("DestinationCidrBlock", "0.0.0.0/0"),
                ("GatewayId", &gateway),
            ],
        );
        let private_subnets = self.seed_subnets(&vpc, 0, &private_routes, "internal-elb");
        let public_subnets = self.seed_subnets(&vpc, 3, &public_routes, "elb");
        for subnet in &public_subnets {
            ec2(
                "ModifySubnetAttribute",
                &[
                    ("SubnetId", &subnet.id),
                    ("MapPublicIpOnLaunch.Value", "true"),
                ],
            );
        }
        let nat = string(
            &ec2("CreateNatGateway", &[("SubnetId", &public_subnets[0].id)])["natGateway"]["natGatewayId"],
        );
        ec2(
            "CreateRoute",
            &[
                ("RouteTableId", &private_routes),
                ("DestinationCidrBlock", "0.0.0.0/0"),
                ("NatGatewayId", &nat),
            ],
        );
        Network {
            security_group: self.seed_security_group(&vpc, "cluster"),
            vpc,
            private_subnets,
            public_subnets,
        }
    }

    /// Makes a security group that admits all traffic from itself, and none from others.
    pub fn seed_security_group(&self, vpc: &str, name: &str) -> String {
        let params = [
            ("VpcId", vpc),
            ("GroupName", name),
            ("GroupDescription", name),
        ];
        let id = string(&self.query("ec2", "CreateSecurityGroup", &params)["groupId"]);
        self.admit(&id, &id);
        id
    }

    /// Lets all traffic from one security group into another.
    pub fn admit(&self, from: &str, to: &str) {
        let rule = [
            ("GroupId", to),
            ("IpPermissions.1.IpProtocol", "-1"),
            ("IpPermissions.1.Groups.1.GroupId", from),
        ];
        self.query("ec2", "AuthorizeSecurityGroupIngress", &rule);
    }

    /// Makes a subnet in each zone that has no route out of the VPC, as a control plane's may be.
    pub fn seed_isolated_subnets(&self, vpc: &str) -> Vec<Subnet> {
        let subnet = |(letter, block): (char, u8)| {
            let zone = format!("{}{letter}", self.region());
            let params = [
                ("VpcId", vpc),
                ("AvailabilityZone", &zone),
                ("CidrBlock", &format!("10.0.{block}.0/24")),
            ];
            Subnet {
                id: string(&self.query("ec2", "CreateSubnet", &params)["subnet"]["subnetId"]),
                zone,
            }
        };
        ('a'..='c').zip(200..).map(subnet).collect()
    }

    /// Makes a target group, and returns its ARN.
    pub fn seed_target_group(&self, vpc: &str, name: &str) -> String {
        let params = [
            ("Name", name),
            ("Protocol", "HTTP"),
            ("Port", "80"),
            ("VpcId", vpc),
        ];
        string(
            &self.query("elasticloadbalancing", "CreateTargetGroup", &params)["TargetGroups"][0]["TargetGroupArn"],
        )
    }

    fn seed_subnets(&self, vpc: &str, first_block: u8, routes: &str, role: &str) -> Vec<Subnet> {
        let subnet = |(letter, block): (char, u8)| {
            let zone = format!("{}{letter}", self.region());
            let params = [
                ("VpcId", vpc),
                ("AvailabilityZone", &zone),
                ("CidrBlock", &format!("10.0.{}.0/19", block * 32)),
                ("TagSpecification.1.ResourceType", "subnet"),
                (
                    "TagSpecification.1.Tag.1.Key",
                    &format!("kubernetes.io/role/{role}"),
                ),
                ("TagSpecification.1.Tag.1.Value", "1"),
            ];
            let id = string(&self.query("ec2", "CreateSubnet", &params)["subnet"]["subnetId"]);
            self.query(
                "ec2",
                "AssociateRouteTable",
                &[("RouteTableId", routes), ("SubnetId", &id)],
            );
            Subnet { id, zone }
        };
        ('a'..='c').zip(first_block..).map(subnet).collect()
    }

    /// Makes an EKS cluster on all of a network's subnets, the public ones first. Its endpoint
    /// is one that moto invents, and is never to be called.
    pub fn seed_cluster(&self, name: &str, version: &str, network: &Network) {
        let subnets = network
            .public_subnets
            .iter()
            .chain(&network.private_subnets);
        let cluster = json!({
            "name": name,
            "version": version,
            "roleArn": "arn:aws:iam::123456789012:role/eks-cluster",
            "kubernetesNetworkConfig": {"serviceIpv4Cidr": "172.20.0.0/16", "ipFamily": "ipv4"},
            // EKS works out the last two itself; moto repeats what it is given.
            "resourcesVpcConfig": {
                "subnetIds": subnets.map(|subnet| subnet.id.as_str()).collect::<Vec<_>>(),
                "securityGroupIds": [],
                "vpcId": network.vpc,
                "clusterSecurityGroupId": network.security_group,
            },
        });
        must(self.eks("POST", "/clusters", &cluster), "CreateCluster");
    }

    /// Makes a role that EC2 may assume, in an instance profile of the same name.
    pub fn seed_node_role(&self, name: &str) {
        let statement = json!({"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"});
        let trust = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
        let role = ("RoleName", name);
        let profile = ("InstanceProfileName", name);
        self.query(
            "iam",
            "CreateRole",
            &[role, ("AssumeRolePolicyDocument", &trust)],
        );
        self.query("iam", "CreateInstanceProfile", &[profile]);
        self.query("iam", "AddRoleToInstanceProfile", &[profile, role]);
    }

    /// Makes a launch template. The keys of `fields` are those under `LaunchTemplateData`.
    pub fn seed_template(&self, name: &str, user_data: &[u8], fields: &[(&str, &str)]) {
        let user_data = BASE64_STANDARD.encode(user_data);
        let fields = fields
            .iter()
            .copied()
            .chain([("UserData", user_data.as_str())]);
        let fields =
            Vec::from_iter(fields.map(|(key, value)| (format!("LaunchTemplateData.{key}"), value)));
        let params = fields
            .iter()
            .map(|(key, value)| (key.as_str(), *value))
            .chain([("LaunchTemplateName", name)]);
        self.query("ec2", "CreateLaunchTemplate", &Vec::from_iter(params));
    }

    /// Makes a launch template and a group of `m6i.xlarge` instances, both of the group's name.
    pub fn seed_group(&self, seeded: &Seeded, group: &ForeignGroup) -> Group {
        let user_data = format!("#!/bin/sh\nkubelet --node-labels={}\n", group.labels);
        self.seed_group_with(seeded, group, user_data.as_bytes(), &[])
    }

    /// The same, with this user data in place of the group's `labels`, and more fields in the template.
    pub fn seed_group_with(
        &self,
        seeded: &Seeded,
        group: &ForeignGroup,
        data: &[u8],
        fields: &[(&str, &str)],
    ) -> Group {
        let mut template = BTreeMap::from([
            ("ImageId", &*seeded.image),
            ("InstanceType", "m6i.xlarge"),
            ("IamInstanceProfile.Name", &seeded.node_role),
            ("SecurityGroupId.1", &seeded.network.security_group),
        ]);
        template.extend(fields.iter().copied());
        self.seed_template(group.name, data, &Vec::from_iter(template));
        let subnets: Vec<_> = group
            .subnets
            .iter()
            .map(|subnet| subnet.id.as_str())
            .collect();
        let params = [
            ("AutoScalingGroupName", group.name),
            ("LaunchTemplate.LaunchTemplateName", group.name),
            ("LaunchTemplate.Version", "1"),
            ("MinSize", &group.size.to_string()),
            ("DesiredCapacity", &group.size.to_string()),
            ("MaxSize", &(group.size * 2).to_string()),
            ("VPCZoneIdentifier", &subnets.join(",")),
            (
                "Tags.member.1.Key",
                &format!("kubernetes.io/cluster/{}", seeded.cluster),
            ),
            ("Tags.member.1.Value", "owned"),
            ("Tags.member.1.PropagateAtLaunch", "true"),
        ];
        self.query("autoscaling", "CreateAutoScalingGroup", &params);
        let made = self
            .groups()
            .into_iter()
            .find(|made| made.name == group.name);
        made.expect("moto lists the group that it made")
    }
}
