//! Gives problems their lines and columns, and takes secrets out of them.

use serde::Serialize;

use crate::limits;
use crate::problem::{Diagnostic, Place, Problems, Severity, harmless};
use crate::secrets::Secrets;
use crate::source::Source;

/// One problem in a file. Its texts hold no control characters.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub severity: Severity,
    /// Such as `spec.pools[0].disk.iops`. Empty for a problem with the file as a whole.
    pub path: String,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    pub message: String,
    pub fix: String,
    /// How many characters the caret covers.
    #[serde(skip)]
    pub width: usize,
    /// Whether its line may hold a secret, or is too long to show.
    #[serde(skip)]
    pub hides_line: bool,
}

impl Problems {
    /// The problems with their lines and columns, from the top of the file down.
    pub fn in_file_order(mut self, source: &Source, secrets: &Secrets) -> Vec<Problem> {
        self.found
            .iter_mut()
            .for_each(|(_, place, diagnostic)| secrets.scrub(place, diagnostic));
        self.found.sort_by_key(|(_, place, _)| place.span.start);
        let locate = |(severity, Place { path, span }, Diagnostic { message, fix })| {
            let (line, column) = self
                .undecodable_at
                .unwrap_or_else(|| source.position(span.start));
            let covered = source
                .text()
                .get(span.start..span.end)
                .and_then(|text| text.lines().next());
            let width = covered.map_or(0, |text| text.trim_end().chars().count());
            let path = harmless(&path);
            let message = harmless(&message);
            let fix = harmless(&fix);
            let is_endless = source.line(line).len() > limits::SHOWN_LINE_BYTES;
            let hides_line =
                is_endless || secrets.hides(source.line(line), source.line_span(line), &path);
            Problem {
                severity,
                path,
                line,
                column,
                message,
                fix,
                width,
                hides_line,
            }
        };
        self.found.into_iter().map(locate).collect()
    }
}
