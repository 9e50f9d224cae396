//! No input panics, and every answer is consistent.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use remuda_conformance::PROVIDERS;
use remuda_import::import;

use crate::FULL;
use crate::promises::{of_a_file, of_a_hardware_file, of_a_word};

const EKSCTL: &str = include_str!("samples/eksctl.yaml");
const KEOS: &str = include_str!("samples/keos.yaml");
const ANYWHERE: &str = include_str!("samples/anywhere.yaml");
const HARDWARE: &str = include_str!("../../../../examples/hardware.csv");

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

#[test]
fn a_file_cut_anywhere() {
    (0..FULL.len()).for_each(|end| of_a_file(&FULL.as_bytes()[..end]));
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_bytes(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
        of_a_file(&bytes);
        of_a_hardware_file(&bytes);
    }

    #[test]
    fn any_yaml_tokens(pieces in prop::collection::vec(select(PIECES), 0..30)) {
        of_a_file(pieces.concat().as_bytes());
        of_a_file(format!("{}  pools: {}", crate::HEAD, pieces.concat()).as_bytes());
        of_a_word(&pieces.concat());
    }

    #[test]
    fn any_edits_to_a_fleet(edits in prop::collection::vec((any::<Index>(), select(PIECES)), 1..4)) {
        of_a_file(edited(FULL, edits).as_bytes());
    }

    #[test]
    fn any_edits_to_a_list_of_servers(edits in prop::collection::vec((any::<Index>(), select(PIECES)), 1..4)) {
        of_a_hardware_file(edited(HARDWARE, edits).as_bytes());
    }

    #[test]
    fn any_words_as_quantities_durations_and_amounts(pieces in prop::collection::vec(select(NUMERALS), 0..6)) {
        let word = pieces.concat();
        of_a_word(&word);
        for field in ["capacity: {cpu: '$'}", "rollout: {soak: '$', maxSurge: '$'}", "taints: ['$'], kubernetesVersion: '$'"] {
            of_a_file(crate::file("", &[&field.replace('$', &word)]).as_bytes());
        }
    }

    #[test]
    fn any_edits_to_another_tools_file(
        original in select(&[EKSCTL, KEOS, ANYWHERE][..]),
        edits in prop::collection::vec((any::<Index>(), select(PIECES)), 1..4),
    ) {
        let text = edited(original, edits);
        of_a_file(text.as_bytes());
        if import(&PROVIDERS, "", text.as_bytes()).document.is_some() {
            crate::importing::imported(&text);
        }
    }
}

fn edited(text: &str, edits: Vec<(Index, &'static str)>) -> String {
    let mut tokens: Vec<&str> = text
        .split_inclusive([' ', '\n', ',', '[', ']', '{', '}'])
        .collect();
    for (at, piece) in edits {
        // The word goes, and the separator after it stays.
        let at = at.index(tokens.len());
        tokens[at] = tokens[at].trim_start_matches(|c: char| !" \n,[]{}".contains(c));
        tokens.insert(at, piece);
    }
    tokens.concat()
}
