//! Passes servers on from one test to the next, as starting them is most of a short test.

use std::any::Any;
use std::cell::RefCell;
use std::sync::{Arc, Mutex, PoisonError, Weak};

type Idle<T> = Mutex<Vec<Arc<T>>>;

/// The idle servers of one kind. They end with the last test that has such a server.
pub(crate) struct Pool<T>(Mutex<Weak<Idle<T>>>);

/// A test's server. Once this is dropped, the server ends or goes to its pool.
pub(crate) struct Loan<T: 'static> {
    pub server: Arc<T>,
    /// `None` if the server is this test's alone.
    idle: Option<Arc<Idle<T>>>,
}

/// A server that becomes idle when this is dropped.
struct Returned<T>(Arc<Idle<T>>, Arc<T>);

thread_local! {
    /// Each test has a thread. Until that ends, something that the test started may still write to its server.
    static RETURNED: RefCell<Vec<Box<dyn Any>>> = RefCell::default();
}

impl<T> Pool<T> {
    pub(crate) const fn new() -> Self {
        Pool(Mutex::new(Weak::new()))
    }

    /// An idle server that `wipe` has made as new, or else a new one.
    pub(crate) fn lend(&self, wipe: impl FnOnce(&T) -> bool, start: impl FnOnce() -> T) -> Loan<T> {
        let mut shared = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&idle);
        drop(shared);
        let used = idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let wiped = used.filter(|server| wipe(server));
        Loan {
            server: wiped.unwrap_or_else(|| Arc::new(start())),
            idle: Some(idle),
        }
    }
}

impl<T> Loan<T> {
    pub(crate) fn unshared(server: T) -> Loan<T> {
        Loan {
            server: Arc::new(server),
            idle: None,
        }
    }
}

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        // A failed test keeps its logs, and the main thread never runs its destructors.
        let may_return = !std::thread::panicking() && std::thread::current().name() != Some("main");
        if let Some(idle) = self
            .idle
            .take()
            .filter(|idle| may_return && Arc::strong_count(idle) > 1)
        {
            let returned = Returned(idle, Arc::clone(&self.server));
            RETURNED.with_borrow_mut(|all| all.push(Box::new(returned)));
        }
    }
}

impl<T> Drop for Returned<T> {
    fn drop(&mut self) {
        let Returned(idle, server) = self;
        idle.lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(Arc::clone(server));
    }
}
