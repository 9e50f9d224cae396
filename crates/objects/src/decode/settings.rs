//! The ConfigMaps that belong to no one Fleet: the user's operators, and what runs have measured.

use remuda_model::api::Object;
use remuda_model::protocol::{self, Described, Protocol};
use remuda_model::{record, timings};

use super::meta::Meta;
use crate::read::yaml;
use crate::text::position;
use crate::wire::{Envelope, Pairs, Parsed};

/// `None` for any other ConfigMap.
pub(super) fn settings(meta: &Meta, envelope: &Envelope) -> Parsed<Option<Object>> {
    let data = |key| -> Parsed<Option<String>> {
        Ok(envelope
            .field("data")
            .parse::<Pairs>()?
            .get(key)
            .map(|text| text.string()))
    };
    Ok(match &*meta.name.text() {
        _ if meta
            .namespace
            .optional()
            .is_some_and(|own| own != record::NAMESPACE) =>
        {
            None
        }
        protocol::CONFIG_MAP => {
            let missing = || format!("it has no key {}", protocol::DATA_KEY);
            let text = data(protocol::DATA_KEY)?.ok_or_else(missing);
            Some(Object::Protocols(Box::new(
                text.and_then(|text| described(&text)),
            )))
        }
        // They only sharpen estimates, so damaged ones are as good as none.
        timings::CONFIG_MAP => {
            let stored = data(timings::DATA_KEY)?.and_then(|json| serde_json::from_str(&json).ok());
            Some(Object::Timings(stored.unwrap_or_default()))
        }
        _ => None,
    })
}

fn described(text: &str) -> Described {
    let at = |offset| {
        format!(
            "line {} of {}",
            position(text, offset).0,
            protocol::DATA_KEY
        )
    };
    let json =
        yaml::to_json(text).map_err(|(offset, problem)| format!("{}: {problem}", at(offset)))?;
    if json.trim().is_empty() {
        return Ok(Vec::new());
    }
    let all: Option<Vec<Protocol>> = serde_json::from_str(&json).map_err(|error| {
        let message = error.to_string();
        let message = message
            .rsplit_once(" at line ")
            .map_or(&*message, |(message, _)| message);
        let offset = yaml::origins(text, &[error.column().saturating_sub(1)])[0];
        format!("{}: {message}", at(offset))
    })?;
    let all = all.unwrap_or_default();
    match all
        .iter()
        .find_map(|protocol| Some((&protocol.name, protocol.mistake()?)))
    {
        Some((name, mistake)) => Err(format!("operator {name}: {mistake}")),
        None => Ok(all),
    }
}
