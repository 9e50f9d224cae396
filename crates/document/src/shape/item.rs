//! A document after it was read against its shape.

use std::collections::BTreeMap;

use crate::problem::Place;
use crate::source::Span;
use crate::yaml::Node;

/// A value, and where it was written.
#[derive(Debug, Clone)]
pub struct Item {
    pub place: Place,
    /// Its key, or the value itself in a list.
    pub key_span: Span,
    pub value: Value,
}

/// A value that has its shape, or the mark of one that has not.
#[derive(Debug, Clone)]
pub enum Value {
    /// Stated, wrong and reported already. Nothing follows from it.
    Invalid,
    Flag(bool),
    Count(u32),
    Text(String),
    List(Vec<Item>),
    Map(BTreeMap<String, Item>),
    /// Anything but a map, within a document. Also a value whose shape is not settled yet.
    Unread(Node),
}

impl Item {
    /// The place of its key.
    pub fn key_place(&self) -> Place {
        Place::new(&self.place.path, self.key_span)
    }

    /// Whether it has its shape. What it holds may still be invalid.
    pub fn is_valid(&self) -> bool {
        !matches!(self.value, Value::Invalid)
    }

    /// What is at a dotted path of fields. Below an invalid value, that is the invalid value itself.
    pub fn get(&self, path: &str) -> Option<&Item> {
        path.split('.')
            .try_fold(self, |item, name| match &item.value {
                Value::Map(entries) => entries.get(name),
                Value::Invalid => Some(item),
                _ => None,
            })
    }

    /// Its text, if it is valid text.
    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value {
            Some(text)
        } else {
            None
        }
    }

    /// Its number, if it is a valid one.
    pub fn as_count(&self) -> Option<u32> {
        if let Value::Count(count) = self.value {
            Some(count)
        } else {
            None
        }
    }

    /// The valid text at a path.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_text()
    }

    /// A copy of the valid text at a path.
    pub fn string(&self, path: &str) -> Option<String> {
        self.text(path).map(str::to_owned)
    }

    /// Copies of the valid texts of the list at a path.
    pub fn strings(&self, path: &str) -> Vec<String> {
        self.texts(path).map(|(text, _)| text.to_owned()).collect()
    }

    /// The valid number at a path.
    pub fn count(&self, path: &str) -> Option<u32> {
        self.get(path)?.as_count()
    }

    /// The valid boolean at a path.
    pub fn flag(&self, path: &str) -> Option<bool> {
        if let Value::Flag(flag) = self.get(path)?.value {
            Some(flag)
        } else {
            None
        }
    }

    /// The items of the list at a path, valid or not.
    pub fn list(&self, path: &str) -> &[Item] {
        match self.get(path).map(|item| &item.value) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    /// The valid texts of the list at a path.
    pub fn texts(&self, path: &str) -> impl Iterator<Item = (&str, &Item)> + use<'_> {
        self.list(path)
            .iter()
            .filter_map(|item| Some((item.as_text()?, item)))
    }

    /// The entries of the map at a path, valid or not.
    pub fn entries(&self, path: &str) -> impl Iterator<Item = (&str, &Item)> + use<'_> {
        let entries = match self.get(path).map(|item| &item.value) {
            Some(Value::Map(entries)) => Some(entries),
            _ => None,
        };
        entries
            .into_iter()
            .flatten()
            .map(|(key, item)| (key.as_str(), item))
    }

    /// What it holds, with null for what is invalid.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Invalid => serde_json::Value::Null,
            Value::Flag(flag) => (*flag).into(),
            Value::Count(count) => (*count).into(),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Item::to_json).collect(),
            Value::Map(entries) => entries
                .iter()
                .map(|(key, item)| (key.clone(), item.to_json()))
                .collect(),
            Value::Unread(node) => node.to_json(),
        }
    }

    /// The valid pairs of the map at a path.
    pub fn pairs(&self, path: &str) -> BTreeMap<String, String> {
        self.entries(path)
            .filter_map(|(key, item)| Some((key.to_owned(), item.as_text()?.to_owned())))
            .collect()
    }
}
