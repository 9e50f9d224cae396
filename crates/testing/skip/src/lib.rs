//! Skips a test that lacks what it needs, or fails it if `REMUDA_REQUIRE` lists that need.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, thread};

/// What a machine may lack.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// The folder `../shared`, beside the repository.
    Shared,
    Browser,
    Kubelets,
}

impl Need {
    const ALL: [Need; 3] = [Need::Shared, Need::Browser, Need::Kubelets];

    fn name(self) -> &'static str {
        match self {
            Need::Shared => "shared",
            Need::Browser => "browser",
            Need::Kubelets => "kubelets",
        }
    }
}

/// Says that the running test is skipped, and why. The caller then returns.
#[track_caller]
pub fn skip(need: Need, reason: &str) {
    let line = verdict(
        need,
        reason,
        &env::var("REMUDA_REQUIRE").unwrap_or_default(),
    );
    // The test harness would hide what `eprintln!` says in a test that passes.
    _ = writeln!(io::stderr(), "{line}");
}

/// A path in `../shared`. If it is absent, the test is [skipped](skip).
#[track_caller]
pub fn shared(path: &str) -> Option<PathBuf> {
    let found = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../../../shared")
        .join(path);
    if !found.exists() {
        skip(Need::Shared, &format!("there is no ../shared/{path}"));
        return None;
    }
    Some(found)
}

#[track_caller]
fn verdict(need: Need, reason: &str, required: &str) -> String {
    let known = Need::ALL.map(Need::name);
    for name in required.split([',', ' ']).filter(|name| !name.is_empty()) {
        assert!(
            known.contains(&name),
            "REMUDA_REQUIRE lists {name}, which is none of {}",
            known.join(", ")
        );
        assert!(
            name != need.name(),
            "REMUDA_REQUIRE lists {name}, but {reason}"
        );
    }
    format!(
        "skipped {}: {reason}",
        thread::current().name().unwrap_or("a test")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_need_that_is_not_required_skips_the_test_by_name() {
        for required in ["", "shared,kubelets", "shared kubelets"] {
            assert_eq!(
                verdict(Need::Browser, "there is none", required),
                "skipped tests::a_need_that_is_not_required_skips_the_test_by_name: there is none"
            );
        }
    }

    #[test]
    #[should_panic(expected = "lists browser, but there is none")]
    fn a_required_need_fails_the_test() {
        verdict(Need::Browser, "there is none", "shared,browser");
    }

    #[test]
    #[should_panic(expected = "lists kubelet, which is none of")]
    fn a_misspelt_need_fails_the_test() {
        verdict(Need::Kubelets, "it needs root", "kubelet");
    }
}
