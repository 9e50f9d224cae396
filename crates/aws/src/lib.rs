//! The AWS backends.
