//! A marker is planted wherever a secret may be, and must come out nowhere.

use serde_json::{Value, json};

use crate::desk::{Desk, Output};

const MARKER: &str = "hunter2";
/// In base64, at each of its three alignments.
const ENCODED: [&str; 3] = ["aHVudGVy", "h1bnRlcj", "odW50ZXIy"];

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    assert!(
        !text.contains(MARKER) && !ENCODED.iter().any(|name| text.contains(name)),
        "{what} gives away:\n{text}"
    );
}

#[track_caller]
fn run_clean(desk: &Desk, command: &str, code: i32) -> Output {
    let output = desk.run(command).exits(code);
    assert_clean(command, &format!("{}{}", output.out, output.err));
    output
}

/// Adds to each object, container and condition, at any depth.
fn plant(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(plant),
        Value::Object(fields) => fields.values_mut().for_each(plant),
        _ => return,
    }
    if value["metadata"].is_object() {
        for key in [
            "kubectl.kubernetes.io/last-applied-configuration",
            "example.com/token",
        ] {
            value["metadata"]["annotations"][key] = MARKER.into();
        }
    }
    for container in value
        .get_mut("containers")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        container["env"] = json!([{"name": "PASSWORD", "value": MARKER}]);
        container["args"] = json!([MARKER]);
        container["image"] = json!(MARKER);
    }
    if value["lastTransitionTime"].is_string() {
        value["message"] = MARKER.into();
    }
}

#[test]
fn no_output_or_saved_file_holds_a_secret_of_the_cluster_or_the_fleet() {
    let desk = Desk::new();
    for name in ["cluster.json", "blocked.json"] {
        let mut list: Value = serde_json::from_str(&desk.read(name)).unwrap();
        plant(&mut list);
        let holder = |kind| json!({"kind": kind, "metadata": {"name": "a"}, "data": {"a": MARKER, "b": "aHVudGVyMg=="}});
        list["items"]
            .as_array_mut()
            .unwrap()
            .extend(["Secret", "ConfigMap"].map(holder));
        assert!(list.to_string().matches(MARKER).count() > 100);
        desk.write(name, &list.to_string());
    }
    desk.edit(
        "      labels:",
        "      bootstrap: {before: export TOKEN=hunter2}\n      labels:",
    );
    for (cluster, code) in [("cluster.json", 0), ("blocked.json", 3)] {
        for format in ["text", "json", "markdown", "html"] {
            run_clean(
                &desk,
                &format!("check --snapshot {cluster} -o {format}"),
                code,
            );
            run_clean(
                &desk,
                &format!("plan -f fleet.yaml --snapshot {cluster} -o {format}"),
                code,
            );
        }
        run_clean(&desk, &format!("snapshot --snapshot {cluster}"), 0);
        run_clean(&desk, &format!("import --snapshot {cluster}"), 0);
        run_clean(
            &desk,
            &format!(
                "apply -f fleet.yaml --snapshot {cluster} --save {cluster} --yes --allow-blocked"
            ),
            code,
        );
        assert_clean("--save", &desk.read(cluster));
    }
    desk.edit("hunter2", "hunter2b");
    assert!(
        run_clean(&desk, "plan -f fleet.yaml --snapshot cluster.json", 0)
            .out
            .contains("bootstrap.before")
    );
    for command in [
        "apply -f fleet.yaml --yes -o json",
        "status -o json",
        "status",
        "rollback",
    ] {
        run_clean(
            &desk,
            &format!("{command} --snapshot cluster.json --save cluster.json"),
            0,
        );
        assert_clean(command, &desk.read("cluster.json"));
    }
    run_clean(&desk, "render iam -f fleet.yaml", 0);
}

#[test]
fn the_wrong_file_is_not_repeated() {
    let desk = Desk::new();
    for text in [
        "AWS_SECRET_ACCESS_KEY=hunter2\n",
        "hunter2: [\n",
        "[default]\naws_secret_access_key = hunter2\n",
        "server-1,10.0.0.1,admin,hunter2\n",
        r#"{"kind": "Secret", "stringData": {"a": "hunter2"}}"#,
        "kind: Config\nusers:\n- user:\n    token: \"hunter2\n",
        "kind: Config\nusers:\n- user:\n    password: !hunter2\n",
        "kind: Config\nusers:\n- user:\n    password: *hunter2\n",
        "kind: Secret\nstringData:\n  a: b\n  a: hunter2\n",
    ] {
        desk.write("in", text);
        for command in [
            "validate -f in",
            "validate -o json -f in",
            "import -f in",
            "rotate --print -f in",
            "check --snapshot in",
        ] {
            run_clean(&desk, command, 2);
        }
    }
}

#[test]
fn nor_is_a_secret_beside_a_fleet_or_a_password_in_a_url() {
    let desk = Desk::new();
    let fleet = desk.read("fleet.yaml");
    for (text, code) in [
        (
            format!("{fleet}---\n{{kind: Secret, stringData: {{a: hunter2}}}}"),
            0,
        ),
        (
            format!("{fleet}---\nkind: Secret\nstringData:\n  a: b\n  a: hunter2"),
            2,
        ),
        (
            format!("{fleet}---\nkind: Secret\nstringData:\n  a: \"hunter2"),
            2,
        ),
        (
            fleet.replace(
                "metadata:\n  name: storefront",
                "metadata: {name: A, annotations: {a: hunter2}}",
            ),
            2,
        ),
        (
            fleet.replace(
                "amiType: AL2023_x86_64_STANDARD",
                "image: https://me:hunter2@example.com/a.gz",
            ),
            2,
        ),
        (
            fleet.replace(
                "amiType: AL2023_x86_64_STANDARD",
                "image: https://example.com/a.gz?sig=hunter2",
            ),
            2,
        ),
    ] {
        desk.write("in", &text);
        run_clean(&desk, "validate -f in", code);
    }
}
