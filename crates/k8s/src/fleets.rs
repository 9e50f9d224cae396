//! Watches the Fleet resources, and writes their status, finalizers and Events.

use std::pin::pin;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use futures::StreamExt;
use http::Method;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::{self, Event, watcher};
use remuda_engine::{Fault, FleetResources};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::client::Client;
use crate::failure::RequestError;
use crate::resource::escape;
use crate::{Connection, backoff, pages};

const FLEETS: &str = "/apis/remuda.dev/v1/fleets";
/// kube's watcher is silent about a dead connection, which this bounds.
const RESYNC_PERIOD: Duration = Duration::from_secs(30);
/// It also reopens a watch the moment that one ends, however soon that is.
const SHORTEST_WATCH: Duration = Duration::from_millis(200);

type FleetList = Result<Vec<Value>, Fault>;

/// A watch on the Fleet resources.
#[derive(Debug)]
pub struct Fleets {
    listings: Receiver<FleetList>,
    /// What was taken from `listings`, and has yet to be passed on.
    next_fault: Option<Fault>,
    _watch: JoinSet<()>,
    connection: Connection,
}

impl Connection {
    /// Starts to watch the Fleet resources.
    pub fn fleets(&self) -> Fleets {
        let (sender, listings) = mpsc::channel();
        let mut watch = JoinSet::new();
        watch.spawn_on(follow(self.client.clone(), sender), self.runtime());
        Fleets {
            listings,
            next_fault: None,
            _watch: watch,
            connection: self.clone(),
        }
    }
}

/// Each round begins with a listing through our own client, which has a deadline, renews credentials and quotes
/// nothing that a proxy says. kube's watcher then reports the changes until the next round.
async fn follow(client: Client, listings: Sender<FleetList>) {
    let mut pauses = backoff::after_failure();
    loop {
        let began = Instant::now();
        let round = async {
            let listing = pages::objects(&client, FLEETS)
                .await
                .map_err(|failure| list_fault(&failure))?;
            _ = listings.send(Ok(listing.items));
            timeout(RESYNC_PERIOD, report_changes(&client, &listings))
                .await
                .unwrap_or(Ok(()))
        };
        match round.await {
            Ok(()) if began.elapsed() >= RESYNC_PERIOD => pauses = backoff::after_failure(),
            // The watch broke off.
            Ok(()) => sleep(pauses.next().unwrap_or(RESYNC_PERIOD)).await,
            Err(fault) => {
                _ = listings.send(Err(fault));
                sleep(pauses.next().unwrap_or(RESYNC_PERIOD)).await;
            }
        }
    }
}

/// Sends all Fleets whenever one changes.
async fn report_changes(client: &Client, listings: &Sender<FleetList>) -> Result<(), Fault> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("remuda.dev", "v1", "Fleet"));
    let api = Api::<DynamicObject>::all_with(client.paced(SHORTEST_WATCH), &resource);
    let writer = Writer::new(resource);
    let store = writer.as_reader();
    let mut events = pin!(watcher(api, watcher::Config::default()).reflect(writer));
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init | Event::InitApply(_)) => {}
            Ok(_) => {
                _ = listings.send(Ok(store.state().iter().map(|fleet| json!(fleet)).collect()))
            }
            Err(
                watcher::Error::WatchStartFailed(error)
                | watcher::Error::WatchFailed(error @ kube::Error::Api(_)),
            ) => return Err(watch_fault(error)),
            Err(watcher::Error::WatchError(status)) if status.code != 410 => {
                return Err(watch_fault(kube::Error::Api(status)));
            }
            // The next round lists again.
            Err(_) => break,
        }
    }
    Ok(())
}

/// kube's errors may quote a proxy's answer, and so our own headers. Only the status code is passed on.
fn watch_fault(error: kube::Error) -> Fault {
    let need = "watch fleets.remuda.dev";
    match error {
        kube::Error::Api(status) if status.code == 403 => {
            Fault::Fatal(format!("not allowed to {need}; grant that with RBAC"))
        }
        kube::Error::Api(status) => RequestError::of_reply(status.code, b"").fault(need),
        other => RequestError::from(other).fault(need),
    }
}

fn list_fault(failure: &RequestError) -> Fault {
    match failure.code() {
        Some(404) => Fault::Fatal(
            "the cluster has no Fleet resources; install their CRD from `remuda render operator`, or pass -f".into(),
        ),
        _ => failure.fault("list fleets.remuda.dev"),
    }
}

impl Fleets {
    fn patch(&self, resource: &Value, subresource: &str, patch: &Value) -> Result<(), Fault> {
        let name = escape(resource["metadata"]["name"].as_str().unwrap_or_default());
        let path = format!("{FLEETS}/{name}{subresource}");
        match self
            .connection
            .block_on(self.connection.client.send(Method::PATCH, &path, patch))
        {
            Err(failure) if !failure.is_gone("fleets") => {
                Err(failure.fault(format!("patch fleets.remuda.dev{subresource}")))
            }
            _ => Ok(()),
        }
    }
}

impl FleetResources for Fleets {
    fn changed(&mut self, limit: Duration) -> Option<FleetList> {
        if let Some(fault) = self.next_fault.take() {
            return Some(Err(fault));
        }
        let mut newest = self.listings.recv_timeout(limit).ok()?;
        // An older listing would show a status that has since been written, and have it written again.
        while newest.is_ok()
            && self.next_fault.is_none()
            && let Ok(next) = self.listings.try_recv()
        {
            match next {
                Ok(fleets) => newest = Ok(fleets),
                Err(fault) => self.next_fault = Some(fault),
            }
        }
        Some(newest)
    }

    fn set_status(&self, resource: &Value, status: &Value) -> Result<(), Fault> {
        self.patch(resource, "/status", &json!({"status": status}))
    }

    fn set_finalizers(&self, resource: &Value, finalizers: &[&str]) -> Result<(), Fault> {
        let version = &resource["metadata"]["resourceVersion"];
        self.patch(
            resource,
            "",
            &json!({"metadata": {"finalizers": finalizers, "resourceVersion": version}}),
        )
    }

    fn post(&self, event: &Value) -> Result<(), Fault> {
        let call =
            self.connection
                .client
                .send(Method::POST, "/api/v1/namespaces/default/events", event);
        self.connection
            .block_on(call)
            .map(drop)
            .map_err(|failure| failure.fault("create events in default"))
    }
}
