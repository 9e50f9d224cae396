//! An independent auditor of a rollout.

mod machines;
pub(crate) mod replay;
pub(crate) mod report;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::aws::moto::Listener;
use crate::k8s::watch::Subscription;
use crate::object::{revision, uid};
use crate::poller::Poller;
use crate::{Api, Aws, Change, Event, Kind, PATIENCE, wait_until};
use machines::Machines;
use report::Report;

const WATCHED: [Kind; 6] = [
    Kind::NODE,
    Kind::POD,
    Kind::BUDGET,
    Kind::DEPLOYMENT,
    Kind::REPLICA_SET,
    Kind::STATEFUL_SET,
];

/// Records a cluster from [`Observer::start`] until [`Observer::finish`].
///
/// It sees every change to nodes and pods, in the order of etcd. It polls instances a few times
/// a second, so a briefer peak can escape it, unless the calls go through a [`crate::Front`]:
/// then it also looks after each write.
#[must_use = "call finish() for the report"]
pub struct Observer {
    api: Api,
    baseline: Vec<Event>,
    events: Arc<Mutex<Vec<Event>>>,
    cloud: Option<Cloud>,
    _subscription: Subscription,
}

struct Cloud {
    machines: Arc<Mutex<Machines>>,
    _listener: Arc<Listener>,
    _poller: Poller,
}

impl Observer {
    /// Starts to observe a cluster, and its instances if it has any.
    pub fn start(api: &Api, aws: Option<&Aws>) -> Self {
        let events = Arc::new(Mutex::new(Vec::new()));
        let log = events.clone();
        let _subscription = api.subscribe(&WATCHED, move |event| log.lock().unwrap().push(event));
        let is_baseline = |event: &mut Event| event.change == Change::Listed;
        let baseline = events.lock().unwrap().extract_if(.., is_baseline).collect();
        let cloud = aws.map(|aws| Cloud::start(api, aws));
        Self {
            api: api.clone(),
            baseline,
            events,
            cloud,
            _subscription,
        }
    }

    /// Waits until its watches have caught up, and reports.
    pub fn finish(self) -> Report {
        for kind in WATCHED {
            self.catch_up(kind);
        }
        let events = std::mem::take(&mut *self.events.lock().unwrap());
        let (mut report, nodes_by_instance) = replay::replay(self.baseline, events);
        if let Some(cloud) = self.cloud {
            let mut machines = cloud.machines.lock().unwrap();
            machines
                .sample()
                .unwrap_or_else(|error| panic!("cannot observe instances: {error}"));
            machines.add_to(&mut report, &nodes_by_instance);
        }
        report
    }

    fn catch_up(&self, kind: Kind) {
        let (objects, listed_at) = (self.api.list_at(kind, ""))
            .unwrap_or_else(|error| panic!("cannot list {}: {error}", kind.plural));
        wait_until("the observer's watch has caught up", PATIENCE, || {
            let events = self.events.lock().unwrap();
            let of_kind = (self.baseline.iter().chain(events.iter()))
                .filter(|event| event.object["kind"] == kind.name);
            let mut last: HashMap<_, _> =
                of_kind.map(|event| (uid(&event.object), event)).collect();
            // What the list holds was seen as it is there, and what it lacks was seen to go.
            objects.iter().all(|object| {
                last.remove(uid(object))
                    .is_some_and(|seen| revision(&seen.object) >= revision(object))
            }) && last
                .values()
                .all(|seen| seen.change == Change::Deleted || revision(&seen.object) > listed_at)
        });
    }
}

impl Cloud {
    fn start(api: &Api, aws: &Aws) -> Self {
        let machines = Arc::new(Mutex::new(Machines::new(api, aws)));
        let shared = machines.clone();
        // A failed sample loses nothing for good: terminated instances stay listed.
        let sample = move || drop(shared.lock().unwrap().sample());
        let listener: Arc<Listener> = Arc::new(sample.clone());
        aws.listen(&listener);
        Self {
            machines,
            _listener: listener,
            _poller: Poller::start(sample),
        }
    }
}
