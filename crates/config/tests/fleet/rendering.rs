//! How problems are shown and serialised.

use remuda_conformance::PROVIDERS;
use remuda_import::load;

use crate::{FULL, HEAD, read};

fn mistaken() -> String {
    let pools = "
    - name: general
      size: {min: 5, max: 2}
      instanceTypes: [m6i.xlarg]
      nodeRole: nodes
      disk: {type: gp2, iops: 3000}
      tags: {équipe: 日本, 'aws:x': y}
      lables: {tier: web}";
    format!("{HEAD}  pools:{pools}")
}

#[test]
fn every_problem_is_shown_in_file_order() {
    insta::assert_snapshot!(read(&mistaken()).render(false));
    assert_eq!(read(FULL).render(false), "");
}

#[test]
fn a_problem_serialises_with_its_position_in_characters() {
    let expected = serde_json::json!({
        "severity": "error", "path": "spec.pools[0].tags[\"aws:x\"]", "line": 12, "column": 26,
        "message": "`aws:x` is reserved: keys that start with `aws:` are AWS's own", "fix": "use another prefix",
    });
    assert_eq!(
        serde_json::to_value(&read(&mistaken()).problems[3]).unwrap(),
        expected
    );
}

#[test]
fn escapes_come_only_from_colour() {
    assert!(read(&mistaken()).render(true).contains('\x1b'));
    for key in ["\"\\e[2J\\n\\x9b\"", "a\x1b[2J", "a\u{202e}b\u{85}"] {
        let shown = load(
            &PROVIDERS,
            "\x1b[2J.yaml",
            format!("{HEAD}  pools: []\n  {key}: 1").as_bytes(),
        )
        .render(false);
        assert!(shown.starts_with("error"));
        assert!(
            !shown.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{shown:?}"
        );
    }
}

#[test]
fn a_long_line_is_cut_around_the_caret() {
    let shown = read(&format!("{HEAD}  pools: [{}oops]", " ".repeat(5000))).render(false);
    assert!(
        shown.contains("fleet.yaml:6:5011") && shown.len() < 1000,
        "{shown}"
    );
}
