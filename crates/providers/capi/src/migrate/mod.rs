//! From a MachineDeployment to a MachinePool: what each stage reads and writes in the management cluster.
//!
//! Every write is safe to repeat, and the [`Journal`] is written before the stage that it names. Draining and waiting
//! are the caller's.

mod fitness;
mod journal;
mod preflight;
mod prepare;
mod scene;
mod target;

pub use journal::{Journal, Stage};
pub use prepare::{GateChange, OperatorChange};
pub use scene::Scene;
pub use target::Target;
