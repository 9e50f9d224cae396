//! Bare metal pools.

use crate::{error, file, valid, warning};
use remuda_tinkerbell::spec::OnMetal;

const SELECTOR: &str = "hardwareSelector: {type: worker}";
const OWN: &str =
    "install: {template: {tasks: [{actions: [{environment: {IMG_URL: 'http://a/own.gz'}}]}]}}";

fn metal(fields: &str) -> String {
    let pool = format!("{{name: a, size: 1, backend: tinkerbell, {fields}}}");
    format!(
        "apiVersion: remuda.dev/v1\nkind: Fleet\nmetadata: {{name: shop}}\nspec: {{pools: [{pool}]}}"
    )
}

#[test]
fn a_pool_needs_an_image_and_its_servers_labels_and_no_aws() {
    let whole = format!("image: 'http://a/b.gz', {SELECTOR}");
    assert!(valid(&metal(&whole)).sections.is_empty());
    error(&metal(SELECTOR), "spec.pools[0].image", "missing");
    error(
        &metal("image: 'http://a/b.gz'"),
        "spec.pools[0].hardwareSelector",
        "missing",
    );
    error(
        &metal(&format!("{whole}, spot: true")),
        "spec.pools[0].spot",
        "takes no",
    );
    error(
        &metal(&format!("{whole}, kubelet: {{flags: [--provider-id=x]}}")),
        "spec.pools[0].kubelet.flags[0]",
        "sets it",
    );
    error(&file("", &[OWN]), "spec.pools[0].install", "for bare metal");
    let everything = "image: 'http://a/b.gz', hardwareAffinity: {required: [{labelSelector: {matchLabels: {}}}]}";
    error(
        &metal(everything),
        "spec.pools[0].hardwareAffinity.required[0].labelSelector",
        "every server",
    );
}

#[test]
fn a_templates_own_image_is_the_one_that_counts() {
    assert_eq!(
        valid(&metal(&format!("{SELECTOR}, {OWN}"))).pools[0]
            .machine
            .metal()
            .image
            .as_deref(),
        Some("http://a/own.gz")
    );
    warning(
        &metal(&format!("image: 'http://a/b.gz', {SELECTOR}, {OWN}")),
        "spec.pools[0].image",
        "will not reach",
    );
}

#[test]
fn a_template_is_typed_as_tinkerbell_reads_it_whatever_is_in_quotes() {
    let machine = |template: &str| {
        let fields =
            format!("image: 'http://a/b.gz', {SELECTOR}, install: {{template: {template}}}");
        valid(&metal(&fields)).pools.remove(0).machine
    };
    let bare = "{version: 0.10, global_timeout: 60, tasks: [{actions: [{timeout: 9, environment: {MODE: 0644, IMG_URL: }}]}]}";
    let quoted = "{version: '0.10', global_timeout: '60', tasks: [{actions: [{timeout: '9', environment: {MODE: '0644', IMG_URL: ''}}]}]}";
    assert_eq!(machine(bare), machine(quoted));
    let text = machine(bare)
        .metal()
        .install
        .template
        .clone()
        .unwrap()
        .text()
        .unwrap()
        .to_owned();
    for part in [
        r#""version":"0.10""#,
        r#""global_timeout":60"#,
        r#""timeout":9"#,
        r#""MODE":"0644""#,
    ] {
        assert!(text.contains(part), "{text}");
    }
}
