//! A changed image, on templates that admission keeps immutable.

use remuda_testbed::capi::{self, CLUSTER, Management};
use remuda_testbed::{ControlPlane, KubeletOptions, build, object};
use serde_json::{Value, json};

use super::revisions;
use crate::run::{remuda, run};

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
    let plane = if management.version == "v1beta1" { machine("cp-1") } else { json!({"spec": machine("cp-1")}) };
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
    let (api, _kubelet, management) =
        (plane.api(), plane.kubelet(KubeletOptions::default()), capi::install(plane.api(), "v1beta2"));
    let _controllers = management.start(api, None);
    let write = |objects: &[Value]| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        std::fs::write(plane.dir().join("manifests.json"), list.to_string()).unwrap();
    };
    let rotate = || run(&mut remuda(&plane, "rotate -f manifests.json --yes"));
    let old = manifests(&management, "http://images/1.gz");
    old.iter().for_each(|it| management.create(it));
    remuda_testbed::wait_until("the machines exist", remuda_testbed::PATIENCE, || {
        management.list("Machine").len() == 3
    });
    let (machines, untouched) = (management.names("Machine"), revisions(&management));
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
    assert!(String::from_utf8_lossy(&plain.stderr).contains("TinkerbellMachineTemplate.Spec is immutable"));
    let claimed = json!({"type": "metal", "v1alpha1.tinkerbell.org/ownerName": "x"});
    management.create(&management.object("Hardware", "server", json!({"metadata": {"labels": claimed}})));
    assert!(rotate().exits(3).stdout.contains("spare hardware for KubeadmControlPlane"));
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
    management.patch("MachineDeployment", "md", &json!({"metadata": {"labels": null}}));
    api.create(&build::deployment("db", 1).build());
    api.create(&build::budget("db").min_available(1).build());
    api.wait_for_ready_pods("app=db", 1);
    api.wait_for_budgets();
    assert!(rotate().exits(3).stdout.contains("PodDisruptionBudget default/db"));
    api.delete(remuda_testbed::Kind::BUDGET, "db");

    let holder = json!({"spec": {"template": {"spec": {"infrastructureRef": management.reference(TEMPLATE, "md-1")}}}});
    management.create(&management.object("MachineSet", "earlier", holder));
    let shown = Vec::from_iter(rotate().exits(0).stdout.split_whitespace()).join(" ");
    assert!(shown.contains("templateOverride: IMG_URL: http://images/1.gz -> http://images/2.gz"), "{shown}");
    assert!(
        management.list("Machine").len() == 3 && management.names("Machine").iter().all(|it| !machines.contains(it))
    );
    let printed = run(&mut remuda(&plane, "rotate -f manifests.json --print -o json")).exits(0).json();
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
