//! A stand-in for all kubelets: it starts and ends pods, and runs nothing.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Api, ApiError};
use super::kind::Kind;
use super::object::{self, condition, is_deleting, node_of};
use super::pod_status;
use super::watch::{Change, Event, Subscription};

/// Pod annotations that steer the stand-in kubelet. They may be added or removed at any time.
pub mod annotation {
    /// With any value: the pod runs, but is not ready.
    pub const NEVER_READY: &str = "testbed.remuda.dev/never-ready";
    /// With any value: the pod's deletion never finishes.
    pub const NEVER_TERMINATE: &str = "testbed.remuda.dev/never-terminate";
    /// This pod's own start delay, in milliseconds.
    pub const START_MILLIS: &str = "testbed.remuda.dev/start-millis";
    /// With any value: the test writes the pod's status itself.
    pub const MANUAL_STATUS: &str = "testbed.remuda.dev/manual-status";
}

/// Writes run side by side, so that one pod's does not delay another's.
const WRITERS: usize = 6;

type NodePredicate = Arc<dyn Fn(&Value) -> bool + Send + Sync>;

/// How pods behave. By default they start and end at once.
#[derive(Clone, Default)]
pub struct KubeletOptions {
    start_delay: Duration,
    stop_delay: Duration,
    never_ready_on: Option<NodePredicate>,
    minimal: bool,
}

impl KubeletOptions {
    /// The time from a pod's binding until it is Running and Ready.
    pub fn start_delay(self, start_delay: Duration) -> Self {
        Self {
            start_delay,
            ..self
        }
    }

    /// The time from a pod's deletion until it is gone.
    pub fn stop_delay(self, stop_delay: Duration) -> Self {
        Self { stop_delay, ..self }
    }

    /// Reports a pod's phase and its Ready condition, with no times, and nothing else.
    pub fn minimal(self) -> Self {
        Self {
            minimal: true,
            ..self
        }
    }

    /// Pods on the nodes that match run, but are never ready.
    pub fn never_ready_on(self, node: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        Self {
            never_ready_on: Some(Arc::new(node)),
            ..self
        }
    }
}

/// The running stand-in. As in a real cluster, nothing happens to the pods of a node that is
/// absent or unreachable (Ready is `Unknown`).
#[must_use = "the kubelet stops when it is dropped"]
pub struct Kubelet {
    inbox: Sender<Option<Event>>,
    threads: Vec<JoinHandle<()>>,
    _subscription: Subscription,
}

impl Kubelet {
    pub(crate) fn start(api: &Api, options: KubeletOptions) -> Self {
        let (inbox, events) = mpsc::channel();
        let sender = inbox.clone();
        let _subscription = api.subscribe(&[Kind::NODE, Kind::POD], move |event| {
            drop(sender.send(Some(event)))
        });
        let (outbox, writes) = mpsc::channel();
        let writes = Arc::new(Mutex::new(writes));
        let state = State {
            options,
            nodes: HashMap::new(),
            pods: HashMap::new(),
        };
        let mut threads = vec![thread::spawn(move || state.run(&events, &outbox))];
        threads.extend((0..WRITERS).map(|_| {
            let api = api.clone();
            let writes = writes.clone();
            thread::spawn(move || {
                while let Some(write) = next_write(&writes) {
                    write.send_with_retries(&api);
                }
            })
        }));
        Self {
            inbox,
            threads,
            _subscription,
        }
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        let _ = self.inbox.send(None);
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

fn next_write(writes: &Mutex<Receiver<Write>>) -> Option<Write> {
    writes.lock().ok()?.recv().ok()
}

#[derive(Clone, Copy, PartialEq)]
enum NodeHealth {
    Sound,
    PodsNeverReady,
    Unreachable,
}

#[derive(Clone, Copy)]
enum Step {
    Run { ready: bool },
    Remove,
}

struct Pod {
    object: Value,
    bound: Instant,
    bound_timestamp: String,
    deleted: Option<Instant>,
    /// The readiness last seen to hold. A status that a test writes later is left alone.
    settled: Option<bool>,
    next: Option<(Instant, Step)>,
}

impl Pod {
    fn plan(&mut self, node: NodeHealth, options: &KubeletOptions) -> Option<(Instant, Step)> {
        let pod = &self.object;
        let has = |key| object::annotation(pod, key).is_some();
        if node == NodeHealth::Unreachable {
            self.settled = None;
            return None;
        }
        if is_deleting(pod) {
            let since = *self.deleted.get_or_insert_with(Instant::now);
            let only_finalizers_remain = pod["metadata"]["deletionGracePeriodSeconds"] == 0;
            let stuck = has(annotation::NEVER_TERMINATE) || only_finalizers_remain;
            return (!stuck).then_some((since + options.stop_delay, Step::Remove));
        }
        let ready = node == NodeHealth::Sound && !has(annotation::NEVER_READY);
        match object::text(&pod["status"]["phase"]) {
            _ if has(annotation::MANUAL_STATUS) => None,
            "Pending" => {
                let own = object::annotation(pod, annotation::START_MILLIS)
                    .and_then(|millis| millis.parse().ok());
                let delay = own.map_or(options.start_delay, Duration::from_millis);
                Some((self.bound + delay, Step::Run { ready }))
            }
            "Running" if object::is_ready(pod) == ready => {
                self.settled = Some(ready);
                None
            }
            "Running" if self.settled != Some(ready) => Some((Instant::now(), Step::Run { ready })),
            _ => None,
        }
    }

    fn write(&self, step: Step, options: &KubeletOptions) -> Write {
        let key = object::key(&self.object);
        let metadata = &self.object["metadata"];
        let body = match step {
            Step::Run { ready } => json!({
                "metadata": {"resourceVersion": metadata["resourceVersion"]},
                "status": match options.minimal {
                    true => pod_status::minimal(ready),
                    false => pod_status::running(&self.object, &self.bound_timestamp, ready),
                },
            }),
            Step::Remove => {
                json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})
            }
        };
        Write { step, key, body }
    }
}

struct State {
    options: KubeletOptions,
    nodes: HashMap<String, NodeHealth>,
    pods: HashMap<String, Pod>,
}

impl State {
    fn run(mut self, events: &Receiver<Option<Event>>, outbox: &Sender<Write>) {
        loop {
            let now = Instant::now();
            let mut pause = Duration::from_secs(3600);
            for pod in self.pods.values_mut() {
                match pod.next {
                    Some((due, step)) if due <= now => {
                        pod.next = None;
                        let _ = outbox.send(pod.write(step, &self.options));
                    }
                    Some((due, _)) => pause = pause.min(due - now),
                    None => {}
                }
            }
            match events.recv_timeout(pause) {
                Ok(Some(event)) if event.object["kind"] == "Node" => self.on_node(&event),
                Ok(Some(event)) => self.on_pod(event),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Ok(None) | Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn on_node(
        &mut self,
        Event {
            change,
            object: node,
        }: &Event,
    ) {
        let name = object::name(node);
        let health = if *change == Change::Deleted || condition(node, "Ready") == Some("Unknown") {
            NodeHealth::Unreachable
        } else if self
            .options
            .never_ready_on
            .as_ref()
            .is_some_and(|matches| matches(node))
        {
            NodeHealth::PodsNeverReady
        } else {
            NodeHealth::Sound
        };
        if self.nodes.insert(name.to_owned(), health) != Some(health) {
            for pod in self
                .pods
                .values_mut()
                .filter(|pod| node_of(&pod.object) == Some(name))
            {
                pod.next = pod.plan(health, &self.options);
            }
        }
    }

    fn on_pod(&mut self, Event { change, object }: Event) {
        let uid = object::uid(&object).to_owned();
        let Some(node) = node_of(&object).filter(|_| change != Change::Deleted) else {
            self.pods.remove(&uid);
            return;
        };
        let health = self
            .nodes
            .get(node)
            .copied()
            .unwrap_or(NodeHealth::Unreachable);
        let pod = self.pods.entry(uid).or_insert_with(|| Pod {
            object: Value::Null,
            bound: Instant::now(),
            bound_timestamp: object::now(),
            deleted: None,
            settled: None,
            next: None,
        });
        pod.object = object;
        pod.next = pod.plan(health, &self.options);
    }
}

struct Write {
    step: Step,
    key: String,
    body: Value,
}

impl Write {
    fn send_with_retries(&self, api: &Api) {
        for attempt in 1..=5 {
            match self.send(api) {
                // The pod changed or went. The watch brings that, and it is planned again.
                Ok(_)
                | Err(ApiError {
                    status: Some(404 | 409),
                    ..
                }) => return,
                Err(error) if attempt == 5 => {
                    eprintln!("kubelet: cannot write pod {}: {error}", self.key)
                }
                Err(_) => thread::sleep(Duration::from_millis(20) * attempt),
            }
        }
    }

    fn send(&self, api: &Api) -> Result<Value, ApiError> {
        match self.step {
            Step::Run { .. } => api.try_patch_status(Kind::POD, &self.key, &self.body),
            Step::Remove => api.send("DELETE", &Kind::POD.path(&self.key), &self.body),
        }
    }
}
