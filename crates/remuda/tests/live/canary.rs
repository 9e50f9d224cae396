//! A bad generation stops at its first node.

use remuda_testbed::{JoinerOptions, object};
use serde_json::json;

use crate::site::{APPLY, Site, deploy, marked_nodes, pool, unhurried_pods};

const NEVER_JOINS: &str = "m5.xlarge";
const BREAKS_PODS: &str = "c5.xlarge";

#[test]
fn a_failed_canary_leaves_the_old_nodes_serving() {
    let is_bad =
        |node: &_| object::label(node, "node.kubernetes.io/instance-type") == Some(BREAKS_PODS);
    let nodes =
        JoinerOptions::default().never_join(|instance| instance.instance_type == NEVER_JOINS);
    let (site, seeded) = Site::start(unhurried_pods().never_ready_on(is_bad), nodes);
    let mut pool = pool(&seeded, "asg", 3);
    site.write(&[&pool]);
    site.run(APPLY).exits(0);
    deploy(site.api(), "web", 6);
    let old = site.machines();
    // A rehearsal expects a real machine's times, which these deadlines are too short for.
    let apply = format!("{APPLY} --allow-blocked");

    pool["instanceTypes"] = json!([BREAKS_PODS]);
    pool["rollout"] = json!({"maxSurge": 3, "drainTimeout": "15s", "autoRollback": true});
    site.write(&[&pool]);
    let observer = site.observe();
    let ended = site.run(&apply).exits(3);
    assert_eq!(
        (ended.reasons(), ended.events("rolling-back").len()),
        (vec!["canary-failed".to_owned()], 1)
    );
    site.api().wait_for_ready_pods("app=web", 6);
    let report = observer.finish();
    assert_eq!(
        (report.launched.len(), report.breaches, report.undrained),
        (1, vec![], vec![])
    );
    assert_eq!((&site.machines(), marked_nodes(site.api())), (&old, vec![]));

    pool["instanceTypes"] = json!([NEVER_JOINS]);
    pool["rollout"] = json!({"maxSurge": 3, "joinTimeout": "3s"});
    site.write(&[&pool]);
    let observer = site.observe();
    assert_eq!(site.run(&apply).exits(3).reasons(), ["canary-failed"]);
    assert_eq!(
        site.run("status -o json").exits(0).json()["pools"][0]["state"],
        "failed"
    );
    assert_eq!(site.run(&apply).exits(3).reasons(), ["canary-failed"]);
    let report = observer.finish();
    report.assert_safe();
    assert_eq!((report.launched.len(), report.moves.len()), (1, 0));

    site.run("rollback").exits(0);
    site.run(&apply).exits(0);
    site.assert_settled(3);
    assert_eq!(site.machines(), old);
}
