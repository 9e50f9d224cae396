//! Builds the tree from the parser's events.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle, StrInput, StructureStyle, Tag};
use serde::de::IgnoredAny;

use super::{Content, Entry, Node, syntax};
use crate::limits;
use crate::problem::{Fault, Place, Problems, path_to, quoted};
use crate::source::Span;

/// Each value gets a copy of its path, so one with a long path counts as several.
const BYTES_IN_A_PATH: usize = 128;
/// Any other may be a password that starts with `!`, and is not repeated.
const WELL_KNOWN_TAGS: [&str; 7] = ["!include", "!Ref", "!Sub", "!ImportValue", "!GetAtt", "!vault", "!env"];

/// The documents of a file, without the empty ones. `None` if it is not YAML, which is reported.
pub fn parse(text: &str, problems: &mut Problems) -> Option<Vec<Node>> {
    let (mut documents, mut spent) = (Vec::new(), Spent::default());
    for Span { start, end } in pieces(text) {
        let parser =
            Parser::new_from_str_with_options(&text[start..end], granit_parser::options! { emit_comments: false });
        let mut builder = Builder { text, start, parser, anchors: HashMap::new(), spent: &mut spent, problems };
        documents.extend(builder.documents().map_err(|(place, fault)| problems.error(&place, fault)).ok()?);
    }
    Some(documents)
}

/// JSON objects that follow each other, which kubectl takes and YAML does not. Any other text is one piece.
fn pieces(text: &str) -> Vec<Span> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut pieces = Vec::new();
    let mut start = 0;
    while text[start..].trim_start().starts_with('{') && matches!(stream.next(), Some(Ok(_))) {
        let end = stream.byte_offset();
        if !text[end..].trim_start().starts_with('{') {
            break;
        }
        pieces.push(Span { start, end });
        start = end;
    }
    pieces.push(Span { start, end: text.len() });
    pieces
}

/// How much of the limits a file has used.
#[derive(Default)]
struct Spent {
    documents: usize,
    values: usize,
    copied: usize,
}

/// A problem after which nothing more can be read.
type Fatal = (Place, Fault);

struct Builder<'a> {
    text: &'a str,
    /// Where the parser's piece of the text starts.
    start: usize,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    spent: &'a mut Spent,
    problems: &'a mut Problems,
}

impl<'a> Builder<'a> {
    fn documents(&mut self) -> Result<Vec<Node>, Fatal> {
        let mut documents = Vec::new();
        while let Some(root) = self.next_node("", 0)? {
            if matches!(root.content, Content::Null) {
                continue;
            }
            self.spent.documents += 1;
            if self.spent.documents > limits::OBJECTS {
                return Err((Place::new("", root.span), syntax::too_many_objects()));
            }
            documents.push(root);
        }
        Ok(documents)
    }

    /// The next event that starts a node, or `None` at the end of a collection or of the file.
    fn next_start(&mut self, path: &str) -> Result<Option<(Event<'a>, Span)>, Fatal> {
        while let Some(next) = self.parser.next_event() {
            let (event, span) = next.map_err(|error| {
                let (span, fault) = syntax::explain(self.text, self.start, &error);
                (Place::new(path, span), fault)
            })?;
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => break,
                _ if event.is_node() => {
                    let range = span.byte_range().unwrap_or_default();
                    return Ok(Some((event, Span { start: self.start + range.start, end: self.start + range.end })));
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
        self.spent.values += weight(path);
        if self.spent.values > limits::VALUES {
            let message = format!("the file holds more than {} values", limits::VALUES);
            return Err((place, Fault::new(message, "check that this is the right file, or split it")));
        }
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
            let name = WELL_KNOWN_TAGS.into_iter().find(|name| *name == tag.original());
            let what = name.map_or("this YAML tag".to_owned(), |name| format!("the YAML tag `{name}`"));
            let message = format!("{what} means nothing to remuda");
            self.problems.error(&place, Fault::new(message, "write the value itself, in quotes if it starts with `!`"));
            content = Content::Broken;
        }
        let node = Node { span, content };
        if let Some(id) = event.anchor_id() {
            self.charge(node.measure().0, &place)?;
            self.anchors.insert(id, node.clone());
        }
        Ok(Some(node))
    }

    fn expand(&mut self, anchor: usize, depth: usize, place: &Place) -> Result<Node, Fatal> {
        let Some(node) = self.anchors.get(&anchor).cloned() else {
            let fault = Fault::new("this alias is inside the value that it refers to", "refer to an earlier value");
            return Err((place.clone(), fault));
        };
        let (size, height) = node.measure();
        self.charge(size, place)?;
        check_depth(depth + height, place)?;
        Ok(node)
    }

    fn charge(&mut self, size: usize, place: &Place) -> Result<(), Fatal> {
        self.spent.copied += size * weight(&place.path);
        if self.spent.copied > limits::COPIED {
            let message = format!("aliases expand to more than {} values", limits::COPIED);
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
                let fix = match path {
                    "" => "keep one of the two, or put `---` before the second of two joined files",
                    _ => "keep one of the two, or add a `-` if a list item starts here",
                };
                self.problems.error(&place, Fault::new(format!("duplicate key {}", quoted(&key)), fix));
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

fn weight(path: &str) -> usize {
    1 + path.len() / BYTES_IN_A_PATH
}

fn check_depth(depth: usize, place: &Place) -> Result<(), Fatal> {
    if depth > limits::DEPTH {
        return Err((Place::new("", place.span), syntax::too_deep()));
    }
    Ok(())
}
