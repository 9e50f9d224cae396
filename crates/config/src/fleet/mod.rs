//! From YAML documents to a [`Fleet`].

mod build;
mod document;
mod fields;
mod formats;
mod lifecycle;
mod pool;
#[cfg(test)]
mod reference;
pub mod servers;
mod serving;
mod siting;
mod write;

use remuda_model::fleet::Fleet;

pub use build::{default_rollout, word};
pub use document::{find, is_fleet};
pub use fields::FLEET;
pub use pool::{HELD_BY_A_TEMPLATE, Image, MergedPool};
pub use write::document;

use crate::problem::Problems;
use crate::yaml::Node;
use crate::{admission, rules, shape};

/// Reads a Fleet's document. The result means something only if no error was reported.
pub fn read(document: &Node, problems: &mut Problems) -> Option<Fleet> {
    if !admission::admits(document, problems) {
        return None;
    }
    let reading = shape::read(document, &FLEET, problems);
    let spec = reading.root.get("spec")?;
    let stated = spec.list("pools").iter().filter(|pool| pool.is_valid());
    let pools: Vec<MergedPool> = stated.map(|pool| MergedPool::new(pool, spec)).collect();
    rules::check(spec, &pools, &reading.misplaced, problems);
    let built = pools
        .iter()
        .map(|merged| build::pool(merged).inspect(|pool| rules::user_data::check(&merged.fields, pool, problems)));
    build::fleet(&reading.root, Vec::from_iter(built).into_iter().collect::<Option<_>>()?)
        .inspect(|fleet| admission::check_total(document, fleet, problems))
}

/// The backend of each item of `spec.pools`, where even an invalid document settles it.
pub fn backends(document: &Node) -> Vec<Option<String>> {
    if !admission::admits(document, &mut Problems::default()) {
        return Vec::new();
    }
    let root = shape::read(document, &FLEET, &mut Problems::default()).root;
    let Some(spec) = root.get("spec") else { return Vec::new() };
    spec.list("pools").iter().map(|pool| MergedPool::new(pool, spec).backend).collect()
}
