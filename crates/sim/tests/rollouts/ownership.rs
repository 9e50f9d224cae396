//! Which nodes and pools a run may touch, and in what order.

use remuda_model::event::Event;
use remuda_model::finding::BlockReason;
use remuda_model::report::Action;

use crate::harness::{App, Run, Site, foreign, labels};

const TAKE_OVER: &str = "size: 3, replaces: {group: legacy}";
const TWO: &str = "{name: main, size: 3}, {name: extra, size: 2}";

fn order(run: &Run) -> Vec<String> {
    let turn = |(_, event): &(u64, Event)| match event {
        Event::PoolStarted { pool, .. } => Some(format!("+{pool}")),
        Event::PoolFinished { pool } => Some(format!("-{pool}")),
        _ => None,
    };
    run.events.iter().filter_map(turn).collect()
}

#[test]
fn a_take_over_spares_control_plane_fargate_and_karpenter_nodes() {
    let special = [
        ("a-control", ("node-role.kubernetes.io/control-plane", "")),
        ("b-fargate", ("eks.amazonaws.com/compute-type", "fargate")),
        ("c-karpenter", ("karpenter.sh/nodepool", "default")),
        ("c-other", ("group", "other")),
    ];
    let spared = special.map(|(name, label)| {
        let mut node = foreign(name);
        node.labels.extend(labels(&[label]));
        node
    });
    let mut site = Site::of(
        ["a1", "b1", "c1"]
            .map(foreign)
            .into_iter()
            .chain(spared.clone()),
    )
    .running(App::new("web", 7));
    assert_eq!(
        site.apply(TAKE_OVER).done().pools[0].removes,
        ["a1", "b1", "c1"]
    );
    assert!(spared.iter().all(|node| site.node(&node.name) == node));
    assert_eq!(site.nodes().len(), 7);
}

#[test]
fn a_take_over_never_takes_the_fleets_own_nodes() {
    let pools = "size: 3, labels: {group: legacy}, replaces: {group: legacy}";
    let mut site = Site::legacy(&["a1", "b1", "c1"]);
    assert_eq!(site.apply(pools).done().count("terminating"), 3);
    assert!(!site.plan(pools).has_changes());
}

#[test]
fn a_pool_that_left_the_file_goes_only_with_prune() {
    let mut site = Site::with(TWO).running(App::new("web", 10));
    let run = site.apply("size: 3").done();
    assert_eq!((run.pools[1].action, site.nodes().len()), (Action::None, 5));
    site.options.prune = true;
    let run = site.apply("size: 3").done();
    assert_eq!(
        (run.pools[1].action, site.nodes().len(), site.ready("web")),
        (Action::Delete, 3, 10)
    );
    assert_eq!(site.plan("size: 3").pools.len(), 1);
}

#[test]
fn a_pool_that_cannot_be_drained_is_not_deleted() {
    for backend in ["asg", "eks", "ec2"] {
        let pools =
            format!("{{name: main, size: 3}}, {{name: extra, backend: {backend}, size: 2}}");
        let mut site =
            Site::with(&pools).running(App::new("db", 2).in_pool("extra").max_unavailable("0"));
        site.options.prune = true;
        let run = site.apply("size: 3");
        run.blocked_by(BlockReason::BudgetExhausted);
        assert_eq!(
            (
                run.count("group-deleted") + run.count("terminating"),
                site.ready("db")
            ),
            (0, 2)
        );
    }
}

#[test]
fn a_paused_pool_is_left_as_it_is() {
    let mut site = Site::with(TWO);
    let before = site.node_names();
    let run = site
        .apply("{name: main, size: 9, disk: {sizeGiB: 80}, labels: {a: b}, paused: true}, {name: extra, size: 3}")
        .done();
    assert_eq!(
        (
            run.pools[0].action,
            run.launched(),
            run.count("node-updated")
        ),
        (Action::None, 1, 0)
    );
    assert!(site.node_names().starts_with(&before));
}

#[test]
fn pools_grow_then_roll_in_file_order_then_shrink_and_are_pruned_last() {
    let mut site = Site::with(
        "{name: gone, size: 1}, {name: less, size: 2}, {name: one, size: 1}, {name: two, size: 1}",
    );
    site.options.prune = true;
    let rolled =
        "{name: two, size: 1, disk: {sizeGiB: 80}}, {name: one, size: 1, disk: {sizeGiB: 80}}";
    let run = site
        .apply(&format!(
            "{{name: less, size: 1}}, {rolled}, {{name: new, size: 1}}"
        ))
        .done();
    assert_eq!(
        order(&run).join(" "),
        "+new -new +two -two +one -one +less -less +gone -gone"
    );
}

#[test]
fn pools_roll_together_where_the_fleet_allows_it() {
    let mut site = Site::with(TWO).running(App::new("web", 5).max_unavailable("1"));
    site.parallel_pools = 2;
    let run =
        site.apply("{name: main, size: 3, disk: {sizeGiB: 80}}, {name: extra, size: 2, disk: {sizeGiB: 80}}").done();
    assert_eq!(order(&run)[..2], ["+main", "+extra"]);
}

#[test]
fn pools_that_are_ready_together_finish_in_one_write_of_the_record() {
    let saves = |count: u32| {
        let pools =
            Vec::from_iter((0..count).map(|number| format!("{{name: p{number}, size: 1}}")));
        Site::of([]).apply(&pools.join(", ")).done().saves
    };
    assert_eq!(saves(12), saves(1));
}

#[test]
fn a_lost_record_replaces_nothing() {
    let mut site = Site::with("size: 3");
    site.newest_image = "ami-2".to_owned();
    site.outside(|outside| outside.cluster.mutate(|state, _| state.records.clear()));
    assert_eq!(site.apply("size: 3").done().launched(), 0);
}
