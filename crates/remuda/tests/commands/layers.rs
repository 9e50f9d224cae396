//! The shape of the workspace, as the architecture page has it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::desk::repository;

const BACKENDS: [&str; 3] = ["aws", "capi", "tinkerbell"];
const PROVIDERS_WORDS: [&str; 10] = ["aws", "eks", "asg", "ec2", "ami", "ebs", "gp3", "al2", "al2023", "tinkerbell"];
/// The parts of `core` that hold or describe the Fleet's fields, some of which are a provider's. No decision is here.
const WITH_PROVIDERS_FIELDS: [&str; 8] =
    ["adoption.rs", "fleet", "generation.rs", "intent.rs", "api/node.rs", "plan", "record.rs", "version.rs"];

/// A crate's dependencies, without those of its tests.
fn dependencies(name: &str) -> Vec<String> {
    let manifest = fs::read_to_string(repository().join("crates").join(name).join("Cargo.toml")).unwrap();
    let section = manifest.split_once("\n[dependencies]\n").unwrap().1.lines().take_while(|it| !it.starts_with('['));
    section.filter_map(|line| Some(line.split_once(['.', ' '])?.0.to_owned())).collect()
}

/// Each file under a folder, with its code: without comments and tests.
fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|it| it.unwrap().path());
        return entries
            .filter(|it| it.file_stem().is_some_and(|it| it != "tests"))
            .flat_map(|it| sources(&it))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let code = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")));
    vec![(path.to_owned(), code.join("\n"))]
}

/// Whether a provider's word stands in some code, alone or as part of a name.
fn names_a_provider(code: &str) -> bool {
    let mut spaced = String::new();
    for (before, letter) in " ".chars().chain(code.chars()).zip(code.chars()) {
        if letter.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(letter.to_ascii_lowercase());
    }
    spaced.split(|it: char| !it.is_alphanumeric()).any(|word| PROVIDERS_WORDS.contains(&word))
}

#[test]
fn the_rollout_depends_on_no_client_and_no_backend() {
    for (name, allowed) in
        [("model", &[][..]), ("planner", &["remuda-model"]), ("engine", &["remuda-model", "remuda-planner"])]
    {
        for dependency in dependencies(name) {
            let is_outer = ["remuda-", "aws-", "kube", "k8s-", "tokio"].iter().any(|it| dependency.starts_with(it));
            assert!(!is_outer || allowed.contains(&dependency.as_str()), "{name} depends on {dependency}");
        }
    }
}

#[test]
fn backends_do_not_know_each_other() {
    for (name, other) in BACKENDS.into_iter().flat_map(|name| BACKENDS.map(|other| (name, other))) {
        let dependencies = dependencies(&format!("providers/{name}"));
        assert!(dependencies.contains(&"remuda-engine".to_owned()));
        assert!(!dependencies.contains(&format!("remuda-{other}")), "{name} depends on {other}");
    }
}

#[test]
fn the_rollout_names_no_backend() {
    let crates = repository().join("crates");
    for (path, code) in ["model", "planner", "engine"].iter().flat_map(|name| sources(&crates.join(name).join("src"))) {
        for backend in ["eks", "asg", "ec2", "tinkerbell"] {
            assert!(!code.contains(&format!("\"{backend}\"")), "{} names {backend}", path.display());
        }
        let may_name = WITH_PROVIDERS_FIELDS.iter().any(|known| {
            ["model/src", "planner/src"].iter().any(|source| path.starts_with(crates.join(source).join(known)))
        });
        assert!(may_name || !names_a_provider(&code), "{} names a provider", path.display());
    }
}

#[test]
fn a_providers_name_is_found_within_others() {
    for code in ["fleet.eks_cluster", "AwsCluster", "spec.amiType", "LAST_WITH_AL2"] {
        assert!(names_a_provider(code), "{code}");
    }
    assert!(!names_a_provider("let weeks = family.draws();"));
}
