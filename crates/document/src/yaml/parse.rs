//! Builds the tree from the reader's tokens.

use remuda_objects::yaml::{self, Mistake, PathSegment, Quoting, Sink, Token};
use serde::de::IgnoredAny;

use super::{Content, Entry, Node, syntax};
use crate::limits;
use crate::problem::{Diagnostic, Place, Problems, Severity, path_to};
use crate::source::Span;

/// Each value gets a copy of its path later, so one with a long path counts as several.
const BYTES_IN_A_PATH: usize = 128;

/// The documents of a file, without the empty ones. `None` if it is not YAML, which is reported.
pub fn parse(text: &str, problems: &mut Problems) -> Option<Vec<Node>> {
    let mut builder = Builder {
        text,
        start: 0,
        documents: Vec::new(),
        open: Vec::new(),
        values: 0,
        problems,
    };
    for end in piece_ends(text) {
        let piece = &text[builder.start..end];
        yaml::read(piece, &mut builder)
            .map_err(|(place, diagnostic)| builder.problems.error(&place, diagnostic))
            .ok()?;
        builder.start = end;
    }
    Some(builder.documents)
}

/// Splits JSON objects that follow each other, which kubectl takes and YAML does not. Any other text is one piece.
fn piece_ends(text: &str) -> Vec<usize> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let is_object_next = |offset: &usize| text[*offset..].trim_start().starts_with('{');
    let ends = std::iter::from_fn(|| stream.next()?.ok().map(|_| stream.byte_offset()));
    std::iter::once(0)
        .chain(ends)
        .take_while(is_object_next)
        .skip(1)
        .chain([text.len()])
        .collect()
}

struct Builder<'a> {
    text: &'a str,
    /// Where the reader's piece of the text starts.
    start: usize,
    documents: Vec<Node>,
    /// The lists and maps that have not ended, each with the length of its path.
    open: Vec<(Node, usize)>,
    values: usize,
    problems: &'a mut Problems,
}

impl Sink for Builder<'_> {
    type Error = (Place, Diagnostic);

    const DEPTH: usize = limits::DEPTH;
    const COPIES: usize = limits::COPIED;
    const IS_DUMP: bool = false;

    fn token(&mut self, token: Token, span: Span) -> Result<(), Self::Error> {
        let span = self.in_file(span);
        let path_length = self.path_length();
        self.values += if matches!(token, Token::End) {
            0
        } else {
            1 + path_length / BYTES_IN_A_PATH
        };
        if self.values > limits::VALUES {
            return Err((Place::new("", span), syntax::too_many_values()));
        }
        let node = |content| Node { span, content };
        match token {
            Token::List => self
                .open
                .push((node(Content::List(Vec::new())), path_length)),
            Token::Map => self.open.push((Node::map(span), path_length)),
            Token::End => self
                .open
                .pop()
                .into_iter()
                .for_each(|(collection, _)| self.add(collection)),
            Token::Key(key) => {
                if let Some((
                    Node {
                        content: Content::Map(entries),
                        ..
                    },
                    _,
                )) = self.open.last_mut()
                {
                    entries.push(Entry {
                        key: key.into(),
                        key_span: span,
                        value: node(Content::Null),
                    });
                }
            }
            // An entry starts out as null, at the position of its key.
            Token::Scalar(_, Quoting::Null)
                if !matches!(self.innermost(), Some(Content::List(_))) => {}
            Token::Scalar(_, Quoting::Null) => self.add(node(Content::Null)),
            Token::Scalar(text, style) => {
                self.add(node(Content::Scalar {
                    text: text.into(),
                    plain: style == Quoting::Plain,
                }));
            }
            Token::Broken => self.add(node(Content::Broken)),
        }
        let excess = self.documents.get(limits::OBJECTS);
        excess.map_or(Ok(()), |document| {
            Err((Place::new("", document.span), syntax::too_many_objects()))
        })
    }

    fn error(&self, mistake: Mistake, steps: &[PathSegment], span: Span) -> Self::Error {
        let path = steps.iter().fold(String::new(), |path, step| match step {
            PathSegment::Key(key) => path_to(&path, key),
            PathSegment::Index(index) => format!("{path}[{index}]"),
        });
        let (span, diagnostic) =
            syntax::explain(self.text, mistake, steps.len(), self.in_file(span));
        (Place::new(&path, span), diagnostic)
    }

    fn report(
        &mut self,
        mistake: Mistake,
        steps: &[PathSegment],
        span: Span,
    ) -> Result<(), Self::Error> {
        if !self.problems.is_moot(Severity::Error, self.in_file(span)) {
            let (place, diagnostic) = self.error(mistake, steps, span);
            self.problems.error(&place, diagnostic);
        }
        Ok(())
    }
}

impl Builder<'_> {
    fn in_file(&self, span: Span) -> Span {
        Span {
            start: self.start + span.start,
            end: self.start + span.end,
        }
    }

    fn innermost(&mut self) -> Option<&mut Content> {
        self.open
            .last_mut()
            .map(|(collection, _)| &mut collection.content)
    }

    /// Of the next value, roughly.
    fn path_length(&self) -> usize {
        self.open
            .last()
            .map_or(0, |(collection, length)| match &collection.content {
                Content::Map(entries) => {
                    length + 1 + entries.last().map_or(0, |entry| entry.key.len())
                }
                _ => length + "[0]".len(),
            })
    }

    fn add(&mut self, node: Node) {
        match self.innermost() {
            Some(Content::List(items)) => items.push(node),
            Some(Content::Map(entries)) => {
                if let Some(entry) = entries.last_mut() {
                    entry.value = node;
                }
            }
            _ => self.documents.push(node),
        }
    }
}
