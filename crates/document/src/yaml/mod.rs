//! YAML and JSON as a tree in which every node knows its position. Aliases and merge keys are resolved.

mod compose;
mod parse;
mod syntax;
mod template;

pub use compose::is_plain_to_see;
pub use parse::parse;
pub use remuda_objects::yaml::weight_of;
pub use syntax::too_many_objects;
pub use template::{parse_template, placeholder_in};

use serde_json::Value;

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
        self.entry(key)?.value.as_text()
    }

    /// Its text, if it is a scalar.
    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// How many values it holds, and how many levels lie below it. A long text counts as several values.
    pub fn measure(&self) -> (usize, usize) {
        let add = |(size, height): (usize, usize), (more, below): (usize, usize)| {
            (size + more, height.max(below + 1))
        };
        match &self.content {
            Content::Null | Content::Broken => (1, 0),
            Content::Scalar { text, .. } => (weight_of(text), 0),
            Content::List(items) => items.iter().map(Node::measure).fold((1, 0), add),
            Content::Map(entries) => {
                let keys: usize = entries.iter().map(|entry| weight_of(&entry.key) - 1).sum();
                entries
                    .iter()
                    .map(|entry| entry.value.measure())
                    .fold((1 + keys, 0), add)
            }
        }
    }

    /// A `List`'s items, or else the document itself.
    pub fn into_items(mut self) -> Vec<Node> {
        let is_list = self
            .text_of("kind")
            .is_some_and(|kind| kind.ends_with("List"));
        match self
            .value_mut("items")
            .filter(|_| is_list)
            .map(|items| &mut items.content)
        {
            Some(Content::List(items)) => std::mem::take(items),
            _ => vec![self],
        }
    }

    /// As JSON. A scalar is a number or a boolean only if it was written as one.
    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Null | Content::Broken => Value::Null,
            Content::Scalar { text, plain: true } => {
                let number = || text.parse().ok().map(Value::Number);
                boolean(text)
                    .map(Value::Bool)
                    .or_else(number)
                    .unwrap_or_else(|| text.as_str().into())
            }
            Content::Scalar { text, .. } => text.as_str().into(),
            Content::List(items) => items.iter().map(Node::to_json).collect(),
            Content::Map(entries) => entries
                .iter()
                .map(|entry| (entry.key.clone(), entry.value.to_json()))
                .collect(),
        }
    }
}

/// kubectl reads YAML 1.1, where `yes` and `off` are booleans too.
pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}
