//! Requests in raw JSON, each with a deadline.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::AsyncBufRead;
use http::{Method, Request, header};
use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::clock::Clock;
use crate::failure::Failure;

/// How long a request may take. The API server itself retries an eviction for up to 10 s.
const PATIENCE: Duration = Duration::from_secs(20);
/// The least time between two rebuilds of the client, as each runs the credential plugin.
const REBUILD_PAUSE: Duration = Duration::from_secs(10);
/// How often a read is tried while the server is overloaded or failing, and the first pause if it names none.
const READ_ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// A cheap handle on the API server. It repeats no write that the server may have acted on.
#[derive(Clone)]
pub(crate) struct Client(Arc<Shared>);

struct Shared {
    config: kube::Config,
    current: Mutex<Arc<kube::Client>>,
    rebuilt: Mutex<Instant>,
    /// When rejected credentials were last renewed. It is held while that goes on.
    renewed: Arc<tokio::sync::Mutex<Option<Instant>>>,
    clock: Mutex<Clock>,
}

/// A failed attempt, and how long the server asks to be left alone.
struct Setback(Failure, Option<Duration>);

impl From<kube::Error> for Setback {
    fn from(error: kube::Error) -> Setback {
        Setback(error.into(), None)
    }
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
        let current = Mutex::new(Arc::new(kube::Client::try_from(config.clone())?));
        let (rebuilt, clock) = (Mutex::new(Instant::now()), Mutex::new(Clock::local()));
        Ok(Client(Arc::new(Shared { config, current, rebuilt, renewed: Arc::default(), clock })))
    }

    /// A clock that is set by the latest answer, and by nothing afterwards.
    pub(crate) fn clock(&self) -> Clock {
        *lock(&self.0.clock)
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
        // A review of one's own rights is a `POST` that changes nothing.
        let is_read = method == Method::GET || path.starts_with("/apis/authorization.k8s.io/");
        let request = request(method, path, body)?;
        self.call(patience, is_read, |client| self.exchange(client, request.clone())).await
    }

    /// A server-side apply.
    pub(crate) async fn apply(&self, path: &str, object: &Value) -> Result<String, Failure> {
        let mut request = request(Method::PATCH, path, object)?;
        let media = header::HeaderValue::from_static("application/apply-patch+yaml");
        request.headers_mut().insert(header::CONTENT_TYPE, media);
        self.call(PATIENCE, false, |client| self.exchange(client, request.clone())).await
    }

    /// Begins a `GET` whose body comes piece by piece.
    pub(crate) async fn stream(&self, patience: Duration, path: &str) -> Result<impl AsyncBufRead + use<>, Failure> {
        let request = &request(Method::GET, path, &Value::Null)?;
        self.call(patience, true, |client| async move { Ok(client.request_stream(request.clone()).await?) }).await
    }

    async fn exchange(&self, client: Arc<kube::Client>, request: Request<Vec<u8>>) -> Result<String, Setback> {
        let began = Instant::now();
        let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
        let text_of = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        *lock(&self.0.clock) = Clock::local().checked_by(text_of(header::DATE), began.elapsed());
        let body = body.collect_bytes().await?;
        if head.status.is_success() {
            return String::from_utf8(body.into()).map_err(|_| Setback(Failure::Garbled, None));
        }
        let pause = text_of(header::RETRY_AFTER).parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()));
        Err(Setback(Failure::of_reply(head.status.as_u16(), &body), pause))
    }

    async fn call<T, F: Future<Output = Result<T, Setback>>>(
        &self,
        patience: Duration,
        is_read: bool,
        attempt: impl Fn(Arc<kube::Client>) -> F,
    ) -> Result<T, Failure> {
        let began = Instant::now();
        let attempts = async {
            let mut count = 0;
            loop {
                let client = Arc::clone(&lock(&self.0.current));
                let Setback(failure, asked) = match attempt(Arc::clone(&client)).await {
                    Ok(answer) => return Ok(answer),
                    Err(setback) => setback,
                };
                let pause = asked.unwrap_or(FIRST_PAUSE * (1 << count));
                count += 1;
                match failure.code().filter(|_| count < READ_ATTEMPTS) {
                    Some(401) if self.renew(&client).await => {}
                    Some(429 | 500 | 502..=504) if is_read && began.elapsed() + pause < patience => sleep(pause).await,
                    _ => return Err(failure),
                }
            }
        };
        let result = timeout(patience, attempts).await.unwrap_or(Err(Failure::TimedOut));
        if let Err(Failure::TimedOut | Failure::Tls(_)) = result {
            self.rebuild();
        }
        result
    }

    /// Fetches credentials again after the server has rejected a client's, which may be before they were to expire.
    /// Returns whether there are newer ones to try.
    async fn renew(&self, rejected: &Arc<kube::Client>) -> bool {
        let is_replaced = || !Arc::ptr_eq(rejected, &lock(&self.0.current));
        let mut renewed = Arc::clone(&self.0.renewed).lock_owned().await;
        let auth = &self.0.config.auth_info;
        let has_source = auth.exec.is_some() || auth.token_file.is_some() || auth.auth_provider.is_some();
        if has_source && !is_replaced() && renewed.is_none_or(|at| at.elapsed() >= REBUILD_PAUSE) {
            let shared = Arc::clone(&self.0);
            let renewal = spawn_blocking(move || {
                shared.replace_client();
                *renewed = Some(Instant::now());
            });
            _ = renewal.await;
        }
        is_replaced()
    }

    /// Starts afresh in the background. One dead connection means a pool full of them, and kube does not renew a
    /// client certificate that came from a plugin.
    pub(crate) fn rebuild(&self) {
        let mut rebuilt = lock(&self.0.rebuilt);
        if rebuilt.elapsed() >= REBUILD_PAUSE {
            *rebuilt = Instant::now();
            let shared = Arc::clone(&self.0);
            spawn_blocking(move || shared.replace_client());
        }
    }
}

impl Shared {
    fn replace_client(&self) {
        if let Ok(client) = kube::Client::try_from(self.config.clone()) {
            *lock(&self.current) = Arc::new(client);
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
