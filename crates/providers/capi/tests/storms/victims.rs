//! Only a drained machine goes, whatever the objects say or the controllers prefer.

use remuda_conformance::{Site, Weather, launch, settle};
use remuda_engine::Fault;
use remuda_model::cloud::CloudStep;
use remuda_model::fleet::{Settings, Size};
use serde_json::json;

use crate::hub::Hub;

#[test]
fn an_unhealthy_machine_does_not_go_in_the_place_of_the_drained_one() {
    let mut hub = Hub::new("ec2", &Weather::calm(), 0);
    let launch = launch(
        &mut hub,
        0,
        Settings {
            size: Size::Fixed(2),
            ..Settings::default()
        },
    );
    settle(&mut hub, &launch, 2);
    let mut backend = hub.start().unwrap();
    let [sick, drained] = <[_; 2]>::try_from(backend.list(&[]).unwrap().machines.clone()).unwrap();
    let status = json!({"conditions": [{"type": "NodeHealthy", "status": "False"}], "nodeRef": {"name": "sick"}});
    hub.patch(&hub.first("Machine"), json!({"status": status}));
    backend
        .perform(&CloudStep::Remove {
            machine: drained.id,
            group: drained.group,
        })
        .unwrap();
    assert_eq!(hub.truth().running, [sick.id].into());
}

#[test]
fn a_pool_whose_provider_is_behind_is_not_taken_for_empty() {
    for (backend, kind) in [("asg", "AWSMachinePool"), ("eks", "AWSManagedMachinePool")] {
        let mut hub = Hub::new(backend, &Weather::calm(), 0);
        let launch = launch(
            &mut hub,
            0,
            Settings {
                size: Size::Range { min: 0, max: 3 },
                ..Settings::default()
            },
        );
        settle(&mut hub, &launch, 1);
        // An autoscaler has grown it from zero since the provider, which last failed, wrote this.
        hub.store.with(|_, providers| providers.is_absent = true);
        hub.patch(
            &hub.first("MachinePool"),
            json!({"spec": {"replicas": 0, "providerIDList": []}}),
        );
        hub.patch(
            &hub.first(kind),
            json!({"status": {"ready": false, "failureMessage": "throttled"}}),
        );

        let mut backend = hub.start().unwrap();
        let listed = backend.list(&[]).unwrap();
        let deletion = backend.perform(&CloudStep::DeleteGroup {
            group: listed.groups[0].id.clone(),
        });
        assert!(matches!(deletion, Err(Fault::Conflict(_))), "{deletion:?}");
        assert_eq!((listed.groups[0].desired, listed.machines.len()), (1, 1));
    }
}

#[test]
fn a_managed_group_that_its_provider_has_given_up_on_is_replaced() {
    let mut hub = Hub::new("eks", &Weather::calm(), 0);
    let [old, new] = [0, 1].map(|index| {
        launch(
            &mut hub,
            index,
            Settings {
                size: Size::Fixed(2),
                ..Settings::default()
            },
        )
    });
    settle(&mut hub, &old, 2);
    let before = hub.truth().running;
    hub.store.with(|_, providers| {
        providers
            .groups
            .values_mut()
            .for_each(|group| group.is_impaired = true)
    });
    let mut backend = hub.start().unwrap();
    for machine in backend.list(&[]).unwrap().machines.clone() {
        backend
            .perform(&CloudStep::Remove {
                machine: machine.id,
                group: machine.group,
            })
            .unwrap();
    }
    settle(&mut hub, &new, 2);
    let running = hub.truth().running;
    assert!(running.len() == 2 && running.is_disjoint(&before));
}

#[test]
fn no_size_changes_while_the_provider_could_send_eks_an_older_one() {
    let mut hub = Hub::new("eks", &Weather::calm(), 0);
    let launch = launch(
        &mut hub,
        0,
        Settings {
            size: Size::Range { min: 0, max: 4 },
            ..Settings::default()
        },
    );
    settle(&mut hub, &launch, 1);
    hub.store.with(|_, providers| providers.is_absent = true);
    let zone = hub.span().to_owned();
    let mut backend = hub.start().unwrap();
    let group = backend.list(&[]).unwrap().groups[0].id.clone();
    backend
        .perform(&CloudStep::Bound {
            group,
            min: 0,
            max: 9,
        })
        .unwrap();
    let growth = backend.perform(&CloudStep::Grow {
        launch,
        zone: zone.into(),
        from: 1,
        to: 2,
    });
    assert!(matches!(growth, Err(Fault::Conflict(_))), "{growth:?}");
}

#[test]
fn a_drained_machine_goes_though_the_provider_never_lowers_the_minimum() {
    for backend in ["asg", "eks"] {
        let mut hub = Hub::new(backend, &Weather::calm(), 0);
        let launch = launch(
            &mut hub,
            0,
            Settings {
                size: Size::Fixed(2),
                ..Settings::default()
            },
        );
        settle(&mut hub, &launch, 2);
        hub.truth();
        hub.store.with(|_, providers| providers.is_absent = true);
        let mut backend = hub.start().unwrap();
        let [drained, other] =
            <[_; 2]>::try_from(backend.list(&[]).unwrap().machines.clone()).unwrap();
        let removal = CloudStep::Remove {
            machine: drained.id,
            group: drained.group,
        };
        assert!(matches!(backend.perform(&removal), Err(Fault::Conflict(_))));
        (0..90).for_each(|_| hub.pass_time());
        backend.perform(&removal).unwrap();
        assert_eq!(hub.truth().running, [other.id].into());
    }
}
