//! YAML to JSON text, so that one reader serves both.

use std::ops::Range;

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError};
use rustc_hash::FxHashMap;

use crate::error::Problem;

/// A line and a column, both from 1.
type Position = (usize, usize);

/// One JSON value for each document.
pub(super) fn to_json(yaml: &str) -> Result<String, (Position, Problem)> {
    convert(yaml, usize::MAX).map(|(json, _)| json)
}

/// Where in the YAML a byte of its JSON came from. Only errors need this, so it converts again and keeps no map.
pub(super) fn position(yaml: &str, offset: usize) -> Position {
    convert(yaml, offset).map_or((1, 1), |(_, position)| position)
}

/// Converts until the JSON is longer than `stop_after`. Also returns the position of the last node written.
fn convert(yaml: &str, stop_after: usize) -> Result<(String, Position), (Position, Problem)> {
    let mut writer = Writer { longest: yaml.len().saturating_mul(20).max(1 << 20), ..Writer::default() };
    let mut position = (1, 1);
    for event in Parser::new_from_str(yaml) {
        let (event, span) = event.map_err(|error| syntax_error(yaml, &error))?;
        if event.is_node() {
            position = position_of(&span.start);
        }
        writer.write(event).map_err(|feature| (position, Problem::YamlFeature(feature)))?;
        if writer.json.len() > stop_after {
            break;
        }
    }
    Ok((writer.json, position))
}

fn position_of(marker: &Marker) -> Position {
    (marker.line(), marker.col() + 1)
}

fn syntax_error(yaml: &str, error: &ScanError) -> (Position, Problem) {
    let position = position_of(error.marker());
    let in_unfinished_line = !yaml.ends_with('\n') && position.0 >= yaml.lines().count();
    (position, if in_unfinished_line { Problem::Truncated } else { Problem::Yaml })
}

#[derive(Default)]
struct Writer {
    json: String,
    /// Aliases of aliases could otherwise fill the memory.
    longest: usize,
    open: Vec<Collection>,
    anchors: FxHashMap<usize, Range<usize>>,
    /// The first key of the document.
    first_key: Option<String>,
}

struct Collection {
    is_mapping: bool,
    /// Its elements so far, or its keys and values.
    nodes: usize,
    start: usize,
    anchor: usize,
}

impl Writer {
    /// Fails with the name of a feature that JSON has no place for.
    fn write(&mut self, event: Event) -> Result<(), &'static str> {
        let is_key = self.open.last().is_some_and(|open| open.is_mapping && open.nodes % 2 == 0);
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                if is_key && is_plain && value == "<<" {
                    return Err("a YAML merge key");
                }
                if is_key && self.open.len() == 1 {
                    self.split_joined_dumps(&value);
                }
                let start = self.start_node();
                let is_text = is_key || !is_plain || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                match literal(&value).filter(|_| !is_text) {
                    Some(literal) => self.json.push_str(literal),
                    None => push_string(&mut self.json, &value),
                }
                self.end_node(anchor_id, start);
            }
            Event::Alias { .. } | Event::SequenceStart { .. } | Event::MappingStart { .. } if is_key => {
                return Err("a YAML key that is not plain text");
            }
            Event::Alias { anchor_id, .. } => {
                let range = self.anchors.get(&anchor_id).ok_or("a YAML alias within its own anchor")?.clone();
                if self.json.len() + range.len() > self.longest {
                    return Err("this many YAML aliases");
                }
                self.start_node();
                self.json.extend_from_within(range);
            }
            Event::SequenceStart { anchor_id, .. } => self.open_collection(false, anchor_id),
            Event::MappingStart { anchor_id, .. } => self.open_collection(true, anchor_id),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                if let Some(closed) = self.open.pop() {
                    self.json.push(if closed.is_mapping { '}' } else { ']' });
                    self.end_node(closed.anchor, closed.start);
                }
            }
            Event::DocumentEnd { .. } => {
                self.json.push('\n');
                self.first_key = None;
            }
            _ => {}
        }
        Ok(())
    }

    /// Dumps that were appended without `---` read as one mapping, in which the first key comes again.
    fn split_joined_dumps(&mut self, key: &str) {
        match (&self.first_key, self.open.last_mut()) {
            (Some(first), Some(document)) if first == key => {
                self.json.push_str("}\n{");
                document.nodes = 0;
            }
            (None, _) => self.first_key = Some(key.to_owned()),
            _ => {}
        }
    }

    fn open_collection(&mut self, is_mapping: bool, anchor: usize) {
        let start = self.start_node();
        self.json.push(if is_mapping { '{' } else { '[' });
        self.open.push(Collection { is_mapping, nodes: 0, start, anchor });
    }

    /// Writes what separates a node from the one before, and returns where it starts.
    fn start_node(&mut self) -> usize {
        if let Some(parent) = self.open.last_mut() {
            if parent.nodes > 0 {
                self.json.push(if parent.is_mapping && parent.nodes % 2 == 1 { ':' } else { ',' });
            }
            parent.nodes += 1;
        }
        self.json.len()
    }

    fn end_node(&mut self, anchor: usize, start: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, start..self.json.len());
        }
    }
}

/// The JSON for a plain scalar that is not a string. Numbers keep their spelling.
fn literal(plain: &str) -> Option<&str> {
    match plain {
        "" | "~" | "null" | "Null" | "NULL" => Some("null"),
        "true" | "false" => Some(plain),
        _ if !plain.starts_with(|c: char| c.is_ascii_digit() || c == '-') => None,
        _ => serde_json::from_str::<serde_json::Number>(plain).is_ok().then_some(plain),
    }
}

fn push_string(json: &mut String, text: &str) {
    if text.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        json.push_str(&serde_json::Value::from(text).to_string());
    } else {
        json.extend(["\"", text, "\""]);
    }
}
