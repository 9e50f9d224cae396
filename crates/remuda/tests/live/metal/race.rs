//! The backend in this process, with a rival that always wins the race for one server.

use remuda_conformance::PROVIDERS;
use remuda_engine::{Backend, Objects, prepare};
use remuda_k8s::Connection;
use remuda_model::cloud::CloudStep;
use remuda_model::ids::NO_ZONE;
use remuda_model::time::Time;
use remuda_testbed::object::{label, name};
use remuda_testbed::tinkerbell::OWNER;
use remuda_tinkerbell::MetalBackend;
use serde_json::{Value, json};

use super::{Yard, pool};

/// Claims the server `a` after the backend has seen it free, and just before the backend writes to it.
fn with_rival(objects: impl Objects) -> impl Objects {
    remuda_conformance::BeforePatch(objects, |objects: &_, object: &Value, _: &Value| {
        if name(object) == "a" {
            Objects::patch(
                objects,
                object,
                json!({"metadata": {"labels": {OWNER: "rival"}}}),
            )?;
        }
        Ok(())
    })
}

#[test]
fn the_loser_leaves_the_server_as_it_is_and_takes_the_next() {
    let yard = Yard::start(&["a", "b"]);
    yard.write(&[&pool(1)]);
    let fleet = remuda_config::load(
        &PROVIDERS,
        "-",
        &std::fs::read(yard.plane.dir().join("fleet.json")).unwrap(),
    )
    .fleet
    .unwrap();
    let cluster = Connection::open(Some(yard.plane.kubeconfig().as_ref()), None).unwrap();
    let state = cluster.read().unwrap().state;
    let mut backend = MetalBackend::open(
        Box::new(with_rival(cluster.objects())),
        Box::new(cluster.objects()),
        &fleet,
        &state,
    )
    .unwrap();
    let prepared = prepare(
        &PROVIDERS,
        &fleet,
        Default::default(),
        (&state, None),
        &mut backend,
        Time(0),
    )
    .unwrap();
    assert_eq!(prepared.pools[0].erases, ["a"]);

    let launch = prepared.intent.goals[0].launches[0].clone();
    backend
        .perform(&CloudStep::Grow {
            launch,
            zone: NO_ZONE.into(),
            from: 0,
            to: 1,
        })
        .unwrap();
    let [a, b] = ["a", "b"].map(|text| yard.rack.hardware(text));
    assert_eq!(
        (label(&a, OWNER), a["spec"].get("userData")),
        (Some("rival"), None)
    );
    assert_eq!(label(&b, "remuda.dev/pool"), Some("workers"));
}
