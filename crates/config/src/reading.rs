//! A file on its way from bytes to a Fleet and a list of problems.

use remuda_document::locate::Problem;
use remuda_document::problem::{Problems, Severity};
use remuda_document::render::render;
use remuda_document::secrets::Secrets;
use remuda_document::source::Source;
use remuda_document::yaml::Node;
use remuda_model::fleet::Fleet;
use remuda_provider::Registry;

use crate::fleet;

/// A file, read as far as it can be.
pub struct PartialFleet {
    source: Source,
    secrets: Secrets,
    pub problems: Problems,
    /// `None` if the file is not YAML.
    pub documents: Option<Vec<Node>>,
    /// The Fleet's document, as written or as translated. It need not be valid.
    pub document: Option<Node>,
    /// It means something only if no problem is an error.
    pub fleet: Option<Fleet>,
}

impl PartialFleet {
    /// Goes as far as the file's documents.
    pub fn parse(
        bytes: &[u8],
        parse: fn(&str, &mut Problems) -> Option<Vec<Node>>,
    ) -> PartialFleet {
        let mut problems = Problems::default();
        let source = Source::decode(bytes, &mut problems);
        let documents = if problems.has_errors() {
            None
        } else {
            parse(source.text(), &mut problems)
        };
        let documents = documents.map(fleet::unwrapped);
        let secrets = Secrets::find(source.text(), documents.as_deref());
        PartialFleet {
            source,
            secrets,
            problems,
            documents,
            document: None,
            fleet: None,
        }
    }

    /// Finds the Fleet among the documents, and reads it.
    pub fn read_fleet(&mut self, providers: &'static Registry) {
        self.document = self
            .documents
            .as_ref()
            .and_then(|all| fleet::find(all, &mut self.problems))
            .cloned();
        self.fleet = self
            .document
            .as_ref()
            .and_then(|document| fleet::read(providers, document, &mut self.problems));
    }

    /// `name` is what rendered problems call the file.
    pub fn into_loaded(self, name: &str) -> Loaded {
        let PartialFleet {
            source,
            secrets,
            problems,
            fleet,
            ..
        } = self;
        let fleet = fleet.filter(|_| !problems.has_errors());
        let problems = problems.in_file_order(&source, &secrets);
        Loaded {
            fleet,
            problems,
            anywhere_objects: Vec::new(),
            name: name.to_owned(),
            source,
        }
    }
}

/// What came of reading a file.
#[derive(Debug, Clone)]
pub struct Loaded {
    /// `Some` exactly when no problem is an error.
    pub fleet: Option<Fleet>,
    /// Errors and warnings, in file order.
    pub problems: Vec<Problem>,
    /// Its own objects, if it is an EKS Anywhere file.
    pub anywhere_objects: Vec<serde_json::Value>,
    name: String,
    source: Source,
}

impl Loaded {
    /// Each problem with its line, a caret, the cause and the fix. Empty when there is none.
    pub fn render(&self, colour: bool) -> String {
        render(&self.name, &self.source, &self.problems, colour)
    }

    /// How many problems have this severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.problems
            .iter()
            .filter(|problem| problem.severity == severity)
            .count()
    }
}
