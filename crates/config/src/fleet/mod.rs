//! From YAML documents to a [`Fleet`].

mod admission;
mod build;
mod checks;
mod document;
mod fields;
mod pool;
mod serving;
mod table;
mod write;

use remuda_document::problem::Problems;
use remuda_document::shape;
use remuda_document::yaml::Node;
use remuda_model::fleet::Fleet;
use remuda_provider::{Registry, StatedFleet};

pub(crate) use admission::unwrapped;
pub use build::default_rollout;
pub use document::{find, is_fleet};
pub use table::{fleet_shape, pool_fields};
pub use write::document;

use crate::rules;

/// Reads a Fleet's document. The result means something only if no error was reported.
pub fn read(
    providers: &'static Registry,
    document: &Node,
    problems: &mut Problems,
) -> Option<Fleet> {
    if !admission::admits(document, problems) {
        return None;
    }
    let reading = shape::read(document, fleet_shape(providers), problems);
    let spec = reading.root.get("spec")?;
    let written = spec.list("pools").iter().filter(|pool| pool.is_valid());
    let pools = Vec::from_iter(written.map(|pool| pool::merged(providers, pool, spec, problems)));
    for written in spec.get("defaults").into_iter().chain(spec.list("pools")) {
        pool::check_unsettled(providers, written, problems);
    }
    let misplaced = &reading.misplaced;
    let is_under_cluster_api = spec.get("clusterApi").is_some() || misplaced.contains("clusterApi");
    rules::check(
        providers,
        &StatedFleet {
            spec,
            pools: &pools,
            misplaced,
            is_under_cluster_api,
        },
        problems,
    );
    // Every pool is built before one can fail, as building reports problems too.
    let built = Vec::from_iter(
        pools
            .iter()
            .map(|pool| build::pool(providers, pool, problems)),
    );
    build::fleet(
        providers,
        &reading.root,
        built.into_iter().collect::<Option<_>>()?,
    )
    .inspect(|fleet| admission::check_total(document, fleet, problems))
}

/// The backend of each item of `spec.pools`, where even an invalid document settles it.
pub fn backends(providers: &'static Registry, document: &Node) -> Vec<Option<String>> {
    let ignored = &mut Problems::default();
    if !admission::admits(document, ignored) {
        return Vec::new();
    }
    let root = shape::read(document, fleet_shape(providers), ignored).root;
    let Some(spec) = root.get("spec") else {
        return Vec::new();
    };
    spec.list("pools")
        .iter()
        .map(|pool| pool::merged(providers, pool, spec, ignored).backend)
        .collect()
}
