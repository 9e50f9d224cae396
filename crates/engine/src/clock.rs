//! The clocks that a run may go by.

use std::time::Duration;

use remuda_model::event::Event;
use remuda_model::time::Time;

use crate::{Cluster, Fault, Fence, Objects};

/// The longest sleep, so that a run can see a request to stop.
const LONGEST_SLEEP: Duration = Duration::from_millis(200);

/// The time in a cluster, real or simulated.
pub trait Clock {
    fn now(&self) -> Time;

    /// Returns when something may have changed, and by `until` at the latest. It may return early.
    fn wait(&mut self, until: Time);

    /// Takes in what has changed, and fails if the Lease is lost.
    fn refresh(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// See [`Cluster::announce`].
    fn announce(&mut self, _event: &Event, _sentence: &str) {}
}

impl Clock for dyn Cluster + '_ {
    fn announce(&mut self, event: &Event, sentence: &str) {
        Cluster::announce(self, event, sentence);
    }

    fn now(&self) -> Time {
        Cluster::now(self)
    }

    fn wait(&mut self, until: Time) {
        Cluster::wait(self, until);
    }

    fn refresh(&mut self) -> Result<(), Fault> {
        Cluster::refresh(self)
    }
}

/// Virtual time, in which nothing else happens.
impl Clock for Time {
    fn now(&self) -> Time {
        *self
    }

    fn wait(&mut self, until: Time) {
        *self = until.max(*self);
    }
}

/// The real time at an API server that is polled, not watched.
pub struct ServerClock<'a> {
    objects: &'a dyn Objects,
    fence: Fence,
}

impl ServerClock<'_> {
    /// From now on the objects get no write once the fence has closed.
    pub fn new(objects: &dyn Objects, fence: Fence) -> ServerClock<'_> {
        objects.guard(fence.clone());
        ServerClock { objects, fence }
    }
}

impl Clock for ServerClock<'_> {
    fn now(&self) -> Time {
        self.objects.now()
    }

    fn wait(&mut self, until: Time) {
        std::thread::sleep(LONGEST_SLEEP.min(until - self.now()));
    }

    fn refresh(&mut self) -> Result<(), Fault> {
        self.fence.check()
    }
}
