//! Other tools' names as valid names of Fleets and pools.

use std::collections::HashSet;

use remuda_model::generation::digest;

use remuda_document::kubernetes;
use remuda_document::yaml::placeholder_in;

const LONGEST: usize = 63;

/// The name itself if it is valid, or else a valid one like it. A placeholder stays, since the name marks machines.
pub(crate) fn fleet_name(name: &str) -> String {
    if kubernetes::fleet_name(name).is_ok() || placeholder_in(name).is_some() {
        name.to_owned()
    } else {
        label(name, "")
    }
}

/// A distinct, valid name for each. A name that is valid stays as it is, the first time.
pub(crate) fn pool_names(names: &[&str]) -> Vec<String> {
    let mut taken = HashSet::new();
    let keep =
        |name: &&str| kubernetes::pool_name(name).is_ok() && taken.insert((*name).to_owned());
    let kept: Vec<bool> = names.iter().map(keep).collect();
    let choose = |(index, (name, kept)): (usize, (&&str, bool))| {
        if kept {
            return (*name).to_owned();
        }
        // A digest, unlike a count, does not depend on where in the file the group is.
        let by_digest = format!("-{}", digest(name.as_bytes(), 4));
        let suffixes = [String::new(), by_digest]
            .into_iter()
            .chain((index + 1..).map(|count| format!("-{count}")));
        suffixes
            .map(|suffix| label(name, &suffix))
            .find(|name| taken.insert(name.clone()))
            .unwrap_or_default()
    };
    names.iter().zip(kept).enumerate().map(choose).collect()
}

fn label(name: &str, suffix: &str) -> String {
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let mut stem = Vec::from_iter(words).join("-").to_ascii_lowercase();
    stem.truncate(LONGEST - suffix.len());
    format!(
        "{}{suffix}",
        if stem.is_empty() {
            "unnamed"
        } else {
            stem.trim_end_matches('-')
        }
    )
}
