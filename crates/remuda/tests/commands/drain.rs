use crate::desk::Desk;

#[test]
fn a_drained_node_stays_cordoned_and_every_pod_runs_again() {
    let desk = Desk::new();
    let node = desk.node_names().remove(0);
    let pods = desk.ready_pods();
    let drained = desk
        .run(&format!(
            "drain {node} --snapshot cluster.json --save cluster.json --yes -o json"
        ))
        .exits(0);
    assert_eq!(drained.events().last().unwrap(), "finished");

    let cordoned = desk
        .all("Node")
        .into_iter()
        .filter(|node| node["spec"]["unschedulable"] == true);
    assert_eq!(
        cordoned
            .map(|object| object["metadata"]["name"].clone())
            .collect::<Vec<_>>(),
        [node.as_str()]
    );
    let mut left = desk
        .all("Pod")
        .into_iter()
        .filter(|pod| pod["spec"]["nodeName"] == node.as_str());
    assert!(left.all(|pod| pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"));
    assert_eq!(desk.ready_pods(), pods);
}

#[test]
fn a_drain_that_would_hang_touches_nothing() {
    let desk = Desk::new();
    let flags = "--snapshot cluster.json --save cluster.json --yes -o json";
    assert_eq!(
        desk.run(&format!(
            "drain -l eks.amazonaws.com/nodegroup=legacy {flags}"
        ))
        .exits(3)
        .events(),
        ["blocked"]
    );
    assert!(
        desk.all("Node")
            .iter()
            .all(|node| node["spec"]["unschedulable"] != true)
    );
}
