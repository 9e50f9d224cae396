//! Servers under the real controllers, with stand-ins only for their BMCs and their agents.

mod anywhere;
mod provider;

use remuda_testbed::object::text;
use remuda_testbed::tinkerbell::{Quirk, Rack};
use remuda_testbed::{ControlPlane, upstream};
use serde_json::json;

use super::{NEW, Yard, erased, pool};
use crate::site::{APPLY, deploy};

fn with_tinkerbell(servers: &[&str], body: impl FnOnce(&Yard)) {
    upstream::test(|| {
        let plane = ControlPlane::start();
        body(&Yard::with(Rack::real(&plane), plane, servers));
    });
}

/// Applies the file, in runs that are killed at each of these events, which must hold these words.
fn apply_through_kills(yard: &Yard, stages: &[(&str, &str)]) {
    for (event, words) in stages {
        let mut run = yard.spawn(APPLY);
        let is_reached = std::iter::from_fn(|| run.reach(event))
            .any(|object| text(&object["what"]).contains(words));
        assert!(is_reached, "no {event} {words}: {}", run.finish().stderr);
        yard.kill(run);
    }
    yard.run(APPLY).exits(0);
}

fn change_the_image(servers: &[&str], lowest_ready_nodes: usize) {
    with_tinkerbell(servers, |yard| {
        let mut workers = pool(2);
        workers["install"] = json!({"metadataUrl": "http://127.0.0.1:7172"});
        assert_eq!(erased(&yard.apply(&[&workers])).len(), 2);
        deploy(yard.api(), "web", 2);
        workers["image"] = NEW.into();
        yard.write(&[&workers]);
        let stages = [
            ("step", "restarting from"),
            ("step", "action"),
            ("step", "switching off"),
        ];
        let report = yard.observe(|| apply_through_kills(yard, &stages));
        assert_eq!(
            (erased(&report).len(), report.lowest_ready_nodes),
            (2, lowest_ready_nodes)
        );
        assert_eq!(Vec::from_iter(yard.rack.running().into_values()), [NEW; 2]);
    });
}

#[test]
#[ignore = "needs $REMUDA_TINKERBELL, with its manifest"]
fn a_new_image_with_one_spare() {
    change_the_image(&["a", "b", "c"], 2);
}

#[test]
#[ignore = "needs $REMUDA_TINKERBELL, with its manifest"]
fn a_new_image_with_no_spare() {
    change_the_image(&["a", "b"], 1);
}

#[test]
#[ignore = "needs $REMUDA_TINKERBELL, with its manifest"]
fn a_failed_action_is_passed_over_for_a_server_that_waits_in_the_installer() {
    with_tinkerbell(&["a", "b"], |yard| {
        yard.rack.set_quirks("a", &[Quirk::BadDisk]);
        yard.leave_in_the_installer("b");
        let mut interfaces = yard.rack.hardware("b")["spec"]["interfaces"].take();
        interfaces
            .as_array_mut()
            .unwrap()
            .push(json!({"dhcp": {"mac": "02:00:00:00:01:01"}}));
        yard.rack
            .patch("b", &json!({"spec": {"interfaces": interfaces}}));
        assert_eq!(erased(&yard.apply(&[&pool(1)])), ["b"]);
        assert_eq!(
            yard.status_of("a")["setAside"],
            r#"action 1 of 2, "stream the image", failed"#
        );
    });
}
