//! Every call, against the simulator.

use remuda_testbed::object::{items, text};
use remuda_testbed::{Autoscaler, PATIENCE, Release, wait_until};
use serde_json::{Value, json};

use super::{Server, shop, simulated};

const GENERAL: &str = "shop/general";
const GPU: &str = "shop/gpu/eu-west-1b";
const FOREIGN: &str = "aws:///eu-west-1a/i-0612dd272d1371c17";

fn group_of(client: &Autoscaler, node: Value) -> Value {
    client.call("NodeGroupForNode", json!({"node": node}))["nodeGroup"].take()
}

fn template(client: &Autoscaler, group: &str) -> Value {
    client.call("NodeGroupTemplateNodeInfo", json!({"id": group}))["node"].take()
}

/// What an autoscaler asks at the top of each loop. Returns the groups' ids.
fn look(client: &Autoscaler) -> Vec<String> {
    client.call("Refresh", json!({}));
    let groups = client.call("NodeGroups", json!({}));
    for group in items(&groups["nodeGroups"]) {
        let id = text(&group["id"]);
        for instance in items(&client.call("NodeGroupNodes", json!({"id": id}))["instances"]) {
            assert_eq!(
                group_of(client, json!({"providerID": instance["id"]})),
                *group
            );
        }
        let bounds = ["minSize", "maxSize"].map(|text| group[text].as_u64().unwrap_or(0));
        assert!((bounds[0]..=bounds[1]).contains(&client.target(id)));
        let defaults = json!({"scaleDownUtilizationThreshold": 0.5});
        assert_eq!(
            client.call(
                "NodeGroupGetOptions",
                json!({"id": id, "defaults": defaults})
            ),
            json!({})
        );
        assert_eq!(
            template(client, id)["status"]["conditions"],
            json!([{"type": "Ready", "status": "True"}])
        );
    }
    for stranger in [
        json!({"providerID": FOREIGN}),
        json!({"name": "template-node-for-shop/general-123"}),
        json!({}),
    ] {
        assert_eq!(group_of(client, stranger), Value::Null);
    }
    items(&groups["nodeGroups"])
        .iter()
        .map(|group| text(&group["id"]).to_owned())
        .collect()
}

/// An autoscaler's life, in its own order: start, price a scale-up, grow from zero, shrink, and end.
pub(super) fn replay(client: &Autoscaler) {
    let label = client.call("GPULabel", json!({}))["label"].take();
    assert_eq!(
        look(client),
        [GENERAL, "shop/gpu/eu-west-1a", GPU, "shop/windows"]
    );
    let labels = template(client, GPU)["metadata"]["labels"].take();
    let types = client.call("GetAvailableGPUTypes", json!({}))["gpuTypes"].take();
    assert_eq!(
        Vec::from_iter(types.as_object().unwrap().keys()),
        [text(&labels[text(&label)])]
    );

    let [start, end] = [1_800_000_000, 1_800_007_200].map(|seconds| json!({"seconds": seconds}));
    let price = client.call(
        "PricingNodePrice",
        json!({"node": {"labels": labels}, "start": start, "end": end}),
    );
    let pod =
        json!({"spec": {"containers": [{"resources": {"requests": {"cpu": {"string": "2"}}}}]}});
    let share = client.call(
        "PricingPodPrice",
        json!({"pod": pod, "start": start, "end": end}),
    );
    assert_eq!(
        (price["price"].as_f64(), share["price"].as_f64()),
        (Some(3.0), Some(0.2))
    );

    client.increase(GPU, 2);
    assert_eq!(client.target(GPU), 2);
    look(client);
    wait_until("both run", PATIENCE, || {
        client.instances(GPU, "instanceRunning").len() == 2
    });
    let too_late = client.try_call(
        "NodeGroupDecreaseTargetSize",
        &json!({"id": GPU, "delta": -1}),
    );
    assert_eq!(too_late, Err("FailedPrecondition".to_owned()));
    let nodes = client.instances(GPU, "instanceRunning");
    assert!(nodes.iter().all(|id| id.starts_with("aws:///eu-west-1b/")));
    for (node, left) in [(&nodes[1], 1), (&nodes[1], 1), (&nodes[0], 0)] {
        client.delete(GPU, node);
        assert_eq!(client.target(GPU), left);
    }
    wait_until("both are gone", PATIENCE, || {
        client.call("NodeGroupNodes", json!({"id": GPU})) == json!({})
    });
    client.call("Cleanup", json!({}));
    client.call("Refresh", json!({}));
}

#[test]
fn one_server_answers_old_and_new_autoscalers() {
    let folder = shop();
    let server = Server::start(&mut simulated(folder.path(), ""));
    for release in [Release::Old, Release::New] {
        replay(&Autoscaler::new(server.port, release));
    }
    assert!(server.has_metric(r#"remuda_removals_total{fleet="shop"} 4"#));
}

#[test]
fn a_template_is_all_that_a_node_would_be_in_both_fields() {
    let folder = shop();
    let server = Server::start(&mut simulated(folder.path(), ""));
    let [general, gpu, windows] = [GENERAL, GPU, "shop/windows"].map(|group| {
        let [old, new] = [Release::Old, Release::New]
            .map(|release| template(&Autoscaler::new(server.port, release), group));
        assert_eq!(
            (&old, &old["status"]["capacity"]),
            (&new, &new["status"]["allocatable"])
        );
        new
    });
    for (node, expected) in [
        (&general, ["arm64", "linux", "m7g.xlarge", "eu-west-1a"]),
        (&gpu, ["amd64", "linux", "g5.xlarge", "eu-west-1b"]),
        (&windows, ["amd64", "windows", "m6i.xlarge", "eu-west-1a"]),
    ] {
        let keys = [
            "kubernetes.io/arch",
            "kubernetes.io/os",
            "node.kubernetes.io/instance-type",
            "topology.kubernetes.io/zone",
        ];
        assert_eq!(
            keys.map(|key| text(&node["metadata"]["labels"][key])),
            expected
        );
        assert!(
            ["cpu", "memory", "pods", "ephemeral-storage"]
                .iter()
                .all(|text| node["status"]["capacity"][text].is_object())
        );
    }
    let offers = |node: &Value, resource: &str| {
        text(&node["status"]["allocatable"][resource]["string"]).to_owned()
    };
    assert_eq!(
        [offers(&general, "pods"), offers(&gpu, "nvidia.com/gpu")],
        ["58", "1"]
    );
    assert_eq!(
        offers(&windows, "vpc.amazonaws.com/PrivateIPv4Address"),
        "14"
    );
    assert_eq!(
        gpu["spec"]["taints"],
        json!([{"key": "team", "value": "ml", "effect": "NoSchedule"}])
    );
}

#[test]
fn a_bad_call_gets_its_status_code_and_changes_nothing() {
    let folder = shop();
    let server = Server::start(&mut simulated(folder.path(), "--save saved.json"));
    let client = server.autoscaler();
    let saved = || std::fs::read(folder.path().join("saved.json")).unwrap();
    let before = saved();
    let own = json!({"providerID": client.instances(GENERAL, "instanceRunning")[0]});
    let oversized = json!({"providerID": own["providerID"], "name": "x".repeat(5 << 20)});
    for (method, request, code) in [
        (
            "NodeGroupTargetSize",
            json!({"id": "shop/fixed"}),
            "NotFound",
        ),
        (
            "NodeGroupNodes",
            json!({"id": "x".repeat(100_000)}),
            "NotFound",
        ),
        ("NodeGroupTemplateNodeInfo", json!({}), "NotFound"),
        (
            "NodeGroupIncreaseSize",
            json!({"id": "shop/gpu", "delta": 1}),
            "NotFound",
        ),
        (
            "NodeGroupIncreaseSize",
            json!({"id": GENERAL, "delta": 0}),
            "InvalidArgument",
        ),
        (
            "NodeGroupIncreaseSize",
            json!({"id": GENERAL, "delta": 5}),
            "FailedPrecondition",
        ),
        (
            "NodeGroupDecreaseTargetSize",
            json!({"id": GENERAL, "delta": 1}),
            "InvalidArgument",
        ),
        (
            "NodeGroupDeleteNodes",
            json!({"id": GPU, "nodes": [own]}),
            "InvalidArgument",
        ),
        (
            "NodeGroupDeleteNodes",
            json!({"id": GENERAL, "nodes": [{"providerID": FOREIGN}]}),
            "InvalidArgument",
        ),
        (
            "NodeGroupDeleteNodes",
            json!({"id": GENERAL, "nodes": [own]}),
            "FailedPrecondition",
        ),
        (
            "NodeGroupDeleteNodes",
            json!({"id": GENERAL, "nodes": [oversized]}),
            "ResourceExhausted",
        ),
    ] {
        assert_eq!(
            client.try_call(method, &request),
            Err(code.to_owned()),
            "{method}"
        );
    }
    assert!(client.target(GENERAL) == 2 && saved() == before);
}

#[test]
fn a_saved_simulation_keeps_an_order_and_an_edit_of_the_file_is_followed() {
    let folder = shop();
    let start = || Server::start(&mut simulated(folder.path(), "--save cluster.json"));
    let server = start();
    server.autoscaler().increase(GENERAL, 3);
    server.run.kill();

    let mut server = start();
    let client = server.autoscaler();
    let path = folder.path().join("fleet.yaml");
    wait_until("five run", PATIENCE, || {
        client.instances(GENERAL, "instanceRunning").len() == 5
    });
    let old = client.instances(GENERAL, "instanceRunning");
    let text = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, text.replace("hourlyPrice: 0.2", "hourlyPrize: 0.2")).unwrap();
    server.await_phase("Invalid");
    assert!(
        client.target(GENERAL) == 5
            && server.has_metric(r#"remuda_fleet_degraded{fleet="shop"} 1"#)
    );
    std::fs::write(&path, text.replace("m7g.xlarge", "m7g.2xlarge")).unwrap();
    server.await_phase("Settled");
    let new = client.instances(GENERAL, "instanceRunning");
    assert!(new.len() == 5 && new.iter().all(|id| !old.contains(id)));
    server.run.interrupt();
    server.run.finish().exits(0);
}
