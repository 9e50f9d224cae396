//! What a rehearsal's duration rests on.

use remuda_testbed::{build, estimate_in};
use serde_json::{Value, json};

use crate::dump::{Dump, at};

/// Three pods that start in 10 s and go one at a time, each once the last has stopped.
fn set(lifecycle: Value, grace: u32) -> Dump {
    let pods = build::stateful_set("db", 0).pod_spec(
        "containers",
        json!([{"name": "app", "lifecycle": lifecycle}]),
    );
    let dump = Dump::plain(2).running(
        pods.pod_spec("terminationGracePeriodSeconds", grace.into()),
        &[0, 0, 0],
    );
    dump.with(build::budget("db").max_unavailable(1).build())
}

/// The least, the estimate and the most.
fn seconds(dump: &Dump) -> [i64; 3] {
    estimate_in(&dump.run("drain n0 --dry-run").exits(0).out)
}

#[test]
fn a_pre_stop_sleep_counts_in_each_of_its_forms_until_the_grace_period_ends() {
    assert_eq!(seconds(&set(Value::Null, 30))[1], 3 * 11);
    let hooks = [
        json!({"sleep": {"seconds": 20}}),
        json!({"exec": {"command": ["sleep", "20"]}}),
        json!({"exec": {"command": ["/bin/sh", "-c", "touch /tmp/stop; sleep 20"]}}),
    ];
    let conditional =
        json!({"exec": {"command": ["sh", "-c", "while pgrep worker; do sleep 20; done"]}});
    assert_eq!(
        seconds(&set(json!({"preStop": conditional}), 30))[1],
        3 * 11
    );
    for hook in hooks {
        assert_eq!(seconds(&set(json!({"preStop": hook}), 30))[1], 3 * 31);
        assert_eq!(seconds(&set(json!({"preStop": hook}), 5))[1], 3 * 15);
    }
}

#[test]
fn the_range_holds_pods_that_use_their_whole_grace_period_and_no_bound_is_claimed() {
    let dump = set(Value::Null, 600);
    let [least, estimate, most] = seconds(&dump);
    assert!(
        least < 3 * 10 && estimate == 3 * 11 && most > 3 * 610,
        "{least} {estimate} {most}"
    );
    assert!(!dump.run("drain n0 --dry-run").out.contains("bound"));
}

#[test]
fn one_readiness_flap_does_not_change_the_estimate() {
    let flapped = set(Value::Null, 30).edit("db-1", |pod| {
        pod["status"]["conditions"][0]["lastTransitionTime"] = at("09:03:00").into()
    });
    assert_eq!(seconds(&flapped)[1], 3 * 11);
}

#[test]
fn what_an_earlier_run_measured_goes_first_until_the_pods_stop_differently() {
    let measured = |dump: Dump| {
        let times = json!({"workloads": {"StatefulSet default/db": {"start": 4000, "stop": 26000, "graceSeconds": 30}}});
        let metadata = json!({"name": "remuda.timings", "namespace": "kube-system", "labels": {"remuda.dev/fleet": ""}});
        dump.with(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"timings.json": times.to_string()}}))
    };
    assert_eq!(seconds(&measured(set(Value::Null, 30)))[1], 3 * 30);
    assert_eq!(seconds(&measured(set(Value::Null, 60)))[1], 3 * 5);
}

#[test]
fn the_range_holds_even_if_every_pod_has_flapped() {
    let flap = |dump: Dump, pod| {
        dump.edit(pod, |pod| {
            pod["status"]["conditions"][0]["lastTransitionTime"] = at("09:03:00").into()
        })
    };
    assert!(
        seconds(
            &["db-0", "db-1", "db-2"]
                .into_iter()
                .fold(set(Value::Null, 30), flap)
        )[0] <= 3
    );
}
