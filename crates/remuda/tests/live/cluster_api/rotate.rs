//! A changed image, on templates that admission keeps immutable.

use remuda_testbed::capi::{self, CLUSTER, Management};
use remuda_testbed::{
    Api, ControlPlane, Gateway, Kind, KubeletOptions, PATIENCE, build, object, wait_until,
};
use serde_json::{Value, json};

use super::revisions;
use crate::run::{Run, remuda, run};

const TEMPLATE: &str = "TinkerbellMachineTemplate";

fn manifests(management: &Management, image: &str) -> Vec<Value> {
    let template = |name: &str| {
        let workflow = format!(
            "tasks:\n- actions:\n  - environment:\n      DEST_DISK: {{{{ index .Hardware.Disks 0 }}}}\n      IMG_URL: {image}\n"
        );
        let affinity = json!({"required": [{"labelSelector": {"matchLabels": {"type": "metal"}}}]});
        management.object(
            TEMPLATE,
            name,
            json!({"spec": {"template": {"spec": {"templateOverride": workflow, "hardwareAffinity": affinity}}}}),
        )
    };
    let machine = |name: &str| json!({"infrastructureRef": management.reference(TEMPLATE, name)});
    let plane = if management.version == "v1beta1" {
        machine("cp-1")
    } else {
        json!({"spec": machine("cp-1")})
    };
    vec![
        template("md-1"),
        template("cp-1"),
        management.object(
            "MachineDeployment",
            "md",
            json!({"spec": {"clusterName": CLUSTER, "replicas": 2, "template": {"spec": machine("md-1")}}}),
        ),
        management.object("KubeadmControlPlane", "cp", json!({"spec": {"replicas": 1, "machineTemplate": plane}})),
    ]
}

#[test]
fn workers_and_control_plane_rotate_once() {
    let plane = ControlPlane::start();
    let api = plane.api();
    let _kubelet = plane.kubelet(KubeletOptions::default());
    let management = capi::install(plane.api(), "v1beta2");
    let _controllers = management.start(api, None);
    let write = |objects: &[Value]| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        std::fs::write(plane.dir().join("manifests.json"), list.to_string()).unwrap();
    };
    let rotate = || run(&mut remuda(&plane, "rotate -f manifests.json --yes"));
    let old = manifests(&management, "http://images/1.gz");
    old.iter().for_each(|object| management.create(object));
    wait_until("the machines exist", PATIENCE, || {
        management.list("Machine").len() == 3
    });
    let machines = management.names("Machine");
    let untouched = revisions(&management);
    write(&old);
    assert!(rotate().exits(0).stdout.contains("nothing rolls"));

    let new = manifests(&management, "http://images/2.gz");
    write(&new);
    let plain = plane
        .kubectl()
        .args(["apply", "-f"])
        .arg(plane.dir().join("manifests.json"))
        .arg("--dry-run=server")
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&plain.stderr)
            .contains("TinkerbellMachineTemplate.Spec is immutable")
    );
    let claimed = json!({"type": "metal", "v1alpha1.tinkerbell.org/ownerName": "x"});
    management.create(&management.object(
        "Hardware",
        "server",
        json!({"metadata": {"labels": claimed}}),
    ));
    assert!(
        rotate()
            .exits(3)
            .stdout
            .contains("spare hardware for KubeadmControlPlane")
    );
    assert_eq!(revisions(&management), untouched);
    management.patch(
        "Hardware",
        "server",
        &json!({"metadata": {"labels": {"v1alpha1.tinkerbell.org/ownerName": null}}}),
    );
    management.patch(
        "MachineDeployment",
        "md",
        &json!({"metadata": {"labels": {"topology.cluster.x-k8s.io/owned": ""}}}),
    );
    assert!(rotate().exits(3).stdout.contains("topology owns"));
    management.patch(
        "MachineDeployment",
        "md",
        &json!({"metadata": {"labels": null}}),
    );
    api.create(&build::deployment("db", 1).build());
    api.create(&build::budget("db").min_available(1).build());
    api.wait_for_ready_pods("app=db", 1);
    api.wait_for_budgets();
    assert!(
        rotate()
            .exits(3)
            .stdout
            .contains("PodDisruptionBudget default/db")
    );
    api.delete(Kind::BUDGET, "db");

    let holder = json!({"spec": {"template": {"spec": {"infrastructureRef": management.reference(TEMPLATE, "md-1")}}}});
    management.create(&management.object("MachineSet", "earlier", holder));
    let shown = Vec::from_iter(rotate().exits(0).stdout.split_whitespace()).join(" ");
    assert!(
        shown.contains("templateOverride: IMG_URL: http://images/1.gz -> http://images/2.gz"),
        "{shown}"
    );
    assert!(
        management.list("Machine").len() == 3
            && management
                .names("Machine")
                .iter()
                .all(|name| !machines.contains(name))
    );
    let printed = run(&mut remuda(
        &plane,
        "rotate -f manifests.json --print -o json",
    ))
    .exits(0)
    .json();
    let [workers, control] = [0, 1].map(|at| object::name(&printed["items"][at]).to_owned());
    assert_eq!(management.names(TEMPLATE), [&control, "md-1", &workers]);

    let rotated = revisions(&management);
    rotate().exits(0);
    assert_eq!(revisions(&management), rotated);
    api.delete(capi::kind("MachineSet", "v1beta2"), "cluster-shop/earlier");
    write(&manifests(&management, "http://images/3.gz")[..1]);
    rotate().exits(0);
    assert!(
        matches!(&management.names(TEMPLATE)[..], [same, newer] if *same == control && *newer != workers && newer.starts_with("md-1-"))
    );
}

/// Holds a Lease as a run that has died would, for as long as a test may take.
fn hold(api: &Api, name: &str) {
    let spec = json!({"holderIdentity": "someone", "leaseDurationSeconds": 600});
    let metadata = json!({"name": name, "namespace": "kube-system"});
    api.create(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}));
}

#[test]
fn a_rotation_writes_only_with_the_lease_and_only_what_was_agreed_to() {
    let plane = ControlPlane::start();
    let api = plane.api();
    let management = capi::install(plane.api(), "v1beta2");
    let lease = format!("remuda.cluster.cluster-shop.{CLUSTER}");
    let key = "manifests.json";
    let old = manifests(&management, "http://images/1.gz");
    [&old[0], &old[1], &old[2]]
        .into_iter()
        .for_each(|object| management.create(object));
    management.create(&management.object(
        "Hardware",
        "spare",
        json!({"metadata": {"labels": {"type": "metal"}}}),
    ));
    std::fs::write(
        plane.dir().join(key),
        manifests(&management, "http://images/2.gz")[0].to_string(),
    )
    .unwrap();
    hold(api, &lease);
    let patch_lease = |spec: Value| {
        _ = api.patch(
            Kind::LEASE,
            &format!("kube-system/{lease}"),
            &json!({"spec": spec}),
        )
    };
    let gateway = Gateway::start(api, plane.dir());
    let start = || {
        let asks = || {
            gateway
                .visits()
                .iter()
                .filter(|visit| visit.path.ends_with(&lease))
                .count()
        };
        let before = asks();
        let mut command = remuda(&plane, "rotate -f manifests.json --yes --no-wait");
        let run = Run::start(command.env("KUBECONFIG", gateway.kubeconfig()));
        wait_until("it waits for the Lease", PATIENCE, || asks() > before + 1);
        run
    };

    let untouched = revisions(&management);
    let run = start();
    patch_lease(json!({"renewTime": "2026-01-01T00:00:00.000000Z"}));
    run.finish().exits(1).says("another run by someone");
    assert_eq!(revisions(&management), untouched);

    // The holder pauses the owner before it lets go.
    let run = start();
    management.patch(
        "MachineDeployment",
        "md",
        &json!({"spec": {"paused": true}}),
    );
    let paused = revisions(&management);
    patch_lease(json!({"holderIdentity": null}));
    run.finish()
        .exits(1)
        .says("changed after the plan was made");
    assert_eq!(revisions(&management), paused);

    management.patch(
        "MachineDeployment",
        "md",
        &json!({"spec": {"paused": null}}),
    );
    patch_lease(json!({"holderIdentity": "someone", "leaseDurationSeconds": 600}));
    let run = start();
    patch_lease(json!({"holderIdentity": null}));
    run.finish().exits(0);
    assert_eq!(management.names(TEMPLATE).len(), 3);
    assert!(
        api.get(Kind::LEASE, &format!("kube-system/{lease}"))
            .unwrap()["spec"]["holderIdentity"]
            .is_null()
    );
}
