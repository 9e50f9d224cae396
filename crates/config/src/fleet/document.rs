//! Which of a file's documents is the Fleet, and what the file is if none is.

use remuda_document::problem::{Diagnostic, Place, Problems, quoted};
use remuda_document::yaml::Node;
use remuda_objects::spelling::nearest;

const START: &str = "a Fleet starts with `apiVersion: remuda.dev/v1` and `kind: Fleet`";

/// The one document to read as a Fleet. The others are reported.
pub fn find<'a>(documents: &'a [Node], problems: &mut Problems) -> Option<&'a Node> {
    let Some(index) = documents
        .iter()
        .position(is_fleet)
        .or_else(|| documents.iter().position(resembles_fleet))
    else {
        let (place, diagnostic) = not_a_fleet(documents);
        problems.error(&place, diagnostic);
        return None;
    };
    let others = documents
        .iter()
        .enumerate()
        .filter(|(each, _)| *each != index);
    for (_, other) in others {
        let place = place_of(other);
        match other.text_of("kind") {
            _ if is_fleet(other) => {
                problems.error(
                    &place,
                    Diagnostic::new(
                        "a second Fleet in one file",
                        "give each Fleet a file of its own",
                    ),
                );
            }
            Some(kind) => {
                let message = format!(
                    "this {} is ignored: remuda reads only the Fleet",
                    quoted(kind)
                );
                problems.warning(&place, Diagnostic::new(message, "move it to another file"));
            }
            None => {
                let fix =
                    "remove the `---` that parts it from the Fleet, or move it to another file";
                problems.error(
                    &place,
                    Diagnostic::new("this document is not part of the Fleet", fix),
                );
            }
        }
    }
    documents.get(index)
}

/// Whether it says that it is a Fleet.
pub fn is_fleet(document: &Node) -> bool {
    document.text_of("kind") == Some("Fleet")
}

/// Whether it is a Fleet with a mistake in its first lines.
fn resembles_fleet(document: &Node) -> bool {
    let by_kind = match document.text_of("kind") {
        Some(kind) => nearest(kind, ["Fleet"]).is_some(),
        None => ["metadata", "spec", "pools"]
            .iter()
            .any(|key| document.entry(key).is_some()),
    };
    group(document) == "remuda.dev" || by_kind
}

fn group(document: &Node) -> &str {
    document
        .text_of("apiVersion")
        .and_then(|version| version.split('/').next())
        .unwrap_or_default()
}

fn not_a_fleet(documents: &[Node]) -> (Place, Diagnostic) {
    let Some(first) = documents.first() else {
        return (
            Place::default(),
            Diagnostic::new("the file is empty", START),
        );
    };
    let diagnostic = match first.text_of("kind") {
        Some("List") => Diagnostic::new(
            "expected a Fleet, found a `List`",
            "a dump of a cluster goes after `--snapshot`",
        ),
        Some(kind) => Diagnostic::new(
            format!("expected a Fleet, found kind {}", quoted(kind)),
            START,
        ),
        None => Diagnostic::new("this is not a Fleet", START),
    };
    (place_of(first), diagnostic)
}

fn place_of(document: &Node) -> Place {
    document
        .entry("kind")
        .map_or(Place::new("", document.span), |kind| {
            Place::new("kind", kind.value.span)
        })
}
