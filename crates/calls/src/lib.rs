//! What a run asks of the world outside the cluster: commands, HTTP, PromQL and notices.
//!
//! A URL may be a secret, so no text that leaves this crate holds any part of one.

mod http;
mod listing;
mod notices;
mod runner;
mod shell;
mod urls;

pub use listing::{listed, shown_command};
pub use notices::Notifier;
pub use runner::CallRunner;
pub use urls::{Urls, read_secret};
