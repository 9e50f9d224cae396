//! The server's log.

use remuda_model::event::Event;
use remuda_report::text;
use serde_json::{Value, json};

/// The `tracing` target of the documented log. Each event has `message`, `json` (an object with the entry's other
/// fields) and, unless it is about the server itself, `fleet`.
pub const LOG_TARGET: &str = "remuda::serve";

/// Something that happened.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum LogEntry {
    /// In a run.
    Event(Event),
    /// An autoscaler's order has been recorded.
    Order(String),
    /// The Fleet is in another phase.
    Phase {
        reason: &'static str,
        is_trouble: bool,
        message: String,
    },
    Note(String),
}

/// Logs a sentence about the server itself.
pub fn note(text: impl ToString) {
    LogEntry::Note(text.to_string()).write(None);
}

impl LogEntry {
    pub(crate) fn write(&self, fleet: Option<&str>) {
        let fleet = fleet.map(tracing::field::display);
        tracing::info!(target: LOG_TARGET, fleet, json = %self.fields(), "{}", self.message());
    }

    fn message(&self) -> String {
        match self {
            LogEntry::Event(event @ Event::Blocked { blockers }) if !blockers.is_empty() => {
                format!("{} {}", text::sentence(event), blockers[0].message)
            }
            LogEntry::Event(event) => text::sentence(event),
            LogEntry::Phase {
                reason, message, ..
            } => format!("{reason}: {message}"),
            LogEntry::Order(text) | LogEntry::Note(text) => text.clone(),
        }
    }

    fn fields(&self) -> Value {
        match self {
            LogEntry::Event(event) => serde_json::to_value(event).unwrap_or_default(),
            LogEntry::Phase { reason, .. } => json!({"event": "phase", "phase": reason}),
            LogEntry::Order(_) => json!({"event": "order"}),
            LogEntry::Note(_) => json!({"event": "note"}),
        }
    }
}
