//! gRPC over one socket, in plaintext or with mutual TLS.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::TryFutureExt;
use hyper::Response;
use hyper::server::conn::http2;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tonic::{Code, Status};

use super::service::ProviderService;
use super::wire::cloud_provider_server::CloudProviderServer;
use super::{Records, Tls};
use crate::{Listeners, SharedState, lock, note};

/// As in the autoscaler's own gRPC library.
const LARGEST_MESSAGE: usize = 4 << 20;
const HANDSHAKE: Duration = Duration::from_secs(10);
const PING_EVERY: Duration = Duration::from_secs(60);
/// Anyone who can reach the port can fail a handshake, so this is the least time between two in the log.
const REFUSAL_REPORTS: Duration = Duration::from_secs(10);

struct Door {
    shared: Arc<SharedState>,
    service: CloudProviderServer<ProviderService>,
    tls: Option<Tls>,
    refusal_reported: Mutex<Option<Instant>>,
}

/// Serves the shared state's node groups on the socket.
pub fn serve(
    listeners: &Listeners,
    socket: TcpListener,
    tls: Option<Tls>,
    (shared, records): (Arc<SharedState>, Arc<dyn Records>),
) -> io::Result<()> {
    let service = CloudProviderServer::new(ProviderService {
        shared: Arc::clone(&shared),
        records,
    });
    let service = service.max_decoding_message_size(LARGEST_MESSAGE);
    let door = Arc::new(Door {
        shared,
        service,
        tls,
        refusal_reported: Mutex::default(),
    });
    listeners.accept(socket, move |stream, peer| {
        Arc::clone(&door).admit(stream, peer)
    })
}

impl Door {
    async fn admit(self: Arc<Door>, stream: TcpStream, peer: SocketAddr) {
        let Some(tls) = &self.tls else {
            return self.converse(stream).await;
        };
        let Some(config) = tls.config() else { return };
        match tokio::time::timeout(HANDSHAKE, TlsAcceptor::from(config).accept(stream)).await {
            Ok(Ok(stream)) => self.converse(stream).await,
            Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                let mut reported = lock(&self.refusal_reported);
                if reported.is_none_or(|at| at.elapsed() >= REFUSAL_REPORTS) {
                    *reported = Some(Instant::now());
                    note(format!("No TLS connection with {}: {error}", peer.ip()));
                }
            }
            _ => {}
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let calls = TowerToHyperService::new(self.service.clone());
        let shared = Arc::clone(&self.shared);
        let service = service_fn(move |request| {
            let shared = Arc::clone(&shared);
            calls
                .call(request)
                .map_ok(move |response| finish(response, &shared))
        });
        let mut connection = http2::Builder::new(TokioExecutor::new());
        connection
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_EVERY);
        _ = connection
            .serve_connection(TokioIo::new(stream), service)
            .await;
    }
}

/// Counts a call. An error's status is in the headers, as it has no message to follow.
fn finish(
    mut response: Response<tonic::body::Body>,
    shared: &SharedState,
) -> Response<tonic::body::Body> {
    let status = Status::from_header_map(response.headers());
    let mut code = status.as_ref().map_or(Code::Ok, Status::code);
    // This is tonic's code for an oversized message. gRPC's own table has another.
    if let Some(oversized) = status.filter(|_| code == Code::OutOfRange) {
        code = Code::ResourceExhausted;
        response = Status::resource_exhausted(oversized.message()).into_http();
    }
    shared.counters.count_call(code);
    response
}
