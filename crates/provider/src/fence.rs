//! Keeps a process that has lost its Lease from finishing a step that it had begun.

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use crate::Fault;

type MayWrite = dyn Fn() -> Result<(), Fault> + Send + Sync;

/// Says whether this process may still write. The default always says yes.
#[derive(Clone, Default)]
pub struct Fence(Option<Arc<MayWrite>>);

impl Fence {
    /// A fence that asks this, which must be quick.
    pub fn new(check: impl Fn() -> Result<(), Fault> + Send + Sync + 'static) -> Fence {
        Fence(Some(Arc::new(check)))
    }

    /// A fence that is open while all of these are.
    pub fn all(fences: Vec<Fence>) -> Fence {
        Fence::new(move || fences.iter().try_for_each(Fence::check))
    }

    /// Whether a write may be sent now.
    pub fn check(&self) -> Result<(), Fault> {
        self.0.as_ref().map_or(Ok(()), |check| check())
    }

    /// Does work of several calls, and drops it wherever it wakes to a closed fence. Without this, a process that was
    /// stopped between a read and a write would send that write, however long ago the read was.
    pub async fn around<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.check()?;
            work.as_mut().poll(context)
        })
        .await
    }
}

impl fmt::Debug for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fence").field(&self.check()).finish()
    }
}
