//! `roll --exec`, with a command that restarts a node's kubelet and containers.

use remuda_testbed::kubelets::{self, App, container};

use remuda_testbed::{Kind, Observer, PATIENCE, build, wait_until};
use serde_json::{Value, json};

use crate::run::{Run, remuda};
use crate::{PRE_STOP, losing_no_request};

const RESTART: &str =
    r#"cd "nodes/$REMUDA_NODE" && touch restart && while test -e restart; do sleep 0.2; done"#;

#[test]
fn restarting_every_node_loses_no_request() {
    kubelets::test(|cluster| {
        let api = cluster.api();
        let _nodes = cluster.add_nodes(&["a", "b", "c"]);
        let apps = [App::deployment("web", 4), App::stateful_set("db", 3)]
            .map(|app| app.pre_stop(PRE_STOP));
        App::launch_all(&apps, api);
        api.create(
            &build::daemon_set("agent")
                .pod_spec("containers", json!([container("sleep 1d")]))
                .build(),
        );
        api.wait_for_ready_pods("app=agent", 3);
        let observer = Observer::start(api, None);
        let mut roll = remuda(&cluster.plane, "roll a b c --yes -o json");
        roll.env("PATH", "/usr/bin:/bin").args(["--exec", RESTART]);
        let ended = losing_no_request(api, &apps, || Run::start(&mut roll).finish().exits(0));
        assert_eq!(
            (
                ended.events("command-finished").len(),
                observer.finish().breaches
            ),
            (3, vec![])
        );

        // Only the pods that stay on a drained node have felt it.
        let is_as_expected = |pod: &Value| {
            let restarts = &pod["status"]["containerStatuses"][0]["restartCount"];
            *restarts == u32::from(pod["metadata"]["labels"]["app"] == "agent")
        };
        wait_until(
            "each agent has restarted once, and no other pod",
            PATIENCE,
            || api.list(Kind::POD).iter().all(is_as_expected),
        );
    });
}
