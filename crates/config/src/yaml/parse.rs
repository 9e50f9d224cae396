//! Builds the tree from the parser's events.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle, StrInput, StructureStyle, Tag};

use super::{Content, Entry, Node, syntax};
use crate::problem::{Fault, Place, Problems, path_to, quoted};
use crate::source::Span;

const MAX_DEPTH: usize = 64;
/// How much anchors and aliases may copy, in nodes. A long scalar counts as several.
const MAX_COPIED: usize = 200_000;
const BYTES_IN_A_NODE: usize = 32;

/// The documents of a file, without the empty ones. `None` if it is not YAML, which is reported.
pub fn parse(text: &str, problems: &mut Problems) -> Option<Vec<Node>> {
    let mut builder =
        Builder { text, parser: Parser::new_from_str(text), anchors: HashMap::new(), copied: 0, problems };
    builder.documents().map_err(|(place, fault)| problems.error(&place, fault)).ok()
}

/// A problem after which nothing more can be read.
type Fatal = (Place, Fault);

struct Builder<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    copied: usize,
    problems: &'a mut Problems,
}

impl<'a> Builder<'a> {
    fn documents(&mut self) -> Result<Vec<Node>, Fatal> {
        let mut documents = Vec::new();
        while let Some(root) = self.next_node("", 0)? {
            if !matches!(root.content, Content::Null) {
                documents.push(root);
            }
        }
        Ok(documents)
    }

    /// The next event that starts a node, or `None` at the end of a collection or of the file.
    fn next_start(&mut self, path: &str) -> Result<Option<(Event<'a>, Span)>, Fatal> {
        while let Some(next) = self.parser.next_event() {
            let (event, span) = next.map_err(|error| {
                let (span, fault) = syntax::explain(self.text, &error);
                (Place::new(path, span), fault)
            })?;
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => break,
                _ if event.is_node() => {
                    let range = span.byte_range().unwrap_or_default();
                    return Ok(Some((event, Span { start: range.start, end: range.end })));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn next_node(&mut self, path: &str, depth: usize) -> Result<Option<Node>, Fatal> {
        let Some((event, mut span)) = self.next_start(path)? else { return Ok(None) };
        let place = Place::new(path, span);
        check_depth(depth, &place)?;
        let mut content = match &event {
            Event::Alias { anchor_id, .. } => return self.expand(*anchor_id, depth, &place).map(Some),
            Event::Scalar { value, style, .. } => scalar(value, *style, event.tag(), span),
            Event::SequenceStart { .. } => Content::List(self.items(path, depth + 1)?),
            Event::MappingStart { style, .. } => {
                let (entries, first_key) = self.entries(path, depth + 1)?;
                span = first_key.filter(|_| *style == StructureStyle::Block).unwrap_or(span);
                Content::Map(entries)
            }
            _ => Content::Broken,
        };
        if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema()) {
            let message = format!("the YAML tag {} means nothing to remuda", quoted(&tag.original()));
            self.problems.error(&place, Fault::new(message, "write the value itself, in quotes if it starts with `!`"));
            content = Content::Broken;
        }
        let node = Node { span, content };
        if let Some(id) = event.anchor_id() {
            self.charge(measure(&node).0, &place)?;
            self.anchors.insert(id, node.clone());
        }
        Ok(Some(node))
    }

    fn expand(&mut self, anchor: usize, depth: usize, place: &Place) -> Result<Node, Fatal> {
        let Some(node) = self.anchors.get(&anchor).cloned() else {
            let fault = Fault::new("this alias is inside the value that it refers to", "refer to an earlier value");
            return Err((place.clone(), fault));
        };
        let (size, height) = measure(&node);
        self.charge(size, place)?;
        check_depth(depth + height, place)?;
        Ok(node)
    }

    fn charge(&mut self, size: usize, place: &Place) -> Result<(), Fatal> {
        self.copied += size;
        if self.copied > MAX_COPIED {
            let message = format!("aliases expand to more than {MAX_COPIED} values");
            return Err((place.clone(), Fault::new(message, "use fewer aliases within aliases")));
        }
        Ok(())
    }

    fn items(&mut self, path: &str, depth: usize) -> Result<Vec<Node>, Fatal> {
        let mut items = Vec::new();
        while let Some(item) = self.next_node(&format!("{path}[{}]", items.len()), depth)? {
            items.push(item);
        }
        Ok(items)
    }

    /// A map's entries, and where its first key is.
    fn entries(&mut self, path: &str, depth: usize) -> Result<(Vec<Entry>, Option<Span>), Fatal> {
        let (mut entries, mut merged, mut keys, mut first_key) = (Vec::new(), Vec::new(), HashSet::new(), None);
        while let Some(Node { span: key_span, content }) = self.next_node(path, depth)? {
            first_key.get_or_insert(key_span);
            let (key, plain) = match content {
                Content::Scalar { text, plain } => (text, plain),
                Content::Null => (self.text.get(key_span.start..key_span.end).unwrap_or_default().to_owned(), true),
                _ => return Err((Place::new(path, key_span), syntax::key_is_not_text())),
            };
            let place = Place::new(&path_to(path, &key), key_span);
            let Some(mut value) = self.next_node(&place.path, depth)? else { break };
            if matches!(value.content, Content::Null) {
                value.span = key_span;
            }
            if plain && key == "<<" {
                self.merge(value, &Place::new(path, key_span), &mut merged);
            } else if keys.insert(key.clone()) {
                entries.push(Entry { key, key_span, value });
            } else {
                let message = format!("duplicate key {}", quoted(&key));
                self.problems
                    .error(&place, Fault::new(message, "keep one of the two, or add a `-` if a list item starts here"));
            }
        }
        entries.extend(merged.into_iter().filter(|entry: &Entry| keys.insert(entry.key.clone())));
        Ok((entries, first_key))
    }

    /// Collects what `<<` brings in. Of two maps, the earlier wins.
    fn merge(&mut self, value: Node, place: &Place, merged: &mut Vec<Entry>) {
        match value.content {
            Content::Map(entries) => merged.extend(entries),
            Content::List(maps) => maps.into_iter().for_each(|map| self.merge(map, place, merged)),
            Content::Broken => {}
            _ => self
                .problems
                .error(place, Fault::new("`<<` merges only maps", "write `<<: *name`, with a map's anchor")),
        }
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, span: Span) -> Content {
    let plain =
        matches!(style, ScalarStyle::Plain { .. }) && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
    match text {
        "" | "~" | "null" | "Null" | "NULL" if plain => Content::Null,
        _ if plain && span.start == span.end => Content::Null,
        _ => Content::Scalar { text: text.to_owned(), plain },
    }
}

fn check_depth(depth: usize, place: &Place) -> Result<(), Fatal> {
    if depth > MAX_DEPTH {
        return Err((Place::new("", place.span), syntax::too_deep()));
    }
    Ok(())
}

/// A node's size and how many levels lie below it.
fn measure(node: &Node) -> (usize, usize) {
    let add = |(size, height): (usize, usize), (more, below): (usize, usize)| (size + more, height.max(below + 1));
    match &node.content {
        Content::Null | Content::Broken => (1, 0),
        Content::Scalar { text, .. } => (1 + text.len() / BYTES_IN_A_NODE, 0),
        Content::List(items) => items.iter().map(measure).fold((1, 0), add),
        Content::Map(entries) => {
            let keys: usize = entries.iter().map(|entry| entry.key.len() / BYTES_IN_A_NODE).sum();
            entries.iter().map(|entry| measure(&entry.value)).fold((1 + keys, 0), add)
        }
    }
}
