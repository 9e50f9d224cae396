//! The Fleet file, through the crate's public functions.

mod anchors;
mod any_input;
mod anywhere;
mod defaults;
mod eksctl;
mod examples;
mod files;
mod hardware;
mod hashing;
mod importing;
mod lifecycle;
mod machines;
mod promises;
mod reference;
mod rendering;
mod rules;
mod schema;
mod secrets;
mod selectors;
mod servers;
mod siting;

use remuda_config::Loaded;
use remuda_conformance::PROVIDERS;
use remuda_document::problem::Severity;
use remuda_import::load;
use remuda_model::fleet::{Fleet, Pool};

/// A Fleet that states every field.
const FULL: &str = include_str!("full.yaml");

/// A valid start of a file. `spec` goes on at line 6.
const HEAD: &str = "apiVersion: remuda.dev/v1\nkind: Fleet\nmetadata: {name: shop}\nspec:\n  aws: {region: eu-west-1, eksCluster: shop}\n";

/// What each pool needs, for a merge key.
const BASE: &str = "<<: {name: a, size: 3, instanceTypes: [m6i.large], nodeRole: nodes}";

/// A file with defaults on line 6 and one pool on each line from 8. Each is the inside of a flow map.
fn file(defaults: &str, pools: &[&str]) -> String {
    let pools: String = pools
        .iter()
        .map(|pool| format!("  - {{{BASE}, {pool}}}\n"))
        .collect();
    format!(
        "{HEAD}  defaults: {{{defaults}}}\n  pools:{}\n{pools}",
        if pools.is_empty() { " []" } else { "" }
    )
}

fn read(text: &str) -> Loaded {
    load(&PROVIDERS, "fleet.yaml", text.as_bytes())
}

#[track_caller]
fn valid(text: &str) -> Fleet {
    let loaded = read(text);
    assert!(loaded.problems.is_empty(), "{}", loaded.render(false));
    loaded.fleet.unwrap()
}

#[track_caller]
fn pool(defaults: &str, fields: &str) -> Pool {
    valid(&file(defaults, &[fields])).pools.remove(0)
}

/// Asserts that a file has exactly one problem, at `path`, whose message or fix holds `words`. Returns its position.
#[track_caller]
fn only(severity: Severity, text: &str, path: &str, words: &str) -> (usize, usize) {
    let loaded = read(text);
    let shown = loaded.render(false);
    let [problem] = &loaded.problems[..] else {
        panic!("expected one problem in:\n{text}\n{shown}")
    };
    assert_eq!(
        (problem.severity, problem.path.as_str()),
        (severity, path),
        "{shown}"
    );
    assert!(
        problem.message.contains(words) || problem.fix.contains(words),
        "no {words:?} in:\n{shown}"
    );
    assert_eq!(loaded.fleet.is_some(), severity == Severity::Warning);
    (problem.line, problem.column)
}

#[track_caller]
fn error(text: &str, path: &str, words: &str) -> (usize, usize) {
    only(Severity::Error, text, path, words)
}

#[track_caller]
fn warning(text: &str, path: &str, words: &str) -> (usize, usize) {
    only(Severity::Warning, text, path, words)
}
