//! Pools whose count belongs to an autoscaler.

use remuda_engine::Cluster;
use remuda_model::api::Node;
use remuda_model::finding::BlockReason;
use remuda_model::report::Action;

use crate::harness::{App, Site, When};

const RANGE: &str = "size: {min: 3, max: 12}";
const REPLACED: &str = "size: {min: 3, max: 12}, disk: {sizeGiB: 80}, rollout: {maxSurge: 1}";

/// A pool that its autoscaler has taken from 3 nodes to 7.
fn grown() -> Site {
    let mut site = Site::with(RANGE);
    site.outside(|outside| {
        assert!(outside.scale_up("main", 'a', true, 3) && outside.scale_up("main", 'b', true, 1));
        outside.pass(300);
    });
    site.running(App::new("web", 7).max_unavailable("2"))
}

#[test]
fn the_live_count_is_no_change() {
    assert!(!grown().plan(RANGE).has_changes());
}

#[test]
fn a_replacement_keeps_the_live_count_in_each_zone() {
    let mut site = grown();
    site.apply(REPLACED).done();
    assert_eq!(site.zone_counts(), [4, 2, 1]);
    let groups = &site.inventory().groups;
    assert_eq!(
        (
            groups.iter().map(|group| group.min).sum(),
            groups.iter().map(|group| group.max).sum()
        ),
        (3, 12)
    );
}

#[test]
fn the_count_is_brought_within_a_new_range() {
    for (range, count) in [
        ("size: {min: 9, max: 12}", 9),
        ("size: {min: 3, max: 5}", 5),
    ] {
        let mut site = grown();
        let run = site.apply(range).done();
        assert!(
            run.pools[0]
                .changes
                .iter()
                .any(|change| change.field == "size.desired" && change.to == count)
        );
        assert_eq!(
            (run.pools[0].action, site.nodes().len()),
            (Action::Update, count)
        );
    }
}

#[test]
fn what_the_autoscaler_adds_in_mid_rollout_is_kept() {
    for in_new_group in [false, true] {
        let mut site = grown();
        site.during(When::After("terminating", 3), move |outside| {
            assert!(outside.scale_up("main", 'b', in_new_group, 2))
        });
        site.apply(REPLACED).done();
        assert_eq!(site.zone_counts(), [4, 4, 1]);
    }
}

#[test]
fn the_autoscaler_can_add_an_old_node_during_the_soak() {
    let mut site = grown();
    site.during(When::Second(200), |outside| {
        assert!(outside.scale_up("main", 'c', false, 1))
    });
    let run = site
        .apply("size: {min: 3, max: 12}, disk: {sizeGiB: 80}, rollout: {soak: 30m}")
        .done();
    assert!(run.times("terminating")[0] >= run.times("canary-passed")[0]);
    assert_eq!(site.nodes().len(), 8);
}

#[test]
fn a_count_that_rose_after_the_plan_is_not_written_back() {
    let mut site = grown();
    assert_eq!(site.plan(REPLACED).pools[0].launches, 7);
    site.outside(|outside| assert!(outside.scale_up("main", 'c', true, 3)));
    assert_eq!(site.apply(REPLACED).done().launched(), 10);
}

#[test]
fn what_the_autoscaler_adds_after_a_failed_canary_is_kept() {
    let mut site = grown();
    site.spoil(REPLACED, |defects| &mut defects.never_join);
    site.apply(REPLACED).blocked_by(BlockReason::CanaryFailed);
    site.outside(|outside| {
        assert!(outside.scale_up("main", 'c', false, 3));
        outside.pass(86_400);
    });
    let fixed = "size: {min: 3, max: 12}, disk: {sizeGiB: 90}";
    assert_eq!(site.plan(fixed).pools[0].launches, 10);
    site.apply(fixed).done();
    assert_eq!(site.zone_counts(), [4, 2, 4]);
}

#[test]
fn the_surge_is_never_taken_for_the_autoscalers_doing() {
    for edit in [
        "disk: {sizeGiB: 90}",
        "disk: {sizeGiB: 80}, zones: [eu-west-1b, eu-west-1c]",
    ] {
        let mut site = grown();
        site.script.interrupt = Some(When::After("node-ready", 3));
        site.apply(REPLACED);
        site.apply(&format!("{RANGE}, {edit}")).done();
        assert_eq!(site.nodes().len(), 7);
    }
}

#[test]
fn new_nodes_are_shielded_from_scale_down_until_the_rollout_ends() {
    let mut site = Site::with(RANGE);
    site.during(When::After("node-ready", 2), |outside| {
        let new = outside
            .cluster
            .state()
            .nodes()
            .filter(|(_, node)| !node.unschedulable);
        assert_eq!(
            new.map(|(_, node)| node.scale_down_disabled)
                .collect::<Vec<_>>(),
            [true, true]
        );
        let theirs = outside.node_names().pop().unwrap();
        outside.edit_node(&theirs, |node| node.marks = None);
    });
    site.apply(REPLACED).done();
    // One shield was a person's by then.
    assert_eq!(
        site.nodes()
            .iter()
            .map(|node| node.scale_down_disabled)
            .collect::<Vec<_>>(),
        [false, true, false]
    );
}

/// One pod fills a node, and one more comes to take the surge's node.
fn outgrown() -> Site {
    let mut site = Site::with(RANGE).running(App::new("web", 3).cpu(3000));
    site.during(When::After("node-ready", 2), |outside| {
        outside.deploy(&App::new("late", 1).cpu(3000))
    });
    site
}

#[test]
fn a_pod_that_takes_the_surge_node_earns_the_pool_one_more() {
    let mut site = outgrown();
    site.during(When::After("node-deleted", 2), |outside| {
        outside.tell(|checker, view| checker.autoscaled("main", 1, view.now))
    });
    let run = site.apply(REPLACED).done();
    assert_eq!(
        (
            run.times("pool-grown").len(),
            run.launched(),
            site.nodes().len()
        ),
        (1, 4, 4)
    );
}

#[test]
fn new_pods_never_take_a_pool_past_its_most() {
    let run =
        outgrown().apply("size: {min: 3, max: 3}, disk: {sizeGiB: 80}, rollout: {maxSurge: 1}");
    run.blocked_by(BlockReason::Unschedulable);
    assert!(run.times("pool-grown").is_empty());
}

#[test]
fn smaller_machines_are_no_reason_to_raise_the_count() {
    let mut site = Site::with(RANGE).running(App::new("web", 6).cpu(1500));
    let smaller = "size: {min: 3, max: 12}, instanceTypes: [m6i.large], capacity: {cpu: 2}, rollout: {maxSurge: 1}";
    assert!(!site.plan(smaller).rehearsal.completes);
}

#[test]
fn an_autoscaler_that_removes_every_empty_node_gets_no_surge_node() {
    let mut site =
        Site::with(RANGE).running(App::new("web", 3).one_per_node().max_unavailable("1"));
    for second in 1..900 {
        site.during(When::Second(second), |outside| {
            let state = outside.cluster.state();
            let now = outside.cluster.now();
            let is_prey = |(id, node): &(_, &Node)| {
                !node.scale_down_disabled
                    && !node.unschedulable
                    && node.created < Some(now)
                    && state.pods_on(*id).count() == 0
            };
            assert_eq!(
                state.nodes().find(is_prey).map(|(_, node)| &node.name),
                None
            );
        });
    }
    assert_eq!(site.apply(REPLACED).done().launched(), 3);
    assert!(site.nodes().iter().all(|node| !node.scale_down_disabled));
}

#[test]
fn what_an_autoscaler_adds_just_after_a_rollout_is_recorded_is_kept() {
    let mut site = Site::with(RANGE);
    site.script.kill_at = Some(1);
    assert!(site.apply(REPLACED).killed);
    site.outside(|outside| assert!(outside.scale_up("main", 'a', false, 2)));
    site.apply(REPLACED).done();
    assert_eq!(site.zone_counts(), [3, 1, 1]);
}
