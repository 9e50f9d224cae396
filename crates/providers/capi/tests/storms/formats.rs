//! The objects in `stored/` stand for those in users' clusters. Never edit one: if a test here fails, fix the code.

use remuda_conformance::{Site, Weather, launch};
use remuda_engine::Fault;
use remuda_model::fleet::{Settings, Size};
use serde_json::{Value, json};

use crate::hub::Hub;

const STORED: [(&str, &str, &str); 2] = [
    (
        "ec2",
        "MachineDeployment",
        include_str!("stored/v1-ec2.json"),
    ),
    ("eks", "MachinePool", include_str!("stored/v1-eks.json")),
];

fn holding(backend: &str, objects: &str) -> Hub {
    let hub = Hub::new(backend, &Weather::calm(), 0);
    let objects = serde_json::from_str::<Vec<Value>>(objects).unwrap();
    hub.store.with(|shelf, providers| {
        providers.is_absent = true;
        objects.iter().for_each(|object| _ = shelf.put(object));
    });
    hub
}

#[test]
fn a_stored_group_is_still_the_unchanged_pools_own() {
    for (backend, _, objects) in STORED {
        let mut hub = holding(backend, objects);
        let wanted = launch(
            &mut hub,
            0,
            Settings {
                size: Size::Fixed(1),
                ..Settings::default()
            },
        );
        let listed = hub.start().unwrap().list(&[]).unwrap();
        let owned = listed.groups[0].owned.clone().unwrap();
        assert_eq!(
            [owned.pool.as_str(), &owned.backend, &owned.zone],
            ["web", backend, "eu-west-1a"]
        );
        assert_eq!(
            (&owned.generation, owned.stamp),
            (&wanted.generation.name, wanted.stamp())
        );
        assert_eq!(
            (
                listed.groups.len(),
                listed.groups[0].desired,
                listed.machines.len()
            ),
            (1, 1, 1)
        );
    }
}

#[test]
fn a_group_in_a_newer_format_stops_the_run() {
    for (backend, kind, objects) in STORED {
        let mut hub = holding(backend, objects);
        hub.patch(
            &hub.first(kind),
            json!({"metadata": {"annotations": {"remuda.dev/format": "2"}}}),
        );
        let listed = hub.start().unwrap().list(&[]);
        assert!(
            matches!(&listed, Err(Fault::Fatal(why)) if why.contains("upgrade remuda")),
            "{listed:?}"
        );
    }
}
