//! Numbers, lists and values as every format writes them.

use std::time::Duration;

use remuda_model::time::spell;
use remuda_model::visible::is_hidden;
use serde_json::Value;

/// Makes control, bidirectional and invisible characters visible, so that the text cannot drive a terminal,
/// start a new line or pass for other text.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Cuts text to `most` characters, the last of them an ellipsis.
pub(crate) fn clip(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_none() {
        return text.to_owned();
    }
    text.chars()
        .take(most.saturating_sub(1))
        .chain(['…'])
        .collect()
}

/// `1,234`.
pub(crate) fn number(value: impl TryInto<u64>) -> String {
    let digits = value.try_into().unwrap_or(u64::MAX).to_string();
    let mut grouped = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `1 node`, `2 nodes`, for nouns whose plural adds an s.
pub(crate) fn count(value: impl TryInto<u64>, noun: &str) -> String {
    match value.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        value => format!("{} {noun}s", number(value)),
    }
}

/// `Pod` or `Pods`, to head a list.
pub(crate) fn plural(len: usize, noun: &str) -> String {
    if len == 1 {
        noun.to_owned()
    } else {
        format!("{noun}s")
    }
}

/// `and 3 more fixes`.
pub(crate) fn more_fixes(left: usize) -> String {
    format!(
        "and {} more {}",
        number(left),
        if left == 1 { "fix" } else { "fixes" }
    )
}

pub(crate) fn duration(seconds: u64) -> String {
    spell(Duration::from_secs(seconds))
}

/// The first `most` items, and how many are left over.
pub(crate) fn first<T>(items: &[T], most: usize) -> (&[T], usize) {
    let (shown, rest) = items.split_at(most.min(items.len()));
    (shown, rest.len())
}

/// `a, b, c and 4 more`, with each name written by `write`.
pub(crate) fn some_of(
    names: &[impl AsRef<str>],
    most: usize,
    write: impl Fn(&str) -> String,
) -> String {
    let (shown, left) = first(names, most);
    let list = shown
        .iter()
        .map(|name| write(name.as_ref()))
        .collect::<Vec<_>>()
        .join(", ");
    if left == 0 {
        list
    } else {
        format!("{list} and {} more", number(left))
    }
}

/// Both sides of a change. Strings are bare unless that would make the sides look alike.
pub(crate) fn sides(from: &Value, to: &Value) -> (String, String) {
    let bare = (value(from), value(to));
    if bare.0 == bare.1 {
        (from.to_string(), to.to_string())
    } else {
        bare
    }
}

/// A value in YAML's flow style, as in the Fleet file.
fn value(of: &Value) -> String {
    match of {
        Value::Null => "(none)".to_owned(),
        Value::String(text) if !text.is_empty() && text.trim() == text => text.clone(),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(value).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(fields) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|(key, field)| format!("{key}: {}", value(field)))
                .collect();
            format!("{{{}}}", fields.join(", "))
        }
        other => other.to_string(),
    }
}

/// Cuts both sides of a change to about `most` characters, keeping the place where they first differ.
pub(crate) fn clipped_sides(from: &Value, to: &Value, most: usize) -> (String, String) {
    let (from, to) = sides(from, to);
    let shared = from
        .chars()
        .zip(to.chars())
        .take_while(|(a, b)| a == b)
        .count();
    let too_long = from.chars().count().max(to.chars().count()) > most;
    let skip = if too_long && shared > most / 2 {
        shared - most / 4
    } else {
        0
    };
    let cut = |side: &str| {
        let lead = (skip > 0).then_some('…');
        clip(
            &lead
                .into_iter()
                .chain(side.chars().skip(skip))
                .collect::<String>(),
            most,
        )
    };
    (cut(&from), cut(&to))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn hidden_characters_become_visible_and_other_scripts_stay() {
        assert_eq!(
            harmless("a\x1b[2J\r\n\u{9b}\u{202e}b"),
            r"a\u{1b}[2J\r\n\u{9b}\u{202e}b"
        );
        assert_eq!(harmless("café 東京 \"a\\b\""), "café 東京 \"a\\b\"");
    }

    #[test]
    fn counts_agree_with_their_nouns() {
        assert_eq!(
            [0, 1, 1_234_567].map(|n| count(n, "pod")),
            ["0 pods", "1 pod", "1,234,567 pods"]
        );
        assert_eq!(
            some_of(&["a", "b", "c"], 2, str::to_owned),
            "a, b and 1 more"
        );
    }

    #[test]
    fn the_sides_of_a_change_never_look_alike() {
        assert_eq!(
            sides(&json!("80"), &json!(80)),
            ("\"80\"".to_owned(), "80".to_owned())
        );
        let script = |end: &str| json!(format!("{}{end}", "x".repeat(500)));
        assert_eq!(
            clipped_sides(&script("old"), &script("new"), 20),
            ("…xxxxxold".into(), "…xxxxxnew".into())
        );
    }
}
