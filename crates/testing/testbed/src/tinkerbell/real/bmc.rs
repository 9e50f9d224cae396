//! Every server's BMC, behind the JSON calls over HTTP that Tinkerbell's BMC controller can make.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use serde_json::{Value, json};
use tiny_http::{Response, Server};

use super::super::server::Phase;
use super::super::{HARDWARE, NAMESPACE, Quirk, State};
use crate::object::text;

pub(super) struct Bmcs {
    server: Arc<Server>,
    thread: Option<JoinHandle<()>>,
}

impl Bmcs {
    pub(super) fn start(state: Arc<Mutex<State>>) -> Bmcs {
        let server = Arc::new(Server::http("127.0.0.1:0").expect("listen on loopback"));
        let listener = server.clone();
        let mut from_network = BTreeSet::new();
        let thread = thread::spawn(move || {
            for mut request in listener.incoming_requests() {
                let call: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
                let name = request.url()[1..].to_owned();
                let mut state = state.lock().unwrap();
                let mut reply = json!({"id": call["id"], "host": call["host"]});
                match state.server(&name).quirks.contains(&Quirk::DeadBmc) {
                    true => reply["error"] = json!({"code": 1, "message": "it is broken"}),
                    false => {
                        reply["result"] = obey(&mut state, &name, &call, &mut from_network).into()
                    }
                }
                _ = request.respond(Response::from_string(reply.to_string()));
            }
        });
        Bmcs {
            server,
            thread: Some(thread),
        }
    }

    /// The `connection` of a server's BMC Machine. The controller tries other protocols on its host too.
    pub(super) fn connection(&self, server: &str) -> Value {
        let url = format!("http://{}/{server}", self.server.server_addr());
        let options = json!({"rpc": {"consumerURL": url}});
        json!({"host": "127.0.0.1", "insecureTLS": true, "providerOptions": options})
    }
}

/// Returns the server's power state.
fn obey(
    state: &mut State,
    name: &str,
    call: &Value,
    from_network: &mut BTreeSet<String>,
) -> &'static str {
    let parameters = &call["params"];
    let is_off = state.server(name).phase == Phase::Off;
    match (text(&call["method"]), text(&parameters["state"])) {
        ("setBootDevice", _) if parameters["device"] == "pxe" => {
            _ = from_network.insert(name.to_owned())
        }
        ("setPowerState", "off") => state.switch_off(name),
        ("setPowerState", "on") if is_off => {
            match state.api.get(HARDWARE, &format!("{NAMESPACE}/{name}")) {
                Some(hardware) if from_network.remove(name) => state.netboot(&hardware),
                _ => state.server(name).phase = Phase::Lost,
            }
        }
        _ => {}
    }
    if state.server(name).phase == Phase::Off {
        "off"
    } else {
        "on"
    }
}

impl Drop for Bmcs {
    fn drop(&mut self) {
        self.server.unblock();
        _ = self.thread.take().map(JoinHandle::join);
    }
}
