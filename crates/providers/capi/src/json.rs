//! Reads the common fields of Cluster API's objects. What is absent reads as empty.

pub use remuda_engine::json::*;
use remuda_engine::{Fault, Objects};
use remuda_model::time::Time;
use serde_json::Value;

/// A number, also if it is written as a string.
pub fn count(value: &Value) -> Option<u32> {
    value
        .as_u64()
        .and_then(|value| value.try_into().ok())
        .or_else(|| value.as_str()?.parse().ok())
}

pub(crate) fn time(text: &str) -> Option<Time> {
    text.parse::<jiff::Timestamp>()
        .ok()
        .map(|timestamp| Time(timestamp.as_millisecond()))
}

/// `spec.replicas`.
pub fn replicas(object: &Value) -> u32 {
    count(&object["spec"]["replicas"]).unwrap_or(0)
}

/// What a reference in `holder` names.
pub(crate) fn follow(
    objects: &dyn Objects,
    holder: &Value,
    reference: &Value,
) -> Result<Option<Value>, Fault> {
    if !reference.is_object() {
        return Ok(None);
    }
    objects.get(
        kind_of(reference),
        namespace(holder),
        text(&reference["name"]),
    )
}

/// A time as annotations have it.
pub(crate) fn timestamp(time: Time) -> String {
    jiff::Timestamp::from_millisecond(time.0)
        .unwrap_or_default()
        .to_string()
}
