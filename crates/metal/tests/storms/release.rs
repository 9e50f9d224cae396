//! A server's way out.

use remuda_core::cloud::CloudStep;
use remuda_core::fleet::Settings;
use remuda_storm::{Site, Weather, launch, settle};
use serde_json::json;

use crate::rack::Yard;

#[test]
fn a_release_that_only_the_ledger_knows_of_outlives_its_group() {
    let mut yard = Yard::new(&Weather::calm(), 0);
    let launch = launch(&mut yard, 0, Settings::default());
    settle(&mut yard, &launch, 1);
    let (group, joined) = (format!("web-{}", launch.generation.name), yard.named("Hardware", "a"));
    yard.start().unwrap().perform(&CloudStep::Remove { machine: "a".into(), group: Some(group.clone()) }).unwrap();
    // As if the run had been killed between the ledger's write and the Hardware's.
    yard.patch("Hardware", "a", json!({"metadata": {"annotations": joined["metadata"]["annotations"]}}));

    let mut backend = yard.start().unwrap();
    backend.perform(&CloudStep::Tend).unwrap();
    backend.list(&[]).unwrap();
    backend.perform(&CloudStep::DeleteGroup { group }).unwrap();
    for _ in 0..10 {
        assert!(backend.list(&[]).unwrap().machines.iter().all(|it| it.terminating));
        yard.pass_time();
    }
    assert_eq!((backend.list(&[]).unwrap().machines.len(), yard.truth().running.len()), (0, 0));
}
