//! Reads the common fields of objects, and writes them with care. What is absent reads as empty.

use remuda_model::time::Time;
use serde_json::Value;

use crate::{Fault, ObjectKind, Objects};

/// How often a write is decided again when a controller was quicker.
const ATTEMPTS: u32 = 8;

/// A string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array's items.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `metadata.name`.
pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// `metadata.namespace`.
pub fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

/// A label's value.
pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

/// An annotation's value.
pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// Such as `MachineDeployment shop/workers`.
pub fn title(object: &Value) -> String {
    let slash = if namespace(object).is_empty() {
        ""
    } else {
        "/"
    };
    format!(
        "{} {}{slash}{}",
        text(&object["kind"]),
        namespace(object),
        name(object)
    )
}

/// Whether its deletion has begun.
pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The kind of an object, or of what a reference names. References have `apiVersion` in v1beta1 and `apiGroup` later.
pub fn kind_of(object: &Value) -> ObjectKind<'_> {
    let in_version = || {
        text(&object["apiVersion"])
            .rsplit_once('/')
            .map_or("", |(group, _)| group)
    };
    ObjectKind {
        group: object["apiGroup"].as_str().unwrap_or_else(in_version),
        name: text(&object["kind"]),
    }
}

/// The id of the machine behind a providerID.
pub fn machine_id(provider_id: &Value) -> Option<&str> {
    remuda_model::api::machine_id(provider_id.as_str()?)
}

/// Without the fields that are null, or empty lists.
pub fn compact(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (key, compact(value)));
            fields
                .filter(|(_, value)| {
                    !value.is_null() && value.as_array().is_none_or(|value| !value.is_empty())
                })
                .collect()
        }
        Value::Array(items) => items.into_iter().map(compact).collect(),
        other => other,
    }
}

/// Repeats a read and its write for as long as the write is a conflict.
pub fn retry_on_conflict<T>(mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
    for _ in 1..ATTEMPTS {
        match attempt() {
            Err(Fault::Conflict(_)) => {}
            outcome => return outcome,
        }
    }
    attempt()
}

/// Patches the newest copy of an object, if it exists and `change` has a patch for it.
pub fn edit(
    objects: &dyn Objects,
    object: &Value,
    change: impl Fn(&Value) -> Option<Value>,
) -> Result<(), Fault> {
    retry_on_conflict(|| match objects.stored(object)? {
        Some(stored) => {
            change(&stored).map_or(Ok(()), |patch| objects.patch(&stored, patch).map(drop))
        }
        None => Ok(()),
    })
}

/// Deletes an object, whatever has become of it, unless another has taken its name.
pub fn remove(objects: &dyn Objects, object: &Value) -> Result<(), Fault> {
    let uid = &object["metadata"]["uid"];
    retry_on_conflict(|| {
        let stored = objects.stored(object)?.filter(|object| {
            !is_deleting(object) && (uid.is_null() || object["metadata"]["uid"] == *uid)
        });
        stored.map_or(Ok(()), |object| objects.delete(&object))
    })
}

/// When it was made.
pub fn created(object: &Value) -> Time {
    let time = text(&object["metadata"]["creationTimestamp"]).parse::<jiff::Timestamp>();
    Time(time.map_or(0, jiff::Timestamp::as_millisecond))
}
