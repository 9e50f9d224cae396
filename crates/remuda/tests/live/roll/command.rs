//! `--exec`, with a shell that notes what it is asked.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use remuda_testbed::object::{items, text};
use remuda_testbed::{Kind, Observer, PATIENCE, build, wait_until};
use serde_json::json;

use super::{Servers, assert_no_trace, from_guide};
use crate::run::{run, shorten_lease};

const NOTE: &str = r#"echo "$REMUDA_NODE" >>ran"#;

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn each_node_gets_the_command_once_and_the_run_leaves_a_trail() {
    let site = Servers::start();
    let (api, script) = (site.plane.api(), site.plane.dir().join("patch-node"));
    fs::write(&script, "#!/bin/sh\necho \"$1\" | tee -a ran\n").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let roll = |more: &str| {
        run(site
            .command("")
            .args(from_guide("roll-command"))
            .args(more.split_whitespace()))
        .exits(0)
    };
    roll("--dry-run");
    assert_eq!(site.lines("ran"), [""; 0]);
    let observer = Observer::start(api, None);
    assert_eq!(roll("").events("command-finished").len(), 3);
    roll("");
    assert_eq!(
        (sorted(site.lines("ran")), observer.finish().breaches),
        (["a", "b", "c"].map(str::to_owned).into(), vec![])
    );
    assert_no_trace(api);

    let runs = site.run("history -o json").exits(0).json();
    let [last] = items(&runs["runs"]) else {
        panic!("{runs}")
    };
    assert_eq!(
        (&last["outcome"], &last["nodes"]),
        (&json!("done"), &json!(3)),
        "{last}"
    );
    assert!(
        text(&last["who"]).contains("(pid ") && last["evictions"].as_u64() >= Some(4),
        "{last}"
    );
    for node in ["a", "b", "c"] {
        let events = api
            .list(Kind::EVENT)
            .into_iter()
            .filter(|event| event["involvedObject"]["name"] == node);
        let reasons = Vec::from_iter(events.map(|event| text(&event["reason"]).to_owned()));
        assert!(
            reasons.iter().any(|reason| reason.contains("Drained")),
            "{reasons:?}"
        );
    }
}

#[test]
fn a_failed_command_stops_the_roll_and_one_that_was_cut_short_is_not_repeated_unasked() {
    let site = Servers::start();
    let roll = format!(
        "roll --yes -o json --exec '{NOTE}; test -e mended || exit 7; until test -e go; do sleep 0.1; done 2>&- >&-'"
    );
    site.run(&roll).exits(1).says("exit status 7");
    let first = site.lines("ran");
    assert_eq!((site.cordoned(), first.len()), (first.clone(), 1));

    site.write("mended");
    let killed = site.spawn(&roll);
    wait_until("the command runs again", PATIENCE, || {
        site.lines("ran").len() == 2
    });
    crate::run::signal(killed.id(), "KILL");
    site.write("go");
    killed.finish();
    shorten_lease(&site.plane, "remuda.roll");
    assert_eq!(
        site.run(&format!("{roll} --allow-blocked"))
            .exits(3)
            .reasons(),
        ["command-cut-short"]
    );
    assert_eq!((site.cordoned(), site.lines("ran").len()), (first, 2));
    let runs = site.run("history -o json").exits(0).json();
    assert_eq!(
        items(&runs["runs"])
            .iter()
            .filter(|run| run["outcome"] == "failed")
            .count(),
        1,
        "{runs}"
    );

    site.run(&format!("{roll} --assume-done")).exits(0);
    assert_eq!(sorted(site.lines("ran").split_off(1)), ["a", "b", "c"]);
    assert_no_trace(site.plane.api());
}

#[test]
fn a_reboot_is_over_only_with_a_new_boot_id() {
    let site = Servers::start();
    let api = site.plane.api();
    let boot = |id: &str| api.patch_status(Kind::NODE, "a", &json!({"nodeInfo": {"bootID": id}}));
    let roll = "roll a --reboot --exec true --yes -o json --join-timeout 4s";
    site.run(roll).exits(2).says("no boot id");
    boot("first");
    site.run(roll).exits(3);
    assert_eq!(site.cordoned(), ["a"]);
    boot("second");
    assert_eq!(site.run(roll).exits(0).events("command-started").len(), 0);
    assert_no_trace(api);
}

#[test]
fn a_blocked_node_is_passed_over_on_request() {
    let site = Servers::start();
    let api = site.plane.api();
    api.create(&build::pod("ownerless").on_node("b").build());
    api.wait_for_ready_pods("app=ownerless", 1);
    let roll = format!("roll --yes -o json --exec '{NOTE}'");
    site.run(&roll).exits(3);
    assert_eq!(site.lines("ran"), [""; 0]);
    let ended = site.run(&format!("{roll} --skip-blocked")).exits(3);
    assert_eq!(ended.events("blocked")[0]["blockers"][0]["node"], "b");
    assert_eq!(sorted(site.lines("ran")), ["a", "c"]);
    assert_no_trace(api);
    api.delete(Kind::POD, "ownerless");
    wait_until("it is gone", PATIENCE, || {
        api.get(Kind::POD, "ownerless").is_none()
    });
    site.run(&roll).exits(0);
    assert_eq!(sorted(site.lines("ran")), ["a", "b", "c"]);
}

#[test]
fn a_half_done_node_stays_out_of_service_and_its_retry_passes_the_gates_again() {
    let site = Servers::start();
    let roll = |more: &str| {
        format!(
            "roll a --yes -o json --exec '{NOTE}; test -e mended || exec sleep 30' --exec-timeout 1s {more}"
        )
    };
    site.run(&roll("")).exits(1).says("ran out of time");
    assert_eq!(
        site.run(&roll("")).exits(3).reasons(),
        ["command-cut-short"]
    );
    site.write("mended");
    let gated = site
        .run(&roll("--retry --gate false --gate-timeout 1s"))
        .exits(3);
    assert_eq!(
        (gated.reasons(), site.cordoned(), site.lines("ran").len()),
        (vec!["gate-closed".into()], vec!["a".into()], 1)
    );
    site.run(&roll("")).exits(0);
    assert_eq!(site.lines("ran").len(), 2);
    assert_no_trace(site.plane.api());
}
