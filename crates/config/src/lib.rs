//! The Fleet file, its diagnostics and its importers.
//!
//! A file passes through four layers, and only the last two know what a Fleet is:
//!
//! 1. `yaml` turns text into a tree in which every node knows its position.
//! 2. `shape` reads a tree against a table of fields. What is wrong is reported and marked as invalid.
//! 3. `fleet` holds the Fleet's table, merges defaults into pools and builds the result.
//! 4. `rules` holds what Kubernetes, AWS and remuda demand. A rule skips invalid values, so that one mistake
//!    gives one problem.
//!
//! Another tool's file goes through `foreign` after the first layer, which translates its tree into a Fleet's.
//! `import` prints the result.

mod admission;
mod fleet;
mod foreign;
mod hardware;
mod import;
pub mod limits;
mod manifests;
mod near;
mod problem;
mod render;
mod rules;
mod secrets;
mod selector;
mod shape;
mod source;
mod typed;
mod yaml;

use remuda_model::fleet::Fleet;

pub use hardware::HardwareFile;
pub use import::{Document, Imported, import, import_groups};
pub use manifests::{Manifests, to_yaml_stream};
pub use near::suggest;
pub use problem::{Problem, Severity};
pub use selector::parse_selector;

use problem::Problems;
use secrets::Secrets;
use source::Source;
use yaml::Node;

/// What came of reading a file.
#[derive(Debug, Clone)]
pub struct Loaded {
    /// `Some` exactly when no problem is an error.
    pub fleet: Option<Fleet>,
    /// Errors and warnings, in file order.
    pub problems: Vec<Problem>,
    anywhere: Vec<Node>,
    name: String,
    source: Source,
}

impl Loaded {
    /// Each problem with its line, a caret, the cause and the fix. Empty when there is none.
    pub fn render(&self, colour: bool) -> String {
        render::render(&self.name, &self.source, &self.problems, colour)
    }

    /// Its objects, if it is an EKS Anywhere file.
    pub fn anywhere_objects(&self) -> Vec<serde_json::Value> {
        self.anywhere.iter().map(|it| typed::to_json(it, "")).collect()
    }

    /// How many problems have this severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.problems.iter().filter(|problem| problem.severity == severity).count()
    }
}

/// Reads a Fleet, eksctl, KeosCluster or EKS Anywhere file, offline. `name` is what rendered problems call it.
pub fn load(name: &str, bytes: &[u8]) -> Loaded {
    Reading::of(bytes).into_loaded(name)
}

/// A file, read as far as it can be.
struct Reading {
    source: Source,
    secrets: Secrets,
    problems: Problems,
    /// The Fleet's document, as written or as translated. It need not be valid.
    document: Option<Node>,
    fleet: Option<Fleet>,
    anywhere: Vec<Node>,
}

impl Reading {
    fn of(bytes: &[u8]) -> Reading {
        let mut problems = Problems::default();
        let source = Source::decode(bytes, &mut problems);
        let documents = if problems.has_errors() { None } else { parse(source.text(), &mut problems) };
        let documents = documents.map(admission::unwrapped);
        let secrets = Secrets::find(source.text(), documents.as_deref());
        let translated = documents.iter().filter(|it| foreign::is_translatable(it)).flatten();
        let anywhere = translated.filter(|it| foreign::anywhere::is_config(it)).cloned().collect();
        let read = documents.and_then(|documents| match foreign::is_translatable(&documents) {
            true => foreign::read(&documents, &mut problems),
            false => fleet::find(&documents, &mut problems).map(|it| (it.clone(), fleet::read(it, &mut problems))),
        });
        let (document, fleet) = read.unzip();
        Reading {
            fleet: fleet.flatten().filter(|_| !problems.has_errors()),
            source,
            secrets,
            problems,
            document,
            anywhere,
        }
    }

    fn into_loaded(self, name: &str) -> Loaded {
        let Reading { source, secrets, problems, fleet, anywhere, .. } = self;
        Loaded { fleet, problems: problems.in_file_order(&source, &secrets), anywhere, name: name.to_owned(), source }
    }
}

/// Other tools' files are often templates, and much of one can still be read.
fn parse(text: &str, problems: &mut Problems) -> Option<Vec<Node>> {
    yaml::parse(text, problems).or_else(|| {
        foreign::explain_unreadable(text, problems);
        let mut as_template = Problems::default();
        let documents = yaml::parse_template(text, &mut as_template).filter(|it| foreign::is_translatable(it))?;
        *problems = as_template;
        Some(documents)
    })
}

/// A JSON Schema of the Fleet file, for editors.
pub fn schema() -> serde_json::Value {
    shape::json_schema("Fleet", "The node pools of one Kubernetes cluster, as remuda manages them.", &fleet::FLEET)
}

/// The schema of a Fleet's `spec`, for its CustomResourceDefinition.
pub fn resource_schema() -> serde_json::Value {
    shape::structural_schema(&fleet::FLEET)["properties"]["spec"].take()
}

/// Checks the name of a namespace.
pub fn parse_namespace(text: &str) -> Result<String, String> {
    rules::kubernetes::namespace(text).map(|()| text.to_owned()).map_err(|it| format!("{}; {}", it.message, it.fix))
}
