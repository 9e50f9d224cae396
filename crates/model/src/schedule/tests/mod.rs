mod filters;
mod index;
mod placing;
mod volumes;

use super::Placer;
use crate::fixture::Fixture;
use crate::state::ClusterState;

/// The nodes that a pod's replacement would fit.
fn fitting<'s>(state: &'s ClusterState, pod: &str) -> Vec<&'s str> {
    let mut placer = Placer::new(state);
    let pod = state.named(pod);
    placer.vacate(pod);
    let nodes: Vec<_> = state
        .nodes()
        .filter(|(id, _)| placer.fits(pod, *id))
        .map(|node| node.1.name.as_str())
        .collect();
    assert_eq!(placer.best(pod).is_some(), !nodes.is_empty());
    nodes
}

const NOWHERE: [&str; 0] = [];
