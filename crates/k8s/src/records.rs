//! Writes a Fleet's record, always by compare-and-swap.

use http::Method;
use remuda_core::model::{Kind, Object};
use remuda_core::names;
use remuda_core::record::{NAMESPACE, Record, config_map_name};
use remuda_engine::Fault;
use remuda_objects::record_config_map;

use crate::Connection;
use crate::client::Client;
use crate::resource::{Key, Stored, Version, collection};
use crate::rights::Need;
use crate::writer::{ATTEMPTS, back_off, get};

impl Connection {
    /// Reads a Fleet's record, changes it and stores it, without the Lease. After a conflict, `change` is called
    /// again with the newer record. Returns what is stored.
    pub fn edit_record<E: From<Fault>>(
        &self,
        fleet: &str,
        mut change: impl FnMut(Option<Record>) -> Result<Record, E>,
    ) -> Result<Record, E> {
        for attempt in 0..ATTEMPTS {
            let (version, before) = self.runtime().block_on(read(&self.client, fleet))?.unzip();
            let after = change(before.clone())?;
            if before.as_ref() == Some(&after) {
                return Ok(after);
            }
            match self.runtime().block_on(write(&self.client, &after, version.as_ref())) {
                Ok(_) => return Ok(after),
                Err(Fault::Conflict(_)) => self.runtime().block_on(back_off(attempt)),
                Err(fault) => return Err(fault.into()),
            }
        }
        Err(changed(fleet).into())
    }
}

pub(crate) fn key(fleet: &str) -> Key {
    Key::new(Kind::Record, NAMESPACE, &config_map_name(fleet))
}

async fn read(client: &Client, fleet: &str) -> Result<Option<(Version, Record)>, Fault> {
    match get(client, &key(fleet)).await? {
        None => Ok(None),
        Some(Stored { version, object: Some(Object::Record(record)), .. }) => Ok(Some((version, *record))),
        Some(Stored { object: Some(Object::UnreadableRecord(it)), .. }) => Err(Fault::Fatal(it.to_string())),
        Some(Stored { key, .. }) => Err(Fault::Fatal(format!(
            "ConfigMap {NAMESPACE}/{} exists but is not a record with the label {}; restore it or rename the Fleet",
            key.name,
            names::FLEET
        ))),
    }
}

/// Replaces the record of version `known`, or with `None` creates it.
pub(crate) async fn write(client: &Client, record: &Record, known: Option<&Version>) -> Result<Stored, Fault> {
    let mut body = record_config_map(record);
    let (verb, answer) = match known {
        None => ("create", client.send(Method::POST, &collection(Kind::Record, NAMESPACE), &body).await),
        // A patch keeps the labels and annotations that others have added.
        Some(version) => {
            body["metadata"]["resourceVersion"] = version.0.as_str().into();
            ("patch", client.send(Method::PATCH, &key(&record.fleet).path(), &body).await)
        }
    };
    match answer {
        Ok(reply) => Stored::of(Kind::Record, &reply),
        Err(failure) if failure.code() == Some(409) || failure.is_gone("configmaps") => {
            // No watch would ever show a stranger's ConfigMap, so looking again would not help.
            if known.is_none() {
                read(client, &record.fleet).await?;
            }
            Err(changed(&record.fleet))
        }
        Err(failure) => Err(failure.fault(Need::on(verb, Kind::Record))),
    }
}

fn changed(fleet: &str) -> Fault {
    Fault::Conflict(format!("the record of Fleet {fleet} was changed by someone else"))
}
