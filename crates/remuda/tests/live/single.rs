//! What only single instances need: nothing but remuda replaces them.

use remuda_testbed::{JoinerOptions, Kind, KubeletOptions, PATIENCE, object, wait_until};
use serde_json::json;

use crate::site::{APPLY, Site, deploy, pool};

#[test]
fn dead_machines_are_replaced_and_a_sold_out_zone_is_waited_for() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    let mut general = pool(&seeded, "ec2", 3);
    site.write(&[&general]);
    site.run(APPLY).exits(0);
    deploy(site.api(), "web", 1);

    let old = Vec::from_iter(site.machines());
    site.aws
        .query("ec2", "StopInstances", &[("InstanceId.1", &old[0])]);
    site.aws.terminate(&old[1]);
    let ready_nodes = || {
        site.api()
            .list(Kind::NODE)
            .into_iter()
            .filter(object::is_ready)
            .count()
    };
    wait_until("two nodes are unreachable", PATIENCE, || ready_nodes() == 1);
    front.sell_out(&["m6i.xlarge"]);
    let mut run = site.spawn(APPLY);
    let waiting = run.expect("waiting").to_string();
    assert!(
        waiting.contains("InsufficientInstanceCapacity"),
        "{waiting}"
    );
    front.sell_out(&[]);
    run.finish().exits(0);
    assert_eq!(
        (site.spread(), site.aws.instances().len()),
        (vec![1, 1, 1], 5)
    );
    assert_eq!(
        Vec::from_iter(old.iter().map(|id| site.machines().contains(id))),
        [false, false, true]
    );

    front.sell_out(&["m6i.xlarge"]);
    general["size"] = json!(4);
    general["rollout"] = json!({"joinTimeout": "3s"});
    site.write(&[&general]);
    let blocked = site.run(&format!("{APPLY} --allow-blocked")).exits(3);
    assert_eq!(blocked.reasons(), ["launch-failed"]);
}
