//! What a user who may only read can do, and what a snapshot gives away.

use std::fs;

use remuda_testbed::{JoinerOptions, Kind, KubeletOptions, build, object};
use serde_json::json;

use crate::run::run;
use crate::site::{APPLY, Site, footprints, launch, pool};

const SECRET: &str = "hunter2";

fn run_secretive_and_stubborn_workloads(site: &Site) {
    let api = site.api();
    api.create(
        &json!({"kind": "Secret", "metadata": {"name": "key"}, "stringData": {"key": SECRET}}),
    );
    let metadata = json!({"name": "remuda-notes", "namespace": "kube-system"});
    api.create(&json!({"kind": "ConfigMap", "metadata": metadata, "data": {"key": SECRET}}));
    let mut web = build::deployment("web", 2)
        .annotation("example.com/token", SECRET)
        .build();
    web["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": SECRET});
    let container = &mut web["spec"]["template"]["spec"]["containers"][0];
    container["env"] = json!([{"name": "PASSWORD", "value": SECRET}]);
    container["command"] = json!([SECRET]);
    container["args"] = json!([SECRET]);
    container["livenessProbe"] = json!({"exec": {"command": [SECRET]}});
    launch(api, &web, 2);

    api.create(&build::deployment("stubborn", 1).build());
    api.create(&build::budget("stubborn").min_available(1).build());
    api.wait_for_ready_pods("app=stubborn", 1);
    api.wait_for_budgets();
}

#[test]
fn a_reader_can_check_plan_and_take_a_snapshot() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let mut pool = pool(&seeded, "asg", 2);
    site.write(&[&pool]);
    site.run(APPLY).exits(0);
    run_secretive_and_stubborn_workloads(&site);
    site.plane.grant(&["list"], &["*"]);
    let front = site.front.as_ref().unwrap();
    front.clear_calls();
    let before = footprints(site.api());
    let read = |arguments: &str| {
        run(site
            .command(arguments)
            .env("KUBECONFIG", site.plane.user_kubeconfig()))
    };

    let check = read("check -o json").exits(3).json();
    let verdicts = object::items(&check["nodes"]).iter();
    let blocked: Vec<_> = verdicts
        .filter(|node| node["drainable"] == false)
        .map(|node| &node["blockers"][0])
        .collect();
    assert!(
        matches!(blocked[..], [blocker] if blocker["reason"] == "budget-exhausted"),
        "{check}"
    );
    let snapshot = read("snapshot").exits(0).stdout;
    assert!(
        !snapshot.contains(SECRET) && !snapshot.contains("PASSWORD"),
        "{snapshot}"
    );
    fs::write(site.plane.dir().join("snapshot.json"), snapshot).unwrap();
    assert_eq!(
        read("check -o json --snapshot snapshot.json")
            .exits(3)
            .json(),
        check
    );
    read("plan -f fleet.json --exit-code --snapshot snapshot.json").exits(0);

    pool["size"] = 3.into();
    site.write(&[&pool]);
    assert_eq!(
        read("plan -f fleet.json -o json --exit-code")
            .exits(4)
            .json()["pools"][0]["action"],
        "update"
    );
    read(APPLY)
        .exits(1)
        .says("patch nodes")
        .says("nothing was changed");
    let free = object::items(&check["nodes"])
        .iter()
        .find(|node| node["drainable"] == true)
        .unwrap();
    read(&format!("drain {} --yes", object::text(&free["name"])))
        .exits(1)
        .says("create pods/eviction");
    read("pause").exits(1).says("configmaps");
    assert_eq!((front.writes(), footprints(site.api())), (vec![], before));

    an_unreadable_record_stops_only_its_fleet(&site);
}

fn an_unreadable_record_stops_only_its_fleet(site: &Site) {
    let api = site.api();
    let metadata = json!({"name": "remuda-other", "namespace": "kube-system", "labels": {"remuda.dev/fleet": "other"}});
    api.create(&json!({"kind": "ConfigMap", "metadata": metadata, "data": {"record.json": r#"{"version": 99}"#}}));
    site.run(APPLY).exits(0);
    site.run("status --fleet shop").exits(0);
    site.run("status --fleet other")
        .exits(1)
        .says("upgrade remuda");

    api.patch(
        Kind::CONFIG_MAP,
        "kube-system/remuda-shop",
        &json!({"data": {"record.json": SECRET}}),
    );
    let before = footprints(api);
    site.run("check").exits(3);
    site.run("snapshot --save snapshot.json").exits(0);
    assert!(
        !fs::read_to_string(site.plane.dir().join("snapshot.json"))
            .unwrap()
            .contains(SECRET)
    );
    site.run("check --snapshot snapshot.json").exits(3);
    site.run("plan -f fleet.json --snapshot snapshot.json")
        .exits(2)
        .says("kube-system/remuda-shop, is damaged");
    for command in [APPLY, "status --fleet shop", "rollback -f fleet.json"] {
        site.run(command)
            .exits(1)
            .says("kube-system/remuda-shop, is damaged");
    }
    assert_eq!(footprints(api), before);
}
