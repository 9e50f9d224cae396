//! Which known name a mistyped one was meant to be.

pub use remuda_objects::spelling::{folded, nearest, suggest};
