//! Requests in raw JSON, each with a deadline.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::AsyncBufRead;
use http::{Method, Request, header};
use serde_json::Value;

use crate::failure::Failure;

/// How long a request may take. The API server itself retries an eviction for up to 10 s.
const PATIENCE: Duration = Duration::from_secs(20);
/// The least time between two rebuilds of the client, as each runs the credential plugin.
const REBUILD_PAUSE: Duration = Duration::from_secs(10);

/// A cheap handle on the API server. It neither retries nor limits the rate.
#[derive(Clone)]
pub(crate) struct Client(Arc<Shared>);

struct Shared {
    config: kube::Config,
    current: Mutex<kube::Client>,
    rebuilt: Mutex<Instant>,
}

impl Client {
    /// Runs the credential plugin, if there is one, and so may block.
    pub(crate) fn new(mut config: kube::Config) -> Result<Client, kube::Error> {
        // kube would retry a 429, and so hide a budget's refusal.
        config.default_retry = false;
        config.connect_timeout = Some(PATIENCE);
        // The API server names the field manager after this.
        let agent = concat!("remuda/", env!("CARGO_PKG_VERSION"));
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(agent)));
        let current = Mutex::new(kube::Client::try_from(config.clone())?);
        Ok(Client(Arc::new(Shared { config, current, rebuilt: Mutex::new(Instant::now()) })))
    }

    pub(crate) async fn get(&self, path: &str) -> Result<String, Failure> {
        self.send(Method::GET, path, &Value::Null).await
    }

    /// A `PATCH` is a JSON merge patch, and `Value::Null` is no body.
    pub(crate) async fn send(&self, method: Method, path: &str, body: &Value) -> Result<String, Failure> {
        self.send_within(PATIENCE, method, path, body).await
    }

    pub(crate) async fn send_within(
        &self,
        patience: Duration,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<String, Failure> {
        self.finish(patience, self.current().request_text(request(method, path, body)?)).await
    }

    /// A server-side apply.
    pub(crate) async fn apply(&self, path: &str, object: &Value) -> Result<String, Failure> {
        let mut request = request(Method::PATCH, path, object)?;
        let media = header::HeaderValue::from_static("application/apply-patch+yaml");
        request.headers_mut().insert(header::CONTENT_TYPE, media);
        self.finish(PATIENCE, self.current().request_text(request)).await
    }

    /// Begins a `GET` whose body comes piece by piece.
    pub(crate) async fn stream(&self, patience: Duration, path: &str) -> Result<impl AsyncBufRead + use<>, Failure> {
        self.finish(patience, self.current().request_stream(request(Method::GET, path, &Value::Null)?)).await
    }

    fn current(&self) -> kube::Client {
        lock(&self.0.current).clone()
    }

    async fn finish<T>(&self, patience: Duration, call: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
        let result = match tokio::time::timeout(patience, call).await {
            Ok(result) => result.map_err(Failure::from),
            Err(_) => Err(Failure::TimedOut),
        };
        if let Err(Failure::TimedOut | Failure::Tls(_) | Failure::Status { code: 401, .. }) = result {
            self.rebuild();
        }
        result
    }

    /// Starts afresh in the background. One dead connection means a pool full of them, and kube does not renew a
    /// client certificate that came from a plugin.
    pub(crate) fn rebuild(&self) {
        let mut rebuilt = lock(&self.0.rebuilt);
        if rebuilt.elapsed() >= REBUILD_PAUSE {
            *rebuilt = Instant::now();
            let shared = Arc::clone(&self.0);
            tokio::task::spawn_blocking(move || {
                if let Ok(client) = kube::Client::try_from(shared.config.clone()) {
                    *lock(&shared.current) = client;
                }
            });
        }
    }
}

fn request(method: Method, path: &str, body: &Value) -> Result<Request<Vec<u8>>, Failure> {
    let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let builder = Request::builder().method(method).uri(path);
    let builder = builder.header(header::ACCEPT, "application/json").header(header::CONTENT_TYPE, media);
    builder.body(bytes).map_err(|error| Failure::Network(error.to_string()))
}

/// Every value behind these locks is whole at all times, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
