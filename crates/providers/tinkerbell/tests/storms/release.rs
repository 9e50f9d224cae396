//! A server's way out.

use remuda_conformance::{Site, Weather, launch, settle};
use remuda_model::cloud::CloudStep;
use remuda_model::fleet::Settings;
use serde_json::json;

use crate::rack::{Power, Yard};

#[test]
fn a_release_that_only_the_ledger_knows_of_outlives_its_group() {
    let mut yard = Yard::new(&Weather::calm(), 0);
    let launch = launch(&mut yard, 0, Settings::default());
    settle(&mut yard, &launch, 1);
    let group = format!("web-{}", launch.generation.name);
    let joined = yard.named("Hardware", "a");
    yard.start()
        .unwrap()
        .perform(&CloudStep::Remove {
            machine: "a".into(),
            group: Some(group.clone().into()),
        })
        .unwrap();
    // As if the run had been killed between the ledger's write and the Hardware's.
    yard.patch(
        "Hardware",
        "a",
        json!({"metadata": {"annotations": joined["metadata"]["annotations"]}}),
    );

    let mut backend = yard.start().unwrap();
    backend.perform(&CloudStep::ReconcileServers).unwrap();
    backend.list(&[]).unwrap();
    backend
        .perform(&CloudStep::DeleteGroup {
            group: group.into(),
        })
        .unwrap();
    for _ in 0..10 {
        assert!(
            backend
                .list(&[])
                .unwrap()
                .machines
                .iter()
                .all(|machine| machine.terminating)
        );
        yard.pass_time();
    }
    assert_eq!(
        (
            backend.list(&[]).unwrap().machines.len(),
            yard.truth().running.len()
        ),
        (0, 0)
    );
}

#[test]
fn a_server_whose_claim_was_written_over_is_left_on_for_its_new_owner() {
    let mut yard = Yard::new(&Weather::calm(), 0);
    let launch = launch(&mut yard, 0, Settings::default());
    let mut backend = yard.start().unwrap();
    backend
        .perform(&CloudStep::Grow {
            launch,
            zone: yard.span().into(),
            from: 0,
            to: 1,
        })
        .unwrap();
    backend.list(&[]).unwrap();
    yard.pass_time();
    let owner = "v1alpha1.tinkerbell.org/ownerName";
    yard.patch(
        "Hardware",
        "a",
        json!({"metadata": {"labels": {owner: "theirs"}}, "spec": {"userData": "theirs"}}),
    );
    for _ in 0..10 {
        assert!(
            backend
                .list(&[])
                .unwrap()
                .machines
                .iter()
                .all(|machine| machine.id == "b")
        );
        backend.relaunch().unwrap();
        yard.pass_time();
    }
    let conceded = yard.named("Hardware", "a");
    let truth = yard.truth();
    let metadata = &conceded["metadata"];
    assert_eq!(
        [&metadata["labels"][owner], &conceded["spec"]["userData"]],
        ["theirs"; 2]
    );
    assert!(
        !json!([metadata["annotations"], metadata["finalizers"]])
            .to_string()
            .contains("remuda"),
        "{metadata}"
    );
    assert_eq!(yard.0.with(|_, rack| rack.power["a"]), Power::InInstaller);
    assert_eq!(
        (truth.launched, Vec::from_iter(truth.running)),
        (1, vec!["b".into()])
    );
}
