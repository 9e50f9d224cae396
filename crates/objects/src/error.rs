//! What can be wrong with an object or a file. No message holds text from the input, which may be secret.

use std::fmt;

use remuda_model::api::Kind;
use serde_json::error::Category;

use crate::kinds::api;
use crate::limits;

/// What a reader says through serde of a file with too many objects.
pub(crate) const TOO_MANY: &str = "too many objects";
const DUMP: &str = "`kubectl get nodes,pods,pdb -A -o json`";

/// A cause, and its fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum DumpProblem {
    #[error(
        "this is not {0} text; save the file as UTF-8, and unpack it first if it is compressed"
    )]
    Encoding(&'static str),
    #[error(
        "a byte order mark stands inside the file; remove it, or give each joined file its own `--snapshot`"
    )]
    ByteOrderMark,
    #[error(
        "the dump is cut short; take it again, and check that kubectl finishes and the whole file is copied"
    )]
    Truncated,
    #[error("this is not valid JSON ({0}); correct it, or take the dump again")]
    Json(String),
    #[error("this is not valid YAML; correct it, or take the dump again")]
    Yaml,
    #[error("YAML does not allow a tab in indentation; indent with spaces")]
    Tab,
    #[error(
        "one dump is JSON and the other YAML; keep them in two files, and give each a `--snapshot`"
    )]
    MixedSyntax,
    #[error("unknown field; did you mean `{0}`?")]
    Misspelt(&'static str),
    #[error(
        "values are nested more than {} levels deep; check that this is the right file",
        limits::DEPTH
    )]
    TooDeep,
    #[error(
        "the file holds more than {} objects; dump only the kinds that remuda reads",
        limits::OBJECTS
    )]
    TooManyObjects,
    #[error(
        "this object holds more than {} values, which no API server stores; take the dump again",
        limits::VALUES
    )]
    TooManyValues,
    #[error(
        "this many YAML aliases expand to more than {} values; write them out, as kubectl does",
        limits::COPIES
    )]
    TooManyAliases,
    #[error("{0} cannot be read in a snapshot; write the values out, as kubectl does")]
    YamlFeature(&'static str),
    #[error(
        "this is kubectl's output for people, not its objects; use `-o json` or `-o yaml`, as in {DUMP}"
    )]
    Table,
    #[error(
        "this is a Fleet file, not a snapshot; pass it with `-f`, and give `--snapshot` the output of {DUMP}"
    )]
    FleetFile,
    #[error("this is not a Kubernetes object with a `kind`; a snapshot is the output of {DUMP}")]
    NoKind,
    #[error(
        "there are no nodes; include them in the dump, as in {DUMP}, or add a file of them with `--snapshot`"
    )]
    NoNodes,
    #[error("the object has no `metadata.name`; add it, or take the dump again")]
    NoName,
    #[error("a key appears twice in one object; remove one, or put `---` between YAML documents")]
    DuplicateKey,
    #[error("this is not a valid quantity; write it as in `500m`, `2` or `1.5Gi`")]
    Quantity,
    #[error("expected {0}; correct the value")]
    Expected(&'static str),
    #[error("a newer release wrote this snapshot; upgrade remuda")]
    NewerSnapshot,
    #[error(
        "these are not rendered manifests; pass what `helm template` or `kustomize build` prints"
    )]
    NoManifests,
}

/// A problem, and the address of the borrowed text that has it.
///
/// Everything that is parsed is a slice of one string, so whoever holds that string can work out the position.
#[derive(Debug)]
pub(crate) struct ProblemAt {
    pub address: usize,
    pub problem: DumpProblem,
}

impl ProblemAt {
    /// A problem at the start of `slice`.
    pub(crate) fn at(slice: &str, problem: DumpProblem) -> ProblemAt {
        ProblemAt {
            address: slice.as_ptr().addr(),
            problem,
        }
    }

    /// A failure to parse `json`. serde's messages about data quote the value, so they are not passed on.
    pub(crate) fn from_json(json: &str, error: &serde_json::Error) -> ProblemAt {
        let message = error.to_string();
        let message = message
            .rsplit_once(" at line ")
            .map_or(&*message, |(message, _)| message);
        let lines_before = json
            .split_inclusive('\n')
            .take(error.line().saturating_sub(1));
        let offset = lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let problem = match error.classify() {
            Category::Eof | Category::Io => {
                return ProblemAt::at(&json[json.trim_end().len()..], DumpProblem::Truncated);
            }
            // serde_json says this of a number that ends after its sign or its point.
            Category::Syntax if message == "invalid number" && offset + 1 >= json.len() => {
                return ProblemAt::at(&json[json.len()..], DumpProblem::Truncated);
            }
            Category::Syntax if json.starts_with('\u{feff}') => DumpProblem::ByteOrderMark,
            Category::Syntax if message == "recursion limit exceeded" => DumpProblem::TooDeep,
            Category::Data if message == TOO_MANY => DumpProblem::TooManyObjects,
            Category::Syntax => DumpProblem::Json(message.to_owned()),
            Category::Data if message.starts_with("duplicate field") => DumpProblem::DuplicateKey,
            Category::Data => {
                let message = message.replace("a sequence", "a list");
                let shape = ["a list", "an object", "a single value"]
                    .into_iter()
                    .find(|shape| message.ends_with(shape));
                DumpProblem::Expected(shape.unwrap_or("another type of value"))
            }
        };
        ProblemAt {
            address: json.as_ptr().addr() + offset,
            problem,
        }
    }

    /// The byte offset in `whole`, the string that was parsed.
    pub(crate) fn offset_in(&self, whole: &str) -> usize {
        self.address
            .checked_sub(whole.as_ptr().addr())
            .filter(|offset| *offset <= whole.len())
            .unwrap_or(0)
    }
}

/// An object from the API server that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot read {} {}: {problem}", api(*kind).kind, name.escape_debug())]
pub struct DecodeError {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    pub(crate) problem: DumpProblem,
}

/// A snapshot that cannot be read: the file, the line and column, the cause and the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct SnapshotError {
    pub(crate) file: String,
    pub(crate) position: Option<(usize, usize)>,
    pub(crate) problem: DumpProblem,
}

impl fmt::Display for SnapshotError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some((line, column)) => write!(f, "{}:{line}:{column}: {}", self.file, self.problem),
            None => write!(f, "{}: {}", self.file, self.problem),
        }
    }
}
