//! Any file that remuda reads, or a cluster's groups, as a Fleet to print.

mod groups;

use serde::Serialize;

pub use groups::import_groups;

use crate::problem::Severity;
use crate::yaml::{Content, Node};
use crate::{Loaded, Reading, fleet};

/// What came of importing a file.
#[derive(Debug, Clone)]
pub struct Imported {
    /// `None` if the file is unreadable or has a dangling reference.
    pub document: Option<Document>,
    /// The file's problems. With a document they are all warnings, also those that it still has.
    pub loaded: Loaded,
}

/// A Fleet document. It serialises with its keys in order.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct Document {
    root: Node,
    /// Whether it needs edits before it is valid.
    #[serde(skip)]
    pub needs_edits: bool,
}

impl Document {
    /// As YAML.
    pub fn to_yaml(&self) -> String {
        self.root.to_yaml()
    }
}

/// Reads a Fleet or another tool's file, offline. A valid Fleet comes out in its normal form, and any other
/// as far as it could be read.
pub fn import(name: &str, bytes: &[u8]) -> Imported {
    let reading = Reading::of(bytes);
    let document = reading.document.as_ref().filter(|_| !reading.problems.has_dangling()).map(|written| {
        // What was wrong with the file, such as a duplicate key, may be gone once it is printed.
        let normal = normal_form(&reading).or_else(|| normal_form(&Reading::of(written.to_yaml().as_bytes())));
        Document { needs_edits: normal.is_none(), root: normal.unwrap_or_else(|| with_backends(written.clone())) }
    });
    let mut loaded = reading.into_loaded(name);
    if document.is_some() {
        loaded.problems.iter_mut().for_each(|problem| problem.severity = Severity::Warning);
    }
    Imported { document, loaded }
}

fn normal_form(reading: &Reading) -> Option<Node> {
    let (written, fleet) = (reading.document.as_ref()?, reading.fleet.as_ref()?);
    let mut normal = fleet::document(fleet, written.entry("spec")?.value.text_of("kubernetesVersion"));
    let metadata = &written.entry("metadata")?.value;
    for name in ["namespace", "labels", "annotations"] {
        normal.set(&format!("metadata.{name}"), metadata.entry(name).map(|entry| entry.value.clone()));
    }
    Some(normal)
}

fn with_backends(mut document: Node) -> Node {
    let backends = fleet::backends(&document);
    let pools = document.value_mut("spec").and_then(|spec| spec.value_mut("pools"));
    if let Some(Node { content: Content::List(pools), .. }) = pools {
        for (pool, backend) in pools.iter_mut().zip(backends) {
            pool.set("backend", backend.map(|backend| Node::text(pool.span, backend)));
        }
    }
    document
}
