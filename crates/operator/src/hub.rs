//! What the threads of one server share.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use remuda_model::event::Event;

use remuda_provider::Registry;

use crate::autoscaler::Board;
use crate::keeper::{Phase, Report};
use crate::lock;
use crate::monitor::Counters;

/// How many entries are kept for the operator to post.
const BACKLOG: usize = 200;

/// One line of the log.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// `None` for the server itself.
    pub fleet: Option<String>,
    pub news: News,
}

/// Something that happened.
#[derive(Debug, Clone, PartialEq)]
pub enum News {
    /// In a run.
    Event(Event),
    /// An autoscaler's order has been recorded.
    Order(String),
    /// The Fleet is in another phase.
    Phase {
        reason: &'static str,
        is_trouble: bool,
        message: String,
    },
    Note(String),
}

/// How far a Fleet must have come for the server to be ready.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Milestone {
    /// Its keeper has looked at it.
    Seen,
    /// Its keeper has also finished the change that it found, if it could.
    AtRest,
}

impl Milestone {
    fn is_reached_in(self, phase: &Phase) -> bool {
        self == Milestone::Seen || !matches!(phase, Phase::Changing(_))
    }
}

/// The state of one server.
pub struct Hub {
    pub providers: &'static Registry,
    pub board: Board,
    pub(crate) counters: Counters,
    leading: AtomicBool,
    ready: AtomicBool,
    /// The Fleets whose reports make the server ready.
    awaited: Mutex<Option<(Milestone, Vec<String>)>>,
    stopping: AtomicBool,
    reports: Mutex<BTreeMap<String, Report>>,
    backlog: Mutex<VecDeque<Entry>>,
    log: Box<dyn Fn(&Entry) + Send + Sync>,
}

impl Hub {
    /// A server that neither leads nor is ready yet.
    pub fn new(providers: &'static Registry, log: impl Fn(&Entry) + Send + Sync + 'static) -> Hub {
        let (board, counters, leading, ready, awaited, stopping, reports, backlog) = Default::default();
        Hub { providers, board, counters, leading, ready, awaited, stopping, reports, backlog, log: Box::new(log) }
    }

    /// Whether this server may act. One that may not still answers an autoscaler.
    pub fn is_leading(&self) -> bool {
        self.leading.load(Ordering::Relaxed)
    }

    /// Says whether this server may act.
    pub fn set_leading(&self, leading: bool) {
        self.leading.store(leading, Ordering::Relaxed);
    }

    /// Whether the awaited Fleets have all reached their milestone. Once it is, it stays so.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    /// From now on the server is ready.
    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    /// For a server of one Fleet: it is ready by the time that it logs the Fleet's first phase.
    pub fn set_ready_with(&self, fleet: &str) {
        self.set_ready_at(Milestone::Seen, [fleet.to_owned()]);
    }

    /// Names the Fleets to wait for, in place of any others. The server is ready by the time that it logs the phase
    /// with which the last of them reaches the milestone.
    pub fn set_ready_at(&self, milestone: Milestone, fleets: impl IntoIterator<Item = String>) {
        *lock(&self.awaited) = Some((milestone, fleets.into_iter().collect()));
        self.check_readiness();
    }

    fn check_readiness(&self) {
        let Some((milestone, fleets)) = &*lock(&self.awaited) else { return };
        let reports = lock(&self.reports);
        if fleets.iter().all(|fleet| reports.get(fleet).is_some_and(|it| milestone.is_reached_in(&it.phase))) {
            self.set_ready();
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

    /// Logs something.
    pub fn tell(&self, fleet: Option<&str>, news: News) {
        let entry = Entry { fleet: fleet.map(str::to_owned), news };
        (self.log)(&entry);
        self.counters.count(&entry);
        if crate::operator::is_worth_an_event(&entry.news) {
            let mut backlog = lock(&self.backlog);
            backlog.push_back(entry);
            if backlog.len() > BACKLOG {
                backlog.pop_front();
            }
        }
    }

    /// Logs a sentence about the server itself.
    pub fn note(&self, text: impl ToString) {
        self.tell(None, News::Note(text.to_string()));
    }

    /// Where a Fleet stands, once its keeper has looked.
    pub fn report(&self, fleet: &str) -> Option<Report> {
        lock(&self.reports).get(fleet).cloned()
    }

    pub(crate) fn reports(&self) -> BTreeMap<String, Report> {
        lock(&self.reports).clone()
    }

    /// Stores where a Fleet stands, and logs a change of phase.
    pub(crate) fn publish(&self, fleet: &str, report: Report) {
        let news = report.phase.news();
        let earlier = lock(&self.reports).insert(fleet.to_owned(), report);
        self.check_readiness();
        if earlier.is_none_or(|it| it.phase.news() != news) {
            self.tell(Some(fleet), news);
        }
    }

    pub(crate) fn forget(&self, fleet: &str) {
        lock(&self.reports).remove(fleet);
        self.board.withdraw(fleet);
    }

    pub(crate) fn take_backlog(&self) -> VecDeque<Entry> {
        std::mem::take(&mut lock(&self.backlog))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Weak};

    use remuda_conformance::PROVIDERS;

    use super::*;

    /// Whether the server is ready as it logs each of these phases.
    fn readiness(milestone: Milestone, awaited: &[&str], phases: &[(&str, Phase)]) -> Vec<bool> {
        let readiness = Arc::new(Mutex::new(Vec::new()));
        let hub = Arc::new_cyclic(|hub: &Weak<Hub>| {
            let (hub, readiness) = (hub.clone(), Arc::clone(&readiness));
            Hub::new(&PROVIDERS, move |_| lock(&readiness).push(hub.upgrade().unwrap().is_ready()))
        });
        hub.set_ready_at(milestone, awaited.iter().map(|it| it.to_string()));
        for (fleet, phase) in phases {
            hub.publish(fleet, Report { revision: 0, phase: phase.clone(), pools: Vec::new() });
        }
        lock(&readiness).clone()
    }

    #[test]
    fn a_server_is_ready_for_good_when_it_logs_the_last_awaited_phase() {
        let changing = || Phase::Changing(Default::default());
        let phases = [("lab", Phase::Settled), ("shop", changing()), ("shop", Phase::Settled), ("shop", changing())];
        assert_eq!(readiness(Milestone::Seen, &["shop", "lab"], &phases), [false, true, true, true]);
        assert_eq!(readiness(Milestone::AtRest, &["shop"], &phases), [false, false, true, true]);
    }

    #[test]
    fn a_server_with_no_fleets_is_ready_once_it_knows_that() {
        let hub = Hub::new(&PROVIDERS, |_| {});
        assert!(!hub.is_ready());
        hub.set_ready_at(Milestone::Seen, []);
        assert!(hub.is_ready());
    }
}
