//! A seeded mutation loop over whole dumps. `REMUDA_MUTATIONS` sets how many are tried.

use crate::promises::of_a_dump;
use crate::{read, written};

const YAML: &str = include_str!("small.yaml");

#[rustfmt::skip]
const PIECES: &[&[u8]] = &[
    b"", b" ", b"\t", b"\n", b"\r", b"\n---\n", b"- ", b": ", b"? ", b",", b"[", b"]", b"{", b"}", b"{}", b"[]", b"'", b"\"",
    b"\\", b"\\ud800", b"#", b"|", b"&a ", b"*pod", b"*labels", b"<<: ", b"!!str ", b"null", b"-1", b"1e999", b"99999999999999999999",
    b"\0", b"\xff", b"\xef\xbb\xbf", b"\xf0\x9f\x90\x8e", b"\nerror: ", b"\napiVersion: v1\n", b"\"items\":",
];

fn mutated(original: &[u8], dice: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..dice.usize(1..4) {
        let mut range = |length: usize| {
            let start = dice.usize(..=length);
            start..length.min(start + [0, 1, 4, 40][dice.usize(..4)])
        };
        let target = range(bytes.len());
        let copied = range(original.len());
        let piece = if dice.bool() {
            &original[copied]
        } else {
            PIECES[dice.usize(..PIECES.len())]
        };
        bytes.splice(target, piece.iter().copied());
    }
    bytes
}

#[test]
fn a_damaged_dump_is_refused_without_its_text_or_can_be_saved_and_read_again() {
    let originals = [YAML.to_owned(), written(&read(YAML).state)];
    let count = std::env::var("REMUDA_MUTATIONS").map_or(4000, |text| text.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..count {
        let bytes = mutated(
            originals[seed as usize % 2].as_bytes(),
            &mut fastrand::Rng::with_seed(seed),
        );
        let outcome = std::panic::catch_unwind(|| of_a_dump(&bytes));
        let Ok(outcome) = outcome else {
            panic!("seed {seed}:\n{}", String::from_utf8_lossy(&bytes))
        };
        accepted += u64::from(outcome);
    }
    assert!(
        (count / 20..count / 2).contains(&accepted),
        "{accepted} of {count} were read"
    );
}
