//! Requests in raw JSON, each with a deadline.

mod rate;
mod retry;
mod session;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::{AsyncBufRead, TryStreamExt};
use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::params::{ListParams, WatchParams};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::clock::ServerClock;
use crate::failure::RequestError;
use crate::resource::{ResourceVersion, escape};
use crate::{backoff, lock};
use rate::Rate;
use retry::{Failed, RETRIES, RequestEffect, is_retriable};
pub(crate) use session::with_present_token;
use session::{Session, Sessions};

/// How long a request may take. The API server itself retries an eviction for up to 10 s.
const TIMEOUT: Duration = Duration::from_secs(20);
/// How late the server may be, in opening or ending a watch, before the connection counts as dead.
pub(crate) const WATCH_SLACK: Duration = Duration::from_secs(10);

/// A cheap handle on the API server. It repeats no write that the server may have acted on.
#[derive(Clone)]
pub(crate) struct Client {
    shared: Arc<Shared>,
    timeout: Duration,
}

struct Shared {
    sessions: Arc<Sessions>,
    rate: Mutex<Rate>,
    clock: Mutex<ServerClock>,
    /// Whether any request has succeeded.
    has_worked: AtomicBool,
}

impl Client {
    /// Runs the credential plugin, if there is one, and so may block.
    pub(crate) fn new(mut config: kube::Config) -> Result<Client, kube::Error> {
        // kube would retry a 429, and so hide a PDB's refusal.
        config.default_retry = false;
        config.connect_timeout = Some(TIMEOUT);
        // The API server names the field manager after this.
        let agent = concat!("remuda/", env!("CARGO_PKG_VERSION"));
        config
            .headers
            .push((header::USER_AGENT, header::HeaderValue::from_static(agent)));
        let shared = Arc::new(Shared {
            sessions: Arc::new(Sessions::open(config)?),
            rate: Mutex::new(Rate::unused(Instant::now())),
            clock: Mutex::new(ServerClock::local()),
            has_worked: AtomicBool::new(false),
        });
        Ok(Client {
            shared,
            timeout: TIMEOUT,
        })
    }

    /// A clock that is set by the latest answer, and by nothing afterwards.
    pub(crate) fn clock(&self) -> ServerClock {
        *lock(&self.shared.clock)
    }

    /// kube's own client, with the present credentials and no deadline or retry. It pauses before each request.
    pub(crate) fn paced(&self, pause: Duration) -> kube::Client {
        let session = self.shared.sessions.current();
        let service = tower::service_fn(move |request| {
            let session = Arc::clone(&session);
            async move {
                sleep(pause).await;
                session.client.send(request).await
            }
        });
        kube::Client::new(service, "default")
    }

    /// The same client, with another time limit for each request and its retries.
    pub(crate) fn within(&self, timeout: Duration) -> Client {
        Client {
            timeout,
            ..self.clone()
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Result<String, RequestError> {
        self.send(Method::GET, path, &Value::Null).await
    }

    /// A `PATCH` is a JSON merge patch, and `Value::Null` is no body.
    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<String, RequestError> {
        self.call(&request(method, path, body)?, text).await
    }

    /// Patches an object if it still has this version, or with `None` creates it. Also returns the verb that it took.
    ///
    /// A patch keeps the labels and annotations that others have added.
    pub(crate) async fn put(
        &self,
        collection: &str,
        name: &str,
        version: Option<&str>,
        mut body: Value,
    ) -> (&'static str, Result<String, RequestError>) {
        body["metadata"]["name"] = name.into();
        let Some(version) = version else {
            return ("create", self.send(Method::POST, collection, &body).await);
        };
        body["metadata"]["resourceVersion"] = version.into();
        (
            "patch",
            self.send(
                Method::PATCH,
                &format!("{collection}/{}", escape(name)),
                &body,
            )
            .await,
        )
    }

    /// One page of a collection.
    pub(crate) async fn list(
        &self,
        collection: &str,
        params: &ListParams,
    ) -> Result<String, RequestError> {
        self.call(&kube::core::Request::new(collection).list(params)?, text)
            .await
    }

    /// A server-side apply.
    pub(crate) async fn apply(&self, path: &str, object: &Value) -> Result<String, RequestError> {
        let mut request = request(Method::PATCH, path, object)?;
        let media = header::HeaderValue::from_static("application/apply-patch+yaml");
        request.headers_mut().insert(header::CONTENT_TYPE, media);
        self.call(&request, text).await
    }

    /// The lines of a watch, which starts after this version.
    pub(crate) async fn watch(
        &self,
        collection: &str,
        params: &WatchParams,
        from: &ResourceVersion,
    ) -> Result<impl AsyncBufRead + use<>, RequestError> {
        let request = kube::core::Request::new(collection).watch(params, &from.0)?;
        let body = self
            .within(WATCH_SLACK)
            .call(&request, |body| async { Ok(body) })
            .await?;
        Ok(body
            .into_data_stream()
            .map_err(io::Error::other)
            .into_async_read())
    }

    /// Drops all connections in the background, as one dead one means a pool full of them.
    pub(crate) fn reconnect(&self) {
        self.shared.sessions.reopen();
    }

    /// Sends a request again while that is safe and may help, and reads the body of its success.
    async fn call<T, F: Future<Output = Result<T, RequestError>>>(
        &self,
        request: &Request<Vec<u8>>,
        read: impl Fn(Body) -> F,
    ) -> Result<T, RequestError> {
        let began = Instant::now();
        let attempts = async {
            let mut pauses = backoff::after_failure().take(RETRIES);
            loop {
                let session = self.shared.sessions.current();
                let attempt =
                    async { Ok(read(self.exchange(&session, request.clone()).await?).await?) };
                let Failed {
                    failure,
                    retry_after,
                } = match attempt.await {
                    Ok(answer) => return Ok(answer),
                    Err(failed) => failed,
                };
                let may_retry = is_retriable(
                    &failure,
                    RequestEffect::of(request),
                    self.shared.has_worked.load(Ordering::Relaxed),
                );
                let Some(pause) = pauses.next().filter(|_| may_retry) else {
                    return Err(failure);
                };
                if failure.is_about_credentials() && self.shared.sessions.renew(&session).await {
                    continue;
                }
                let pause = pause.max(retry_after);
                if began.elapsed() + pause >= self.timeout {
                    return Err(failure);
                }
                sleep(pause).await;
            }
        };
        let result = timeout(self.timeout, attempts)
            .await
            .unwrap_or(Err(RequestError::TimedOut));
        // kube does not renew a client certificate that came from a plugin.
        if let Err(RequestError::TimedOut | RequestError::Tls(_)) = result {
            self.reconnect();
        }
        result
    }

    /// One attempt, up to the head of its answer.
    async fn exchange(&self, session: &Session, request: Request<Vec<u8>>) -> Result<Body, Failed> {
        let turn = lock(&self.shared.rate).reserve(Instant::now());
        if !turn.is_zero() {
            sleep(turn).await;
        }
        let began = Instant::now();
        let (head, body) = session
            .client
            .send(request.map(Into::into))
            .await
            .map_err(RequestError::from)?
            .into_parts();
        let text_of = |name| {
            head.headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        *lock(&self.shared.clock) =
            ServerClock::local().checked_by(text_of(header::DATE), began.elapsed());
        if head.status.is_success() {
            session.note_accepted();
            self.shared.has_worked.store(true, Ordering::Relaxed);
            return Ok(body);
        }
        let retry_after = Duration::from_secs(
            text_of(header::RETRY_AFTER)
                .parse::<u32>()
                .unwrap_or(0)
                .into(),
        );
        let body = body.collect_bytes().await.map_err(RequestError::from)?;
        Err(Failed {
            failure: RequestError::of_reply(head.status.as_u16(), &body),
            retry_after,
        })
    }
}

async fn text(body: Body) -> Result<String, RequestError> {
    String::from_utf8(body.collect_bytes().await?.into()).map_err(|_| RequestError::Malformed)
}

fn request(method: Method, path: &str, body: &Value) -> Result<Request<Vec<u8>>, RequestError> {
    let media = if method == Method::PATCH {
        "application/merge-patch+json"
    } else {
        "application/json"
    };
    let bytes = if body.is_null() {
        Vec::new()
    } else {
        body.to_string().into_bytes()
    };
    let builder = Request::builder().method(method).uri(path);
    let builder = builder
        .header(header::ACCEPT, "application/json")
        .header(header::CONTENT_TYPE, media);
    builder
        .body(bytes)
        .map_err(|error| RequestError::Network(error.to_string()))
}
