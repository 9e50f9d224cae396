//! Gates, hooks and notices.

use remuda_testbed::object::text;
use remuda_testbed::{JoinerOptions, Kind, Prometheus, Receiver};
use serde_json::{Value, json};

use super::{Servers, assert_no_trace};
use crate::run::run;
use crate::site::{APPLY, Site, deploy, marked_nodes, pool, unhurried_pods};

const SECRET_PATH: &str = "/services/T0/hunter2";

#[test]
fn prometheus_holds_a_drain_while_an_alert_fires_and_lets_it_go_on() {
    let (site, mut prometheus) = (Servers::start(), Prometheus::start());
    prometheus.set_alert(true);
    let drain = format!(
        "drain a --yes -o json --prometheus {} --gate-query '{}'",
        prometheus.url,
        Prometheus::FIRING
    );
    assert_eq!(
        site.run(&format!("{drain} --gate-timeout 2s"))
            .exits(3)
            .reasons(),
        ["gate-closed"]
    );
    assert_no_trace(site.plane.api());

    let mut run = site.spawn(&drain);
    assert!(
        run.expect("gate-closed")
            .to_string()
            .contains("CheckoutFails")
    );
    assert!(
        site.run("history")
            .exits(0)
            .stdout
            .contains("CheckoutFails")
    );
    assert_eq!(site.cordoned(), [""; 0]);
    prometheus.set_alert(false);
    run.expect("gate-opened");
    assert_eq!(run.finish().exits(0).events("drained").len(), 1);

    let mistaken = format!(
        "drain b --yes -o json --gate-timeout 1s --prometheus {} --gate-query 'up{{'",
        prometheus.url
    );
    assert!(site.run(&mistaken).exits(3).stdout.contains("parse error"));
}

#[test]
fn hooks_run_in_order_and_notices_go_out_with_their_url_kept_secret() {
    let (site, slack) = (Servers::start(), Receiver::start());
    let api = site.plane.api();
    let metadata = json!({"name": "chat", "namespace": "default"});
    api.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"url": slack.url("/broken/hunter2")}}));
    slack.answer("/broken/hunter2", 500, "hunter2");
    let hooks = [
        "beforeDrain",
        "afterDrain",
        "afterReady",
        "afterCanary",
        "end",
    ]
    .map(|stage| {
        format!(r#"--hook '{stage}=echo $REMUDA_STAGE $REMUDA_NODE $REMUDA_OUTCOME >>log'"#)
    });
    let roll = format!(
        "roll a --yes --exec 'echo exec >>log' --gate 'echo gate >>log' {} --notify env:SLACK --notify secret:default/chat/url",
        hooks.join(" ")
    );

    let with_url = |more: &str| {
        run(site
            .command(&format!("{roll} {more}"))
            .env("SLACK", slack.url(SECRET_PATH)))
        .exits(0)
    };
    let plan = with_url("--dry-run");
    assert!(
        plan.stdout.contains("Hook afterDrain") && plan.stdout.contains("Gate before each node"),
        "{}",
        plan.stdout
    );
    assert_eq!(
        (site.lines("log"), slack.bodies(SECRET_PATH)),
        (vec![], vec![])
    );

    let ended = with_url("-v").says("HTTP 500");
    let mut log = site.lines("log");
    log.dedup();
    assert_eq!(
        log,
        [
            "gate",
            "beforeDrain a",
            "afterDrain a",
            "exec",
            "afterReady a",
            "afterCanary a",
            "end done"
        ]
    );
    let notices = slack.bodies(SECRET_PATH);
    assert!(
        notices
            .iter()
            .all(|notice| text(&notice["text"]).starts_with("remuda "))
    );
    assert_eq!(
        [&notices[0]["event"], &notices[notices.len() - 1]["event"]],
        ["started", "finished"]
    );
    let stored = json!([api.list(Kind::CONFIG_MAP), api.list(Kind::EVENT), notices]).to_string();
    assert!(
        ![plan.stdout, ended.stdout, ended.stderr, stored]
            .concat()
            .contains("hunter2")
    );

    site.run("drain b --yes --hook beforeDrain=false")
        .exits(1)
        .says("beforeDrain");
    assert_no_trace(api);
}

#[test]
fn a_fleets_gates_and_hooks_hold_an_apply() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let (web, mut pool) = (Receiver::start(), pool(&seeded, "ec2", 2));
    site.write(&[&pool]);
    site.run(APPLY).exits(0);
    deploy(site.api(), "web", 4);
    let old = site.machines();
    let hooks = ["afterDrain", "afterReady"]
        .map(|stage| json!({"stage": stage, "url": web.url(&format!("/hunter2/{stage}"))}));
    pool["instanceTypes"] = json!(["m7i.xlarge"]);
    pool["rollout"] =
        json!({"gates": [{"url": web.url("/hunter2")}], "hooks": hooks, "pauseAfterCanary": true});
    site.write(&[&pool]);
    web.answer("/hunter2", 503, "");
    web.answer("/hunter2/afterDrain", 500, "");
    let plan = site.run("plan -f fleet.json -o json").exits(0).stdout;
    assert_eq!(web.bodies("/hunter2"), [Value::Null; 0]);

    let mut run = site.spawn(APPLY);
    run.expect("gate-closed");
    let status = site.run("status -o json").exits(0).json();
    assert!(
        text(&status["heldBy"]).contains("503") && status["secondsLeft"].as_u64() > Some(0),
        "{status}"
    );
    assert_eq!(
        [
            &status["pools"][0]["image"],
            &status["pools"][0]["kubernetesVersion"]
        ],
        [&seeded.image, "1.34"]
    );
    assert_eq!(site.machines(), old);
    web.answer("/hunter2", 200, "");
    run.expect("paused");
    assert!(site.machines().is_superset(&old));
    site.run("resume").exits(0);
    let failed = run.finish().exits(1).says("afterDrain");
    assert!(site.machines().is_superset(&old));

    web.answer("/hunter2/afterDrain", 200, "");
    site.run(APPLY).exits(0);
    site.assert_settled(2);
    let nodes = |stage: &str| {
        std::collections::BTreeSet::from_iter(
            web.bodies(stage)
                .iter()
                .map(|body| body["node"].to_string()),
        )
        .len()
    };
    assert_eq!(
        (
            nodes("/hunter2/afterDrain"),
            nodes("/hunter2/afterReady"),
            marked_nodes(site.api())
        ),
        (2, 2, vec![])
    );
    let stored = json!([
        site.api().list(Kind::CONFIG_MAP),
        site.api().list(Kind::EVENT)
    ])
    .to_string();
    assert!(
        ![plan, failed.stdout, failed.stderr, stored]
            .concat()
            .contains("hunter2")
    );
}
