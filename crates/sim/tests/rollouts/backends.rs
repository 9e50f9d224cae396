//! What differs between backends: spans, groups that keep no size, Windows, and a backend's own update.

use std::time::Duration;

use remuda_engine::{Cluster, EventSink, Outcome, run};
use remuda_model::api::Taint;
use remuda_model::event::Event;
use remuda_model::finding::{BlockReason, WarnReason};
use remuda_model::names;
use remuda_model::report::Action;
use remuda_planner::decide::Task;

use crate::harness::{App, Site, When, labels};

fn spans(site: &Site) -> Vec<String> {
    let inventory = site.inventory();
    let mut spans: Vec<_> = inventory
        .groups
        .iter()
        .filter_map(|group| Some(group.owned.as_ref()?.zone.clone()))
        .collect();
    spans.sort();
    spans
        .iter()
        .map(|span| span.replace("eu-west-1", ""))
        .collect()
}

#[test]
fn a_managed_pool_is_one_group_and_stays_balanced() {
    let mut site =
        Site::with("backend: eks, size: 9").running(App::new("web", 9).max_unavailable("1"));
    assert_eq!(
        (spans(&site), site.zone_counts()),
        (vec!["a+b+c".to_owned()], [3, 3, 3])
    );
    assert_eq!(
        site.apply("backend: eks, size: 9, instanceTypes: [m7i.xlarge]")
            .done()
            .launched(),
        9
    );
    assert_eq!((spans(&site).len(), site.zone_counts()), (1, [3, 3, 3]));
    site.apply("backend: eks, size: 3, instanceTypes: [m7i.xlarge]")
        .done();
    assert_eq!((site.zone_counts(), site.ready("web")), ([1, 1, 1], 9));
}

#[test]
fn zonal_volumes_get_a_managed_group_in_each_zone_with_the_next_generation() {
    let mut site = Site::with("backend: eks, size: 3")
        .running(App::new("db", 3).volumes_in("abc").max_unavailable("1"));
    assert_eq!(
        site.plan("backend: eks, size: 3").pools[0].action,
        Action::None
    );
    site.apply("backend: eks, size: 3, disk: {sizeGiB: 40}")
        .done();
    assert_eq!(spans(&site), ["a", "b", "c"]);
    assert_eq!(site.ready("db"), 3);
}

#[test]
fn a_new_zone_gets_a_group_beside_the_one_that_spans_the_others() {
    let mut site = Site::with("backend: eks, size: 4, zones: [eu-west-1a, eu-west-1b]");
    let run = site.apply("backend: eks, size: 6").done();
    assert_eq!((run.launched(), run.count("terminating")), (2, 0));
    assert_eq!(
        (spans(&site), site.zone_counts()),
        (vec!["a+b".to_owned(), "c".to_owned()], [2, 2, 2])
    );
}

#[test]
fn a_pool_moves_between_backends_though_killed_at_any_point() {
    for (from, to) in [("asg", "eks"), ("eks", "ec2"), ("ec2", "asg")] {
        let site = || {
            Site::with(&format!("backend: {from}, size: 3"))
                .running(App::new("web", 3).max_unavailable("1"))
        };
        let moved = format!("backend: {to}, size: 3");
        for point in (0..site().apply(&moved).done().points).step_by(7) {
            let mut site = site();
            site.script.kill_at = Some(point);
            site.apply(&moved);
            site.apply(&moved).done();
            assert!(
                site.inventory()
                    .groups
                    .iter()
                    .all(|group| group.owned.as_ref().unwrap().backend == to)
            );
            assert_eq!(
                (site.zone_counts(), site.ready("web")),
                ([1, 1, 1], 3),
                "{from} to {to} at {point}"
            );
        }
    }
}

#[test]
fn a_single_machine_that_dies_is_replaced_by_the_next_apply() {
    let mut site = Site::with("backend: ec2, size: 3");
    let dead = site.node_names().remove(1);
    site.outside(|outside| {
        outside.reclaim(&dead);
        outside.pass(300);
    });
    assert_eq!(site.inventory().machines.len(), 2);
    assert_eq!(site.apply("backend: ec2, size: 3").done().launched(), 1);
    assert_eq!(site.zone_counts(), [1, 1, 1]);
    assert!(!site.node_names().contains(&dead));
}

#[test]
fn a_managed_group_gets_an_evicting_taint_only_after_its_nodes_are_clear() {
    let pools = |taints: &str| {
        format!(
            "{{name: main, backend: eks, size: 2, taints: [{taints}]}}, {{name: spare, size: 2}}"
        )
    };
    let mut site = Site::with(&pools(""));
    let hosts: Vec<_> = site
        .node_names()
        .into_iter()
        .filter(|name| name.starts_with("main"))
        .collect();
    site = site.running(App::new("web", 4).max_unavailable("1").on(&hosts));
    let run = site.apply(&pools("'team=ml:NoExecute'")).done();
    assert_eq!((run.count("evicted"), run.count("group-updated")), (4, 1));
    assert!(
        run.times("group-updated")[0] >= *run.times("node-updated").last().unwrap(),
        "{}",
        run.story()
    );
}

fn mixed(version: &str) -> String {
    let common = format!("backend: eks, size: 2, kubernetesVersion: '{version}'");
    format!(
        "{{name: linux, {common}}}, {{name: win, {common}, nodeRole: win, amiType: WINDOWS_CORE_2022_x86_64}}"
    )
}

#[test]
fn linux_and_windows_go_up_a_minor_version_though_windows_takes_twelve_minutes_to_join() {
    let on = |os: &str| labels(&[(names::OS, os)]);
    let iis = App::new("iis", 2).max_unavailable("1").with(|template| {
        template.node_selector = on("windows");
        template.node_selector.extend(labels(&[(
            "node.kubernetes.io/windows-build",
            "10.0.20348",
        )]));
        template.containers[0]
            .requests
            .set("vpc.amazonaws.com/PrivateIPv4Address", "1")
            .unwrap();
    });
    let dns = App::new("dns", 2)
        .max_unavailable("1")
        .with(|template| template.node_selector = on("linux"));
    let mut site = Site::with(&mixed("1.33")).running(iis).running(dns);
    site.sim.cluster.timing().windows_boot = Duration::from_secs(12 * 60);

    let run = site.apply(&mixed("1.34")).done();
    assert!(
        run.seconds() > 24 * 60 && run.launched() == 4,
        "{}",
        run.story()
    );
    assert!(
        site.nodes()
            .iter()
            .all(|node| node.minor_version().as_deref() == Some("1.34"))
    );
    assert_eq!((site.ready("iis"), site.ready("dns")), (2, 2));
}

#[test]
fn windows_needs_linux_nodes_for_dns() {
    let windows = "{name: win, size: 1, nodeRole: win, amiType: WINDOWS_CORE_2022_x86_64}";
    let alone = Site::of([]).plan(windows).rehearsal;
    assert_eq!(
        (alone.completes, alone.blockers[0].reason),
        (false, BlockReason::Prerequisite)
    );

    let one = Site::legacy(&["a1"]).plan(windows);
    assert!(one.rehearsal.completes && one.warnings[0].reason == WarnReason::Prerequisite);
    assert_eq!(
        Site::legacy(&["a1"])
            .plan(&format!("{windows}, {{name: linux, size: 1}}"))
            .warnings,
        []
    );

    let mut tainted = Site::legacy(&["a1"]);
    let taint = Taint::bare("gpu", remuda_model::api::Effect::NoSchedule);
    tainted.outside(|outside| outside.edit_node("a1", |node| node.taints.push(taint)));
    assert!(!tainted.plan(windows).rehearsal.completes);
}

#[test]
fn a_busy_group_is_waited_for_and_not_written_to() {
    let mut site = Site::with("backend: eks, size: 3");
    let set_busy = |doing: Option<&'static str>| {
        move |outside: &mut crate::harness::Outside<'_>| {
            outside.cluster.mutate(|_, cloud| {
                let group = cloud.inventory().groups[0].id.clone();
                cloud.set_busy(&group, doing);
            });
        }
    };
    site.outside(set_busy(Some("being updated")));
    site.during(When::Second(200), set_busy(None));
    let run = site
        .apply("backend: eks, size: 4, tags: {team: web}")
        .done();
    assert_eq!(
        (run.times("launching"), run.times("group-updated")),
        (vec![200], vec![200])
    );
}

const OWN_UPDATE: &str = "backend: eks, size: 3, rollout: {strategy: eksUpdate}";

struct Listener(Vec<Event>);

impl EventSink for Listener {
    fn event(&mut self, _: Duration, event: &Event) {
        self.0.push(event.clone());
    }
}

/// Runs without the checker, whose invariants a backend's own update does not promise.
fn hand_over(site: &mut Site, pools: &str) -> (Outcome, Vec<Event>) {
    let prepared = site.prepare(pools).1;
    let mut listener = Listener(Vec::new());
    site.sim = site.sim.fork();
    site.sim.begin(&prepared.intent, &prepared.record);
    let task = Task::Apply(prepared.intent);
    (
        run(
            &task,
            &mut site.sim.cluster,
            Some(&mut site.sim.backend),
            &mut listener,
        )
        .0,
        listener.0,
    )
}

#[test]
fn the_backends_own_update_keeps_the_group_and_replaces_its_machines() {
    let mut site = Site::with(&format!("{OWN_UPDATE}, kubernetesVersion: '1.33'"));
    site = site.running(App::new("web", 6).max_unavailable("1"));
    let group = site.inventory().groups[0].id.clone();
    let plan = site.plan(OWN_UPDATE);
    assert!(
        plan.rehearsal.completes && plan.rehearsal.evictions == 6,
        "{:?}",
        plan.rehearsal
    );
    assert!(
        plan.pools[0]
            .notes
            .iter()
            .any(|note| note.contains("does not keep maxSurge, the canary"))
    );

    let (outcome, events) = hand_over(&mut site, OWN_UPDATE);
    assert_eq!(outcome, Outcome::Done);
    assert_eq!(
        events
            .iter()
            .filter(|event| matches!(event, Event::Delegated { .. }))
            .count(),
        1
    );
    assert!(
        !events
            .iter()
            .any(|event| matches!(event, Event::Evicted { .. } | Event::Launching { .. }))
    );
    assert_eq!(
        Vec::from_iter(site.inventory().groups.iter().map(|group| group.id.clone())),
        [group]
    );
    let versions: Vec<_> = site
        .nodes()
        .iter()
        .filter_map(|node| node.minor_version())
        .collect();
    assert_eq!(
        (versions, site.ready("web")),
        (vec!["1.34".to_owned(); 3], 6)
    );
    assert_eq!(site.plan(OWN_UPDATE).pools[0].action, Action::None);
}

#[test]
fn the_backends_own_update_is_not_started_against_a_blocker() {
    let mut site = Site::with(&format!("{OWN_UPDATE}, kubernetesVersion: '1.33'"));
    site = site.running(App::new("lone", 1).min_available("1"));
    let started = site.sim.cluster.now();
    let (outcome, _) = hand_over(&mut site, OWN_UPDATE);
    assert!(
        matches!(&outcome, Outcome::Blocked(found) if found[0].reason == BlockReason::BudgetExhausted)
    );
    assert_eq!(
        (
            site.inventory().groups[0].backend_update.clone(),
            site.sim.cluster.now()
        ),
        (None, started)
    );
}

#[test]
fn a_failed_update_is_reported_and_the_next_apply_tries_again() {
    let mut site = Site::with(&format!("{OWN_UPDATE}, kubernetesVersion: '1.33'"));
    site = site.running(App::new("web", 3).max_unavailable("1"));
    site.spoil(OWN_UPDATE, |defects| &mut defects.broken_pods);
    let (outcome, _) = hand_over(&mut site, OWN_UPDATE);
    assert!(
        matches!(&outcome, Outcome::Blocked(found) if found[0].reason == BlockReason::UpdateFailed),
        "{outcome:?}"
    );

    site.sim.cluster.set_defects(Default::default());
    let unready: Vec<_> = site
        .pods("web")
        .iter()
        .filter(|pod| !pod.ready)
        .map(|pod| pod.uid.clone())
        .collect();
    site.outside(|outside| {
        unready
            .iter()
            .for_each(|uid| outside.edit_pod(uid, |pod| pod.ready = true));
        outside.pass(60);
    });
    assert_eq!(hand_over(&mut site, OWN_UPDATE).0, Outcome::Done);
    assert_eq!((site.nodes().len(), site.ready("web")), (3, 3));
}

#[test]
fn what_the_backends_update_cannot_change_is_replaced_by_remuda() {
    let mut site = Site::with(OWN_UPDATE);
    let run = site
        .apply(&format!("{OWN_UPDATE}, instanceTypes: [m7i.xlarge]"))
        .done();
    assert!(
        run.pools[0]
            .notes
            .iter()
            .any(|note| note.contains("cannot change instanceTypes"))
    );
    assert_eq!((run.launched(), run.count("delegated")), (3, 0));
}

#[test]
fn an_update_that_is_running_is_waited_for_although_the_file_has_gone_back() {
    let mut site = Site::with(OWN_UPDATE).running(App::new("web", 3).max_unavailable("1"));
    site.script.interrupt = Some(When::Second(150));
    assert_eq!(
        site.apply(&format!("{OWN_UPDATE}, disk: {{sizeGiB: 80}}"))
            .count("delegated"),
        1
    );
    let run = site.apply("backend: eks, size: 3").done();
    assert!(
        run.times("pool-started")[0] > 0 && run.launched() == 3,
        "{}",
        run.story()
    );
}

#[test]
fn an_empty_group_is_handed_over_too() {
    let empty = OWN_UPDATE.replace("size: 3", "size: 0");
    let mut site = Site::with(OWN_UPDATE);
    site.apply(&empty).done();
    assert_eq!(
        site.apply(&format!("{empty}, disk: {{sizeGiB: 80}}"))
            .done()
            .count("delegated"),
        1
    );
}
