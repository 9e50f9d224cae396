//! The ConfigMap that holds a Fleet's record.

use remuda_core::names;
use remuda_core::record::{self, Record};

use super::meta::Meta;
use crate::error::Problem;
use crate::wire::{Envelope, Pairs, Parsed};

/// Read on its own, because a newer format may change everything else.
#[derive(serde::Deserialize)]
struct Versioned {
    version: u32,
}

/// `None` for any other ConfigMap. A record that cannot be read is a fault, or a rollout would start over.
pub(super) fn record(meta: &Meta, envelope: &Envelope) -> Parsed<Option<Record>> {
    let name = meta.name.text();
    let elsewhere = meta.namespace.optional().is_some_and(|namespace| namespace != record::NAMESPACE);
    if elsewhere || !name.starts_with(&record::config_map_name("")) {
        return Ok(None);
    }
    let labelled = meta.labels.get(names::FLEET).is_some_and(|fleet| record::config_map_name(&fleet.text()) == name);
    let Some(data) = envelope.field("data").parse::<Pairs>()?.get(record::DATA_KEY) else {
        return if labelled { Err(envelope.fault(Problem::DamagedRecord("is missing"))) } else { Ok(None) };
    };
    let (json, damaged) = (data.text(), |how| data.fault(Problem::DamagedRecord(how)));
    let Versioned { version } = serde_json::from_str(&json).map_err(|_| damaged("is not JSON with a version"))?;
    if version > record::VERSION {
        return Err(data.fault(Problem::NewerRecord(version)));
    }
    let record: Record = serde_json::from_str(&json).map_err(|_| damaged("has a field of the wrong form"))?;
    if record::config_map_name(&record.fleet) != name {
        return Err(damaged("names another Fleet than its ConfigMap does"));
    }
    Ok(Some(record))
}
