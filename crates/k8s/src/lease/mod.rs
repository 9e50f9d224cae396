//! The Lease that admits one writer.

mod api;
mod tenure;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fmt, process, thread};

use jiff::Timestamp;
use remuda_engine::{Fault, Fence};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::backoff::CONFLICT_ATTEMPTS;
use crate::failure::one_line;
use crate::{Connection, lock};
use api::{Found, LeaseApi, Spec, TIMEOUT};
use tenure::{DURATION, Moment, Tenure};

const RENEW_EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// A Lease that this process holds and renews in the background. Dropping it releases it.
pub struct Lease {
    claim: Acquisition,
    tenure: Arc<Mutex<Tenure>>,
    renewer: JoinHandle<()>,
    connection: Connection,
}

impl Connection {
    /// Takes the Lease of this name in `kube-system`.
    ///
    /// While another holds it, `on_wait` gets the holder and the time left, several times a second, and may
    /// return false to give up (a `Conflict`). If the holder renews it, that is `Fatal`.
    pub fn lease(
        &self,
        name: &str,
        mut on_wait: impl FnMut(&str, Duration) -> bool,
    ) -> Result<Lease, Fault> {
        let api = LeaseApi::new(&self.client, name);
        let mut first_seen: Option<(Spec, Instant)> = None;
        let mut last_fault = Fault::Conflict(format!("{api} keeps changing"));
        for _ in 0..CONFLICT_ATTEMPTS {
            let found = loop {
                let found = self.block_on(api.read())?;
                let Some(spec) = found
                    .as_ref()
                    .map(|found| &found.spec)
                    .filter(|spec| spec.is_held())
                else {
                    break found;
                };
                // The holder's clock may differ from ours, so only a change counts, not what `renewTime` says.
                let (first, since) =
                    first_seen.get_or_insert_with(|| (spec.clone(), Instant::now()));
                let holder = spec.holder();
                if first != spec {
                    return Err(Fault::Fatal(format!(
                        "another run by {holder} holds {api}; wait for it to end, or stop it"
                    )));
                }
                let Some(left) = spec.duration().checked_sub(since.elapsed()) else {
                    break found;
                };
                if !on_wait(&holder, left) {
                    return Err(Fault::Conflict(format!(
                        "gave up waiting for {api}, held by {holder}"
                    )));
                }
                thread::sleep(left.min(LOOK_EVERY));
            };
            let claim = Acquisition {
                api: api.clone(),
                holder: identity(),
                acquired: stamp(Timestamp::now()),
            };
            let began = Moment::now();
            match self.block_on(claim.take(found.as_ref())) {
                Ok(()) => return Ok(Lease::keep(self, claim, began)),
                Err(Fault::Conflict(_)) => {}
                Err(fault @ Fault::Transient(_)) => last_fault = fault,
                Err(fault) => return Err(fault),
            }
        }
        Err(last_fault)
    }

    /// See [`Objects::lease`](remuda_engine::Objects::lease).
    pub(crate) fn lease_as_fence(
        &self,
        name: &str,
        on_wait: &mut dyn FnMut(&str, Duration),
    ) -> Result<Fence, Fault> {
        let lease = self.lease(name, |holder, left| {
            on_wait(holder, left);
            true
        })?;
        Ok(Fence::new(move || lease.check()))
    }

    /// Who holds the Lease, unless by the API server's clock it has lapsed. Only taking it settles that.
    pub fn lease_holder(&self, name: &str) -> Result<Option<String>, Fault> {
        let api = LeaseApi::new(&self.client, name);
        let spec = self.block_on(api.read())?.map(|found| found.spec);
        Ok(spec
            .filter(|spec| spec.is_held() && !spec.looks_lapsed(self.now()))
            .map(|spec| spec.holder()))
    }
}

impl Lease {
    /// This process, as the Lease names it.
    pub fn holder(&self) -> &str {
        &self.claim.holder
    }

    /// Whether a write may be sent now: `Transient` while renewals are overdue, `LeaseLost` once another holder
    /// was seen or a minute has passed without one.
    pub fn check(&self) -> Result<(), Fault> {
        lock(&self.tenure).check(Moment::now())
    }

    /// [`Lease::check`], for others to keep.
    pub(crate) fn fence(&self) -> Fence {
        let tenure = Arc::clone(&self.tenure);
        Fence::new(move || lock(&tenure).check(Moment::now()))
    }

    fn keep(connection: &Connection, claim: Acquisition, renewed: Moment) -> Lease {
        let tenure = Arc::new(Mutex::new(Tenure::Held {
            renewed,
            trouble: None,
        }));
        let renewer = connection
            .runtime()
            .spawn(renew(claim.clone(), Arc::clone(&tenure)));
        Lease {
            claim,
            tenure,
            renewer,
            connection: connection.clone(),
        }
    }
}

impl remuda_engine::LeaderLease for Lease {
    fn holder(&self) -> &str {
        self.holder()
    }

    fn check(&self) -> Result<(), Fault> {
        self.check()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewer.abort();
        if matches!(*lock(&self.tenure), Tenure::Held { .. }) {
            // If this fails, the Lease lapses by itself.
            let release = self.claim.update(json!({"holderIdentity": null}));
            _ = self
                .connection
                .block_on(async { timeout(TIMEOUT, release).await });
        }
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, held by {}", self.claim.api, self.claim.holder)
    }
}

async fn renew(claim: Acquisition, tenure: Arc<Mutex<Tenure>>) {
    let mut pause = RENEW_EVERY;
    loop {
        sleep(pause).await;
        if matches!(*lock(&tenure), Tenure::Lost(_)) {
            return;
        }
        let began = Moment::now();
        let outcome = claim.renew().await;
        pause = if outcome.is_ok() {
            RENEW_EVERY
        } else {
            RETRY_AFTER
        };
        lock(&tenure).note(began, outcome);
    }
}

/// One taking of a Lease. The time tells it from another by a process of the same name, as in a restarted pod.
#[derive(Clone)]
struct Acquisition {
    api: LeaseApi,
    holder: String,
    acquired: String,
}

impl Acquisition {
    async fn take(&self, found: Option<&Found>) -> Result<(), Fault> {
        let spec = json!({
            "holderIdentity": self.holder,
            "leaseDurationSeconds": DURATION.as_secs(),
            "acquireTime": self.acquired,
            "renewTime": self.now(),
            "leaseTransitions": found.map_or(0, |found| found.spec.lease_transitions.saturating_add(1)),
        });
        match self.api.write(found, &spec).await {
            // Only the answer may have been lost, and then nobody could have the Lease until it lapsed.
            Err(fault @ Fault::Transient(_)) => self.renew().await.or(Err(fault)),
            outcome => outcome,
        }
    }

    async fn renew(&self) -> Result<(), Fault> {
        self.update(json!({"renewTime": self.now()})).await
    }

    /// By the API server's clock, which those who read the Lease share.
    fn now(&self) -> String {
        stamp(
            Timestamp::from_millisecond(self.api.client.clock().now().0)
                .unwrap_or_else(|_| Timestamp::now()),
        )
    }

    /// Changes the Lease's spec, if it is still ours.
    async fn update(&self, spec: Value) -> Result<(), Fault> {
        let api = &self.api;
        let mut outcome = Ok(());
        for _ in 0..CONFLICT_ATTEMPTS {
            let Some(found) = api.read().await? else {
                return Err(Fault::LeaseLost(format!("{api} was deleted")));
            };
            if !found.spec.is_held() {
                return Err(Fault::LeaseLost(format!(
                    "{api} was released by someone else"
                )));
            }
            if found.spec.holder_identity != self.holder
                || found.spec.acquire_time.as_ref() != Some(&self.acquired)
            {
                return Err(Fault::LeaseLost(format!(
                    "{api} was taken by {}",
                    found.spec.holder()
                )));
            }
            outcome = api.write(Some(&found), &spec).await;
            if !matches!(outcome, Err(Fault::Conflict(_))) {
                break;
            }
        }
        outcome
    }
}

/// The time as a Lease holds it, with exactly six decimals.
fn stamp(time: Timestamp) -> String {
    format!("{time:.6}")
}

pub(crate) fn identity() -> String {
    let user = ["USER", "LOGNAME", "USERNAME"]
        .iter()
        .find_map(|key| env::var(key).ok().filter(|name| !name.is_empty()));
    let host = hostname::get().map_or_else(
        |_| "unknown".to_owned(),
        |host| host.to_string_lossy().into_owned(),
    );
    one_line(&format!(
        "{}@{host} (pid {})",
        user.as_deref().unwrap_or("remuda"),
        process::id()
    ))
}
