//! No input panics, and every answer is consistent.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use remuda_config::{Severity, import, load, parse_selector};

use crate::FULL;

const EKSCTL: &str = "apiVersion: eksctl.io/v1alpha5
metadata: {name: a, region: eu-west-1, version: 1.32, tags: {a: b}}
vpc: {subnets: {private: {one: {id: subnet-0a}, eu-west-1b: {}}}}
nodeGroups:
- {name: a, minSize: 1, maxSize: 2, subnets: [one], taints: {a: 'b:NoSchedule'}, preBootstrapCommands: [a, b]}
- {name: B, instanceSelector: {vCPUs: 2, memory: 4}, kubeletExtraConfig: {a: [1]}, additionalVolumes: [{volumeName: xvdf}]}
managedNodeGroups:
- {name: c, amiFamily: Bottlerocket, bottlerocket: {settings: {motd: a}}, labels: {a: b}, iam: {attachPolicyARNs: [a]}}
- {name: d, launchTemplate: {id: lt-0a, version: 1}, taints: [{key: a, effect: NoExecute}], spot: true}
";

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "", " ", "\t", "\n", "\r", "\n---\n", "- ", ": ", "? ", ",", "[", "]", "{", "}", "[]", "{}", "'", "\"", "#", "|", ">",
    "&a ", "*a", "<<: ", "!x ", "!!str ", "%", "~", "null", "true", "0", "-1", "2147483647", "4294967296", "1e999", "io1",
    "windows", "m6g.large", "é", "日本", "🐎", "\u{301}", "\u{a0}", "\u{feff}", "\u{2028}", "\u{85}", "\x1b[2J", "\0",
    "{{ é }}", "${A}", "{{", "{% a %}\n", "<a>", "$",
];

fn check(bytes: &[u8]) {
    let loaded = load("fleet.yaml", bytes);
    assert_eq!(loaded.fleet.is_some(), loaded.count(Severity::Error) == 0);
    assert!(loaded.problems.is_sorted_by_key(|problem| (problem.line, problem.column)));
    assert!(loaded.problems.iter().all(|problem| problem.line > 0 && problem.column > 0 && !problem.fix.is_empty()));
    assert!(!loaded.render(false).contains(|c: char| c.is_control() && c != '\n'));
}

#[test]
fn a_file_cut_anywhere() {
    (0..FULL.len()).for_each(|end| check(&FULL.as_bytes()[..end]));
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_bytes(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
        check(&bytes);
    }

    #[test]
    fn any_yaml_tokens(pieces in prop::collection::vec(select(PIECES), 0..30)) {
        check(pieces.concat().as_bytes());
        check(format!("{}  pools: {}", crate::HEAD, pieces.concat()).as_bytes());
        _ = parse_selector(&pieces.concat());
    }

    #[test]
    fn any_edits_to_a_fleet(edits in prop::collection::vec((any::<Index>(), select(PIECES)), 1..4)) {
        check(edited(FULL, edits).as_bytes());
    }

    #[test]
    fn any_edits_to_an_eksctl_file(edits in prop::collection::vec((any::<Index>(), select(PIECES)), 1..4)) {
        let text = edited(EKSCTL, edits);
        check(text.as_bytes());
        if import("", text.as_bytes()).document.is_some() {
            crate::importing::imported(&text);
        }
    }
}

fn edited(text: &str, edits: Vec<(Index, &'static str)>) -> String {
    let mut tokens: Vec<&str> = text.split_inclusive([' ', '\n', ',', '[', ']', '{', '}']).collect();
    for (at, piece) in edits {
        // The word goes, and the separator after it stays.
        let at = at.index(tokens.len());
        tokens[at] = tokens[at].trim_start_matches(|c: char| !" \n,[]{}".contains(c));
        tokens.insert(at, piece);
    }
    tokens.concat()
}
