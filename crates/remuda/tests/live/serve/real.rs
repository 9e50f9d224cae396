//! The real Cluster Autoscaler, with its rendered flags, rights and certificates.

use std::fs;

use remuda_testbed::object::{items, text};
use remuda_testbed::upstream::{self, Program, Running};
use remuda_testbed::{JoinerOptions, Kind, PATIENCE, build, wait_until};
use serde_json::json;

use super::tls::{SECRETS, TLS, mount};
use super::{SERVE, Server, install, succeed};
use crate::site::{Site, launch, pool, unhurried_pods};

const NAME: &str = "cluster-autoscaler-remuda";
const IN_A_HURRY: &str = "--scan-interval=1s --scale-down-unneeded-time=3s --scale-down-delay-after-add=3s \
    --unremovable-node-recheck-timeout=1s --node-delete-delay-after-taint=1s --address=127.0.0.1:0 --v=1";

/// Starts the program as its Deployment would.
fn autoscaler(site: &Site, port: u16) -> Running {
    let api = site.api();
    let plane = &site.plane;
    let key = format!("kube-system/{NAME}");
    let dir = plane.dir().display();
    let deployment = api.get(Kind::DEPLOYMENT, &key).unwrap();
    api.delete(Kind::DEPLOYMENT, &key);
    mount(plane, SECRETS[1], &plane.dir().join("client"));
    let config = text(&api.get(Kind::CONFIG_MAP, &key).unwrap()["data"]["cloud-config"]).to_owned();
    let config = config
        .replace("/etc/remuda/tls", &format!("{dir}/client"))
        .replace(":8086", &format!(":{port}"));
    fs::write(plane.dir().join("cloud-config"), config).unwrap();

    let flags = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]);
    let mut flags = Vec::from_iter(
        flags
            .iter()
            .map(|flag| text(flag).replace("/etc/remuda/config", &dir.to_string())),
    );
    flags.push(format!(
        "--kubeconfig={}",
        plane.account_kubeconfig(NAME).display()
    ));
    let flags = Vec::from_iter(
        flags
            .iter()
            .map(String::as_str)
            .chain(IN_A_HURRY.split_whitespace()),
    );
    Program::new("REMUDA_CLUSTER_AUTOSCALER", plane).start(&flags, &[])
}

#[test]
#[ignore = "needs Cluster Autoscaler's binary in $REMUDA_CLUSTER_AUTOSCALER"]
fn it_grows_from_zero_past_a_sold_out_pool_and_through_a_rollout_and_shrinks_to_zero() {
    upstream::test(grow_roll_and_shrink);
}

fn grow_roll_and_shrink() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let plane = &site.plane;
    let api = site.api();
    let mut general = pool(&seeded, "asg", 0);
    general["size"] = json!({"min": 0, "max": 8});
    general["labels"] = json!({"workload": "web"});
    let mut scarce = general.clone();
    scarce["name"] = json!("scarce");
    scarce["backend"] = json!("ec2");
    scarce["instanceTypes"] = json!(["m5.xlarge"]);
    scarce["autoscaling"] = json!({"priority": 50});
    site.front.as_ref().unwrap().sell_out(&["m5.xlarge"]);
    site.write(&[&general, &scarce]);

    install(plane, "operator");
    api.delete(Kind::DEPLOYMENT, "kube-system/remuda");
    install(
        plane,
        "autoscaler -f fleet.json --kubernetes-version 1.34 --certificates existing --address 127.0.0.1:8086",
    );
    succeed(&mut site.command("certify --address 127.0.0.1:8086"));
    mount(plane, SECRETS[0], &plane.dir().join("tls"));
    let mut server = Server::start(&mut site.command(&format!("{SERVE} -f fleet.json {TLS}")));
    server.await_phase("Settled");
    let _autoscaler = autoscaler(&site, server.port);

    // One pod fills a node.
    let observer = site.observe();
    launch(
        api,
        &build::deployment("web", 3)
            .request("cpu", "3")
            .node_selector("workload", "web")
            .build(),
        3,
    );
    assert!(text(&server.run.expect("order")["message"]).contains("shop/scarce"));
    assert_eq!(
        Vec::from_iter(
            observer
                .finish()
                .launched
                .iter()
                .map(|instance| &*instance.instance_type)
        ),
        ["m6i.xlarge"; 3]
    );

    let resize = |replicas: u32| {
        api.patch(
            Kind::DEPLOYMENT,
            "default/web",
            &json!({"spec": {"replicas": replicas}}),
        )
    };
    let observer = site.observe();
    general["instanceTypes"] = json!(["m7i.xlarge"]);
    site.write(&[&general, &scarce]);
    server.run.expect("canary-passed");
    resize(5);
    server.run.expect("pool-finished");
    api.wait_for_ready_pods("app=web", 5);
    wait_until("five are left", PATIENCE, || {
        api.list(Kind::NODE).len() == 5
    });
    let report = observer.finish();
    report.assert_safe();
    assert_eq!(
        Vec::from_iter(
            report
                .launched
                .iter()
                .map(|instance| &*instance.instance_type)
        ),
        ["m7i.xlarge"; 5]
    );

    for replicas in [2, 0] {
        let observer = site.observe();
        resize(replicas);
        let count = replicas as usize;
        wait_until("it has shrunk", PATIENCE, || {
            (site.machines().len(), api.list(Kind::NODE).len()) == (count, count)
        });
        let report = observer.finish();
        report.assert_safe();
        assert!(report.launched.is_empty());
    }
    let refusals = Vec::from_iter(server.get("/metrics").lines().map(str::to_owned).filter(
        |line| line.starts_with("remuda_autoscaler_calls_total") && !line.contains(r#"code="Ok""#),
    ));
    server.run.kill();
    assert_eq!(refusals, [""; 0]);
}
