//! Other tools' files, translated into a Fleet document.
//!
//! Each value keeps its position in the original. The Fleet's own rules then check the translation, and their
//! problems appear at the original's lines.

pub(crate) mod anywhere;
mod cursor;
mod eksctl;
mod keos;
pub(crate) mod names;

use std::collections::HashMap;

use remuda_model::fleet::Fleet;

use cursor::{Cursor, FieldUsage};
use remuda_config::fleet;
use remuda_document::limits;
use remuda_document::problem::{Diagnostic, Place, Problems, path_to, quoted};
use remuda_document::source::Span;
use remuda_document::yaml::{Content, Node, placeholder_in};
use remuda_provider::Registry;

/// Whether these documents are another tool's, and one that has a translator.
pub(crate) fn is_translatable(documents: &[Node]) -> bool {
    !documents.iter().any(fleet::is_fleet)
        && documents.iter().any(|node| {
            eksctl::is_config(node) || keos::is_descriptor(node) || anywhere::is_config(node)
        })
}

/// Adds what the lines of another tool's file say of it, even though it is not YAML.
pub(crate) fn explain_unreadable(text: &str, problems: &mut Problems) {
    keos::explain_unreadable(text, problems);
}

/// The Fleet document that another tool's file amounts to, and the Fleet, if no error was reported.
pub(crate) fn read(
    providers: &'static Registry,
    documents: &[Node],
    problems: &mut Problems,
) -> Option<(Node, Option<Fleet>)> {
    let gathered;
    let (original, translate): (_, fn(&Cursor) -> Node) =
        if documents.iter().any(keos::is_descriptor) {
            (keos::choose(documents, problems)?, keos::translate)
        } else if documents.iter().any(anywhere::is_config) {
            gathered = anywhere::gather(documents, problems)?;
            (&gathered, anywhere::translate)
        } else {
            (eksctl::choose(documents, problems)?, eksctl::translate)
        };
    let ledger = FieldUsage::new(std::mem::take(problems));
    let translation = translate(&Cursor::root(original, &ledger));
    let Some(found) = ledger
        .into_problems()
        .filter(|_| translation.measure().0 <= limits::VALUES)
    else {
        let message = format!(
            "the groups, each with all that it shares, hold too much to translate: the limit is {} values",
            limits::VALUES
        );
        problems.error(
            &Place::default(),
            Diagnostic::new(message, "split the groups between several files"),
        );
        return None;
    };
    *problems = found;

    let mut placeholders = Problems::default();
    let mut by_rules = Problems::default();
    let mut paths = HashMap::new();
    report_placeholders(&translation, &mut placeholders);
    let mut fleet = fleet::read(providers, &translation, &mut by_rules);
    fleet
        .iter_mut()
        .flat_map(|fleet| &mut fleet.pools)
        .for_each(|pool| pool.is_translated = true);
    index(original, "", &mut paths);
    problems.absorb(placeholders, &paths);
    problems.absorb(by_rules, &paths);
    Some((translation, fleet))
}

fn fleet_of(top: Span, name: Node, spec: Node) -> Node {
    let mut fleet = Node::map(top);
    fleet.set("apiVersion", Node::text(top, "remuda.dev/v1"));
    fleet.set("kind", Node::text(top, "Fleet"));
    fleet.set("metadata.name", name);
    fleet.set("spec", spec);
    fleet
}

fn report_placeholders(node: &Node, problems: &mut Problems) {
    let report = |text: &str, span: Span, problems: &mut Problems| {
        if let Some(placeholder) = placeholder_in(text) {
            let message = unfilled(placeholder);
            problems.error(
                &Place::new("", span),
                Diagnostic::new(message, "write the value in its place"),
            );
        }
    };
    match &node.content {
        Content::Scalar { text, .. } => report(text, node.span, problems),
        Content::List(items) => items
            .iter()
            .for_each(|item| report_placeholders(item, problems)),
        // Scripts and workflows have variables of their own.
        Content::Map(entries) => entries
            .iter()
            .filter(|entry| entry.key != "bootstrap" && entry.key != "template")
            .for_each(|entry| {
                report(&entry.key, entry.key_span, problems);
                report_placeholders(&entry.value, problems);
            }),
        Content::Null | Content::Broken => {}
    }
}

/// The path of each position. A map starts where its first key does; only for a list's item does the map count.
fn index(node: &Node, path: &str, paths: &mut HashMap<Span, String>) {
    match &node.content {
        Content::List(items) => {
            for (position, item) in items.iter().enumerate() {
                let path = format!("{path}[{position}]");
                paths.entry(item.span).or_insert_with(|| path.clone());
                index(item, &path, paths);
            }
        }
        Content::Map(entries) => {
            for entry in entries {
                let path = path_to(path, &entry.key);
                index(&entry.value, &path, paths);
                paths
                    .entry(entry.value.span)
                    .or_insert_with(|| path.clone());
                paths.entry(entry.key_span).or_insert(path);
            }
        }
        _ => {}
    }
}

fn unfilled(placeholder: &str) -> String {
    format!(
        "{} is a placeholder that was never filled in",
        quoted(placeholder)
    )
}
