//! A bad generation stops at its first node.

use std::collections::BTreeSet;

use remuda_engine::Cluster;
use remuda_model::api::{Effect, Pod, Taint};
use remuda_model::finding::BlockReason;
use remuda_model::ids::GenerationName;
use remuda_model::report::PoolState;
use remuda_sim::Defects;

use crate::harness::{App, Outside, Site, When};

const REPLACED: &str = "size: 6, disk: {sizeGiB: 80}, rollout: {maxSurge: 100%}";

fn shop() -> Site {
    Site::with("size: 6")
        .running(App::daemon("agent"))
        .running(App::new("web", 12).max_unavailable("25%"))
}

/// Applies a generation with a defect, and returns why it stopped and how many pods are ready then.
fn stopped_by(defect: fn(&mut Defects) -> &mut BTreeSet<GenerationName>) -> (String, usize) {
    let mut site = shop();
    let old = site.node_names();
    site.spoil(REPLACED, defect);
    let run = site.apply(REPLACED);
    assert_eq!(
        (run.launched(), run.count("terminating"), site.status()),
        (1, 0, PoolState::Failed)
    );
    assert!(old.iter().all(|name| !site.node(name).unschedulable));
    (
        run.blocked_by(BlockReason::CanaryFailed).message.clone(),
        site.ready("web"),
    )
}

#[test]
fn a_machine_that_never_joins() {
    let (why, ready) = stopped_by(|defects| &mut defects.never_join);
    assert!(why.contains("did not join") && ready == 12, "{why}");
}

#[test]
fn a_node_on_which_a_daemon_set_fails() {
    let (why, ready) = stopped_by(|defects| &mut defects.broken_daemons);
    assert!(
        why.contains("DaemonSet shop/agent has no ready pod") && ready == 12,
        "{why}"
    );
}

#[test]
fn a_node_on_which_pods_fail() {
    let (why, ready) = stopped_by(|defects| &mut defects.broken_pods);
    assert!(why.contains("is not ready on") && ready == 12, "{why}");
}

#[test]
fn pods_are_tried_on_the_canary_although_another_pool_has_room() {
    let site = Site::with("size: 3").running(App::new("web", 6).max_unavailable("1"));
    let mut site = site;
    let pools = "{name: main, size: 3, disk: {sizeGiB: 80}}, {name: extra, size: 1}";
    site.apply("{name: main, size: 3}, {name: extra, size: 1}")
        .done();
    site.spoil(pools, |defects| &mut defects.broken_pods);
    site.apply(pools).blocked_by(BlockReason::CanaryFailed);
}

#[test]
fn a_node_that_is_ready_before_its_taint_is_lifted_is_still_tried_with_pods() {
    let mut site = shop();
    site.spoil(REPLACED, |defects| &mut defects.broken_pods);
    let set = |taints: Vec<Taint>| {
        move |outside: &mut Outside<'_>| {
            let newest = outside.node_names().pop().unwrap();
            outside.edit_node(&newest, |node| node.taints = taints);
        }
    };
    site.during(
        When::Second(100),
        set(vec![Taint::bare(
            "node.kubernetes.io/not-ready",
            Effect::NoSchedule,
        )]),
    );
    site.during(When::Second(110), set(Vec::new()));
    let run = site.apply(REPLACED);
    run.blocked_by(BlockReason::CanaryFailed);
    assert_eq!(
        (run.count("canary-passed"), run.times("evicted")[0]),
        (0, 110)
    );
}

#[test]
fn no_more_nodes_follow_until_the_soak_is_over() {
    let run = shop()
        .apply("size: 6, disk: {sizeGiB: 80}, rollout: {soak: 30m}")
        .done();
    assert_eq!(
        run.times("launching")[1],
        run.times("evicted")[0] + 15 + 1800
    );
}

#[test]
fn a_pod_that_fails_during_the_soak_fails_the_canary() {
    let mut site = shop();
    site.during(When::Second(600), |outside| {
        let moved = outside
            .cluster
            .state()
            .pods()
            .map(|entry| &entry.pod)
            .find(|pod| pod.name.starts_with("web-sim"))
            .unwrap();
        outside.edit_pod(&moved.uid.clone(), |pod| pod.ready = false);
    });
    let run = site.apply("size: 6, disk: {sizeGiB: 80}, rollout: {soak: 30m}");
    assert!(
        run.blocked_by(BlockReason::CanaryFailed)
            .message
            .contains("during the soak")
    );
    assert_eq!(run.seconds(), 600);
}

#[test]
fn a_pod_that_is_only_starting_does_not_fail_the_soak() {
    let mut site = shop();
    site.during(When::Second(600), |outside| {
        let moved = outside
            .cluster
            .state()
            .pods()
            .map(|entry| &entry.pod)
            .find(|pod| pod.name.starts_with("web-sim"))
            .unwrap();
        let later = Pod {
            uid: "later".into(),
            ready: false,
            created: Some(outside.cluster.now()),
            ..moved.clone()
        };
        outside.cluster.mutate(|state, _| state.put_pod(later));
        outside.edit_pod("web-5", |pod| pod.ready = false);
    });
    site.script.interrupt = Some(When::Second(700));
    assert_eq!(
        site.apply("size: 6, disk: {sizeGiB: 80}, rollout: {soak: 30m}")
            .count("canary-failed"),
        0
    );
}

#[test]
fn a_failure_rolls_back_where_the_pool_asks_for_it() {
    let mut site = shop();
    let pools = "size: 6, disk: {sizeGiB: 80}, rollout: {autoRollback: true}";
    let old = site.node_names();
    site.spoil(pools, |defects| &mut defects.broken_pods);
    let run = site.apply(pools);
    assert_eq!(
        (site.node_names(), site.ready("web"), site.status()),
        (old, 12, PoolState::Settled)
    );
    insta::assert_snapshot!(run.story());
    assert_eq!(
        site.plan(pools).rehearsal.blockers[0].reason,
        BlockReason::CanaryFailed
    );
    assert!(
        site.plan("size: 6, rollout: {autoRollback: true}")
            .rehearsal
            .completes
    );
}

#[test]
fn a_failed_generation_is_tried_again_only_with_retry() {
    let mut site = shop();
    site.spoil(REPLACED, |defects| &mut defects.never_join);
    site.apply(REPLACED);
    site.fix();
    let run = site.apply(REPLACED);
    run.blocked_by(BlockReason::CanaryFailed);
    assert_eq!((run.launched(), run.seconds()), (0, 0));
    site.options.retry = true;
    assert_eq!(site.apply(REPLACED).done().launched(), 6);
}

#[test]
fn returning_to_the_old_file_removes_only_the_canary() {
    let mut site = shop();
    let old = site.node_names();
    site.spoil(REPLACED, |defects| &mut defects.broken_daemons);
    site.apply(REPLACED);
    assert_eq!(
        (site.apply("size: 6").done().launched(), site.node_names()),
        (0, old)
    );
}

#[test]
fn a_failure_stops_the_pools_that_come_after() {
    let mut site = Site::with("{name: main, size: 2}, {name: extra, size: 2}");
    let pools =
        "{name: main, size: 2, disk: {sizeGiB: 80}}, {name: extra, size: 2, disk: {sizeGiB: 90}}";
    site.spoil(pools, |defects| &mut defects.never_join);
    assert_eq!(site.apply(pools).count("pool-started"), 1);
}

#[test]
fn without_a_canary_the_whole_surge_starts_at_once() {
    let run = shop()
        .apply("size: 6, disk: {sizeGiB: 80}, rollout: {maxSurge: 100%, canary: false}")
        .done();
    assert_eq!(run.times("launching"), [0, 0, 0]);
}

#[test]
fn a_fixed_file_rolls_although_the_failed_canary_holds_the_only_disruption() {
    for surge in [1, 3] {
        let mut site = Site::with("size: 3").running(App::new("web", 6).max_unavailable("1"));
        let pools =
            |gib: u32| format!("size: 3, disk: {{sizeGiB: {gib}}}, rollout: {{maxSurge: {surge}}}");
        site.spoil(&pools(80), |defects| &mut defects.broken_pods);
        // It is stopped before it can send the stuck pod back.
        site.script.interrupt = Some(When::After("canary-failed", 1));
        site.apply(&pools(80));
        assert_eq!((site.ready("web"), site.status()), (5, PoolState::Failed));
        site.apply(&pools(90)).done();
        assert_eq!(site.ready("web"), 6);
    }
}

#[test]
fn a_zone_that_has_lost_its_nodes_gets_one_before_the_verdict() {
    let old = "backend: ec2, size: 3";
    let new = "backend: ec2, size: 3, disk: {sizeGiB: 80}";
    let mut site =
        Site::with(old).running(App::new("db", 3).volumes_in("abc").max_unavailable("1"));
    let lost = site.node_names().split_off(1);
    site.outside(|outside| {
        lost.iter().for_each(|name| outside.reclaim(name));
        outside.pass(600);
    });
    site.apply(new).done();
    assert_eq!((site.zone_counts(), site.ready("db")), ([1, 1, 1], 3));
}

#[test]
fn machines_that_keep_ending_before_they_join_fail_the_canary() {
    for backend in ["asg", "ec2"] {
        let mut site =
            Site::with(&format!("size: 2, backend: {backend}")).running(App::new("web", 2));
        for second in (5..3000).step_by(5) {
            site.during(When::Second(second), |outside| {
                let listed = remuda_engine::Backend::list(outside.backend, &[]).unwrap();
                let has_node = |id: &str| {
                    remuda_engine::Cluster::state(outside.cluster)
                        .node_of_machine(id)
                        .is_some()
                };
                let booting = Vec::from_iter(
                    listed
                        .machines
                        .iter()
                        .filter(|machine| !machine.terminating && !has_node(&machine.id)),
                );
                for machine in booting {
                    outside.tell(|checker, view| checker.loses(view, &machine.id));
                    outside.cluster.reclaim(&machine.id);
                }
            });
        }
        let run = site.apply(&format!(
            "size: 2, backend: {backend}, disk: {{sizeGiB: 80}}"
        ));
        let message = &run.blocked_by(BlockReason::CanaryFailed).message;
        assert!(
            message.contains("4 in a row ended before they joined"),
            "{message}"
        );
        assert_eq!(run.count("evicted"), 0);
    }
}
