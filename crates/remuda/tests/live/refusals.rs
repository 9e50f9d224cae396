//! What goes wrong before a run gives one short message, and changes nothing.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use remuda_testbed::{Fault, JoinerOptions, Kind, KubeletOptions, build};
use serde_json::json;

use crate::run::run;
use crate::site::{APPLY, Site, deploy, footprints, marked_nodes, pool};

/// Asserts the exit code, and a last line that is the only error and names the cause.
#[track_caller]
fn assert_refused(command: &mut Command, code: i32, cause: &str) {
    let ended = run(command).exits(code);
    let last = ended.stderr.lines().last().unwrap_or_default();
    assert!(
        last.starts_with("error: ") && last.contains(cause) && last.len() < 250,
        "{cause:?}: {last}"
    );
    assert_eq!(ended.stdout, "");
}

#[test]
fn each_cause_is_named_and_nothing_changes() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    let dir = site.plane.dir();
    site.api().create(&build::node("bystander").build());
    let pool = pool(&seeded, "asg", 1);
    let before = footprints(site.api());

    let edited = |field: &str, value: &str| {
        let mut pool = pool.clone();
        pool[field] = value.into();
        site.write(&[&pool]);
        site.command(APPLY)
    };
    assert_refused(&mut site.command(APPLY), 2, "cannot read fleet.json");
    assert_refused(&mut edited("size", "many"), 2, "1 error");
    assert_refused(
        &mut edited("image", "ami-00000000000000000"),
        1,
        "image ami-00000000000000000 does not exist",
    );
    assert_refused(
        &mut edited("nodeRole", "nobody"),
        1,
        "role nobody does not exist",
    );
    site.write(&[&pool]);

    assert_refused(
        &mut site.command(&format!("{APPLY} --kubeconfig absent")),
        2,
        "absent",
    );
    assert_refused(
        site.command(APPLY).env_remove("KUBECONFIG"),
        2,
        "kubeconfig",
    );
    assert_refused(
        &mut site.command(&format!("{APPLY} --context other")),
        2,
        "other",
    );

    // Nothing listens on a connection's own port, and nothing else can take it meanwhile.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connection = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let closed = connection.local_addr().unwrap().to_string();
    let config = fs::read_to_string(site.plane.kubeconfig()).unwrap();
    fs::write(
        dir.join("closed"),
        config.replace(site.plane.url(), &format!("https://{closed}")),
    )
    .unwrap();
    for command in [APPLY, "check", "drain bystander --yes", "status"] {
        assert_refused(
            site.command(command).env("KUBECONFIG", "closed"),
            1,
            &closed,
        );
    }
    assert_refused(
        site.command(APPLY)
            .env("AWS_ENDPOINT_URL", format!("http://{closed}")),
        1,
        "cannot reach AWS",
    );

    let mut keyless = site.command(APPLY);
    keyless
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY");
    assert_refused(&mut keyless, 1, "no AWS credentials");
    for action in [
        "eks:DescribeCluster",
        "autoscaling:DescribeAutoScalingGroups",
        "ec2:DescribeImages",
    ] {
        front.inject(action.split_once(':').unwrap().1, Fault::Deny);
        assert_refused(&mut site.command(APPLY), 1, action);
        front.clear_faults();
    }
    run(&mut site.command("apply -f fleet.json"))
        .exits(2)
        .says("account 123456789012, region eu-west-1")
        .says("--yes");
    assert_eq!((front.writes(), footprints(site.api())), (vec![], before));

    site.api().delete(Kind::NODE, "bystander");
    a_denied_write_stops_the_run(&site, pool);
}

fn a_denied_write_stops_the_run(site: &Site, mut pool: serde_json::Value) {
    let front = site.front.as_ref().unwrap();
    site.run(APPLY).exits(0);
    deploy(site.api(), "web", 2);
    pool["disk"] = json!({"sizeGiB": 80});
    site.write(&[&pool]);

    let observer = site.observe();
    front.inject("CreateAutoScalingGroup", Fault::Deny);
    site.run(APPLY)
        .exits(1)
        .says("autoscaling:CreateAutoScalingGroup");
    let report = observer.finish();
    assert!(
        report.launched.is_empty() && report.moves.is_empty(),
        "{report:?}"
    );
    front.clear_faults();

    front.inject("TerminateInstanceInAutoScalingGroup", Fault::Deny);
    site.run(APPLY)
        .exits(1)
        .says("autoscaling:TerminateInstanceInAutoScalingGroup");
    assert_eq!(marked_nodes(site.api()), [""; 0]);
    front.clear_faults();
    site.run(APPLY).exits(0);
    site.assert_settled(1);
    assert_eq!(site.aws.instances().len(), 2);
}
