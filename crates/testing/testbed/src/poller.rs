//! A thread that repeats a task until it is dropped.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_millis(150);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Poller {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Poller {
    pub(crate) fn start(mut task: impl FnMut() + Send + 'static) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            loop {
                let start = Instant::now();
                task();
                // moto has one core at most, and the program under test needs it too.
                let pause = (start.elapsed() * 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        });
        Self {
            stop,
            thread: Some(thread),
        }
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let failed = self
            .thread
            .take()
            .is_some_and(|thread| thread.join().is_err());
        assert!(!failed || thread::panicking(), "a testbed thread panicked");
    }
}
