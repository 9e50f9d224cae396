//! `--accept`, and what a killed run leaves for `check` and `uncordon`.

use serde_json::{Value, json};

use crate::desk::Desk;

const ON_THE_DUMP: &str = "--snapshot cluster.json --save cluster.json";

fn change(desk: &Desk, change: impl FnOnce(&mut Vec<Value>)) {
    let mut dump: Value = serde_json::from_str(&desk.read("cluster.json")).unwrap();
    change(dump["items"].as_array_mut().unwrap());
    desk.write("cluster.json", &dump.to_string());
}

fn named<'a>(items: &'a mut [Value], kind: &str, name: &str) -> &'a mut Value {
    items
        .iter_mut()
        .find(|item| item["kind"] == kind && item["metadata"]["name"] == name)
        .unwrap()
}

fn reasons(findings: &Value) -> Vec<&str> {
    findings
        .as_array()
        .unwrap()
        .iter()
        .map(|object| object["reason"].as_str().unwrap())
        .collect()
}

/// A desk whose first node has a bound local volume.
fn with_a_local_volume() -> Desk {
    let desk = Desk::new();
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [desk.node_names()[0]]}]});
    let spec = json!({
        "local": {"path": "/data"},
        "claimRef": {"namespace": "shop", "name": "archive"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pv-archive"}, "spec": spec, "status": {"phase": "Bound"}});
    change(&desk, |items| items.push(volume));
    desk
}

#[test]
fn a_blockers_fix_is_the_flag_that_waives_it_and_no_other() {
    let desk = with_a_local_volume();
    let plan = |flags: &str| {
        desk.run(&format!(
            "plan -f fleet.yaml --snapshot cluster.json -o json {flags}"
        ))
    };
    let blockers = plan("").exits(3).json()["rehearsal"]["blockers"].take();
    assert_eq!(reasons(&blockers), ["local-data"]);
    let (flag, _) = blockers[0]["fix"]
        .as_str()
        .unwrap()
        .split_once('#')
        .unwrap();
    assert_eq!(flag.trim(), "--accept local-data=pv-archive");
    plan(flag.trim()).exits(0);
    plan("--accept local-data=pv-other --accept running-job").exits(3);
}

#[test]
fn insisting_destroys_no_data() {
    let desk = with_a_local_volume();
    let node = desk.node_names().remove(0);
    desk.apply("--allow-blocked").exits(3);
    assert!(desk.node_names().contains(&node));
    desk.apply("--accept local-data").exits(0);
    assert!(!desk.node_names().contains(&node));
}

#[test]
fn a_fleet_accepts_the_same() {
    let desk = with_a_local_volume();
    let mut fleet = desk.run("import -f fleet.yaml -o json").exits(0).json();
    let mut accept = |text: &str| {
        fleet["spec"]["pools"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|object| object["rollout"]["accept"] = json!([text]));
        desk.write("fleet.yaml", &fleet.to_string());
    };
    accept("local-data=shop/archive");
    desk.run("plan -f fleet.yaml --snapshot cluster.json")
        .exits(0);
    assert!(
        desk.run("import -f fleet.yaml")
            .exits(0)
            .out
            .contains("local-data=shop/archive")
    );
    accept("everything");
    desk.run("plan -f fleet.yaml --snapshot cluster.json")
        .exits(2)
        .complains("daemonset-lost");
}

#[test]
fn a_reason_that_cannot_be_accepted_is_bad_usage() {
    for text in ["unschedulable", "local-data="] {
        Desk::new()
            .run(&format!("check --snapshot cluster.json --accept {text}"))
            .exits(2);
    }
}

#[test]
fn an_accepted_budget_lets_a_drain_try_and_still_holds() {
    let desk = Desk::new();
    let report = desk
        .run("check --snapshot blocked.json -o json")
        .exits(3)
        .json();
    let is_it = |node: &&Value| reasons(&node["blockers"]) == ["budget-exhausted"];
    let node = report["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .find(is_it)
        .unwrap();
    let name = node["name"].as_str().unwrap();
    let pod = node["blockers"][0]["pod"].as_str().unwrap();

    let flags = format!("{name} --snapshot blocked.json --accept budget-exhausted -o json");
    assert!(
        reasons(&desk.run(&format!("check {flags}")).exits(0).json()["nodes"][0]["warnings"])
            .contains(&"accepted")
    );
    let drain = desk
        .run(&format!("drain {flags} --yes --delete-emptydir-data"))
        .exits(3);
    assert_eq!(drain.events()[0], "draining");
    assert!(
        !drain
            .out
            .lines()
            .any(|line| line.contains("\"evicted\"") && line.contains(pod))
    );
}

#[test]
fn a_drain_starts_beside_a_marked_pod_and_waits_for_it() {
    let desk = Desk::new();
    let node = desk.node_names().remove(0);
    let moves = |pod: &Value| {
        pod["spec"]["nodeName"] == node.as_str()
            && pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"
    };
    let pod = desk.all("Pod").into_iter().find(moves).unwrap()["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    change(&desk, |items| {
        named(items, "Pod", &pod)["metadata"]["annotations"] =
            json!({"karpenter.sh/do-not-disrupt": "true"})
    });

    let drain = |flags: &str| {
        desk.run(&format!(
            "drain {node} --snapshot cluster.json --yes -o json {flags}"
        ))
    };
    assert_eq!(drain("--dry-run").exits(3).events(), ["blocked"]);
    let is_evicted = |line: &str| line.contains("\"evicted\"") && line.contains(&pod);
    let waited = drain("").exits(3);
    assert!(waited.events().contains(&"evicted".to_owned()) && !waited.out.lines().any(is_evicted));
    assert!(
        drain("--accept do-not-evict")
            .exits(0)
            .out
            .lines()
            .any(is_evicted)
    );
}

#[test]
fn check_names_what_a_killed_drain_left_and_uncordon_lifts_only_that() {
    let desk = Desk::new();
    let nodes = desk.node_names();
    let deployment = desk.all("Deployment")[0]["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    change(&desk, |items| {
        let marks = json!({"actor": "drain", "stage": "draining", "since": 0, "cordoned": true});
        let killed = named(items, "Node", &nodes[0]);
        killed["spec"]["unschedulable"] = json!(true);
        killed["metadata"]["annotations"] = json!({"remuda.dev/state": marks.to_string()});
        named(items, "Node", &nodes[1])["spec"]["unschedulable"] = json!(true);
        named(items, "Deployment", &deployment)["metadata"]["labels"]["remuda.dev/surged-by"] =
            json!("Drain");
    });
    let leftovers = || {
        let report = desk.run("check --snapshot cluster.json -o json").json();
        let all = report["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|node| reasons(&node["warnings"]));
        all.filter(|reason| *reason == "leftover").count()
    };
    let cordoned = || {
        desk.all("Node")
            .iter()
            .filter(|node| node["spec"]["unschedulable"] == true)
            .count()
    };
    assert_eq!((leftovers(), cordoned()), (2, 2));

    let events = desk
        .run(&format!("uncordon {ON_THE_DUMP} -o json"))
        .exits(0)
        .events();
    assert_eq!(
        (events, leftovers(), cordoned()),
        (
            ["uncordoned", "restored", "finished"]
                .map(String::from)
                .to_vec(),
            0,
            1
        )
    );
    desk.run(&format!("uncordon {} {ON_THE_DUMP}", nodes[1]))
        .exits(0);
    assert_eq!(cordoned(), 0);
    desk.run(&format!("uncordon nowhere {ON_THE_DUMP}"))
        .exits(2)
        .complains("no node named");
}
