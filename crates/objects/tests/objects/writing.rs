//! What is written: snapshots and patches.

use remuda_model::api::*;
use remuda_model::time::Time;
use remuda_objects::{node_patch, write_snapshot};
use serde_json::{Value, json};

use crate::{dump, read, written};

fn item(text: &str, kind: &str) -> Value {
    let list: Value = serde_json::from_str(text).unwrap();
    assert_eq!(
        (&list["apiVersion"], &list["kind"]),
        (&json!("v1"), &json!("List"))
    );
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["kind"] == kind)
        .unwrap()
        .clone()
}

#[test]
fn secrets_commands_and_environment_are_left_out() {
    let container = json!({"name": "main", "image": "hunter2", "command": ["hunter2"], "env": [{"name": "A", "value": "hunter2"}]});
    let metadata = json!({"name": "x", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}});
    let text = written(
        &read(dump([
            json!({"kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}),
            json!({"kind": "DaemonSet", "metadata": metadata, "spec": {"template": {"spec": {"containers": [container]}}}}),
            json!({"kind": "Secret", "metadata": metadata, "data": {"key": "hunter2"}}),
            json!({"kind": "ConfigMap", "metadata": metadata, "data": {"key": "hunter2"}}),
        ]))
        .state,
    );
    assert_eq!(item(&text, "Pod")["spec"]["containers"][0]["name"], "main");
    assert!(!text.contains("hunter2"));
}

#[test]
fn a_budgets_status_is_worked_out_again_unless_the_cluster_is_live() {
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let pod = |name| json!({"kind": "Pod", "metadata": {"name": name}, "spec": {"nodeName": "a"}, "status": ready});
    let spec = json!({"selector": {}, "minAvailable": 1});
    let budget = json!({"kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": spec, "status": {"disruptionsAllowed": 7}});
    let mut state = read(dump([pod("p"), pod("q"), budget])).state;
    let text = written(&state);
    assert_eq!(
        item(&text, "PodDisruptionBudget")["status"]["disruptionsAllowed"],
        1
    );
    assert_eq!(
        item(&text, "Pod")["status"]["conditions"][0],
        ready["conditions"][0]
    );
    state.live = true;
    assert_eq!(
        item(&written(&state), "PodDisruptionBudget")["status"]["disruptionsAllowed"],
        7
    );
}

#[test]
fn the_header_carries_the_time_the_listed_kinds_and_the_simulation() {
    let mut state = read(dump([])).state;
    state.listed.insert(Kind::Budget);
    state.remove_node("a");
    let simulation = json!({"machines": [], "note": "", "next": null, "seed": u64::MAX});
    let mut out = Vec::new();
    write_snapshot(&mut out, &state, Time(1500), Some(&simulation)).unwrap();
    let back = read(out);
    assert_eq!(
        (back.taken_at, back.simulation, back.state.listed),
        (Some(Time(1500)), Some(simulation), state.listed)
    );
}

#[test]
fn a_failed_write_is_reported() {
    assert!(write_snapshot(&mut [0_u8; 10][..], &read(dump([])).state, Time(0), None).is_err());
}

#[test]
fn a_patch_holds_only_what_changed() {
    let theirs = Taint::bare("theirs", Effect::NoSchedule);
    let before = Node {
        labels: Labels::from([("a".into(), "b".into())]),
        taints: vec![theirs],
        ..Node::default()
    };
    assert_eq!(node_patch(&before, &before), json!({}));

    let mut after = before.clone();
    after.apply(&NodeEdit::Enter {
        actor: Actor::Drain,
        stage: Stage::Draining,
        at: Time(5),
    });
    let marks = r#"{"actor":"drain","stage":"draining","since":5,"cordoned":true}"#;
    let expected = json!({"metadata": {"annotations": {"remuda.dev/state": marks}}, "spec": {"unschedulable": true}});
    assert_eq!(node_patch(&before, &after), expected);

    after.apply(&NodeEdit::LeaveLoadBalancers { at: Time(6) });
    after.apply(&NodeEdit::SoftTaint);
    let expected = json!({
        "metadata": {
            "labels": {"node.kubernetes.io/exclude-from-external-load-balancers": null},
            "annotations": {"remuda.dev/state": null},
        },
        "spec": {"unschedulable": false, "taints": [{"key": "theirs", "effect": "NoSchedule"}]},
    });
    assert_eq!(node_patch(&after, &before), expected);
    assert_eq!(
        node_patch(
            &before,
            &Node {
                taints: Vec::new(),
                ..before.clone()
            }
        ),
        json!({"spec": {"taints": []}})
    );
}
