//! What a Fleet leaves alone: another's machines, a lifted taint, and a rollout that its record has forgotten.

use serde_json::{Value, json};

use crate::desk::{Desk, unwrapped};

const LEGACY: &str = "replaces: {eks.amazonaws.com/nodegroup: legacy}";
const PLAN: &str = "plan -f fleet.yaml --snapshot cluster.json -o json";
const ROLLBACK: &str = "rollback --snapshot cluster.json --save cluster.json";
const AGENTS: &str = "agent.example.com/booting:PreferNoSchedule";

/// Changes each object of a kind in `cluster.json`.
fn change(desk: &Desk, kind: &str, change: impl FnMut(&mut Value)) {
    let mut list: Value = serde_json::from_str(&desk.read("cluster.json")).unwrap();
    list["items"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .filter(|object| object["kind"] == kind)
        .for_each(change);
    desk.write("cluster.json", &list.to_string());
}

fn change_record(desk: &Desk, change_it: impl Fn(&mut Value)) {
    change(desk, "ConfigMap", |map| {
        if map["data"]["record.json"].is_null() {
            return;
        }
        let mut record =
            serde_json::from_str(map["data"]["record.json"].as_str().unwrap()).unwrap();
        change_it(&mut record);
        map["data"]["record.json"] = record.to_string().into();
    });
}

fn rename(desk: &Desk, name: &str) {
    desk.edit("  name: storefront\n", &format!("  name: {name}\n"));
}

#[track_caller]
fn assert_refused(desk: &Desk, words: &str) {
    let plan = desk.run(PLAN).exits(3).json();
    let message = plan["rehearsal"]["blockers"][0]["message"]
        .as_str()
        .unwrap();
    assert!(message.contains(words), "{message}");
    let before = desk.node_names();
    desk.apply("").exits(3);
    assert_eq!(desk.node_names(), before);
}

#[track_caller]
fn assert_never_taken(desk: &Desk) {
    let before = desk.node_names();
    desk.apply("--allow-blocked").exits(3);
    assert_eq!(desk.node_names(), before);
}

#[test]
fn another_fleets_nodes_are_known_by_their_label_or_else_their_machines_tag() {
    for has_label in [true, false] {
        let desk = Desk::applied();
        if !has_label {
            change(&desk, "Node", |object| {
                _ = object["metadata"]["labels"]
                    .as_object_mut()
                    .unwrap()
                    .remove("remuda.dev/fleet")
            });
        }
        rename(&desk, "second");
        desk.edit(LEGACY, "replaces: {workload: general}");
        assert_refused(&desk, "6 nodes that Fleet storefront owns");
        assert_never_taken(&desk);
    }
}

#[test]
fn another_fleets_group_is_not_adopted() {
    let desk = Desk::applied();
    let group = desk.all("Snapshot")[0]["spec"]["simulation"]["machines"][0]["group"].clone();
    rename(&desk, "second");
    desk.edit(LEGACY, &format!("adopts: {group}"));
    assert_refused(&desk, "which Fleet storefront owns");
}

#[test]
fn nodes_that_one_fleet_has_begun_to_replace_are_not_drained_by_a_second() {
    let desk = Desk::new();
    // The record as `apply` stores it before its first step.
    let finished = Desk::applied();
    change_record(&finished, |record| {
        record["pools"]["general"]["settled"] = Value::Null
    });
    let mut list: Value = serde_json::from_str(&desk.read("cluster.json")).unwrap();
    list["items"]
        .as_array_mut()
        .unwrap()
        .extend(finished.all("ConfigMap"));
    desk.write("cluster.json", &list.to_string());
    assert_eq!(desk.plan()["rehearsal"]["completes"], true);

    rename(&desk, "earlier-by-name");
    assert_refused(&desk, "that Fleet storefront is replacing");
    assert_never_taken(&desk);
}

#[test]
fn a_renamed_fleet_is_noted_and_takes_over_once_the_old_one_is_pruned() {
    let desk = Desk::applied();
    let old = desk.read("fleet.yaml");
    let pods = desk.ready_pods();
    rename(&desk, "renamed");
    assert!(
        desk.plan()["pools"][0]["notes"]
            .to_string()
            .contains("Fleet storefront has a pool general too")
    );
    desk.apply("").exits(0);
    assert!(
        !desk.plan()["pools"][0]["notes"]
            .to_string()
            .contains("storefront")
    );

    desk.write(
        "fleet.yaml",
        &format!("{}  pools: []\n", old.split_once("  pools:").unwrap().0),
    );
    desk.apply("--prune").exits(0);
    assert_eq!(
        (desk.labels("remuda.dev/fleet"), desk.ready_pods()),
        (vec!["renamed".to_owned(); 6], pods)
    );
}

fn with_taints(desk: &Desk, taints: &str) {
    let text = desk.read("fleet.yaml");
    let rest = text
        .lines()
        .filter(|line| !line.contains("taints:"))
        .collect::<Vec<_>>()
        .join("\n");
    desk.write("fleet.yaml", &format!("{rest}\n      taints: [{taints}]\n"));
}

fn taints(desk: &Desk) -> Vec<Value> {
    let mut all = Vec::from_iter(
        desk.all("Node")
            .iter()
            .map(|node| node["spec"]["taints"].clone()),
    );
    all.dedup();
    all
}

fn lift(desk: &Desk, keeps_notes: bool) {
    change(desk, "Node", |node| {
        node["spec"]["taints"] = Value::Null;
        if !keeps_notes {
            node["metadata"]["annotations"] = Value::Null;
        }
    });
}

#[test]
fn a_lifted_taint_stays_off_and_a_new_one_reaches_the_nodes() {
    // A node that an autoscaler has launched has no note of what it booted with.
    for (has_notes, has_settled) in [(true, true), (false, true), (true, false), (false, false)] {
        let desk = Desk::new();
        with_taints(&desk, AGENTS);
        desk.apply("").exits(0);
        assert_eq!(taints(&desk)[0][0]["key"], "agent.example.com/booting");
        lift(&desk, has_notes);
        if !has_settled {
            change_record(&desk, |record| {
                record["pools"]["general"]["settled"] = Value::Null
            });
        }
        assert!(
            desk.plan()["pools"][0]["notes"]
                .to_string()
                .contains("has been lifted from 6 nodes")
        );
        with_taints(&desk, &format!("{AGENTS}, team=ml:PreferNoSchedule"));
        desk.apply("").exits(0);
        let only_the_new = [json!([{"key": "team", "value": "ml", "effect": "PreferNoSchedule"}])];
        assert_eq!(
            taints(&desk),
            only_the_new,
            "notes: {has_notes}, settled: {has_settled}"
        );
        assert_eq!(desk.plan()["pools"][0]["action"], "none");

        // Nor does another effect bring it back, or empty the nodes for it.
        with_taints(
            &desk,
            "agent.example.com/booting=yes:NoExecute, team=ml:PreferNoSchedule",
        );
        assert!(
            !desk
                .apply("-o json")
                .exits(0)
                .events()
                .contains(&"evicted".to_owned())
        );
        assert_eq!(taints(&desk), only_the_new);
    }
}

#[test]
fn a_known_start_up_taint_is_never_put_on_a_running_node() {
    let desk = Desk::applied();
    with_taints(
        &desk,
        "cni.istio.io/not-ready:NoSchedule, startup-taint.cluster-autoscaler.kubernetes.io/gpu:NoExecute",
    );
    desk.apply("").exits(0);
    assert_eq!(taints(&desk), [Value::Null]);
}

#[test]
fn a_restored_record_does_not_reverse_a_rollout() {
    let desk = Desk::applied();
    let is_record = |map: &Value| map["data"]["record.json"].is_string();
    let backup = desk.all("ConfigMap").into_iter().find(is_record).unwrap();
    let old = desk.read("fleet.yaml");
    desk.edit("sizeGiB: 60", "sizeGiB: 90");
    desk.apply("").exits(0);
    let new = desk.read("fleet.yaml");
    let nodes = desk.node_names();
    change(&desk, "ConfigMap", |map| {
        if is_record(map) {
            *map = backup.clone();
        }
    });

    desk.write("fleet.yaml", &old);
    assert_refused(&desk, "restored from a backup");
    desk.write("fleet.yaml", &new);
    desk.apply("").exits(0);
    assert_eq!(desk.node_names(), nodes);
    // With the record fixed, the old file is an ordinary change.
    desk.write("fleet.yaml", &old);
    desk.apply("").exits(0);
}

fn rolled() -> Desk {
    let desk = Desk::applied();
    desk.edit("sizeGiB: 60", "sizeGiB: 90");
    desk.apply("").exits(0);
    desk
}

#[test]
fn rollback_shows_what_it_will_do_and_with_no_terminal_does_not_ask() {
    let desk = rolled();
    let pool = desk.run("status --snapshot cluster.json -o json").json()["pools"][0].clone();
    let [from, to] =
        [&pool["generation"], &pool["previousGeneration"]].map(|object| object.as_str().unwrap());
    let shown = unwrapped(&desk.run(ROLLBACK).exits(0).out);
    let machine = "image ami-simulated, Kubernetes 1.34";
    let expected = format!(
        "Pool general From generation {from}, {machine} To generation {to}, {machine} \
         They differ in disk.sizeGiB. That replaces 6 nodes."
    );
    assert!(shown.starts_with(&expected), "{shown}");
    let status = rolled()
        .run(&format!("{ROLLBACK} -o json"))
        .exits(0)
        .complains("That replaces 6 nodes")
        .json();
    assert_eq!(status["pools"][0]["generation"], to);
}

#[cfg(target_os = "linux")]
#[test]
fn rollback_asks_on_a_terminal() {
    for (answer, flag, code, asks) in [
        ("n", "", 1, true),
        ("y", "", 0, true),
        ("n", "--yes", 0, false),
    ] {
        let desk = rolled();
        let before = desk.all("ConfigMap");
        let run = desk
            .shell(&format!(
                "script -qec 'remuda {ROLLBACK} {flag}' /dev/null <<< {answer}"
            ))
            .exits(code);
        assert_eq!(
            (
                run.out.contains("Roll back? [y/N]"),
                desk.all("ConfigMap") != before
            ),
            (asks, code == 0)
        );
    }
}
