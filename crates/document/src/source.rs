//! A file's text, and positions in it.

use remuda_objects::kubectl_stderr;
pub use remuda_objects::text::Span;

use crate::limits::FILE_BYTES;
use crate::problem::{Diagnostic, Place, Problems};

/// Decoded text whose lines all end in a line feed. kubectl's warnings are empty lines.
#[derive(Debug, Clone)]
pub struct Source {
    text: String,
    line_starts: Vec<usize>,
}

impl Source {
    /// Decodes a file as people save them. One that cannot be read is reported, and has no text.
    pub fn decode(bytes: &[u8], problems: &mut Problems) -> Source {
        if bytes.len() > FILE_BYTES {
            let message = format!(
                "the file is too large: the limit is {} MiB",
                FILE_BYTES >> 20
            );
            let diagnostic = Diagnostic::new(
                message,
                "check that this is the right file; a dump goes after `--snapshot`",
            );
            problems.error(&Place::default(), diagnostic);
            return Source::new("");
        }
        match remuda_objects::text::decode(bytes) {
            Ok(text) => {
                let source = Source::new(&text);
                if let Some(index) = source.text.lines().position(kubectl_stderr::is_error) {
                    let message = "this line is an error from kubectl, so objects may be missing";
                    let diagnostic = Diagnostic::new(
                        message,
                        "save the output again once kubectl succeeds, or remove the line",
                    );
                    problems.error(&Place::new("", source.line_span(index + 1)), diagnostic);
                }
                source
            }
            Err(error) => {
                let diagnostic = Diagnostic::new(
                    format!("this is not {} text", error.encoding),
                    "save the file as UTF-8",
                );
                problems.undecodable(error.line, error.column, diagnostic);
                Source::new("")
            }
        }
    }

    fn new(text: &str) -> Source {
        let text = text.replace("\r\n", "\n");
        let text = kubectl_stderr::blanked(&text, kubectl_stderr::is_warning).into_owned();
        let line_starts = std::iter::once(0)
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        Source { text, line_starts }
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line and the column, in characters, of a byte. Both count from 1.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|start| *start <= offset);
        (
            line,
            self.text[self.line_starts[line - 1]..offset]
                .chars()
                .count()
                + 1,
        )
    }

    /// A line without its end, by its number from 1.
    pub fn line(&self, number: usize) -> &str {
        let Span { start, end } = self.line_span(number);
        &self.text[start..end]
    }

    /// Where [`Source::line`] is.
    pub(crate) fn line_span(&self, number: usize) -> Span {
        let start = self
            .line_starts
            .get(number.saturating_sub(1))
            .copied()
            .unwrap_or(self.text.len());
        Span {
            start,
            end: self
                .line_starts
                .get(number.max(1))
                .map_or(self.text.len(), |next| next - 1),
        }
    }
}
