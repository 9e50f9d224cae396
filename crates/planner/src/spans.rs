//! Divides a pool's zones among its groups.

use crate::pool::expected_node;
use remuda_model::api::NodeTerm;
use remuda_model::cloud::Launch;
use remuda_model::fleet::Pool;
use remuda_model::ids::ZoneSet;
use remuda_model::schedule::runs_on;
use remuda_model::state::{ClusterState, PodEntry};

/// One span for each group. Each of `existing` stays if the pool still has all of its zones, so no node is replaced
/// for the sake of another division.
pub(crate) fn divide<'a>(
    launch: &Launch,
    pool: &Pool,
    existing: impl Iterator<Item = &'a ZoneSet>,
    state: &ClusterState,
) -> Vec<ZoneSet> {
    let mut free: Vec<&String> = launch.settings.zones.iter().collect();
    let mut spans = Vec::new();
    for span in existing {
        if span
            .zones()
            .all(|zone| free.iter().any(|other| *other == zone))
        {
            free.retain(|zone| span.zones().all(|other| other != *zone));
            spans.push(span.to_owned());
        }
    }
    let may_share = launch.abilities.groups_are_scarce && !pool.autoscaling.group_per_zone;
    if free.len() > 1 && may_share && !may_host_zonal_volumes(launch, state) {
        spans.push(ZoneSet::of(free));
    } else {
        spans.extend(free.into_iter().map(|zone| ZoneSet::of([zone])));
    }
    spans.sort_by_key(|span| launch.settings.zones.iter().position(|zone| span.has(zone)));
    spans
}

/// Why an autoscaler that remuda serves may grow this pool in the wrong zone, if it may.
pub(crate) fn advice(launch: &Launch, pool: &Pool, state: &ClusterState) -> Option<String> {
    let note = match (
        launch.is_autoscaled() && launch.settings.zones.len() > 1,
        pool.autoscaling.group_per_zone,
    ) {
        (true, true) if launch.spans.len() < launch.settings.zones.len() => {
            "One of its groups spans several zones, and stays one node group until its nodes are next replaced."
        }
        (true, false) if may_host_zonal_volumes(launch, state) => {
            "Pods with zonal volumes can run here. Set `autoscaling.groupPerZone` so that the autoscaler can pick a zone."
        }
        _ => return None,
    };
    Some(note.to_owned())
}

/// Whether a pod that is tied to a zone by a volume could run in the pool.
pub(crate) fn may_host_zonal_volumes(launch: &Launch, state: &ClusterState) -> bool {
    let nodes: Vec<_> = launch
        .settings
        .zones
        .iter()
        .map(|zone| expected_node(state, launch, "next", zone))
        .collect();
    let is_tied = |entry: &PodEntry, claim: &String| {
        let names_a_zone = |terms: &Vec<NodeTerm>| !terms.is_empty();
        // A volume that was not listed may be anywhere.
        let volume = state.volume_of(&entry.pod.template.namespace, claim);
        volume.is_none_or(|volume| {
            !volume.labels.is_empty() || volume.node_affinity.as_ref().is_some_and(names_a_zone)
        })
    };
    let mut tied = state
        .pods()
        .filter(|entry| entry.pod.claims.iter().any(|claim| is_tied(entry, claim)));
    tied.any(|entry| {
        !entry.pod.is_finished() && nodes.iter().any(|node| runs_on(&entry.pod.template, node))
    })
}
