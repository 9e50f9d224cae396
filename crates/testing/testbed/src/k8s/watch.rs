//! Watches: every change to some kinds of object, without gaps.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use super::api::Api;
use super::kind::Kind;
use super::object::{revision, text, uid};

/// What happened to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It was found by a list: when the watch began, or after the server lost the watch's place.
    Listed,
    Added,
    Modified,
    Deleted,
}

/// One change, with the object as it then was.
#[derive(Clone, Debug)]
pub struct Event {
    pub change: Change,
    pub object: Value,
}

/// The objects that exist when it starts, then each change. Dropping it ends the watch.
pub struct Watch {
    events: Receiver<Event>,
    _subscription: Subscription,
}

impl Watch {
    /// The next event, or `None` if there is none within the time.
    pub fn next(&self, timeout: Duration) -> Option<Event> {
        self.events.recv_timeout(timeout).ok()
    }
}

/// Ends its watches when dropped.
pub(crate) struct Subscription(Arc<AtomicBool>);

impl Drop for Subscription {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Api {
    /// Watches kinds in all namespaces. Events of one kind come in order.
    pub fn watch(&self, kinds: &[Kind]) -> Watch {
        let (sender, events) = mpsc::channel();
        let _subscription = self.subscribe(kinds, move |event| drop(sender.send(event)));
        Watch {
            events,
            _subscription,
        }
    }

    /// Delivers the existing objects before it returns, and later changes from other threads.
    pub(crate) fn subscribe(
        &self,
        kinds: &[Kind],
        deliver: impl Fn(Event) + Clone + Send + 'static,
    ) -> Subscription {
        let ended = Arc::new(AtomicBool::new(false));
        for &kind in kinds {
            let mut follower = Follower {
                api: self.clone(),
                kind,
                ended: ended.clone(),
                deliver: deliver.clone(),
                known: HashMap::new(),
                revision: 0,
            };
            if let Err(error) = follower.list() {
                panic!("cannot watch {}: {error}", kind.plural);
            }
            thread::spawn(move || follower.run());
        }
        Subscription(ended)
    }
}

struct Follower<F> {
    api: Api,
    kind: Kind,
    ended: Arc<AtomicBool>,
    deliver: F,
    known: HashMap<String, Value>,
    revision: u64,
}

impl<F: Fn(Event)> Follower<F> {
    fn run(mut self) {
        while !self.ended.load(Ordering::Relaxed) {
            if self.stream().is_none() {
                thread::sleep(Duration::from_millis(100));
            }
        }
    }

    fn list(&mut self) -> Result<(), super::api::ApiError> {
        let (objects, at) = self.api.list_at(self.kind, "")?;
        self.revision = at;
        let mut vanished = std::mem::take(&mut self.known);
        for object in objects {
            vanished.remove(uid(&object));
            self.emit(Change::Listed, object);
        }
        for mut object in vanished.into_values() {
            object["metadata"]["resourceVersion"] = at.to_string().into();
            self.emit(Change::Deleted, object);
        }
        Ok(())
    }

    /// Follows one connection. The server ends it now and then, which lets an idle thread exit.
    fn stream(&mut self) -> Option<()> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds=30&resourceVersion={}",
            self.kind.collection(None),
            self.revision
        );
        let body = self
            .api
            .open("GET", &path, "application/json", &Value::Null)
            .ok()?;
        for line in BufReader::new(body.into_reader()).lines() {
            if self.ended.load(Ordering::Relaxed) {
                break;
            }
            let mut event: Value = serde_json::from_str(&line.ok()?).ok()?;
            let object = event["object"].take();
            self.revision = self.revision.max(revision(&object));
            match text(&event["type"]) {
                "ADDED" => self.emit(Change::Added, object),
                "MODIFIED" => self.emit(Change::Modified, object),
                "DELETED" => self.emit(Change::Deleted, object),
                "BOOKMARK" => {}
                _ if object["code"] == 410 => return self.list().ok(),
                _ => return None,
            }
        }
        Some(())
    }

    fn emit(&mut self, change: Change, mut object: Value) {
        // Half of each object, and of no use to a test.
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("managedFields");
        }
        match change {
            Change::Deleted => self.known.remove(uid(&object)),
            _ => self.known.insert(uid(&object).to_owned(), object.clone()),
        };
        (self.deliver)(Event { change, object });
    }
}
