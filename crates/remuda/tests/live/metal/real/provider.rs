//! Cluster API's core, its kubeadm bootstrap provider and its Tinkerbell provider.

use remuda_testbed::capi::{CLUSTER, NAMESPACE, kind};
use remuda_testbed::object::{items, key, label, name, text, uid};
use remuda_testbed::tinkerbell::{HARDWARE, JOB, OWNER, Provider, WORKFLOW};
use remuda_testbed::{Observer, PATIENCE, Report, wait_for};
use serde_json::{Value, json};

use super::super::{NEW, OLD, Yard, erased, pool};
use super::{apply_through_kills, with_tinkerbell};
use crate::site::{APPLY, FLEET, deploy, marked_nodes};

fn write(yard: &Yard, workers: &Value) {
    let api = json!({"cluster": CLUSTER, "namespace": NAMESPACE});
    yard.write_fleet(
        "fleet.json",
        FLEET,
        json!({"kubernetesVersion": "1.34", "clusterApi": api, "pools": [workers]}),
    );
}

fn observe(yard: &Yard, work: impl FnOnce()) -> Report {
    let observer = Observer::start(yard.api(), None);
    work();
    let mut report = observer.finish();
    yard.rack.add_to(&mut report);
    assert_eq!(
        (&report.breaches, marked_nodes(yard.api())),
        (&vec![], vec![])
    );
    yard.run("plan -f fleet.json --exit-code").exits(0);
    report
}

fn change_the_image(servers: &[&str], lowest_ready_nodes: usize) {
    with_tinkerbell(servers, |yard| {
        let _provider = Provider::start(&yard.plane);
        let mut workers = pool(2);
        write(yard, &workers);
        assert_eq!(
            erased(&observe(yard, || _ = yard.run(APPLY).exits(0))).len(),
            2
        );
        deploy(yard.api(), "web", 2);
        workers["image"] = NEW.into();
        write(yard, &workers);
        let report = observe(yard, || {
            apply_through_kills(
                yard,
                &[("step", "booting the installer"), ("terminating", "")],
            )
        });
        assert_eq!(
            (erased(&report).len(), report.lowest_ready_nodes),
            (2, lowest_ready_nodes)
        );
        assert_eq!(Vec::from_iter(yard.rack.running().into_values()), [NEW; 2]);
        assert_eq!(
            yard.api()
                .list(HARDWARE)
                .iter()
                .filter_map(|hardware| label(hardware, OWNER))
                .count(),
            2
        );
    });
}

#[test]
#[ignore = "needs $REMUDA_TINKERBELL and Cluster API's three programs, with their manifests"]
fn a_new_image_with_one_spare() {
    change_the_image(&["a", "b", "c"], 2);
}

#[test]
#[ignore = "needs $REMUDA_TINKERBELL and Cluster API's three programs, with their manifests"]
fn a_new_image_with_no_spare() {
    change_the_image(&["a", "b"], 1);
}

#[test]
#[ignore = "needs $REMUDA_TINKERBELL and Cluster API's three programs, with their manifests"]
fn a_template_with_no_boot_mode_boots_nothing_and_is_fixed_with_no_roll() {
    with_tinkerbell(&["a", "b"], |yard| {
        let _provider = Provider::start(&yard.plane);
        let api = yard.api();
        write(yard, &pool(1));
        let rendered = yard
            .run("render capi -f fleet.json --api-version v1beta2 -o json")
            .exits(0)
            .json();
        for mut object in items(&rendered["items"]).iter().cloned() {
            object["spec"]["template"]["spec"]
                .as_object_mut()
                .unwrap()
                .remove("bootOptions");
            api.send(
                "POST",
                &kind(text(&object["kind"]), "v1beta2").collection(Some(NAMESPACE)),
                &object,
            )
            .unwrap();
        }
        wait_for("a Workflow is due", PATIENCE, || {
            api.list(WORKFLOW)
                .into_iter()
                .find(|workflow| workflow["status"]["state"] == "PENDING")
        });
        assert_eq!(api.list(JOB).len(), 0);
        yard.rack.reboot("a");
        api.wait_for_ready_nodes("remuda.dev/pool=workers", 1);

        let all = |of: &str| {
            Vec::from_iter(
                api.list(kind(of, "v1beta2"))
                    .iter()
                    .map(|object| (name(object).to_owned(), uid(object).to_owned())),
            )
        };
        let before = ["MachineSet", "Machine"].map(all);
        assert_eq!(yard.run(APPLY).exits(0).events("mended").len(), 1);
        // As an autoscaler would.
        let deployment = kind("MachineDeployment", "v1beta2");
        api.patch(
            deployment,
            &key(&api.list(deployment)[0]),
            &json!({"spec": {"replicas": 2}}),
        );
        api.wait_for_ready_nodes("remuda.dev/pool=workers", 2);
        assert_eq!(all("MachineSet"), before[0]);
        assert!(all("Machine").contains(&before[1][0]));
        assert_eq!(Vec::from_iter(yard.rack.running().into_values()), [OLD; 2]);
    });
}
