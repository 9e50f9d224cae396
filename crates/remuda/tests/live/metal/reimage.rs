//! One edit gives three workers a new image, however often the run is killed.

use remuda_testbed::Report;
use remuda_testbed::object::text;
use remuda_testbed::tinkerbell::Quirk;
use serde_json::{Value, json};

use super::{NEW, OLD, Yard, erased, pool, template};
use crate::site::{APPLY, deploy};

/// An event, and words that it must hold.
const STAGES: [(&str, &str); 10] = [
    ("launching", ""),
    ("step", "booting the installer"),
    ("node-ready", ""),
    ("evicted", ""),
    ("drained", ""),
    ("terminating", ""),
    ("step", "switching off"),
    ("launching", ""),
    ("step", "action"),
    ("terminating", ""),
];

fn workers(image: &str) -> Value {
    let mut pool = pool(3);
    pool.as_object_mut().unwrap().remove("image");
    pool["install"] = json!({"template": template(image)});
    pool
}

/// Returns the plan and what came of it.
fn change_the_image(yard: &Yard, stages: &[(&str, &str)]) -> (Value, Report) {
    assert_eq!(erased(&yard.apply(&[&workers(OLD)])).len(), 3);
    deploy(yard.api(), "web", 6);
    deploy(yard.api(), "api", 3);
    yard.write(&[&workers(NEW)]);
    let plan = yard.plan(0);
    assert_eq!(
        plan["pools"][0]["changes"][0],
        json!({"field": "image", "from": OLD, "to": NEW, "replacesNodes": true})
    );
    let report = yard.observe(|| {
        let mut kills = 0;
        for (event, words) in stages {
            let mut run = yard.spawn(APPLY);
            // On a busy machine, an earlier kill may have come so late that this stage has passed.
            if std::iter::from_fn(|| run.reach(event))
                .any(|object| text(&object["what"]).contains(words))
            {
                kills += 1;
                yard.kill(run);
            }
        }
        assert!(kills >= 6, "only {kills} kills");
        yard.run(APPLY).exits(0);
    });
    assert_eq!(Vec::from_iter(yard.rack.running().into_values()), [NEW; 3]);
    yard.api().wait_for_ready_pods("app=web", 6);
    (plan, report)
}

#[test]
fn with_one_spare_each_released_server_is_the_next_ones_spare() {
    let yard = Yard::start(&["a", "b", "c", "d"]);
    // Tinkerbell's issue 569: the Workflow never ends after a kexec.
    yard.rack.set_quirks("d", &[Quirk::Kexec]);
    let (plan, report) = change_the_image(&yard, &STAGES);
    assert_eq!(
        (
            &plan["pools"][0]["erases"],
            &plan["rehearsal"]["peakExtraNodes"]
        ),
        (&json!(["a", "b", "c", "d"]), &json!(1))
    );
    report.assert_safe();
    assert_eq!(
        (
            erased(&report).len(),
            erased(&report)[0],
            report.lowest_ready_nodes
        ),
        (3, "d", 3)
    );
}

#[test]
fn with_no_spare_they_are_reimaged_in_place() {
    let yard = Yard::start(&["a", "b", "c"]);
    ["a", "b", "c"]
        .iter()
        .for_each(|text| yard.rack.set_quirks(text, &[Quirk::OldStates]));
    let (plan, report) = change_the_image(
        &yard,
        &[&STAGES[3..7], &STAGES[..3], &STAGES[5..9]].concat(),
    );
    assert!(
        plan["pools"][0]["notes"]
            .to_string()
            .contains("reimaged in place (maxSurge: 0)"),
        "{plan}"
    );
    assert_eq!(
        (
            &plan["pools"][0]["erases"],
            &plan["rehearsal"]["peakExtraNodes"]
        ),
        (&json!(["a", "b", "c"]), &json!(0))
    );
    let mut erased = erased(&report);
    erased.sort_unstable();
    assert_eq!(
        (erased, report.lowest_ready_nodes),
        (vec!["a", "b", "c"], 2)
    );
}
