//! Keeps other people's text from driving a terminal, starting a new line or passing for other text.

use std::fmt::Write;

/// Whether it is a control, bidirectional or invisible character.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// The same JSON, with an escape for each hidden character that JSON itself lets through.
pub fn harmless_json(json: String) -> String {
    let needs_escape = |c: char| c >= '\x7f' && is_hidden(c);
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    json.chars()
        .fold(String::with_capacity(json.len()), |mut shown, c| {
            if needs_escape(c) {
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .for_each(|unit| _ = write!(shown, "\\u{unit:04x}"));
            } else {
                shown.push(c);
            }
            shown
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_value_and_its_lines() {
        let value = serde_json::json!({"a\u{9b}": ["é\x7f\x1b\u{202e}\u{e0041}"]});
        let shown = harmless_json(format!("{value:#}"));
        assert_eq!(
            shown.lines().nth(2),
            Some(r#"    "é\u007f\u001b\u202e\udb40\udc41""#)
        );
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&shown).unwrap(),
            value
        );
    }
}
