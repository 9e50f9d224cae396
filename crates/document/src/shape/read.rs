//! Reads a YAML tree against a shape.

use std::collections::{BTreeMap, HashSet};

use super::unknown::{self, Guess};
use super::{Field, Item, Shape, TextFormat, Value};
use crate::problem::{Diagnostic, Place, Problems, Severity, path_to, quoted};
use crate::source::Span;
use crate::yaml::{Content, Entry, Node, boolean};

/// A document that was read.
#[derive(Debug)]
pub struct ReadDocument {
    pub root: Item,
    /// The fields that were found at the wrong level. To call them missing too would say the same thing twice.
    pub misplaced: HashSet<&'static str>,
}

/// Reports each unknown, missing or malformed field of a document.
pub fn read(document: &Node, shape: &'static Shape, problems: &mut Problems) -> ReadDocument {
    let mut reader = ShapeReader::new(shape, problems);
    let root = reader.item(document, shape, String::new(), document.span);
    ReadDocument {
        root,
        misplaced: reader.finish(),
    }
}

/// Reads an item of [`Shape::AnyOf`], now that its shape is known. Any other stays as it is.
pub fn read_again(item: &mut Item, shape: &'static Shape, problems: &mut Problems) {
    if let Value::Unread(node) = &item.value {
        let mut reader = ShapeReader::new(shape, problems);
        *item = reader.item(node, shape, item.place.path.clone(), item.key_span);
        reader.finish();
    }
}

struct ShapeReader<'a> {
    root: &'static Shape,
    problems: &'a mut Problems,
    misplaced: HashSet<&'static str>,
    missing: Vec<(Place, &'static Field)>,
}

impl<'a> ShapeReader<'a> {
    fn new(root: &'static Shape, problems: &'a mut Problems) -> ShapeReader<'a> {
        ShapeReader {
            root,
            problems,
            misplaced: HashSet::new(),
            missing: Vec::new(),
        }
    }

    /// Reports the missing fields, and returns the misplaced ones.
    fn finish(self) -> HashSet<&'static str> {
        for (place, field) in self
            .missing
            .into_iter()
            .filter(|(_, field)| !self.misplaced.contains(field.name))
        {
            let fix = format!("add it, as in `{}: {}`", field.name, field.shape.example());
            self.problems.error(
                &place,
                Diagnostic::new(format!("`{}` is missing", field.name), fix),
            );
        }
        self.misplaced
    }

    fn item(&mut self, node: &Node, shape: &Shape, path: String, key_span: Span) -> Item {
        let mut item = Item {
            place: Place {
                path,
                span: node.span,
            },
            key_span,
            value: Value::Invalid,
        };
        if node.as_text().is_some() && self.problems.is_moot(Severity::Error, node.span) {
            return item;
        }
        match self.value(node, shape, &item) {
            Ok(value) => item.value = value,
            Err(diagnostic) if matches!(shape, Shape::Refused(_)) => {
                self.problems.error(&item.key_place(), diagnostic)
            }
            Err(diagnostic) => self.problems.error(&item.place, diagnostic),
        }
        item
    }

    fn value(&mut self, node: &Node, shape: &Shape, item: &Item) -> Result<Value, Diagnostic> {
        match (shape, &node.content) {
            (_, Content::Broken) => Ok(Value::Invalid),
            (Shape::Anything, _) => Ok(Value::Map(BTreeMap::new())),
            (Shape::AnyOf(_), _) => Ok(Value::Unread(node.clone())),
            (Shape::Refused(diagnostic), _) => Err(diagnostic()),
            (Shape::Either(_, long), Content::Map(_)) => self.value(node, long, item),
            (Shape::Either(short, _), Content::Scalar { .. }) => self.value(node, short, item),
            (Shape::Flag, Content::Scalar { text, plain }) => flag(text, *plain),
            (Shape::Count(min, max), Content::Scalar { text, plain }) => {
                count(text, *plain, *min, *max)
            }
            (Shape::Text(format), Content::Scalar { text, .. }) => {
                format.check(text).map(|()| Value::Text(text.clone()))
            }
            (Shape::Text(format), Content::Null) if format.types.contains(&"null") => {
                Ok(Value::Text(String::new()))
            }
            (Shape::List(_), Content::Null) => Ok(Value::List(Vec::new())),
            (Shape::List(shape), Content::List(nodes)) => {
                Ok(self.list(nodes, shape, &item.place.path))
            }
            (Shape::Document, Content::Map(entries)) => Ok(document(entries, &item.place.path)),
            (Shape::Map(..) | Shape::Document, Content::Null) => Ok(Value::Map(BTreeMap::new())),
            (Shape::Map(key, value), Content::Map(entries)) => {
                Ok(self.map(entries, key, value, &item.place.path))
            }
            (Shape::Record(_), Content::Null) if !item.place.path.ends_with(']') => {
                Ok(self.record(&[], shape, item))
            }
            (Shape::Record(_), Content::Map(entries)) => Ok(self.record(entries, shape, item)),
            (_, content) => Err(mismatch(shape, content)),
        }
    }

    fn list(&mut self, nodes: &[Node], shape: &Shape, path: &str) -> Value {
        let items = nodes.iter().enumerate();
        Value::List(
            items
                .map(|(index, node)| self.item(node, shape, format!("{path}[{index}]"), node.span))
                .collect(),
        )
    }

    fn map(
        &mut self,
        entries: &[Entry],
        keys: &TextFormat,
        values: &'static TextFormat,
        path: &str,
    ) -> Value {
        let mut items = BTreeMap::new();
        for entry in entries {
            let mut item = self.item(
                &entry.value,
                &Shape::Text(values),
                path_to(path, &entry.key),
                entry.key_span,
            );
            if let Err(diagnostic) = keys.check(&entry.key) {
                self.problems.error(&item.key_place(), diagnostic);
                item.value = Value::Invalid;
            }
            items.insert(entry.key.clone(), item);
        }
        Value::Map(items)
    }

    fn record(&mut self, entries: &[Entry], shape: &Shape, record: &Item) -> Value {
        let mut items = BTreeMap::new();
        let mut meant = Vec::new();
        for entry in entries {
            let path = path_to(&record.place.path, &entry.key);
            if let Some(field) = shape.fields().find(|field| field.name == entry.key) {
                items.insert(
                    entry.key.clone(),
                    self.item(&entry.value, &field.shape, path, entry.key_span),
                );
                continue;
            }
            if self.problems.is_moot(Severity::Error, entry.key_span) {
                continue;
            }
            let place = Place {
                path,
                span: entry.key_span,
            };
            let guess = unknown::guess(&entry.key, shape, self.root);
            self.problems
                .error(&place, guess.diagnostic(&entry.key, shape));
            let stand_in = Item {
                place,
                key_span: entry.key_span,
                value: Value::Invalid,
            };
            match guess {
                Guess::Here(name) => meant.push((vec![name], stand_in)),
                Guess::Below(route) => meant.push((self.note_misplaced(&route), stand_in)),
                Guess::Elsewhere(route) => _ = self.note_misplaced(&route),
                Guess::Nothing => {}
            }
        }
        for (names, stand_in) in meant {
            plant(&mut items, &names, stand_in);
        }
        let absent = shape
            .fields()
            .filter(|field| field.required && !items.contains_key(field.name));
        self.missing.extend(absent.map(|field| {
            (
                Place::new(&path_to(&record.place.path, field.name), record.key_span),
                field,
            )
        }));
        Value::Map(items)
    }

    fn note_misplaced(&mut self, route: &[&'static Field]) -> Vec<&'static str> {
        let names: Vec<_> = route.iter().map(|field| field.name).collect();
        self.misplaced.extend(&names);
        names
    }
}

/// Keeps maps as maps, so that defaults merge into them.
fn document(entries: &[Entry], path: &str) -> Value {
    let item = |Entry {
                    key,
                    key_span,
                    value: node,
                }: &Entry| {
        let place = Place {
            path: path_to(path, key),
            span: node.span,
        };
        let value = match &node.content {
            Content::Map(inner) => document(inner, &place.path),
            _ => Value::Unread(node.clone()),
        };
        (
            key.clone(),
            Item {
                place,
                key_span: *key_span,
                value,
            },
        )
    };
    Value::Map(entries.iter().map(item).collect())
}

/// Makes the field that an unknown key meant count as stated, so that it is neither missing nor given its default.
fn plant(items: &mut BTreeMap<String, Item>, names: &[&str], stand_in: Item) {
    let Some((name, rest)) = names.split_first() else {
        return;
    };
    match items.get_mut(*name) {
        None => _ = items.insert((*name).to_owned(), stand_in),
        Some(Item {
            value: Value::Map(inner),
            ..
        }) => plant(inner, rest, stand_in),
        Some(_) => {}
    }
}

fn flag(text: &str, plain: bool) -> Result<Value, Diagnostic> {
    let flag = boolean(text).ok_or_else(|| {
        Diagnostic::new(
            format!("{} is not a boolean", quoted(text)),
            "write `true` or `false`",
        )
    })?;
    if plain {
        Ok(Value::Flag(flag))
    } else {
        Err(in_quotes(text, "a boolean"))
    }
}

fn count(text: &str, plain: bool, min: u32, max: u32) -> Result<Value, Diagnostic> {
    let whole = text.strip_suffix(".0").unwrap_or(text);
    let digits = whole.strip_prefix(['-', '+']).unwrap_or(whole);
    let bounds = format!("write a whole number from {min} to {max}");
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Diagnostic::new(
            format!("{} is not a whole number", quoted(text)),
            format!("{bounds}, with no unit"),
        ));
    }
    if digits.len() > 1 && digits.starts_with('0') {
        return Err(Diagnostic::new(
            format!("{} is octal to some YAML readers", quoted(text)),
            "remove the leading zero",
        ));
    }
    match whole
        .parse()
        .ok()
        .filter(|count| (min..=max).contains(count))
    {
        None => Err(Diagnostic::new(
            format!("{} is out of range", quoted(text)),
            bounds,
        )),
        Some(_) if !plain => Err(in_quotes(text, "a number")),
        Some(count) => Ok(Value::Count(count)),
    }
}

fn in_quotes(text: &str, expected: &str) -> Diagnostic {
    Diagnostic::new(
        format!(
            "{} is in quotes, so it is text and not {expected}",
            quoted(text)
        ),
        "remove the quotes",
    )
}

fn mismatch(shape: &Shape, content: &Content) -> Diagnostic {
    let found = match content {
        Content::Scalar { text, .. } => quoted(text),
        Content::List(_) => "a list".to_owned(),
        Content::Map(_) => "a map".to_owned(),
        Content::Null | Content::Broken => "no value".to_owned(),
    };
    let fix = match (shape, content) {
        (Shape::List(Shape::Text(_) | Shape::Either(..)), Content::Scalar { text, .. }) => {
            format!("write {}", quoted(&format!("[{text}]")))
        }
        (Shape::List(_), Content::Map(_)) => "start each item with `- `".to_owned(),
        (_, Content::Null) => format!("give it one, such as `{}`, or remove it", shape.example()),
        _ => format!("write it like `{}`", shape.example()),
    };
    Diagnostic::new(format!("expected {}, found {found}", shape.name()), fix)
}
