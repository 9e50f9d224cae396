//! Files that cannot be read.

use serde_json::json;

use crate::{dump, try_read};

#[track_caller]
fn assert_error(input: impl Into<Vec<u8>>, start: &str) {
    let message = try_read(input).unwrap_err().to_string();
    assert!(message.starts_with(start), "{message}");
    assert!(!message.contains("hunter2"), "{message}");
}

#[test]
fn json_cut_anywhere_is_called_cut_short() {
    let whole = dump([
        json!({"kind": "Pod", "metadata": {"name": "p\n", "generation": -1.5}, "spec": {"hostNetwork": true}}),
    ]);
    for length in 1..whole.len() {
        assert_error(
            &whole[..length],
            &format!("dump:1:{}: the dump is cut short", length + 1),
        );
    }
}

#[test]
fn a_yaml_list_cut_anywhere_is_refused() {
    let whole = "apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Node\n  metadata:\n    name: \"a\"\n\
        - apiVersion: v1\n  kind: Pod\n  metadata:\n    name: p\nkind: List";
    assert!(try_read(whole).is_ok());
    for length in 1..whole.len() {
        assert!(try_read(&whole[..length]).is_err(), "{length}");
    }
    assert_error(
        whole.replace("kind: List", ""),
        "dump:7:3: the dump is cut short",
    );
    assert_error(
        &whole[..whole.find("a\"").unwrap()],
        "dump:6:11: the dump is cut short",
    );
}

#[test]
fn the_wrong_file_is_named_for_what_it_is() {
    assert_error(
        "Warning: x\nNAME      STATUS\nhunter2   Ready\n",
        "dump:2:1: this is kubectl's output for people",
    );
    assert_error(
        "Name:        hunter2\nRoles:  <none>\n",
        "dump:1:1: this is kubectl's output for people",
    );
    assert_error(
        "# ours\napiVersion: remuda.dev/v1\nkind: Fleet\n",
        "dump:2:1: this is a Fleet file",
    );
    assert_error(
        "password: hunter2\n",
        "dump:1:1: this is not a Kubernetes object",
    );
    assert_error("hunter2\n", "dump:1:1: this is not a Kubernetes object");
    assert_error(*b"\x1f\x8b\x08", "dump:1:2: this is not UTF-8 text");
    assert_error(
        "apiVersion: remuda.dev/v2\nkind: Snapshot\n",
        "dump:1:1: a newer release",
    );
}

#[test]
fn a_snapshot_needs_nodes() {
    for text in [
        "",
        "{}",
        r#"{"kind":"NodeList","items":[]}"#,
        "kind: Pod\nmetadata: {name: p}",
    ] {
        assert_error(text, "dump: there are no nodes");
    }
}

#[test]
fn a_bad_value_is_located_and_not_quoted() {
    let yaml = |rest: &str| format!("Warning: x\nkind: Node\nmetadata: {{name: año}}\n{rest}\n");
    assert_error(
        yaml("status:\n  allocatable:\n    cpu: hunter2"),
        "dump:6:10: this is not a valid quantity",
    );
    assert_error(
        yaml("spec:\n  taints: hunter2"),
        "dump:5:11: expected a list",
    );
    assert_error(
        yaml("spec:\n  taints: [{effect: hunter2}]"),
        "dump:5:21: expected the effect NoSchedule",
    );
    assert_error(yaml("spec: hunter2"), "dump:4:7: expected an object");
    assert_error(
        yaml("spec: {unschedulable: hunter2}"),
        "dump:4:23: expected true or false",
    );
    assert_error(yaml("spec: {}\nspec: {}"), "dump:5:1: a key appears twice");
    assert_error(yaml("spec: [hunter2}"), "dump:4:7: this is not valid YAML");
    assert_error(yaml("spec:\n  <<: hunter2"), "dump:5:7: expected a map");
    assert_error(
        yaml("spec:\n  <<: {a: hunter2, b: hunter2}\n  taints: 1"),
        "dump:6:11: expected a list",
    );
    assert_error(
        yaml("spec:\n\ta: hunter2"),
        "dump:5:1: YAML does not allow a tab",
    );
    assert_error(
        yaml("spec:\n  a: b\n\tc: hunter2"),
        "dump:6:1: YAML does not allow a tab",
    );
    assert_error(
        yaml("x:\n  b: 1\n  a: 2\n  b: hunter2\n  c: 3"),
        "dump:7:3: a key appears twice",
    );
    let json = |rest: &str| {
        format!("Warning: x\n{{\"kind\": \"Node\",\n\"metadata\": {{\"name\": \"año\"}}, {rest}}}")
    };
    assert_error(
        json(r#""status": {"capacity": {"cpu": "hunter2"}}"#),
        "dump:3:61: this is not a valid quantity",
    );
    assert_error(
        json("\"spec\": hunter2"),
        "dump:3:38: this is not valid JSON",
    );
    assert_error(
        "kind: Node\nmetadata: {}",
        "dump:1:1: the object has no `metadata.name`",
    );
}

#[test]
fn a_misspelt_kind_is_not_skipped() {
    for kind in [
        "pod",
        "Pods",
        "PodDisruptionBuget",
        "Pod ",
        "Pod.",
        "Ｐｏｄ",
    ] {
        assert_error(
            dump([json!({"kind": kind})]),
            "dump:1:88: expected a `kind` spelt as in the API",
        );
    }
}

#[test]
fn the_first_of_several_faults_is_reported_from_a_large_dump() {
    let name = |index| if index < 1000 { "p" } else { "" };
    let pods: String = (1..4000)
        .map(|index| {
            format!(
                "{}\n",
                json!({"kind": "Pod", "metadata": {"name": name(index)}})
            )
        })
        .collect();
    assert_error(pods, "dump:1000:2: the object has no `metadata.name`");
}

#[test]
fn aliases_and_nesting_are_bounded() {
    let levels = (1..40).map(|level| format!("k{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    let yaml: String = std::iter::once("k0: &a0 [x, x]\n".to_owned())
        .chain(levels)
        .collect();
    assert!(
        try_read(yaml)
            .unwrap_err()
            .to_string()
            .contains("this many YAML aliases")
    );
    assert!(try_read("[".repeat(100_000)).is_err());
}

#[test]
fn a_misspelt_field_is_not_skipped() {
    for (object, meant) in [
        (
            json!({"kind": "PodDisruptionBudget", "spec": {"minAvailible": 1}}),
            "minAvailable",
        ),
        (
            json!({"kind": "PodDisruptionBudget", "spec": {"selector": {"match_labels": {}}}}),
            "matchLabels",
        ),
        (
            json!({"kind": "Pod", "spec": {"containers": [{"resources": {"request": {}}}]}}),
            "requests",
        ),
        (
            json!({"kind": "Pod", "spec": {"volumes": [{"emptydir": {}}]}}),
            "emptyDir",
        ),
        (json!({"kind": "Pod", "stauts": {}}), "status"),
        (json!({"kind": "PodList", "item": []}), "items"),
    ] {
        let mut object = object;
        object["metadata"] = json!({"name": "x"});
        let message = try_read(dump([object])).unwrap_err().to_string();
        assert!(
            message.ends_with(&format!("unknown field; did you mean `{meant}`?")),
            "{message}"
        );
    }
}

#[test]
fn a_new_field_is_no_typo_beside_the_old_one_as_a_plural_or_from_a_server() {
    let pod = |spec| json!({"kind": "Pod", "metadata": {"name": "p"}, "spec": spec});
    for spec in [
        json!({"modeName": "a", "nodeName": "a"}),
        json!({"nodeNames": ["a"]}),
        json!({"later": {"nodeNme": 1}}),
    ] {
        assert!(try_read(dump([pod(spec)])).is_ok());
    }
    assert_eq!(crate::pod(pod(json!({"modeName": "a"}))).node, None);
}

#[test]
fn a_repeated_label_is_located() {
    let node = "{\"kind\": \"Node\", \"metadata\": {\"name\": \"a\", \"labels\": {\n\"b\": 1, \"a\": 2,\n\"b\": 3,\n\"c\": 4}}}";
    assert_error(node, "dump:3:3: a key appears twice");
}

#[test]
fn the_byte_order_mark_of_a_joined_file_is_named() {
    for dump in ["{\"kind\": \"Node\"}\n", "kind: Node\n"] {
        assert_error(
            format!("\u{feff}{dump}\u{feff}{dump}"),
            "dump:2:1: a byte order mark stands inside the file",
        );
    }
}

#[test]
fn dumps_of_two_syntaxes_in_one_file_are_named_as_that() {
    let json = format!("{:#}\n", json!({"kind": "Node"}));
    let yaml = "apiVersion: v1\nkind: Node\n";
    assert_error(
        format!("{json}{yaml}"),
        "dump:4:1: one dump is JSON and the other YAML",
    );
    assert_error(
        format!("{yaml}{json}"),
        "dump:3:1: one dump is JSON and the other YAML",
    );
}
