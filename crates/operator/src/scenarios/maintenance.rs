//! Windows, repairs and old age. The clock starts on a Friday, at 08:00 UTC.

use std::time::Duration;

use remuda_engine::Cluster;

use super::stage::{GROUP, HOUR, Stage, fleet};
use crate::autoscaler::requests::ScaleRequest::Increase;

/// Ten hours after the start.
const EVENING: &str =
    "windows: [{days: [Fri], start: '19:00', duration: 2h, timeZone: Europe/Berlin}]";

#[test]
fn a_rollout_waits_for_its_window_and_an_autoscaler_does_not() {
    let pool = format!("size: {{min: 3, max: 12}}, upkeep: {{{EVENING}}}");
    let mut stage = Stage::with(&pool);
    let opens = stage.sim.cluster.now() + Duration::from_secs(10 * HOUR - 10);
    stage.fleet = fleet(&format!("{pool}, disk: {{sizeGiB: 90}}"));
    stage.serve(0, |hand| hand.order(GROUP, Increase(1)).unwrap());
    assert_eq!(stage.pass(9 * HOUR), "OutsideWindow");
    stage.assert_has(7);
    assert_eq!(stage.pass(3 * HOUR), "Settled");
    stage.assert_has(7);
    let history = stage.history.borrow();
    assert!(history.launches[1] >= opens && history.launches[1] < opens + Duration::from_secs(60));
    assert_eq!(history.launches.len(), 8);
}

#[test]
fn a_rollout_stops_when_its_window_closes_and_goes_on_in_the_next() {
    let pool =
        "size: 6, rollout: {maxSurge: 1}, upkeep: {windows: [{start: '09:00', duration: 10m}]}";
    let mut stage = Stage::with(pool);
    stage.fleet = fleet(&format!("{pool}, disk: {{sizeGiB: 90}}"));
    assert_eq!(stage.pass(2 * HOUR), "OutsideWindow");
    assert!(
        !stage.history.borrow().evictions.is_empty()
            && stage.nodes().iter().all(|node| !node.unschedulable)
    );
    assert_eq!(stage.pass(4 * 24 * HOUR), "Settled");
    stage.assert_has(6);
    let history = stage.history.borrow();
    let seconds_of_day = Vec::from_iter(
        history
            .evictions
            .iter()
            .map(|at| at.0 as u64 / 1000 % (24 * HOUR)),
    );
    assert!(
        seconds_of_day
            .iter()
            .all(|seconds_of_day| (9 * HOUR..9 * HOUR + 600).contains(seconds_of_day)),
        "{seconds_of_day:?}"
    );
    assert_eq!(history.launches.len(), 6);
}

#[test]
fn a_node_that_stays_unready_is_replaced_also_outside_a_window() {
    for (size, backend) in [
        ("6", "asg"),
        ("6", "ec2"),
        ("{min: 3, max: 9}", "eks"),
        ("{min: 3, max: 9}", "ec2"),
    ] {
        let mut stage = Stage::with(&format!(
            "size: {size}, backend: {backend}, upkeep: {{repair: true, {EVENING}}}"
        ));
        let broken = stage.nodes()[0].machine_id().unwrap().to_owned();
        stage.serve(0, |hand| hand.cut_off(1));
        stage.pass(14 * 60);
        assert!(stage.history.borrow().launches.is_empty());
        assert_eq!(stage.pass(HOUR), "Settled", "{size} {backend}");
        stage.assert_has(6);
        assert_eq!(
            Vec::from_iter(&stage.history.borrow().terminated),
            [&broken]
        );
    }
}

#[test]
fn nothing_is_repaired_when_many_fail_at_once_or_unasked() {
    for (upkeep, down, phase) in [
        ("{repair: true}", 2, "RepairsStopped"),
        ("{}", 1, "Settled"),
    ] {
        let mut stage = Stage::with(&format!("size: 6, upkeep: {upkeep}"));
        stage.serve(0, |hand| hand.cut_off(down));
        assert_eq!(stage.pass(2 * HOUR), phase);
        let history = stage.history.borrow();
        assert!(history.launches.is_empty() && history.terminated.is_empty());
    }
}

#[test]
fn old_nodes_are_replaced_once_and_in_a_window() {
    for size in ["6", "{min: 3, max: 9}"] {
        let mut stage = Stage::with(&format!(
            "size: {size}, upkeep: {{maxNodeAge: 5h, {EVENING}}}"
        ));
        assert_eq!(
            (stage.pass(3 * HOUR), stage.pass(6 * HOUR)),
            ("Settled", "OutsideWindow")
        );
        assert!(stage.history.borrow().launches.is_empty());
        assert_eq!(stage.pass(3 * HOUR), "Settled");
        stage.assert_has(6);
        let history = stage.history.borrow();
        assert_eq!((history.launches.len(), history.terminated.len()), (6, 6));
    }
}
