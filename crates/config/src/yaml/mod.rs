//! YAML and JSON as a tree in which every node knows its position. Aliases and merge keys are resolved.

mod parse;
mod syntax;

pub use parse::parse;

use crate::source::Span;

/// A value in a document. One that came through an alias has its anchor's position.
#[derive(Debug, Clone)]
pub struct Node {
    pub span: Span,
    pub content: Content,
}

/// What a node holds.
#[derive(Debug, Clone)]
pub enum Content {
    Null,
    /// The text as written: `1.30` stays `1.30`. Only a `plain` scalar, one without quotes, can be a number.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    /// In file order, with no key twice.
    Map(Vec<Entry>),
    /// Unreadable, and reported already.
    Broken,
}

/// A key and its value.
#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
}

impl Node {
    /// The entry with this key, if this is a map.
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        match &self.content {
            Content::Map(entries) => entries.iter().find(|entry| entry.key == key),
            _ => None,
        }
    }

    /// The text under this key, if it is a scalar.
    pub fn text_of(&self, key: &str) -> Option<&str> {
        match &self.entry(key)?.value.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }
}
