//! A web server that notes what is posted to it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use serde_json::Value;
use tiny_http::{Response, Server};

#[derive(Default)]
struct State {
    answers: BTreeMap<String, (u16, String)>,
    requests: Vec<(String, Value)>,
}

/// It answers with an empty 200, unless it is told otherwise.
pub struct Receiver {
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
    thread: Option<JoinHandle<()>>,
}

impl Receiver {
    pub fn start() -> Receiver {
        let server = Arc::new(Server::http("127.0.0.1:0").expect("listen on loopback"));
        let state = Arc::<Mutex<State>>::default();
        let (incoming, shared) = (server.clone(), state.clone());
        let thread = thread::spawn(move || {
            for mut request in incoming.incoming_requests() {
                let body = serde_json::from_reader(request.as_reader()).unwrap_or_default();
                let mut state = shared.lock().unwrap();
                state.requests.push((request.url().to_owned(), body));
                let (status, text) = state
                    .answers
                    .get(request.url())
                    .cloned()
                    .unwrap_or((200, String::new()));
                _ = request.respond(Response::from_string(text).with_status_code(status));
            }
        });
        Receiver {
            server,
            state,
            thread: Some(thread),
        }
    }

    /// Such as `127.0.0.1:8080`.
    pub fn address(&self) -> String {
        self.server.server_addr().to_string()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    pub fn answer(&self, path: &str, status: u16, body: &str) {
        self.state
            .lock()
            .unwrap()
            .answers
            .insert(path.to_owned(), (status, body.to_owned()));
    }

    /// The body of each request for this path so far.
    pub fn bodies(&self, path: &str) -> Vec<Value> {
        let requests = &self.state.lock().unwrap().requests;
        requests
            .iter()
            .filter(|(asked, _)| asked == path)
            .map(|(_, body)| body.clone())
            .collect()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.unblock();
        _ = self.thread.take().map(JoinHandle::join);
    }
}
