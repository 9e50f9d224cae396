//! Creating, resizing and replacing a pool.

use std::time::Duration;

use remuda_engine::Outcome;
use remuda_model::finding::BlockReason;
use remuda_model::report::Action;
use remuda_sim::Defects;

use crate::harness::{App, Site, When, zone};

#[test]
fn a_new_pool_starts_with_one_node_and_is_spread_over_its_zones() {
    let mut site = Site::of([]);
    let run = site.apply("size: 7").done();
    assert_eq!(run.pools[0].action, Action::Create);
    assert_eq!(run.times("launching"), [0, 90, 90, 90]);
    assert_eq!(site.zone_counts(), [3, 2, 2]);
    assert!(!site.plan("size: 7").has_changes());
}

#[test]
fn growing_moves_no_pod() {
    let mut site = Site::with("size: 3").running(App::new("web", 6));
    let run = site.apply("size: 8").done();
    assert_eq!(
        (
            run.pools[0].action,
            run.launched(),
            run.count("evicted"),
            run.seconds()
        ),
        (Action::Update, 5, 0, 90)
    );
}

#[test]
fn shrinking_drains_the_emptiest_nodes_and_keeps_the_zones_even() {
    let site = Site::with("size: 6");
    let busy: Vec<_> = site
        .node_names()
        .into_iter()
        .filter(|node_name| site.node(node_name).zone() == Some(&zone('a')))
        .collect();
    let mut site = site
        .running(App::new("web", 2).on(&busy[..1]))
        .running(App::new("job", 1).on(&busy[1..]));
    let run = site.apply("size: 3").done();
    assert_eq!(
        (run.launched(), run.count("evicted"), site.zone_counts()),
        (0, 1, [1, 1, 1])
    );
    assert!(site.node_names().contains(&busy[0]));
}

#[test]
fn shrinking_to_an_uneven_size_launches_nothing_however_slowly_a_zone_drains() {
    let site = Site::with("size: 7");
    let last: Vec<_> = site
        .node_names()
        .into_iter()
        .filter(|node_name| site.node(node_name).zone() == Some(&zone('c')))
        .collect();
    let mut site = site.running(App::new("web", 2).max_unavailable("1").on(&last));
    assert_eq!(site.apply("size: 2").done().launched(), 0);
}

#[test]
fn a_pool_is_not_shrunk_below_what_its_pods_need() {
    let mut site = Site::with("size: 3").running(App::new("web", 3).cpu(3000));
    let run = site.apply("size: 2");
    run.blocked_by(BlockReason::Unschedulable);
    assert_eq!((run.count("evicted"), site.nodes().len()), (0, 3));
}

#[test]
fn a_new_disk_replaces_every_node() {
    let mut site = Site::with("size: 3")
        .running(App::daemon("agent"))
        .running(App::new("web", 3).max_unavailable("1"));
    let pools = "size: 3, disk: {sizeGiB: 80}";
    let plan = site.plan(pools);
    let old = site.node_names();
    let run = site.apply(pools).done();
    let pool = &plan.pools[0];
    assert_eq!(
        (pool.action, pool.changes[0].field.as_str(), pool.launches),
        (Action::Replace, "disk.sizeGiB", 3)
    );
    assert_eq!(
        (&pool.removes, plan.rehearsal.seconds),
        (&old, run.seconds())
    );
    insta::assert_snapshot!(run.story());
}

#[test]
fn limits_are_counts_or_percentages() {
    // The most machines, and the fewest nodes in service, of a pool of 10.
    for (limits, most, fewest) in [
        ("maxSurge: 2", 12, 10),
        ("maxSurge: 25%", 13, 10),
        ("maxSurge: 100%", 20, 10),
        ("maxSurge: 1, maxUnavailable: 25%", 11, 8),
        ("maxSurge: 0, maxUnavailable: 3", 10, 7),
        ("maxSurge: 0, maxUnavailable: 5%", 10, 9),
    ] {
        let mut site = Site::with("size: 10").running(App::new("web", 20).max_unavailable("50%"));
        let pools = format!("size: 10, disk: {{sizeGiB: 80}}, rollout: {{{limits}}}");
        let capacity = site.plan(&pools).rehearsal.capacity;
        let seen = (
            capacity.iter().map(|point| point.machines).max(),
            capacity.iter().map(|point| point.ready).min(),
        );
        assert_eq!(seen, (Some(most), Some(fewest)), "{limits}");
        assert_eq!(site.apply(&pools).done().launched(), 10);
    }
}

#[test]
fn with_no_surge_a_pod_may_wait_for_its_nodes_successor() {
    let mut site =
        Site::with("size: 3").running(App::new("web", 3).one_per_node().max_unavailable("1"));
    site.apply("size: 3, disk: {sizeGiB: 80}, rollout: {maxSurge: 0, maxUnavailable: 1}")
        .done();
    assert_eq!(site.ready("web"), 3);
}

#[test]
fn no_pod_is_left_waiting_for_a_node_that_cannot_be_emptied() {
    let mut site = Site::with("size: 3").running(App::new("web", 6).cpu(2000).max_unavailable("1"));
    site.apply("size: 3, disk: {sizeGiB: 80}, rollout: {maxSurge: 0, maxUnavailable: 1}")
        .blocked_by(BlockReason::Unschedulable);
    assert_eq!(site.ready("web"), 6);
}

#[test]
fn a_zone_is_added_or_removed_with_the_fewest_new_nodes() {
    let mut site =
        Site::with("size: 6, zones: [eu-west-1a, eu-west-1b]").running(App::new("web", 12));
    let run = site.apply("size: 6").done();
    assert_eq!(
        (run.pools[0].action, run.launched(), site.zone_counts()),
        (Action::Replace, 2, [2, 2, 2])
    );
    let run = site
        .apply("size: 6, zones: [eu-west-1b, eu-west-1c]")
        .done();
    assert_eq!(
        (
            run.launched(),
            site.zone_counts(),
            site.inventory().groups.len()
        ),
        (2, [0, 3, 3], 2)
    );
}

#[test]
fn a_sold_out_zone_blocks_with_its_old_nodes_in_service() {
    let mut site = Site::with("size: 3").running(App::new("web", 6));
    let pools = "size: 3, disk: {sizeGiB: 80}";
    site.sim.cluster.set_defects(Defects {
        sold_out: [zone('c')].into(),
        ..Defects::default()
    });
    let run = site.apply(pools);
    assert!(
        run.blocked_by(BlockReason::LaunchFailed)
            .message
            .contains("no capacity in eu-west-1c")
    );
    assert_eq!((site.zone_counts(), site.ready("web")), ([1, 1, 1], 6));
    site.fix();
    assert_eq!(site.apply(pools).done().launched(), 0);
}

#[test]
fn dropping_a_sold_out_zone_lets_the_rollout_finish() {
    let mut site = Site::with("size: 3").running(App::new("web", 6));
    site.sim.cluster.set_defects(Defects {
        sold_out: [zone('b')].into(),
        ..Defects::default()
    });
    site.apply("size: 3, disk: {sizeGiB: 80}")
        .blocked_by(BlockReason::LaunchFailed);
    site.apply("size: 3, disk: {sizeGiB: 80}, zones: [eu-west-1a, eu-west-1c]")
        .done();
    assert_eq!(site.zone_counts()[1], 0);
}

#[test]
fn a_reclaimed_machine_old_or_new_does_not_stop_a_rollout() {
    for place in [2, 6] {
        let mut site = Site::with("size: 6").running(App::new("web", 12).max_unavailable("2"));
        let name = site.node_names();
        let old = site.nodes()[0].labels["remuda.dev/generation"].clone();
        site.during(When::After("canary-passed", 1), move |outside| {
            let new = outside
                .node_names()
                .into_iter()
                .find(|node_name| !name.contains(node_name))
                .unwrap();
            outside.reclaim(name.get(place).unwrap_or(&new));
        });
        site.apply("size: 6, disk: {sizeGiB: 80}").done();
        assert_eq!((site.zone_counts(), site.ready("web")), ([2, 2, 2], 12));
        assert!(
            site.nodes()
                .iter()
                .all(|node| node.labels["remuda.dev/generation"] != old)
        );
    }
}

#[test]
fn a_reclaim_late_in_a_slow_rollout_gets_its_own_deadlines() {
    let mut site = Site::with("size: 3").running(App::new("web", 9).max_unavailable("1"));
    site.sim.cluster.timing().start = Duration::from_secs(600);
    site.during(When::Second(3000), |outside| {
        outside.cluster.set_defects(Defects {
            sold_out: ['a', 'b', 'c'].map(zone).into(),
            ..Defects::default()
        });
        outside.reclaim(&outside.node_names().pop().unwrap());
    });
    site.script.interrupt = Some(When::Second(3400));
    let run = site.apply("size: 3, disk: {sizeGiB: 80}, rollout: {maxSurge: 100%}");
    assert_eq!(run.outcome, Outcome::Interrupted, "{}", run.story());
}

#[test]
fn a_newer_image_replaces_nodes_only_on_request() {
    let mut site = Site::with("size: 3");
    site.newest_image = "ami-2".to_owned();
    let plan = site.plan("size: 3");
    assert!(!plan.has_changes() && plan.pools[0].notes[0].contains("ami-2"));
    assert_eq!(site.apply("size: 4").done().count("terminating"), 0);

    site.options.update_images = true;
    let run = site.apply("size: 4").done();
    assert_eq!(
        (
            run.pools[0].changes[0].field.as_str(),
            run.count("terminating")
        ),
        ("image", 4)
    );
    assert!(!site.plan("size: 4").has_changes());
}
