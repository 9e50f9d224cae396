//! The objects in `stored/` stand for those in users' clusters. Never edit one: if a test here fails, fix the code.

use remuda_conformance::{Site, Weather, launch};
use remuda_model::fleet::Settings;
use remuda_provider::Fault;
use serde_json::{Value, json};

use crate::rack::{Power, Yard};

/// Server `a` is a node.
fn joined() -> Yard {
    let yard = Yard::new(&Weather::calm(), 0);
    let objects: Vec<Value> = serde_json::from_str(include_str!("stored/v1-joined.json")).unwrap();
    yard.0.with(|shelf, rack| {
        rack.power.insert("a".to_owned(), Power::Running);
        objects.iter().for_each(|object| _ = shelf.put(object));
    });
    yard
}

#[test]
fn a_stored_claim_and_group_are_still_the_unchanged_pools_own() {
    let mut yard = joined();
    let wanted = launch(&mut yard, 0, Settings::default());
    let listed = yard.start().unwrap().list(&[]).unwrap();
    let ([group], [machine]) = (&listed.groups[..], &listed.machines[..]) else {
        panic!("{listed:?}")
    };
    let owned = group.owned.clone().unwrap();
    assert_eq!(
        (&owned.generation, owned.stamp, group.desired),
        (&wanted.generation.name, wanted.stamp(), 1)
    );
    assert_eq!(
        (
            machine.id.as_str(),
            machine.group.as_ref(),
            machine.terminating
        ),
        ("a", Some(&group.id), false)
    );
    assert!(!listed.has_servers_to_reconcile());
}

#[test]
fn hardware_in_a_newer_format_stops_the_run() {
    let mut yard = joined();
    yard.patch(
        "Hardware",
        "a",
        json!({"metadata": {"annotations": {"remuda.dev/format": "2"}}}),
    );
    let listed = yard.start().unwrap().list(&[]);
    assert!(
        matches!(&listed, Err(Fault::Fatal(why)) if why.contains("upgrade remuda")),
        "{listed:?}"
    );
}

#[test]
fn a_group_whose_spec_cannot_be_read_stops_the_run() {
    let mut yard = joined();
    let entry = json!({
        "pool": "web", "settings": {}, "desired": 1, "min": 1, "max": 1,
        "generation": {"name": "a-b", "pins": {}, "spec": {"backend": "tinkerbell", "os": "bottlerocket"}},
    });
    for (os, is_read) in [("bottlerocket", true), ("flatcar", false)] {
        let groups = json!({"web-a-b": entry})
            .to_string()
            .replace("bottlerocket", os);
        yard.patch(
            "ConfigMap",
            "remuda.servers.shop",
            json!({"data": {"groups.json": groups}}),
        );
        assert_eq!(yard.start().unwrap().list(&[]).is_ok(), is_read);
    }
}
