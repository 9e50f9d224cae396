//! What rules about a document's values are written with.

use std::collections::HashSet;
use std::hash::Hash;

use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use crate::problem::require;
use crate::problem::{Diagnostic, Place, Problems, quoted};
use crate::shape::Item;

pub fn expect(holds: bool, text: &str, what: &str, fix: &str) -> Result<(), Diagnostic> {
    require(holds, || {
        Diagnostic::new(format!("{} is not {what}", quoted(text)), fix)
    })
}

/// Whether the text is not empty and has only ASCII letters, digits and characters of `extra`.
pub fn made_of(text: &str, extra: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

/// Where to report a conflict: at `culprit`, unless it is a default and the pool itself wrote the other side.
pub fn blame<'a>(culprit: &'a Item, others: impl IntoIterator<Item = &'a Item>) -> &'a Place {
    let is_own = |item: &&Item| item.place.path.starts_with("spec.pools");
    &std::iter::once(culprit)
        .chain(others)
        .find(is_own)
        .unwrap_or(culprit)
        .place
}

/// The items whose key an earlier one had.
pub fn repeats<K: Eq + Hash + Clone, T>(
    items: impl Iterator<Item = (K, T)>,
) -> impl Iterator<Item = (K, T)> {
    let mut seen = HashSet::new();
    items.filter(move |(key, _)| !seen.insert(key.clone()))
}

/// The variant of an enum that a word names.
pub fn word<T: DeserializeOwned>(text: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(text)).ok()
}

/// Reports each text that a list of these fields has twice.
pub fn no_duplicates(fields: &Item, list: &str, problems: &mut Problems) {
    for (text, item) in repeats(fields.texts(list)) {
        problems.error(
            &item.place,
            Diagnostic::new(
                format!("duplicate {} in `{list}`", quoted(text)),
                "remove one",
            ),
        );
    }
}
