//! Mistakes in YAML, in the words of someone who has to fix the file.

use granit_parser::{ErrorKind, ScanError};
use remuda_objects::yaml::Mistake;

use crate::limits;
use crate::problem::{Diagnostic, quoted};
use crate::source::Span;

/// Any other may be a password that starts with `!`, and is not repeated.
const WELL_KNOWN_TAGS: [&str; 7] = [
    "!include",
    "!Ref",
    "!Sub",
    "!ImportValue",
    "!GetAtt",
    "!vault",
    "!env",
];

/// Where to point, and what to say. `depth` is 1 for a document's own keys.
pub(super) fn explain(
    text: &str,
    mistake: Mistake,
    depth: usize,
    span: Span,
) -> (Span, Diagnostic) {
    let diagnostic = match mistake {
        Mistake::Syntax(error) => return explain_syntax(text, span.start, error),
        Mistake::Tab => Diagnostic::new(
            "YAML does not allow a tab in indentation",
            "indent with spaces",
        ),
        Mistake::TooDeep => Diagnostic::new(
            format!(
                "values are nested too deeply: the limit is {} levels",
                limits::DEPTH
            ),
            "check that this is the right file",
        ),
        Mistake::TooManyCopies => Diagnostic::new(
            format!("aliases expand to more than {} values", limits::COPIED),
            "use fewer aliases within aliases",
        ),
        Mistake::AliasInOwnAnchor => Diagnostic::new(
            "this alias is inside the value that it refers to",
            "refer to an earlier value",
        ),
        // That is how `{{ name }}` reads.
        Mistake::KeyIsNotText => Diagnostic::new(
            "a key must be text",
            "if this is a template's `{{ placeholder }}`, fill it in first",
        ),
        Mistake::DuplicateKey(key) => {
            let fix = match depth {
                1 => "keep one of the two, or put `---` before the second of two joined files",
                _ => "keep one of the two, or add a `-` if a list item starts here",
            };
            Diagnostic::new(format!("duplicate key {}", quoted(key)), fix)
        }
        Mistake::MergeOfNoMap => Diagnostic::new(
            "`<<` merges only maps",
            "write `<<: *name`, with a map's anchor",
        ),
        Mistake::UnknownTag(tag) => {
            let what = if WELL_KNOWN_TAGS.contains(&tag) {
                &format!("the YAML tag `{tag}`")
            } else {
                "this YAML tag"
            };
            let message = format!("{what} means nothing to remuda");
            Diagnostic::new(
                message,
                "write the value itself, in quotes if it starts with `!`",
            )
        }
    };
    (span, diagnostic)
}

fn explain_syntax(text: &str, marked: usize, error: &ScanError) -> (Span, Diagnostic) {
    // An error at the very end belongs to the last line that has something on it.
    let at = marked.min(text.trim_end().len());
    let line_start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let (start, diagnostic) = match &text[line_start..] {
        line if line.starts_with("<<<<<<<")
            || line.starts_with("=======")
            || line.starts_with(">>>>>>>") =>
        {
            (
                line_start,
                Diagnostic::new(
                    "the file holds a merge conflict",
                    "resolve it, and remove the markers",
                ),
            )
        }
        line if line.starts_with("```") => (
            line_start,
            Diagnostic::new(
                "a Markdown code fence is not YAML",
                "remove it, here and at the end",
            ),
        ),
        _ => no_break_space(text, line_start).unwrap_or_else(|| (at, diagnostic(error))),
    };
    (Span { start, end: start }, diagnostic)
}

/// Text copied from a web page has these for spaces. The parser notices on the same line or the next.
fn no_break_space(text: &str, line_start: usize) -> Option<(usize, Diagnostic)> {
    let previous = text[..line_start]
        .trim_end_matches('\n')
        .rfind('\n')
        .map_or(0, |end| end + 1);
    let at = [previous, line_start].into_iter().find_map(|start| {
        let before_comment = text[start..].split(['\n', '#']).next()?;
        Some(start + before_comment.find('\u{a0}')?)
    })?;
    Some((
        at,
        Diagnostic::new(
            "a no-break space is not a space to YAML",
            "replace each with a plain space",
        ),
    ))
}

fn diagnostic(error: &ScanError) -> Diagnostic {
    const CUT_SHORT: &str = "close it; if the file was cut short, restore the rest";
    match error.kind() {
        ErrorKind::UnclosedFlowCollection { open } => {
            Diagnostic::new(format!("this `{open}` is never closed"), CUT_SHORT)
        }
        ErrorKind::UnclosedQuotedScalar | ErrorKind::DocumentIndicatorInQuotedScalar => {
            Diagnostic::new("this quote is never closed", CUT_SHORT)
        }
        ErrorKind::UnexpectedEof
        | ErrorKind::UnexpectedEofFlowSequence
        | ErrorKind::UnexpectedEofFlowMapping
        | ErrorKind::UnexpectedEofImplicitFlowMapping
        | ErrorKind::UnexpectedEofBlockSequence
        | ErrorKind::UnexpectedEofBlockMapping => {
            Diagnostic::new("the file ends in the middle of a value", CUT_SHORT)
        }
        ErrorKind::SimpleKeyExpected | ErrorKind::InvalidSimpleKey => Diagnostic::new(
            "expected `key: value`",
            "add the colon and a space; if the file was cut short, restore the rest",
        ),
        ErrorKind::UnknownAnchor => Diagnostic::new(
            "this alias has no anchor",
            "define `&name` above it, or quote a value that starts with `*`",
        ),
        ErrorKind::BomInsideDocument => Diagnostic::new(
            "a byte order mark stands inside the file",
            "remove this invisible character, which joining files leaves",
        ),
        ErrorKind::MappingValueNotAllowed | ErrorKind::InvalidColonPlacement => Diagnostic::new(
            "a key cannot start here",
            "line it up with the keys beside it, check the colon on the line above, or quote a value that holds `: `",
        ),
        ErrorKind::ExpectedBlockMappingKey
        | ErrorKind::ExpectedBlockSequenceEntry
        | ErrorKind::InvalidIndentation => Diagnostic::new(
            "this does not line up with the lines above",
            "indent it like the keys or list items beside it",
        ),
        _ => Diagnostic::new(
            format!("not valid YAML: {}", error.info()),
            "check the indentation, brackets and quotes here",
        ),
    }
}

pub(super) fn too_many_values() -> Diagnostic {
    let message = format!("the file holds more than {} values", limits::VALUES);
    Diagnostic::new(message, "check that this is the right file, or split it")
}

/// The fault of a file with more documents, or more items in its Lists, than any task needs.
pub fn too_many_objects() -> Diagnostic {
    let message = format!("the file holds more than {} objects", limits::OBJECTS);
    Diagnostic::new(
        message,
        "keep only those that the command is about; a dump goes after `--snapshot`",
    )
}
