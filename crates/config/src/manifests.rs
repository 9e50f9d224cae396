//! Kubernetes manifests of any kind, read as kubectl reads them and written back with the least change.

use serde_json::Value;

use crate::problem::{Fault, Place, Problems};
use crate::secrets::Secrets;
use crate::source::{Source, Span};
use crate::yaml::{self, Content, Node};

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
        let documents = yaml::parse(source.text(), &mut problems).unwrap_or_default();
        let nodes: Vec<Node> = documents.into_iter().flat_map(items_of).collect();
        let is_object = |node: &Node| {
            let is_named = node.entry("metadata").is_some_and(|it| matches!(it.value.content, Content::Map(_)));
            is_named && ["apiVersion", "kind"].iter().all(|key| node.text_of(key).is_some())
        };
        for node in nodes.iter().filter(|node| !is_object(node)) {
            let fault = Fault::new("this is not a Kubernetes object", "give it `apiVersion`, `kind` and `metadata`");
            problems.error(&Place::new("", node.span), fault);
        }
        if nodes.is_empty() && !problems.has_errors() {
            problems
                .error(&Place::default(), Fault::new("the file holds no objects", "check that this is the right file"));
        }
        if problems.has_errors() {
            let problems = problems.in_file_order(&source, &Secrets::default());
            return Err(problems
                .iter()
                .map(|it| format!("{name}:{}:{}: {}; {}", it.line, it.column, it.message, it.fix))
                .collect());
        }
        Ok(Manifests { objects: nodes.iter().map(to_json).collect(), nodes, source })
    }

    /// The file with `objects` in place of its own. Where they differ only in names, all else stays as written.
    pub fn rewrite(&self, objects: &[Value]) -> String {
        let mut edits = Vec::new();
        self.nodes.iter().zip(objects).for_each(|(node, object)| collect_edits(node, object, &mut edits));
        edits.sort();
        edits.dedup_by_key(|(span, _)| *span);
        let mut text = self.source.text().to_owned();
        for (Span { start, end }, name) in edits.into_iter().rev() {
            let Some(written) = text.get(start..end) else { continue };
            let quote =
                written.chars().next().filter(|c| ['"', '\''].contains(c)).map(String::from).unwrap_or_default();
            text.replace_range(start..end, &format!("{quote}{name}{quote}"));
        }
        // An anchor may stand for more than the name.
        let is_right = Manifests::read("", text.as_bytes()).is_ok_and(|edited| edited.objects == objects);
        if is_right { text } else { to_yaml_stream(objects) }
    }
}

fn items_of(document: Node) -> Vec<Node> {
    let is_list = document.text_of("kind").is_some_and(|kind| kind.ends_with("List"));
    match document.entry("items").filter(|_| is_list).map(|items| &items.value.content) {
        Some(Content::List(items)) => items.clone(),
        _ => vec![document],
    }
}

/// kubectl reads YAML 1.1, in which `0644` is octal.
fn to_json(node: &Node) -> Value {
    match &node.content {
        Content::Scalar { text, plain: true } if text.len() > 1 && text.starts_with('0') => {
            u64::from_str_radix(&text[1..], 8).map_or_else(|_| node.to_json(), Value::from)
        }
        Content::List(items) => items.iter().map(to_json).collect(),
        Content::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), to_json(&entry.value))).collect(),
        _ => node.to_json(),
    }
}

fn collect_edits<'a>(node: &Node, value: &'a Value, edits: &mut Vec<(Span, &'a str)>) {
    match (&node.content, value) {
        (Content::Scalar { text, .. }, Value::String(new)) if text != new => edits.push((node.span, new)),
        (Content::List(items), Value::Array(values)) => {
            items.iter().zip(values).for_each(|(a, b)| collect_edits(a, b, edits))
        }
        (Content::Map(entries), _) => entries.iter().for_each(|it| collect_edits(&it.value, &value[&it.key], edits)),
        _ => {}
    }
}

/// Objects as YAML documents, each of which starts with what it is.
pub fn to_yaml_stream(objects: &[Value]) -> String {
    let document = |object: &Value| {
        let mut node = Node::of_json(object);
        if let Content::Map(entries) = &mut node.content {
            entries.sort_by_key(|entry| !["apiVersion", "kind", "metadata"].contains(&entry.key.as_str()));
        }
        node.to_yaml()
    };
    Vec::from_iter(objects.iter().map(document)).join("---\n")
}
