//! How a server gets into the cluster, and what remuda needs for that.

use rcgen::PublicKeyData;
use remuda_k8s::rights;
use remuda_model::generation::digest;
use remuda_testbed::object::{self, text};
use remuda_testbed::tinkerbell::{Quirk, Rack, WORKFLOW, publish};
use remuda_testbed::{ControlPlane, Kind, PATIENCE, wait_for, wait_until};
use serde_json::{Value, json};

use super::{NEW, Yard, pool, reach_step, template};
use crate::site::{APPLY, FLEET, unhurried_pods};

fn token(yard: &Yard) -> Option<Value> {
    yard.api()
        .list(Kind::SECRET)
        .into_iter()
        .find(|secret| secret["type"] == "bootstrap.kubernetes.io/token")
}

#[test]
fn a_slow_servers_token_is_renewed_and_its_node_gets_a_provider_id() {
    let yard = Yard::start(&["a"]);
    let authority = rcgen::generate_simple_self_signed(["kubernetes".to_owned()]).unwrap();
    publish(&yard.plane, &authority.cert.pem());
    yard.rack.set_quirks("a", &[Quirk::NeverBoots]);
    let mut workers = pool(1);
    workers["taints"] = json!(["team=ml:PreferNoSchedule"]);
    workers["labels"] = json!({"node-role.kubernetes.io/worker": ""});
    yard.write(&[&workers]);
    yard.observe(|| {
        let mut run = yard.spawn(APPLY);
        reach_step(&mut run, "booting the installer");
        let status = yard.status_of("a");
        assert_eq!(
            [&status["heldBy"], &status["step"]],
            ["pool workers", "booting the installer"]
        );
        assert_eq!(
            yard.api().list(WORKFLOW)[0]["spec"]["bootOptions"],
            json!({"toggleAllowNetboot": true})
        );
        let user_data = text(&yard.rack.hardware("a")["spec"]["userData"]).to_owned();
        let hash = format!(
            "sha256:{}",
            digest(&authority.signing_key.subject_public_key_info(), 64)
        );
        assert!(
            user_data.contains(&hash)
                && user_data.contains(yard.plane.url().trim_start_matches("https://"))
        );

        // 2020-01-01T00:00:00Z
        let key = object::key(&token(&yard).unwrap());
        let expired = "MjAyMC0wMS0wMVQwMDowMDowMFo=";
        yard.api().patch(
            Kind::SECRET,
            &key,
            &json!({"data": {"expiration": expired}}),
        );
        wait_until("the token is renewed", PATIENCE, || {
            token(&yard).unwrap()["data"]["expiration"] != expired
        });
        yard.api().delete(Kind::SECRET, &key);
        wait_for("a token that was cleaned up is back", PATIENCE, || {
            token(&yard)
        });

        yard.rack.set_quirks("a", &[Quirk::NoProviderId]);
        yard.rack.reboot("a");
        let ended = run.finish().exits(0);
        let id = key.rsplit('-').next().unwrap();
        let secret = &user_data.split_once(&format!("{id}.")).unwrap().1[..16];
        assert!(
            ![ended.stdout, ended.stderr, yard.run("snapshot").stdout]
                .concat()
                .contains(secret)
        );
    });
    let node = yard
        .api()
        .wait_for_ready_nodes("node-role.kubernetes.io/worker", 1)
        .remove(0);
    assert_eq!(
        (
            &node["spec"]["providerID"],
            &node["spec"]["taints"][0]["key"]
        ),
        (&json!("tinkerbell://tink/a"), &json!("team"))
    );
    assert_eq!(
        yard.rack.hardware("a")["spec"]["interfaces"][0]["netboot"]["allowPXE"],
        false
    );

    // A snapshot of it rehearses as the cluster does.
    yard.write_file("dump.json", &yard.run("snapshot").stdout);
    yard.run("plan -f fleet.json --snapshot dump.json --exit-code")
        .exits(0);
}

#[test]
fn no_server_is_taken_that_could_not_be_installed_or_join() {
    let yard = Yard::start(&["a"]);
    let mut workers = pool(1);
    workers.as_object_mut().unwrap().remove("image");
    workers["install"] = json!({"template": template("")});
    yard.write(&[&workers]);
    yard.api()
        .delete(Kind::CONFIG_MAP, "kube-public/cluster-info");
    let before = yard.rack.hardware("a");
    yard.run(APPLY)
        .exits(3)
        .says("has an empty IMG_URL")
        .says("kubeadm init phase bootstrap-token");
    assert_eq!(yard.rack.hardware("a"), before);
}

#[test]
fn the_rights_that_are_asked_for_are_enough_and_a_rollback_finds_the_old_template() {
    let yard = Yard::start(&["a", "b"]);
    let mut workers = pool(1);
    workers["install"] = json!({"template": template("")});
    workers["bootstrap"] = json!({"before": "echo hunter2"});
    yard.write(&[&workers]);
    let apply = format!(
        "{APPLY} --kubeconfig {}",
        yard.plane.user_kubeconfig().display()
    );
    let grant = |needs: &[rights::Right]| {
        needs
            .iter()
            .for_each(|right| yard.plane.grant(&[right.verb], &[right.resource]))
    };
    let (reads, writes): (Vec<_>, Vec<_>) =
        [rights::join_servers(FLEET), rights::install_servers()]
            .concat()
            .into_iter()
            .partition(|right| ["get", "list"].contains(&right.verb));
    grant(&[rights::apply(FLEET), reads].concat());
    yard.run(&apply)
        .exits(1)
        .says("you may not create secrets in kube-system");
    assert_eq!(
        yard.api()
            .get(Kind::CONFIG_MAP, &format!("kube-system/remuda-{FLEET}")),
        None
    );
    grant(&writes);
    yard.observe(|| _ = yard.run(&apply).exits(0));
    let old = yard.rack.running();

    workers["install"] = json!({"template": template(NEW)});
    yard.write(&[&workers]);
    let ended = yard.run(&apply).exits(0);
    let maps = json!(yard.api().list(Kind::CONFIG_MAP)).to_string();
    assert!(
        ![ended.stdout, ended.stderr, maps]
            .concat()
            .contains("hunter2")
    );
    assert_eq!(yard.rack.running()["b"], NEW);
    yard.run("rollback").exits(0);
    yard.run(&apply).exits(0);
    assert_eq!(yard.rack.running(), old);
}

#[test]
fn tinkerbell_may_run_in_another_cluster() {
    let hub = ControlPlane::start();
    let plane = ControlPlane::start();
    let yard = Yard {
        rack: Rack::apart(&hub, &plane),
        _kubelet: plane.kubelet(unhurried_pods()),
        plane,
    };
    yard.rack.add(&["a", "b"], "worker");
    let mut workers = pool(1);
    let flag = format!("--management-kubeconfig {}", hub.kubeconfig().display());
    yard.write(&[&workers]);
    yard.run(APPLY).exits(1).says("--management-kubeconfig");
    yard.run(&format!("{APPLY} {flag}")).exits(0);
    workers["image"] = NEW.into();
    yard.write(&[&workers]);
    yard.run(&format!("{APPLY} {flag}")).exits(0);
    assert_eq!(
        Vec::from_iter(yard.rack.running()),
        [("b".to_owned(), NEW.to_owned())]
    );
    assert_eq!(
        (yard.api().list(Kind::NODE).len(), yard.rack.leftovers()),
        (1, vec![])
    );
    assert_eq!(
        yard.run(&format!("status -o json {flag}")).exits(0).json()["servers"][1]["heldBy"],
        "pool workers"
    );
}
