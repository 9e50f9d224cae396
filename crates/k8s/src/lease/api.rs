//! Reads and writes a Lease object.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use remuda_engine::Fault;
use remuda_model::record::NAMESPACE;
use remuda_model::time::Time;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tenure::DURATION;
use crate::client::Client;
use crate::failure::{RequestError, one_line};
use crate::resource::{Metadata, collection_at, escape};
use crate::rights::Right;

/// Short, so that one dead connection does not cost the Lease.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// Where a Lease is kept.
#[derive(Clone)]
pub(super) struct LeaseApi {
    pub client: Client,
    name: String,
}

impl LeaseApi {
    pub(super) fn new(client: &Client, name: &str) -> LeaseApi {
        LeaseApi {
            client: client.within(TIMEOUT),
            name: name.to_owned(),
        }
    }

    pub(super) async fn read(&self) -> Result<Option<Found>, Fault> {
        let answer = self
            .client
            .get(&format!("{}/{}", leases(), escape(&self.name)))
            .await;
        match answer
            .and_then(|reply| serde_json::from_str(&reply).map_err(|_| RequestError::Malformed))
        {
            Ok(found) => Ok(Some(found)),
            Err(failure) if failure.is_gone("leases") => Ok(None),
            Err(failure) => Err(failure.fault(Right::on_leases("get"))),
        }
    }

    /// Is a conflict unless the Lease is still as it was found.
    pub(super) async fn write(&self, found: Option<&Found>, spec: &Value) -> Result<(), Fault> {
        let version = found.map(|found| &*found.metadata.resource_version.0);
        let (verb, answer) = self
            .client
            .put(&leases(), &self.name, version, json!({"spec": spec}))
            .await;
        match answer {
            Ok(_) => Ok(()),
            Err(failure) if failure.is_gone("leases") => Err(Fault::Conflict(failure.to_string())),
            Err(failure) => Err(failure.fault(Right::on_leases(verb))),
        }
    }
}

fn leases() -> String {
    collection_at("coordination.k8s.io/v1", NAMESPACE, "leases")
}

impl fmt::Display for LeaseApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the Lease {NAMESPACE}/{}", self.name)
    }
}

#[derive(Deserialize)]
pub(super) struct Found {
    metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub holder_identity: String,
    lease_duration_seconds: Option<u32>,
    pub acquire_time: Option<String>,
    renew_time: Option<String>,
    pub lease_transitions: i32,
}

impl Spec {
    pub(super) fn is_held(&self) -> bool {
        !self.holder_identity.is_empty()
    }

    pub(super) fn holder(&self) -> String {
        one_line(&self.holder_identity)
    }

    pub(super) fn duration(&self) -> Duration {
        self.lease_duration_seconds
            .map_or(DURATION, |seconds| Duration::from_secs(seconds.into()))
    }

    pub(super) fn looks_lapsed(&self, now: Time) -> bool {
        let end = || {
            self.renew_time
                .as_ref()?
                .parse::<Timestamp>()
                .ok()?
                .checked_add(self.duration())
                .ok()
        };
        end().is_some_and(|end| end.as_millisecond() < now.0)
    }
}
