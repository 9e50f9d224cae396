//! Kubernetes manifests of any kind, read as kubectl reads them and written back with the least change.

use serde_json::Value;

use crate::limits;
use crate::problem::{Diagnostic, Place, Problems};
use crate::secrets::Secrets;
use crate::source::{Source, Span};
use crate::yaml::{self, Content, Entry, Node};

/// The objects in a file.
#[derive(Debug)]
pub struct Manifests {
    /// With each List's items in its place.
    pub objects: Vec<Value>,
    nodes: Vec<Node>,
    source: Source,
}

impl Manifests {
    /// An error has a line for each problem, and repeats no value: manifests hold secrets.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Manifests, Vec<String>> {
        let mut problems = Problems::default();
        let source = Source::decode(bytes, &mut problems);
        let documents = if problems.has_errors() {
            None
        } else {
            yaml::parse(source.text(), &mut problems)
        };
        let documents = documents.unwrap_or_default();
        let nodes: Vec<Node> = documents.into_iter().flat_map(Node::into_items).collect();
        let is_object = |node: &Node| {
            let is_named = node
                .entry("metadata")
                .is_some_and(|entry| matches!(entry.value.content, Content::Map(_)));
            is_named
                && ["apiVersion", "kind"]
                    .iter()
                    .all(|key| node.text_of(key).is_some())
        };
        for node in nodes.iter().filter(|node| !is_object(node)) {
            let diagnostic = Diagnostic::new(
                "this is not a Kubernetes object",
                "give it `apiVersion`, `kind` and `metadata`",
            );
            problems.error(&Place::new("", node.span), diagnostic);
        }
        if let Some(node) = nodes.get(limits::OBJECTS) {
            problems.error(&Place::new("", node.span), yaml::too_many_objects());
        }
        if nodes.is_empty() && !problems.has_errors() {
            problems.error(
                &Place::default(),
                Diagnostic::new(
                    "the file holds no objects",
                    "check that this is the right file",
                ),
            );
        }
        if problems.has_errors() {
            let problems = problems.in_file_order(&source, &Secrets::default());
            return Err(problems
                .iter()
                .map(|problem| {
                    format!(
                        "{name}:{}:{}: {}; {}",
                        problem.line, problem.column, problem.message, problem.fix
                    )
                })
                .collect());
        }
        Ok(Manifests {
            objects: nodes.iter().map(to_json).collect(),
            nodes,
            source,
        })
    }

    /// The file with `objects` in place of its own. Where they differ only in names, all else stays as written.
    pub fn rewrite(&self, objects: &[Value]) -> String {
        let mut edits = Vec::new();
        self.nodes
            .iter()
            .zip(objects)
            .for_each(|(node, object)| collect_edits(node, object, &mut edits));
        edits.sort();
        edits.dedup_by_key(|(span, _)| *span);
        let old = self.source.text();
        let mut text = String::new();
        let mut copied = 0;
        for (Span { start, end }, name) in edits {
            let Some((before, written)) = old.get(copied..start).zip(old.get(start..end)) else {
                continue;
            };
            let quote = written
                .get(..1)
                .filter(|first| ["\"", "'"].contains(first))
                .unwrap_or_default();
            text.extend([before, quote, name, quote]);
            copied = end;
        }
        text.push_str(&old[copied..]);
        // An anchor may stand for more than the name.
        let is_right =
            Manifests::read("", text.as_bytes()).is_ok_and(|edited| edited.objects == objects);
        if is_right && yaml::is_plain_to_see(&text) {
            text
        } else {
            to_yaml_stream(objects)
        }
    }
}

/// The maps whose values are always text, whatever they look like.
const OF_TEXT: [&str; 7] = [
    "labels",
    "matchLabels",
    "annotations",
    "nodeSelector",
    "additionalTags",
    "kubeletExtraArgs",
    "extraArgs",
];

/// kubectl reads YAML 1.1, in which `0644` is octal. A bare `1.30` is no number, as that would lose its zero.
fn to_json(node: &Node) -> Value {
    match &node.content {
        Content::Scalar { text, .. }
            if text.contains('.') && text.ends_with('0') && !text.ends_with(".0") =>
        {
            text.as_str().into()
        }
        Content::Scalar { text, plain: true } if text.len() > 1 && text.starts_with('0') => {
            u64::from_str_radix(&text[1..], 8).map_or_else(|_| node.to_json(), Value::from)
        }
        Content::List(items) => items.iter().map(to_json).collect(),
        Content::Map(entries) => entries
            .iter()
            .map(|entry| (entry.key.clone(), value_of(entry)))
            .collect(),
        _ => node.to_json(),
    }
}

fn value_of(entry: &Entry) -> Value {
    let as_text = |node: &Node| node.as_text().map_or_else(|| to_json(node), Value::from);
    match &entry.value.content {
        Content::Map(pairs) if OF_TEXT.contains(&entry.key.as_str()) => pairs
            .iter()
            .map(|pair| (pair.key.clone(), as_text(&pair.value)))
            .collect(),
        _ => to_json(&entry.value),
    }
}

fn collect_edits<'a>(node: &Node, value: &'a Value, edits: &mut Vec<(Span, &'a str)>) {
    match (&node.content, value) {
        (Content::Scalar { text, .. }, Value::String(new)) if text != new => {
            edits.push((node.span, new))
        }
        (Content::List(items), Value::Array(values)) => items
            .iter()
            .zip(values)
            .for_each(|(a, b)| collect_edits(a, b, edits)),
        (Content::Map(entries), _) => entries
            .iter()
            .for_each(|entry| collect_edits(&entry.value, &value[&entry.key], edits)),
        _ => {}
    }
}

/// Objects as YAML documents, each of which starts with what it is.
pub fn to_yaml_stream(objects: &[Value]) -> String {
    let document = |object: &Value| {
        let mut node = Node::of_json(object);
        if let Content::Map(entries) = &mut node.content {
            entries.sort_by_key(|entry| {
                !["apiVersion", "kind", "metadata"].contains(&entry.key.as_str())
            });
        }
        node.to_yaml()
    };
    Vec::from_iter(objects.iter().map(document)).join("---\n")
}
