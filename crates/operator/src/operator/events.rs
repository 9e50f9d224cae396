//! Kubernetes Events about a Fleet resource.

use jiff::Timestamp;
use remuda_model::event::Event;
use serde_json::{Value, json};

use super::resource::Resource;
use super::status::to_the_second;
use crate::LogEntry;
use crate::reconciler::clipped;

/// The reason, whether it is a warning, and the message. A line for each pod or node would drown the rest.
fn describe(entry: &LogEntry) -> Option<(&'static str, bool, String)> {
    Some(match entry {
        LogEntry::Phase {
            reason: "Standby", ..
        }
        | LogEntry::Note(_) => return None,
        LogEntry::Phase {
            reason,
            is_trouble,
            message,
        } => (reason, *is_trouble, message.clone()),
        LogEntry::Order(what) => ("Scaled", false, what.clone()),
        LogEntry::Event(event) => {
            let (reason, is_trouble) = match event {
                Event::PoolStarted { .. } => ("PoolStarted", false),
                Event::PoolGrown { .. } => ("PoolGrown", false),
                Event::CanaryPassed { .. } => ("CanaryPassed", false),
                Event::PoolFinished { .. } => ("PoolFinished", false),
                Event::CanaryFailed { .. } => ("CanaryFailed", true),
                Event::RollingBack { .. } => ("RollingBack", true),
                Event::Repairing { .. } => ("Repairing", true),
                _ => return None,
            };
            (reason, is_trouble, remuda_report::text::sentence(event))
        }
    })
}

pub(crate) fn is_worth_an_event(entry: &LogEntry) -> bool {
    describe(entry).is_some()
}

pub(super) fn event(resource: &Resource, entry: &LogEntry, now: Timestamp) -> Option<Value> {
    let ((reason, is_trouble, message), now) = (describe(entry)?, to_the_second(now));
    Some(json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": format!("{}-", resource.name())},
        "involvedObject": {
            "apiVersion": "remuda.dev/v1",
            "kind": "Fleet",
            "name": resource.name(),
            "uid": resource.value["metadata"]["uid"],
        },
        "type": if is_trouble { "Warning" } else { "Normal" },
        "reason": reason,
        "message": clipped(&message),
        "source": {"component": "remuda"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }))
}
