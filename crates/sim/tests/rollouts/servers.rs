//! Pools that draw on a finite supply.

use std::collections::BTreeSet;

use remuda_model::finding::BlockReason;
use remuda_model::supply::Server;

use crate::harness::{App, Site, When, labels};

fn pool(name: &str, size: u32, image: &str, surge: u32) -> String {
    let fields = format!("image: 'http://images/{image}.gz', rollout: {{maxSurge: {surge}}}");
    format!("{{name: {name}, size: {size}, hardwareSelector: {{type: worker}}, {fields}}}")
}

/// These pools on this many servers, under a budgeted workload.
fn rack(servers: u32, pools: &str) -> Site {
    let server = |at| Server {
        id: format!("s{at}").into(),
        labels: labels(&[("type", "worker")]),
        ..Server::default()
    };
    let mut site = Site::of([]);
    site.sim
        .cluster
        .mutate(|_, cloud| cloud.stock((0..servers).map(server).collect()));
    site.apply(pools).done();
    site.running(App::daemon("agent"))
        .running(App::new("web", 4).max_unavailable("1"))
}

#[test]
fn the_surge_is_what_is_spare_and_only_the_listed_servers_are_erased() {
    for (from, to) in [(2, 2), (3, 3), (5, 5), (3, 4), (4, 2)] {
        for (spares, surge) in [0, 1, 2]
            .into_iter()
            .flat_map(|spares| [1, 2, 5].map(|surge| (spares, surge)))
        {
            let case = format!("{from} to {to} nodes, {spares} spare, maxSurge {surge}");
            let most = from.max(to);
            let new = pool("main", to, "new", surge);
            let mut site = rack(most + spares, &pool("main", from, "old", surge));
            let plan = site.plan(&new);
            assert!(
                plan.rehearsal.completes,
                "{case}: {:?}",
                plan.rehearsal.blockers
            );
            let peak = plan
                .rehearsal
                .capacity
                .iter()
                .map(|point| point.machines)
                .max();
            assert!(peak <= Some(most + spares.min(surge)), "{case}: {peak:?}");

            assert_eq!(site.apply(&new).done().launched(), to, "{case}");
            let listed = BTreeSet::from_iter(plan.pools[0].erases.clone());
            assert!(
                listed.is_superset(&BTreeSet::from_iter(
                    site.node_names().into_iter().map(Into::into)
                )),
                "{case}: {listed:?}"
            );
        }
    }
}

#[test]
fn killed_at_any_write_the_next_run_finishes() {
    for (spares, surge) in [(0, 1), (1, 1), (1, 3), (2, 2)] {
        let old = pool("main", 3, "old", surge);
        let new = pool("main", 3, "new", surge);
        for point in 0..rack(3 + spares, &old).apply(&new).done().points {
            let mut site = rack(3 + spares, &old);
            site.script.kill_at = Some(point);
            assert!(site.apply(&new).killed);
            // For an hour, in every other case, whatever had begun goes on by itself.
            site.outside(|outside| outside.pass(3600 * u64::from(point % 4 / 2)));
            let plan = site.plan(&new);
            let case = format!("{spares} spare, maxSurge {surge}, point {point}");
            assert!(
                plan.rehearsal.completes,
                "{case}: {:?}",
                plan.rehearsal.blockers
            );
            let is_in_place = plan.pools[0]
                .notes
                .iter()
                .any(|note| note.contains("in place"));
            assert!(
                spares == 0 || !is_in_place,
                "{case}: {:?}",
                plan.pools[0].notes
            );
            site.apply(&new).done();
        }
    }
}

#[test]
fn pools_that_roll_in_turn_use_the_same_spare() {
    let pools = |image| [pool("east", 2, image, 1), pool("west", 2, image, 1)].join(", ");
    let mut site = rack(5, &pools("old"));
    assert!(
        site.prepare(&pools("new"))
            .1
            .allotments
            .iter()
            .all(|allotment| allotment.surge.is_none() && allotment.shortage.is_none())
    );
    assert_eq!(site.apply(&pools("new")).done().launched(), 4);
}

#[test]
fn servers_move_between_pools_in_two_steps() {
    let pools =
        |east, west| [pool("east", east, "old", 1), pool("west", west, "old", 1)].join(", ");
    let mut site = rack(4, &pools(3, 1));
    // Pools grow before any shrinks, so this takes two steps, and the plan says who holds the servers.
    let blockers = site.plan(&pools(2, 2)).rehearsal.blockers;
    assert!(
        blockers[0].message.contains("held by pool east"),
        "{blockers:?}"
    );
    site.apply(&pools(2, 1)).done();
    assert_eq!(site.apply(&pools(2, 2)).done().launched(), 1);
}

#[test]
fn a_bad_image_in_place_costs_one_node_until_it_is_rolled_back() {
    let old = pool("main", 3, "old", 1);
    let new = pool("main", 3, "new", 1);
    let mut site = rack(3, &old);
    site.spoil(&new, |defects| &mut defects.never_join);
    site.apply(&new).blocked_by(BlockReason::CanaryFailed);
    assert_eq!((site.nodes().len(), site.ready("web")), (2, 4));
    let plan = site.plan(&old);
    assert!(plan.rehearsal.completes, "{:?}", plan.rehearsal.blockers);
    assert_eq!(
        (site.apply(&old).done().launched(), site.nodes().len()),
        (1, 3)
    );
}

#[test]
fn a_rollback_in_the_middle_of_a_run_reuses_the_servers() {
    for spares in [0, 1] {
        let mut site = rack(3 + spares, &pool("main", 3, "old", 1));
        let generation = |site: &Site| {
            BTreeSet::from_iter(
                site.nodes()
                    .iter()
                    .map(|node| node.labels["remuda.dev/generation"].clone()),
            )
        };
        let before = generation(&site);
        site.during(When::After("terminating", 2), |outside| {
            _ = outside.roll_back().unwrap()
        });
        site.apply(&pool("main", 3, "new", 1)).done();
        assert_eq!((generation(&site), site.nodes().len()), (before, 3));
    }
}

#[test]
fn a_move_to_the_cloud_lists_no_field_that_only_has_its_default() {
    let mut site = rack(2, &pool("main", 2, "old", 1));
    let changes = site.plan("size: 2").pools.remove(0).changes;
    let fields = Vec::from_iter(changes.iter().map(|change| change.field.as_str()));
    assert!(fields.contains(&"backend"), "{fields:?}");
    let is_default =
        |field: &&str| field.starts_with("disk.") || field.starts_with("instanceMetadata.");
    assert!(!fields.iter().any(is_default), "{fields:?}");
}
