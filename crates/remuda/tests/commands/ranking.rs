//! What a report shows first, folds and leaves out.

use remuda_testbed::build;
use serde_json::json;

use crate::dump::{Dump, findings, reasons};

/// Twelve routine workloads, a closed budget in `shop`, and a pod with no controller.
fn busy() -> Dump {
    let scratch = |index: usize| {
        build::deployment(&format!("cache{index}"), 0)
            .pod_spec("volumes", json!([{"name": "tmp", "emptyDir": {}}]))
    };
    (0..12)
        .fold(Dump::plain(3), |dump, index| {
            dump.running(scratch(index), &[index % 3])
        })
        .running(build::deployment("ledger", 0).namespace("shop"), &[0, 1])
        .with(
            build::budget("ledger")
                .namespace("shop")
                .max_unavailable(0)
                .build(),
        )
        .running(build::stateful_set("debug", 0), &[2])
        .edit("debug-0", |pod| {
            pod["metadata"]["ownerReferences"] = json!([])
        })
}

#[test]
fn a_loss_comes_before_a_stall_and_the_routine_takes_a_line_each() {
    let shown = busy().run("check").exits(3).out;
    let headings = Vec::from_iter(shown.lines().filter_map(|line| {
        line.strip_prefix("  x ")
            .or(line.strip_prefix("  ! "))?
            .split(':')
            .next()
    }));
    assert_eq!(
        headings,
        [
            "No controller",
            "PDB allows no disruption",
            "Single replica goes down",
            "emptyDir data is lost"
        ]
    );
    assert_eq!(
        findings(&busy().run("check -o json").json(), "warnings").len(),
        24,
        "JSON has them all"
    );
}

#[test]
fn a_cause_comes_before_the_budget_that_it_closes() {
    let pods = build::deployment("web", 0).request("cpu", "1500m");
    let dump = Dump::plain(2)
        .running(pods, &[0, 0, 1, 1])
        .with(build::budget("web").max_unavailable(1).build());
    let shown = dump.run("check n0").exits(3).out;
    assert!(
        shown.find("Fits no other node").unwrap() < shown.find("PDB allows no disruption").unwrap(),
        "{shown}"
    );
}

#[test]
fn findings_are_filtered_by_namespace_and_reason() {
    let filtered = |flags: &str| busy().run(&format!("check -o json {flags}")).json();
    assert_eq!(
        reasons(&filtered("-n shop"), "blockers"),
        ["budget-exhausted"]
    );
    assert_eq!(reasons(&filtered("-n shop"), "warnings"), [""; 0]);
    assert_eq!(
        reasons(&filtered("--reason no-controller"), "blockers"),
        ["no-controller"]
    );
    busy()
        .run("check --reason nonsense")
        .exits(2)
        .complains("nonsense");
}

#[test]
fn text_names_the_cluster_and_the_time_and_json_does_not() {
    for format in ["text", "markdown", "html"] {
        let shown = busy().run(&format!("check -o {format}")).out;
        assert!(
            shown.contains("cluster.json") && shown.contains("2026-12-01 09:00"),
            "{shown}"
        );
    }
    let json = busy().run("check -o json").out;
    assert!(
        !json.contains("cluster.json") && !json.contains("2026"),
        "{json}"
    );
}
