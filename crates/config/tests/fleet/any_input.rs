//! No input panics, and every answer is consistent.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use remuda_config::{Severity, load, parse_selector};

use crate::FULL;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "", " ", "\t", "\n", "\r", "\n---\n", "- ", ": ", "? ", ",", "[", "]", "{", "}", "[]", "{}", "'", "\"", "#", "|", ">",
    "&a ", "*a", "<<: ", "!x ", "!!str ", "%", "~", "null", "true", "0", "-1", "2147483647", "4294967296", "1e999", "io1",
    "windows", "m6g.large", "é", "日本", "🐎", "\u{301}", "\u{a0}", "\u{feff}", "\u{2028}", "\u{85}", "\x1b[2J", "\0",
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
        let mut tokens: Vec<&str> = FULL.split_inclusive([' ', '\n', ',', '[', ']', '{', '}']).collect();
        for (at, piece) in edits {
            // The word goes, and the separator after it stays.
            let at = at.index(tokens.len());
            tokens[at] = tokens[at].trim_start_matches(|c: char| !" \n,[]{}".contains(c));
            tokens.insert(at, piece);
        }
        check(tokens.concat().as_bytes());
    }
}
