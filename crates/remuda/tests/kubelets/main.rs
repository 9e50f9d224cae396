//! The real binary, against real kubelets, containers and Service traffic.

mod apply;
mod drain;
mod roll;
#[allow(dead_code, reason = "the tests on stand-in kubelets use the rest")]
#[path = "../live/run.rs"]
mod run;

use remuda_testbed::Api;
use remuda_testbed::kubelets::{App, Traffic};

/// Many times what kube-proxy needs, so that a busy machine loses no request.
const PRE_STOP: u32 = 5;

/// Sends requests to each app's Service all through the work, and asserts that none fails.
#[track_caller]
fn losing_no_request<T>(api: &Api, apps: &[App], work: impl FnOnce() -> T) -> T {
    let traffic: Vec<_> = apps
        .iter()
        .map(|app| Traffic::start(api, &app.name))
        .collect();
    let result = work();
    for (app, traffic) in apps.iter().zip(traffic) {
        let tally = traffic.finish();
        assert_eq!(
            tally.failures,
            [],
            "of {} requests to {}",
            tally.sent,
            app.name
        );
        // Each piece of work outlasts a pod's start of 2 s.
        assert!(
            tally.sent >= 40,
            "{} got only {} requests",
            app.name,
            tally.sent
        );
    }
    result
}
