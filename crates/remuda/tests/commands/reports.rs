//! Failures that users have reported of other tools, as a user of the binary would meet them.
//! `docs/dev/regressions.md` links each report to its tests.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::desk::{Desk, Output, repository, unwrapped};

/// An outdated node of the example cluster.
const NODE: &str = "ip-10-0-33-242.eu-west-1.compute.internal";
const LONG_AGO: &str = "2026-11-03T10:00:00Z";

/// The example, with these objects added or put in the place of their namesakes.
fn with(objects: impl IntoIterator<Item = Value>) -> Desk {
    let desk = Desk::new();
    desk.write(
        "more.json",
        &json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(objects)})
            .to_string(),
    );
    desk.run("snapshot --snapshot cluster.json --snapshot more.json --save cluster.json")
        .exits(0);
    desk
}

/// A StatefulSet `NAMESPACE/app` with a pod on [`NODE`] for each readiness.
fn app(namespace: &str, readiness: &[bool]) -> Vec<Value> {
    let labels = json!({"app": "a", "tier": "b"});
    let spec = json!({"containers": [{"name": "main"}]});
    let pod = |(index, is_ready): (usize, &bool)| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "app", "uid": namespace, "controller": true});
        json!({
            "apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": NODE, "containers": spec["containers"]},
            "metadata": {
                "name": format!("app-{index}"), "namespace": namespace, "uid": format!("{namespace}-{index}"),
                "labels": labels, "ownerReferences": [owner], "creationTimestamp": LONG_AGO,
            },
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": if *is_ready { "True" } else { "False" }}]},
        })
    };
    let set = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "app", "namespace": namespace, "uid": namespace},
        "spec": {"replicas": readiness.len(), "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    });
    readiness.iter().enumerate().map(pod).chain([set]).collect()
}

fn budget(namespace: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name, "namespace": namespace}, "spec": spec})
}

fn at_least_one() -> Value {
    budget(
        "x",
        "guard",
        json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "a"}}}),
    )
}

fn unreachable_node() -> Value {
    let mut node = Desk::new()
        .all("Node")
        .into_iter()
        .find(|node| node["metadata"]["name"] == NODE)
        .unwrap();
    node["spec"]["taints"] =
        json!([{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]);
    node["status"]["conditions"] =
        json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": LONG_AGO}]);
    node
}

/// The pods that block the Fleet's plan.
fn blocked_pods(desk: &Desk) -> Vec<String> {
    let plan = desk
        .run("plan -f fleet.yaml --snapshot cluster.json -o json")
        .json();
    let blockers = plan["rehearsal"]["blockers"].as_array().unwrap();
    blockers
        .iter()
        .filter_map(|blocker| Some(blocker["pod"].as_str()?.to_owned()))
        .collect()
}

#[track_caller]
fn assert_shows(output: Output, phrases: &[&str]) {
    let shown = unwrapped(&output.out);
    assert!(
        phrases.iter().all(|phrase| shown.contains(phrase)),
        "{phrases:?} in\n{}",
        output.out
    );
}

fn plan(desk: &Desk) -> Output {
    desk.run("plan -f fleet.yaml --snapshot cluster.json")
}

#[test]
fn a_lone_replica_under_its_budget_stops_apply_before_any_cordon() {
    let desk = with([app("x", &[true]), vec![at_least_one()]].concat());
    assert_shows(
        plan(&desk).exits(3),
        &["x/app-0", "x/guard", "--replicas=2"],
    );
    let before = desk.all("Node");
    desk.apply("").exits(3);
    assert_eq!(desk.all("Node"), before);
}

#[test]
fn two_budgets_with_room_block_and_both_are_named() {
    let by = |name, labels| {
        budget(
            "x",
            name,
            json!({"maxUnavailable": 1, "selector": {"matchLabels": labels}}),
        )
    };
    let desk = with(
        [
            app("x", &[true; 3]),
            vec![
                by("one", json!({"app": "a"})),
                by("two", json!({"tier": "b"})),
            ],
        ]
        .concat(),
    );
    assert_shows(plan(&desk).exits(3), &["PDBs overlap", "x/one", "x/two"]);
}

#[test]
fn an_empty_selector_blocks_and_an_absent_one_does_not() {
    let budgets = vec![
        budget("x", "all", json!({"maxUnavailable": 0, "selector": {}})),
        budget("y", "none", json!({"maxUnavailable": 0})),
    ];
    assert_eq!(
        blocked_pods(&with(
            [app("x", &[true]), app("y", &[true]), budgets].concat()
        )),
        ["x/app-0"]
    );
}

#[test]
fn crashing_pods_block_unless_their_budget_always_allows_them() {
    let mut lenient = at_least_one();
    lenient["spec"]["unhealthyPodEvictionPolicy"] = "AlwaysAllow".into();
    plan(&with([app("x", &[false; 2]), vec![lenient]].concat())).exits(0);
    assert_eq!(
        blocked_pods(&with(
            [app("x", &[false; 2]), vec![at_least_one()]].concat()
        )),
        ["x/app-0", "x/app-1"]
    );
}

#[test]
fn an_unready_pod_may_go_while_its_budget_is_met_and_its_ready_sibling_may_not() {
    assert_eq!(
        blocked_pods(&with(
            [app("x", &[false, true]), vec![at_least_one()]].concat()
        )),
        ["x/app-1"]
    );
}

#[test]
fn an_unreachable_node_under_a_budget_is_blocked_with_a_deadline_and_a_way_out() {
    let desk = with([app("x", &[false]), vec![at_least_one(), unreachable_node()]].concat());
    assert_shows(
        plan(&desk).exits(3),
        &["x/app-0", "is unreachable", "AlwaysAllow"],
    );
    let drain = |flags| {
        desk.run(&format!(
            "drain {NODE} --yes --allow-blocked --snapshot cluster.json {flags}"
        ))
    };
    drain("").exits(3);
    // Deleting passes the budget, but nothing confirms that the pod has stopped, so it is not replaced.
    assert_shows(
        drain("--disable-eviction").exits(3),
        &["x/app-0", "kubectl delete node"],
    );
}

#[test]
fn a_pod_past_its_deadline_on_an_unreachable_node_is_reported_and_not_waited_for() {
    let mut objects = app("x", &[false]);
    objects[0]["metadata"]["deletionTimestamp"] = LONG_AGO.into();
    let desk = with([objects, vec![unreachable_node()]].concat());
    let events = desk.apply("-o json").exits(0).out;
    assert!(
        events
            .lines()
            .any(|line| line.contains(r#""abandoned""#) && line.contains("x/app-0")),
        "{events}"
    );
    assert!(!desk.node_names().contains(&NODE.to_owned()));
}

#[test]
fn a_pod_that_tolerates_every_taint_is_warned_of() {
    let mut objects = app("x", &[true]);
    objects[0]["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    let plan = with(objects)
        .run("plan -f fleet.yaml --snapshot cluster.json -o json")
        .json();
    let is_it = |object: &&Value| {
        object["pod"] == "x/app-0" && object["message"].as_str().unwrap().contains("tolerates")
    };
    assert!(
        plan["warnings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|warning| is_it(&warning)),
        "{}",
        plan["warnings"]
    );
}

#[test]
fn a_managed_pool_that_leaves_the_file_is_kept_while_its_pods_cannot_go() {
    let desk = Desk::new();
    desk.edit("backend: asg", "backend: eks");
    desk.apply("").exits(0);
    desk.copy(
        &repository().join("examples/strict-budget.yaml"),
        "strict.yaml",
    );
    desk.edit("- name: general", "- name: successor");
    let events = desk
        .apply("--snapshot strict.yaml --prune --allow-blocked -o json")
        .exits(3)
        .events();
    assert!(!events.contains(&"group-deleted".to_owned()), "{events:?}");
    assert_eq!(
        desk.all("Pod")
            .iter()
            .filter(|pod| pod["metadata"]["name"] == "orders-db-0")
            .count(),
        1
    );
}

#[test]
fn a_higher_minimum_raises_the_count_and_the_plan_says_so() {
    let desk = Desk::applied();
    desk.edit("size: 6", "size: {min: 1, max: 10}");
    desk.apply("").exits(0);
    assert!(desk.node_names().len() == 6 && desk.plan()["pools"][0]["action"] == "none");
    desk.edit("{min: 1, max: 10}", "{min: 7, max: 10}");
    assert_eq!(desk.plan()["pools"][0]["launches"], 1);
    desk.apply("").exits(0);
    assert_eq!(desk.node_names().len(), 7);
}

#[test]
fn a_bare_version_keeps_its_last_zero() {
    for (written, meant) in [("1.30", "1.30"), ("1.31", "1.31"), ("\"1.30\"", "1.30")] {
        let desk = Desk::new();
        desk.edit("\"1.34\"", written);
        assert_eq!(
            desk.run("import -f fleet.yaml -o json").exits(0).json()["spec"]["kubernetesVersion"],
            meant
        );
    }
}

#[test]
fn a_label_that_a_kubelet_may_not_set_arrives_after_the_node_has_joined() {
    let desk = Desk::new();
    desk.edit(
        "{workload: general}",
        "{node-role.kubernetes.io/worker: a, node.kubernetes.io/kind: b}",
    );
    desk.apply("").exits(0);
    assert_eq!(desk.labels("node-role.kubernetes.io/worker"), ["a"; 6]);
    desk.edit(
        "  pools:",
        "  clusterApi: {cluster: shop, namespace: shop}\n  pools:",
    );
    let rendered = desk.run("render capi -f fleet.yaml").exits(0).out;
    let flags = Vec::from_iter(rendered.lines().filter(|line| line.contains("node-labels")));
    assert!(
        !flags.is_empty()
            && flags
                .iter()
                .all(|flag| flag.contains("kind=b") && !flag.contains("node-role")),
        "{flags:?}"
    );
}

fn has_test(folder: &Path, name: &str) -> bool {
    fs::read_dir(folder)
        .unwrap()
        .map(|result| result.unwrap().path())
        .any(|path| match path.is_dir() {
            true => has_test(&path, name),
            false => fs::read_to_string(path)
                .is_ok_and(|text| text.contains(&format!("#[test]\nfn {name}()"))),
        })
}

#[test]
fn every_report_names_tests_that_exist() {
    let page = fs::read_to_string(repository().join("docs/dev/regressions.md")).unwrap();
    let rows = Vec::from_iter(page.lines().filter(|line| line.contains("](https://")));
    assert_eq!(rows.len(), 25);
    for row in rows {
        let names = Vec::from_iter(
            row.split('|')
                .nth_back(1)
                .unwrap()
                .split('`')
                .skip(1)
                .step_by(2),
        );
        assert!(
            !names.is_empty()
                && names
                    .iter()
                    .all(|name| has_test(&repository().join("crates"), name)),
            "{row}"
        );
    }
}

#[test]
fn a_namespace_over_its_quota_blocks_and_one_at_its_quota_does_not() {
    let desk = |pods: u32| {
        let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team", "namespace": "x"}, "spec": {"hard": {"pods": pods}}});
        with([app("x", &[true; 2]), vec![quota]].concat())
    };
    let over = desk(1);
    assert_shows(
        plan(&over).exits(3),
        &["ResourceQuota x/team", "not-admitted=x/app"],
    );
    assert_shows(
        over.run(&format!("drain {NODE} --yes --snapshot cluster.json"))
            .exits(3),
        &["ResourceQuota x/team"],
    );
    over.run("plan -f fleet.yaml --snapshot cluster.json --accept not-admitted=x/app")
        .exits(0);
    plan(&desk(2)).exits(0);
}

/// A fail-closed webhook on the pods of its own namespace, under a budget that would let them all go.
fn webhook(pods: usize) -> Desk {
    let rule = json!({"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods"]});
    let hook = json!({
        "name": "admit.example.com", "clientConfig": {"service": {"namespace": "x", "name": "admit"}}, "rules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "x"}},
    });
    let objects = vec![
        json!({"kind": "MutatingWebhookConfiguration", "metadata": {"name": "admit"}, "webhooks": [hook]}),
        json!({"kind": "Service", "metadata": {"name": "admit", "namespace": "x"}, "spec": {"selector": {"app": "a"}}}),
        budget(
            "x",
            "loose",
            json!({"maxUnavailable": "100%", "selector": {}}),
        ),
    ];
    with([app("x", &vec![true; pods]), objects].concat())
}

#[test]
fn a_webhook_keeps_a_pod_to_admit_its_successors() {
    assert_shows(plan(&webhook(1)).exits(3), &["x/app-0", "last ready pod"]);

    let output = webhook(2)
        .run("apply -f fleet.yaml --yes --snapshot cluster.json -o json")
        .exits(0);
    let events = output
        .out
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let evictions = events.filter(|event| {
        event["event"] == "evicted" && event["pod"].as_str().unwrap().starts_with("x/")
    });
    let [first, second] = evictions
        .map(|eviction| eviction["seconds"].as_f64().unwrap())
        .collect::<Vec<_>>()[..]
    else {
        panic!("{}", output.out)
    };
    // A simulated pod takes 5 s to stop, and its replacement 15 s to start.
    assert!(second - first >= 20.0, "{first} {second}");
}

/// The example, as kubectl would have dumped it without this kind.
fn without(kind: &str) -> Desk {
    let desk = Desk::new();
    let mut dump: Value = serde_json::from_str(&desk.read("cluster.json")).unwrap();
    dump["items"]
        .as_array_mut()
        .unwrap()
        .retain(|object| object["kind"] != kind && object["kind"] != "Snapshot");
    desk.write("cluster.json", &dump.to_string());
    desk
}

#[test]
fn a_dump_without_pods_or_budgets_is_never_green() {
    let commands = [
        format!("check {NODE}"),
        format!("drain {NODE} --yes"),
        "plan -f fleet.yaml".to_owned(),
        "apply -f fleet.yaml --yes".to_owned(),
    ];
    for (kind, flag) in [
        ("Pod", "incomplete-input=pods"),
        ("PodDisruptionBudget", "incomplete-input=budgets"),
    ] {
        let desk = without(kind);
        for command in &commands {
            assert_shows(
                desk.run(&format!("{command} --snapshot cluster.json"))
                    .exits(3),
                &[flag, "remuda snapshot"],
            );
        }
    }
    let desk = without("PodDisruptionBudget");
    desk.run("plan -f fleet.yaml --snapshot cluster.json --accept incomplete-input=budgets")
        .exits(0);
    desk.write(
        "none.json",
        r#"{"apiVersion": "policy/v1", "kind": "PodDisruptionBudgetList", "items": []}"#,
    );
    desk.run("plan -f fleet.yaml --snapshot cluster.json --snapshot none.json")
        .exits(0);
}

#[test]
fn no_machine_is_removed_while_the_volumes_are_unknown() {
    let desk = without("PersistentVolume");
    assert_shows(plan(&desk).exits(3), &["PersistentVolumes were not listed"]);
    desk.run("plan -f fleet.yaml --snapshot cluster.json --accept incomplete-input=volumes")
        .exits(0);
}
