//! Dumps as people have them.

use std::fs;

use remuda_testbed::build;
use serde_json::{Value, json};

use crate::desk::Desk;
use crate::dump::{Dump, reasons};

fn guarded() -> Dump {
    Dump::plain(2)
        .running(build::deployment("lone", 0), &[0])
        .with(build::budget("lone").min_available(1).build())
}

/// The objects of one kind, as the API server lists them: only the list says what they are.
fn list(kind: &str) -> String {
    let mut items = Vec::from_iter(
        guarded()
            .0
            .into_iter()
            .filter(|object| object["kind"] == kind),
    );
    let version = items[0]["apiVersion"].clone();
    items.iter_mut().for_each(|item| {
        item.as_object_mut()
            .unwrap()
            .retain(|key, _| key != "kind" && key != "apiVersion")
    });
    format!(
        "{:#}\n",
        json!({"kind": format!("{kind}List"), "apiVersion": version, "items": items})
    )
}

fn write(desk: &Desk, name: &str, text: &str) {
    fs::create_dir_all(desk.path(name).parent().unwrap()).unwrap();
    desk.write(name, text);
}

#[track_caller]
fn blockers(desk: &Desk, snapshot: &str) -> Vec<String> {
    reasons(
        &desk
            .run(&format!("check n0 -o json --snapshot {snapshot}"))
            .exits(3)
            .json(),
        "blockers",
    )
}

#[test]
fn a_support_bundle_is_read_without_its_logs_and_other_files() {
    let desk = Desk::empty();
    let files = [
        ("cluster-resources/nodes.json", list("Node")),
        ("cluster-resources/pods/default.json", list("Pod")),
        (
            "cluster-resources/pod-disruption-budgets/default.json",
            list("PodDisruptionBudget"),
        ),
        (
            "cluster-resources/pods/logs/default/lone-0/app.log",
            "{ not JSON".to_owned(),
        ),
        (
            "cluster-info/cluster_version.json",
            json!({"string": "v1.34.0"}).to_string(),
        ),
        ("analysis.json", "[]".to_owned()),
    ];
    files
        .iter()
        .for_each(|(name, text)| write(&desk, &format!("bundle/{name}"), text));
    assert_eq!(blockers(&desk, "bundle"), ["budget-exhausted"]);
}

#[test]
fn a_must_gather_has_a_file_for_each_node_and_each_pod_twice() {
    let desk = Desk::empty();
    for node in guarded().0.iter().filter(|object| object["kind"] == "Node") {
        let name = node["metadata"]["name"].as_str().unwrap();
        write(
            &desk,
            &format!("gather/image/cluster-scoped-resources/core/nodes/{name}.yaml"),
            &format!("---\n{node}"),
        );
    }
    let pod = guarded()
        .0
        .into_iter()
        .find(|object| object["kind"] == "Pod")
        .unwrap();
    let namespace = "gather/image/namespaces/default";
    write(&desk, &format!("{namespace}/core/pods.yaml"), &list("Pod"));
    write(
        &desk,
        &format!("{namespace}/pods/lone-0/lone-0.yaml"),
        &pod.to_string(),
    );
    write(
        &desk,
        &format!("{namespace}/policy/poddisruptionbudgets.yaml"),
        &list("PodDisruptionBudget"),
    );
    assert_eq!(blockers(&desk, "gather"), ["budget-exhausted"]);
    assert_eq!(
        desk.run("check n0 -o json --snapshot gather").json()["nodes"][0]["pods"],
        1
    );
}

#[test]
fn cluster_info_has_logs_between_its_lists_and_no_budgets() {
    let desk = Desk::empty();
    let stray = json!({"kind": "Node", "apiVersion": "v1", "metadata": {"name": "logged"}});
    let title = "logs for container app of pod default/lone-0";
    let logs = format!("==== START {title} ====\n{stray}\npanic: }}\n==== END {title} ====\n");
    desk.write(
        "info.txt",
        &[list("Node"), list("Pod"), logs, list("Deployment")].concat(),
    );
    assert_eq!(blockers(&desk, "info.txt"), ["incomplete-input"]);
    let check = desk
        .run("check -o json --snapshot info.txt --accept incomplete-input=budgets")
        .exits(0)
        .json();
    assert_eq!(check["nodes"].as_array().map(Vec::len), Some(2));
}

#[test]
fn a_number_may_be_written_in_any_way_that_kubectl_takes() {
    let desk = guarded()
        .edit("lone-0", |pod| pod["spec"]["priority"] = "PRIORITY".into())
        .desk();
    let text = desk.read("cluster.json");
    let with = |priority: &str, least: &str| -> Value {
        desk.write(
            "cluster.json",
            &text
                .replace("\"PRIORITY\"", priority)
                .replace("\"minAvailable\":1", &format!("\"minAvailable\":{least}")),
        );
        desk.run("check -o json --snapshot cluster.json")
            .exits(3)
            .json()
    };
    assert_eq!(with("2e+09", "1.0"), with("2000000000", "1"));
}

#[test]
fn a_folder_with_no_dump_or_with_a_cut_one_is_an_error() {
    let desk = Desk::empty();
    write(&desk, "folder/notes.txt", "hello");
    desk.run("check --snapshot folder")
        .exits(2)
        .complains("folder");
    write(&desk, "folder/nodes.json", &list("Node"));
    write(&desk, "folder/pods.json", &list("Pod")[..400]);
    desk.run("check --snapshot folder")
        .exits(2)
        .complains("pods.json");
    write(&desk, "folder/pods.json", &list("Pod"));
    write(
        &desk,
        "folder/guard.json",
        &build::budget("web").build().to_string()[..90],
    );
    desk.run("check --snapshot folder")
        .exits(2)
        .complains("guard.json");
}
