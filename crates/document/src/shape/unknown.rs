//! What an unknown field was meant to be.

use std::collections::VecDeque;

use super::{Field, Shape};
use crate::problem::{Diagnostic, quoted};
use remuda_objects::spelling::{folded, nearest};

/// The fields that lead from a record down to one of its descendants.
type Route = Vec<&'static Field>;

/// The field that an unknown key probably stands for.
pub(super) enum Guess {
    /// One of the same record.
    Here(&'static str),
    /// One further down, from this record.
    Below(Route),
    /// One in another part of the document, from its root.
    Elsewhere(Route),
    Nothing,
}

/// Prefers the same name at this level, then the same name at another, then a similar name at this level.
pub(super) fn guess(key: &str, record: &Shape, root: &Shape) -> Guess {
    let name = folded(key);
    let is_meant = |field: &Field| {
        folded(field.name) == name || field.known_as.iter().any(|other| folded(other) == name)
    };
    let names = || record.fields().map(|field| field.name);
    // `size:3`, with no space, is one key.
    let before_colon = key.split(':').next().unwrap_or(key);
    (record
        .fields()
        .find(|field| is_meant(field) || field.name == before_colon)
        .map(|field| Guess::Here(field.name)))
    .or_else(|| search(record, is_meant).map(Guess::Below))
    .or_else(|| search(root, |field| folded(field.name) == name).map(Guess::Elsewhere))
    .or_else(|| nearest(key, names()).map(Guess::Here))
    .unwrap_or(Guess::Nothing)
}

/// The shortest route to a field. Of two as short, the one that the table lists first.
fn search(from: &Shape, wanted: impl Fn(&Field) -> bool) -> Option<Route> {
    let mut routes: VecDeque<Route> = from.fields().map(|field| vec![field]).collect();
    while let Some(route) = routes.pop_front() {
        let last = route.last()?;
        if wanted(last) && !matches!(last.shape, Shape::Anything | Shape::Refused(_)) {
            return Some(route);
        }
        let inner = if let Shape::List(item) = last.shape {
            item
        } else {
            &last.shape
        };
        routes.extend(
            inner
                .fields()
                .map(|field| [route.as_slice(), &[field]].concat()),
        );
    }
    None
}

impl Guess {
    /// The error for `key` in `record`.
    pub(super) fn diagnostic(&self, key: &str, record: &Shape) -> Diagnostic {
        let unknown = format!("{} {}", super::UNKNOWN_FIELD, quoted(key));
        match self {
            Guess::Here(name) if key.contains(':') => {
                Diagnostic::new(unknown, format!("put a space after `{name}:`"))
            }
            Guess::Here(name) => Diagnostic::new(
                format!("{unknown}; did you mean `{name}`?"),
                format!("rename it to `{name}`"),
            ),
            Guess::Below(route) | Guess::Elsewhere(route) => {
                let path = spell(route);
                Diagnostic::new(
                    format!("{unknown} here; did you mean `{path}`?"),
                    format!("move it to `{path}`"),
                )
            }
            Guess::Nothing => {
                let usable = record
                    .fields()
                    .filter(|field| !matches!(field.shape, Shape::Anything | Shape::Refused(_)));
                let names: Vec<_> = usable.map(|field| field.name).collect();
                Diagnostic::new(
                    unknown,
                    format!("remove it, or use one of: {}", names.join(", ")),
                )
            }
        }
    }
}

fn spell(route: &[&Field]) -> String {
    let step = |field: &&Field| {
        format!(
            "{}{}",
            field.name,
            if matches!(field.shape, Shape::List(_)) {
                "[]"
            } else {
                ""
            }
        )
    };
    route
        .iter()
        .map(step)
        .collect::<Vec<_>>()
        .join(".")
        .trim_end_matches("[]")
        .to_owned()
}
