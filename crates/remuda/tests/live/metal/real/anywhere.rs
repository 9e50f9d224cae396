//! EKS Anywhere's controller and webhooks.

use std::time::Duration;

use remuda_testbed::capi::anywhere::{Controller, KINDS, SYSTEM};
use remuda_testbed::object::text;
use remuda_testbed::tinkerbell::register;
use remuda_testbed::{PATIENCE, upstream, wait_until};
use serde_json::json;

use super::super::anywhere::{File, Owned, PLANE_IMAGE, WORKERS};
use super::super::{NEW, OLD, Yard, template};
use crate::site::APPLY;

const CLUSTER: &str = "default/shop";
/// It looks again every 10 s until its Cluster is Ready.
const QUIET: Duration = Duration::from_secs(15);

fn with_controller(body: impl FnOnce(&Owned, &mut Controller)) {
    upstream::test(|| {
        let yard = Yard::start(&[]);
        let file = File::new(1);
        let mut controller = Controller::start(&yard.plane);
        [("spare", "worker"), ("second", "plane")]
            .iter()
            .for_each(|(name, kind)| _ = register(yard.api(), SYSTEM, name, kind));
        controller.create(&file.objects());
        let owned = Owned::once_made(yard, controller.management.clone(), &file);
        controller.settle();
        body(&owned, &mut controller);
        drop(controller);
    });
}

#[test]
#[ignore = "needs $REMUDA_EKS_ANYWHERE, with its manifest"]
fn it_hears_of_a_new_image_only_from_remuda() {
    with_controller(|owned, controller| {
        let yard = &owned.yard;
        File {
            worker_image: NEW,
            ..File::new(1)
        }
        .write(yard);
        assert_eq!(yard.run(APPLY).exits(0).events("step").len(), 1);
        assert_eq!(owned.images(), [NEW, PLANE_IMAGE]);

        controller.settle();
        std::thread::sleep(QUIET);
        yard.api().patch(
            KINDS[3],
            "default/own",
            &json!({"spec": {"template": template(OLD)}}),
        );
        std::thread::sleep(QUIET);
        assert_eq!(owned.images(), [NEW, PLANE_IMAGE]);
        File::new(1).write(yard);
        yard.run(APPLY).exits(0);
        assert_eq!(owned.images(), [OLD, PLANE_IMAGE]);
        yard.run("plan -f fleet.json --exit-code").exits(0);
    });
}

#[test]
#[ignore = "needs $REMUDA_EKS_ANYWHERE, with its manifest"]
fn a_killed_edit_that_is_no_image_is_checked_afresh_and_waited_for() {
    with_controller(|owned, _| owned.resume_an_edit_that_is_no_image());
}

#[test]
#[ignore = "needs $REMUDA_EKS_ANYWHERE, with its manifest"]
fn what_it_refuses_or_stops_at_blocks_the_plan() {
    with_controller(|owned, _| {
        let api = owned.yard.api();
        let image = "http://images.example.com/1.36.gz";
        let mut file = File {
            plane_image: image,
            stated_image: image,
            ..File::new(1)
        };
        file.cluster["kubernetesVersion"] = "1.36".into();
        owned.refuses(&file, 3, "only +1 minor version skew is supported");
        let selector = json!({"type": "worker", "rack": "1"});
        owned.refuses(
            &File {
                selector,
                ..File::new(1)
            },
            3,
            "must contain only 1 key-value pair",
        );
        // The webhook repeats the whole Cluster before this reason.
        let mut file = File::new(1);
        file.cluster["controlPlaneConfiguration"]["count"] = 2.into();
        owned.refuses(
            &file,
            3,
            "control plane node count cannot be an even number",
        );

        let mut file = File::new(1);
        file.cluster[WORKERS][0]["labels"] = json!({"tier": "web"});
        owned.refuses(&file, 3, "does not change the labels");
        let labelled = json!({"spec": {WORKERS: file.cluster[WORKERS]}});
        let refusal = api
            .send("PATCH", &KINDS[0].path(CLUSTER), &labelled)
            .unwrap_err();
        assert!(
            refusal.to_string().contains("field is immutable"),
            "{refusal}"
        );

        // Each of these it takes, and only then objects.
        let objects = |words: &str| {
            wait_until(words, PATIENCE, || {
                api.patch(
                    KINDS[0],
                    CLUSTER,
                    &json!({"metadata": {"annotations": {"woken": remuda_testbed::object::now()}}}),
                );
                text(&api.get(KINDS[0], CLUSTER).unwrap()["status"]["failureMessage"])
                    .contains(words)
            });
        };
        let file = File {
            worker_image: NEW,
            ..File::new(1)
        };
        owned.add_unreachable_bmc(json!({}));
        owned.refuses(&file, 3, "BMC theirs does not answer");
        api.patch(
            KINDS[3],
            "default/own",
            &json!({"spec": {"template": template(NEW)}}),
        );
        objects("no route");

        owned.yard.rack.add(&["far"], "worker");
        owned.management.patch(
            "Hardware",
            "spare",
            &json!({"metadata": {"labels": {"type": "other"}}}),
        );
        owned.refuses(&file, 3, "counts only Hardware in eksa-system");
        objects("minimum hardware count not met");

        let file = File {
            selector: json!({"rack": "1"}),
            ..file
        };
        owned.management.patch(
            "Hardware",
            "second",
            &json!({"metadata": {"labels": {"rack": "1"}}}),
        );
        owned.refuses(&file, 3, "matches both");
        api.patch(
            KINDS[2],
            "default/worker",
            &json!({"spec": {"hardwareSelector": {"type": null, "rack": "1"}}}),
        );
        objects("must only satisfy 1 selector");

        owned.refuses(
            &File {
                stated_image: OLD,
                ..file
            },
            3,
            "does not hold its Kubernetes version",
        );
        api.patch(
            KINDS[2],
            "default/worker",
            &json!({"spec": {"osImageURL": OLD}}),
        );
        objects("missing kube version");
        assert_eq!(owned.images(), [OLD, PLANE_IMAGE]);
    });
}
