//! An autoscaler's orders to a pool at rest.

use std::collections::BTreeSet;

use remuda_sim::Defects;

use super::stage::{GROUP, HOUR, Stage, fleet};
use crate::autoscaler::Refusal;
use crate::autoscaler::group::State;
use crate::autoscaler::requests::ScaleRequest::{Decrease, Delete, Increase};

const RANGE: &str = "size: {min: 3, max: 12}";

fn sold_out(zones: &str) -> Defects {
    Defects {
        sold_out: zones
            .chars()
            .map(|zone| format!("eu-west-1{zone}"))
            .collect(),
        ..Defects::default()
    }
}

#[test]
fn an_idle_reconciler_writes_nothing() {
    let mut stage = Stage::with(RANGE);
    assert_eq!(stage.pass(6 * HOUR), "Settled");
    assert_eq!(stage.history.borrow().writes, 0);
}

#[test]
fn an_order_outlives_the_server_that_took_it() {
    for backend in ["asg", "eks", "ec2"] {
        let mut stage = Stage::with(&format!("{RANGE}, backend: {backend}"));
        stage.serve(0, |hand| hand.order(GROUP, Increase(4)).unwrap());
        stage.serve(HOUR, |hand| {
            assert_eq!(
                (hand.target(GROUP), hand.instances(GROUP).len()),
                (10, 10),
                "{backend}"
            )
        });
        stage.assert_has(10);
        assert_eq!(stage.history.borrow().launches.len(), 4);
    }
}

#[test]
fn a_deletion_drains_the_named_machine_and_counts_once_however_often_it_comes() {
    for backend in ["asg", "eks", "ec2"] {
        let mut stage = Stage::with(&format!("{RANGE}, backend: {backend}"));
        let mut chosen = None;
        for _ in 0..40 {
            stage.serve(30, |hand| {
                let node = chosen.get_or_insert_with(|| hand.running(GROUP).remove(3));
                hand.delete(GROUP, node).unwrap();
                assert_eq!(hand.target(GROUP), 5, "{backend}");
            });
        }
        stage.assert_has(5);
        let history = stage.history.borrow();
        assert_eq!(
            history.terminated,
            BTreeSet::from([chosen.unwrap().rsplit('/').next().unwrap().to_owned()])
        );
        assert!(history.launches.is_empty() && !history.evictions.is_empty());
    }
}

#[test]
fn a_refused_order_changes_nothing() {
    let mut stage = Stage::with(RANGE);
    stage.serve(60, |hand| {
        let nodes = hand.running(GROUP);
        for delta in [Increase(0), Increase(-1), Decrease(0), Decrease(1)] {
            assert!(matches!(hand.order(GROUP, delta), Err(Refusal::Invalid(_))));
        }
        for too_many in [
            Increase(7),
            Increase(i32::MAX),
            Decrease(-1),
            Decrease(i32::MIN),
            Delete(nodes[..4].to_vec()),
        ] {
            assert!(matches!(
                hand.order(GROUP, too_many),
                Err(Refusal::OutOfBounds(_))
            ));
        }
        let with_a_stranger = Delete(vec![
            nodes[0].clone(),
            "aws:///eu-west-1a/i-other".to_owned(),
        ]);
        assert!(matches!(
            hand.order(GROUP, with_a_stranger),
            Err(Refusal::Invalid(_))
        ));
        assert!(matches!(
            hand.order("shop/other", Increase(1)),
            Err(Refusal::UnknownGroup(_))
        ));
    });
    stage.assert_has(6);
    assert_eq!(stage.history.borrow().writes, 0);
}

#[test]
fn a_failed_launch_is_an_instance_error_and_the_next_goes_to_another_zone() {
    for backend in ["asg", "ec2"] {
        let mut stage = Stage::with(&format!("{RANGE}, backend: {backend}"));
        let mut failed = None;
        stage.sim.cluster.set_defects(sold_out("a"));
        stage.serve(HOUR, |hand| {
            if hand.second == 0 {
                hand.order(GROUP, Increase(1)).unwrap();
            }
            if let Some(instance) = hand
                .instances(GROUP)
                .iter()
                .find(|instance| matches!(instance.state, State::LaunchFailed(_)))
            {
                assert_eq!(failed.replace(hand.second), None);
                (0..2).for_each(|_| hand.delete(GROUP, &instance.id).unwrap());
                assert_eq!(hand.target(GROUP), 6);
                hand.order(GROUP, Increase(2)).unwrap();
            }
        });
        assert!(
            failed.is_some_and(|second| second <= 120),
            "{backend}: {failed:?}"
        );
        stage.sim.cluster.set_defects(Defects::default());
        assert_eq!(
            (stage.pass(HOUR), stage.spread()),
            ("Settled", [2, 3, 3]),
            "{backend}"
        );
        stage.assert_has(8);
    }
}

#[test]
fn launches_that_are_given_up_never_happen() {
    let mut stage = Stage::with(RANGE);
    stage.sim.cluster.set_defects(sold_out("abc"));
    stage.serve(600, |hand| match hand.second {
        0 => hand.order(GROUP, Increase(3)).unwrap(),
        300 => hand.order(GROUP, Decrease(-2)).unwrap(),
        _ => {}
    });
    stage.sim.cluster.set_defects(Defects::default());
    assert_eq!(stage.pass(HOUR), "Settled");
    stage.assert_has(7);
}

#[test]
fn a_zone_of_its_own_grows_alone_and_keeps_to_the_pools_bounds() {
    let mut stage = Stage::with(&format!(
        "{RANGE}, backend: asg, autoscaling: {{groupPerZone: true}}"
    ));
    let [a, b] = ["shop/main/eu-west-1a", "shop/main/eu-west-1b"];
    stage.serve(0, |hand| {
        assert_eq!((hand.bounds(a), hand.bounds(b)), ((1, 8), (1, 8)));
        hand.order(b, Increase(5)).unwrap();
        assert_eq!((hand.bounds(a), hand.bounds(b)), ((1, 3), (1, 8)));
        assert!(matches!(
            hand.order(a, Increase(2)),
            Err(Refusal::OutOfBounds(_))
        ));
        assert!(matches!(
            hand.order(GROUP, Increase(1)),
            Err(Refusal::UnknownGroup(_))
        ));
        let of_b = hand.running(b).remove(0);
        assert!(matches!(hand.delete(a, &of_b), Err(Refusal::Invalid(_))));
    });
    assert_eq!((stage.pass(HOUR), stage.spread()), ("Settled", [2, 7, 2]));
}

#[test]
fn a_machine_that_dies_under_a_target_is_made_up_for() {
    for backend in ["asg", "eks", "ec2"] {
        let mut stage = Stage::with(&format!("{RANGE}, backend: {backend}"));
        stage.serve(HOUR, |hand| match hand.second {
            0 => hand.order(GROUP, Increase(1)).unwrap(),
            20 => hand
                .cluster
                .reclaim(&hand.running(GROUP)[0].rsplit('/').next().unwrap().into()),
            _ => assert_eq!(hand.target(GROUP), 7, "{backend}"),
        });
        stage.assert_has(7);
    }
}

#[test]
fn orders_are_carried_out_while_the_fleet_is_invalid_or_paused() {
    let mut stage = Stage::with(RANGE);
    let phase = stage.serve(HOUR, |hand| match hand.second {
        0 => hand.edit(Err("a typo".to_owned())),
        60 => hand.order(GROUP, Increase(1)).unwrap(),
        _ => {}
    });
    assert_eq!(phase, "Invalid");
    stage.assert_has(7);

    stage
        .sim
        .cluster
        .mutate(|state, _| state.records.get_mut("shop").unwrap().paused = true);
    stage.fleet = fleet(&format!("{RANGE}, disk: {{sizeGiB: 90}}"));
    stage.serve(0, |hand| hand.order(GROUP, Increase(1)).unwrap());
    assert_eq!(stage.pass(HOUR), "Paused");
    stage.assert_has(8);
}
