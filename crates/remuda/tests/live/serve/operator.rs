//! The operator, with a real token of its rendered service account.

use std::process::Command;
use std::time::Duration;

use remuda_testbed::object::{self, items, text};
use remuda_testbed::{
    Api, ControlPlane, JoinerOptions, Kind, PATIENCE, build, capi, wait_for, wait_until,
};
use serde_json::{Value, json};

use super::{SERVE, Server, install, kubectl};
use crate::cluster_api::write_fleet;
use crate::run::{remuda, run, shorten_lease};
use crate::site::{APPLY, Site, deploy, footprints, marked_nodes, pool, unhurried_pods};

const FLEETS: Kind = Kind {
    api_version: "remuda.dev/v1",
    name: "Fleet",
    plural: "fleets",
    namespaced: false,
};

fn operator(plane: &ControlPlane, mut command: Command) -> Server {
    Server::start(command.env("KUBECONFIG", plane.account_kubeconfig("remuda")))
}

/// Waits until the status speaks of the latest spec, and has this phase.
#[track_caller]
fn await_status(api: &Api, name: &str, phase: &str) -> Value {
    wait_for(&format!("Fleet {name} is {phase}"), PATIENCE, || {
        let mut fleet = api.get(FLEETS, name)?;
        let is_current = fleet["status"]["observedGeneration"] == fleet["metadata"]["generation"];
        (is_current && fleet["status"]["phase"] == phase).then(|| fleet["status"].take())
    })
}

#[test]
fn killing_the_leader_in_mid_rollout_loses_nothing_though_it_replaces_its_own_nodes() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let plane = &site.plane;
    let api = site.api();
    let mut general = pool(&seeded, "asg", 3);
    site.write(&[&general]);
    install(plane, "operator -f fleet.json");
    let mut leader = operator(plane, site.command(SERVE));
    wait_until("the first leads", PATIENCE, || {
        leader.has_metric("remuda_leader 1")
    });
    let mut standby = operator(plane, site.command(SERVE));
    kubectl(plane, "apply -f fleet.json");
    kubectl(plane, "wait --for=condition=Ready --timeout=2m fleet/shop");
    let table = kubectl(plane, "get fleets");
    let cells = Vec::from_iter(table.split_whitespace());
    assert_eq!(
        cells[..11],
        [
            "NAME", "READY", "PHASE", "NODES", "OLD", "AGE", "shop", "True", "Settled", "3", "0"
        ]
    );
    deploy(api, "web", 5);
    api.wait_for_ready_pods("app.kubernetes.io/name=remuda", 2);

    let observer = site.observe();
    general["instanceTypes"] = json!(["m6i.2xlarge"]);
    site.write(&[&general]);
    kubectl(plane, "apply -f fleet.json");
    leader.run.expect("evicted");
    assert!(standby.has_metric("remuda_leader 0"));
    leader.run.kill();
    site.shorten_lease();
    shorten_lease(plane, "remuda.operator");
    standby.run.expect("terminating");
    let status = await_status(api, "shop", "Settled");
    let report = observer.finish();
    report.assert_safe();
    assert_eq!(
        (
            report.launched.len(),
            report.peak_live_instances,
            report.moves["kube-system/remuda"].total
        ),
        (3, 4, 2)
    );
    site.assert_settled(3);
    let conditions = items(&status["conditions"]).iter().map(|condition| {
        format!(
            "{}={}",
            text(&condition["type"]),
            text(&condition["status"])
        )
    });
    assert_eq!(
        Vec::from_iter(conditions),
        ["Ready=True", "Progressing=False", "Degraded=False"]
    );
    wait_until("describe shows the end", PATIENCE, || {
        kubectl(plane, "describe fleet shop").contains("Finished pool")
    });

    // Longer than two of its looks.
    std::thread::sleep(Duration::from_secs(2));
    let front = site.front.as_ref().unwrap();
    let written = || {
        let mut all = footprints(api);
        all.retain(|key, _| !key.ends_with("remuda.operator"));
        let events = api
            .list(Kind::EVENT)
            .iter()
            .filter(|event| event["involvedObject"]["kind"] == "Fleet")
            .count();
        (all, api.get(FLEETS, "shop"), events, front.writes().len())
    };
    let before = written();
    std::thread::sleep(Duration::from_secs(11));
    assert_eq!(written(), before);

    kubectl(plane, "delete fleet shop");
    while !text(&standby.run.expect("note")["message"]).contains("no longer reconciled") {}
    standby.run.interrupt();
    standby.run.finish().exits(0);
    site.assert_settled(3);
    assert!(
        api.get(Kind::LEASE, "kube-system/remuda.operator").unwrap()["spec"]["holderIdentity"]
            .is_null()
    );
}

#[test]
fn a_bad_fleet_stops_no_other_and_only_one_that_says_so_takes_its_machines_along() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let plane = &site.plane;
    let api = site.api();
    run(&mut site.command("serve"))
        .exits(1)
        .says("render operator");
    install(plane, "operator");
    api.delete(Kind::DEPLOYMENT, "kube-system/remuda");
    let _operator = operator(plane, site.command(SERVE));
    let create = |name: &str, cluster: &str, pool: Value| {
        let spec = json!({
            "aws": {"region": site.aws.region(), "eksCluster": cluster},
            "operator": {"deleteMachines": name == "shop"}, "pools": [pool],
        });
        let fleet = json!({"apiVersion": "remuda.dev/v1", "kind": "Fleet", "metadata": {"name": name}, "spec": spec});
        api.send("POST", &FLEETS.collection(None), &fleet).unwrap();
    };
    let mut invalid = pool(&seeded, "asg", 1);
    invalid["size"] = json!({"min": 2, "max": 1});
    create("invalid", "shop", invalid);
    create("astray", "absent", pool(&seeded, "asg", 1));
    create("shop", "shop", pool(&seeded, "ec2", 2));
    for (name, phase, words) in [
        ("invalid", "Invalid", "above max"),
        ("astray", "Failing", "absent"),
    ] {
        let degraded = await_status(api, name, phase)["conditions"][2].take();
        assert!(
            degraded["status"] == "True" && text(&degraded["message"]).contains(words),
            "{degraded}"
        );
    }
    await_status(api, "shop", "Settled");
    assert_eq!(site.machines().len(), 2);

    kubectl(plane, "delete fleets --all --timeout=2m");
    assert_eq!((site.machines().len(), api.list(Kind::NODE).len()), (0, 0));
}

#[test]
fn the_operator_and_a_person_take_turns_and_the_persons_file_stands() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let plane = &site.plane;
    let api = site.api();
    let mut general = pool(&seeded, "ec2", 2);
    site.write(&[&general]);
    install(plane, "operator -f fleet.json");
    api.delete(Kind::DEPLOYMENT, "kube-system/remuda");
    let holder = json!({"holderIdentity": "a terminal", "leaseDurationSeconds": 3600, "renewTime": object::now().replace('Z', ".000000Z")});
    let metadata = json!({"name": "remuda-shop", "namespace": "kube-system"});
    api.create(&json!({"apiVersion": Kind::LEASE.api_version, "kind": "Lease", "metadata": metadata, "spec": holder}));
    let _operator = operator(plane, site.command(SERVE));
    kubectl(plane, "apply -f fleet.json");
    await_status(api, "shop", "WaitingForLease");
    assert_eq!(site.front.as_ref().unwrap().writes().len(), 0);
    api.delete(Kind::LEASE, "kube-system/remuda-shop");
    await_status(api, "shop", "Settled");

    general["size"] = 3.into();
    site.write(&[&general]);
    site.run(APPLY).exits(0);
    await_status(api, "shop", "Overridden");
    site.assert_settled(3);
    kubectl(plane, "apply -f fleet.json");
    await_status(api, "shop", "Settled");

    api.create(&build::pod("ownerless").build());
    api.wait_for_ready_pods("app=ownerless", 1);
    general["instanceTypes"] = json!(["m6i.2xlarge"]);
    site.write(&[&general]);
    let machines = site.machines();
    kubectl(plane, "apply -f fleet.json");
    assert!(
        await_status(api, "shop", "Blocked")
            .to_string()
            .contains("ownerless")
    );
    assert_eq!((site.machines(), marked_nodes(api)), (machines, vec![]));
}

#[test]
fn a_blocked_pool_holds_back_anothers_labels_under_apply_unless_left_out_and_never_under_the_operator()
 {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let plane = &site.plane;
    let api = site.api();
    let mut general = pool(&seeded, "ec2", 1);
    let mut side = general.clone();
    (side["name"], side["taints"]) = ("side".into(), json!(["side:NoSchedule"]));
    site.write(&[&general, &side]);
    site.run(APPLY).exits(0);
    api.create(&build::pod("ownerless").build());
    api.wait_for_ready_pods("app=ownerless", 1);
    let machines = site.machines();
    let labelled = |team: &str| api.select(Kind::NODE, &format!("team={team}")).len();

    general["instanceTypes"] = json!(["m6i.2xlarge"]);
    side["labels"] = json!({"team": "a"});
    site.write(&[&general, &side]);
    site.run(APPLY).exits(3);
    assert_eq!(labelled("a"), 0);
    site.run(&format!("{APPLY} --pool side")).exits(0);
    assert_eq!(labelled("a"), 1);

    side["labels"]["team"] = "b".into();
    site.write(&[&general, &side]);
    install(plane, "operator -f fleet.json");
    api.delete(Kind::DEPLOYMENT, "kube-system/remuda");
    let _operator = operator(plane, site.command(SERVE));
    kubectl(plane, "apply -f fleet.json");
    assert!(
        await_status(api, "shop", "Blocked")
            .to_string()
            .contains("ownerless")
    );
    assert_eq!(
        (labelled("b"), site.machines(), marked_nodes(api)),
        (1, machines, vec![])
    );
}

#[test]
fn its_rights_cover_a_pool_of_cluster_api_that_is_autoscaled_and_rolled() {
    let plane = ControlPlane::start();
    let api = plane.api();
    let _kubelet = plane.kubelet(unhurried_pods());
    let management = capi::install(plane.api(), "v1beta2");
    let _controllers = management.start(api, None);
    let mut general = json!({"name": "general", "size": {"min": 1, "max": 4}, "image": "ami-0aaa", "instanceTypes": ["m6i.xlarge"]});
    write_fleet(plane.dir(), &[&general]);
    install(&plane, "operator -f fleet.json");
    let server = operator(&plane, remuda(&plane, SERVE));
    kubectl(&plane, "apply -f fleet.json");
    await_status(api, "shop", "Settled");

    let client = server.autoscaler();
    let group = "shop/general";
    client.increase(group, 2);
    wait_until("three run", PATIENCE, || {
        client.instances(group, "instanceRunning").len() == 3
    });
    let chosen = client.instances(group, "instanceRunning").remove(1);
    client.delete(group, &chosen);
    wait_until("two are left", PATIENCE, || {
        management.list("Machine").len() == 2
    });
    assert!(
        management
            .list("Machine")
            .iter()
            .all(|machine| machine["spec"]["providerID"] != chosen)
    );

    let old = management.names("Machine");
    general["image"] = "ami-0bbb".into();
    write_fleet(plane.dir(), &[&general]);
    kubectl(&plane, "apply -f fleet.json");
    await_status(api, "shop", "Settled");
    let new = management.names("Machine");
    assert!(
        new.len() == 2 && new.iter().all(|text| !old.contains(text)) && client.target(group) == 2,
        "{new:?}"
    );
}

#[test]
fn a_fleet_waits_for_approval_of_its_digest_and_calls_urls_from_a_secret() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let (plane, api, web) = (&site.plane, site.api(), remuda_testbed::Receiver::start());
    let mut general = pool(&seeded, "ec2", 1);
    site.write(&[&general]);
    site.run(APPLY).exits(0);
    let old = site.machines();
    let urls = json!({"gate": web.url("/gate/hunter2"), "chat": web.url("/chat/hunter2")});
    let metadata = json!({"name": "urls", "namespace": "kube-system"});
    api.create(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": urls}),
    );
    web.answer("/gate/hunter2", 503, "");
    general["instanceTypes"] = json!(["m6i.2xlarge"]);
    general["rollout"] = json!({"gates": [{"url": "secret:kube-system/urls/gate"}]});
    let spec = json!({
        "aws": {"region": site.aws.region(), "eksCluster": "shop"}, "pools": [general],
        "notify": ["secret:kube-system/urls/chat"], "operator": {"requireApproval": true},
    });
    let fleet = json!({"apiVersion": "remuda.dev/v1", "kind": "Fleet", "metadata": {"name": "shop"}, "spec": spec});
    std::fs::write(plane.dir().join("fleet.json"), fleet.to_string()).unwrap();
    install(plane, "operator -f fleet.json");
    api.delete(Kind::DEPLOYMENT, "kube-system/remuda");
    let mut server = operator(plane, site.command(SERVE));
    kubectl(plane, "apply -f fleet.json");
    let digest = site.run("plan -f fleet.json -o json").exits(0).json()["digest"].take();
    let approve = |digest: &Value| {
        api.patch(
            FLEETS,
            "shop",
            &json!({"spec": {"operator": {"approvedDigest": digest}}}),
        )
    };
    assert!(
        await_status(api, "shop", "AwaitingApproval")
            .to_string()
            .contains(text(&digest))
    );
    approve(&"0123456789abcdef".into());
    await_status(api, "shop", "AwaitingApproval");
    approve(&digest);
    server.run.expect("gate-closed");
    assert_eq!(site.machines(), old);
    web.answer("/gate/hunter2", 200, "");
    let status = await_status(api, "shop", "Settled");
    assert!(site.machines().is_disjoint(&old) && !status.to_string().contains("hunter2"));
    wait_until("the end is announced", PATIENCE, || {
        web.bodies("/chat/hunter2")
            .iter()
            .any(|notice| notice["event"] == "finished")
    });
}
