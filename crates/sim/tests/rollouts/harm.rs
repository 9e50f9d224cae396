//! Harm does not spread: the canary tries what pods need, and a moved pod that stays down stops everything.

use std::time::Duration;

use remuda_engine::Cluster;
use remuda_model::api::{Object, Phase, UnreadyContainer};
use remuda_model::event::Event;
use remuda_model::finding::BlockReason;
use remuda_model::fleet::DrainPolicy;
use remuda_model::names;
use remuda_model::report::PoolState;
use remuda_model::state::ClusterState;
use remuda_planner::decide::overdue_pods;
use remuda_planner::status::{add_moved_pods, status};
use remuda_sim::{Symptom, Victims};

use crate::harness::{App, FLEET, Run, Site, When};

const REPLACED: &str = "size: 6, disk: {sizeGiB: 80}";
const DATABASES: [&str; 6] = ["db0", "db1", "db2", "db3", "db4", "db5"];

fn databases() -> Site {
    let site =
        Site::with("size: 6").running(App::new("web", 12).max_unavailable("25%").behind_service());
    let zones = ["a", "b", "c"].into_iter().cycle();
    DATABASES
        .into_iter()
        .zip(zones)
        .fold(site, |site, (name, zone)| {
            site.running(App::new(name, 1).volumes_in(zone))
        })
}

fn evicted(run: &Run, prefix: &str) -> usize {
    let is_it = |event: &Event| matches!(event, Event::Evicted { pod, .. } if pod.starts_with(&format!("shop/{prefix}")));
    run.events.iter().filter(|(_, event)| is_it(event)).count()
}

fn state_of(site: &Site) -> PoolState {
    let mut status = status(FLEET, None, site.state(), None);
    add_moved_pods(&mut status, None, site.state(), site.sim.cluster.now());
    status.pools[0].state
}

fn cordoned(site: &Site) -> Vec<Option<&str>> {
    site.nodes()
        .into_iter()
        .filter(|node| node.unschedulable)
        .map(|node| node.label(names::GENERATION))
        .collect()
}

#[test]
fn the_canary_tries_a_volume_and_sends_the_stuck_database_back() {
    for symptom in [Symptom::StaysPending, Symptom::RunsUnready] {
        let mut site = databases();
        let bad = site.spoil_for(REPLACED, Victims::WithVolumes, symptom);
        let run = site.apply(REPLACED);
        assert!(
            run.blocked_by(BlockReason::CanaryFailed)
                .message
                .contains("shop/db"),
            "{}",
            run.story()
        );
        assert_eq!(
            (
                run.launched(),
                run.count("terminating"),
                run.count("canary-passed")
            ),
            (1, 0, 0)
        );
        // One database went to the canary, and came back.
        assert_eq!(
            (evicted(&run, "db"), DATABASES.map(|name| site.ready(name))),
            (2, [1; 6]),
            "{}",
            run.story()
        );
        assert_eq!(
            (cordoned(&site), site.status()),
            (vec![Some(bad.as_str())], PoolState::Failed)
        );

        let site = site.running(App::new("late", 14));
        let hosts = site
            .pods("late")
            .into_iter()
            .map(|pod| site.node(pod.node.as_ref().unwrap()));
        assert_eq!(
            hosts
                .filter(|node| node.label(names::GENERATION) == Some(&bad))
                .count(),
            0
        );
    }
}

#[test]
fn a_failure_is_contained_wherever_the_run_is_killed() {
    let spoilt = || {
        let mut site = databases();
        let bad = site.spoil_for(REPLACED, Victims::WithVolumes, Symptom::StaysPending);
        (site, bad)
    };
    for point in 0..spoilt().0.apply(REPLACED).points {
        let (mut site, bad) = spoilt();
        site.script.kill_at = Some(point);
        assert!(site.apply(REPLACED).killed);
        site.apply(REPLACED).blocked_by(BlockReason::CanaryFailed);
        site.outside(|outside| outside.pass(60));
        assert_eq!(DATABASES.map(|name| site.ready(name)), [1; 6], "{point}");
        assert_eq!(
            (cordoned(&site), site.nodes().len()),
            (vec![Some(bad.as_str())], 7),
            "{point}"
        );
    }
}

#[test]
fn the_canary_prefers_a_pod_with_siblings_for_each_need() {
    let mut site = databases().running(App::new("cache", 3).volumes_in("abc").max_unavailable("1"));
    site.spoil_for(REPLACED, Victims::WithVolumes, Symptom::StaysPending);
    let run = site.apply(REPLACED);
    run.blocked_by(BlockReason::CanaryFailed);
    assert_eq!(
        (
            evicted(&run, "db"),
            evicted(&run, "cache"),
            site.ready("cache")
        ),
        (0, 2, 3)
    );
}

#[test]
fn the_canary_tries_an_extended_resource() {
    let pool = |gib: u32| {
        format!("size: 3, capacity: {{cpu: 4, example.com/gpu: 2}}, disk: {{sizeGiB: {gib}}}")
    };
    let mut site = Site::with(&pool(20))
        .running(App::new("web", 9))
        .running(App::new("model", 1).needing("example.com/gpu"));
    site.spoil_for(
        &pool(80),
        Victims::WithResource("example.com/gpu".to_owned()),
        Symptom::RunsUnready,
    );
    let run = site.apply(&pool(80));
    assert!(
        run.blocked_by(BlockReason::CanaryFailed)
            .message
            .contains("shop/model")
    );
    assert_eq!((run.count("canary-passed"), site.ready("model")), (0, 1));
}

#[test]
fn the_canary_starts_in_the_zone_that_has_the_volumes() {
    let mut site = Site::with("size: 6")
        .running(App::new("web", 12))
        .running(App::new("db", 1).volumes_in("c"));
    site.spoil_for(REPLACED, Victims::WithVolumes, Symptom::StaysPending);
    let run = site.apply(REPLACED);
    run.blocked_by(BlockReason::CanaryFailed);
    assert_eq!(
        (
            run.launched(),
            run.count("canary-passed"),
            site.zone_counts()
        ),
        (1, 0, [2, 2, 3])
    );
}

#[test]
fn a_need_that_the_canary_could_not_try_is_risked_on_one_pod() {
    // Their budgets keep the databases out of the canary.
    let pools = "size: 6, disk: {sizeGiB: 80}, rollout: {maxSurge: 100%}";
    let mut site = Site::with("size: 6").running(App::new("web", 12));
    for name in DATABASES {
        site = site.running(App::new(name, 1).volumes_in("b").min_available("1"));
    }
    site.spoil_for(pools, Victims::WithVolumes, Symptom::StaysPending);
    site.during(When::After("canary-passed", 1), |outside| {
        outside.cluster.mutate(|state, _| {
            DATABASES
                .iter()
                .for_each(|name| state.remove_budget("shop", name))
        });
    });
    let run = site.apply(pools);
    assert!(
        run.blocked_by(BlockReason::CanaryFailed)
            .message
            .contains("after its canary"),
        "{}",
        run.story()
    );
    assert_eq!(
        (evicted(&run, "db"), DATABASES.map(|name| site.ready(name))),
        (2, [1; 6]),
        "{}",
        run.story()
    );
}

#[test]
fn so_is_one_of_a_pool_that_was_made_before_any_pod_was_to_move() {
    let both = "{name: main, size: 6}, {name: next, size: 6, disk: {sizeGiB: 80}}";
    let mut site = databases();
    site.spoil_for(
        "{name: next, size: 6, disk: {sizeGiB: 80}}",
        Victims::WithVolumes,
        Symptom::StaysPending,
    );
    site.apply(both).done();
    site.options.prune = true;
    let run = site.apply("{name: next, size: 6, disk: {sizeGiB: 80}}");
    run.blocked_by(BlockReason::NotReady);
    assert_eq!(evicted(&run, "db"), 1, "{}", run.story());
}

#[test]
fn a_pod_that_was_broken_before_its_move_stops_no_later_drain() {
    let mut site = Site::legacy(&["a1", "b1", "c1"]).running(App::new("api", 1).on(&["a1"]));
    site.outside(|outside| {
        outside.edit_pod("api-0", |pod| {
            (pod.phase, pod.ready) = (Phase::Pending, false)
        })
    });
    site.sim.cluster.timing().start = Duration::from_secs(100_000);
    site.drain(&["a1"]).done();
    assert!(site.nodes().iter().all(|node| node.moved.is_empty()));
}

#[test]
fn a_drain_of_a_dead_node_waits_for_its_pods_to_run() {
    let mut site = Site::legacy(&["a1", "b1"]).running(App::new("api", 1).on(&["a1"]));
    site.outside(|outside| outside.cut_off("a1"));
    let run = site
        .drain_with(&["a1"], |request| {
            request.policy.grace_period = Some(Duration::from_secs(1))
        })
        .done();
    assert_eq!((run.seconds(), site.ready("api")), (15, 1));
}

#[test]
fn a_placeholder_with_no_room_holds_nothing_up() {
    let spare = App::new("spare", 2)
        .cpu(3000)
        .with(|template| template.priority = -10)
        .on(&["a1", "b1"]);
    Site::legacy(&["a1", "b1"])
        .running(spare)
        .drain(&["a1"])
        .done();
}

#[test]
fn a_pod_of_negative_priority_that_something_depends_on_is_no_placeholder() {
    let cheap = || {
        App::new("cheap", 2)
            .cpu(3000)
            .with(|template| template.priority = -10)
            .on(&["a1", "b1"])
    };
    for app in [
        cheap().behind_service(),
        cheap().volumes_in("ab"),
        cheap().min_available("1"),
    ] {
        let run = Site::legacy(&["a1", "b1"]).running(app).drain(&["a1"]);
        run.blocked_by(BlockReason::Unschedulable);
    }
}

#[test]
fn a_note_says_nothing_of_trouble_that_comes_days_after_its_pod_ran_again() {
    let mut site = Site::legacy(&["a1", "b1", "c1"]).running(App::new("api", 2).on(&["a1", "b1"]));
    site.drain_with(&["a1"], |request| {
        request.timeout = Some(Duration::from_secs(10))
    })
    .blocked_by(BlockReason::NotReady);
    site.outside(|outside| outside.pass(8 * 86_400));
    let now = site.sim.cluster.now();
    site.outside(|outside| {
        outside.edit_pod("api-1", |pod| (pod.ready, pod.created) = (false, Some(now)))
    });
    assert_eq!(
        overdue_pods(
            site.state(),
            &DrainPolicy::default(),
            now + Duration::from_secs(600)
        ),
        []
    );
}

#[test]
fn a_later_run_misses_a_custom_controllers_only_pod() {
    let mut site = Site::legacy(&["a1", "b1"]).running(App::custom("db", 1, 100_000).on(&["a1"]));
    site.drain(&["a1"]).blocked_by(BlockReason::NotReady);
    let nodes = site
        .nodes()
        .into_iter()
        .map(|node| Object::Node(Box::new(node.clone())));
    let read_anew = ClusterState::from_objects(nodes.collect(), site.state().listed.clone());
    let blockers = overdue_pods(&read_anew, &DrainPolicy::default(), site.sim.cluster.now());
    assert!(
        blockers[0].message.contains("shop/db has not replaced"),
        "{blockers:?}"
    );
}

#[test]
fn after_the_canary_one_workload_that_stays_down_stops_the_rollout() {
    let pools = "size: 6, disk: {sizeGiB: 80}, rollout: {maxSurge: 1}";
    let mut site = Site::with("size: 6")
        .running(App::new("web", 18).max_unavailable("25%"))
        .running(App::new("odd", 1));
    let home = site.pods("odd")[0].node.clone().unwrap();
    site.spoil_for(
        pools,
        Victims::Workload("odd".to_owned()),
        Symptom::RunsUnready,
    );
    let run = site.apply(pools);
    let blocker = run.blocked_by(BlockReason::CanaryFailed);
    assert!(
        blocker.message.contains("shop/odd-") && blocker.message.contains("container"),
        "{blocker:?}"
    );
    assert_eq!(
        (run.count("canary-passed"), site.ready("odd"), site.status()),
        (1, 1, PoolState::Failed)
    );
    assert!(
        site.node_names().contains(&home),
        "the machine that it had left is kept"
    );
}

/// Three nodes, of which `a1` and `b1` each hold a pod, and the first's replacement never gets ready.
fn with_a_stuck_pod() -> (Site, Run) {
    let site = Site::legacy(&["a1", "b1", "c1"]).running(App::new("api", 1).on(&["a1"]));
    let mut site = site.running(App::new("web", 1).on(&["b1"]));
    site.outside(|outside| outside.edit_node("b1", |node| node.allocatable.cpu = 100));
    site.during(When::Second(16), |outside| {
        let uid = outside
            .cluster
            .state()
            .pods()
            .find(|entry| entry.pod.name.starts_with("api-sim"))
            .unwrap()
            .pod
            .uid
            .clone();
        let crashing = UnreadyContainer {
            name: "main".to_owned(),
            waiting: Some("CrashLoopBackOff".to_owned()),
            last_exit: Some((137, "OOMKilled".to_owned())),
        };
        outside.edit_pod(&uid, |pod| {
            (pod.ready, pod.unready_container) = (false, Some(Box::new(crashing)))
        });
    });
    site.sim.cluster.timing().start = Duration::from_secs(100_000);
    let run = site.drain(&["a1"]);
    (site, run)
}

#[test]
fn a_drain_names_the_stuck_pod_and_its_cause() {
    let (_, run) = with_a_stuck_pod();
    let blocker = run.blocked_by(BlockReason::NotReady);
    assert!(blocker.pod.as_ref().unwrap().starts_with("shop/api-sim"));
    assert!(
        blocker.message.contains("CrashLoopBackOff") && blocker.message.contains("137 (OOMKilled)"),
        "{blocker:?}"
    );
}

#[test]
fn a_later_drain_moves_nothing_until_that_pod_runs_or_is_accepted() {
    let (mut site, _) = with_a_stuck_pod();
    let run = site.drain(&["b1"]);
    assert!(
        run.blocked_by(BlockReason::NotReady)
            .message
            .contains("--accept not-ready=shop/api")
    );
    assert_eq!((run.count("draining"), run.count("evicted")), (0, 0));

    site.sim.cluster.timing().start = Duration::from_secs(15);
    site.outside(|outside| outside.heal_pods());
    assert_eq!(site.drain(&["b1"]).done().count("evicted"), 1);
    assert!(site.nodes().iter().all(|node| node.moved.is_empty()));

    let (mut site, _) = with_a_stuck_pod();
    site.sim.cluster.timing().start = Duration::from_secs(15);
    site.accept(&["not-ready=shop/api"]);
    assert_eq!(site.drain(&["b1"]).done().count("evicted"), 1);
}

#[test]
fn draining_the_node_that_a_pod_is_stuck_on_moves_that_pod() {
    let (mut site, _) = with_a_stuck_pod();
    site.sim.cluster.timing().start = Duration::from_secs(15);
    site.drain(&["c1"]).done();
    assert_eq!(site.ready("api"), 1);
}

#[test]
fn status_knows_of_a_pod_that_a_drain_left_down() {
    let mut site = Site::with("size: 3").running(App::new("api", 1));
    let host = site.pods("api")[0].node.clone().unwrap();
    site.sim.cluster.timing().start = Duration::from_secs(100_000);
    site.drain_with(&[&host], |request| {
        request.timeout = Some(Duration::from_secs(20))
    })
    .blocked_by(BlockReason::NotReady);
    assert_eq!(state_of(&site), PoolState::Blocked);
    site.apply("size: 3").blocked_by(BlockReason::NotReady);
    let stuck = site.pods("api")[0].uid.clone();
    site.outside(|outside| outside.edit_pod(&stuck, |pod| pod.ready = true));
    assert_eq!(state_of(&site), PoolState::Settled);
}

#[test]
fn a_custom_controllers_pods_go_one_at_a_time_and_are_waited_for() {
    let mut site = Site::legacy(&["a1", "b1"]).running(App::custom("broker", 3, 40).on(&["a1"]));
    let run = site.drain(&["a1"]).done();
    // Each stops in 5 s, is made again after 40 s, and starts in 15 s.
    assert_eq!(
        (run.times("evicted"), run.seconds(), site.ready("broker")),
        (vec![0, 60, 120], 180, 3)
    );
}

#[test]
fn so_they_do_when_the_run_is_killed_in_between() {
    let mut site = Site::legacy(&["a1", "b1"]).running(App::custom("broker", 3, 40).on(&["a1"]));
    site.script.interrupt = Some(When::Second(20));
    assert_eq!(site.drain(&["a1"]).count("evicted"), 1);
    assert_eq!(site.drain(&["a1"]).done().times("evicted"), [40, 100]);
}

#[test]
fn a_drain_that_leaves_a_pod_with_no_node_is_not_done() {
    let mut site =
        Site::legacy(&["a1", "b1"]).running(App::new("big", 2).cpu(3000).on(&["a1", "b1"]));
    site.drain(&["a1"]).blocked_by(BlockReason::Unschedulable);
}
