//! Pools whose machines are targets of a load balancer.

use std::time::Duration;

use fastrand::Rng;
use remuda_engine::{Backend, Cluster, Outcome};
use remuda_model::api::HostPort;
use remuda_model::finding::BlockReason;
use remuda_model::targets::TargetHealth;

use crate::harness::weather::Weather;
use crate::harness::{App, Site, When};

const POOL: &str =
    "targetGroups: ['arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/web/0a1b']";

fn pool(more: &str) -> String {
    format!("size: 3, {POOL}, {more}")
}

fn replaced() -> String {
    pool("disk: {sizeGiB: 80}")
}

fn shop() -> Site {
    Site::with(&pool("")).running(App::new("web", 3).max_unavailable("1"))
}

fn unhealthy() -> TargetHealth {
    TargetHealth::Unhealthy("Health checks failed".to_owned())
}

fn registered(site: &Site) -> usize {
    site.inventory()
        .machines
        .iter()
        .filter(|machine| machine.targets.iter().all(|status| status.is_registered()))
        .count()
}

fn is_on_record(site: &Site) -> bool {
    site.state()
        .records
        .values()
        .any(|record| !record.deregistered.is_empty())
}

#[test]
fn a_machine_is_deregistered_for_the_whole_wait_before_its_first_pod_goes() {
    let mut site = shop();
    site.during(When::After("left-load-balancers", 1), |outside| {
        let listed = outside.backend.list(&[]).unwrap();
        let out = Vec::from_iter(
            listed
                .machines
                .iter()
                .filter(|machine| !machine.targets[0].is_registered()),
        );
        let [machine] = out[..] else {
            panic!("{out:?}")
        };
        let (id, node) = outside
            .cluster
            .state()
            .node_of_machine(&machine.id)
            .unwrap();
        assert!(
            node.is_out_of_load_balancers()
                && outside
                    .cluster
                    .state()
                    .pods_on(id)
                    .all(|entry| entry.pod.is_healthy())
        );
    });
    let run = site
        .apply(&pool(
            "disk: {sizeGiB: 80}, rollout: {loadBalancerWait: 90s}",
        ))
        .done();
    assert_eq!(
        run.times("evicted")[0] - run.times("left-load-balancers")[0],
        90
    );
    assert_eq!((registered(&site), is_on_record(&site)), (3, false));
}

#[test]
fn a_node_that_a_person_has_labelled_still_leaves_its_target_groups_first() {
    let mut site = shop();
    for name in site.node_names() {
        let label = remuda_model::names::EXCLUDE_FROM_LOAD_BALANCERS.to_owned();
        site.outside(|outside| {
            outside.edit_node(&name, |node| {
                _ = node.labels.insert(label, "true".to_owned())
            })
        });
    }
    let run = site
        .apply(&pool(
            "disk: {sizeGiB: 80}, rollout: {loadBalancerWait: 90s}",
        ))
        .done();
    assert!(
        run.times("evicted")[0] >= run.times("draining")[0] + 90,
        "{}",
        run.story()
    );
}

#[test]
fn a_generation_whose_targets_stay_unhealthy_fails_its_canary_with_nothing_drained() {
    let mut site = shop();
    site.outside(|outside| {
        outside
            .cluster
            .mutate(|_, cloud| cloud.new_targets = Some(unhealthy()))
    });
    let run = site.apply(&replaced());
    let message = &run.blocked_by(BlockReason::CanaryFailed).message;
    assert!(
        message.contains("is not a healthy target of web: Health checks failed"),
        "{message}"
    );
    assert_eq!(
        (run.count("evicted"), run.count("left-load-balancers")),
        (0, 0)
    );
}

#[test]
fn a_target_group_with_no_healthy_target_holds_nothing_up() {
    let mut site = Site::with("size: 1");
    site.outside(|outside| {
        outside
            .cluster
            .mutate(|_, cloud| cloud.new_targets = Some(unhealthy()))
    });
    assert_eq!(site.apply(&replaced()).done().launched(), 3);
}

/// One pod on each node takes the traffic at a host port, so a new node is unhealthy until it has one.
fn ingress() -> Site {
    let port = HostPort {
        port: 80,
        protocol: "TCP".to_owned(),
        address: None,
    };
    let app = App::new("ingress", 3)
        .one_per_node()
        .with(|template| template.containers[0].host_ports.push(port));
    let mut site = Site::with(&pool("")).running(app.max_unavailable("3"));
    site.outside(|outside| {
        outside
            .cluster
            .mutate(|_, cloud| cloud.new_targets = Some(unhealthy()))
    });
    site
}

#[test]
fn where_health_follows_pods_the_next_node_waits_for_the_last_ones_pod_to_be_a_healthy_target() {
    let replaced = pool("disk: {sizeGiB: 80}, rollout: {maxSurge: 3}");
    let mut site = ingress();
    let run = site.apply(&replaced);
    assert!(
        run.blocked_by(BlockReason::LastTarget)
            .message
            .contains("Target group web")
    );
    assert_eq!((run.count("evicted"), site.ready("ingress")), (1, 3));

    let mut site = ingress();
    for second in (10..3000).step_by(10) {
        site.during(When::Second(second), |outside| {
            let listed = outside.backend.list(&[]).unwrap();
            let state = outside.cluster.state();
            let has_pod = |id: &str| {
                state
                    .node_of_machine(id)
                    .is_some_and(|(id, _)| state.pods_on(id).any(|entry| entry.pod.is_healthy()))
            };
            let due = Vec::from_iter(listed.machines.iter().filter(|machine| {
                machine.targets[0].health == unhealthy() && has_pod(&machine.id)
            }));
            outside.cluster.mutate(|_, cloud| {
                due.iter().for_each(|machine| {
                    cloud.set_target_health(&machine.id, &TargetHealth::Healthy)
                })
            });
            let healthy = listed
                .machines
                .iter()
                .filter(|machine| machine.targets[0].health == TargetHealth::Healthy);
            assert!(healthy.count() >= 2);
        });
    }
    assert_eq!(site.apply(&replaced).done().count("evicted"), 3);
}

#[test]
fn a_drain_that_is_called_off_puts_back_its_own_target_and_not_a_persons() {
    for is_paused in [false, true] {
        let mut site = shop();
        let theirs = site.inventory().machines[2].id.clone();
        site.outside(|outside| {
            outside
                .cluster
                .mutate(|_, cloud| cloud.set_target_health(&theirs, &TargetHealth::Absent))
        });
        let when = When::After("left-load-balancers", 1);
        if is_paused {
            site.during(when, |outside| outside.set_paused(true));
        } else {
            site.script.interrupt = Some(when);
        }
        assert_ne!(site.apply(&replaced()).outcome, Outcome::Done);
        let out = Vec::from_iter(
            site.inventory()
                .machines
                .iter()
                .filter(|machine| !machine.targets[0].is_registered())
                .cloned(),
        );
        assert_eq!(
            (
                Vec::from_iter(out.iter().map(|machine| &machine.id)),
                is_on_record(&site)
            ),
            (vec![&theirs], false)
        );
    }
}

#[test]
fn killed_at_any_write_and_then_sent_back_no_machine_stays_out() {
    for point in 0..shop().apply(&replaced()).done().points {
        let mut site = shop();
        site.script.kill_at = Some(point);
        assert!(site.apply(&replaced()).killed);
        site.apply(&pool("")).done();
        assert_eq!(
            (registered(&site), site.nodes().len(), is_on_record(&site)),
            (3, 3, false),
            "{point}"
        );
    }
}

#[test]
fn in_bad_weather_every_machine_ends_as_a_target() {
    for seed in 0..30 {
        let mut site = if seed % 2 == 0 {
            shop()
        } else {
            shop().running(
                App::new("edge", 3)
                    .one_per_node()
                    .behind_load_balancer(true),
            )
        };
        site.script.weather = Some(Weather::new(
            Rng::with_seed(seed),
            site.sim.cluster.now() + Duration::from_secs(1800),
        ));
        assert!(
            (0..20).any(|_| site.apply(&replaced()).outcome == Outcome::Done),
            "{seed}"
        );
        assert_eq!(
            (registered(&site), site.nodes().len(), is_on_record(&site)),
            (3, 3, false),
            "{seed}"
        );
    }
}
