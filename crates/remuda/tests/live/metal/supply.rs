//! Who gets which server.

use std::collections::BTreeSet;

use remuda_testbed::object::{self, revision};
use remuda_testbed::tinkerbell::OWNER;
use remuda_testbed::{Report, build};
use serde_json::{Value, json};

use super::{NEW, Yard, erased, pool};
use crate::site::{APPLY, FLEET, launch};

fn named(name: &str, size: u32) -> Value {
    let mut pool = pool(size);
    pool["name"] = name.into();
    pool["rollout"] = json!({"canary": false});
    pool
}

/// Tinkerbell's provider's issue 330.
#[test]
fn two_pools_that_race_never_get_the_same_server() {
    let yard = Yard::start(&["a", "b", "c", "d", "e", "f"]);
    let fleets = ["east", "west"];
    fleets
        .iter()
        .for_each(|fleet| yard.write_fleet(fleet, fleet, json!({"pools": [named(fleet, 3)]})));
    // Both plan on the same three servers. The loser of a race may be told that its plan is out of date.
    let runs = fleets.map(|fleet| yard.spawn(&format!("apply -f {fleet} --yes -o json")));
    for (ended, fleet) in runs.map(|run| run.finish()).into_iter().zip(fleets) {
        if ended.code != Some(0) {
            ended
                .exits(1)
                .says("the cluster changed after the plan was made");
            yard.run(&format!("apply -f {fleet} --yes -o json"))
                .exits(0);
        }
    }
    let mut report = Report::default();
    yard.rack.add_to(&mut report);
    assert_eq!(
        (
            erased(&report).len(),
            BTreeSet::from_iter(erased(&report)).len()
        ),
        (6, 6)
    );
    for fleet in fleets {
        for node in yard
            .api()
            .wait_for_ready_nodes(&format!("remuda.dev/fleet={fleet}"), 3)
        {
            assert_eq!(
                object::label(&yard.rack.hardware(object::name(&node)), "remuda.dev/pool"),
                Some(fleet)
            );
        }
    }
}

#[test]
fn pools_that_roll_together_share_their_one_spare() {
    let yard = Yard::start(&["a", "b", "c", "d", "e"]);
    let mut pools = [named("east", 2), named("west", 2)];
    yard.apply(&[&pools[0], &pools[1]]);
    pools.iter_mut().for_each(|pool| pool["image"] = NEW.into());
    yard.write_fleet(
        "fleet.json",
        FLEET,
        json!({"maxParallelPools": 2, "pools": pools}),
    );
    let plan = yard.plan(0);
    let is_in_place = |at: usize| {
        plan["pools"][at]["notes"]
            .to_string()
            .contains("reimaged in place")
    };
    assert_eq!([0, 1].map(is_in_place), [false, true]);
    let report = yard.observe(|| _ = yard.run(APPLY).exits(0));
    assert_eq!(
        (
            erased(&report).len(),
            Vec::from_iter(yard.rack.running().into_values())
        ),
        (4, vec![NEW.to_owned(); 4])
    );
}

#[test]
fn a_server_that_has_an_owner_or_runs_a_node_is_never_taken() {
    let yard = Yard::start(&["owned", "busy", "spare"]);
    yard.rack.patch(
        "owned",
        &json!({"metadata": {"labels": {OWNER: "shop-md-0-x"}}}),
    );
    yard.rack.run_node("busy", &[]);
    let untouched = || ["owned", "busy"].map(|text| revision(&yard.rack.hardware(text)));
    let before = untouched();
    yard.write(&[&pool(2)]);
    yard.run(APPLY)
        .exits(3)
        .says("needs 2 servers")
        .says("node busy");
    assert_eq!(erased(&yard.apply(&[&pool(1)])), ["spare"]);
    assert_eq!(untouched(), before);

    // Not through `replaces` either.
    yard.rack.run_node("owned", &[("from", "capi")]);
    let mut taker = pool(1);
    taker["replaces"] = json!({"from": "capi"});
    yard.write(&[&taker]);
    yard.run(APPLY).exits(3).says("go through its owner");
    assert_eq!(untouched(), before);
}

#[test]
fn nothing_is_reimaged_in_place_unless_the_workloads_fit() {
    let yard = Yard::start(&["a", "b"]);
    let mut workers = pool(2);
    yard.apply(&[&workers]);
    launch(
        yard.api(),
        &build::deployment("big", 2).request("cpu", "3").build(),
        2,
    );
    workers["image"] = NEW.into();
    yard.write(&[&workers]);
    assert_eq!(yard.run(APPLY).exits(3).reasons(), ["unschedulable"]);
    // EKS Anywhere's issue 7818: a spare that is added later is used.
    yard.rack.add(&["c"], "worker");
    assert_eq!(yard.apply(&[&workers]).lowest_ready_nodes, 2);
}

/// EKS Anywhere's issue 9886: dropping one server's row removed another worker.
#[test]
fn deleting_a_servers_hardware_drains_that_server_and_no_other() {
    let yard = Yard::start(&["a", "b", "c"]);
    yard.apply(&[&pool(2)]);
    crate::site::deploy(yard.api(), "web", 4);
    yard.api()
        .delete(remuda_testbed::tinkerbell::HARDWARE, "tink/b");
    assert_eq!(yard.plan(0)["pools"][0]["removes"], json!(["b"]));
    assert_eq!(erased(&yard.apply(&[&pool(2)])), ["c"]);
    assert_eq!(Vec::from_iter(yard.rack.running().into_keys()), ["a", "c"]);
    assert_eq!(
        yard.api().list(remuda_testbed::tinkerbell::HARDWARE).len(),
        2
    );
}
