//! Reads a file that a template engine should have filled in, and so is not YAML yet.

use super::{Content, Node, parse};
use crate::problem::{Diagnostic, Place, Problems};
use crate::source::Span;

/// How the markup that YAML chokes on starts and ends.
const MARKUP: [(&str, &str); 6] = [
    ("<%", "%>"),
    ("${{", "}}"),
    ("{{", "}}"),
    ("{%", "%}"),
    ("${", "}"),
    ("%{", "}"),
];
/// Of a placeholder, so that a line of openings is not searched once for each.
const LONGEST: usize = 400;
/// Private-use characters. Each stands for one piece of markup while the parser runs.
const STAND_INS: std::ops::RangeInclusive<char> = '\u{e000}'..='\u{f8ff}';

/// The first placeholder in a value, such as `${REGION}`, `{{ region }}`, `$REGION` or `<region>`.
pub fn placeholder_in(text: &str) -> Option<&str> {
    text.match_indices(['$', '{', '%', '<'])
        .find_map(|(at, _)| {
            let rest = &text[at..];
            let run = |is_part: fn(char) -> bool| {
                rest[1..].find(|c| !is_part(c)).unwrap_or(rest.len() - 1)
            };
            let variable = || {
                Some(run(|c| {
                    c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_'
                }))
            };
            let angled = || Some(run(|c| c.is_ascii_alphanumeric() || " -_".contains(c)));
            let length = markup_length(rest).or_else(|| match rest.as_bytes() {
                [b'$', b'(', ..] => rest[..rest.floor_char_boundary(LONGEST)]
                    .find(')')
                    .map(|end| end + 1),
                [b'$', b'A'..=b'Z', b'A'..=b'Z' | b'_' | b'0'..=b'9', ..] => {
                    variable().map(|run| run + 1)
                }
                [b'<', b'A'..=b'z', ..] => angled()
                    .filter(|run| rest[run + 1..].starts_with('>'))
                    .map(|run| run + 2),
                _ => None,
            })?;
            Some(&rest[..length])
        })
}

/// The length of the markup that the text starts with.
fn markup_length(text: &str) -> Option<usize> {
    let (open, close) = MARKUP.iter().find(|(open, _)| text.starts_with(open))?;
    let inside = &text[open.len()..text.floor_char_boundary(LONGEST)];
    Some(open.len() + inside.lines().next()?.find(close)? + close.len())
}

/// Parses with each placeholder as plain text, and without the lines that hold only markup, which are reported.
pub fn parse_template(text: &str, problems: &mut Problems) -> Option<Vec<Node>> {
    if text.contains(|c| STAND_INS.contains(&c)) {
        return None;
    }
    let mut masked = String::with_capacity(text.len());
    let mut pieces = Vec::new();
    for line in text.split_inclusive('\n') {
        let content = line.trim();
        let start = masked.len();
        let mut rest = line;
        let mut has_text = false;
        while let Some(next) = rest.chars().next() {
            let length = markup_length(rest);
            match length {
                Some(length) => {
                    masked.push_str(&stand_in(pieces.len(), length)?);
                    pieces.push(&rest[..length]);
                }
                None => masked.push(next),
            }
            has_text |= length.is_none() && !next.is_whitespace();
            rest = &rest[length.unwrap_or(next.len_utf8())..];
        }
        if !has_text && !content.is_empty() {
            masked.truncate(start);
            masked.extend(
                line.bytes()
                    .map(|byte| if byte == b'\n' { '\n' } else { ' ' }),
            );
            let start = start + line.len() - line.trim_start().len();
            let diagnostic = Diagnostic::new(
                "this line is for a template engine, and is skipped",
                "render the template first",
            );
            problems.error(
                &Place::new(
                    "",
                    Span {
                        start,
                        end: start + content.len(),
                    },
                ),
                diagnostic,
            );
        }
    }
    let mut documents = parse(&masked, problems)?;
    documents
        .iter_mut()
        .for_each(|document| restore(document, &pieces));
    Some(documents)
}

/// As long as the piece in bytes, so that every position stays true.
fn stand_in(index: usize, length: usize) -> Option<String> {
    let mark = STAND_INS.clone().nth(index)?;
    Some(format!(
        "{mark}{}",
        "_".repeat(length.checked_sub(mark.len_utf8())?)
    ))
}

fn restore(node: &mut Node, pieces: &[&str]) {
    match &mut node.content {
        Content::Scalar { text, .. } => restore_text(text, pieces),
        Content::List(items) => items.iter_mut().for_each(|item| restore(item, pieces)),
        Content::Map(entries) => entries.iter_mut().for_each(|entry| {
            restore_text(&mut entry.key, pieces);
            restore(&mut entry.value, pieces);
        }),
        Content::Null | Content::Broken => {}
    }
}

fn restore_text(text: &mut String, pieces: &[&str]) {
    let marks: Vec<(usize, char)> = text
        .char_indices()
        .filter(|(_, c)| STAND_INS.contains(c))
        .collect();
    for (at, mark) in marks {
        let piece = pieces.get((u32::from(mark) - u32::from(*STAND_INS.start())) as usize);
        if let Some(piece) = piece.filter(|piece| text.get(at..at + piece.len()).is_some()) {
            text.replace_range(at..at + piece.len(), piece);
        }
    }
}
