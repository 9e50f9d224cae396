//! The files in `examples/` are what their README says.

use std::collections::BTreeSet;

use remuda_model::api::has_all;
use remuda_objects::{DumpFile, read_snapshot};
use remuda_planner::check::check;

/// How many nodes of a cluster the example Fleet takes over, and the workloads that block their drain.
fn take_over(cluster: &[u8]) -> (usize, BTreeSet<String>) {
    let pool = crate::valid(include_str!("../../../../examples/storefront.yaml"))
        .pools
        .remove(0);
    let snapshot = read_snapshot(vec![DumpFile {
        name: "cluster.json".into(),
        bytes: cluster.to_vec(),
        is_in_tree: false,
    }])
    .unwrap();
    assert_eq!(snapshot.notes, [""; 0]);
    let replaces = pool.replaces.unwrap();
    let old: Vec<_> = snapshot
        .state
        .nodes()
        .filter(|(_, node)| has_all(&node.labels, &replaces))
        .map(|(id, _)| id)
        .collect();
    let verdicts = check(&snapshot.state, &old, false, &pool.rollout.drain).nodes;
    let pods = verdicts
        .into_iter()
        .flat_map(|node| node.blockers)
        .map(|blocker| blocker.pod.unwrap());
    (
        old.len(),
        pods.map(|pod| pod.rsplitn(3, '-').last().unwrap().to_owned())
            .collect(),
    )
}

#[test]
fn the_storefront_can_be_drained() {
    assert_eq!(
        take_over(include_bytes!(
            "../../../../examples/storefront-cluster.json"
        )),
        (6, BTreeSet::new())
    );
}

#[test]
fn the_blocked_cluster_has_its_two_mistakes() {
    let blockers = ["shop/checkout".to_owned(), "shop/invoices".to_owned()].into();
    assert_eq!(
        take_over(include_bytes!("../../../../examples/blocked-cluster.json")),
        (3, blockers)
    );
}
