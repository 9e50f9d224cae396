//! What the record says of a Fleet that cannot go on, and what a reconciler makes of a record that goes back.

use std::collections::BTreeSet;
use std::sync::Arc;

use remuda_engine::Cluster;
use remuda_model::api::Stage::Waiting;
use remuda_model::api::{Actor, Node, NodeEdit, Pod, Taint};
use remuda_model::names;
use remuda_model::report::PoolState;
use remuda_planner::status::status;
use remuda_planner::steer::roll_back;

use super::stage::{HOUR, Stage, fleet};

const SIX: &str = "size: 6";
const BIGGER_DISK: &str = "size: 6, disk: {sizeGiB: 90}, rollout: {maxSurge: 1}";

/// The pool's state in `remuda status`, and in the resource's.
fn states(stage: &Stage) -> [PoolState; 2] {
    [
        status("shop", None, stage.sim.cluster.state(), None).pools[0].state,
        stage.shared.report("shop").unwrap().pools[0].state,
    ]
}

fn generations(stage: &Stage) -> BTreeSet<String> {
    stage
        .nodes()
        .iter()
        .map(|node| node.labels[names::GENERATION].clone())
        .collect()
}

#[test]
fn a_blocked_fleet_is_not_settled_until_its_cause_is_gone() {
    let mut stage = Stage::with(SIX);
    stage.fleet = fleet(&format!("{SIX}, instanceTypes: [t3.nano]"));
    assert_eq!(
        (stage.pass(60), states(&stage)),
        ("Blocked", [PoolState::Blocked; 2])
    );
    stage.history.take();
    assert_eq!(
        (stage.pass(HOUR), stage.history.borrow().writes),
        ("Blocked", 0)
    );
    stage.fleet = fleet(SIX);
    assert_eq!(
        (stage.pass(60), states(&stage)),
        ("Settled", [PoolState::Settled; 2])
    );
}

#[test]
fn nor_is_one_that_is_invalid_or_cannot_be_prepared() {
    let mut stage = Stage::with(SIX);
    let phase = stage.serve(60, |hand| {
        if hand.second == 20 {
            hand.edit(Err("size: not a number".to_owned()));
        }
    });
    assert_eq!(
        (phase, states(&stage)),
        ("Invalid", [PoolState::Blocked; 2])
    );
    assert_eq!(
        (stage.pass(60), states(&stage)),
        ("Settled", [PoolState::Settled; 2])
    );

    stage.fleet = fleet(&format!("{SIX}, instanceTypes: [zz9.unheard]"));
    assert_eq!(stage.pass(60), "Failing");
    assert_eq!(
        status("shop", None, stage.sim.cluster.state(), None).pools[0].state,
        PoolState::Blocked
    );
}

#[test]
fn a_replaces_that_names_another_fleets_node_blocks_and_takes_nothing() {
    let mut stage = Stage::with(SIX);
    let mut theirs = Node {
        name: "theirs".into(),
        uid: "theirs".into(),
        managed: None,
        ..stage.nodes()[0].clone()
    };
    theirs.provider_id = Some("aws:///eu-west-1a/i-theirs".into());
    theirs.labels.insert(names::FLEET.into(), "other".into());
    theirs
        .labels
        .insert("eks.amazonaws.com/nodegroup".into(), "legacy".into());
    stage
        .sim
        .cluster
        .mutate(|state, _| _ = state.put_node(theirs.clone()));
    assert_eq!(
        (stage.pass(HOUR), states(&stage)),
        ("Blocked", [PoolState::Blocked; 2])
    );
    assert!(
        stage
            .shared
            .report("shop")
            .unwrap()
            .phase
            .message()
            .contains("Fleet other owns")
    );
    assert!(stage.nodes().contains(&&theirs) && stage.history.borrow().evictions.is_empty());
}

/// Has the pods on one node ask not to be evicted. Returns that node's name.
fn mark_pods(stage: &mut Stage) -> String {
    let state = stage.sim.cluster.state();
    let is_movable = |pod: &Pod| !pod.template.stays_with_node() && pod.is_healthy();
    let mut pod = state
        .pods()
        .map(|entry| &entry.pod)
        .find(|pod| is_movable(pod))
        .unwrap()
        .clone();
    Arc::make_mut(&mut pod.template)
        .annotations
        .insert("karpenter.sh/do-not-disrupt".into(), "true".into());
    let node = pod.node.as_deref().unwrap().to_owned();
    stage.sim.cluster.mutate(|state, _| _ = state.put_pod(pod));
    node
}

#[test]
fn a_pod_that_asks_to_stay_is_waited_for_until_the_fleet_accepts_its_eviction() {
    let mut stage = Stage::with(SIX);
    let node = mark_pods(&mut stage);
    stage.fleet = fleet(BIGGER_DISK);
    assert_ne!(stage.pass(2 * HOUR), "Settled");
    assert!(
        !stage.history.borrow().terminated.is_empty()
            && stage.nodes().iter().any(|other| other.name == node)
    );
    stage.fleet = fleet(&BIGGER_DISK.replace("maxSurge: 1", "maxSurge: 1, accept: [do-not-evict]"));
    assert_eq!(
        (stage.pass(HOUR), states(&stage)),
        ("Settled", [PoolState::Settled; 2])
    );
    stage.assert_has(6);
}

#[test]
fn a_record_that_is_restored_under_a_run_does_not_turn_it_round() {
    let mut stage = Stage::with(SIX);
    let backup = stage.sim.cluster.state().records["shop"].clone();
    let old = generations(&stage);
    stage.fleet = fleet(BIGGER_DISK);
    let phase = stage.serve(2 * HOUR, |hand| match hand.second {
        500 => {
            assert_eq!(hand.phase(), "Changing");
            hand.cluster.save(&backup).unwrap();
        }
        530 => assert_eq!(hand.phase(), "Blocked"),
        _ => {}
    });
    assert_eq!(
        (phase, stage.history.borrow().launches.len()),
        ("Settled", 6)
    );
    assert!(generations(&stage).is_disjoint(&old));
}

#[test]
fn a_fleet_that_is_restored_with_its_record_is_blocked() {
    let mut stage = Stage::with(SIX);
    let backup = stage.sim.cluster.state().records["shop"].clone();
    stage.fleet = fleet(BIGGER_DISK);
    assert_eq!(stage.pass(500), "Changing");
    stage.sim.cluster.save(&backup).unwrap();
    stage.fleet = fleet(SIX);
    stage.history.take();
    assert_eq!(stage.pass(HOUR), "Blocked");
    assert!(stage.history.borrow().terminated.is_empty());
}

#[test]
fn a_rollback_steers_a_run() {
    let mut stage = Stage::with(SIX);
    let old = generations(&stage);
    stage.fleet = fleet(BIGGER_DISK);
    let phase = stage.serve(2 * HOUR, |hand| {
        if hand.second == 500 {
            let mut record = hand.cluster.state().records["shop"].clone();
            roll_back(&mut record, &[], hand.cluster.now()).unwrap();
            hand.cluster.save(&record).unwrap();
        }
        assert_ne!(hand.phase(), "Blocked");
    });
    assert_eq!((phase, generations(&stage)), ("RolledBack", old));
}

#[test]
fn a_node_that_another_fleet_marks_in_mid_rollout_is_left_to_it() {
    let mut stage = Stage::with(SIX);
    let mut node = Node {
        name: "late".into(),
        uid: "late".into(),
        managed: None,
        ..stage.nodes()[0].clone()
    };
    node.provider_id = Some("aws:///eu-west-1a/i-late".into());
    node.labels = [("eks.amazonaws.com/nodegroup".into(), "legacy".into())].into();
    node.apply(&NodeEdit::Enter {
        actor: Actor::Fleet("other".into()),
        stage: Waiting,
        at: stage.sim.cluster.now(),
    });
    stage.fleet = fleet(BIGGER_DISK);
    let phase = stage.serve(2 * HOUR, |hand| {
        if hand.second == 200 {
            hand.cluster
                .mutate(|state, _| _ = state.put_node(node.clone()));
        }
    });
    assert_eq!(
        (phase, stage.history.borrow().terminated.len()),
        ("Blocked", 6)
    );
    assert_eq!(
        stage
            .sim
            .cluster
            .state()
            .node_named("late")
            .unwrap()
            .1
            .marks,
        node.marks
    );
}

#[test]
fn a_taint_that_an_agent_lifts_from_new_nodes_stays_off_through_a_rollout() {
    let tainted = "taints: ['agent.example.com/booting:PreferNoSchedule']";
    let mut stage = Stage::with(&format!("{SIX}, {tainted}"));
    let mut lifted = BTreeSet::new();
    stage.fleet = fleet(&format!("{BIGGER_DISK}, {tainted}"));
    // Each server ends without cleaning up, and the next prepares the Fleet afresh.
    for _ in 0..20 {
        stage.serve(170, |hand| {
            hand.cluster.mutate(|state, _| {
                let is_agents = |taint: &Taint| taint.key.starts_with("agent");
                let wearers = state
                    .nodes()
                    .filter(|(_, node)| node.taints.iter().any(is_agents));
                for (id, name) in Vec::from_iter(wearers.map(|(id, node)| (id, node.name.clone())))
                {
                    assert!(lifted.insert(name), "it was put back");
                    state.update_node(id, |node| node.taints.retain(|taint| !is_agents(taint)));
                }
            })
        });
    }
    assert_eq!((stage.pass(60), lifted.len()), ("Settled", 12));
}
