//! The control plane, its client and the stand-in kubelet. One control plane serves all
//! scenarios, with a reset between them.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use remuda_testbed::object::{condition, is_deleting, is_ready, items, key, label, name};
use remuda_testbed::{
    Api, Change, ControlPlane, Kind, KubeletOptions, PATIENCE, annotation, build, wait_for,
    wait_until,
};
use serde_json::{Value, json};

#[test]
fn one_control_plane_serves_many_scenarios() {
    let cluster = ControlPlane::start_unshared();
    let scenarios: [fn(&ControlPlane); 6] = [
        budgets_refuse_evictions,
        pods_start_after_their_delay,
        pods_misbehave_on_request,
        the_second_user_has_only_granted_rights,
        a_watch_sees_every_change,
        a_busy_cluster_is_dumped_and_reset,
    ];
    for scenario in scenarios {
        scenario(&cluster);
        cluster.reset();
    }

    let ids = cluster.process_ids();
    let dir = cluster.dir().to_owned();
    let runs = |id: &u32| {
        let ps = Command::new("ps").args(["-p", &id.to_string()]).output();
        ps.map_or_else(
            |_| Path::new(&format!("/proc/{id}")).exists(),
            |ps| ps.status.success(),
        )
    };
    assert_eq!(ids.iter().filter(|id| runs(id)).count(), 4);
    drop(cluster);
    assert!(!ids.iter().any(runs));
    assert!(!dir.exists());
}

fn running(api: &Api, pod: &str) -> Value {
    wait_for("the pod runs", PATIENCE, || {
        api.get(Kind::POD, pod)
            .filter(|pod| pod["status"]["phase"] == "Running")
    })
}

fn budgets_refuse_evictions(cluster: &ControlPlane) {
    let api = cluster.api();
    let _kubelet = cluster.kubelet(KubeletOptions::default());
    api.create(&build::node("a").build());
    api.create(&build::deployment("web", 3).build());
    api.create(&build::budget("web").max_unavailable(1).build());
    let pods = api.wait_for_ready_pods("app=web", 3);
    api.wait_for_budgets();
    api.cordon("a", true);

    api.evict(&key(&pods[0])).unwrap();
    assert_eq!(api.evict(&key(&pods[1])).unwrap_err().status, Some(429));

    api.create(&build::node("b").build());
    let drain = cluster.kubectl().args(["drain", "a"]).output().unwrap();
    assert!(drain.status.success(), "{drain:?}");
    api.wait_for_ready_pods("app=web", 3);
    assert_eq!(api.pods_on("b").len(), 3);
}

fn pods_start_after_their_delay(cluster: &ControlPlane) {
    let delay = Duration::from_secs(2);
    let _kubelet = cluster.kubelet(KubeletOptions::default().start_delay(delay));
    let api = cluster.api();
    api.create(&build::node("a").build());
    let start = Instant::now();
    api.create(
        &build::pod("slow")
            .annotation(annotation::START_MILLIS, "3600000")
            .on_node("a")
            .build(),
    );
    api.create(&build::pod("one").on_node("a").build());
    let pod = running(api, "one");
    assert!(start.elapsed() >= delay);

    let at = |kind: &str| -> jiff::Timestamp {
        let found = items(&pod["status"]["conditions"])
            .iter()
            .find(|c| c["type"] == kind);
        found.unwrap()["lastTransitionTime"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    assert!(at("Ready").as_second() - at("PodScheduled").as_second() >= 2);
    assert_eq!(
        api.get(Kind::POD, "slow").unwrap()["status"]["phase"],
        "Pending"
    );
}

fn pods_misbehave_on_request(cluster: &ControlPlane) {
    let options = KubeletOptions::default().never_ready_on(|node| label(node, "bad").is_some());
    let api = cluster.api();
    let _kubelet = cluster.kubelet(options);
    api.create(&build::node("good").build());
    api.create(&build::node("bad").label("bad", "yes").build());
    api.create(&build::pod("canary").on_node("bad").build());
    api.create(
        &build::pod("sick")
            .annotation(annotation::NEVER_READY, "")
            .on_node("good")
            .build(),
    );
    api.create(
        &build::pod("stuck")
            .annotation(annotation::NEVER_TERMINATE, "")
            .on_node("good")
            .build(),
    );
    assert_eq!(condition(&running(api, "canary"), "Ready"), Some("False"));
    assert_eq!(condition(&running(api, "sick"), "Ready"), Some("False"));
    assert!(is_ready(&running(api, "stuck")));

    api.delete(Kind::POD, "stuck");
    let cure = json!({"metadata": {"annotations": null}});
    api.patch(Kind::POD, "sick", &cure);
    api.wait_for_ready_pods("app=sick", 1);
    assert!(is_deleting(&api.get(Kind::POD, "stuck").unwrap()));
    api.patch(Kind::POD, "stuck", &cure);
    wait_until("it is gone", PATIENCE, || {
        api.get(Kind::POD, "stuck").is_none()
    });
}

fn the_second_user_has_only_granted_rights(cluster: &ControlPlane) {
    let user = cluster.user_api();
    let read = || {
        user.send("GET", "/api/v1/nodes", &Value::Null)
            .map_err(|error| error.status)
    };
    assert_eq!(read(), Err(Some(403)));
    cluster.grant_read_only();
    let mut kubectl = cluster.kubectl();
    kubectl.env("KUBECONFIG", cluster.user_kubeconfig());
    assert!(
        kubectl
            .args(["get", "nodes"])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(
        user.try_create(&build::node("a").build())
            .unwrap_err()
            .status,
        Some(403)
    );
    cluster.reset();
    wait_until("the grant is gone", PATIENCE, || read() == Err(Some(403)));
}

fn a_watch_sees_every_change(cluster: &ControlPlane) {
    let api = cluster.api();
    let budget = |name| build::budget(name).min_available("50%").build();
    api.create(&budget("old"));
    let watch = api.watch(&[Kind::BUDGET]);
    api.create(&budget("new"));
    api.delete(Kind::BUDGET, "old");
    let seen: Vec<_> = std::iter::from_fn(|| watch.next(PATIENCE))
        .filter(|event| event.change != Change::Modified)
        .map(|event| format!("{:?} {}", event.change, name(&event.object)))
        .take(3)
        .collect();
    assert_eq!(seen, ["Listed old", "Added new", "Deleted old"]);
}

fn a_busy_cluster_is_dumped_and_reset(cluster: &ControlPlane) {
    let api = cluster.api();
    let _kubelet = cluster.kubelet(KubeletOptions::default());
    api.namespace("shop");
    for node in ["a", "b", "c", "d"] {
        api.create(
            &build::node(node)
                .allocatable("cpu", "8")
                .taint("team=ml:NoSchedule")
                .build(),
        );
    }
    api.create(&build::deployment("web", 144).tolerate("team").build());
    api.create(
        &build::stateful_set("db", 2)
            .namespace("shop")
            .tolerate("team")
            .build(),
    );
    api.create(&build::daemon_set("logs").tolerate("").build());
    let pods = api.wait_for_ready_pods("", 150);
    api.patch(
        Kind::POD,
        &key(&pods[0]),
        &json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );

    let count = |dump: &Value, kind: &str| {
        items(&dump["items"])
            .iter()
            .filter(|item| item["kind"] == kind)
            .count()
    };
    let kinds = [
        "Node",
        "Pod",
        "Deployment",
        "ReplicaSet",
        "StatefulSet",
        "DaemonSet",
    ];
    let dump = cluster.dump();
    assert_eq!(kinds.map(|kind| count(&dump, kind)), [4, 150, 1, 1, 1, 1]);
    let printed = cluster
        .kubectl()
        .args(["get", "nodes", "-o", "json"])
        .output()
        .unwrap();
    let printed: Value = serde_json::from_slice(&printed.stdout).unwrap();
    assert_eq!(dump["items"][0], printed["items"][0]);

    cluster.reset();
    let dump = cluster.dump();
    assert_eq!(kinds.map(|kind| count(&dump, kind)), [0; 6]);
}

#[test]
fn the_next_test_gets_the_same_servers_with_nothing_of_the_last() {
    let holder = ControlPlane::start();
    let soil = || {
        let plane = ControlPlane::start();
        remuda_testbed::tinkerbell::Rack::start(&plane).add(&["a"], "worker");
        plane.api().create(&build::node("a").build());
        plane.api().create(&build::deployment("web", 3).build());
        plane.grant_read_only();
        plane.url().to_owned()
    };
    let used = std::thread::spawn(soil).join().unwrap();

    let next = ControlPlane::start();
    assert_eq!(next.url(), used);
    let names = |plane: &ControlPlane| {
        let kinds = "all,nodes,namespaces,crds,clusterrolebindings";
        let output = plane
            .kubectl()
            .args(["get", kinds, "-A", "-o", "name"])
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(names(&next).contains("namespace/kube-system"));
    assert_eq!(names(&next), names(&holder));
}
