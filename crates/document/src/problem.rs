//! What is wrong with a file, and where.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::limits;
use remuda_objects::spelling::suggest;
use remuda_objects::text::Span;

/// Whether a problem stops the file from being used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// A cause and its fix, not yet tied to a place.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub message: String,
    pub fix: String,
}

impl Diagnostic {
    /// A fault from its cause and its fix.
    pub fn new(message: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic {
            message: message.into(),
            fix: fix.into(),
        }
    }
}

/// Accepts only one of `words`.
pub fn one_of(text: &str, what: &str, words: &[&str]) -> Result<(), Diagnostic> {
    require(words.contains(&text), || {
        let all = if let [only] = words {
            format!("write `{only}`")
        } else {
            format!("use one of: {}", words.join(", "))
        };
        // In a short word, such as `gp4`, one letter is all the difference.
        let similar = words
            .iter()
            .copied()
            .filter(|word| word.len() > 3 || word.eq_ignore_ascii_case(text));
        Diagnostic::new(
            format!("unknown {what} {}", quoted(text)),
            suggest(text, similar, all),
        )
    })
}

pub fn require(holds: bool, diagnostic: impl FnOnce() -> Diagnostic) -> Result<(), Diagnostic> {
    if holds { Ok(()) } else { Err(diagnostic()) }
}

/// Where something is, both in the document and in the text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Place {
    pub path: String,
    pub span: Span,
}

impl Place {
    /// A place from its path and its span.
    pub fn new(path: &str, span: Span) -> Place {
        Place {
            path: path.to_owned(),
            span,
        }
    }
}

/// The path of a map's entry: `labels.tier`, or `labels["example.com/tier"]` where a dot would mislead.
pub fn path_to(parent: &str, key: &str) -> String {
    let plain = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    let key = shortened(key, 320);
    match (plain, parent.is_empty()) {
        (true, true) => key,
        (true, false) => format!("{parent}.{key}"),
        (false, _) => format!("{parent}[{key:?}]"),
    }
}

/// A user's text for a message: in backticks, and not endless.
pub fn quoted(text: &str) -> String {
    if text.is_empty() {
        "an empty string".to_owned()
    } else {
        format!("`{}`", shortened(text, 100))
    }
}

/// Several names for a message, each quoted, and not endless.
pub fn listed(names: impl ExactSizeIterator<Item = impl AsRef<str>>) -> String {
    const MOST: usize = 40;
    let left = names.len().saturating_sub(MOST);
    let shown = Vec::from_iter(names.take(MOST).map(|name| quoted(name.as_ref()))).join(", ");
    if left == 0 {
        shown
    } else {
        format!("{shown} and {left} more")
    }
}

/// Stands for all the problems of one severity that are past the limit.
pub fn too_many(severity: Severity) -> Diagnostic {
    let what = if severity == Severity::Error {
        "errors"
    } else {
        "warnings"
    };
    let message = format!(
        "there are more than {} {what}, and the rest are not listed",
        limits::PROBLEMS
    );
    Diagnostic::new(message, "fix these, and run again")
}

/// The text, cut after `limit` characters.
pub fn shortened(text: &str, limit: usize) -> String {
    text.char_indices().nth(limit).map_or_else(
        || text.to_owned(),
        |(end, _)| format!("{}...", &text[..end]),
    )
}

/// Whether a terminal would act on this character, reorder text for it, or hide it.
pub(crate) fn is_unprintable(c: char) -> bool {
    // Joiners belong in some scripts, but in no name or key.
    remuda_model::visible::is_hidden(c) || matches!(c, '\u{200c}' | '\u{200d}')
}

/// The text with each unprintable character written as its escape.
pub fn harmless(text: &str) -> String {
    text.chars().fold(String::new(), |mut safe, c| {
        if is_unprintable(c) || c == '\u{a0}' {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
        safe
    })
}

/// The problems found so far.
#[derive(Debug, Default)]
pub struct Problems {
    pub(crate) found: Vec<(Severity, Place, Diagnostic)>,
    /// Where decoding stopped. No span can say that, because there is no text.
    pub(crate) undecodable_at: Option<(usize, usize)>,
    /// Defaults and anchors are read once for each use, but are one mistake.
    seen: HashSet<(Span, String)>,
    /// How often one was found again.
    repeats: usize,
    reported_at: HashSet<(Severity, Span)>,
    has_dangling: bool,
    /// How many of each severity are listed.
    counts: [usize; 2],
}

impl Problems {
    /// Reports something that makes the file unusable.
    pub fn error(&mut self, place: &Place, diagnostic: Diagnostic) {
        self.report(Severity::Error, place, diagnostic);
    }

    /// Reports something that is allowed, but probably not meant.
    pub fn warning(&mut self, place: &Place, diagnostic: Diagnostic) {
        self.report(Severity::Warning, place, diagnostic);
    }

    /// Reports that the bytes at a line and column are not text.
    pub fn undecodable(&mut self, line: usize, column: usize, diagnostic: Diagnostic) {
        self.undecodable_at = Some((line, column));
        self.error(&Place::default(), diagnostic);
    }

    /// Reports a reference to something that the file does not define, which not even `import` gets past.
    pub fn dangling(&mut self, place: &Place, diagnostic: Diagnostic) {
        self.has_dangling = true;
        self.error(place, diagnostic);
    }

    /// Whether a dangling reference was reported.
    pub fn has_dangling(&self) -> bool {
        self.has_dangling
    }

    /// Whether an error was reported at exactly this position.
    pub fn has_error_at(&self, span: Span) -> bool {
        self.reported_at.contains(&(Severity::Error, span))
    }

    /// Takes in the problems of a translation, under the original's paths, except where an error explains them.
    pub fn absorb(&mut self, mut others: Problems, paths: &HashMap<Span, String>) {
        self.has_dangling |= others.has_dangling;
        others
            .found
            .retain(|(_, place, _)| !self.has_error_at(place.span));
        for (severity, Place { span, .. }, diagnostic) in others.found {
            self.report(
                severity,
                &Place::new(paths.get(&span).map_or("", String::as_str), span),
                diagnostic,
            );
        }
    }

    fn report(&mut self, severity: Severity, place: &Place, diagnostic: Diagnostic) {
        self.reported_at.insert((severity, place.span));
        let count = &mut self.counts[severity as usize];
        if *count > limits::PROBLEMS || !self.seen.insert((place.span, diagnostic.message.clone()))
        {
            self.repeats += 1;
            return;
        }
        *count += 1;
        self.found.push((
            severity,
            place.clone(),
            if *count > limits::PROBLEMS {
                too_many(severity)
            } else {
                diagnostic
            },
        ));
    }

    /// Whether a problem here would go unlisted, or is one more copy in a flood of them.
    ///
    /// Working out a fix costs far more than reading a value, so callers ask first.
    pub fn is_moot(&self, severity: Severity, span: Span) -> bool {
        self.counts[severity as usize] > limits::PROBLEMS
            || self.repeats > limits::PROBLEMS && self.reported_at.contains(&(severity, span))
    }

    /// Whether any problem is an error.
    pub fn has_errors(&self) -> bool {
        self.counts[Severity::Error as usize] > 0
    }
}
