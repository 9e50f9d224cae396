//! Pods that need a particular place: volumes, and room that only an old node has.

use remuda_model::amount::Amount;
use remuda_model::api::{Attachment, Budget, BudgetLimit, Object, Selector};
use remuda_model::event::Event;
use remuda_model::finding::BlockReason;
use remuda_model::names::HOSTNAME;

use crate::harness::{App, Site, When, labels};

const REPLACED: &str = "size: 3, disk: {sizeGiB: 80}, rollout: {maxSurge: 1}";

#[test]
fn a_pod_with_a_volume_moves_once_its_zone_has_a_new_node() {
    let mut site =
        Site::with("size: 3").running(App::new("db", 3).volumes_in("abc").max_unavailable("1"));
    let run = site.apply(REPLACED).done();
    let ready = run.times("node-ready");
    let evicted = run.times("evicted");
    let terminated = run.times("terminating");
    assert_eq!(evicted, ready);
    // It takes five seconds to stop, and five more to detach.
    assert!(
        evicted
            .iter()
            .zip(terminated)
            .all(|(evicted, terminated)| terminated >= evicted + 10)
    );
    assert!(
        site.pods("db")
            .iter()
            .all(|pod| pod.is_healthy() && pod.scheduled_at == pod.created)
    );
}

#[test]
fn the_only_pod_may_be_in_any_zone() {
    for zone in ["a", "b", "c"] {
        let site = Site::with("size: 3").running(App::new("db", 1).volumes_in(zone));
        let host = site.pods("db")[0].node.clone().unwrap();
        let mut site = site.running(App::new("web", 2).on(&[host]));
        assert_eq!(site.apply(REPLACED).done().count("evicted"), 3);
    }
}

#[test]
fn with_no_surge_the_successor_comes_in_the_zone_of_the_volume() {
    let mut site =
        Site::with("size: 3").running(App::new("db", 3).volumes_in("abc").max_unavailable("1"));
    site.apply("size: 3, disk: {sizeGiB: 80}, rollout: {maxSurge: 0, maxUnavailable: 1}")
        .done();
    assert_eq!(site.ready("db"), 3);
}

#[test]
fn a_zone_that_holds_a_volume_is_not_given_up() {
    let mut site = Site::with("size: 3").running(App::new("db", 1).volumes_in("c"));
    let run = site.apply("size: 3, zones: [eu-west-1a, eu-west-1b]");
    assert!(
        run.blocked_by(BlockReason::Unschedulable)
            .message
            .contains("data-db-0")
    );
    assert_eq!(run.count("evicted"), 0);
}

#[test]
fn a_machine_is_terminated_only_once_its_volumes_have_detached() {
    let mut site = Site::legacy(&["a1"]);
    let attachment = Object::Attachment(Attachment {
        name: "stuck".into(),
        node: "a1".into(),
        ..Attachment::default()
    });
    site.outside(|outside| {
        outside
            .cluster
            .mutate(|state, _| state.put(attachment.clone()))
    });
    let pools = "size: 1, replaces: {group: legacy}";
    site.apply(pools).blocked_by(BlockReason::VolumeAttached);
    site.during(When::Second(3), move |outside| {
        outside.cluster.mutate(|state, _| state.remove(&attachment))
    });
    assert_eq!(site.apply(pools).done().times("terminating"), [3]);
}

#[test]
fn a_cordon_is_lifted_for_a_pod_that_stays_pending() {
    let mut site = Site::with("size: 3").running(App::new("web", 3).cpu(1000));
    site.during(When::After("canary-passed", 1), |outside| {
        outside.deploy(&App::new("burst", 2).cpu(2500))
    });
    let run = site.apply(REPLACED).done();
    let is_lift = |(_, event): &&(u64, Event)| matches!(event, Event::Uncordoned { pod: Some(pod), .. } if pod.contains("burst"));
    assert_eq!(
        run.events.iter().find(is_lift).map(|event| event.0),
        Some(run.times("canary-passed")[0] + 15)
    );
    assert_eq!((site.ready("burst"), site.ready("web")), (2, 3));
}

#[test]
fn no_pod_takes_the_room_of_one_that_is_replaced_only_once_it_has_stopped() {
    // Both fit the empty node in zone c, but not together, and only `web` could go elsewhere.
    let mut site = Site::legacy(&["a1", "c1"])
        .running(App::new("filler", 1).cpu(300).on(&["a1"]))
        .running(App::new("db", 1).cpu(2100).volumes_in("c").on(&["c1"]))
        .running(App::new("web", 1).cpu(1800).on(&["c1"]));
    let zones = "zones: [eu-west-1a, eu-west-1c]";
    site.apply(&format!(
        "size: 2, {zones}, replaces: {{group: legacy}}, rollout: {{maxSurge: 2, canary: false}}"
    ))
    .done();
    assert!(
        site.pods("db")
            .iter()
            .all(|pod| pod.is_healthy() && pod.scheduled_at == pod.created)
    );
}

#[test]
fn a_budget_that_was_spent_on_another_workloads_pod_is_not_to_be_loosened() {
    let namespace = App::new("one", 1).key().unwrap().namespace;
    let shared =
        |app: App| app.with(|template| template.labels.extend(labels(&[("role", "broker")])));
    let mut site = Site::legacy(&["a1", "b1"])
        .running(
            shared(App::new("one", 1))
                .on(&["a1"])
                .with(|template| template.node_selector = labels(&[(HOSTNAME, "a1")])),
        )
        .running(shared(App::new("two", 1)).on(&["b1"]));
    site.outside(|outside| {
        outside.cluster.mutate(|state, _| {
            state.put_budget(Budget {
                namespace: namespace.clone(),
                name: "brokers".into(),
                selector: Some(Selector {
                    labels: labels(&[("role", "broker")]),
                    ..Selector::default()
                }),
                limit: Some(BudgetLimit::MinAvailable(Amount::Count(1))),
                ..Budget::default()
            })
        })
    });
    site.drain_with(&["a1"], |request| request.awaits_replacements = false)
        .done();
    // Or else the moved pod alone would stop the next drain.
    site.accept(&["not-ready=shop/one"]);
    let run = site.drain(&["b1"]);
    let cause = run.blocked_by(BlockReason::Unschedulable);
    assert!(cause.pod.as_ref().unwrap().contains("/one-"));
    assert_eq!(run.blocked_by(BlockReason::BudgetExhausted).fix, cause.fix);
}

#[test]
fn a_preempted_daemon_waits_for_room_and_comes_back() {
    let urgent = App::new("urgent", 1)
        .cpu(3000)
        .with(|template| template.priority = 1000);
    let mut site = Site::legacy(&["a1"])
        .running(App::daemon("agent").cpu(2000))
        .running(urgent.clone());
    let hosts = |site: &Site| Vec::from_iter(site.pods("agent").iter().map(|pod| pod.node.clone()));
    site.outside(|outside| outside.pass(60));
    assert_eq!(hosts(&site), [None]);
    site.outside(|outside| {
        outside.cluster.scale(&urgent.key().unwrap(), 0);
        outside.pass(60);
    });
    assert_eq!(hosts(&site), [Some("a1".to_owned())]);
}
