//! Reads YAML as a stream of values with their positions, in which aliases and merge keys are resolved.
//!
//! A stream, because a dump is too large to hold as a tree. Not serde, which stops at the first mistake.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, StructureStyle};

use crate::text::Span;

/// A piece of a document. In a map, each value follows its key, and no key comes twice.
#[derive(Debug, Clone)]
pub enum Token<'a> {
    Scalar(Cow<'a, str>, Quoting),
    Key(Cow<'a, str>),
    List,
    Map,
    /// Of the innermost list or map.
    End,
    /// Stands for a value whose mistake was reported.
    Broken,
}

/// How a scalar is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    Null,
    /// Without quotes, so it may be a number or a boolean.
    Plain,
    Text,
}

/// What is wrong with the YAML.
#[derive(Debug)]
pub enum Mistake<'m> {
    Syntax(&'m ScanError),
    Tab,
    TooDeep,
    TooManyCopies,
    AliasInOwnAnchor,
    KeyIsNotText,
    DuplicateKey(&'m str),
    MergeOfNoMap,
    UnknownTag(&'m str),
}

/// One level of the path to a value.
#[derive(Debug)]
pub enum PathSegment<'a> {
    Key(Cow<'a, str>),
    Index(usize),
}

/// Receives the documents.
pub trait Sink {
    type Error;

    /// The most levels of lists and maps.
    const DEPTH: usize;
    /// The most values that anchors, aliases and merge keys may copy. See [`weight_of`].
    const COPIES: usize;
    /// kubectl's output, in which tags are ignored, and a document ends where its first key comes again.
    const IS_DUMP: bool;

    /// A value that came through an alias has its anchor's position.
    fn token(&mut self, token: Token, span: Span) -> Result<(), Self::Error>;

    /// The error that ends the reading.
    fn error(&self, mistake: Mistake, path: &[PathSegment], span: Span) -> Self::Error;

    /// A mistake that the reading can go on from, without the value that has it.
    fn report(
        &mut self,
        mistake: Mistake,
        path: &[PathSegment],
        span: Span,
    ) -> Result<(), Self::Error> {
        Err(self.error(mistake, path, span))
    }
}

/// How many values a text counts as, against a limit on copies.
pub fn weight_of(text: &str) -> usize {
    1 + text.len() / 32
}

/// Sends every document to the sink.
pub fn read<S: Sink>(text: &str, sink: &mut S) -> Result<(), S::Error> {
    let mut reader = YamlReader {
        text,
        parser: Parser::new_from_str_with_options(
            text,
            granit_parser::options! { emit_comments: false },
        ),
        sink,
        span: Span::default(),
        path: Vec::new(),
        depth: 0,
        anchors: BTreeMap::new(),
        capture: None,
        copies: 0,
    };
    while let Some(root) = reader.next_node()? {
        reader.value(root)?;
    }
    Ok(())
}

type Tokens<'a> = Vec<(Token<'a>, Span)>;

struct YamlReader<'a, 's, S> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    sink: &'s mut S,
    /// Of the latest node.
    span: Span,
    path: Vec<PathSegment<'a>>,
    depth: usize,
    anchors: BTreeMap<usize, Tokens<'a>>,
    /// While there is one, tokens go here and not to the sink.
    capture: Option<Tokens<'a>>,
    copies: usize,
}

impl<'a, S: Sink> YamlReader<'a, '_, S> {
    /// The event that starts the next node, or `None` at the end of a collection or of the text.
    fn next_node(&mut self) -> Result<Option<Event<'a>>, S::Error> {
        while let Some(next) = self.parser.next_event() {
            let (event, span) = next.map_err(|error| self.syntax_error(&error))?;
            if event.is_node() {
                let range = span.byte_range().unwrap_or_default();
                self.span = Span {
                    start: range.start,
                    end: range.end,
                };
                return Ok(Some(event));
            }
            if matches!(
                event,
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. }
            ) {
                break;
            }
        }
        Ok(None)
    }

    fn value(&mut self, event: Event<'a>) -> Result<(), S::Error> {
        let Some(anchor) = event.anchor_id() else {
            return self.tagged(event);
        };
        let tokens = self.captured(|reader| reader.tagged(event))?;
        self.replay(&tokens)?;
        self.anchors.insert(anchor, tokens);
        Ok(())
    }

    fn tagged(&mut self, event: Event<'a>) -> Result<(), S::Error> {
        let Some(tag) = event
            .tag()
            .filter(|tag| !S::IS_DUMP && !tag.is_yaml_core_schema())
        else {
            return self.content(event);
        };
        let span = self.span;
        self.sink
            .report(Mistake::UnknownTag(&tag.original()), &self.path, span)?;
        self.captured(|reader| reader.content(event))?;
        self.emit(Token::Broken, span)
    }

    fn content(&mut self, event: Event<'a>) -> Result<(), S::Error> {
        match event {
            Event::Alias { anchor_id, .. } => {
                let tokens = self
                    .anchors
                    .get(&anchor_id)
                    .ok_or_else(|| self.error(Mistake::AliasInOwnAnchor))?
                    .clone();
                // A capture counts what it takes in.
                if self.capture.is_none() {
                    tokens
                        .iter()
                        .try_for_each(|(token, _)| self.count_copy(token))?;
                }
                self.replay(&tokens)
            }
            Event::Scalar {
                value, style, tag, ..
            } => {
                let is_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let style = match &*value {
                    _ if is_text || !matches!(style, ScalarStyle::Plain { .. }) => Quoting::Text,
                    "" | "~" | "null" | "Null" | "NULL" => Quoting::Null,
                    _ => Quoting::Plain,
                };
                self.emit(Token::Scalar(value, style), self.span)
            }
            Event::MappingStart { style, .. } => self.map(style),
            _ => self.list(),
        }
    }

    fn list(&mut self) -> Result<(), S::Error> {
        self.emit(Token::List, self.span)?;
        for index in 0.. {
            self.path.push(PathSegment::Index(index));
            let Some(item) = self.next_node()? else { break };
            self.value(item)?;
            self.path.pop();
        }
        self.path.pop();
        self.emit(Token::End, self.span)
    }

    fn map(&mut self, style: StructureStyle) -> Result<(), S::Error> {
        let brace = self.span;
        let mut next = self.next_node()?;
        // A block has no brace, so its first key stands for it.
        self.emit(
            Token::Map,
            if style == StructureStyle::Block {
                self.span
            } else {
                brace
            },
        )?;
        let mut keys = Keys::default();
        let mut merged = Vec::new();
        while let Some(event) = next {
            let span = self.span;
            let (key, style) = self.key(event)?;
            // Dumps that were appended without `---` read as one map.
            if S::IS_DUMP
                && self.depth == 1
                && self.capture.is_none()
                && keys.ascending.first() == Some(&key)
            {
                self.end_map(take(&mut keys), &take(&mut merged))?;
                self.emit(Token::Map, span)?;
            }
            self.path.push(PathSegment::Key(key.clone()));
            let Some(value) = self.next_node()? else {
                break;
            };
            if style == Quoting::Plain && key == "<<" {
                let tokens = self.captured(|reader| reader.value(value))?;
                self.merge(&tokens, &mut merged)?;
            } else if keys.insert(key.clone()) {
                self.emit(Token::Key(key), span)?;
                self.value(value)?;
            } else {
                self.sink
                    .report(Mistake::DuplicateKey(&key), &self.path, span)?;
                self.captured(|reader| reader.value(value))?;
            }
            self.path.pop();
            next = self.next_node()?;
        }
        self.end_map(keys, &merged)
    }

    fn key(&mut self, event: Event<'a>) -> Result<(Cow<'a, str>, Quoting), S::Error> {
        let span = self.span;
        match event {
            Event::Scalar {
                value,
                style: ScalarStyle::Plain { .. },
                anchor_id: 0,
                tag: None,
                ..
            } => Ok((value, Quoting::Plain)),
            Event::Scalar {
                value,
                anchor_id: 0,
                tag: None,
                ..
            } => Ok((value, Quoting::Text)),
            _ => match &self.captured(|reader| reader.value(event))?[..] {
                [(Token::Scalar(text, style), _)] => Ok((text.clone(), *style)),
                _ => Err(self.sink.error(Mistake::KeyIsNotText, &self.path, span)),
            },
        }
    }

    /// Collects the keys and values of a map, or of each in a list.
    fn merge(
        &mut self,
        value: &[(Token<'a>, Span)],
        merged: &mut Tokens<'a>,
    ) -> Result<(), S::Error> {
        match value {
            [(Token::Map, _), entries @ .., _] => merged.extend_from_slice(entries),
            [(Token::List, _), maps @ .., _] => {
                children(maps).try_for_each(|map| self.merge(map, merged))?
            }
            [(Token::Broken, _)] => {}
            _ => self.sink.report(
                Mistake::MergeOfNoMap,
                &self.path[..self.path.len() - 1],
                self.span,
            )?,
        }
        Ok(())
    }

    /// Adds the merged entries whose keys are new. Of two, the earlier wins.
    fn end_map(
        &mut self,
        mut keys: Keys<'a>,
        merged: &[(Token<'a>, Span)],
    ) -> Result<(), S::Error> {
        for entry in children(merged) {
            if matches!(entry, [(Token::Key(key), _), ..] if keys.insert(key.clone())) {
                self.replay(entry)?;
            }
        }
        self.emit(Token::End, self.span)
    }

    /// The tokens of `read`, which the sink does not get.
    fn captured(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), S::Error>,
    ) -> Result<Tokens<'a>, S::Error> {
        let outer = self.capture.replace(Vec::new());
        read(self)?;
        Ok(std::mem::replace(&mut self.capture, outer).unwrap_or_default())
    }

    fn replay(&mut self, tokens: &[(Token<'a>, Span)]) -> Result<(), S::Error> {
        tokens
            .iter()
            .try_for_each(|(token, span)| self.emit(token.clone(), *span))
    }

    fn emit(&mut self, token: Token<'a>, span: Span) -> Result<(), S::Error> {
        self.depth = token.depth_after(self.depth);
        if self.depth > S::DEPTH {
            return Err(self.sink.error(Mistake::TooDeep, &[], self.span));
        }
        if self.capture.is_none() {
            return self.sink.token(token, span);
        }
        self.count_copy(&token)?;
        self.capture.get_or_insert_default().push((token, span));
        Ok(())
    }

    /// Aliases of aliases could otherwise fill the memory.
    fn count_copy(&mut self, token: &Token) -> Result<(), S::Error> {
        self.copies += match token {
            Token::Scalar(text, _) => weight_of(text),
            Token::Key(text) => weight_of(text) - 1,
            Token::End => 0,
            _ => 1,
        };
        if self.copies > S::COPIES {
            Err(self.error(Mistake::TooManyCopies))
        } else {
            Ok(())
        }
    }

    fn error(&self, mistake: Mistake) -> S::Error {
        self.sink.error(mistake, &self.path, self.span)
    }

    fn syntax_error(&self, error: &ScanError) -> S::Error {
        let at = self
            .text
            .floor_char_boundary(error.marker().byte_offset().unwrap_or(0));
        let (mistake, start) = match error.kind() {
            ErrorKind::RecursionLimitExceeded => (Mistake::TooDeep, at),
            // The parser marks the scalar before the tab, or the text after it.
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar => {
                let line = self.text[..at].rfind('\n').unwrap_or(0);
                (
                    Mistake::Tab,
                    self.text[line..].find('\t').map_or(at, |tab| line + tab),
                )
            }
            _ => (Mistake::Syntax(error), at),
        };
        self.sink
            .error(mistake, &self.path, Span { start, end: start })
    }
}

impl Token<'_> {
    fn depth_after(&self, depth: usize) -> usize {
        match self {
            Token::List | Token::Map => depth + 1,
            Token::End => depth - 1,
            _ => depth,
        }
    }
}

/// Splits the inside of a list into its items, or that of a map into its entries.
fn children<'t, 'a>(
    inside: &'t [(Token<'a>, Span)],
) -> impl Iterator<Item = &'t [(Token<'a>, Span)]> {
    let mut depth = 0;
    inside.split_inclusive(move |(token, _)| {
        depth = token.depth_after(depth);
        depth == 0 && !matches!(token, Token::Key(_))
    })
}

/// The keys of one map. kubectl sorts them, and then one comparison shows that a key is new.
#[derive(Default)]
struct Keys<'a> {
    ascending: Vec<Cow<'a, str>>,
    others: BTreeSet<Cow<'a, str>>,
}

impl<'a> Keys<'a> {
    /// Returns whether it is new.
    fn insert(&mut self, key: Cow<'a, str>) -> bool {
        if self.ascending.last().is_some_and(|last| *last >= key) {
            return self.ascending.binary_search(&key).is_err() && self.others.insert(key);
        }
        self.ascending.push(key);
        true
    }
}
