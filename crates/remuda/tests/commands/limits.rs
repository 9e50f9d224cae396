//! Each limit, from just past it. `benchmarks/limits.py` measures what a refusal costs.

use std::fs::File;

use crate::desk::Desk;

const HEAD: &str = "apiVersion: remuda.dev/v1\nkind: Fleet\nmetadata: {name: shop}\nspec:\n  \
    aws: {region: eu-west-1, eksCluster: shop}\n";
const EKSCTL: &str =
    "apiVersion: eksctl.io/v1alpha5\nmetadata: {name: shop, region: eu-west-1, tags: ";
const SERVERS: &str = "hostname,mac,ip_address,netmask,gateway,nameservers,labels,disk\n";
const NODE: &str = "kind: Node\nmetadata: {name: a}\n";
const VALIDATE: &str = "validate -f in";
const READ: &str = "snapshot --snapshot in";

fn repeat(count: usize, line: &str) -> String {
    (0..count)
        .map(|index| line.replace('#', &index.to_string()))
        .collect()
}

fn pools(count: usize, defaults: &str) -> String {
    let defaults =
        format!("{{backend: asg, instanceTypes: [m6i.large], nodeRole: nodes, {defaults}}}");
    format!(
        "{HEAD}  defaults: {defaults}\n  pools:\n{}",
        repeat(count, "  - {name: p#}\n")
    )
}

#[track_caller]
fn assert_refused(desk: &Desk, command: &str, words: &str) {
    let output = desk.run(command).exits(2);
    let said = output.out + &output.err;
    assert!(
        said.contains(words) && said.len() < 1 << 20,
        "no {words:?} in {}",
        &said[..said.len().min(2000)]
    );
}

#[test]
fn content_past_a_limit_is_refused_with_that_limit() {
    let desk = Desk::new();
    let laughs: String = (1..60)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    let object = "---\n{apiVersion: v1, kind: A, metadata: {}}\n";
    let cloud = r#"[{"kind": "Node", "metadata": {"name": "a"}}, {"apiVersion": "remuda.dev/v1", "kind": "Snapshot",
        "spec": {"simulation": {"groups": [{"id": "g", "desired": 200001, "min": 0, "max": 0}]}}}]"#;
    for (command, text, words) in [
        (VALIDATE, "[".repeat(66) + &"]".repeat(66), "64 levels"),
        (VALIDATE, format!("a0: &a0 x\n{laughs}"), "200000 values"),
        (
            VALIDATE,
            format!("[{}]", "1,".repeat(500_000)),
            "500000 values",
        ),
        (VALIDATE, pools(2001, "size: 1"), "2000 pools"),
        (
            VALIDATE,
            pools(
                1000,
                &format!("size: 1, labels: {{{}}}", repeat(200, "k#: v,")),
            ),
            "200000 values",
        ),
        (VALIDATE, pools(2, "size: 50001"), "100000 nodes"),
        (
            VALIDATE,
            pools(1, &repeat(5000, "k#: v,")),
            "more than 1000 errors",
        ),
        (VALIDATE, object.repeat(5001), "5000 objects"),
        (
            VALIDATE,
            format!(
                "{EKSCTL}{{{}}}}}\nnodeGroups:\n{}",
                repeat(2000, "k#: v,"),
                repeat(500, "- name: g#\n")
            ),
            "too much to translate",
        ),
        (
            VALIDATE,
            format!("{SERVERS}{}", "a\n".repeat(10_001)),
            "10000 servers",
        ),
        (
            VALIDATE,
            format!("{SERVERS}{}\n", "a,".repeat(1000)),
            "1000 cells",
        ),
        (
            VALIDATE,
            format!("{SERVERS}{}", "a\n".repeat(1000)),
            "more than 1000 errors",
        ),
        ("rotate --print -f in", object.repeat(5001), "5000 objects"),
        (READ, "[".repeat(130), "128 levels"),
        (
            READ,
            format!("{NODE}spec: {}{}", "[".repeat(130), "]".repeat(130)),
            "128 levels",
        ),
        (READ, format!("{NODE}a0: &a0 x\n{laughs}"), "2000000 values"),
        (
            READ,
            format!("[{}1]", "1,".repeat(2_000_000)),
            "2000000 objects",
        ),
        (
            READ,
            format!(
                r#"{{"kind": "Node", "metadata": {{"x": [{}1]}}}}"#,
                "1,".repeat(1_000_000)
            ),
            "1000000 values",
        ),
        (
            "plan -f fleet.yaml --snapshot in",
            cloud.to_owned(),
            "200000 machines",
        ),
    ] {
        desk.write("in", &text);
        assert_refused(&desk, command, words);
    }
}

#[test]
fn a_fleet_at_the_limits_is_valid() {
    let desk = Desk::new();
    desk.write("in", &pools(2000, "size: 50"));
    assert!(desk.run(VALIDATE).exits(0).out.contains("2000 pools"));
}

#[test]
fn a_file_past_its_size_is_refused_unread() {
    let desk = Desk::new();
    File::create(desk.path("in"))
        .unwrap()
        .set_len((8 << 30) + 1)
        .unwrap();
    for command in [VALIDATE, "import -f in", "rotate --print -f in"] {
        assert_refused(&desk, command, "4 MiB");
    }
    assert_refused(&desk, READ, "8 GiB");
}

#[cfg(unix)]
#[test]
fn an_endless_stream_is_refused() {
    assert_refused(&Desk::new(), "validate -f /dev/zero", "4 MiB");
    assert_refused(&Desk::new(), "check --snapshot /dev/zero", "768 MiB");
}
