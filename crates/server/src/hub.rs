//! What the threads of one server share.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use remuda_core::event::Event;

use crate::autoscaler::Board;
use crate::keeper::Report;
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

/// The state of one server.
pub struct Hub {
    pub board: Board,
    pub(crate) counters: Counters,
    leading: AtomicBool,
    ready: AtomicBool,
    /// The Fleet whose first report makes the server ready.
    awaited: OnceLock<String>,
    stopping: AtomicBool,
    reports: Mutex<BTreeMap<String, Report>>,
    backlog: Mutex<VecDeque<Entry>>,
    log: Box<dyn Fn(&Entry) + Send + Sync>,
}

impl Hub {
    /// A server that neither leads nor is ready yet.
    pub fn new(log: impl Fn(&Entry) + Send + Sync + 'static) -> Hub {
        let (board, counters, leading, ready, awaited, stopping, reports, backlog) = Default::default();
        Hub { board, counters, leading, ready, awaited, stopping, reports, backlog, log: Box::new(log) }
    }

    /// Whether this server may act. One that may not still answers an autoscaler.
    pub fn is_leading(&self) -> bool {
        self.leading.load(Ordering::Relaxed)
    }

    /// Says whether this server may act.
    pub fn set_leading(&self, leading: bool) {
        self.leading.store(leading, Ordering::Relaxed);
    }

    /// Whether each Fleet that there was at the start has been looked at.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    /// From now on the server is ready.
    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    /// For a server of one Fleet: it is ready by the time that it logs the Fleet's first phase.
    pub fn set_ready_with(&self, fleet: &str) {
        self.awaited.get_or_init(|| fleet.to_owned());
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
        if self.awaited.get().is_some_and(|it| it == fleet) {
            self.set_ready();
        }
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

    use super::*;
    use crate::keeper::Phase;

    #[test]
    fn a_server_of_one_fleet_is_ready_when_it_logs_that_fleets_phase() {
        let readiness = Arc::new(Mutex::new(Vec::new()));
        let hub = Arc::new_cyclic(|hub: &Weak<Hub>| {
            let (hub, readiness) = (hub.clone(), Arc::clone(&readiness));
            Hub::new(move |_| lock(&readiness).push(hub.upgrade().unwrap().is_ready()))
        });
        hub.set_ready_with("shop");
        for fleet in ["other", "shop"] {
            hub.publish(fleet, Report { revision: 0, phase: Phase::Settled, pools: Vec::new() });
        }
        assert_eq!(*lock(&readiness), [false, true]);
    }
}
