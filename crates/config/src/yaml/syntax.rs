//! The parser's errors, in the words of someone who has to mend the file.

use granit_parser::{ErrorKind, ScanError};
use remuda_objects::tabs;

use crate::problem::Fault;
use crate::source::Span;

/// Where the text stops being YAML, and why. The parser began at `start`.
pub fn explain(text: &str, start: usize, error: &ScanError) -> (Span, Fault) {
    let marked = text.floor_char_boundary(start + error.marker().byte_offset().unwrap_or(0));
    // An error at the very end belongs to the last line that has something on it.
    let at = marked.min(text.trim_end().len());
    let line_start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let (start, fault) = match tabs::culprit(text, at, error.kind()) {
        Some(tab) => (tab, Fault::new("YAML does not allow a tab in indentation", "indent with spaces")),
        _ if line.starts_with("<<<<<<<") || line.starts_with("=======") || line.starts_with(">>>>>>>") => {
            (line_start, Fault::new("the file holds a merge conflict", "resolve it, and remove the markers"))
        }
        _ if line.starts_with("```") => {
            (line_start, Fault::new("a Markdown code fence is not YAML", "remove it, here and at the end"))
        }
        _ => no_break_space(text, line_start).unwrap_or_else(|| (at, fault(error))),
    };
    (Span { start, end: start }, fault)
}

/// Text copied from a web page has these for spaces. The parser notices on the same line or the next.
fn no_break_space(text: &str, line_start: usize) -> Option<(usize, Fault)> {
    let previous = text[..line_start].trim_end_matches('\n').rfind('\n').map_or(0, |end| end + 1);
    let at = [previous, line_start].into_iter().find_map(|start| {
        let before_comment = text[start..].split(['\n', '#']).next()?;
        Some(start + before_comment.find('\u{a0}')?)
    })?;
    Some((at, Fault::new("a no-break space is not a space to YAML", "replace each with a plain space")))
}

fn fault(error: &ScanError) -> Fault {
    const CUT_SHORT: &str = "close it; if the file was cut short, restore the rest";
    match error.kind() {
        ErrorKind::UnclosedFlowCollection { open } => Fault::new(format!("this `{open}` is never closed"), CUT_SHORT),
        ErrorKind::UnclosedQuotedScalar | ErrorKind::DocumentIndicatorInQuotedScalar => {
            Fault::new("this quote is never closed", CUT_SHORT)
        }
        ErrorKind::UnexpectedEof
        | ErrorKind::UnexpectedEofFlowSequence
        | ErrorKind::UnexpectedEofFlowMapping
        | ErrorKind::UnexpectedEofImplicitFlowMapping
        | ErrorKind::UnexpectedEofBlockSequence
        | ErrorKind::UnexpectedEofBlockMapping => Fault::new("the file ends in the middle of a value", CUT_SHORT),
        ErrorKind::SimpleKeyExpected | ErrorKind::InvalidSimpleKey => Fault::new(
            "expected `key: value`",
            "add the colon and a space; if the file was cut short, restore the rest",
        ),
        ErrorKind::UnknownAnchor => {
            Fault::new("this alias has no anchor", "define `&name` above it, or quote a value that starts with `*`")
        }
        ErrorKind::RecursionLimitExceeded => too_deep(),
        ErrorKind::MappingValueNotAllowed | ErrorKind::InvalidColonPlacement => Fault::new(
            "a key cannot start here",
            "line it up with the keys beside it, check the colon on the line above, or quote a value that holds `: `",
        ),
        ErrorKind::ExpectedBlockMappingKey | ErrorKind::ExpectedBlockSequenceEntry | ErrorKind::InvalidIndentation => {
            Fault::new("this does not line up with the lines above", "indent it like the keys or list items beside it")
        }
        _ => Fault::new(format!("not valid YAML: {}", error.info()), "check the indentation, brackets and quotes here"),
    }
}

/// The fault of a document that is nested beyond reason.
pub fn too_deep() -> Fault {
    Fault::new(
        format!("values are nested too deeply: the limit is {} levels", crate::limits::DEPTH),
        "check that this is the right file",
    )
}

/// The fault of a file with more documents, or more items in its Lists, than any task needs.
pub fn too_many_objects() -> Fault {
    let message = format!("the file holds more than {} objects", crate::limits::OBJECTS);
    Fault::new(message, "keep only those that the command is about; a dump goes after `--snapshot`")
}

/// The fault of a list or map in the place of a key, which is how `{{ name }}` reads.
pub fn key_is_not_text() -> Fault {
    Fault::new("a key must be text", "if this is a template's `{{ placeholder }}`, fill it in first")
}
