//! A rollout that other processes look at, hold up, stop and turn round.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use remuda_testbed::object::{self, is_cordoned};
use remuda_testbed::{JoinerOptions, Kind, PATIENCE, wait_until};
use serde_json::{Value, json};

use crate::site::{APPLY, Site, deploy, footprints, marked_nodes, pool, unhurried_pods};

/// Lets only so many instances ever join, which holds a rollout still.
fn gate(most: &Arc<AtomicUsize>) -> JoinerOptions {
    let most = most.clone();
    let admitted = Mutex::new(BTreeSet::new());
    JoinerOptions::default().never_join(move |instance| {
        let mut admitted = admitted.lock().unwrap();
        if admitted.len() < most.load(Ordering::Relaxed) {
            admitted.insert(instance.id.clone());
        }
        !admitted.contains(&instance.id)
    })
}

fn status(site: &Site) -> Value {
    site.run("status -o json").exits(0).json()
}

#[track_caller]
fn wait_for_cordons(site: &Site, count: usize) {
    let cordons = || {
        site.api()
            .list(Kind::NODE)
            .into_iter()
            .filter(is_cordoned)
            .count()
    };
    wait_until(&format!("{count} nodes are cordoned"), PATIENCE, || {
        cordons() == count
    });
}

#[test]
fn a_rollout_is_followed_paused_interrupted_and_rolled_back() {
    let joins = Arc::new(AtomicUsize::new(4));
    let (site, seeded) = Site::start(unhurried_pods(), gate(&joins));
    let mut pool = pool(&seeded, "asg", 3);
    site.write(&[&pool]);
    site.run(APPLY).exits(0);
    deploy(site.api(), "web", 6);
    let first_generation = status(&site)["pools"][0]["generation"].clone();

    pool["disk"] = json!({"sizeGiB": 80});
    site.write(&[&pool]);
    let plan = site.run("plan -f fleet.json -o json").exits(0).json();
    let apply = format!("{APPLY} --expect {}", object::text(&plan["digest"]));
    pool["size"] = 4.into();
    site.write(&[&pool]);
    let before = footprints(site.api());
    site.run(&apply).exits(1).says("digest");
    assert_eq!(footprints(site.api()), before);
    pool["size"] = 3.into();
    site.write(&[&pool]);

    // One node is replaced, and the second new machine does not join.
    let observer = site.observe();
    let mut run = site.spawn(&apply);
    run.expect("node-deleted");
    wait_until("a fifth machine is launched", PATIENCE, || {
        site.aws.instances().len() == 5
    });
    let seen = status(&site);
    let holder = format!("(pid {})", run.id());
    let counts = ["state", "current", "old"].map(|key| seen["pools"][0][key].clone());
    assert_eq!(counts, [json!("rolling"), json!(1), json!(2)]);
    assert!(object::text(&seen["writer"]).ends_with(&holder), "{seen}");
    site.run(APPLY).exits(1).says("another run").says(&holder);

    wait_for_cordons(&site, 2);
    site.run("pause").exits(0);
    run.expect("paused");
    wait_until("the marks are lifted", PATIENCE, || {
        marked_nodes(site.api()).is_empty()
    });
    assert_eq!(status(&site)["pools"][0]["state"], "paused");
    site.run("resume").exits(0);
    run.expect("resumed");
    wait_for_cordons(&site, 2);

    run.interrupt();
    let stopped = run.finish().exits(1).says("again to resume");
    assert_eq!(
        (
            stopped.events("interrupted").len(),
            marked_nodes(site.api())
        ),
        (1, vec![])
    );
    assert_eq!(status(&site)["writer"], Value::Null);

    // The digest still holds, though less is left to do.
    let mut run = site.spawn(&apply);
    run.expect("cordoned");
    let holder = format!("(pid {}) holds the Lease", run.id());
    assert!(!run.kill().stderr.contains("holds the Lease"));
    let killed = Instant::now();
    let mut run = site.spawn(&apply);
    run.expect("waiting");
    assert!(
        killed.elapsed() >= Duration::from_secs(15),
        "a dead writer's Lease was taken early"
    );

    site.run("rollback").exits(0);
    joins.store(usize::MAX, Ordering::Relaxed);
    run.finish().exits(0).says(&holder);
    site.assert_settled(3);
    site.api().wait_for_ready_nodes(
        &format!("remuda.dev/generation={}", object::text(&first_generation)),
        3,
    );
    let report = observer.finish();
    assert_eq!((report.breaches, report.undrained), (vec![], vec![]));
    assert_eq!(
        (
            report.launched.len(),
            report.peak_live_instances,
            report.lowest_ready_nodes
        ),
        (3, 4, 3)
    );
}
