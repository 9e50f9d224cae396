//! Stops this release from acting on what a newer one has stored, which it would misread and then overwrite.

use serde_json::Value;

use crate::api::Node;

/// The format of tags, labels and annotations that this release reads. It writes no number, which means 1.
pub const VERSION: u32 = 1;

/// Refuses a group, machine or object whose [`FORMAT`](crate::names::FORMAT) is stated, and is not this release's.
pub fn check(what: &str, stated: Option<&str>) -> Result<(), String> {
    if stated.is_none_or(|stated| stated.parse().is_ok_and(|number: u32| number <= VERSION)) {
        Ok(())
    } else {
        Err(newer(what))
    }
}

/// Refuses nodes that a newer release has made notes on.
pub fn check_nodes<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Result<(), String> {
    let found = nodes
        .into_iter()
        .filter(|node| node.has_newer_notes)
        .min_by_key(|node| &node.name);
    found.map_or(Ok(()), |node| Err(newer(&format!("node {}", node.name))))
}

fn newer(what: &str) -> String {
    format!(
        "{what} was marked by a newer release, in a format that this one cannot read; upgrade remuda"
    )
}

/// Whether `stored` has a field that is missing from `understood`, which is the same value read and written again.
///
/// A field that is null, false, zero or empty means "as before", and does not count.
pub fn loses_fields(stored: &Value, understood: &Value) -> bool {
    match stored {
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| loses_fields(value, &understood[key])),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .any(|(index, item)| loses_fields(item, &understood[index])),
        _ => {
            understood.is_null()
                && !(stored.is_null() || *stored == false || *stored == 0 || *stored == "")
        }
    }
}

/// Whether a value is null or an empty list.
pub fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

/// The name that a variant with no fields is serialized under.
pub fn serialized_name(variant: &impl serde::Serialize) -> String {
    serde_json::json!(variant)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_no_format_and_the_first_are_this_releases() {
        assert_eq!(
            [None, Some("1"), Some("2"), Some("v2")].map(|value| check("a", value).is_ok()),
            [true, true, false, false]
        );
    }

    #[test]
    fn a_new_field_counts_only_once_it_is_set() {
        let loses = |new: Value| {
            loses_fields(
                &json!({"a": [{"b": 1, "new": new}]}),
                &json!({"a": [{"b": 1}], "c": 2}),
            )
        };
        assert!(
            [
                json!(null),
                json!(false),
                json!(0),
                json!(""),
                json!([]),
                json!({"x": null})
            ]
            .map(loses)
                == [false; 6]
        );
        assert!(
            [
                json!(true),
                json!(1),
                json!("x"),
                json!(["x"]),
                json!({"x": 1})
            ]
            .map(loses)
                == [true; 5]
        );
    }
}
