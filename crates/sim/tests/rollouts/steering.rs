//! Pausing, rolling back, interrupting and killing a rollout.

use remuda_engine::{Cluster, Outcome};
use remuda_model::finding::BlockReason;
use remuda_model::report::PoolState;

use crate::harness::{App, Site, When};

const REPLACED: &str = "size: 3, disk: {sizeGiB: 80}";
const MIDWAY: When = When::After("node-ready", 2);

fn shop() -> Site {
    let site = Site::with("size: 3").running(App::daemon("agent"));
    site.running(
        App::new("web", 3)
            .max_unavailable("1")
            .behind_load_balancer(true),
    )
}

fn generations(site: &Site) -> Vec<String> {
    site.nodes()
        .iter()
        .map(|node| node.labels["remuda.dev/generation"].clone())
        .collect()
}

#[test]
fn a_pause_lifts_every_mark_and_resume_goes_on() {
    let mut site = shop();
    site.during(MIDWAY, |outside| outside.set_paused(true));
    site.during(When::Second(2000), |outside| {
        assert!(
            outside
                .cluster
                .state()
                .nodes()
                .all(|(_, node)| !node.unschedulable && !node.is_out_of_load_balancers())
        );
        outside.set_paused(false);
    });
    let run = site.apply(REPLACED).done();
    let paused = run.times("paused")[0] + 1..2000;
    assert!(
        ["evicted", "launching", "terminating"]
            .iter()
            .flat_map(|text| run.times(text))
            .all(|number| !paused.contains(&number))
    );
    assert_eq!((run.times("resumed"), run.launched()), (vec![2000], 3));
}

#[test]
fn a_pause_that_nobody_ends_blocks_the_run_after_an_hour() {
    let mut site = shop();
    site.during(MIDWAY, |outside| outside.set_paused(true));
    let run = site.apply(REPLACED);
    run.blocked_by(BlockReason::Paused);
    assert_eq!(
        (run.seconds() - run.times("paused")[0], site.status()),
        (3600, PoolState::Paused)
    );
}

#[test]
fn a_rollback_in_mid_rollout_keeps_the_old_nodes_that_are_left() {
    let mut site = shop();
    let before = generations(&site);
    site.during(MIDWAY, |outside| {
        assert_eq!(outside.roll_back().unwrap(), ["main"])
    });
    assert_eq!(site.apply(REPLACED).done().launched(), 2 + 1);
    assert_eq!(generations(&site), before);

    let plan = site.plan(REPLACED);
    assert!(!plan.has_changes() && plan.pools[0].notes[0].contains("was rolled back"));
    site.options.retry = true;
    assert_eq!(site.apply(REPLACED).done().launched(), 3);
}

#[test]
fn a_finished_rollout_can_be_rolled_back_once() {
    let mut site = shop();
    let before = generations(&site);
    site.apply(REPLACED).done();
    site.outside(|outside| assert!(outside.roll_back().is_ok() && outside.roll_back().is_err()));
    assert_eq!(site.status(), PoolState::RollingBack);
    site.apply(REPLACED).done();
    assert_eq!(generations(&site), before);
}

#[test]
fn a_rolled_back_take_over_keeps_the_pool_at_its_size() {
    let mut site =
        Site::legacy(&["a1", "b1", "c1"]).running(App::new("web", 3).behind_load_balancer(false));
    site.during(MIDWAY, |outside| assert!(outside.roll_back().is_ok()));
    site.apply("size: 3, replaces: {group: legacy}").done();
    let foreign = site
        .nodes()
        .iter()
        .filter(|node| node.label("group").is_some())
        .count();
    assert_eq!(
        (site.zone_counts(), foreign, site.ready("web")),
        ([1, 1, 1], 2, 3)
    );
}

#[test]
fn an_interrupted_run_lifts_its_marks_but_not_a_persons_cordon() {
    let mut site = shop();
    let theirs = site.node_names().remove(2);
    site.outside(|outside| outside.edit_node(&theirs, |node| node.unschedulable = true));
    site.script.interrupt = Some(When::After("left-load-balancers", 1));
    assert_eq!(site.apply(REPLACED).outcome, Outcome::Interrupted);
    let cordoned: Vec<_> = site
        .nodes()
        .into_iter()
        .filter(|node| node.unschedulable)
        .map(|node| &node.name)
        .collect();
    assert_eq!(cordoned, [&theirs]);
}

#[test]
fn killed_before_or_after_any_write_the_next_run_finishes() {
    let delegated = "size: 2, backend: eks, rollout: {strategy: eksUpdate}";
    for from in [
        "size: 2",
        "size: {min: 2, max: 5}",
        "size: 2, backend: eks",
        "size: 2, backend: ec2",
        delegated,
    ] {
        let to = &format!("{from}, disk: {{sizeGiB: 80}}");
        let site = || {
            Site::with(from).running(
                App::new("web", 2)
                    .max_unavailable("1")
                    .behind_load_balancer(true),
            )
        };
        for point in 0..site().apply(to).done().points {
            let mut site = site();
            site.script.kill_at = Some(point);
            assert!(site.apply(to).killed);
            site.hand().pass(15);
            site.apply(to).done();
            assert!(
                site.nodes().len() == 2 && !site.plan(to).has_changes(),
                "killed at {point}"
            );
        }
    }
}

#[test]
fn nothing_is_done_while_the_cloud_cannot_be_listed() {
    let mut site = shop();
    site.script.blind = Some((100, 200));
    let run = site.apply(REPLACED).done();
    assert!(run.times("cordoned")[0] >= 200);
    // The trouble is told of for as long as it lasts, but not at each try.
    assert!((3..=6).contains(&run.count("retrying")), "{}", run.story());

    let mut site = shop();
    site.script.blind = Some((110, u64::MAX));
    assert!(site.apply(REPLACED).failed_on_a_fault);
}
