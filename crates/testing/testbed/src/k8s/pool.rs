//! Passes control planes on from one test to the next, as starting one is most of a short test.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::servers::Servers;
use super::wipe::wipe;

type Idle = Mutex<Vec<Arc<Servers>>>;

/// The idle control planes. They end with the last test that holds this.
#[derive(Clone)]
pub(super) struct Pool(Arc<Idle>);

/// Servers that go to the pool when this is dropped.
struct Returned(Pool, Arc<Servers>);

thread_local! {
    /// Each test has a thread. Until that ends, something that the test started may still write to its cluster.
    static RETURNED: RefCell<Vec<Returned>> = RefCell::default();
}

impl Pool {
    pub(super) fn join() -> Pool {
        static SHARED: Mutex<Weak<Idle>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&idle);
        Pool(idle)
    }

    /// Servers whose cluster is as new, if there are any.
    pub(super) fn take(&self) -> Option<Arc<Servers>> {
        let servers = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .pop()?;
        wipe(&servers.admin).then_some(servers)
    }

    pub(super) fn give_back(self, servers: Arc<Servers>) {
        // With no other holder there is no next test, or it would wait for this thread, which may be the main one.
        if Arc::strong_count(&self.0) > 1 && std::thread::current().name() != Some("main") {
            RETURNED.with_borrow_mut(|returned| returned.push(Returned(self, servers)));
        }
    }
}

impl Drop for Returned {
    fn drop(&mut self) {
        let Returned(Pool(idle), servers) = self;
        idle.lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(Arc::clone(servers));
    }
}
