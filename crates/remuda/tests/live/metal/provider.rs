//! A pool of servers under Cluster API.

use remuda_testbed::capi::{self, Controllers, Management, NAMESPACE};
use remuda_testbed::object::{items, name, text, uid};
use remuda_testbed::tinkerbell::{OWNER, WORKFLOW, register};
use remuda_testbed::{ControlPlane, Kubelet, KubeletOptions, PATIENCE, build, wait_for};
use serde_json::{Value, json};

use super::pool;
use crate::cluster_api::write_fleet;
use crate::run::{Ended, remuda, run};
use crate::site::APPLY;

const TEMPLATE: &str = "TinkerbellMachineTemplate";

struct Hall {
    _running: (Controllers, Kubelet),
    management: Management,
    plane: ControlPlane,
}

impl Hall {
    /// With one pool of one server in its file.
    fn on(plane: ControlPlane) -> Hall {
        let management = capi::install(plane.api(), "v1beta2");
        let running = (
            management.start(plane.api(), None),
            plane.kubelet(KubeletOptions::default()),
        );
        ["a", "b"]
            .iter()
            .for_each(|text| _ = register(plane.api(), NAMESPACE, text, "worker"));
        write_fleet(plane.dir(), &[&pool(1)]);
        Hall {
            _running: running,
            management,
            plane,
        }
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Ended {
        run(&mut remuda(&self.plane, arguments))
    }

    fn create_without_a_boot_mode(&self) {
        let rendered = self
            .run("render capi -f fleet.json --api-version v1beta2 -o json")
            .exits(0)
            .json();
        for mut object in items(&rendered["items"]).iter().cloned() {
            object["spec"]["template"]["spec"]
                .as_object_mut()
                .unwrap()
                .remove("bootOptions");
            self.management.create(&object);
        }
    }

    fn boot_mode(&self) -> Value {
        self.management.list(TEMPLATE)[0]["spec"]["template"]["spec"]["bootOptions"]["bootMode"]
            .clone()
    }
}

#[test]
fn a_template_with_no_boot_mode_is_made_again_and_no_machine_is_replaced() {
    let hall = Hall::on(ControlPlane::start());
    let management = &hall.management;
    let api = hall.plane.api();
    // Someone has switched this pool's server on by hand.
    let bmc = |bmc: Value| {
        ["a", "b"].map(|text| management.patch("Hardware", text, &json!({"spec": {"bmcRef": bmc}})))
    };
    bmc(Value::Null);
    hall.create_without_a_boot_mode();
    // Under another name, a sync would roll the pool.
    assert_eq!(management.names(TEMPLATE), ["shop-workers-5f76ed9ace"]);
    api.wait_for_ready_nodes("remuda.dev/pool=workers", 1);
    bmc(json!({"name": "bmc"}));
    let machines = || {
        Vec::from_iter(
            management
                .list("Machine")
                .iter()
                .map(|machine| uid(machine).to_owned()),
        )
    };
    let before = machines();
    let owner = management.list("MachineDeployment").remove(0);

    let plan = hall.run("plan -f fleet.json -o json").exits(0).json();
    assert_eq!(
        (
            &plan["pools"][0]["action"],
            items(&plan["pools"][0]["mends"]).len()
        ),
        (&json!("update"), 1),
        "{plan}"
    );
    hall.run(APPLY).exits(0);
    assert_eq!((hall.boot_mode(), machines()), (json!("netboot"), before));
    hall.run("plan -f fleet.json --exit-code").exits(0);

    // As if the run had been killed between the two writes.
    api.delete(
        capi::kind(TEMPLATE, "v1beta2"),
        &format!("{NAMESPACE}/{}", management.names(TEMPLATE)[0]),
    );
    hall.run(APPLY).exits(0);
    management.patch(
        "MachineDeployment",
        name(&owner),
        &json!({"spec": {"replicas": 2}}),
    );
    api.wait_for_ready_nodes("remuda.dev/pool=workers", 2);
}

#[test]
fn a_new_pool_boots_once_the_provider_can_reach_no_server_that_is_in_use() {
    let hall = Hall::on(ControlPlane::start());
    hall.plane.api().create(&build::node("a").build());
    hall.run(APPLY)
        .exits(3)
        .says("may take and erase server a, though that is held by node a");
    hall.management.patch(
        "Hardware",
        "a",
        &json!({"metadata": {"labels": {"type": "other"}}}),
    );
    hall.run(APPLY).exits(0);
    assert_eq!(hall.boot_mode(), "netboot");
}

#[test]
fn a_provider_with_no_boot_options_gets_none() {
    let plane = ControlPlane::start();
    let kind = capi::kind(TEMPLATE, "v1beta2");
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let machine = json!({"type": "object", "properties": {"hardwareAffinity": open, "templateOverride": {"type": "string"}}});
    let schema = ["spec", "template", "spec"].iter().fold(
        machine,
        |inner, key| json!({"type": "object", "properties": {*key: inner}}),
    );
    let versions = [
        json!({"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}),
    ];
    let group = "infrastructure.cluster.x-k8s.io";
    let names = json!({"kind": kind.name, "plural": kind.plural});
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": versions});
    let crd = json!({"metadata": {"name": format!("{}.{group}", kind.plural)}, "spec": spec});
    plane
        .api()
        .send(
            "POST",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &crd,
        )
        .unwrap();
    let hall = Hall::on(plane);
    ["a", "b"].iter().for_each(|text| {
        hall.management
            .patch("Hardware", text, &json!({"spec": {"bmcRef": null}}))
    });
    hall.run(APPLY).exits(0);
    assert_eq!(hall.boot_mode(), Value::Null);
    hall.run("plan -f fleet.json --exit-code").exits(0);
}

#[test]
fn a_server_that_is_being_installed_counts_for_its_pool() {
    let hall = Hall::on(ControlPlane::start());
    let management = &hall.management;
    let api = hall.plane.api();
    api.define(&[WORKFLOW]);
    hall.create_without_a_boot_mode();
    // The provider has claimed its server. It gets a providerID only once that is installed.
    let machine = wait_for("there is a Machine", PATIENCE, || {
        management.list("Machine").pop()
    });
    let labels =
        json!({OWNER: name(&machine), "v1alpha1.tinkerbell.org/ownerNamespace": NAMESPACE});
    management.patch("Hardware", "a", &json!({"metadata": {"labels": labels}}));
    let mut workers = pool(2);
    workers["rollout"] = json!({"joinTimeout": "5s"});
    write_fleet(hall.plane.dir(), &[&workers]);
    let plan = hall.run("plan -f fleet.json -o json").json();
    assert!(
        !plan["rehearsal"]["blockers"]
            .to_string()
            .contains("servers for pool"),
        "{plan}"
    );

    let status =
        json!({"state": "FAILED", "tasks": [{"actions": [{"name": "write", "state": "FAILED"}]}]});
    let workflow = json!({
        "apiVersion": WORKFLOW.api_version, "kind": WORKFLOW.name, "metadata": {"name": name(&machine)},
        "spec": {"hardwareRef": "a"}, "status": status,
    });
    api.send("POST", &WORKFLOW.collection(Some(NAMESPACE)), &workflow)
        .unwrap();
    let ended = hall.run(&format!("{APPLY} --allow-blocked")).exits(3);
    let failure = r#"a: action 1 of 1, "write", did not succeed"#;
    assert_eq!(ended.events("step")[0]["what"], format!("Server {failure}"));
    assert!(text(&ended.events("blocked")[0]["blockers"][0]["message"]).ends_with(failure));
}
