//! Watches the Fleet resources, and writes their status, finalizers and Events.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use futures::AsyncBufReadExt;
use http::Method;
use kube::core::params::WatchParams;
use remuda_engine::{Fault, FleetResources};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::client::{Client, WATCH_SLACK};
use crate::failure::Failure;
use crate::resource::{Version, escape};
use crate::{Connection, backoff, pages};

const FLEETS: &str = "/apis/remuda.dev/v1/fleets";
const WATCH_SECONDS: u32 = 30;
const SHORTEST_ROUND: Duration = Duration::from_millis(200);

type Listing = Result<Vec<Value>, Fault>;

/// A watch on the Fleet resources.
#[derive(Debug)]
pub struct Fleets {
    listings: Receiver<Listing>,
    _watch: JoinSet<()>,
    connection: Connection,
}

impl Connection {
    /// Starts to watch the Fleet resources.
    pub fn fleets(&self) -> Fleets {
        let (sender, listings) = mpsc::channel();
        let mut watch = JoinSet::new();
        watch.spawn_on(follow(self.client.clone(), sender), self.runtime());
        Fleets { listings, _watch: watch, connection: self.clone() }
    }
}

/// Fleets are few, so each event is only a cue to list them all. A missed event is then a late one.
async fn follow(client: Client, listings: Sender<Listing>) {
    let mut pauses = backoff::after_failure();
    loop {
        let outcome = async {
            let listing = pages::objects(&client, FLEETS).await.map_err(|failure| fault(failure, "list"))?;
            _ = listings.send(Ok(listing.items));
            next_event(&client, &listing.version).await.map_err(|failure| fault(failure, "watch"))
        };
        match outcome.await {
            Ok(()) => {
                pauses = backoff::after_failure();
                sleep(SHORTEST_ROUND).await;
            }
            Err(fault) => {
                _ = listings.send(Err(fault));
                sleep(pauses.next().unwrap_or(SHORTEST_ROUND)).await;
            }
        }
    }
}

/// Returns at the first event, or when the watch ends.
async fn next_event(client: &Client, from: &Version) -> Result<(), Failure> {
    let mut events =
        Box::pin(client.watch(FLEETS, &WatchParams::default().timeout(WATCH_SECONDS).disable_bookmarks(), from).await?);
    _ = timeout(Duration::from_secs(WATCH_SECONDS.into()) + WATCH_SLACK, events.read_line(&mut String::new())).await;
    Ok(())
}

fn fault(failure: Failure, verb: &str) -> Fault {
    match failure.code() {
        Some(404) => Fault::Fatal(
            "the cluster has no Fleet resources; install their CRD from `remuda render operator`, or pass -f".into(),
        ),
        _ => failure.fault(format!("{verb} fleets.remuda.dev")),
    }
}

impl Fleets {
    fn patch(&self, resource: &Value, subresource: &str, patch: &Value) -> Result<(), Fault> {
        let name = escape(resource["metadata"]["name"].as_str().unwrap_or_default());
        let path = format!("{FLEETS}/{name}{subresource}");
        match self.connection.block_on(self.connection.client.send(Method::PATCH, &path, patch)) {
            Err(failure) if !failure.is_gone("fleets") => {
                Err(failure.fault(format!("patch fleets.remuda.dev{subresource}")))
            }
            _ => Ok(()),
        }
    }
}

impl FleetResources for Fleets {
    fn changed(&mut self, limit: Duration) -> Option<Listing> {
        self.listings.recv_timeout(limit).ok()
    }

    fn set_status(&self, resource: &Value, status: &Value) -> Result<(), Fault> {
        self.patch(resource, "/status", &json!({"status": status}))
    }

    fn set_finalizers(&self, resource: &Value, finalizers: &[&str]) -> Result<(), Fault> {
        let version = &resource["metadata"]["resourceVersion"];
        self.patch(resource, "", &json!({"metadata": {"finalizers": finalizers, "resourceVersion": version}}))
    }

    fn post(&self, event: &Value) -> Result<(), Fault> {
        let call = self.connection.client.send(Method::POST, "/api/v1/namespaces/default/events", event);
        self.connection.block_on(call).map(drop).map_err(|failure| failure.fault("create events in default"))
    }
}
