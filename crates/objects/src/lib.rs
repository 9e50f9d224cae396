//! Kubernetes objects to and from remuda's model.
//!
//! Reading has three stages: `read` finds the objects in a file, `wire` borrows the fields that matter from their
//! JSON, and `decode` turns those into the model. `encode` goes back from the model, and `write` makes a file of it.

mod decode;
mod error;
mod kinds;
mod read;
pub mod text;
mod wire;

pub use decode::Decoder;
pub use error::{DecodeError, SnapshotError};
pub use kinds::{ALL_KINDS, Api, api};
pub use read::{Snapshot, Source, read_snapshot};
