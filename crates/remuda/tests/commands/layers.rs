//! The shape of the workspace, as the architecture page has it.

use std::fs;
use std::path::Path;

use crate::desk::repository;

const BACKENDS: [&str; 3] = ["aws", "capi", "metal"];

/// A crate's dependencies, without those of its tests.
fn dependencies(name: &str) -> Vec<String> {
    let manifest = fs::read_to_string(repository().join("crates").join(name).join("Cargo.toml")).unwrap();
    let section = manifest.split_once("\n[dependencies]\n").unwrap().1.lines().take_while(|it| !it.starts_with('['));
    section.filter_map(|line| Some(line.split_once(['.', ' '])?.0.to_owned())).collect()
}

/// The code under a folder, without its tests.
fn source(path: &Path) -> String {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|it| it.unwrap().path());
        return entries.filter(|it| it.file_stem().is_some_and(|it| it != "tests")).map(|it| source(&it)).collect();
    }
    fs::read_to_string(path).unwrap().split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned()
}

#[test]
fn the_rollout_depends_on_no_client_and_no_backend() {
    for (name, allowed) in [("core", &[][..]), ("engine", &["remuda-core"])] {
        for dependency in dependencies(name) {
            let is_outer = ["remuda-", "aws-", "kube", "k8s-", "tokio"].iter().any(|it| dependency.starts_with(it));
            assert!(!is_outer || allowed.contains(&dependency.as_str()), "{name} depends on {dependency}");
        }
    }
}

#[test]
fn backends_do_not_know_each_other() {
    for (name, other) in BACKENDS.into_iter().flat_map(|name| BACKENDS.map(|other| (name, other))) {
        let dependencies = dependencies(name);
        assert!(dependencies.contains(&"remuda-engine".to_owned()));
        assert!(!dependencies.contains(&format!("remuda-{other}")), "{name} depends on {other}");
    }
}

#[test]
fn the_rollout_names_no_backend() {
    for name in ["core", "engine"] {
        let code = source(&repository().join("crates").join(name).join("src"));
        for backend in ["eks", "asg", "ec2", "tinkerbell"] {
            assert!(!code.contains(&format!("\"{backend}\"")), "{name} names {backend}");
        }
    }
}
