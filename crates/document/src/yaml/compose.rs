//! Builds trees that no file holds, and prints them.

use remuda_model::visible::{harmless_json, is_hidden};
use serde::ser::{Serialize, Serializer};
use serde_json::Value;

use super::{Content, Entry, Node};
use crate::source::Span;

/// Printed for a value that could not be read.
const UNREADABLE: &str = "<fill this in>";

/// Whether a terminal would show all of a document, and act on none of it.
pub fn is_plain_to_see(yaml: &str) -> bool {
    !yaml.contains(|c| is_hidden(c) && !matches!(c, '\n' | '\t'))
}

impl Node {
    /// A string.
    pub fn text(span: Span, text: impl Into<String>) -> Node {
        Node {
            span,
            content: Content::Scalar {
                text: text.into(),
                plain: false,
            },
        }
    }

    /// A number or a boolean.
    pub fn plain(span: Span, value: impl ToString) -> Node {
        Node {
            span,
            content: Content::Scalar {
                text: value.to_string(),
                plain: true,
            },
        }
    }

    /// A list.
    pub fn list(span: Span, items: impl IntoIterator<Item = Node>) -> Node {
        Node {
            span,
            content: Content::List(items.into_iter().collect()),
        }
    }

    /// An empty map.
    pub fn map(span: Span) -> Node {
        Node {
            span,
            content: Content::Map(Vec::new()),
        }
    }

    /// A JSON value, from nowhere in the file.
    pub fn of_json(value: &Value) -> Node {
        let span = Span::default();
        match value {
            Value::Null => Node {
                span,
                content: Content::Null,
            },
            Value::Bool(_) | Value::Number(_) => Node::plain(span, value),
            Value::String(text) => Node::text(span, text),
            Value::Array(items) => Node::list(span, items.iter().map(Node::of_json)),
            Value::Object(entries) => {
                let entry = |(key, value): (&String, _)| Entry {
                    key: key.clone(),
                    key_span: span,
                    value: Node::of_json(value),
                };
                Node {
                    span,
                    content: Content::Map(entries.iter().map(entry).collect()),
                }
            }
        }
    }

    /// Adds or replaces an entry, if this is a map.
    pub fn insert(&mut self, key: &str, key_span: Span, value: Node) {
        let Content::Map(entries) = &mut self.content else {
            return;
        };
        let entry = Entry {
            key: key.to_owned(),
            key_span,
            value,
        };
        match entries.iter_mut().find(|entry| entry.key == key) {
            Some(earlier) => *earlier = entry,
            None => entries.push(entry),
        }
    }

    /// Puts a value at a dotted path, with the maps that lead there. `None` and an empty collection are left out.
    pub fn set(&mut self, path: &str, value: impl Into<Option<Node>>) {
        let Some(value) = value.into().filter(|value| !value.is_empty_collection()) else {
            return;
        };
        let Some((key, rest)) = path.split_once('.') else {
            return self.insert(path, value.span, value);
        };
        if self.entry(key).is_none() {
            self.insert(key, value.span, Node::map(value.span));
        }
        if let Some(inner) = self.value_mut(key) {
            inner.set(rest, value);
        }
    }

    /// The value under a key, if this is a map.
    pub fn value_mut(&mut self, key: &str) -> Option<&mut Node> {
        let Content::Map(entries) = &mut self.content else {
            return None;
        };
        entries
            .iter_mut()
            .find(|entry| entry.key == key)
            .map(|entry| &mut entry.value)
    }

    /// Whether it is `[]` or `{}`.
    pub fn is_empty_collection(&self) -> bool {
        match &self.content {
            Content::List(items) => items.is_empty(),
            Content::Map(entries) => entries.is_empty(),
            _ => false,
        }
    }

    /// As a YAML document.
    pub fn to_yaml(&self) -> String {
        // JSON is YAML too, and can escape the invisible characters that the serialiser leaves as they are.
        let as_json =
            || harmless_json(serde_json::to_string_pretty(self).unwrap_or_default()) + "\n";
        serde_saphyr::to_string(self)
            .ok()
            .filter(|yaml| is_plain_to_see(yaml))
            .unwrap_or_else(as_json)
    }
}

/// Keeps the order of keys, and the text of each scalar: `1.30` and `yes` become strings.
impl Serialize for Node {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.content {
            Content::Null => out.serialize_unit(),
            Content::Broken => out.serialize_str(UNREADABLE),
            Content::Scalar { text, .. } => match self.to_json() {
                value if value.to_string().as_str() == text.as_str() => value.serialize(out),
                _ => out.serialize_str(text),
            },
            Content::List(items) => out.collect_seq(items),
            Content::Map(entries) => {
                out.collect_map(entries.iter().map(|entry| (&entry.key, &entry.value)))
            }
        }
    }
}
