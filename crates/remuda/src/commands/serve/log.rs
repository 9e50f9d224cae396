//! The server's log: lines on standard error, or JSON on standard output.

use jiff::Timestamp;
use remuda_model::event::Event;
use remuda_operator::{Entry, News};
use remuda_report::text;
use serde_json::{Value, json};

use crate::args::Format;
use crate::console;

pub fn writer(format: Format) -> impl Fn(&Entry) + Send + Sync {
    move |entry| {
        let (time, message) = (format!("{:.0}", Timestamp::now()), message(&entry.news));
        match (format, &entry.fleet) {
            (Format::Json, fleet) => {
                let mut object = fields(&entry.news);
                (object["time"], object["fleet"], object["message"]) = (time.into(), json!(fleet), message.into());
                console::print(&format!("{object}\n"));
            }
            (Format::Text, Some(fleet)) => line(&format!("{time}  {fleet}: {message}")),
            (Format::Text, None) => line(&format!("{time}  {message}")),
        }
    }
}

/// A log's collector takes each line for an entry, so these are not wrapped.
fn line(entry: &str) {
    console::aside(&format!("{}\n", text::harmless(entry)));
}

fn message(news: &News) -> String {
    match news {
        News::Event(event @ Event::Blocked { blockers }) => {
            let causes = blockers.iter().map(|blocker| blocker.message.clone());
            Vec::from_iter([text::sentence(event)].into_iter().chain(causes.take(1))).join(" ")
        }
        News::Event(event) => text::sentence(event),
        News::Phase { reason, message, .. } => format!("{reason}: {message}"),
        News::Order(text) | News::Note(text) => text.clone(),
    }
}

fn fields(news: &News) -> Value {
    match news {
        News::Event(event) => serde_json::to_value(event).unwrap_or_default(),
        News::Phase { reason, .. } => json!({"event": "phase", "phase": reason}),
        News::Order(_) => json!({"event": "order"}),
        News::Note(_) => json!({"event": "note"}),
    }
}
