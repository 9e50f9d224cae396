//! Cases simple enough to work out on paper.

use remuda_sim::Advise;

use crate::cluster::Case;
use crate::families::Family;
use crate::{plain, rehearsed};

const BOOT: u64 = 90;
const TERMINATE: u64 = 30;
const STOP: u64 = 1;
/// A machine is kept until its pods have started elsewhere.
const START: u64 = 20;

/// How long the case's DaemonSet takes to start.
fn daemon(case: &Case) -> u64 {
    let pod = &case
        .state
        .pods()
        .find(|entry| entry.pod.made_for.is_some())
        .unwrap()
        .pod;
    (pod.ready_at.unwrap() - pod.scheduled_at.unwrap()).as_secs()
}

fn assert_takes(family: &Family, expected: impl Fn(u64) -> u64) {
    let case = Case::draw(family, 1);
    let rehearsal = rehearsed(&case, Advise::Never);
    let seconds = expected(BOOT + daemon(&case));
    assert_eq!(
        (rehearsal.lower_bound_seconds, rehearsal.seconds),
        (seconds, seconds)
    );
}

fn busy(nodes: u32) -> Family {
    Family {
        fill: 70..=70,
        ..plain(nodes)
    }
}

#[test]
fn a_surge_of_one_takes_a_full_round_for_each_node() {
    assert_takes(&busy(4), |arrival| 4 * (arrival + START + TERMINATE));
}

#[test]
fn a_surge_of_two_halves_the_rounds_and_rounds_up() {
    assert_takes(
        &Family {
            limits: &[("2", "0")],
            ..busy(5)
        },
        |arrival| 3 * (arrival + START + TERMINATE),
    );
}

#[test]
fn each_node_waits_for_its_load_balancers() {
    assert_takes(
        &Family {
            balanced: 100,
            ..busy(3)
        },
        |arrival| 3 * (arrival + 30 + START + TERMINATE),
    );
}

#[test]
fn the_canary_and_its_soak_come_before_all_else() {
    let family = Family {
        limits: &[("100%", "0")],
        canary: &[true],
        soak_seconds: &[100],
        ..busy(4)
    };
    assert_takes(&family, |arrival| {
        arrival + START + 100 + arrival + START + TERMINATE
    });
}

#[test]
fn pools_roll_in_turn_unless_more_may() {
    let family = Family {
        pools: 3..=3,
        ..busy(2)
    };
    assert_takes(&family, |arrival| 3 * 2 * (arrival + START + TERMINATE));
    assert_takes(
        &Family {
            parallel_pools: &[3],
            ..family
        },
        |arrival| 2 * (arrival + START + TERMINATE),
    );
}

#[test]
fn a_budget_sets_the_pace_of_a_drain_and_a_stateful_set_also_stops_first() {
    for (stateful, cycle) in [(0, START), (100, STOP + START)] {
        let case = Case::draw(
            &Family {
                drains: true,
                replicas: &[20],
                budgets: &["1"],
                stateful,
                ..plain(8)
            },
            1,
        );
        let drained = |node: &Option<String>| {
            case.drain
                .as_ref()
                .unwrap()
                .nodes
                .contains(node.as_ref().unwrap())
        };
        let moving = case
            .state
            .pods()
            .filter(|entry| drained(&entry.pod.node) && entry.pod.made_for.is_none());
        let mut apps: Vec<_> = moving
            .map(|entry| entry.pod.template.labels["app"].clone())
            .collect();
        apps.sort();
        let most = apps
            .chunk_by(|a, b| a == b)
            .rev()
            .max_by_key(|pods| pods.len())
            .unwrap();

        let rehearsal = rehearsed(&case, Advise::Never);
        let chain = &rehearsal.pace[0];
        let seconds = most.len() as u64 * cycle;
        assert_eq!(
            (rehearsal.lower_bound_seconds, rehearsal.seconds),
            (seconds, seconds)
        );
        assert_eq!(chain.name, format!("PodDisruptionBudget shop/{}", most[0]));
        assert_eq!(
            (chain.pods as usize, chain.at_once, chain.seconds),
            (most.len(), 1, seconds)
        );
    }
}
