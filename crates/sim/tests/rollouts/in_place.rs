//! Labels, taints and tags change without a new machine.

use remuda_core::finding::BlockReason;
use remuda_core::report::Action;

use crate::harness::{App, Site, When};

#[test]
fn labels_taints_and_tags_come_and_go_in_place() {
    let mut site = Site::with("size: 3, labels: {old: x}, tags: {cost: a}").running(App::new("web", 3));
    let first = site.node_names().remove(0);
    site.outside(|it| it.edit_node(&first, |node| _ = node.labels.insert("theirs".into(), "x".into())));
    let run = site.apply("size: 3, labels: {new: x}, taints: ['team=ml:NoSchedule'], tags: {cost: b}").done();
    assert_eq!((run.pools[0].action, run.launched(), run.count("evicted")), (Action::Update, 0, 0));
    let node = site.node(&first);
    assert_eq!([node.label("old"), node.label("new"), node.label("theirs")], [None, Some("x"), Some("x")]);
    site.apply("size: 3").done();
    assert!(site.nodes().iter().all(|node| node.taints.is_empty() && node.label("new").is_none()));
}

#[test]
fn a_tag_changes_groups_and_no_node() {
    let run = Site::with("size: 3, tags: {cost-centre: a}").apply("size: 3, tags: {cost-centre: b}").done();
    assert_eq!((run.count("group-updated"), run.count("node-updated"), run.launched()), (3, 0, 0));
    assert!(!run.pools[0].changes[0].replaces_nodes);
}

#[test]
fn empty_settings_and_another_order_are_no_change() {
    let mut site = Site::with("size: 3, disk: {sizeGiB: 80}");
    let same =
        "taints: [], disk: {type: gp3, sizeGiB: 80}, labels: {}, zones: [eu-west-1c, eu-west-1a, eu-west-1b], size: 3";
    assert!(!site.plan(same).has_changes());
}

#[test]
fn a_machine_launched_later_gets_the_new_labels() {
    let mut site = Site::with("size: 3");
    site.apply("size: 3, labels: {new: x}").done();
    let first = site.node_names().remove(0);
    site.outside(|it| {
        it.reclaim(&first);
        it.pass(200);
    });
    assert_eq!(site.nodes().last().map(|node| (node.name != first, node.label("new"))), Some((true, Some("x"))));
}

const TAINTED: &str = "{name: main, size: 3, taints: ['gpu:NoExecute']}, {name: extra, size: 1}";

#[test]
fn pods_leave_within_their_budget_before_a_no_execute_taint() {
    let site = Site::with("size: 3").running(App::new("web", 3).max_unavailable("1"));
    let mut site = site.running(App::new("trainer", 3).tolerating("gpu"));
    let run = site.apply(TAINTED).done();
    assert_eq!((run.count("evicted"), run.count("terminating"), site.ready("web")), (3, 0, 3));
    assert!(site.pods("trainer").iter().all(|pod| pod.uid.starts_with("trainer")));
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
    let pools = |taints| format!("{{name: main, size: 1, taints: [{taints}]}}, {{name: other, size: 1}}");
    let mut site = Site::with(&pools(""));
    let node = site.node_names().remove(0);
    site = site.running(App::new("web", 4).max_unavailable("1").on(&[&node]));
    site.during(When::After("evicted", 1), move |it| it.cordon(&node, false));
    assert_eq!(site.apply(&pools("'new:NoExecute'")).done().count("evicted"), 4);
}
