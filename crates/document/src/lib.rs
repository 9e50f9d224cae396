//! Files that people write, read with all of their problems reported at once.
//!
//! `yaml` turns text into a tree in which every node knows its position. `shape` reads a tree against a table of
//! fields, and marks what is wrong as invalid. A rule skips invalid values, so that one mistake gives one problem.

pub mod formats;
pub mod kubernetes;
pub mod limits;
pub mod locate;
pub mod manifests;
pub mod problem;
pub mod render;
pub mod reserved;
pub mod rule;
pub mod secrets;
pub mod shape;
pub mod source;
pub mod typed;
pub mod writer;
pub mod yaml;
