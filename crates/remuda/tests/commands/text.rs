//! Names and labels stay text, whatever they hold.

use serde_json::Value;

use crate::desk::{Desk, Output};

const HOSTILE: &str =
    "Z'\"<img src=x onerror=a>$(id)`id`|@all\nFORGED\r\x1b[2J\u{9b}\u{202e}\u{7f}Z";

/// Every occurrence of these words, as a name, a label or part of one, gets the hostile text.
fn spoil(desk: &Desk, file: &str, words: &[&str]) {
    let escaped = Value::from(HOSTILE).to_string();
    let text = words.iter().fold(desk.read(file), |text, word| {
        assert!(text.contains(word), "{word}");
        text.replace(word, &format!("{word}{}", escaped.trim_matches('"')))
    });
    desk.write(file, &text);
}

#[track_caller]
fn assert_inert(command: &str, output: &Output) {
    let text = format!("{}{}", output.out, output.err);
    assert!(
        text.contains("FORGED"),
        "{command} shows none of the names:\n{text}"
    );
    let acts = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
    let live = text
        .split('\n')
        .find(|line| line.contains(acts) || line.trim_start().starts_with("FORGED"));
    assert_eq!(live, None, "{command}");
}

#[test]
fn no_name_in_a_cluster_acts_in_any_output() {
    let desk = Desk::new();
    for file in ["cluster.json", "blocked.json"] {
        spoil(
            &desk,
            file,
            &["compute.internal", "shop", "web", "checkout"],
        );
    }
    spoil(&desk, "cluster.json", &["orders-db", "mailer"]);
    spoil(&desk, "blocked.json", &["invoices", "payments"]);
    let mut runs = vec![("snapshot --snapshot cluster.json".to_owned(), 0)];
    for format in ["text", "json", "markdown", "html"] {
        runs.push((format!("check --snapshot blocked.json -o {format}"), 3));
        runs.push((
            format!("plan -f fleet.yaml --snapshot blocked.json -o {format}"),
            3,
        ));
    }
    for format in ["text", "json"] {
        let flags = format!("--yes --allow-blocked -o {format}");
        runs.push((
            format!("apply -f fleet.yaml --snapshot cluster.json {flags}"),
            0,
        ));
        runs.push((
            format!("apply -f fleet.yaml --snapshot blocked.json {flags}"),
            3,
        ));
        runs.push((
            format!("drain -l kubernetes.io/arch --snapshot blocked.json {flags}"),
            3,
        ));
    }
    for (command, code) in runs {
        let output = desk.run(&command).exits(code);
        assert_inert(&command, &output);
        assert!(
            !(command.ends_with("html") && output.out.contains("<img")),
            "{command}"
        );
    }
    let report = desk.run("check --snapshot blocked.json -o json").json();
    assert!(
        report["nodes"][0]["name"]
            .as_str()
            .unwrap()
            .ends_with(HOSTILE)
    );
}

#[test]
fn no_text_in_a_file_acts_in_its_problems_or_in_what_is_printed_from_it() {
    let desk = Desk::new();
    let quoted = remuda_model::visible::harmless_json(Value::from(HOSTILE).to_string());
    let head = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: shop, region: eu-west-1}\n";
    desk.write(
        "in",
        &format!("{head}nodeGroups: [{{name: a, {quoted}: 1, labels: {{{quoted}: {quoted}}}}}]"),
    );
    for command in [
        "validate -f in",
        "validate -f in -o json",
        "import -f in",
        "import -f in -o json",
    ] {
        assert_inert(command, &desk.run(command));
    }
    let template =
        format!("apiVersion: v1\nkind: A\nmetadata: {{name: a}} # \u{202e}\nspec: {quoted}\n");
    desk.write("manifests", &template);
    for command in [
        "rotate --print -f manifests",
        "rotate --print -f manifests -o json",
    ] {
        assert_inert(command, &desk.run(command).exits(0));
    }
    let printed = desk.run("import -f in").exits(0).out;
    let fleet = remuda_document::manifests::Manifests::read("", printed.as_bytes())
        .unwrap()
        .objects
        .remove(0);
    assert_eq!(fleet["spec"]["pools"][0]["labels"][HOSTILE], HOSTILE);
}
