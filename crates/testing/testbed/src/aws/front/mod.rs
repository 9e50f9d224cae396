//! A proxy before moto. It records calls, injects faults, and serves what moto lacks.

mod account;
mod activities;
mod call;
mod faults;
mod groups;
mod nodegroups;
mod pages;
mod parameters;
mod targets;

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};

pub use call::Call;
pub use faults::Fault;
pub use nodegroups::ForeignNodegroup;

use super::client::{AwsClient, AwsError, Reply, Request};
use super::moto::Listeners;
use activities::Failure;
use faults::Rules;
use nodegroups::Nodegroups;

/// Headers that describe one connection, and are not passed on.
const PER_HOP: [&str; 6] = [
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "accept-encoding",
    "expect",
];

/// A stale answer is at most this many reads old.
const LONGEST_LAG: usize = 30;

type Hook = Box<dyn FnMut(&Call) + Send>;
type Chooser = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;

/// The running front. It is an [`AwsClient`] too, so `front.env()` sends a program through it.
#[must_use = "the front stops when it is dropped"]
pub struct Front {
    client: AwsClient,
    state: Arc<Mutex<State>>,
    nodegroups: Arc<Mutex<Nodegroups>>,
    server: Arc<tiny_http::Server>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct State {
    account: account::Account,
    calls: Vec<Call>,
    rules: Rules,
    failures: Vec<Failure>,
    newer_images: bool,
    withdrawn: Vec<String>,
    /// The groups in which an instance refresh runs.
    refreshing: Vec<String>,
    targets: targets::Targets,
    hook: Option<Hook>,
    chooser: Option<Chooser>,
    /// The latest requests' paths and bodies, with their answers, newest first.
    answers: VecDeque<([String; 2], Reply)>,
}

impl State {
    fn fault_of(&mut self, call: &Call) -> Option<Fault> {
        self.rules
            .take(&call.action)
            .or_else(|| self.chooser.as_mut()?(call))
    }

    fn answer_to(&self, asked: &[String; 2]) -> Option<Reply> {
        self.answers
            .iter()
            .find(|(request, _)| request == asked)
            .map(|(_, reply)| reply.clone())
    }
}

impl Front {
    pub(super) fn start(moto: AwsClient, listeners: Listeners) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").expect("listen on loopback"));
        let client = AwsClient::new(format!("http://{}", server.server_addr()), moto.region());
        let state = Arc::<Mutex<State>>::default();
        let nodegroups = Arc::new(Mutex::new(Nodegroups::new(moto.clone())));
        let proxy = Proxy {
            moto,
            listeners,
            state: state.clone(),
            nodegroups: nodegroups.clone(),
        };
        let incoming = server.clone();
        // One call at a time: the record is then in the order of effect.
        let thread = thread::spawn(move || {
            for request in incoming.incoming_requests() {
                // It fails when the caller was killed, which tests do on purpose.
                let _ = proxy.serve(request);
            }
        });
        Self {
            client,
            state,
            nodegroups,
            server,
            thread: Some(thread),
        }
    }

    /// All calls so far, in order, the refused ones too.
    pub fn calls(&self) -> Vec<Call> {
        self.state.lock().unwrap().calls.clone()
    }

    /// The calls so far of one action.
    pub fn calls_of(&self, action: &str) -> Vec<Call> {
        self.calls()
            .into_iter()
            .filter(|call| call.action == action)
            .collect()
    }

    /// The calls so far that ask for a change.
    pub fn writes(&self) -> Vec<Call> {
        self.calls().into_iter().filter(Call::is_write).collect()
    }

    /// Forgets the calls so far.
    pub fn clear_calls(&self) {
        self.state.lock().unwrap().calls.clear();
    }

    /// Injects a fault into every call of an action, or with `*` of all actions.
    pub fn inject(&self, action: &str, fault: Fault) {
        self.inject_times(action, fault, usize::MAX);
    }

    /// Injects a fault into the next calls of an action. Faults apply in the order given.
    pub fn inject_times(&self, action: &str, fault: Fault, times: usize) {
        if let Fault::ShortPages(size) | Fault::SparsePages(size) = fault {
            assert!(size > 0, "a page holds at least one item");
            assert!(
                action == "*" || pages::is_paged(action),
                "the front cannot page {action}"
            );
        }
        self.state.lock().unwrap().rules.add(action, fault, times);
    }

    /// Asks this for the fault, if any, of each call that has no injected one.
    pub fn choose_faults(&self, chooser: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        self.state.lock().unwrap().chooser = Some(Box::new(chooser));
    }

    /// Runs this after each call has had its effect, and before it is answered.
    pub fn before_answers(&self, hook: impl FnMut(&Call) + Send + 'static) {
        self.state.lock().unwrap().hook = Some(Box::new(hook));
    }

    /// Ends all faults.
    pub fn clear_faults(&self) {
        self.state.lock().unwrap().rules = Rules::default();
    }

    /// Makes the SSM parameters name the newer release of each image.
    pub fn publish_newer_images(&self) {
        self.state.lock().unwrap().newer_images = true;
    }

    /// Adds a failed launch to a group's scaling activities. Its instances stay as they are.
    pub fn report_failed_launch(&self, group: &str, message: &str) {
        self.state
            .lock()
            .unwrap()
            .failures
            .push(Failure::new(group, message));
    }
}

impl Deref for Front {
    type Target = AwsClient;

    fn deref(&self) -> &AwsClient {
        &self.client
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.server.unblock();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

struct Proxy {
    moto: AwsClient,
    listeners: Listeners,
    state: Arc<Mutex<State>>,
    nodegroups: Arc<Mutex<Nodegroups>>,
}

impl Proxy {
    fn serve(&self, mut incoming: tiny_http::Request) -> io::Result<()> {
        let headers = incoming.headers().iter().map(|header| {
            (
                header.field.to_string().to_lowercase(),
                header.value.to_string(),
            )
        });
        let mut request = Request {
            method: incoming.method().to_string(),
            path: incoming.url().to_owned(),
            headers: headers.filter(is_end_to_end).collect(),
            body: String::new(),
        };
        let length = incoming.as_reader().read_to_string(&mut request.body)?;
        if incoming
            .body_length()
            .is_some_and(|promised| length < promised)
        {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let reply = self.answer(&request);

        // Written by hand, to close the connection: tiny_http can leave a new one waiting for a
        // thread that a kept one holds.
        let mut text = format!(
            "HTTP/1.1 {} \r\nconnection: close\r\ncontent-length: {}\r\n",
            reply.status,
            reply.body.len()
        );
        for (name, value) in reply.headers.into_iter().filter(is_end_to_end) {
            text += &format!("{name}: {value}\r\n");
        }
        let mut writer = incoming.into_writer();
        writer.write_all(format!("{text}\r\n{}", reply.body).as_bytes())?;
        writer.flush()
    }

    fn answer(&self, request: &Request) -> Reply {
        let mut call = Call::read(request);
        let asked = [request.path.clone(), request.body.clone()];
        let fault = self.state.lock().unwrap().fault_of(&call);
        let reply = match &fault {
            None => self.govern(&call, request),
            Some(Fault::Stale) => {
                let earlier = self.state.lock().unwrap().answer_to(&asked);
                earlier.map_or_else(|| self.govern(&call, request), Ok)
            }
            Some(paging @ (Fault::ShortPages(size) | Fault::SparsePages(size))) => {
                let starts_empty = matches!(paging, Fault::SparsePages(_));
                pages::serve(&call, request, (*size, starts_empty), |whole| {
                    self.govern(&call, whole)
                })
            }
            Some(fault) => {
                if *fault == Fault::FailAfterEffect {
                    let _ = self.govern(&call, request);
                }
                Ok(faults::refusal(&call, fault))
            }
        };
        let reply = reply.unwrap_or_else(|error| Reply::new(502, "text/plain", error.to_string()));
        call.status = reply.status;
        let mut state = self.state.lock().unwrap();
        if !call.is_write() && reply.status < 300 {
            state.answers.push_front((asked, reply.clone()));
            state.answers.truncate(LONGEST_LAG);
        }
        state.hook.iter_mut().for_each(|hook| hook(&call));
        state.calls.push(call);
        reply
    }

    fn perform(&self, call: &Call, request: &Request) -> Result<Reply, AwsError> {
        if call.action == "DescribeScalingActivities" {
            let instances = self.moto.try_instances()?;
            return Ok(activities::describe(
                call,
                &instances,
                &self.state.lock().unwrap().failures,
            ));
        }
        let newer = self.state.lock().unwrap().newer_images;
        if let Some(reply) = parameters::serve(call, self.moto.region(), newer) {
            return Ok(reply);
        }
        if let Some(reply) = self.serve_groups(call)? {
            return Ok(reply);
        }
        let reply = match self.serve_targets(call)? {
            Some(reply) => reply,
            None => {
                let request = self.restate(call, request)?;
                self.nodegroups
                    .lock()
                    .unwrap()
                    .serve(call, &request, newer)?
            }
        };
        if call.is_write() {
            let listeners = self.listeners.lock().unwrap().clone();
            listeners
                .iter()
                .filter_map(Weak::upgrade)
                .for_each(|listener| listener());
        }
        Ok(reply)
    }
}

fn is_end_to_end((name, _): &(String, String)) -> bool {
    !PER_HOP.contains(&name.as_str())
}
