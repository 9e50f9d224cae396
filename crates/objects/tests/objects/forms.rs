//! The many ways in which one cluster can be saved.

use std::collections::BTreeSet;
use std::sync::Arc;

use remuda_model::api::Kind;
use remuda_model::time::Time;
use remuda_objects::{DumpFile, read_snapshot};
use serde_json::{Value, json};

use crate::{contents, dump, read, try_read};

const ONE_NAMESPACE: &str =
    "the dump seems to hold one namespace, default, so it is incomplete if kubectl ran without -A";
const NODE: &str = r#"{"apiVersion":"v1","kind":"Node","metadata":{"name":"a","labels":{"v":"1.30","on":"true"}},
    "status":{"allocatable":{"cpu":"500m","pods":"8"}}}"#;
const POD: &str =
    r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p"},"spec":{"nodeName":"a"}}"#;
const NODE_YAML: &str = "apiVersion: v1\nkind: Node\nmetadata:\n  name: a\n  labels:\n    v: 1.30\n    on: true\n\
    status:\n  allocatable: {cpu: 0.5, pods: 8}\n";
const POD_YAML: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\nspec:\n  nodeName: a\n";
const WARNING: &str = "Warning: v1 Endpoints is deprecated: use [EndpointSlice]\nW0131 09:30:00.000001 7 x.go:1] old\n";

fn yaml_list(item: &str) -> String {
    format!(
        "apiVersion: v1\nitems:\n- {}\nkind: List\n",
        item.trim_end().replace('\n', "\n  ")
    )
}

#[test]
fn every_form_reads_alike() {
    let plain = format!(r#"{{"apiVersion":"v1","items":[{NODE},null,{POD}],"kind":"List"}}"#);
    let expected = contents(&read(plain.clone()).state);
    let bare_pod = r#"{"spec":{"nodeName":"a"},"metadata":{"name":"\u0070"}}"#;
    let forms = [
        format!("{NODE}{POD}"),
        format!("```json\n[{POD},{NODE}]\n```"),
        format!("{WARNING}{NODE}\nNo resources found\n{POD}\n"),
        format!("---\n{NODE}\n---\n{POD}"),
        format!(r#"{NODE} {{"items":[{bare_pod}],"kind":"PodList"}}"#),
        format!(r#"{NODE} {{"metadata":{{"selfLink":"/api/v1/pods"}},"items":[{bare_pod}]}}"#),
        format!(r#"{{"kind":"List","items":[{plain}]}}"#),
        plain
            .replace(r#""1.30""#, "1.30")
            .replace(r#""true""#, "true")
            .replace(r#""500m""#, "0.5"),
        format!("---\n# nothing\n---\n{NODE_YAML}---\n---\n{POD_YAML}...\n"),
        format!("{WARNING}{NODE_YAML}{WARNING}{POD_YAML}"),
        format!("{}{}", yaml_list(NODE_YAML), yaml_list(POD_YAML)),
        format!(
            "{{kind: Pod, metadata: {{name: p, x: &n a}}, spec: {{nodeName: *n}}}}\n---\n{NODE_YAML}"
        ),
    ];
    for form in forms {
        let utf16 = format!("\u{feff}{form}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let line_ends = ["\n", "\r\n"].map(|end| form.replace('\n', end).into_bytes());
        for bytes in line_ends.into_iter().chain([utf16]) {
            let snapshot = try_read(bytes).unwrap_or_else(|error| panic!("{error}\n{form}"));
            assert_eq!(
                (contents(&snapshot.state), snapshot.notes),
                (expected.clone(), vec![ONE_NAMESPACE.to_owned()]),
                "{form}"
            );
        }
    }
}

#[test]
fn other_kinds_and_groups_are_skipped_whatever_their_shape() {
    let snapshot = read(dump([
        json!({"apiVersion": "x.io/v1", "kind": "Thing", "metadata": 3, "spec": [1], "status": "ok", "items": [1, "a"]}),
        json!({"apiVersion": "x.io/v1", "kind": "AllowList", "items": [{"cidr": "10.0.0.0/8"}]}),
        json!({"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "b"}, "spec": {"taints": 1}}),
        json!({"apiVersion": "metrics.k8s.io/v1", "kind": "NodeList", "items": [{"metadata": {"name": "c"}}]}),
        json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "d"}}),
        json!({"apiVersion": "remuda.dev/v1", "kind": "Fleet", "metadata": {"name": "e"}}),
    ]));
    assert_eq!(contents(&snapshot.state), contents(&read(dump([])).state));
}

#[test]
fn an_empty_typed_list_is_listed() {
    let budgets = r#"{"apiVersion":"policy/v1","kind":"PodDisruptionBudgetList","items":null}"#;
    assert_eq!(
        read(format!("{NODE}{budgets}")).state.listed,
        BTreeSet::from([Kind::Node, Kind::Budget])
    );
}

#[test]
fn missing_uids_are_derived_for_each_namespace() {
    let pod = |namespace: Value| json!({"kind": "Pod", "metadata": {"name": "p", "namespace": namespace}});
    let state = read(dump([pod(Value::Null), pod("shop".into())])).state;
    assert_eq!(
        state
            .pods()
            .map(|entry| entry.pod.full_name())
            .collect::<Vec<_>>(),
        ["default/p", "shop/p"]
    );
}

#[test]
fn the_time_is_the_newest_that_is_not_a_deadline() {
    let at = |second: u8| format!("1970-01-01T00:00:{second}Z");
    let metadata = json!({"name": "p", "creationTimestamp": at(10), "deletionTimestamp": at(50)});
    let status = json!({"conditions": [{"type": "Initialized", "lastTransitionTime": at(20)}]});
    assert_eq!(
        read(dump([
            json!({"kind": "Pod", "metadata": metadata, "status": status})
        ]))
        .taken_at,
        Some(Time(20_000))
    );
    assert_eq!(read(NODE).taken_at, None);
}

#[test]
fn signs_of_an_incomplete_dump_are_noted() {
    let files = [
        (
            "nodes",
            format!("Error from server (Forbidden): pdb is forbidden\n{NODE_YAML}"),
        ),
        (
            "pods",
            format!(r#"{{"kind":"PodList","metadata":{{"continue":"x"}},"items":[{POD}]}}"#),
        ),
        ("again", POD.replace(r#""a""#, r#""gone""#)),
        ("empty", String::new()),
    ];
    let sources = files.map(|(name, text)| DumpFile {
        name: name.to_owned(),
        bytes: text.into_bytes(),
        is_in_tree: false,
    });
    let expected = [
        "nodes holds an error from kubectl, so objects may be missing",
        "pods holds one page of a longer list, so objects may be missing",
        "empty holds no objects of the kinds that remuda reads",
        "1 pod has the UID of an earlier one, and replaced it",
        "1 pod is on nodes that are not in the snapshot",
        ONE_NAMESPACE,
    ];
    assert_eq!(read_snapshot(sources.into()).unwrap().notes, expected);
}

#[test]
fn a_dump_large_enough_for_threads_keeps_every_pod_and_shares_templates() {
    let pod = |index: usize| json!({"kind": "Pod", "metadata": {"name": format!("p{index:04}"), "labels": {"app": index % 3}}});
    let state = read(dump((0..4500).map(pod))).state;
    assert_eq!((state.pods().count(), state.classes().count()), (4500, 3));
    for (index, entry) in state.pods().enumerate() {
        assert_eq!(entry.pod.name, format!("p{index:04}"));
        assert!(Arc::ptr_eq(
            &entry.pod.template,
            &state.class(entry.class).template
        ));
    }
}
