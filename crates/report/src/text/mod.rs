//! Output for a terminal or a log. It fits 80 columns, unless a single name or quoted word is wider.
//!
//! Reports end with a newline, or are empty. [`event`] and [`progress`] have none.

mod event;
mod findings;
mod history;
mod outline;
mod page;
mod plan;
mod shell;
mod status;

pub use event::{event, progress, sentence};
pub use findings::{blockers, check, warnings};
pub use history::history;
pub use outline::{commands, joined, lines, sentences};
pub use plan::{assumptions, changes, checks, plan, rehearsal};
pub use status::status;

pub use crate::words::harmless;

/// How text is decorated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Style {
    /// Whether to use ANSI colours. The words are the same without them.
    pub colour: bool,
}
