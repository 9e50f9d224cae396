//! What the controllers admit and then get wrong blocks a plan, and what they say of a failure is passed on.

use std::sync::Arc;

use remuda_aws::spec::OnAws;
use remuda_capi::json::{annotation, name, retry_on_conflict};
use remuda_conformance::{Site, Weather, launch, settle};
use remuda_engine::Fault;
use remuda_model::api::{Effect, Taint};
use remuda_model::cloud::{CloudStep, Launch};
use remuda_model::fleet::{Settings, Size};
use remuda_model::prerequisite::{Demand, Remedy};
use serde_json::{Value, json};

use crate::hub::Hub;

fn of_size(size: u32) -> Settings {
    Settings {
        size: Size::Fixed(size),
        ..Settings::default()
    }
}

fn settled(backend: &str, size: u32) -> (Hub, Arc<Launch>) {
    let mut hub = Hub::new(backend, &Weather::calm(), 0);
    let launch = launch(&mut hub, 0, of_size(size));
    settle(&mut hub, &launch, size);
    (hub, launch)
}

/// What is said of a subject.
fn verdict(hub: &mut Hub, launch: &Arc<Launch>, new_groups: u32, subject: &str) -> Option<Remedy> {
    let mut backend = hub.start().unwrap();
    backend.list(&[]).unwrap();
    let demand = Demand {
        launch: launch.clone(),
        new_groups,
        launches: new_groups,
        peak_extra: 0,
        lasting_extra: 0,
    };
    backend
        .preflight(&[demand])
        .unwrap()
        .into_iter()
        .find(|prerequisite| prerequisite.subject.starts_with(subject))
        .map(|prerequisite| prerequisite.remedy)
}

fn set_role(hub: &Hub, role: &str, owner: &str) {
    let tags = [(format!("kubernetes.io/cluster/{owner}"), "owned".to_owned())];
    hub.store
        .with(|_, providers| providers.roles.insert(role.to_owned(), tags.into()));
}

#[test]
fn a_role_that_the_provider_would_delete_blocks_the_next_generation() {
    let (mut hub, first) = settled("eks", 1);
    let next = launch(&mut hub, 1, of_size(1));
    assert_eq!(
        verdict(&mut hub, &next, 1, "role"),
        Some(Remedy::Blocks),
        "it is missing"
    );
    set_role(&hub, "shop-nodes", "another");
    assert_eq!(verdict(&mut hub, &next, 1, "role"), None);
    set_role(&hub, "shop-nodes", "shop");
    assert_eq!(verdict(&mut hub, &next, 1, "role"), Some(Remedy::Blocks));
    assert_eq!(
        verdict(&mut hub, &first, 0, "role"),
        None,
        "no group comes or goes"
    );
}

#[test]
fn no_group_is_deleted_with_a_role_that_another_has() {
    let (mut hub, _) = settled("eks", 1);
    let next = launch(&mut hub, 1, of_size(0));
    let zone = hub.span().to_owned();
    let mut backend = hub.start().unwrap();
    backend
        .perform(&CloudStep::Grow {
            launch: next,
            zone: zone.into(),
            from: 0,
            to: 0,
        })
        .unwrap();
    let group = backend
        .list(&[])
        .unwrap()
        .groups
        .iter()
        .find(|group| group.desired == 0)
        .unwrap()
        .id
        .clone();
    set_role(&hub, "shop-nodes", "shop");
    let refusal = backend.perform(&CloudStep::DeleteGroup {
        group: group.clone(),
    });
    assert!(
        matches!(&refusal, Err(Fault::Fatal(why)) if why.contains("untag-role")),
        "{refusal:?}"
    );
    set_role(&hub, "shop-nodes", "another");
    retry_on_conflict(|| {
        backend.perform(&CloudStep::DeleteGroup {
            group: group.clone(),
        })
    })
    .unwrap();
}

#[test]
fn the_providers_tag_has_the_clusters_name_in_eks() {
    let (mut hub, _) = settled("eks", 1);
    let plane = put(
        &hub,
        "controlplane.cluster.x-k8s.io",
        "AWSManagedControlPlane",
        json!({}),
        json!([]),
    );
    hub.patch(
        &plane,
        json!({"spec": {"eksClusterName": "hub_shop-control-plane"}}),
    );
    let reference =
        json!({"apiVersion": plane["apiVersion"], "kind": plane["kind"], "name": name(&plane)});
    hub.patch(
        &hub.first("Cluster"),
        json!({"spec": {"controlPlaneRef": reference}}),
    );
    let next = launch(&mut hub, 1, of_size(0));
    set_role(&hub, "shop-nodes", "shop");
    assert_eq!(verdict(&mut hub, &next, 1, "role"), None);
    set_role(&hub, "shop-nodes", "hub_shop-control-plane");
    assert_eq!(verdict(&mut hub, &next, 1, "role"), Some(Remedy::Blocks));

    let zone = hub.span().to_owned();
    let mut backend = hub.start().unwrap();
    backend
        .perform(&CloudStep::Grow {
            launch: next,
            zone: zone.into(),
            from: 0,
            to: 0,
        })
        .unwrap();
    let group = backend
        .list(&[])
        .unwrap()
        .groups
        .iter()
        .find(|group| group.desired == 0)
        .unwrap()
        .id
        .clone();
    let refusal = backend.perform(&CloudStep::DeleteGroup { group });
    assert!(
        matches!(&refusal, Err(Fault::Fatal(why)) if why.contains("cluster/hub_shop-control-plane")),
        "{refusal:?}"
    );
}

#[test]
fn a_profile_needs_a_role_of_its_name() {
    let mut hub = Hub::new("asg", &Weather::calm(), 0);
    let mut launch = launch(&mut hub, 0, of_size(1));
    Arc::make_mut(&mut launch)
        .generation
        .spec
        .aws_mut()
        .instance_profile = Some("eksctl-profile".to_owned());
    assert_eq!(
        verdict(&mut hub, &launch, 1, "instance profile"),
        Some(Remedy::Blocks)
    );
    set_role(&hub, "eksctl-profile", "another");
    assert_eq!(verdict(&mut hub, &launch, 1, "instance profile"), None);
}

#[test]
fn a_managed_group_gains_no_taint_without_a_value_and_keeps_one_that_it_has() {
    let (mut hub, _) = settled("eks", 1);
    let with = |value: &str| {
        let taint = Taint {
            key: "gpu".into(),
            value: value.into(),
            effect: Effect::NoSchedule,
        };
        Settings {
            taints: vec![taint],
            ..of_size(1)
        }
    };
    let bare = launch(&mut hub, 0, with(""));
    let valued = launch(&mut hub, 0, with("true"));
    assert_eq!(
        [&bare, &valued].map(|launch| verdict(&mut hub, launch, 0, "taints")),
        [Some(Remedy::Blocks), None]
    );
    settle(&mut hub, &bare, 1);
    assert_eq!(
        [0, 1].map(|groups| verdict(&mut hub, &bare, groups, "taints")),
        [None, Some(Remedy::Blocks)]
    );
}

fn put(hub: &Hub, group: &str, kind: &str, labels: Value, conditions: Value) -> Value {
    let metadata = json!({"name": "failing", "namespace": "hub", "labels": labels});
    let object = json!({"apiVersion": format!("{group}/v1beta1"), "kind": kind, "metadata": metadata, "status": {"conditions": conditions}});
    hub.store.with(|shelf, _| shelf.put(&object))
}

fn failed(kind: &str, message: &str) -> Value {
    json!({"type": kind, "status": "False", "severity": "Error", "message": message})
}

/// A MachineDeployment that is short of one Machine, and stays so.
fn short_of_a_machine() -> (Hub, Value) {
    let (hub, _) = settled("ec2", 1);
    hub.store
        .with(|_, providers| providers.is_core_absent = true);
    let owner = hub.first("MachineDeployment");
    hub.patch(&owner, json!({"spec": {"replicas": 2}}));
    let labels = json!({"cluster.x-k8s.io/deployment-name": name(&owner), "cluster.x-k8s.io/cluster-name": "shop"});
    (hub, labels)
}

#[test]
fn a_failed_launch_has_the_providers_reason() {
    let (mut hub, labels) = short_of_a_machine();
    let conditions = json!([
        failed("Ready", "0 of 2 completed"),
        failed("InstanceReady", "no capacity")
    ]);
    let instance = put(
        &hub,
        "infrastructure.cluster.x-k8s.io",
        "AWSMachine",
        json!({}),
        conditions,
    );
    let conditions = json!([
        failed("Ready", "1 of 2 completed"),
        failed("InfrastructureReady", "0 of 2 completed")
    ]);
    let reference =
        json!({"apiVersion": instance["apiVersion"], "kind": "AWSMachine", "name": "failing"});
    let machine = put(&hub, "cluster.x-k8s.io", "Machine", labels, conditions);
    hub.patch(&machine, json!({"spec": {"infrastructureRef": reference}}));
    assert_eq!(
        hub.start().unwrap().list(&[]).unwrap().groups[0]
            .launch_error
            .as_deref(),
        Some("no capacity")
    );
}

#[test]
fn a_deployments_own_hold_is_told() {
    let ((mut hub, _), hold) = (
        short_of_a_machine(),
        "Scaling up is blocked because AWSMachineTemplate does not exist",
    );
    let conditions = json!([{"type": "ScalingUp", "status": "True", "message": hold}]);
    hub.patch(
        &hub.first("MachineDeployment"),
        json!({"status": {"v1beta2": {"conditions": conditions}}}),
    );
    assert_eq!(
        hub.start().unwrap().list(&[]).unwrap().groups[0]
            .launch_error
            .as_deref(),
        Some(hold)
    );
}

#[test]
fn a_machine_sets_hold_is_told_and_only_the_topologys_is_lifted() {
    for (check, skipped) in [
        ("KubeadmVersionSkew", None),
        ("ControlPlaneVersionSkew", Some("ControlPlaneVersionSkew")),
    ] {
        let ((mut hub, labels), hold) = (short_of_a_machine(), format!("the check {check} failed"));
        put(
            &hub,
            "cluster.x-k8s.io",
            "MachineSet",
            labels,
            json!([failed("MachinesCreated", &hold)]),
        );
        let mut backend = hub.start().unwrap();
        assert_eq!(
            backend.list(&[]).unwrap().groups[0].launch_error,
            Some(hold)
        );
        backend.relaunch().unwrap();
        let owner = hub.first("MachineDeployment");
        assert_eq!(
            annotation(&owner, "machineset.cluster.x-k8s.io/skip-preflight-checks"),
            skipped
        );
    }
}

#[test]
fn a_template_that_leaves_the_key_to_the_provider_is_made_again_under_its_name() {
    let (mut hub, first) = settled("ec2", 1);
    let template = hub.first("AWSMachineTemplate");
    assert_eq!(template["spec"]["template"]["spec"]["sshKeyName"], "");
    hub.patch(
        &template,
        json!({"spec": {"template": {"spec": {"sshKeyName": null}}}}),
    );
    let owner = hub.first("MachineDeployment");
    let mut backend = hub.start().unwrap();
    backend.list(&[]).unwrap();
    let fixed = [0, 1].map(|_| {
        backend
            .ensure_prerequisites(std::slice::from_ref(&first))
            .unwrap()
            .len()
    });
    let made = hub.first("AWSMachineTemplate");
    assert_eq!(
        (&made["metadata"]["name"], &made["spec"]),
        (&template["metadata"]["name"], &template["spec"])
    );
    assert_eq!((fixed, hub.first("MachineDeployment")), ([1, 0], owner));
}

#[test]
fn a_new_group_makes_the_template_that_it_shares_again_if_that_leaves_the_key_to_the_provider() {
    let (mut hub, first) = settled("ec2", 1);
    let template = hub.first("AWSMachineTemplate");
    hub.patch(
        &template,
        json!({"spec": {"template": {"spec": {"sshKeyName": null}}}}),
    );
    let another_zone = CloudStep::Grow {
        launch: first,
        zone: "eu-west-1b".into(),
        from: 0,
        to: 1,
    };
    hub.start().unwrap().perform(&another_zone).unwrap();
    let all = hub.store.with(|shelf, _| shelf.all("AWSMachineTemplate"));
    let made = Vec::from_iter(
        all.iter()
            .map(|object| (&object["metadata"]["name"], &object["spec"])),
    );
    assert_eq!(made, [(&template["metadata"]["name"], &template["spec"])]);
}
