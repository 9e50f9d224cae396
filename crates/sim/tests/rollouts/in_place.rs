//! Labels, taints and tags change without a new machine, and pods keep off the nodes that they would have to leave.

use remuda_model::api::{NodeEdit, Pod};
use remuda_model::finding::BlockReason;
use remuda_model::names;
use remuda_model::report::Action;

use crate::harness::{App, Site, When};

#[test]
fn labels_taints_and_tags_come_and_go_in_place() {
    let mut site =
        Site::with("size: 3, labels: {old: x}, tags: {cost: a}").running(App::new("web", 3));
    let first = site.node_names().remove(0);
    site.outside(|outside| {
        outside.edit_node(&first, |node| {
            _ = node.labels.insert("theirs".into(), "x".into())
        })
    });
    let run = site
        .apply("size: 3, labels: {new: x}, taints: ['team=ml:NoSchedule'], tags: {cost: b}")
        .done();
    assert_eq!(
        (run.pools[0].action, run.launched(), run.count("evicted")),
        (Action::Update, 0, 0)
    );
    let node = site.node(&first);
    assert_eq!(
        [node.label("old"), node.label("new"), node.label("theirs")],
        [None, Some("x"), Some("x")]
    );
    site.apply("size: 3").done();
    assert!(
        site.nodes()
            .iter()
            .all(|node| node.taints.is_empty() && node.label("new").is_none())
    );
}

#[test]
fn a_tag_changes_groups_and_no_node() {
    let run = Site::with("size: 3, tags: {cost-centre: a}")
        .apply("size: 3, tags: {cost-centre: b}")
        .done();
    assert_eq!(
        (
            run.count("group-updated"),
            run.count("node-updated"),
            run.launched()
        ),
        (3, 0, 0)
    );
    assert!(!run.pools[0].changes[0].replaces_nodes);
}

#[test]
fn empty_settings_and_another_order_are_no_change() {
    let mut site = Site::with("size: 3, disk: {sizeGiB: 80}");
    let same = "taints: [], disk: {type: gp3, sizeGiB: 80}, labels: {}, zones: [eu-west-1c, eu-west-1a, eu-west-1b], size: 3";
    assert!(!site.plan(same).has_changes());
}

#[test]
fn a_machine_launched_later_gets_the_new_labels() {
    let mut site = Site::with("size: 3");
    site.apply("size: 3, labels: {new: x}").done();
    let first = site.node_names().remove(0);
    site.outside(|outside| {
        outside.reclaim(&first);
        outside.pass(200);
    });
    assert_eq!(
        site.nodes()
            .last()
            .map(|node| (node.name != first, node.label("new"))),
        Some((true, Some("x")))
    );
}

const TAINTED: &str = "{name: main, size: 3, taints: ['gpu:NoExecute']}, {name: extra, size: 1}";

#[test]
fn pods_leave_within_their_budget_before_a_no_execute_taint() {
    let site = Site::with("size: 3").running(App::new("web", 3).max_unavailable("1"));
    let mut site = site.running(App::new("trainer", 3).tolerating("gpu"));
    let run = site.apply(TAINTED).done();
    assert_eq!(
        (
            run.count("evicted"),
            run.count("terminating"),
            site.ready("web")
        ),
        (3, 0, 3)
    );
    assert!(
        site.pods("trainer")
            .iter()
            .all(|pod| pod.uid.starts_with("trainer"))
    );
}

#[test]
fn a_no_execute_taint_is_not_set_over_a_pod_that_cannot_leave() {
    let mut site = Site::with("size: 3").running(App::new("web", 3).max_unavailable("0"));
    assert!(!site.plan(TAINTED).rehearsal.completes);
    site.apply(TAINTED).blocked_by(BlockReason::BudgetExhausted);
    assert!(site.nodes().iter().all(|node| node.taints.is_empty()));
}

#[test]
fn a_node_that_is_being_cleared_for_a_taint_gets_its_cordon_back() {
    let pools =
        |taints| format!("{{name: main, size: 1, taints: [{taints}]}}, {{name: other, size: 1}}");
    let mut site = Site::with(&pools(""));
    let node = site.node_names().remove(0);
    site = site.running(App::new("web", 4).max_unavailable("1").on(&[&node]));
    site.during(When::After("evicted", 1), move |outside| {
        outside.cordon(&node, false)
    });
    assert_eq!(
        site.apply(&pools("'new:NoExecute'"))
            .done()
            .count("evicted"),
        4
    );
}

/// One zone, so that which nodes go depends only on their pods.
fn in_one_zone(size: u32, rest: &str) -> String {
    format!("{{name: main, size: {size}, zones: [eu-west-1a], {rest}}}")
}

const NEW_TAINT: &str = "taints: ['new:NoExecute']";

#[test]
fn no_node_is_cleared_for_a_taint_onto_one_that_is_about_to_go() {
    let site = Site::with(&in_one_zone(2, ""));
    let nodes = site.node_names();
    let mut site = site.running(App::new("web", 3).max_unavailable("100%").on(&nodes));
    // The new pool has the first turn.
    let run = site
        .apply(&(in_one_zone(1, NEW_TAINT) + ", {name: extra, size: 1}"))
        .done();
    assert_eq!((run.count("evicted"), site.ready("web")), (3, 3));
}

#[test]
fn nor_does_clearing_go_on_once_the_file_has_come_to_shrink_the_pool() {
    let site = Site::with(&in_one_zone(3, ""));
    let nodes = site.node_names();
    let mut site = site.running(App::new("web", 4).max_unavailable("1").on(&nodes[1..]));
    site.script.kill_at = Some(5);
    assert_eq!(site.apply(&in_one_zone(3, NEW_TAINT)).count("evicted"), 0);
    // A person lifts what the killed run left on the empty node.
    site.outside(|outside| {
        outside.edit_node(&nodes[0], |node| {
            node.apply(&NodeEdit::Release { keep_cordon: false })
        })
    });
    let run = site
        .apply(&(in_one_zone(2, NEW_TAINT) + ", {name: extra, size: 1}"))
        .done();
    assert_eq!((run.count("evicted"), site.ready("web")), (4, 4));
}

/// Two pools roll side by side, and the first one's DaemonSets never start. Then it is fixed, and tried again.
fn retry_beside_another_rollout(limits: &str) {
    let pools = |gib: u32| {
        let disk = format!("disk: {{sizeGiB: {gib}}}");
        format!(
            "{{name: main, size: 3, {disk}, rollout: {{{limits}}}}}, {{name: second, size: 3, {disk}, instanceTypes: [m7i.xlarge]}}"
        )
    };
    let mut site = Site::with(&pools(20))
        .running(App::daemon("agent"))
        .running(App::new("web", 18).cpu(500));
    site.parallel_pools = 2;
    let bad = site.spoil(&pools(50), |defects| &mut defects.broken_daemons);
    site.apply(&pools(50)).blocked_by(BlockReason::CanaryFailed);
    let is_on_bad_node = |pod: &&Pod| {
        site.node(pod.node.as_ref().unwrap())
            .label(names::GENERATION)
            == Some(&bad)
    };
    assert_eq!(
        site.pods("web").into_iter().filter(is_on_bad_node).count(),
        0
    );
    site.fix();
    site.options.retry = true;
    site.apply(&pools(50)).done();
}

#[test]
fn another_pools_pods_keep_off_a_first_node_whose_daemon_sets_fail() {
    retry_beside_another_rollout("maxSurge: 1, maxUnavailable: 1");
}

#[test]
fn so_they_do_where_there_is_no_surge() {
    retry_beside_another_rollout("maxSurge: 0, maxUnavailable: 1");
}
