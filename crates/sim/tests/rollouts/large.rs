//! A pool so large that the loop limits how often it decides.

use remuda_model::event::Event;
use remuda_model::finding::BlockReason;

use crate::harness::{App, Site, When, foreign};

const NODES: usize = 201;
const POOL: &str = "size: 201, replaces: {group: legacy}, rollout: {maxSurge: 50%}";
const PODS: usize = 60;

fn large() -> Site {
    let names = ['a', 'b', 'c']
        .iter()
        .cycle()
        .zip(0..NODES)
        .map(|(zone, index)| format!("{zone}{index}"));
    let mut site = Site::of(names.map(|name| foreign(&name)));
    // With a start time in fractions of a second, pods change many times in each.
    site.sim.cluster.timing().start = std::time::Duration::from_millis(2300);
    site.running(
        App::new("web", 30)
            .max_unavailable("1")
            .one_per_node()
            .behind_load_balancer(false),
    )
    .running(App::new("paced", 24))
    .running(App::new("db", 6).volumes_in("abc").max_unavailable("1"))
}

#[test]
fn it_rolls_within_the_invariants() {
    let run = large().apply(POOL).done();
    assert_eq!(
        (
            run.count("evicted"),
            run.launched(),
            run.count("terminating")
        ),
        (PODS, NODES as u32, NODES)
    );
}

#[test]
fn a_pause_stops_evictions_at_once() {
    let mut site = large();
    site.during(When::After("evicted", 20), |outside| {
        outside.set_paused(true)
    });
    let run = site.apply(POOL);
    let paused = run
        .events
        .iter()
        .position(|(_, event)| *event == Event::Paused)
        .unwrap();
    let evicts_after = run.events[paused..]
        .iter()
        .any(|(_, event)| matches!(event, Event::Evicted { .. }));
    assert!(
        run.count("evicted") < PODS && !evicts_after,
        "{}",
        run.story()
    );
    assert!(
        site.nodes()
            .iter()
            .all(|node| !node.unschedulable || !node.is_ready())
    );
}

#[test]
fn a_stall_still_ends_in_a_blocker() {
    large()
        .running(App::new("stuck", 2).max_unavailable("0"))
        .apply(POOL)
        .blocked_by(BlockReason::BudgetExhausted);
}
