//! Names that come from content.

use remuda_model::generation::digest;
use remuda_model::names;
use serde_json::{Value, json};

use crate::json::label;

const DIGITS: usize = 10;
/// Names end up in labels, and in EKS.
const LONGEST: usize = 63;

/// A valid name that starts like `stem`, and ends in a hash of `content`.
pub(crate) fn hashed(stem: &str, content: &Value) -> String {
    let words = stem
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let mut stem = Vec::from_iter(words).join("-").to_ascii_lowercase();
    stem.truncate(LONGEST - DIGITS - 1);
    // A map's keys are always sorted, so their order in a file changes nothing.
    format!(
        "{}-{}",
        stem.trim_end_matches('-'),
        digest(content.to_string().as_bytes(), DIGITS)
    )
}

/// A template's name by its content.
pub(crate) fn of_template(stem: &str, template: &Value) -> String {
    let mut spec = template["spec"].clone();
    // A Fleet's template has one name whether or not it spells out these two. Another would roll its machines.
    if let Some(machine) = spec
        .pointer_mut("/template/spec")
        .and_then(Value::as_object_mut)
        && label(template, names::FLEET).is_some()
    {
        machine.retain(|field, value| {
            field != "bootOptions" && (field != "sshKeyName" || value != "")
        });
    }
    hashed(stem, &json!([template["kind"], spec]))
}

/// A template's name without the hash that it may end in. Ten decimal digits are more likely a timestamp.
pub(crate) fn stem_of(template: &Value) -> &str {
    let name = crate::json::name(template);
    let is_hash = |&(stem, end): &(&str, &str)| {
        let is_hex = end.len() == DIGITS
            && end
                .bytes()
                .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        is_hex && (end.contains(char::is_alphabetic) || of_template(stem, template) == name)
    };
    name.rsplit_once('-')
        .filter(is_hash)
        .map_or(name, |(stem, _)| stem)
}

/// Whether Kubernetes takes it as an object's name.
pub(crate) fn is_valid(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |part: &str| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|c| is_plain(c) || c == '-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}
