//! The Tinkerbell backend.
