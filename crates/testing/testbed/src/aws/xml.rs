//! The XML of AWS's query protocols.

use roxmltree::{Document, Node};
use serde_json::Value;

/// The root's content as JSON: runs of `item` or `member` become arrays, and leaves strings.
pub(super) fn to_json(xml: &str) -> Option<Value> {
    Some(convert(Document::parse(xml).ok()?.root_element()))
}

fn convert(element: Node) -> Value {
    let children = || element.children().filter(Node::is_element);
    match children().next().map(|first| first.tag_name().name()) {
        None => element.text().unwrap_or_default().into(),
        Some("item" | "member") => children().map(convert).collect(),
        Some(_) => children()
            .map(|child| (child.tag_name().name(), convert(child)))
            .collect(),
    }
}

pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
