//! Writes a Fleet's record, always by compare-and-swap.

use std::borrow::Cow;

use remuda_engine::Fault;
use remuda_model::api::{Kind, Object};
use remuda_model::names;
use remuda_model::record::Unreadable;
use remuda_model::record::{DATA_KEY, NAMESPACE, Record, config_map_name};
use remuda_objects::record_config_map;
use serde_json::Value;

use crate::client::Client;
use crate::resource::{Key, ResourceVersion, Stored, collection};
use crate::rights::Right;
use crate::writer::get;
use crate::{Connection, backoff, pages};

/// The API server's limit for a ConfigMap's data.
const LARGEST: usize = 1 << 20;
/// How many of a pool's removals are remembered even so.
const FEWEST_REMOVALS: usize = 20;

impl Connection {
    /// Reads a Fleet's record, changes it and stores it, without the Lease. After a conflict, `change` is called
    /// again with the newer record. Returns what is stored.
    pub fn edit_record<E: From<Fault>>(
        &self,
        fleet: &str,
        mut change: impl FnMut(Option<Record>) -> Result<Record, E>,
    ) -> Result<Record, E> {
        for pause in backoff::after_conflict() {
            let (version, before) = self.block_on(read(&self.client, fleet))?.unzip();
            if before
                .as_ref()
                .is_some_and(|record| !(self.record_check)(record))
            {
                return Err(Fault::Fatal(Unreadable::of(fleet).to_string()).into());
            }
            let after = change(before.clone())?;
            if before.as_ref() == Some(&after) {
                return Ok(after);
            }
            match self.block_on(write(&self.client, &after, version.as_ref())) {
                Ok(_) => return Ok(after),
                Err(Fault::Conflict(_)) => std::thread::sleep(pause),
                Err(fault) => return Err(fault.into()),
            }
        }
        Err(changed(fleet).into())
    }
}

pub(crate) fn key(fleet: &str) -> Key {
    Key::new(Kind::Record, NAMESPACE, &config_map_name(fleet))
}

async fn read(client: &Client, fleet: &str) -> Result<Option<(ResourceVersion, Record)>, Fault> {
    match get(client, &key(fleet)).await? {
        None => Ok(None),
        Some(Stored {
            version,
            object: Some(Object::Record(record)),
            ..
        }) => Ok(Some((version, *record))),
        Some(Stored {
            object: Some(Object::UnreadableRecord(why)),
            ..
        }) => Err(Fault::Fatal(why.to_string())),
        Some(Stored { key, .. }) => Err(Fault::Fatal(format!(
            "ConfigMap {NAMESPACE}/{} exists but is not a record with the label {}; restore it or rename the Fleet",
            key.name,
            names::FLEET
        ))),
    }
}

/// Replaces the record of version `known`, or with `None` creates it.
pub(crate) async fn write(
    client: &Client,
    record: &Record,
    known: Option<&ResourceVersion>,
) -> Result<Stored, Fault> {
    let body = fitted(record)?;
    let name = config_map_name(&record.fleet);
    let version = known.map(|version| &*version.0);
    let (verb, answer) = client
        .put(
            &collection(Kind::Record, NAMESPACE),
            &name,
            version,
            body.clone(),
        )
        .await;
    match answer {
        Ok(reply) => Stored::of(Kind::Record, &reply),
        Err(failure) if failure.code() == Some(409) || failure.is_gone("configmaps") => {
            // No watch would ever show a stranger's ConfigMap, so looking again would not help.
            if known.is_none() {
                read(client, &record.fleet).await?;
            }
            Err(changed(&record.fleet))
        }
        Err(failure) => match failure.fault(Right::on(verb, Kind::Record)) {
            // Only the answer may have been lost. A caller who is told otherwise would give its order twice.
            fault @ Fault::Transient(_) => {
                stored_as(client, &record.fleet, &body).await.ok_or(fault)
            }
            fault => Err(fault),
        },
    }
}

/// The server's copy of a record, if it has the data of this ConfigMap.
async fn stored_as(client: &Client, fleet: &str, sent: &Value) -> Option<Stored> {
    let reply = client.get(&key(fleet).path()).await.ok()?;
    let is_same = pages::object(&reply).ok()?["data"][DATA_KEY] == sent["data"][DATA_KEY];
    Stored::of(Kind::Record, &reply).ok().filter(|_| is_same)
}

/// The record's ConfigMap. To fit, it forgets the older removals, which serve only to tell an autoscaler's repeats.
fn fitted(record: &Record) -> Result<Value, Fault> {
    let mut record = Cow::Borrowed(record);
    loop {
        let body = record_config_map(&record);
        let size = body["data"][DATA_KEY].as_str().map_or(0, str::len);
        if size <= LARGEST {
            return Ok(body);
        }
        let longest = record
            .pools
            .values()
            .map(|pool| pool.orders.removed.len())
            .max()
            .unwrap_or(0);
        if longest <= FEWEST_REMOVALS {
            return Err(Fault::Fatal(format!(
                "the record of Fleet {} takes {size} bytes, and a ConfigMap holds {LARGEST}; move pools to another Fleet",
                record.fleet
            )));
        }
        let kept = (longest / 2).max(FEWEST_REMOVALS);
        for removed in record
            .to_mut()
            .pools
            .values_mut()
            .map(|pool| &mut pool.orders.removed)
        {
            removed.drain(..removed.len().saturating_sub(kept));
        }
    }
}

fn changed(fleet: &str) -> Fault {
    Fault::Conflict(format!(
        "the record of Fleet {fleet} was changed by someone else"
    ))
}
