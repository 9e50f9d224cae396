//! No input panics, and every answer is consistent.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use remuda_config::{Manifests, Severity, import, load, parse_selector};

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

const KEOS: &str = "apiVersion: installer.stratio.com/v1beta1
kind: KeosCluster
metadata: {name: a}
spec:
  infra_provider: aws
  k8s_version: v1.33.4
  region: eu-west-1
  control_plane: {managed: true, aws: {mp_role_name: nodes}}
  worker_nodes:
  - {name: one, quantity: 6, min_size: 3, max_size: 9, size: m6i.large, labels: {a: true}, taints: ['a=b:NoSchedule']}
  - {name: two, quantity: 2, az: eu-west-1b, size: m6i.large, node_image: ami-0a, root_volume: {size: 50, type: gp2}}
";

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "", " ", "\t", "\n", "\r", "\n---\n", "- ", ": ", "? ", ",", "[", "]", "{", "}", "[]", "{}", "'", "\"", "#", "|", ">",
    "&a ", "*a", "<<: ", "!x ", "!!str ", "%", "~", "null", "true", "0", "-1", "2147483647", "4294967296", "1e999", "io1",
    "windows", "m6g.large", "é", "日本", "🐎", "\u{301}", "\u{a0}", "\u{feff}", "\u{2028}", "\u{85}", "\x1b[2J", "\0",
    "{{ é }}", "${A}", "{{", "{% a %}\n", "<a>", "$",
];

#[rustfmt::skip]
const NUMERALS: &[&str] = &[
    "0", "1", "34", "99999999999999999999", ".", "-", "+", "e", "E", "m", "ms", "h", "Ei", "%", " ", "=", ":", "v", "٣", "é",
];

fn check(bytes: &[u8]) {
    let loaded = load("fleet.yaml", bytes);
    assert_eq!(loaded.fleet.is_some(), loaded.count(Severity::Error) == 0);
    assert!(loaded.problems.is_sorted_by_key(|problem| (problem.line, problem.column)));
    assert!(loaded.problems.iter().all(|problem| problem.line > 0 && problem.column > 0 && !problem.fix.is_empty()));
    assert!(!loaded.render(false).contains(|c: char| c.is_control() && c != '\n'));
    if let Ok(manifests) = Manifests::read("", bytes) {
        let again = Manifests::read("", manifests.rewrite(&manifests.objects).as_bytes());
        assert_eq!(again.unwrap().objects, manifests.objects);
    }
}

#[test]
fn a_file_cut_anywhere() {
    (0..FULL.len()).for_each(|end| check(&FULL.as_bytes()[..end]));
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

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
    fn any_words_as_quantities_durations_and_amounts(pieces in prop::collection::vec(select(NUMERALS), 0..6)) {
        let word = pieces.concat();
        for field in ["capacity: {cpu: '$'}", "rollout: {soak: '$', maxSurge: '$'}", "taints: ['$'], kubernetesVersion: '$'"] {
            check(crate::file("", &[&field.replace('$', &word)]).as_bytes());
        }
    }

    #[test]
    fn any_edits_to_another_tools_file(
        original in select(&[EKSCTL, KEOS][..]),
        edits in prop::collection::vec((any::<Index>(), select(PIECES)), 1..4),
    ) {
        let text = edited(original, edits);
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
