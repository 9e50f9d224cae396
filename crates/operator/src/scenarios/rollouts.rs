//! Rollouts while an autoscaler gives orders.

use std::collections::BTreeSet;

use remuda_engine::Cluster;
use remuda_model::names;
use remuda_model::prerequisite::{Prerequisite, Remedy};
use remuda_sim::Defects;

use super::stage::{GROUP, HOUR, Stage, fleet};
use crate::autoscaler::requests::ScaleRequest::Increase;

const RANGE: &str = "size: {min: 5, max: 12}";
const BIGGER_DISK: &str = "size: {min: 5, max: 12}, disk: {sizeGiB: 90}";

#[test]
fn a_scale_up_lands_on_the_new_generation_and_the_surge_is_never_in_the_target() {
    let mut stage = Stage::with(RANGE);
    let mut target = 6;
    stage.fleet = fleet(&format!("{BIGGER_DISK}, rollout: {{maxSurge: 1}}"));
    let phase = stage.serve(2 * HOUR, |hand| {
        if hand.second == 400 {
            assert_eq!(hand.phase(), "Changing");
            hand.order(GROUP, Increase(3)).unwrap();
            target = 9;
        }
        assert_eq!(hand.target(GROUP), target, "at second {}", hand.second);
    });
    assert_eq!(
        (phase, stage.history.borrow().launches.len()),
        ("Settled", 9)
    );
    stage.assert_has(9);
}

#[test]
fn after_a_failed_canary_the_pool_still_scales_on_its_old_generation() {
    let mut stage = Stage::with(RANGE);
    let old = stage.nodes()[0]
        .label(names::GENERATION)
        .unwrap()
        .to_owned();
    let broken = Stage::with(BIGGER_DISK).nodes()[0]
        .label(names::GENERATION)
        .unwrap()
        .to_owned();
    stage.sim.cluster.set_defects(Defects {
        never_join: BTreeSet::from([broken.into()]),
        ..Defects::default()
    });
    stage.fleet = fleet(BIGGER_DISK);
    let phase = stage.serve(2 * HOUR, |hand| {
        if hand.second == HOUR {
            hand.order(GROUP, Increase(2)).unwrap();
        }
    });
    assert_eq!(
        (phase, stage.nodes()[0].label(names::GENERATION)),
        ("RolledBack", Some(old.as_str()))
    );
    assert_eq!(
        (stage.nodes().len(), stage.history.borrow().launches.len()),
        (8, 3)
    );

    stage.fleet = fleet(RANGE);
    assert_eq!(stage.pass(HOUR), "Settled");
    stage.assert_has(8);
    assert_eq!(stage.history.borrow().launches.len(), 3);
}

#[test]
fn a_change_that_would_block_is_not_started_and_starts_once_it_can() {
    let mut stage = Stage::with(RANGE);
    stage.fleet = fleet(&format!("{RANGE}, instanceTypes: [t3.nano]"));
    assert_eq!(stage.pass(HOUR), "Blocked");
    assert!(stage.history.borrow().launches.is_empty());
    let phase = stage.serve(HOUR, |hand| {
        if hand.second == 20 {
            hand.edit(Ok(fleet(BIGGER_DISK)));
        }
    });
    assert_eq!(
        (phase, stage.history.borrow().launches.len()),
        ("Settled", 6)
    );
}

#[test]
fn a_blocked_pool_holds_back_no_change_in_place_of_another() {
    let with_side = |main: &str, side: &str| {
        fleet(&format!(
            "{RANGE}, {main}}}, {{name: side, taints: ['side:NoSchedule'], zones: [eu-west-1a], {side}"
        ))
    };
    let side = |stage: &Stage| {
        let nodes = stage
            .nodes()
            .into_iter()
            .filter(|node| node.label(names::POOL) == Some("side"));
        Vec::from_iter(nodes.map(|node| node.label("team").unwrap_or_default().to_owned()))
    };
    let mut stage = Stage::with(RANGE);
    stage.fleet = with_side("paused: false", "size: 2");
    assert_eq!(stage.pass(HOUR), "Settled");
    stage.history.take();

    stage.fleet = with_side("instanceTypes: [t3.nano]", "size: 3, labels: {team: a}");
    assert_eq!(
        (stage.pass(HOUR), side(&stage)),
        ("Blocked", vec!["a".to_owned(); 3])
    );
    assert_eq!(
        Vec::from_iter(stage.sim.cluster.state().records["shop"].blocked.keys()),
        ["main"]
    );

    // The other pool may be meant to take over from what goes, so nothing is taken away.
    stage.fleet = with_side("instanceTypes: [t3.nano]", "size: 1, labels: {team: b}");
    assert_eq!(
        (stage.pass(HOUR), side(&stage)),
        ("Blocked", vec!["a".to_owned(); 3])
    );
    let history = stage.history.borrow();
    assert_eq!(
        (
            history.launches.len(),
            history.evictions.len(),
            history.terminated.len()
        ),
        (1, 0, 0)
    );
}

#[test]
fn what_blocks_the_whole_fleet_holds_back_changes_in_place_too() {
    let both = |labels: &str| {
        fleet(&format!(
            "{RANGE}, {labels}}}, {{name: side, size: 1, {labels}"
        ))
    };
    let mut stage = Stage::with(RANGE);
    stage.fleet = both("labels: {team: a}");
    assert_eq!(stage.pass(HOUR), "Settled");
    let subject = "Cluster shop".to_owned();
    let message = "It is paused.".to_owned();
    stage.sim.backend.unmet.push(Prerequisite {
        remedy: Remedy::Blocks,
        pool: None,
        subject,
        message,
        fix: None,
    });
    stage.fleet = both("labels: {team: b}");
    assert_eq!(stage.pass(HOUR), "Blocked");
    assert!(
        stage
            .nodes()
            .iter()
            .all(|node| node.label("team") == Some("a"))
    );
}

#[test]
fn no_machine_is_lost_or_doubled_whenever_orders_edits_and_restarts_come() {
    remuda_conformance::for_seeds(0..9, |seed| {
        let mut dice = fastrand::Rng::with_seed(seed);
        let backend = ["asg", "eks", "ec2"][seed as usize % 3];
        let pool = |disk: u32| {
            format!(
                "{RANGE}, backend: {backend}, disk: {{sizeGiB: {disk}}}, rollout: {{maxSurge: 2}}"
            )
        };
        let mut stage = Stage::with(&pool(50));
        let mut target = 6;
        let mut deleted = BTreeSet::<String>::new();
        for _ in 0..8 {
            stage.serve(dice.u64(0..400), |hand| {
                assert_eq!(hand.target(GROUP), target);
                let unprotected = |id: &String| {
                    let node = hand
                        .cluster
                        .state()
                        .node_of_machine(id.rsplit('/').next().unwrap());
                    node.is_some_and(|(_, node)| !node.scale_down_disabled)
                };
                let candidate = dice.choice(Vec::from_iter(
                    hand.running(GROUP).into_iter().filter(unprotected),
                ));
                match (dice.u32(0..40), candidate) {
                    (0..2, _) if target < 11 => {
                        target += hand.order(GROUP, Increase(2)).map(|()| 2).unwrap()
                    }
                    (2..5, Some(node)) if target > 6 => {
                        hand.delete(GROUP, &node).unwrap();
                        target -= 1;
                        deleted.insert(node);
                    }
                    (5, _) => deleted
                        .iter()
                        .for_each(|node| hand.delete(GROUP, node).unwrap()),
                    (6, _) => hand.edit(Ok(fleet(&pool(dice.u32(50..53))))),
                    _ => {}
                }
            });
        }
        assert_eq!(
            stage.serve(2 * HOUR, |hand| assert_eq!(hand.target(GROUP), target)),
            "Settled"
        );
        stage.assert_has(target as usize);
        assert!(
            stage
                .nodes()
                .iter()
                .all(|node| !deleted.contains(node.provider_id.as_ref().unwrap()))
        );
    });
}

#[test]
fn a_pause_that_comes_between_the_plan_and_the_lease_stops_the_change() {
    let mut stage = Stage::with(RANGE);
    stage.fleet = fleet(BIGGER_DISK);
    stage.at_lease = Some(|record| record.paused = true);
    assert_eq!(stage.pass(600), "Paused");
    assert!(stage.history.borrow().launches.is_empty());
}

#[test]
fn a_pool_stays_held_when_it_is_prepared_again_under_the_lease() {
    let mut stage = Stage::with(RANGE);
    stage.fleet = fleet(&format!(
        "{BIGGER_DISK}, upkeep: {{windows: [{{start: '20:00', duration: 1h}}]}}"
    ));
    assert_eq!(stage.pass(10), "OutsideWindow");
    stage.at_lease = Some(|record| {
        record
            .pools
            .values_mut()
            .for_each(|pool| pool.orders.serial += 1)
    });
    let phase = stage.serve(600, |hand| {
        if hand.second == 10 {
            hand.order(GROUP, Increase(1)).unwrap();
        }
    });
    assert_eq!((phase, stage.at_lease.is_none()), ("OutsideWindow", true));
    assert!(stage.history.borrow().evictions.is_empty());
    stage.assert_has(7);
}
