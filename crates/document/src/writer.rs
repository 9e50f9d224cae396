//! Builds a document, field by field.

use std::time::Duration;

use remuda_model::amount::Amount;
use remuda_model::time::{parse_duration, spell};
use serde::Serialize;
use serde_json::{Value, json};

use crate::source::Span;
use crate::yaml::Node;

/// A map that keeps its keys in the order in which they are put.
pub struct Writer(Node);

impl Default for Writer {
    fn default() -> Writer {
        Writer(Node::map(Span::default()))
    }
}

impl Writer {
    /// Leaves out a null and an empty collection.
    pub fn put(&mut self, path: &str, value: impl Serialize) {
        let value = serde_json::to_value(value)
            .ok()
            .filter(|value| !value.is_null());
        self.0.set(path, value.as_ref().map(Node::of_json));
    }

    pub fn put_unless<T: Serialize + PartialEq>(&mut self, path: &str, value: T, default: T) {
        self.put(path, Some(value).filter(|value| *value != default));
    }

    /// `true`, or the record if it says more.
    pub fn put_switch(&mut self, name: &str, record: Writer) {
        self.0.set(
            name,
            if record.0.is_empty_collection() {
                Node::plain(Span::default(), true)
            } else {
                record.0
            },
        );
    }

    pub fn put_record(&mut self, path: &str, record: Writer) {
        self.0.set(path, record.0);
    }

    pub fn put_list(&mut self, path: &str, records: impl Iterator<Item = Writer>) {
        self.0.set(
            path,
            Node::list(Span::default(), records.map(Writer::into_node)),
        );
    }

    pub fn into_node(self) -> Node {
        self.0
    }
}

pub fn amount(amount: Amount) -> Value {
    if let Amount::Count(count) = amount {
        json!(count)
    } else {
        json!(amount.to_string())
    }
}

/// As people write it, unless that would round it.
pub fn duration(span: Duration) -> Value {
    let exact = [spell(span), format!("{}s", span.as_secs())]
        .into_iter()
        .find(|text| parse_duration(text) == Some(span));
    exact
        .unwrap_or_else(|| format!("{}ms", span.as_millis()))
        .into()
}
