//! The Fleet file and its diagnostics.
