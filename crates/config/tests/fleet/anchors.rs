//! Anchors and merge keys, in manifests and in snapshots, must read as they do with serde-saphyr.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use remuda_document::manifests::Manifests;
use remuda_objects::{DumpFile, read_whole};
use serde_json::Value;

/// A flow map with some of four keys, which may merge and refer to the maps before it.
fn map(choices: &[(u8, Index)], earlier: usize) -> String {
    let entry = |(key, (kind, pick)): (&str, &(u8, Index))| {
        let one = pick.index(earlier.max(1));
        let other = pick.index(earlier.max(1) * 7) % earlier.max(1);
        Some(match (key, kind) {
            (_, 0) => return None,
            ("<<", _) if earlier == 0 => "<<: {a: inline, 'q\"': 1}".to_owned(),
            ("<<", 1 | 2) => format!("<<: *m{one}"),
            ("<<", 3) => format!("<<: [*m{one}, {{b: inline}}, *m{other}]"),
            ("<<", _) => format!("<<: {{c: deep, <<: *m{one}}}"),
            (_, 1) if earlier > 0 => format!("{key}: *m{one}"),
            (_, 2) => format!("{key}: [{one}, {{}}]"),
            _ => format!("{key}: v{earlier}"),
        })
    };
    let mut keys = ["<<", "c", "a", "b"];
    keys.rotate_left(choices[0].1.index(4));
    format!(
        "{{{}}}",
        Vec::from_iter(keys.into_iter().zip(choices).filter_map(entry)).join(", ")
    )
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_reader_resolves_them_alike(maps in prop::collection::vec(prop::collection::vec((0..5_u8, any::<Index>()), 4), 1..6)) {
        let lines: String = maps.iter().enumerate().map(|(n, items)| format!("- &m{n} {}\n", map(items, n))).collect();
        let text = format!("apiVersion: v1\nkind: Thing\nmetadata: {{name: a}}\nspec:\n{lines}");
        let expected = [serde_saphyr::from_str::<Value>(&text).unwrap()];
        prop_assert_eq!(&Manifests::read("", text.as_bytes()).unwrap().objects, &expected, "{}", text);
        let source = DumpFile { name: String::new(), bytes: text.clone().into() ,is_in_tree: false,};
        prop_assert_eq!(&read_whole(&source, |_| true).unwrap(), &expected, "{}", text);
    }
}
