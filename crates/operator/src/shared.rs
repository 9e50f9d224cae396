//! What the threads of one server share.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use remuda_provider::Registry;

use crate::autoscaler::GroupCache;
use crate::lock;
use crate::log::LogEntry;
use crate::monitor::Counters;
use crate::reconciler::{FleetPhase, Report};

/// How many entries are kept for the operator to post.
const BACKLOG: usize = 200;

/// How far a Fleet must have come for the server to be ready.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Milestone {
    /// Its reconciler has looked at it.
    Seen,
    /// Its reconciler has also finished the change that it found, if it could.
    AtRest,
}

impl Milestone {
    fn is_reached_in(self, phase: &FleetPhase) -> bool {
        self == Milestone::Seen || !matches!(phase, FleetPhase::Changing(_))
    }
}

/// The state of one server. At first it neither leads nor is ready.
pub struct SharedState {
    pub(crate) providers: &'static Registry,
    pub(crate) groups: GroupCache,
    pub(crate) counters: Counters,
    leading: AtomicBool,
    ready: AtomicBool,
    /// The Fleets whose reports make the server ready.
    awaited: Mutex<Option<(Milestone, Vec<String>)>>,
    stopping: AtomicBool,
    reports: Mutex<BTreeMap<String, Report>>,
    backlog: Mutex<VecDeque<(String, LogEntry)>>,
}

impl SharedState {
    pub fn new(providers: &'static Registry) -> SharedState {
        SharedState {
            providers,
            groups: GroupCache::default(),
            counters: Counters::default(),
            leading: false.into(),
            ready: false.into(),
            awaited: Mutex::default(),
            stopping: false.into(),
            reports: Mutex::default(),
            backlog: Mutex::default(),
        }
    }

    /// Whether this server may act. One that may not still answers an autoscaler.
    pub(crate) fn is_leading(&self) -> bool {
        self.leading.load(Ordering::Relaxed)
    }

    /// Says whether this server may act.
    pub(crate) fn set_leading(&self, leading: bool) {
        self.leading.store(leading, Ordering::Relaxed);
    }

    /// Whether the awaited Fleets have all reached their milestone. Once it is, it stays so.
    pub(crate) fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    /// Names the Fleets to wait for, in place of any others. The server is ready by the time that it logs the phase
    /// with which the last of them reaches the milestone.
    pub fn set_ready_at(&self, milestone: Milestone, fleets: impl IntoIterator<Item = String>) {
        *lock(&self.awaited) = Some((milestone, fleets.into_iter().collect()));
        self.check_readiness();
    }

    fn check_readiness(&self) {
        let Some((milestone, fleets)) = &*lock(&self.awaited) else {
            return;
        };
        let reports = lock(&self.reports);
        if fleets.iter().all(|fleet| {
            reports
                .get(fleet)
                .is_some_and(|report| milestone.is_reached_in(&report.phase))
        }) {
            self.ready.store(true, Ordering::Relaxed);
        }
    }

    /// Whether the server has been asked to stop.
    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// Asks the server to stop. Returns whether it had been asked before.
    pub fn stop(&self) -> bool {
        self.stopping.swap(true, Ordering::Relaxed)
    }

    /// Runs `main`, with `side` on another thread. However `main` ends, the server then stops, so that a panic cannot
    /// leave it half alive.
    pub fn run_beside<T>(&self, side: impl FnOnce() + Send, main: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            scope.spawn(side);
            let result = catch_unwind(AssertUnwindSafe(main));
            self.stop();
            result.unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    /// Logs and counts something that happened to a Fleet.
    pub(crate) fn log(&self, fleet: &str, entry: LogEntry) {
        entry.write(Some(fleet));
        self.counters.count(fleet, &entry);
        if crate::operator::is_worth_an_event(&entry) {
            let mut backlog = lock(&self.backlog);
            backlog.push_back((fleet.to_owned(), entry));
            if backlog.len() > BACKLOG {
                backlog.pop_front();
            }
        }
    }

    /// Where a Fleet stands, once its reconciler has looked.
    pub(crate) fn report(&self, fleet: &str) -> Option<Report> {
        lock(&self.reports).get(fleet).cloned()
    }

    pub(crate) fn reports(&self) -> BTreeMap<String, Report> {
        lock(&self.reports).clone()
    }

    /// Stores where a Fleet stands, and logs a change of phase.
    pub(crate) fn publish(&self, fleet: &str, report: Report) {
        let entry = report.phase.log_entry();
        let earlier = lock(&self.reports).insert(fleet.to_owned(), report);
        self.check_readiness();
        if earlier.is_none_or(|earlier| earlier.phase.log_entry() != entry) {
            self.log(fleet, entry);
        }
    }

    pub(crate) fn forget(&self, fleet: &str) {
        lock(&self.reports).remove(fleet);
        self.groups.withdraw(fleet);
    }

    pub(crate) fn take_backlog(&self) -> VecDeque<(String, LogEntry)> {
        std::mem::take(&mut lock(&self.backlog))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

    use remuda_conformance::PROVIDERS;

    use super::*;

    /// Notes at each line of the log whether the server is ready.
    struct Probe(Arc<SharedState>, Arc<Mutex<Vec<bool>>>);

    impl<S: tracing::Subscriber> Layer<S> for Probe {
        fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
            lock(&self.1).push(self.0.is_ready());
        }
    }

    /// Whether the server is ready as it logs each of these phases.
    fn readiness(
        milestone: Milestone,
        awaited: &[&str],
        phases: &[(&str, FleetPhase)],
    ) -> Vec<bool> {
        let readiness = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::new(SharedState::new(&PROVIDERS));
        let probe =
            tracing_subscriber::registry().with(Probe(Arc::clone(&shared), Arc::clone(&readiness)));
        let _guard = tracing::subscriber::set_default(probe);
        shared.set_ready_at(milestone, awaited.iter().map(|fleet| fleet.to_string()));
        for (fleet, phase) in phases {
            shared.publish(
                fleet,
                Report {
                    revision: 0,
                    phase: phase.clone(),
                    pools: Vec::new(),
                },
            );
        }
        lock(&readiness).clone()
    }

    #[test]
    fn a_server_is_ready_for_good_when_it_logs_the_last_awaited_phase() {
        let changing = || FleetPhase::Changing(Default::default());
        let phases = [
            ("lab", FleetPhase::Settled),
            ("shop", changing()),
            ("shop", FleetPhase::Settled),
            ("shop", changing()),
        ];
        assert_eq!(
            readiness(Milestone::Seen, &["shop", "lab"], &phases),
            [false, true, true, true]
        );
        assert_eq!(
            readiness(Milestone::AtRest, &["shop"], &phases),
            [false, false, true, true]
        );
    }

    #[test]
    fn a_server_with_no_fleets_is_ready_once_it_knows_that() {
        let shared = SharedState::new(&PROVIDERS);
        assert!(!shared.is_ready());
        shared.set_ready_at(Milestone::Seen, []);
        assert!(shared.is_ready());
    }
}
