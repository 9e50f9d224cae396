//! Files as people save them, and files that are broken.

use remuda_conformance::PROVIDERS;
use remuda_import::load;

use crate::{FULL, HEAD, error, file, pool, read, valid, warning};

#[test]
fn encodings_and_line_ends_change_nothing() {
    let broken = FULL
        .replace("{note: año}", "{note: año}\n  año: [ñ]")
        .replace("maxPods: 110", "maxPods: lots");
    for text in [FULL, &broken] {
        let clean = read(text);
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for bytes in [
            windows.clone().into_bytes(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ] {
            let loaded = load(&PROVIDERS, "fleet.yaml", &bytes);
            assert_eq!(
                (&loaded.fleet, loaded.render(false)),
                (&clean.fleet, clean.render(false))
            );
        }
    }
}

#[test]
fn bytes_that_are_not_text_are_located() {
    let problems = load(&PROVIDERS, "fleet.yaml", b"kind: Fleet\n# a\xF1o").problems;
    assert_eq!(
        problems
            .iter()
            .map(|problem| (problem.line, problem.column))
            .collect::<Vec<_>>(),
        [(2, 4)]
    );
}

#[test]
fn json_reads_like_yaml() {
    let json = serde_json::json!({
        "apiVersion": "remuda.dev/v1", "kind": "Fleet", "metadata": {"name": "shop", "creationTimestamp": null},
        "spec": {
            "aws": {"region": "eu-west-1", "eksCluster": "shop"},
            "pools": [{"name": "a", "size": 3, "instanceTypes": ["m6i.large"], "nodeRole": "nodes", "labels": null}],
        },
    });
    for text in [
        json.to_string(),
        format!("{json:#}"),
        format!("{json:#}").replace("  ", "\t"),
    ] {
        assert_eq!(valid(&text), valid(&file("", &[""])));
    }
}

#[test]
fn empty_documents_are_skipped_and_others_are_not() {
    let text = file("", &[""]);
    assert_eq!(
        valid(&format!("---\n# nothing\n---\n{text}...\n---\n")),
        valid(&text)
    );
    assert_eq!(
        error(&format!("{text}---\n{text}"), "kind", "second Fleet"),
        (11, 7)
    );
    assert_eq!(
        error(
            &format!("{text}---\n  - name: b\n"),
            "",
            "not part of the Fleet"
        )
        .0,
        10
    );
    warning(
        &format!("apiVersion: v1\nkind: Namespace\n---\n{text}"),
        "kind",
        "ignored",
    );
}

#[test]
fn scalars_are_read_as_their_text() {
    let read = pool(
        "",
        "kubernetesVersion: 1.30, labels: {a: 1.10, b: true, c: no, d: 007, e: , 5: !!str null}",
    );
    assert_eq!(read.machine.kubernetes_version.as_deref(), Some("1.30"));
    assert_eq!(
        read.settings.labels.values().collect::<Vec<_>>(),
        ["null", "1.10", "true", "no", "007", ""]
    );
    assert_eq!(
        pool("", "labels: , taints: ~, disk: null, paused: no"),
        pool("", "")
    );
}

#[test]
fn anchors_and_merge_keys_work() {
    let pools = "  pools:\n  - &a {name: a, size: 1, instanceTypes: [m5.large], nodeRole: r, tags: &t {x: y}}\n";
    let fleet = valid(&format!(
        "{HEAD}{pools}  - {{name: b, <<: [{{size: 2}}, *a], labels: *t}}"
    ));
    assert_eq!(fleet.pools[1].machine, fleet.pools[0].machine);
    assert_eq!(
        fleet.pools[1].settings.size,
        remuda_model::fleet::Size::Fixed(2)
    );
    assert_eq!(fleet.pools[1].settings.labels["x"], "y");
    assert_eq!(
        error(
            &format!("{HEAD}{pools}  - {{<<: *a}}"),
            "spec.pools[1].name",
            "duplicate"
        )
        .0,
        8
    );
    let mistaken = format!("{HEAD}{pools}  - {{<<: *a, name: b}}").replace("size: 1", "size: x");
    assert_eq!(error(&mistaken, "spec.pools[0].size", "whole number").0, 7);
}

#[test]
fn expansion_and_depth_are_bounded() {
    let level = |n: usize, value: String| format!("k{n}: &a{n} {value}\n");
    let wide: String = (1..30)
        .map(|n| level(n, format!("[{}]", format!("*a{}, ", n - 1).repeat(9))))
        .collect();
    let deep: String = (1..200)
        .map(|n| level(n, format!("[*a{}]", n - 1)))
        .collect();
    for (text, words) in [
        (format!("k0: &a0 x\n{wide}"), "aliases expand"),
        (format!("k0: &a0 x\n{deep}"), "too deeply"),
        ("[".repeat(100_000), "too deeply"),
        ("- ".repeat(100_000), "too deeply"),
        ("a: &a [*a]".to_owned(), "inside the value"),
        ("#".repeat(5 << 20), "too large"),
    ] {
        let problems = read(&text).problems;
        assert!(
            matches!(&problems[..], [only] if only.message.contains(words)),
            "{words}: {problems:?}"
        );
    }
}

#[test]
fn broken_yaml_is_located() {
    for (rest, line, words) in [
        ("  pools:\n\t- name: a\n", 7, "tab"),
        ("  pools:\n  - name: a\n  \tsize: 1\n", 8, "tab"),
        ("  pools: []\n  pools: []\n", 7, "duplicate key"),
        ("  pools:\n  - zones: [a, b", 7, "never closed"),
        ("  pools:\n  - name: \"gen", 7, "never closed"),
        ("  pools:\n  - name: a\n    instanceTy", 8, "key: value"),
        ("  pools:\n  - name: a\n   size: 1\n", 8, "line up"),
        ("  pools: *none\n", 6, "no anchor"),
        ("  pools: !include pools.yaml\n", 6, "`!include`"),
        ("  pools: {{ pools }}\n", 6, "must be text"),
        ("  pools:\u{a0}[]\n  defaults: {}\n", 6, "no-break space"),
        ("<<<<<<< HEAD\n  pools: []\n=======\n", 6, "merge conflict"),
        ("  pools: []\n\u{feff}kind: Fleet\n", 7, "byte order mark"),
        ("  pools: []\n```\n", 7, "Markdown"),
    ] {
        let loaded = read(&format!("{HEAD}{rest}"));
        let found = matches!(&loaded.problems[..], [only] if only.line == line && only.message.contains(words));
        assert!(found, "{rest:?}:\n{}", loaded.render(false));
    }
}

#[test]
fn other_files_are_recognised() {
    for (text, path, words) in [
        ("# nothing\n", "", "empty"),
        ("name,size\na,3\n", "", "not a Fleet"),
        (
            "apiVersion: v1\nkind: List\nitems: []",
            "kind",
            "--snapshot",
        ),
        (
            "apiVersion: apps/v1\nkind: Deployment\nspec: {}",
            "kind",
            "`Deployment`",
        ),
    ] {
        error(text, path, words);
    }
    error(&file("", &[]).replace("Fleet", "fleet"), "kind", "`Fleet`");
    error(
        &file("", &[]).replace("/v1", "/v2"),
        "apiVersion",
        "`remuda.dev/v1`",
    );
    error(
        &file("", &[]).replace("kind: Fleet\n", ""),
        "kind",
        "missing",
    );
}
