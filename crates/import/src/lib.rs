//! Other tools' files as Fleets, and any file or a cluster's groups as a Fleet to print.

mod foreign;
mod groups;

use serde::Serialize;

pub use groups::import_groups;

use remuda_config::{Loaded, PartialFleet, fleet};
use remuda_document::problem::Problems;
use remuda_document::problem::Severity;
use remuda_document::yaml::{Content, Node};
use remuda_document::{typed, yaml};
use remuda_provider::Registry;

/// Reads a Fleet, eksctl, KeosCluster or EKS Anywhere file, offline. `name` is what rendered problems call it.
pub fn load(providers: &'static Registry, name: &str, bytes: &[u8]) -> Loaded {
    let reading = read(providers, bytes);
    let translated = reading
        .documents
        .iter()
        .filter(|documents| foreign::is_translatable(documents))
        .flatten();
    let of_anywhere = translated.filter(|document| foreign::anywhere::is_config(document));
    let objects = of_anywhere
        .map(|document| typed::to_json(document, ""))
        .collect();
    let mut loaded = reading.into_loaded(name);
    loaded.anywhere_objects = objects;
    loaded
}

fn read(providers: &'static Registry, bytes: &[u8]) -> PartialFleet {
    let mut reading = PartialFleet::parse(bytes, parse);
    match reading
        .documents
        .as_ref()
        .filter(|documents| foreign::is_translatable(documents))
    {
        Some(documents) => {
            let (document, fleet) =
                foreign::read(providers, documents, &mut reading.problems).unzip();
            reading.document = document;
            reading.fleet = fleet.flatten();
        }
        None => reading.read_fleet(providers),
    }
    reading
}

/// Other tools' files are often templates, and much of one can still be read.
fn parse(text: &str, problems: &mut Problems) -> Option<Vec<Node>> {
    yaml::parse(text, problems).or_else(|| {
        foreign::explain_unreadable(text, problems);
        let mut as_template = Problems::default();
        let documents = yaml::parse_template(text, &mut as_template)
            .filter(|all| foreign::is_translatable(all))?;
        *problems = as_template;
        Some(documents)
    })
}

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
pub fn import(providers: &'static Registry, name: &str, bytes: &[u8]) -> Imported {
    let reading = read(providers, bytes);
    let document = reading
        .document
        .as_ref()
        .filter(|_| !reading.problems.has_dangling())
        .map(|written| {
            // What was wrong with the file, such as a duplicate key, may be gone once it is printed.
            let normal = normal_form(providers, &reading)
                .or_else(|| normal_form(providers, &read(providers, written.to_yaml().as_bytes())));
            Document {
                needs_edits: normal.is_none(),
                root: normal.unwrap_or_else(|| with_backends(providers, written.clone())),
            }
        });
    let mut loaded = reading.into_loaded(name);
    if document.is_some() {
        loaded
            .problems
            .iter_mut()
            .for_each(|problem| problem.severity = Severity::Warning);
    }
    Imported { document, loaded }
}

fn normal_form(providers: &'static Registry, reading: &PartialFleet) -> Option<Node> {
    let written = reading.document.as_ref()?;
    let fleet = reading
        .fleet
        .as_ref()
        .filter(|_| !reading.problems.has_errors())?;
    let mut normal = fleet::document(
        providers,
        fleet,
        written.entry("spec")?.value.text_of("kubernetesVersion"),
    );
    let metadata = &written.entry("metadata")?.value;
    for name in ["namespace", "labels", "annotations"] {
        normal.set(
            &format!("metadata.{name}"),
            metadata.entry(name).map(|entry| entry.value.clone()),
        );
    }
    Some(normal)
}

fn with_backends(providers: &'static Registry, mut document: Node) -> Node {
    let backends = fleet::backends(providers, &document);
    let pools = document
        .value_mut("spec")
        .and_then(|spec| spec.value_mut("pools"));
    if let Some(Node {
        content: Content::List(pools),
        ..
    }) = pools
    {
        for (pool, backend) in pools.iter_mut().zip(backends) {
            pool.set(
                "backend",
                backend.map(|backend| Node::text(pool.span, backend)),
            );
        }
    }
    document
}
