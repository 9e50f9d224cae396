//! A webhook on `pods/eviction`, which the API server calls on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::api::Api;
use super::kind::Kind;
use super::object::text;
use crate::{PATIENCE, wait_until};

/// Evicting this pod, which does not exist, shows whether the API server calls the webhook yet.
const PROBE: &str = "webhook-probe";

/// An attempt to evict a pod.
pub(crate) struct Attempt {
    pub pod: Value,
    pub is_dry_run: bool,
}

/// The status of a denial, or `None` to leave it to the budgets.
type Judge = dyn Fn(&Api, &Attempt) -> Option<u16> + Send + Sync;

/// It serves until it is dropped.
pub(crate) struct EvictionWebhook {
    address: SocketAddr,
    is_stopped: Arc<AtomicBool>,
}

impl EvictionWebhook {
    /// Returns once it sees the evictions in the namespace `default`. It fails open.
    pub(crate) fn start(
        api: &Api,
        name: &str,
        judge: impl Fn(&Api, &Attempt) -> Option<u16> + Send + Sync + 'static,
    ) -> Self {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])
            .expect("make a certificate");
        let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
        let tls = ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ))
        .with_safe_default_protocol_versions()
        .and_then(|builder| {
            builder
                .with_no_client_auth()
                .with_single_cert(vec![issued.cert.der().clone()], key.into())
        })
        .expect("set up TLS");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        let webhook = Self {
            address: listener.local_addr().expect("have an address"),
            is_stopped: Arc::default(),
        };
        let (tls, client, is_stopped) = (Arc::new(tls), api.clone(), webhook.is_stopped.clone());
        thread::spawn(move || {
            for socket in listener
                .incoming()
                .flatten()
                .take_while(|_| !is_stopped.load(Ordering::SeqCst))
            {
                _ = answer(socket, &tls, &client, &judge);
            }
        });
        api.create(&json!({
            "apiVersion": Kind::VALIDATING_WEBHOOK.api_version, "kind": Kind::VALIDATING_WEBHOOK.name,
            "metadata": {"name": name},
            "webhooks": [{
                "name": name, "admissionReviewVersions": ["v1"], "sideEffects": "NoneOnDryRun",
                "failurePolicy": "Ignore", "timeoutSeconds": 30,
                "clientConfig": {"url": format!("https://{}/", webhook.address), "caBundle": BASE64_STANDARD.encode(issued.cert.pem())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
                "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"]}],
            }],
        }));
        wait_until("the webhook is called", PATIENCE, || {
            api.evict(PROBE)
                .is_err_and(|error| error.status == Some(418))
        });
        webhook
    }
}

impl Drop for EvictionWebhook {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        _ = TcpStream::connect(self.address);
    }
}

fn answer(socket: TcpStream, tls: &Arc<ServerConfig>, api: &Api, judge: &Judge) -> io::Result<()> {
    socket.set_read_timeout(Some(PATIENCE))?;
    let connection = ServerConnection::new(tls.clone()).map_err(io::Error::other)?;
    let mut stream = BufReader::new(StreamOwned::new(connection, socket));
    let headers = (&mut stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let length = headers
        .filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok())
        .last();
    let review: Value = serde_json::from_reader((&mut stream).take(length.unwrap_or_default()))?;
    let request = &review["request"];
    let is_dry_run =
        request["dryRun"] == true || request["object"]["deleteOptions"]["dryRun"].is_array();
    let denial = match text(&request["name"]) {
        PROBE => Some(418),
        name => api
            .get(Kind::POD, name)
            .and_then(|pod| judge(api, &Attempt { pod, is_dry_run })),
    };
    let status =
        denial.map(|code| json!({"code": code, "message": "the operator sees to this pod"}));
    let response = json!({"uid": request["uid"], "allowed": denial.is_none(), "status": status});
    let body =
        json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
            .to_string();
    let head =
        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length";
    write!(stream.get_mut(), "{head}: {}\r\n\r\n{body}", body.len())?;
    stream.get_mut().flush()
}
