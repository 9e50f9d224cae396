//! Writes the parser's events as JSON, with aliases and merge keys resolved.

use std::collections::BTreeMap;
use std::ops::Range;

use granit_parser::{Event, ScalarStyle};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::value::RawValue;

use super::Position;
use crate::error::Problem;
use crate::limits;

#[derive(Default)]
pub(super) struct Writer {
    pub json: String,
    /// Of the latest node, or after a failure of the one at fault.
    pub position: Position,
    open: Vec<Collection>,
    /// Where the keys of the open mappings are, in the JSON and in the YAML.
    keys: Vec<(Range<usize>, Position)>,
    anchors: FxHashMap<usize, String>,
    /// Aliases of aliases could otherwise fill the memory.
    copied: usize,
    documents: usize,
    /// The first key of the document.
    first_key: Option<String>,
}

#[derive(Default)]
struct Collection {
    is_mapping: bool,
    /// Its elements so far, or its keys and values.
    nodes: usize,
    start: usize,
    anchor: usize,
    /// Its first among the writer's keys.
    first_key: usize,
    /// Where the `<<` entry that is being written starts. It is taken out again once it is whole.
    merge_start: Option<usize>,
    /// The entries that `<<` brings in, as JSON.
    merged: Vec<(String, String)>,
}

impl Writer {
    /// Whether the JSON is longer than this, and will stay so.
    pub fn has_passed(&self, length: usize) -> bool {
        self.json.len() > length && self.open.iter().all(|open| open.merge_start.is_none())
    }

    pub fn write(&mut self, event: Event) -> Result<(), Problem> {
        let is_key = self.open.last().is_some_and(|open| open.is_mapping && open.nodes % 2 == 0);
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                if is_key && self.open.len() == 1 {
                    self.split_joined_dumps(&value)?;
                }
                let (before, start) = (self.json.len(), self.start_node());
                let is_text = is_key || !is_plain || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                match literal(&value).filter(|_| !is_text) {
                    Some(literal) => self.json.push_str(literal),
                    None => push_string(&mut self.json, &value),
                }
                match self.open.last_mut().filter(|_| is_key) {
                    Some(mapping) if is_plain && value == "<<" => mapping.merge_start = Some(before),
                    Some(_) => self.keys.push((start..self.json.len(), self.position)),
                    None => {}
                }
                self.end_node(anchor_id, start)
            }
            Event::Alias { .. } | Event::SequenceStart { .. } | Event::MappingStart { .. } if is_key => {
                Err(Problem::YamlFeature("a YAML key that is not plain text"))
            }
            Event::Alias { anchor_id, .. } => {
                let start = self.start_node();
                let json =
                    self.anchors.get(&anchor_id).ok_or(Problem::YamlFeature("a YAML alias within its own anchor"))?;
                self.json.push_str(json);
                self.charge(self.json.len() - start)?;
                self.end_node(0, start)
            }
            Event::SequenceStart { anchor_id, .. } => self.open_collection(false, anchor_id),
            Event::MappingStart { anchor_id, .. } => self.open_collection(true, anchor_id),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.close_collection(),
            Event::DocumentEnd { .. } => {
                self.json.push('\n');
                self.first_key = None;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Dumps that were appended without `---` read as one mapping, in which the first key comes again.
    fn split_joined_dumps(&mut self, key: &str) -> Result<(), Problem> {
        if self.first_key.as_deref() == Some(key) {
            self.close_collection()?;
            self.json.push('\n');
            return self.open_collection(true, 0);
        }
        self.first_key.get_or_insert_with(|| key.to_owned());
        Ok(())
    }

    fn open_collection(&mut self, is_mapping: bool, anchor: usize) -> Result<(), Problem> {
        let start = self.start_node();
        self.json.push(if is_mapping { '{' } else { '[' });
        self.open.push(Collection { is_mapping, start, anchor, first_key: self.keys.len(), ..Collection::default() });
        if self.open.len() > limits::DEPTH { Err(Problem::TooDeep) } else { Ok(()) }
    }

    fn close_collection(&mut self) -> Result<(), Problem> {
        let Some(closed) = self.open.pop() else { return Ok(()) };
        let keys = self.keys[closed.first_key..].iter().map(|(range, position)| (&self.json[range.clone()], *position));
        // kubectl sorts keys, and then no set is needed to see that they differ.
        if !closed.merged.is_empty() || !keys.clone().is_sorted_by(|(a, _), (b, _)| a < b) {
            let (mut seen, mut rest) = (FxHashSet::default(), String::new());
            if let Some((_, position)) = keys.clone().find(|(key, _)| !seen.insert(*key)) {
                self.position = position;
                return Err(Problem::RepeatedKey);
            }
            for (key, value) in &closed.merged {
                let comma = if seen.is_empty() { "" } else { "," };
                if seen.insert(key) {
                    rest.extend([comma, key, ":", value]);
                }
            }
            self.json.push_str(&rest);
        }
        self.keys.truncate(closed.first_key);
        self.json.push(if closed.is_mapping { '}' } else { ']' });
        self.end_node(closed.anchor, closed.start)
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

    fn end_node(&mut self, anchor: usize, start: usize) -> Result<(), Problem> {
        let length = self.json.len() - start;
        if anchor != 0 {
            self.charge(length)?;
            self.anchors.insert(anchor, self.json[start..].to_owned());
        }
        self.documents += usize::from(self.open.is_empty());
        // Counted here too, so that a vast file is refused before all of it is converted.
        if self.open.last().map_or(self.documents, |it| it.nodes) > limits::OBJECTS {
            return Err(if self.open.len() > 2 { Problem::TooManyValues } else { Problem::TooManyObjects });
        }
        let Some(parent) = self.open.last_mut() else { return Ok(()) };
        let Some(merge_start) = parent.merge_start.take_if(|_| parent.nodes % 2 == 0) else { return Ok(()) };
        let entries =
            entries_of(&self.json[start..]).ok_or(Problem::Expected("a map, or a list of maps, after `<<`"))?;
        let cost = length + entries.len() * size_of::<(String, String)>();
        parent.merged.extend(entries);
        parent.nodes -= 2;
        self.json.truncate(merge_start);
        self.charge(cost)
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Problem> {
        self.copied += bytes;
        if self.copied > limits::COPIED_BYTES { Err(Problem::TooManyAliases) } else { Ok(()) }
    }
}

/// The keys and values, as JSON, of a map or of each in a list.
fn entries_of(json: &str) -> Option<Vec<(String, String)>> {
    let maps: Vec<&str> = match json.starts_with('[') {
        true => serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(RawValue::get).collect(),
        false => vec![json],
    };
    let mut entries = Vec::new();
    for map in maps {
        for (key, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(map).ok()? {
            entries.push((serde_json::Value::from(key).to_string(), value.get().to_owned()));
        }
    }
    Some(entries)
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
