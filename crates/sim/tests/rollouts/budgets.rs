//! What lets a pod go, and what holds it back.

use std::time::Duration;

use remuda_model::amount::Amount;
use remuda_model::api::{Object, PodAutoscaler, Selector};
use remuda_model::finding::BlockReason;

use crate::harness::{App, Site};

fn site() -> Site {
    Site::legacy(&["a1", "a2", "b1", "b2"])
}

#[test]
fn a_lone_replica_under_its_budget_is_foreseen() {
    let mut site = site().running(App::new("db", 1).min_available("1").on(&["a1"]));
    let rehearsal = site.plan("size: 4, replaces: {group: legacy}").rehearsal;
    let blocker = &rehearsal.blockers[0];
    assert_eq!(
        (rehearsal.completes, blocker.reason),
        (false, BlockReason::BudgetExhausted)
    );
    assert_eq!(
        (blocker.pod.as_deref(), blocker.cause.as_str()),
        (Some("shop/db-0"), "PodDisruptionBudget shop/db")
    );
}

#[test]
fn a_pod_under_two_budgets_is_never_sent_to_the_api_server() {
    let app = App::new("web", 3)
        .max_unavailable("1")
        .on(&["a1", "a2", "b1"]);
    let mut second = app.budget.clone().unwrap();
    second.name = "tier".to_owned();
    let mut site = site().running(app);
    site.outside(|outside| outside.cluster.mutate(|state, _| state.put_budget(second)));
    site.script.eviction_fault = Some(remuda_engine::Fault::Fatal(
        "an eviction was sent".to_owned(),
    ));
    let message = site
        .drain(&["a1"])
        .blocked_by(BlockReason::BudgetOverlap)
        .message
        .clone();
    assert!(
        message.contains("tier") && message.contains("web"),
        "{message}"
    );
}

#[test]
fn an_empty_selector_covers_its_namespace_and_none_covers_nothing() {
    let drain = |selector| {
        let mut app = App::new("web", 1).max_unavailable("0").on(&["a1"]);
        app.budget.as_mut().unwrap().selector = selector;
        site().running(app).drain(&["a1"])
    };
    drain(Some(Selector::default())).blocked_by(BlockReason::BudgetExhausted);
    drain(None).done();
}

#[test]
fn unready_pods_of_a_spent_budget_go_only_with_always_allow() {
    let drain = |always| {
        let mut app = App::new("web", 2).min_available("1").on(&["a1"]);
        app.budget.as_mut().unwrap().always_allows_unhealthy = always;
        let mut site = site().running(app);
        site.outside(|outside| {
            ["web-0", "web-1"].map(|pod| outside.edit_pod(pod, |pod| pod.ready = false))
        });
        site.drain(&["a1"])
    };
    drain(true).done();
    drain(false).blocked_by(BlockReason::BudgetExhausted);
}

#[test]
fn an_unready_pod_of_an_intact_budget_goes_and_its_ready_sibling_does_not() {
    let drain = |node| {
        let mut site = site().running(App::new("web", 2).min_available("1").on(&["a1", "a2"]));
        site.outside(|outside| outside.edit_pod("web-0", |pod| pod.ready = false));
        site.drain(&[node])
    };
    drain("a1").done();
    drain("a2").blocked_by(BlockReason::BudgetExhausted);
}

#[test]
fn a_pod_goes_the_moment_that_its_budget_has_room() {
    let site = site().running(App::new("web", 3).max_unavailable("1").on(&["a1", "a2"]));
    let run = site
        .running(App::new("api", 4).min_available("50%").on(&["a1", "a2"]))
        .drain(&["a1", "a2"])
        .done();
    assert_eq!(run.times("evicted"), [0, 0, 0, 15, 15, 15, 30]);
}

#[test]
fn a_workload_with_no_budget_is_paced() {
    let times = |replicas, pace: &str| {
        let mut site = site().running(App::new("web", replicas).on(&["a1"]));
        let pace = Amount::parse(pace).unwrap();
        site.drain_with(&["a1"], |request| {
            request.policy.unbudgeted_max_unavailable = pace
        })
        .done()
        .times("evicted")
    };
    assert_eq!(times(8, "25%"), [0, 0, 15, 15, 30, 30, 45, 45]);
    assert_eq!(times(2, "25%"), [0, 15]);
    assert_eq!(times(3, "100%"), [0, 0, 0]);
}

#[test]
fn a_pod_with_no_controller_needs_force_and_only_disable_eviction_ignores_budgets() {
    let mut site = site().running(App::new("bare", 1).ownerless().on(&["a1"]));
    site = site.running(App::new("db", 1).max_unavailable("0").on(&["a2"]));
    site.drain(&["a1"]).blocked_by(BlockReason::NoController);
    site.drain_with(&["a1", "a2"], |request| request.policy.force = true)
        .blocked_by(BlockReason::BudgetExhausted);
    assert_eq!(
        (site.ready("bare"), site.pods("db")[0].uid.as_str()),
        (0, "db-0")
    );
    site.drain_with(&["a2"], |request| request.policy.disable_eviction = true)
        .done();
}

#[test]
fn a_replacement_that_fits_nowhere_is_named_beside_the_budget_that_it_spends() {
    let mut site = Site::legacy(&["a1"]).running(App::new("web", 2).max_unavailable("1"));
    site.drain(&["a1"]).blocked_by(BlockReason::Unschedulable);
}

fn lone() -> (Site, App) {
    let app = App::new("db", 1).min_available("1").on(&["a1"]);
    (site().running(app.clone()), app)
}

#[test]
fn a_lone_replica_gets_a_second_pod_before_its_first_goes() {
    let (mut site, _) = lone();
    let run = site
        .drain_with(&["a1"], |request| request.policy.surge_lone_replicas = true)
        .done();
    insta::assert_snapshot!(run.story());
    assert_eq!((site.pods("db").len(), site.ready("db")), (1, 1));
}

#[test]
fn a_lone_replica_is_restored_after_a_crash_at_any_point() {
    let drain = |site: &mut Site| {
        site.drain_with(&["a1"], |request| request.policy.surge_lone_replicas = true)
    };
    for point in 0..drain(&mut lone().0).points {
        let (mut site, _) = lone();
        site.script.kill_at = Some(point);
        drain(&mut site);
        site.hand().pass(20);
        drain(&mut site).done();
        site.hand().pass(20);
        assert_eq!(
            (site.pods("db").len(), site.ready("db")),
            (1, 1),
            "killed at {point}"
        );
    }
}

#[test]
fn a_lone_replica_is_restored_when_its_second_pod_never_runs() {
    let mut site = Site::legacy(&["a1"]).running(App::new("db", 1).min_available("1"));
    let run = site.drain_with(&["a1"], |request| {
        (request.policy.surge_lone_replicas, request.timeout) =
            (true, Some(Duration::from_secs(60)))
    });
    run.blocked_by(BlockReason::Unschedulable);
    assert_eq!(
        site.pods("db")
            .iter()
            .map(|pod| pod.uid.as_str())
            .collect::<Vec<_>>(),
        ["db-0"]
    );
}

#[test]
fn a_lone_replica_under_an_hpa_is_not_scaled() {
    let (mut site, app) = lone();
    let hpa = PodAutoscaler::new("db".to_owned(), app.key().unwrap(), 1, 3);
    site.outside(|outside| {
        outside
            .cluster
            .mutate(|state, _| state.put(Object::Autoscaler(Box::new(hpa))))
    });
    let run = site.drain_with(&["a1"], |request| request.policy.surge_lone_replicas = true);
    run.blocked_by(BlockReason::BudgetExhausted);
    assert_eq!(run.count("surged"), 0);
}
