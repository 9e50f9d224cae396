//! The ConfigMap that holds a Fleet's record.

use remuda_model::api::Object;
use remuda_model::record::{self, Record, Unreadable};
use remuda_model::roll::ROLL;
use remuda_model::{format, names};

use super::meta::Meta;
use crate::wire::{Envelope, Pairs, Parsed};

/// Read on its own, because a newer format may change everything else.
#[derive(serde::Deserialize)]
struct Versioned {
    version: u32,
}

/// `None` for any other ConfigMap.
pub(super) fn record(meta: &Meta, envelope: &Envelope) -> Parsed<Option<Object>> {
    let name = meta.name.text();
    let elsewhere = meta
        .namespace
        .optional()
        .is_some_and(|namespace| namespace != record::NAMESPACE);
    let Some(fleet) = name
        .strip_prefix(&record::config_map_name(""))
        .or((name == record::config_map_name(ROLL)).then_some(ROLL))
        .filter(|_| !elsewhere)
    else {
        return Ok(None);
    };
    let unreadable = |newer_version| {
        Object::UnreadableRecord(Unreadable {
            fleet: fleet.to_owned(),
            newer_version,
        })
    };
    let labelled = meta
        .labels
        .get(names::FLEET)
        .is_some_and(|label| label.text() == fleet);
    let Some(data) = envelope
        .field("data")
        .parse::<Pairs>()?
        .get(record::DATA_KEY)
    else {
        return Ok(labelled.then(|| unreadable(None)));
    };
    let json = data.text();
    Ok(Some(
        match (
            serde_json::from_str(&json),
            serde_json::from_str::<Record>(&json),
        ) {
            (Ok(Versioned { version }), _) if version > record::VERSION => {
                unreadable(Some(version))
            }
            (Ok(_), Ok(record)) if record.fleet == fleet && is_whole(&record, &json) => {
                Object::Record(Box::new(record))
            }
            _ => unreadable(None),
        },
    ))
}

/// Whether writing the record again would keep all that was stored.
fn is_whole(record: &Record, json: &str) -> bool {
    let both = serde_json::from_str(json)
        .ok()
        .zip(serde_json::to_value(record).ok());
    both.is_some_and(|(stored, understood)| !format::loses_fields(&stored, &understood))
}
