//! Credentials and connections, and their replacement when they stop working.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kube::config::AuthInfo;
use secrecy::ExposeSecret;
use tokio::task::spawn_blocking;

use crate::lock;

/// The least time between two new sessions that may well be in vain, as each runs the credential plugin.
const PAUSE: Duration = Duration::from_secs(10);

/// One set of credentials, and a pool of connections.
pub(super) struct Session {
    pub client: kube::Client,
    /// Whether the server has accepted the credentials since they were last rejected.
    was_accepted: AtomicBool,
}

impl Session {
    fn open(mut config: kube::Config) -> Result<Arc<Session>, kube::Error> {
        config.auth_info = with_present_token(config.auth_info.clone()).unwrap_or(config.auth_info);
        Ok(Arc::new(Session {
            client: config.try_into()?,
            was_accepted: AtomicBool::new(false),
        }))
    }

    pub(super) fn note_accepted(&self) {
        self.was_accepted.store(true, Ordering::Relaxed);
    }
}

/// The session in use, and the way to another.
pub(super) struct Sessions {
    config: kube::Config,
    current: Mutex<Arc<Session>>,
    reopened: Mutex<Instant>,
    /// When rejected credentials were last renewed. It is held while that goes on.
    renewed: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl Sessions {
    pub(super) fn open(config: kube::Config) -> Result<Sessions, kube::Error> {
        let current = Mutex::new(Session::open(config.clone())?);
        Ok(Sessions {
            config,
            current,
            reopened: Mutex::new(Instant::now()),
            renewed: Arc::default(),
        })
    }

    pub(super) fn current(&self) -> Arc<Session> {
        Arc::clone(&lock(&self.current))
    }

    /// Fetches credentials again after the server has rejected a session's, which may be before they were to expire.
    /// Returns whether there are newer ones to try.
    pub(super) async fn renew(self: &Arc<Self>, rejected: &Arc<Session>) -> bool {
        let is_replaced = || !Arc::ptr_eq(rejected, &self.current());
        let mut renewed = Arc::clone(&self.renewed).lock_owned().await;
        let user = &self.config.auth_info;
        let has_source =
            user.exec.is_some() || user.token_file.is_some() || user.auth_provider.is_some();
        let has_just_expired = rejected.was_accepted.swap(false, Ordering::Relaxed);
        if has_source
            && !is_replaced()
            && (has_just_expired || renewed.is_none_or(|at| at.elapsed() >= PAUSE))
        {
            let sessions = Arc::clone(self);
            let renewal = spawn_blocking(move || {
                sessions.replace();
                *renewed = Some(Instant::now());
            });
            _ = renewal.await;
        }
        is_replaced()
    }

    /// Starts afresh in the background.
    pub(super) fn reopen(self: &Arc<Self>) {
        let mut reopened = lock(&self.reopened);
        if reopened.elapsed() >= PAUSE {
            *reopened = Instant::now();
            let sessions = Arc::clone(self);
            spawn_blocking(move || sessions.replace());
        }
    }

    fn replace(&self) {
        if let Ok(session) = Session::open(self.config.clone()) {
            *lock(&self.current) = session;
        }
    }
}

/// The user with the token that kubectl would send now: its file's, or else its own, and trimmed. `None` if that
/// cannot be a header.
pub(crate) fn with_present_token(user: AuthInfo) -> Option<AuthInfo> {
    let in_file = user
        .token_file
        .as_ref()
        .and_then(|path| fs::read_to_string(path).ok());
    let sources = [
        in_file.as_deref(),
        user.token.as_ref().map(ExposeSecret::expose_secret),
    ];
    let token = sources
        .into_iter()
        .flatten()
        .map(str::trim)
        .find(|token| !token.is_empty());
    http::HeaderValue::from_str(token.unwrap_or_default()).ok()?;
    // A clean file is left to kube, which reads it again each minute.
    let token = token
        .filter(|_| token != in_file.as_deref())
        .map(Into::into);
    Some(AuthInfo { token, ..user })
}
