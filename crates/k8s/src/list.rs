//! Lists kinds, page by page. A listing is whole or an error.

use std::collections::BTreeSet;
use std::time::Duration;

use http::Method;
use remuda_core::model::Kind;
use remuda_core::state::ClusterState;
use remuda_core::time::Time;
use remuda_engine::Fault;
use remuda_objects::{ALL_KINDS, Decoder};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::task::JoinSet;

use crate::Connection;
use crate::client::Client;
use crate::failure::Failure;
use crate::resource::{self, Metadata, Version, escape, selection};
use crate::rights::Need;
use crate::rights::REQUIRED;

const PAGE_SIZE: u32 = 500;
/// The API server's own limit for a request.
const PAGE_PATIENCE: Duration = Duration::from_secs(60);
/// How often a listing may begin again because it outlived its version.
const SETBACKS: u32 = 5;

/// A cluster, read once.
#[derive(Debug)]
pub struct Reading {
    pub state: ClusterState,
    /// By the API server's clock.
    pub now: Time,
    /// One sentence for each kind that is left out of `state.listed`.
    pub notes: Vec<String>,
}

impl Connection {
    /// Lists every kind, concurrently. It needs only the verb `list`.
    pub fn read(&self) -> Result<Reading, Fault> {
        let Gathered { kinds, notes } = self.gather(|client, kind| async move {
            let mut decoder = Decoder::default();
            list(&client, kind, |json| resource::decode(&mut decoder, kind, json)).await
        })?;
        let listed: BTreeSet<_> = kinds.iter().map(|(kind, _)| *kind).collect();
        let objects = kinds.into_iter().flat_map(|(_, listing)| listing.items).flatten().collect();
        let mut state = ClusterState::from_objects(objects, listed);
        state.live = true;
        Ok(Reading { state, now: self.now(), notes })
    }

    /// Reads every kind at once, and leaves out the optional ones that are forbidden or not served.
    pub(crate) fn gather<T, F>(&self, read: impl Fn(Client, Kind) -> F) -> Result<Gathered<T>, Fault>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Unread>> + Send + 'static,
    {
        let mut tasks = JoinSet::new();
        for kind in ALL_KINDS.iter().copied() {
            let reading = read(self.client.clone(), kind);
            tasks.spawn_on(async move { (kind, reading.await) }, self.runtime());
        }
        let mut results = self.runtime().block_on(tasks.join_all());
        // The same cluster gives the same first error, and it is about what matters most.
        results.sort_by_key(|(kind, _)| (!REQUIRED.contains(kind), *kind));
        let mut gathered = Gathered { kinds: Vec::new(), notes: Vec::new() };
        for (kind, result) in results {
            match result {
                Ok(value) => gathered.kinds.push((kind, value)),
                Err(unread) => match unread.note() {
                    Some(note) if !REQUIRED.contains(&kind) => gathered.notes.push(note),
                    _ => return Err(unread.fault()),
                },
            }
        }
        Ok(gathered)
    }
}

pub(crate) struct Gathered<T> {
    pub kinds: Vec<(Kind, T)>,
    pub notes: Vec<String>,
}

/// Why a kind could not be listed or watched.
#[derive(Debug)]
pub(crate) enum Unread {
    Request(Box<Need>, Failure),
    Object(Fault),
}

impl Unread {
    pub(crate) fn fault(self) -> Fault {
        match self {
            Unread::Request(need, failure) => failure.fault(*need),
            Unread::Object(fault) => fault,
        }
    }

    fn note(&self) -> Option<String> {
        let Unread::Request(need, failure) = self else { return None };
        match failure.code()? {
            403 => Some(format!("not allowed to {need}, so they are unknown")),
            404 => Some(format!("this cluster does not serve {}, so they are unknown", need.resource)),
            _ => None,
        }
    }
}

/// All objects of a kind, as of one version.
#[derive(Debug)]
pub(crate) struct Listing<T> {
    pub version: Version,
    pub items: Vec<T>,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    /// It may be null, but an answer without it is no list.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    items: Option<Vec<&'a RawValue>>,
}

pub(crate) async fn list<T>(
    client: &Client,
    kind: Kind,
    decode: impl FnMut(&str) -> Result<T, Fault>,
) -> Result<Listing<T>, Unread> {
    list_at(client, kind, &selection(kind), decode).await
}

/// `selection` is a path and the start of its query.
pub(crate) async fn list_at<T>(
    client: &Client,
    kind: Kind,
    selection: &str,
    mut decode: impl FnMut(&str) -> Result<T, Fault>,
) -> Result<Listing<T>, Unread> {
    let unread = |failure| Unread::Request(Need::on("list", kind).into(), failure);
    let (mut items, mut token, mut setbacks) = (Vec::new(), String::new(), 0);
    loop {
        let path = format!("{selection}limit={PAGE_SIZE}&continue={}", escape(&token));
        let text = match client.send_within(PAGE_PATIENCE, Method::GET, &path, &Value::Null).await {
            Ok(text) => text,
            Err(Failure::Status { code: 410, .. }) if setbacks < SETBACKS => {
                setbacks += 1;
                items.clear();
                token.clear();
                tokio::time::sleep(Duration::from_millis(500) * setbacks).await;
                continue;
            }
            Err(failure) => return Err(unread(failure)),
        };
        let page: Page = serde_json::from_str(&text).map_err(|_| unread(Failure::Garbled))?;
        for item in page.items.into_iter().flatten() {
            items.push(decode(item.get()).map_err(Unread::Object)?);
        }
        token = page.metadata.r#continue;
        if token.is_empty() {
            return Ok(Listing { version: page.metadata.resource_version, items });
        }
    }
}
