//! Cluster API and Karpenter. The stand-ins and the real controllers are held to the very same story.

use std::time::Duration;

use remuda_testbed::capi::NAMESPACE;
use remuda_testbed::object::{self, condition};
use remuda_testbed::owners::{Owners, cluster_api, karpenter};
use remuda_testbed::{Change, ControlPlane, Kind, Observer, PATIENCE, wait_until};
use serde_json::json;

use super::{assert_no_trace, from_guide, roll_through_kills};
use crate::run::{Run, remuda, run, shorten_lease};
use crate::site::{deploy, unhurried_pods};

const SIZE: usize = 3;

/// `meanwhile` is done while the first run lies dead.
fn replace_all(plane: &ControlPlane, guide: &str, meanwhile: impl FnOnce()) {
    let api = plane.api();
    deploy(api, "web", 6);
    let (observer, nodes) = (Observer::start(api, None), api.watch(&[Kind::NODE]));
    let command = || {
        let mut command = remuda(plane, "");
        command.args(from_guide(guide));
        command
    };
    let mut first = Run::start(&mut command());
    first.expect("launching");
    first.kill();
    shorten_lease(plane, "remuda.roll");
    meanwhile();
    roll_through_kills(
        plane,
        command,
        &["evicted", "terminating", "launching", "terminating"],
    );
    wait_until("only new nodes are left", PATIENCE, || {
        let editions = api
            .list(Kind::NODE)
            .into_iter()
            .map(|node| object::label(&node, "edition").map(str::to_owned));
        Vec::from_iter(editions.flatten()) == ["new"; SIZE]
    });
    assert_eq!(run(&mut command()).exits(0).events("launching").len(), 0);
    let report = observer.finish();
    assert_eq!(
        (
            report.breaches,
            report.lowest_ready_nodes,
            report.moves["default/web"].total
        ),
        (vec![], SIZE, 6)
    );
    let changes = std::iter::from_fn(|| nodes.next(Duration::from_millis(500)));
    let joined = changes.filter(|event| {
        event.change == Change::Added && object::label(&event.object, "edition") == Some("new")
    });
    assert_eq!(joined.count(), SIZE);
    assert_no_trace(api);
}

fn roll_a_machine_deployment(start: fn(&ControlPlane) -> Owners) {
    let plane = ControlPlane::start();
    let (api, _kubelet, _owners) = (plane.api(), plane.kubelet(unhurried_pods()), start(&plane));
    let (kind, key) = (
        cluster_api::core("MachineDeployment"),
        format!("{NAMESPACE}/{}", cluster_api::DEPLOYMENT),
    );
    assert!(
        run(&mut remuda(&plane, "roll --yes"))
            .exits(0)
            .stdout
            .contains("No changes")
    );
    let before = api.patch(kind, &key, &cluster_api::new_edition());
    replace_all(&plane, "roll-cluster-api", || ());
    assert_eq!(api.get(kind, &key).unwrap()["spec"], before["spec"]);
    for object in ["MachineDeployment", "MachineSet", "Machine"]
        .into_iter()
        .flat_map(|kind| api.list(cluster_api::core(kind)))
    {
        let annotations = object["metadata"]["annotations"].to_string();
        assert!(
            !annotations.contains("\"remuda") && !annotations.contains("paused"),
            "{annotations}"
        );
    }
}

fn roll_a_node_pool(start: fn(&ControlPlane) -> Owners) {
    let plane = ControlPlane::start();
    let (api, _kubelet, _owners) = (plane.api(), plane.kubelet(unhurried_pods()), start(&plane));
    let drifted = || {
        api.list(karpenter::NODE_CLAIM)
            .iter()
            .filter(|claim| condition(claim, "Drifted") == Some("True"))
            .count()
    };
    assert!(
        run(&mut remuda(&plane, "roll --yes"))
            .exits(0)
            .stdout
            .contains("No changes")
    );
    api.patch(
        karpenter::NODE_POOL,
        karpenter::POOL,
        &karpenter::new_edition(),
    );
    wait_until("all have drifted", PATIENCE, || drifted() == SIZE);
    let plan = run(&mut remuda(&plane, "roll --dry-run")).exits(0).stdout;
    assert!(
        plan.contains("expiry") && plan.contains("interruption"),
        "{plan}"
    );
    replace_all(&plane, "roll-karpenter", || {
        let budgets = json!({"spec": {"disruption": {"budgets": [{"nodes": "100%"}]}}});
        api.patch(karpenter::NODE_POOL, karpenter::POOL, &budgets);
        // Karpenter looks for nodes to disrupt every ten seconds.
        std::thread::sleep(Duration::from_secs(15));
        assert_eq!(
            (drifted(), api.list(karpenter::NODE_CLAIM).len()),
            (SIZE, SIZE + 1)
        );
    });
    // Its successors drift like any other, and with the hold lifted Karpenter replaces them itself.
    let nodes = Vec::from_iter(api.list(Kind::NODE).iter().map(object::key));
    let third = json!({"spec": {"template": {"metadata": {"labels": {"edition": "third"}}}}});
    api.patch(karpenter::NODE_POOL, karpenter::POOL, &third);
    wait_until("Karpenter takes a node", PATIENCE, || {
        nodes.iter().any(|name| api.get(Kind::NODE, name).is_none())
    });
}

#[test]
fn a_machine_deployment_is_rolled_through_kills() {
    roll_a_machine_deployment(|plane| cluster_api::stand_in(plane.api(), SIZE));
}

#[test]
fn drifted_node_claims_are_held_and_rolled_through_kills() {
    roll_a_node_pool(|plane| karpenter::stand_in(plane.api(), SIZE));
}

mod real {
    use remuda_testbed::upstream;

    use super::*;

    #[test]
    #[ignore = "needs $REMUDA_CLUSTER_API, with its manifest"]
    fn a_machine_deployment_is_rolled_through_kills() {
        upstream::test(|| roll_a_machine_deployment(|plane| cluster_api::real(plane, SIZE)));
    }

    #[test]
    #[ignore = "needs $REMUDA_KARPENTER, with its manifest"]
    fn drifted_node_claims_are_held_and_rolled_through_kills() {
        upstream::test(|| roll_a_node_pool(|plane| karpenter::real(plane, SIZE)));
    }
}
