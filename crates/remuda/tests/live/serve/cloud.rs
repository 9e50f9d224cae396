//! An autoscaler's orders, on the real control plane and moto.

use std::collections::BTreeSet;

use remuda_testbed::object::{self, items, text};
use remuda_testbed::{Autoscaler, JoinerOptions, Kind, PATIENCE, wait_for, wait_until};
use serde_json::json;

use super::{SERVE, Server};
use crate::site::{Site, deploy, pool, unhurried_pods};

const GROUP: &str = "shop/general";

/// Kills the server after each call.
struct Restarts<'a> {
    site: &'a Site,
    server: Option<Server>,
}

impl Restarts<'_> {
    fn server(&mut self) -> &mut Server {
        self.server.get_or_insert_with(|| {
            Server::start(&mut self.site.command(&format!("{SERVE} -f fleet.json")))
        })
    }

    fn call<T>(&mut self, call: impl FnOnce(&Autoscaler) -> T) -> T {
        let reply = call(&self.server().autoscaler());
        self.server.take().unwrap().run.kill();
        self.site.shorten_lease();
        reply
    }

    /// Waits until exactly this many nodes are there, all of this instance type, and no run is under way.
    fn settle(&mut self, count: usize, instance_type: &str) -> Vec<String> {
        let api = self.site.api();
        let client = self.server().autoscaler();
        api.wait_for_ready_nodes(
            &format!("node.kubernetes.io/instance-type={instance_type}"),
            count,
        );
        wait_until("the run has ended", PATIENCE, || {
            let lease = api.get(Kind::LEASE, "kube-system/remuda-shop").unwrap();
            api.list(Kind::NODE).len() == count && lease["spec"]["holderIdentity"].is_null()
        });
        self.site.assert_settled(count);
        let nodes = api
            .list(Kind::NODE)
            .into_iter()
            .map(|node| text(&node["spec"]["providerID"]).to_owned());
        let nodes = Vec::from_iter(BTreeSet::from_iter(nodes));
        wait_until("the autoscaler sees them", PATIENCE, || {
            client.instances(GROUP, "instanceRunning") == nodes
        });
        assert_eq!(client.target(GROUP), count as u64);
        nodes
    }
}

fn grows_from_zero_shrinks_and_rolls_through_restarts(backend: &str) {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let api = site.api();
    let mut general = pool(&seeded, backend, 0);
    general["size"] = json!({"min": 0, "max": 6});
    site.write(&[&general]);
    let mut served = Restarts {
        site: &site,
        server: None,
    };
    served.server().await_phase("Settled");

    let observer = site.observe();
    served.call(|autoscaler| autoscaler.increase(GROUP, 3));
    assert_eq!(served.call(|autoscaler| autoscaler.target(GROUP)), 3);
    served.call(|autoscaler| autoscaler.increase(GROUP, 1));
    let nodes = served.settle(4, "m6i.xlarge");
    assert_eq!(observer.finish().launched.len(), 4);

    deploy(api, "web", 8);
    let observer = site.observe();
    for _ in 0..2 {
        served.call(|autoscaler| autoscaler.delete(GROUP, &nodes[2]));
        assert_eq!(served.call(|autoscaler| autoscaler.target(GROUP)), 3);
    }
    assert_eq!(
        served.settle(3, "m6i.xlarge"),
        [&*nodes[0], &nodes[1], &nodes[3]]
    );
    served.call(|autoscaler| autoscaler.delete(GROUP, &nodes[2]));
    let report = observer.finish();
    report.assert_safe();
    assert!(report.launched.is_empty() && report.moves["default/web"].total > 0);

    let observer = site.observe();
    general["instanceTypes"] = json!(["m6i.2xlarge"]);
    site.write(&[&general]);
    served.server().run.expect("canary-passed");
    let scale_down_protected = |node: &&_| {
        object::annotation(node, "cluster-autoscaler.kubernetes.io/scale-down-disabled").is_some()
    };
    assert!(
        api.select(Kind::NODE, "node.kubernetes.io/instance-type=m6i.2xlarge")
            .iter()
            .any(|object| scale_down_protected(&object))
    );
    served.call(|autoscaler| autoscaler.increase(GROUP, 1));
    assert_eq!(served.call(|autoscaler| autoscaler.target(GROUP)), 4);
    served.settle(4, "m6i.2xlarge");
    let report = observer.finish();
    report.assert_safe();
    assert_eq!(
        Vec::from_iter(
            report
                .launched
                .iter()
                .map(|instance| &*instance.instance_type)
        ),
        ["m6i.2xlarge"; 4]
    );
}

#[test]
fn asg() {
    grows_from_zero_shrinks_and_rolls_through_restarts("asg");
}

#[test]
fn eks() {
    grows_from_zero_shrinks_and_rolls_through_restarts("eks");
}

#[test]
fn ec2() {
    grows_from_zero_shrinks_and_rolls_through_restarts("ec2");
}

#[test]
fn a_launch_with_no_capacity_is_reported_and_can_be_given_up() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    let mut general = pool(&seeded, "ec2", 0);
    general["size"] = json!({"min": 0, "max": 6});
    site.write(&[&general]);
    let mut served = Restarts {
        site: &site,
        server: None,
    };
    served.server().await_phase("Settled");
    let client = served.server().autoscaler();

    front.sell_out(&["m6i.xlarge"]);
    client.increase(GROUP, 2);
    let failed = wait_for("an instance has an error", PATIENCE, || {
        let reply = client.call("NodeGroupNodes", json!({"id": GROUP}));
        items(&reply["instances"])
            .iter()
            .find(|instance| instance["status"]["errorInfo"].is_object())
            .cloned()
    });
    assert_eq!(failed["status"]["instanceState"], "instanceCreating");
    assert!(
        text(&failed["status"]["errorInfo"]["errorMessage"]).contains("apacity"),
        "{failed}"
    );
    client.delete(GROUP, text(&failed["id"]));
    client.call(
        "NodeGroupDecreaseTargetSize",
        json!({"id": GROUP, "delta": -1}),
    );
    served.settle(0, "m6i.xlarge");
}
