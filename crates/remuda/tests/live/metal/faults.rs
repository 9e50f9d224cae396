//! Servers, BMCs and images that do not work, and servers with no BMC.

use remuda_testbed::object::{items, label, text};
use remuda_testbed::tinkerbell::{NAMESPACE, OWNER, Quirk, WORKFLOW};
use serde_json::json;

use super::{NEW, OLD, Yard, erased, kubectl, pool, reach_step};
use crate::site::{APPLY, deploy};

#[test]
fn a_server_that_fails_is_set_aside_and_another_is_tried() {
    let yard = Yard::start(&["a", "b", "c"]);
    yard.rack.set_quirks("a", &[Quirk::NeverBoots]);
    yard.rack.set_quirks("b", &[Quirk::BadDisk]);
    let mut workers = pool(1);
    workers["rollout"] = json!({"bootTimeout": "15s"});
    assert_eq!(erased(&yard.apply(&[&workers])), ["c"]);
    assert_eq!(
        yard.status_of("a")["setAside"],
        "it did not boot within 15s"
    );
    assert_eq!(
        yard.status_of("b")["setAside"],
        r#"action 1 of 2, "stream the image", failed"#
    );

    workers["size"] = 2.into();
    yard.write(&[&workers]);
    yard.run(APPLY).exits(3).says("stream the image");
    yard.rack.set_quirks("a", &[]);
    let fix = yard.status_of("a");
    kubectl(
        &yard.plane,
        yard.plane.dir(),
        text(&fix["fix"]).trim_start_matches("kubectl "),
    );
    assert_eq!(erased(&yard.apply(&[&workers])), ["a"]);
}

#[test]
fn a_bad_image_costs_the_spare_and_no_node() {
    let yard = Yard::start(&["a", "b", "c"]);
    let mut workers = pool(2);
    yard.apply(&[&workers]);
    deploy(yard.api(), "web", 2);
    let before = yard.rack.running();
    workers["image"] = "http://images.example.com/broken.gz".into();
    yard.write(&[&workers]);
    let mut run = yard.spawn(APPLY);
    reach_step(
        &mut run,
        r#"Server c: set aside: action 1 of 2, "stream the image", failed"#,
    );
    yard.kill(run);
    // The spare is gone now, but that is no reason to try the same image on a node.
    yard.run(APPLY)
        .exits(3)
        .says("has failed, and no other server is spare");
    assert_eq!(yard.rack.running(), before);

    workers["image"] = NEW.into();
    let report = yard.apply(&[&workers]);
    assert_eq!((erased(&report)[0], report.lowest_ready_nodes), ("c", 2));
}

#[test]
fn a_server_is_not_released_until_its_bmc_has_switched_it_off() {
    let yard = Yard::start(&["a"]);
    yard.apply(&[&pool(1)]);
    yard.rack.set_quirks("a", &[Quirk::DeadBmc]);
    yard.write(&[&pool(0)]);
    let mut run = yard.spawn(APPLY);
    assert_eq!(
        reach_step(
            &mut run,
            "its BMC cannot switch it off (connection refused)"
        )["step"],
        "needs-hand"
    );
    yard.kill(run);
    assert!(label(&yard.rack.hardware("a"), OWNER).is_some());
    assert_eq!(yard.rack.running()["a"], OLD);

    yard.rack.set_quirks("a", &[]);
    yard.apply(&[&pool(0)]);
    let hardware = yard.rack.hardware("a");
    assert_eq!(
        (
            label(&hardware, OWNER),
            hardware["spec"].get("userData"),
            hardware["metadata"].get("finalizers")
        ),
        (None, None, None)
    );
}

/// EKS Anywhere's issue 6243.
#[test]
fn with_no_bmc_it_says_which_server_to_reboot_and_waits() {
    let yard = Yard::start(&["a"]);
    yard.rack.patch("a", &json!({"spec": {"bmcRef": null}}));
    let mut workers = pool(1);
    for image in [OLD, NEW] {
        workers["image"] = image.into();
        yard.write(&[&workers]);
        assert!(
            yard.plan(0)["pools"][0]["notes"]
                .to_string()
                .contains("There is no BMC for a")
        );
        yard.observe(|| {
            let mut run = yard.spawn(APPLY);
            assert_eq!(
                reach_step(&mut run, "Server a: it has no BMC: reboot it")["step"],
                "needs-hand"
            );
            assert_eq!(yard.status_of("a")["needsHand"], true);
            yard.rack.reboot("a");
            run.finish().exits(0);
        });
        assert_eq!(yard.rack.running()["a"], image);
    }
}

#[test]
fn a_server_that_waits_in_the_installer_is_restarted_before_it_gets_a_workflow() {
    let yard = Yard::start(&["a"]);
    yard.leave_in_the_installer("a");
    yard.rack.set_quirks("a", &[Quirk::LosesARace]);
    assert_eq!(erased(&yard.apply(&[&pool(1)])), ["a"]);
}

#[test]
fn a_server_that_would_get_no_user_data_is_passed_over_and_an_old_workflow_is_named() {
    let yard = Yard::start(&["a", "b"]);
    yard.rack.patch("a", &json!({"spec": {"metadata": null}}));
    let mac = &yard.rack.hardware("b")["spec"]["interfaces"][0]["dhcp"]["mac"];
    let old = json!({
        "apiVersion": WORKFLOW.api_version, "kind": WORKFLOW.name, "metadata": {"name": "burn-in"},
        "spec": {"hardwareMap": {"device_1": mac}}, "status": {"state": "SUCCESS"},
    });
    yard.api()
        .send("POST", &WORKFLOW.collection(Some(NAMESPACE)), &old)
        .unwrap();
    yard.write(&[&pool(1)]);
    let plan = yard.plan(0);
    let warning = items(&plan["warnings"])
        .iter()
        .find(|warning| warning["cause"] == "Workflow tink/burn-in")
        .unwrap();
    kubectl(
        &yard.plane,
        yard.plane.dir(),
        text(&warning["fix"]).trim_start_matches("kubectl "),
    );
    assert_eq!(erased(&yard.apply(&[&pool(1)])), ["b"]);
    assert_eq!(
        yard.status_of("a")["setAside"],
        "its Hardware names no metadata.instance.id"
    );
}
