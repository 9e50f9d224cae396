//! A pool of servers under `serve`, with grpcurl as its autoscaler.

use remuda_testbed::object::{items, text};
use remuda_testbed::tinkerbell::Quirk;
use remuda_testbed::{Autoscaler, Kind, PATIENCE, Release, wait_for, wait_until};
use serde_json::json;

use super::{Yard, erased, pool};
use crate::run::Run;

const GROUP: &str = "shop/workers";

fn serve(yard: &Yard) -> (Run, Autoscaler) {
    let mut run = yard.spawn("serve -f fleet.json -o json --autoscaler-listen 127.0.0.1:0");
    let port = std::iter::repeat_with(|| run.expect("note")).find_map(|object| {
        text(&object["message"])
            .split_once("on 127.0.0.1:")?
            .1
            .split(' ')
            .next()?
            .parse()
            .ok()
    });
    run.expect("phase");
    (run, Autoscaler::new(port.unwrap(), Release::New))
}

fn scaled_pool(yard: &Yard) {
    let mut workers = pool(0);
    workers["size"] = json!({"min": 1, "max": 5});
    yard.apply(&[&workers]);
}

#[test]
fn a_restart_takes_up_a_server_that_is_half_installed() {
    let yard = Yard::start(&["a", "b", "c"]);
    scaled_pool(&yard);
    yard.rack.set_quirks("b", &[Quirk::NeverBoots]);
    let (run, client) = serve(&yard);
    client.increase(GROUP, 1);
    wait_until("the server is booted", PATIENCE, || {
        yard.status_of("b")["step"] == "booting the installer"
    });
    yard.kill(run);

    yard.rack.set_quirks("b", &[Quirk::BadDisk]);
    yard.rack.reboot("b");
    let report = yard.observe(|| {
        let _serving = serve(&yard);
        wait_until("another has joined", PATIENCE, || {
            yard.rack.running().len() == 2 && yard.rack.leftovers().is_empty()
        });
    });
    assert_eq!(
        (erased(&report), yard.status_of("b")["setAside"].is_string()),
        (vec!["c"], true)
    );
}

#[test]
fn a_pool_grows_as_far_as_there_are_servers_and_gives_them_back() {
    let yard = Yard::start(&["a", "b"]);
    scaled_pool(&yard);
    assert!(
        yard.plan(0)["pools"][0]["notes"]
            .to_string()
            .contains("servers for 2 nodes")
    );

    let (mut run, client) = serve(&yard);
    let settle = |ids: &[&str]| {
        let ids = Vec::from_iter(ids.iter().map(|id| format!("tinkerbell://tink/{id}")));
        wait_until("the run has ended", PATIENCE, || {
            let lease = yard
                .api()
                .get(Kind::LEASE, "kube-system/remuda-shop")
                .unwrap();
            // The Lease is also free between two runs.
            lease["spec"]["holderIdentity"].is_null()
                && yard.rack.leftovers().is_empty()
                && yard.api().list(Kind::NODE).len() == ids.len()
                && client.instances(GROUP, "instanceRunning") == ids
        });
    };

    let report = yard.observe(|| {
        client.increase(GROUP, 2);
        let failed = wait_for("the autoscaler is told of the lack", PATIENCE, || {
            let reply = client.call("NodeGroupNodes", json!({"id": GROUP}));
            items(&reply["instances"])
                .iter()
                .find(|instance| instance["status"]["errorInfo"].is_object())
                .cloned()
        });
        assert!(
            text(&failed["status"]["errorInfo"]["errorMessage"])
                .contains("no matching server is free"),
            "{failed}"
        );
        client.delete(GROUP, text(&failed["id"]));
        settle(&["a", "b"]);
    });
    assert_eq!((erased(&report), client.target(GROUP)), (vec!["b"], 2));

    yard.observe(|| {
        client.delete(GROUP, "tinkerbell://tink/a");
        settle(&["b"]);
    });
    assert_eq!(
        (client.target(GROUP), &yard.status_of("a")["heldBy"]),
        (1, &json!(null))
    );

    // Between runs it holds no Lease, so it must not even put right what it otherwise would.
    let netboots = json!({"spec": {"interfaces": [{"dhcp": yard.rack.hardware("b")["spec"]["interfaces"][0]["dhcp"], "netboot": {"allowPXE": true}}]}});
    yard.rack.patch("b", &netboots);
    yard.run("pause").exits(0);
    while run.expect("phase")["phase"] != "Paused" {}
    assert_eq!(
        yard.rack.hardware("b")["spec"]["interfaces"],
        netboots["spec"]["interfaces"]
    );
}
