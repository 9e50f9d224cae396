//! Nothing is lost unasked: data on a machine's disks, a DaemonSet's coverage, and work that would not be done again.

use remuda_model::api::{Kind, OwnerKind, Phase, RestartPolicy};
use remuda_model::event::Event;
use remuda_model::finding::{BlockReason, WarnReason};
use remuda_model::names;

use crate::harness::{App, Run, Site, When, labels};

const REPLACED: &str = "size: 3, disk: {sizeGiB: 80}";

fn shop() -> (Site, String) {
    let site = Site::with("size: 3").running(App::new("web", 6).max_unavailable("1"));
    let first = site.node_names().remove(0);
    (site, first)
}

fn evicted_at(run: &Run, app: &str) -> Vec<u64> {
    let is_it = |event: &Event| matches!(event, Event::Evicted { pod, .. } if pod.starts_with(&format!("shop/{app}")));
    run.events
        .iter()
        .filter(|(_, event)| is_it(event))
        .map(|(second, _)| *second)
        .collect()
}

/// The other nodes are replaced, this one is kept, and the flag that the blocker prints lets it go.
#[track_caller]
fn assert_kept_until_accepted(mut site: Site, node: &str, reason: BlockReason) {
    assert!(
        site.plan(REPLACED)
            .rehearsal
            .blockers
            .iter()
            .any(|blocker| blocker.reason == reason)
    );
    let run = site.apply(REPLACED);
    let fix = run.blocked_by(reason).fix.clone();
    assert_eq!(run.count("terminating"), 2, "{}", run.story());
    assert!(!site.node(node).unschedulable);

    site.accept(&[fix
        .strip_prefix("--accept ")
        .unwrap()
        .split(' ')
        .next()
        .unwrap()]);
    assert!(site.plan(REPLACED).rehearsal.completes);
    site.apply(REPLACED).done();
    assert!(!site.node_names().iter().any(|name| name == node));
}

#[test]
fn a_local_volume_that_no_pod_mounts_keeps_its_machine() {
    let (mut site, node) = shop();
    site.outside(|outside| outside.add_local_volume("archive", &node));
    assert_kept_until_accepted(site, &node, BlockReason::LocalData);
}

#[test]
fn so_does_a_stateful_sets_host_path() {
    let (site, node) = shop();
    let db = App::new("db", 1)
        .owned_by(OwnerKind::StatefulSet)
        .writing_to_host("/mnt/db")
        .on(&[&node]);
    assert_kept_until_accepted(site.running(db), &node, BlockReason::LocalData);
}

#[test]
fn so_does_its_raw_disk_and_a_custom_controllers_host_path() {
    let raw = App::new("db", 1)
        .owned_by(OwnerKind::StatefulSet)
        .writing_to_host("/dev/nvme1n1");
    for app in [
        raw,
        App::custom("broker", 1, 5).writing_to_host("/mnt/kafka"),
    ] {
        let (site, node) = shop();
        assert_kept_until_accepted(
            site.running(app.on(&[&node])),
            &node,
            BlockReason::LocalData,
        );
    }
}

#[test]
fn a_drain_does_not_part_a_stateful_set_from_its_host_path() {
    let db = App::new("db", 1)
        .owned_by(OwnerKind::StatefulSet)
        .writing_to_host("/mnt/db")
        .on(&["a1"]);
    let run = Site::legacy(&["a1", "b1"]).running(db).drain(&["a1"]);
    run.blocked_by(BlockReason::LocalData);
    assert_eq!((run.count("evicted"), run.seconds()), (0, 0));
}

#[test]
fn no_machine_goes_while_it_is_unknown_where_the_claims_volumes_are() {
    let mut site = shop().0.running(App::new("db", 1).volumes_in("a"));
    site.outside(|outside| {
        outside
            .cluster
            .mutate(|state, _| state.listed.remove(&Kind::Volume))
    });
    let run = site.apply(REPLACED);
    run.blocked_by(BlockReason::IncompleteInput);
    assert_eq!(run.count("terminating"), 0);
}

#[test]
fn a_deployments_host_path_and_a_runtime_directory_hold_no_data() {
    let (site, node) = shop();
    let agent = App::new("agent", 1)
        .owned_by(OwnerKind::StatefulSet)
        .writing_to_host("/var/run/agent")
        .on(&[&node]);
    let shipper = App::custom("shipper", 1, 5).writing_to_host("/var/log");
    let mut site = site
        .running(App::new("cache", 1).writing_to_host("/mnt/cache"))
        .running(agent)
        .running(shipper);
    let warnings = site.plan(REPLACED).warnings;
    let of_data = Vec::from_iter(
        warnings
            .iter()
            .filter(|warning| warning.reason == WarnReason::LocalData),
    );
    assert!(
        matches!(of_data[..], [warning] if warning.message.contains("/mnt/cache")),
        "{of_data:?}"
    );
    site.apply(REPLACED).done();
}

#[test]
fn a_pool_that_shrinks_gives_up_the_machines_with_no_data() {
    for reconciler in 0..2 {
        let mut site = Site::with("size: 2, zones: [eu-west-1a]");
        let node = site.node_names().remove(reconciler);
        site.outside(|outside| outside.add_local_volume("archive", &node));
        site.apply("size: 1, zones: [eu-west-1a]").done();
        assert_eq!(site.node_names(), [node]);
    }
}

#[test]
fn a_daemon_set_that_the_new_nodes_would_not_run_blocks() {
    let (mut site, node) = shop();
    site.outside(|outside| {
        outside.edit_node(&node, |node| {
            _ = node.labels.insert("audited".to_owned(), "yes".to_owned())
        })
    });
    let agent = App::new("agent", 1)
        .owned_by(OwnerKind::DaemonSet)
        .with(|template| template.node_selector = labels(&[("audited", "yes")]));
    assert_kept_until_accepted(site.running(agent), &node, BlockReason::DaemonsetLost);
}

fn selecting_gold() -> Site {
    let agent =
        App::daemon("agent").with(|template| template.node_selector = labels(&[("tier", "gold")]));
    Site::with("size: 3, labels: {tier: gold}")
        .running(App::new("web", 6))
        .running(agent)
}

#[test]
fn so_does_one_whose_label_is_removed_in_place() {
    let mut site = selecting_gold();
    let blockers = site.plan("size: 3").rehearsal.blockers;
    assert!(
        !blockers.is_empty()
            && blockers
                .iter()
                .all(|blocker| blocker.reason == BlockReason::DaemonsetLost),
        "{blockers:?}"
    );
    assert!(
        site.plan("size: 3, labels: {tier: gold, team: shop}")
            .rehearsal
            .completes
    );
    site.apply("size: 3").blocked_by(BlockReason::DaemonsetLost);
    assert!(
        site.nodes()
            .iter()
            .all(|node| node.label("tier") == Some("gold"))
    );
    site.accept(&["daemonset-lost=shop/agent"]);
    assert!(site.plan("size: 3").rehearsal.completes);
}

#[test]
fn so_does_one_that_a_renamed_pool_would_not_run() {
    let mut site = selecting_gold();
    site.options.prune = true;
    let blockers = site.plan("{name: other, size: 3}").rehearsal.blockers;
    assert!(
        blockers
            .iter()
            .any(|blocker| blocker.reason == BlockReason::DaemonsetLost),
        "{blockers:?}"
    );
    site.apply("{name: other, size: 3, labels: {tier: gold}}")
        .done();
}

#[test]
fn one_that_selects_the_pool_does_not() {
    let agent = App::daemon("agent")
        .with(|template| template.node_selector = labels(&[(names::POOL, "main")]));
    shop().0.running(agent).apply(REPLACED).done();
}

#[test]
fn nor_does_one_that_follows_hardware_which_an_agent_finds() {
    let (mut site, node) = shop();
    let has_gpu = labels(&[("nvidia.com/gpu.present", "true")]);
    site.outside(|outside| outside.edit_node(&node, |node| node.labels.extend(has_gpu.clone())));
    let plugin = App::daemon("plugin").with(|template| template.node_selector = has_gpu);
    assert!(site.running(plugin).plan(REPLACED).rehearsal.completes);
}

#[test]
fn a_static_pod_gets_a_warning() {
    let (site, node) = shop();
    let mut site = site.running(
        App::new("proxy", 1)
            .ownerless()
            .with(|template| template.mirror = true)
            .on(&[&node]),
    );
    let plan = site.plan(REPLACED);
    assert!(
        plan.rehearsal.completes
            && plan
                .warnings
                .iter()
                .any(|warning| warning.reason == WarnReason::StaticPod)
    );
}

#[test]
fn a_pod_whose_eviction_is_final_keeps_its_node_until_the_deadline() {
    let step = || App::custom("step", 1, 0).never_restarting();
    let marked = |key, value| App::new("session", 1).annotated(key, value);
    for (app, reason) in [
        (App::job("train", 1, 0), BlockReason::RunningJob),
        (step(), BlockReason::RunningJob),
        (
            step().with(|template| template.restart_policy = RestartPolicy::OnFailure),
            BlockReason::RunningJob,
        ),
        (
            marked("karpenter.sh/do-not-disrupt", "true"),
            BlockReason::DoNotEvict,
        ),
        (
            marked("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
            BlockReason::DoNotEvict,
        ),
    ] {
        let (site, node) = shop();
        assert_kept_until_accepted(site.running(app.on(&[&node])), &node, reason);
    }
}

#[test]
fn a_job_that_ends_in_time_is_waited_for() {
    let site = Site::legacy(&["a1", "b1"]).running(App::new("web", 2).on(&["a1"]));
    let mut site = site.running(App::job("train", 1, 0).finishing_after(700).on(&["a1"]));
    let run = site.drain(&["a1"]).done();
    assert_eq!((evicted_at(&run, "web"), run.seconds()), (vec![0, 15], 400));
    assert_eq!(run.count("evicted"), 2);
}

#[test]
fn a_node_is_not_drained_before_an_evicted_pod_that_has_ended_is_gone() {
    let mut site = Site::legacy(&["a1", "b1"]).running(App::new("web", 1).on(&["a1"]));
    site.during(When::Second(1), |outside| {
        outside.edit_pod("web-0", |pod| pod.phase = Phase::Succeeded)
    });
    assert_eq!(site.drain(&["a1"]).done().times("drained"), [5]);
}

#[test]
fn a_job_needs_no_room_elsewhere_to_be_waited_for() {
    let (site, node) = shop();
    let train = App::job("train", 1, 0)
        .with(|template| template.node_selector = labels(&[(names::HOSTNAME, &node)]))
        .on(&[&node]);
    let blockers = site.running(train).plan(REPLACED).rehearsal.blockers;
    assert_eq!(
        Vec::from_iter(blockers.iter().map(|blocker| blocker.reason)),
        [BlockReason::RunningJob]
    );
}

#[test]
fn a_job_loses_no_more_pods_than_it_has_retries() {
    let mut site = Site::legacy(&["a1", "b1"]).running(App::job("train", 4, 2).on(&["a1"]));
    let run = site.drain(&["a1"]);
    run.blocked_by(BlockReason::RunningJob);
    assert_eq!(evicted_at(&run, "train").len(), 2);
}

#[test]
fn a_job_with_retries_goes_last_with_a_warning() {
    let site = Site::legacy(&["a1", "a2", "b1"]).running(App::new("web", 3).on(&["a1"]));
    let run = site
        .running(App::job("train", 1, 6).on(&["a2"]))
        .drain(&["a1", "a2"])
        .done();
    assert!(
        evicted_at(&run, "train")[0] >= evicted_at(&run, "web")[2],
        "{}",
        run.story()
    );

    for host in 0..3 {
        let site = shop().0;
        let node = site.node_names().remove(host);
        let mut site = site.running(App::job("train", 1, 6).on(&[&node]));
        assert!(
            site.plan(REPLACED)
                .warnings
                .iter()
                .any(|warning| warning.reason == WarnReason::RunningJob)
        );
        let run = site.apply(REPLACED).done();
        let last = run
            .events
            .iter()
            .rfind(|(_, event)| matches!(event, Event::Drained { .. }))
            .unwrap();
        assert_eq!(last.1, Event::Drained { node });
    }
}
