//! Follows one kind: lists it, watches it, and lists it again after any break.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use futures::{AsyncBufRead, AsyncBufReadExt};
use remuda_engine::Fault;
use remuda_model::api::Kind;
use remuda_objects::Decoder;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use crate::client::Client;
use crate::failure::Failure;
use crate::list::{Unread, list};
use crate::pages::Listing;
use crate::resource::{Key, Metadata, Stored, Version, escape, selection};
use crate::rights::{Need, REQUIRED};

/// How late the server may be, in opening or ending a watch, before the connection counts as dead.
const SLACK: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// News of one kind, in the order that it happened.
#[derive(Debug)]
pub(crate) enum Update {
    Put(Box<Stored>),
    Deleted {
        key: Key,
        uid: String,
        version: Version,
    },
    /// The kind is stale until its next listing.
    Broken {
        kind: Kind,
        why: String,
        since: Instant,
    },
    Listed(Kind, Listing<Stored>),
}

/// Whether nothing may be decided while this kind's watch is broken.
pub(crate) fn is_vital(kind: Kind) -> bool {
    REQUIRED.contains(&kind) || kind == Kind::Record
}

/// How long one watch request lasts. A quiet watch looks like a dead one, so the server's punctual end of it
/// is the heartbeat.
fn span(kind: Kind) -> Duration {
    Duration::from_secs(if is_vital(kind) { 5 } else { 30 })
}

type Events = Pin<Box<dyn AsyncBufRead + Send>>;

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// An open watch.
pub(crate) struct Watch {
    client: Client,
    kind: Kind,
    decoder: Decoder,
    version: Version,
    events: Events,
}

impl Watch {
    /// Lists a kind, and watches it from there. A version that expires in between calls for a new list.
    pub(crate) async fn start(client: Client, kind: Kind) -> Result<(Watch, Listing<Stored>), Unread> {
        persist(|| Watch::attempt(client.clone(), kind)).await
    }

    async fn attempt(client: Client, kind: Kind) -> Result<(Watch, Listing<Stored>), Unread> {
        let mut decoder = Decoder::default();
        let listing = list(&client, kind, |json| Stored::decode(&mut decoder, kind, json)).await?;
        let version = listing.version.clone();
        let events = open(&client, kind, &version).await?;
        Ok((Watch { client, kind, decoder, version, events }, listing))
    }

    /// Sends updates until its task is aborted.
    pub(crate) async fn run(mut self, updates: Sender<Update>) {
        let (kind, mut pause) = (self.kind, FIRST_PAUSE);
        loop {
            let began = Instant::now();
            let Err(mut unread) = self.follow(&updates).await;
            if began.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            // Resuming would be cheaper, but only a listing says when we have caught up.
            let since = Instant::now();
            let (watch, listing) = loop {
                _ = updates.send(Update::Broken { kind, why: unread.fault().to_string(), since });
                sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
                match Watch::attempt(self.client.clone(), kind).await {
                    Ok(started) => break started,
                    Err(again) => unread = again,
                }
            };
            self = watch;
            _ = updates.send(Update::Listed(kind, listing));
        }
    }

    async fn follow(&mut self, updates: &Sender<Update>) -> Result<Infallible, Unread> {
        let (kind, mut line, mut opened) = (self.kind, String::new(), Instant::now());
        loop {
            line.clear();
            match timeout(span(kind) + SLACK, self.events.read_line(&mut line)).await {
                Err(_) => {
                    self.client.reconnect();
                    return Err(broken(kind, Failure::TimedOut));
                }
                Ok(Err(error)) => return Err(broken(kind, Failure::of_transport(&error))),
                Ok(Ok(0)) => {
                    // A server that ends each watch at once must not be asked in a tight loop.
                    if let Some(rest) = FIRST_PAUSE.checked_sub(opened.elapsed()) {
                        sleep(rest).await;
                    }
                    self.events = open(&self.client, kind, &self.version).await?;
                    opened = Instant::now();
                }
                Ok(Ok(_)) => {
                    if let Some(update) = self.take(&line)? {
                        _ = updates.send(update);
                    }
                }
            }
        }
    }

    fn take(&mut self, line: &str) -> Result<Option<Update>, Unread> {
        let kind = self.kind;
        let garbled = || broken(kind, Failure::Garbled);
        let event: Event = serde_json::from_str(line).map_err(|_| garbled())?;
        let json = event.object.get();
        match event.r#type {
            "ADDED" | "MODIFIED" => {
                let stored = Stored::decode(&mut self.decoder, kind, json).map_err(Unread::Object)?;
                self.version = stored.version.clone();
                Ok(Some(Update::Put(stored.into())))
            }
            "DELETED" => {
                let Metadata { namespace, name, uid, resource_version, .. } = Metadata::of(json).ok_or_else(garbled)?;
                self.version = resource_version.clone();
                Ok(Some(Update::Deleted { key: Key { kind, namespace, name }, uid, version: resource_version }))
            }
            "BOOKMARK" => {
                self.version = Metadata::of(json).ok_or_else(garbled)?.resource_version;
                Ok(None)
            }
            _ => Err(broken(kind, serde_json::from_str::<kube::core::Status>(json).map_err(|_| garbled())?.into())),
        }
    }
}

/// Repeats a first reading for a while if its fault may pass. No run has begun, to sit that out.
pub(crate) async fn persist<T, F: Future<Output = Result<T, Unread>>>(read: impl Fn() -> F) -> Result<T, Unread> {
    let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        match read().await {
            Err(Unread::Request(need, failure))
                if began.elapsed() < SLACK && matches!(failure.fault(&need), Fault::Transient(_)) => {}
            outcome => return outcome,
        }
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

async fn open(client: &Client, kind: Kind, from: &Version) -> Result<Events, Unread> {
    let (selection, seconds, from) = (selection(kind), span(kind).as_secs(), escape(&from.0));
    let path =
        format!("{selection}watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={from}");
    Ok(Box::pin(client.stream(SLACK, &path).await.map_err(|failure| broken(kind, failure))?))
}

fn broken(kind: Kind, failure: Failure) -> Unread {
    Unread::Request(Need::on("watch", kind).into(), failure)
}
