//! What Kubernetes, AWS and remuda demand of a Fleet.
//!
//! `kubernetes`, `aws` and `reserved` judge one text each. The other modules relate fields to each other.
//! Their messages never name the pool, so that a mistake in the defaults reads the same for all and is told once.

pub mod aws;
pub mod cluster_api;
mod disk;
mod image;
pub mod kubelet;
pub mod kubernetes;
mod layer;
pub mod lifecycle;
pub mod metal;
mod node;
mod pool;
mod pools;
mod provider_fields;
pub mod reserved;
mod siting;
pub mod user_data;

use std::collections::HashSet;

pub use layer::repeats;

use crate::fleet::MergedPool;
use crate::near::suggest;
use crate::problem::{Fault, Place, Problems, quoted};
use crate::shape::Item;

/// Checks all that involves more than one value. `misplaced` names fields that must not be called missing.
pub fn check(spec: &Item, pools: &[MergedPool], misplaced: &HashSet<&str>, problems: &mut Problems) {
    for written in spec.get("defaults").into_iter().chain(spec.list("pools")) {
        layer::check(written, spec.text("aws.region"), problems);
    }
    // Unreadable defaults may hold anything, so nothing can be said of the merged pools.
    if spec.get("defaults").is_none_or(Item::is_valid) && !misplaced.contains("defaults") {
        for each in pools {
            let is_indirect = spec.get("clusterApi").is_some() || misplaced.contains("clusterApi");
            metal::check(each, is_indirect, problems);
            if is_indirect {
                cluster_api::check(each, problems);
                provider_fields::check(each, problems);
            }
            pool::check(each, misplaced, is_indirect, problems);
            image::check(each, problems);
            disk::check(each, problems);
            node::check(each, problems);
            siting::check(each, problems);
            lifecycle::check(each, problems);
        }
    }
    pools::check(spec, pools, misplaced, problems);
}

/// Accepts only one of `words`.
pub fn one_of(text: &str, what: &str, words: &[&str]) -> Result<(), Fault> {
    require(words.contains(&text), || {
        let all =
            if let [only] = words { format!("write `{only}`") } else { format!("use one of: {}", words.join(", ")) };
        // In a short word, such as `gp4`, one letter is all the difference.
        let similar = words.iter().copied().filter(|word| word.len() > 3 || word.eq_ignore_ascii_case(text));
        Fault::new(format!("unknown {what} {}", quoted(text)), suggest(text, similar, all))
    })
}

fn require(holds: bool, fault: impl FnOnce() -> Fault) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(fault()) }
}

/// Whether the text is not empty and has only ASCII letters, digits and characters of `extra`.
fn made_of(text: &str, extra: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

/// Where to report a conflict: at `culprit`, unless it is a default and the pool itself wrote the other side.
fn blame<'a>(culprit: &'a Item, others: impl IntoIterator<Item = &'a Item>) -> &'a Place {
    let is_own = |item: &&Item| item.place.path.starts_with("spec.pools");
    &std::iter::once(culprit).chain(others).find(is_own).unwrap_or(culprit).place
}
