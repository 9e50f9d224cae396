//! kubectl's `-l` syntax.

use remuda_config::parse_selector;
use remuda_model::api::Labels;

#[test]
fn each_form_selects_as_in_kubectl() {
    let pairs = [("tier", "web"), ("example.com/cores", "8"), ("blank", "")];
    let labels: Labels = pairs
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into();
    for (text, matches) in [
        ("", true),
        ("tier=web", true),
        (" tier == web , blank= ", true),
        ("tier=web,tier=db", false),
        ("tier!=web", false),
        ("absent!=web", true),
        ("tier in (db, web),!absent", true),
        ("tier notin(db,web)", false),
        ("blank in ()", true),
        ("tier", true),
        ("! tier", false),
        ("example.com/cores>4,example.com/cores<16", true),
        ("example.com/cores>8", false),
    ] {
        assert_eq!(
            parse_selector(text).unwrap().matches(&labels),
            matches,
            "{text}"
        );
    }
}

#[test]
fn a_malformed_selector_is_an_error() {
    for text in [
        ",",
        "a=b,",
        "=b",
        "a b",
        "a in b",
        "a in (b",
        "a in (b) c",
        "!a=b",
        "a=b=c",
        "a=b c",
        "a>b",
        "a:b",
        "!",
    ] {
        assert!(parse_selector(text).is_err(), "{text}");
    }
    assert!(!parse_selector("a=\x1b[2J").unwrap_err().contains('\x1b'));
}
