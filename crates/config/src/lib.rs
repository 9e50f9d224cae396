//! The Fleet file and its diagnostics.
//!
//! A file passes through four layers, and only the last two know what a Fleet is:
//!
//! 1. `yaml` turns text into a tree in which every node knows its position.
//! 2. `shape` reads a tree against a table of fields. What is wrong is reported and marked as invalid.
//! 3. `fleet` holds the Fleet's table, merges defaults into pools and builds the result.
//! 4. `rules` holds what Kubernetes, AWS and remuda demand. A rule skips invalid values, so that one mistake
//!    gives one problem.

mod fleet;
mod near;
mod problem;
mod render;
mod rules;
mod secrets;
mod selector;
mod shape;
mod source;
mod yaml;

use remuda_core::fleet::Fleet;

pub use problem::{Problem, Severity};
pub use selector::parse_selector;

use problem::Problems;
use secrets::Secrets;
use source::Source;

/// What came of reading a file.
#[derive(Debug, Clone)]
pub struct Loaded {
    /// `Some` exactly when no problem is an error.
    pub fleet: Option<Fleet>,
    /// Errors and warnings, in file order.
    pub problems: Vec<Problem>,
    name: String,
    source: Source,
}

impl Loaded {
    /// Each problem with its line, a caret, the cause and the fix. Empty when there is none.
    pub fn render(&self, colour: bool) -> String {
        render::render(&self.name, &self.source, &self.problems, colour)
    }

    /// How many problems have this severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.problems.iter().filter(|problem| problem.severity == severity).count()
    }
}

/// Reads a Fleet file, offline. `name` is what rendered problems call it.
pub fn load(name: &str, bytes: &[u8]) -> Loaded {
    let mut problems = Problems::default();
    let source = Source::decode(bytes, &mut problems);
    let documents = if problems.has_errors() { None } else { yaml::parse(source.text(), &mut problems) };
    let secrets = Secrets::find(source.text(), documents.as_deref());
    let fleet = documents.and_then(|documents| fleet::read(&documents, &mut problems));
    let fleet = fleet.filter(|_| !problems.has_errors());
    Loaded { fleet, problems: problems.in_file_order(&source, &secrets), name: name.to_owned(), source }
}

/// A JSON Schema of the Fleet file, for editors.
pub fn schema() -> serde_json::Value {
    shape::json_schema("Fleet", "The node pools of one Kubernetes cluster, as remuda manages them.", &fleet::FLEET)
}
