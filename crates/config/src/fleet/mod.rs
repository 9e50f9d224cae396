//! From YAML documents to a [`Fleet`].

mod build;
mod document;
mod fields;
mod formats;
mod pool;

use remuda_core::fleet::Fleet;

pub use build::word;
pub use fields::FLEET;
pub use pool::{HELD_BY_A_TEMPLATE, Image, MergedPool};

use crate::problem::Problems;
use crate::yaml::Node;
use crate::{rules, shape};

/// Reads the Fleet among a file's documents. The result means something only if no error was reported.
pub fn read(documents: &[Node], problems: &mut Problems) -> Option<Fleet> {
    let reading = shape::read(document::find(documents, problems)?, &FLEET, problems);
    let spec = reading.root.get("spec")?;
    let stated = spec.list("pools").iter().filter(|pool| pool.is_valid());
    let pools: Vec<MergedPool> = stated.map(|pool| MergedPool::new(pool, spec)).collect();
    rules::check(spec, &pools, &reading.misplaced, problems);
    build::fleet(&reading.root, &pools)
}
