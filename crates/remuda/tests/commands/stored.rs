//! What earlier releases stored must keep working, and what later ones store must be left alone.
//!
//! The files in `stored/` stand for those in users' repositories and clusters. Never edit one, or a hash below:
//! if a test here fails, fix the code. A new format gets new files.

use remuda_conformance::Hashed;
use remuda_conformance::PROVIDERS;
use serde_json::{Value, json};

use crate::desk::{Desk, repository};

const FLEETS: [&str; 3] = ["v1-fleet", "v1-cluster-api", "v1-adoption"];
const PLAN: &str = "plan -f fleet.yaml --snapshot cluster.json";
const APPLY: &str =
    "apply -f fleet.yaml --yes --allow-blocked --snapshot cluster.json --save cluster.json";

fn stored(name: &str) -> String {
    std::fs::read_to_string(
        repository()
            .join("crates/remuda/tests/commands/stored")
            .join(name),
    )
    .unwrap()
}

/// `v1-fleet.yaml`, and a cluster that it was applied to.
fn desk(snapshot: &str) -> Desk {
    let desk = Desk::new();
    desk.write("fleet.yaml", &stored("v1-fleet.yaml"));
    desk.write("cluster.json", &stored(snapshot));
    desk
}

/// The run was killed while it drained nodes for a larger disk.
fn in_mid_rollout() -> Desk {
    let desk = desk("v1-mid-rollout.json");
    desk.edit("sizeGiB: 80", "sizeGiB: 120");
    desk
}

/// Every value in `then` is in `now` too, also within JSON that is kept as a string. A release may add others.
#[track_caller]
fn assert_kept(then: &Value, now: &Value, path: &str) {
    let inner = |object: &Value| {
        serde_json::from_str::<Value>(object.as_str()?)
            .ok()
            .filter(Value::is_object)
    };
    match (then, inner(then).zip(inner(now))) {
        (Value::Object(fields), _) => fields
            .iter()
            .for_each(|(key, object)| assert_kept(object, &now[key], &format!("{path}.{key}"))),
        (Value::Array(items), _) => items
            .iter()
            .enumerate()
            .for_each(|(at, object)| assert_kept(object, &now[at], &format!("{path}[{at}]"))),
        (_, Some((then, now))) => assert_kept(&then, &now, path),
        _ => assert_eq!(then, now, "{path}"),
    }
}

fn actions(plan: &Value) -> Vec<&str> {
    plan["pools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pool| pool["action"].as_str().unwrap())
        .collect()
}

fn stages(desk: &Desk) -> Vec<String> {
    let stage = |node: &Value| {
        let marks: Value =
            serde_json::from_str(node["metadata"]["annotations"]["remuda.dev/state"].as_str()?)
                .unwrap();
        Some(marks["stage"].as_str().unwrap().to_owned())
    };
    desk.all("Node").iter().filter_map(stage).collect()
}

#[test]
fn a_fleet_with_every_field_opens_whole() {
    let desk = Desk::new();
    let meanings: Value = serde_json::from_str(&stored("v1-meanings.txt")).unwrap();
    for name in FLEETS {
        desk.write("in", &stored(&format!("{name}.yaml")));
        assert_eq!(
            desk.run("validate -f in -o json").exits(0).json()["valid"],
            true
        );
        assert!(meanings[name]["spec"].is_object());
        assert_kept(
            &meanings[name],
            &desk.run("import -f in -o json").exits(0).json(),
            name,
        );
    }
}

#[test]
fn each_backends_generations_keep_their_hashes() {
    let pools = |name| {
        remuda_config::load(&PROVIDERS, "", stored(&format!("{name}.yaml")).as_bytes())
            .fleet
            .unwrap()
            .pools
    };
    let hashes = FLEETS
        .into_iter()
        .flat_map(pools)
        .map(|pool| format!("{} {}", pool.machine.backend, pool.machine.hash()));
    assert_eq!(
        Vec::from_iter(hashes),
        [
            "asg 1f998ed858",
            "eks a0e8f01d42",
            "eks db8b99faa7",
            "eks a416ee51e7",
            "asg 8fabdfe73b",
            "ec2 ad8c73d916",
            "tinkerbell 4ba06e6f2c",
            "tinkerbell 1ee1a75a7f",
            "eks 14d855fd19",
            "asg 2311b1ceab",
            "ec2 92e995686d",
            "tinkerbell 9612737edc",
            "eks e0cdfbeed4"
        ]
    );
}

#[test]
fn a_saved_snapshot_opens_whole() {
    for name in ["v1-settled.json", "v1-mid-rollout.json"] {
        let [mut then, now] = [
            stored(name),
            desk(name)
                .run("snapshot --snapshot cluster.json")
                .exits(0)
                .out,
        ]
        .map(|text| serde_json::from_str::<Value>(&text).unwrap());
        // Time moves on at each reading.
        then["items"][0]["spec"]
            .as_object_mut()
            .unwrap()
            .remove("takenAt")
            .unwrap();
        assert_kept(&then, &now, name);
    }
}

#[test]
fn an_unchanged_fleet_plans_nothing_for_any_backend() {
    let desk = desk("v1-settled.json");
    assert_eq!(actions(&desk.plan()), ["none"; 8]);
    desk.run(&format!("{PLAN} --exit-code")).exits(0);
    let record = |desk: &Desk| desk.all("ConfigMap").remove(0);
    let nodes = desk.node_names();
    let before = record(&desk);
    assert_eq!(desk.apply("-o json").exits(0).events(), ["finished"]);
    assert_eq!(desk.node_names(), nodes);
    assert_kept(&before, &record(&desk), "record");
}

#[test]
fn a_rollout_resumes_and_keeps_the_nodes_that_it_had_launched() {
    let desk = in_mid_rollout();
    let is_new =
        |node: &Value| node["metadata"]["labels"]["remuda.dev/generation"] == "521c63ac24-6f630c";
    let new_nodes = || {
        Vec::from_iter(
            desk.all("Node")
                .into_iter()
                .filter(is_new)
                .map(|node| node["metadata"]["uid"].clone()),
        )
    };
    let launched = new_nodes();
    assert!(launched.len() == 1 && stages(&desk).contains(&"draining".to_owned()));

    let events = desk.apply("-o json").exits(0).out;
    let last: Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
    // A second machine was booting, and had no node yet.
    assert_eq!([&last["launched"], &last["removed"]], [4, 6], "{events}");
    assert!(new_nodes().len() == 6 && launched.iter().all(|object| new_nodes().contains(object)));
    assert!(
        stages(&desk).is_empty()
            && desk
                .all("Node")
                .iter()
                .all(|node| node["spec"]["unschedulable"].is_null())
    );
    assert_eq!(actions(&desk.plan()), ["none"; 8]);
}

#[test]
fn a_rollout_can_be_rolled_back_to_the_stored_generation() {
    let (desk, generations) = (
        in_mid_rollout(),
        desk("v1-settled.json").labels("remuda.dev/generation"),
    );
    desk.run("rollback --snapshot cluster.json --save cluster.json")
        .exits(0);
    desk.edit("sizeGiB: 120", "sizeGiB: 80");
    desk.apply("").exits(0);
    assert_eq!(desk.labels("remuda.dev/generation"), generations);
}

/// Each command stops, names the way out, and leaves the snapshot as it was.
#[track_caller]
fn assert_stops(desk: &Desk, commands: &[&str]) {
    let before = desk.read("cluster.json");
    for command in commands {
        let output = desk.run(command).complains("upgrade remuda");
        assert!(
            matches!(output.code, 1 | 2) && output.out.is_empty(),
            "{command}: {}",
            output.out
        );
        assert!(desk.read("cluster.json") == before, "{command}");
    }
}

fn with_snapshot_edit(from: &str, to: &str) -> Desk {
    let desk = in_mid_rollout();
    let text = desk.read("cluster.json");
    assert!(text.contains(from), "{from}");
    desk.write("cluster.json", &text.replace(from, to));
    desk
}

#[test]
fn a_newer_fleet_is_refused_for_that_alone() {
    let desk = in_mid_rollout();
    desk.edit("remuda.dev/v1", "remuda.dev/v2beta1");
    desk.edit("maxParallelPools", "aLaterField");
    assert_stops(
        &desk,
        &[
            PLAN,
            APPLY,
            "import -f fleet.yaml",
            "render iam -f fleet.yaml",
        ],
    );
    let problems = desk.run("validate -f fleet.yaml -o json").exits(2).json()["problems"].take();
    assert_kept(
        &json!([{"path": "apiVersion", "line": 2, "fix": "upgrade remuda"}, null]),
        &problems,
        "problems",
    );
}

#[test]
fn a_newer_snapshot_stops_every_command() {
    let desk = with_snapshot_edit(
        r#""apiVersion":"remuda.dev/v1""#,
        r#""apiVersion":"remuda.dev/v2""#,
    );
    let others = ["check", "snapshot", "status", "pause --save cluster.json"]
        .map(|text| format!("{text} --snapshot cluster.json"));
    assert_stops(&desk, &[PLAN, APPLY]);
    assert_stops(&desk, &others.each_ref().map(String::as_str));
}

#[test]
fn a_newer_record_stops_its_fleet() {
    let steering = ["status", "pause", "resume", "rollback"]
        .map(|text| format!("{text} --snapshot cluster.json --save cluster.json"));
    // In a rollout, a provider's spec, settled settings, and a provider's section.
    let neighbours = ["startCount", "amiType", "rolePolicies", "eksCluster"]
        .map(|field| format!(r#"\"{field}\""#));
    let new_fields = neighbours.map(|field| (field.clone(), format!(r#"\"later\":true,{field}"#)));
    let new_version = (r#"\"version\":1"#.to_owned(), r#"\"version\":2"#.to_owned());
    for (from, to) in new_fields.into_iter().chain([new_version]) {
        let desk = with_snapshot_edit(&from, &to);
        assert_stops(&desk, &[PLAN, APPLY]);
        assert_stops(&desk, &steering.each_ref().map(String::as_str));
    }
}

#[test]
fn newer_notes_on_a_node_stop_work_on_it() {
    let drain = "drain -l remuda.dev/pool=general --yes --allow-blocked --snapshot cluster.json --save cluster.json";
    for (from, to) in [
        (
            r#""remuda.dev/state":"#,
            r#""remuda.dev/format":"2","remuda.dev/state":"#,
        ),
        (r#"\"stage\":\"draining\""#, r#"\"stage\":\"later\""#),
    ] {
        let desk = with_snapshot_edit(from, to);
        assert_stops(&desk, &[PLAN, APPLY, drain]);
        // A copy must not launder them.
        desk.write(
            "cluster.json",
            &desk.run("snapshot --snapshot cluster.json").exits(0).out,
        );
        assert_stops(&desk, &[PLAN]);
    }
}
