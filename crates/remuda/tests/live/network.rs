//! A cluster whose nodes have subnets and a security group apart from the control plane's.

use remuda_testbed::object::{items, text};
use remuda_testbed::{Aws, ForeignGroup, Image, JoinerOptions, KubeletOptions, Network, Seeded};
use serde_json::json;

use crate::site::{APPLY, FLEET, Site, pool};

#[test]
fn a_new_pool_is_like_the_working_nodes_and_keeps_its_network_when_they_change() {
    let mut site = Site::on(
        Aws::start(),
        KubeletOptions::default(),
        JoinerOptions::default(),
    );
    site.front = Some(site.aws.front());
    let aws = &site.aws;
    let front = site.front.as_ref().unwrap();
    let network = aws.seed_network();
    let isolated = aws.seed_isolated_subnets(&network.vpc);
    let of_control_plane = Network {
        private_subnets: isolated.clone(),
        public_subnets: Vec::new(),
        ..network.clone()
    };
    aws.seed_cluster(FLEET, "1.34", &of_control_plane);
    aws.seed_node_role("nodes");
    let seeded = Seeded {
        cluster: FLEET.into(),
        network,
        node_role: "nodes".into(),
        image: Image::AL2023.id(),
    };
    let private = &seeded.network.private_subnets;
    let add_nodes = |name: &str, zone: usize, size: u32| {
        let security_group = aws.seed_security_group(&seeded.network.vpc, name);
        let group = ForeignGroup {
            name,
            size,
            subnets: &private[zone..=zone],
            labels: "",
        };
        let user_data = format!("#!/bin/sh\nkubelet --node-labels=group={name}\n");
        aws.seed_group_with(
            &seeded,
            &group,
            user_data.as_bytes(),
            &[("SecurityGroupId.1", &security_group)],
        );
        site.api()
            .wait_for_ready_nodes(&format!("group={name}"), size as usize);
        security_group
    };
    let mut general = pool(&seeded, "asg", 1);
    site.write(&[&general]);
    front.enforce(&site.run("render iam -f fleet.json").exits(0).json());
    let blocked = site.run("plan -f fleet.json -o json").exits(3).stdout;
    assert!(blocked.contains("No route leads out of"), "{blocked}");

    let theirs = add_nodes("first", 0, 1);
    let mut walled_off = general.clone();
    walled_off["securityGroups"] = json!(["cluster"]);
    site.write(&[&walled_off]);
    let blocked = site.run("plan -f fleet.json -o json").exits(3).stdout;
    assert!(
        blocked.contains("cannot reach pods")
            && blocked.contains(&format!("securityGroups: [{theirs}]")),
        "{blocked}"
    );

    let network_of_pool = || {
        let filters = [
            ("Filter.1.Name", "tag-key"),
            ("Filter.1.Value.1", "remuda.dev/pool"),
        ];
        let filters = [
            filters,
            [
                ("Filter.2.Name", "instance-state-name"),
                ("Filter.2.Value.1", "running"),
            ],
        ]
        .concat();
        let found = aws.query("ec2", "DescribeInstances", &filters);
        let [reservation] = items(&found["reservationSet"]) else {
            panic!("{found}")
        };
        let instance = &reservation["instancesSet"][0];
        [&instance["subnetId"], &instance["groupSet"][0]["groupId"]]
            .map(|object| text(object).to_owned())
    };
    site.write(&[&general]);
    site.run(APPLY).exits(0);
    assert_eq!(network_of_pool(), [private[0].id.clone(), theirs.clone()]);

    add_nodes("second", 1, 3);
    assert_eq!(site.actions(""), ["none"]);
    general["disk"] = json!({"sizeGiB": 40});
    site.write(&[&general]);
    site.run(APPLY).exits(0);
    assert_eq!(
        (network_of_pool(), front.denied()),
        ([private[0].id.clone(), theirs], vec![])
    );
}

#[test]
fn several_adapters_get_no_public_address() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let mut general = pool(&seeded, "asg", 1);
    general["subnets"] = json!([seeded.network.public_subnets[0].id]);
    general["efa"] = true.into();
    general["instanceTypes"] = json!(["c5n.18xlarge"]);
    site.write(&[&general]);
    site.run("plan -f fleet.json -o json").exits(0);
    general["instanceTypes"] = json!(["p4d.24xlarge"]);
    site.write(&[&general]);
    let blocked = site.run("plan -f fleet.json -o json").exits(3).stdout;
    assert!(
        blocked.contains("several EFA interfaces gets no public address"),
        "{blocked}"
    );
}
