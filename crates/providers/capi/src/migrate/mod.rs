//! From a MachineDeployment to a MachinePool.
//!
//! A [`Preview`] checks and rehearses it, and the engine drives the [`Migration`]. Every write is safe to repeat, and
//! the [`Journal`] is written before the stage that it names.

mod by_hand;
mod decide;
mod fit;
mod fitness;
mod journal;
mod migration_state;
mod preflight;
mod prepare;
mod preview;
mod request;
mod run;
mod target;
mod whole;

pub use by_hand::by_hand;
pub use fit::Fit;
pub use journal::{Journal, MigrationStage};
pub use migration_state::MigrationState;
pub use prepare::{GateChange, OperatorChange};
pub use preview::{Preview, WorkloadReading};
pub use request::MigrationRequest;
pub use run::Migration;
pub use target::TargetPool;
