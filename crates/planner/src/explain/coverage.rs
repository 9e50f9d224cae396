//! The DaemonSets that run on a pool's nodes, and would no longer run where its pods do.

use rustc_hash::FxHashMap;

use super::is_movable;
use crate::pool::{daemon_template, expected_node};
use remuda_model::accept::{self, Acceptances};
use remuda_model::api::{Effect, Node, PodTemplate};
use remuda_model::cloud::Launch;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::names;
use remuda_model::phrase::blocker;
use remuda_model::schedule::runs_on;
use remuda_model::state::{ClusterState, NodeId, PodEntry, WorkloadId};

/// What takes a leaving node's pods.
#[derive(Clone, Copy)]
pub(crate) enum Successor<'s> {
    /// Its pool's new generation.
    Generation(&'s Launch),
    /// The Fleet's other pools, and the rest of the cluster. Its own pool is pruned.
    OtherPools(&'s [&'s Launch]),
}

/// Finds the lost DaemonSets of one node after another.
pub(super) struct Coverage<'a> {
    state: &'a ClusterState,
    /// By pool and zone: whether the successors would run a DaemonSet.
    known: FxHashMap<(String, &'a str), FxHashMap<WorkloadId, bool>>,
}

impl<'a> Coverage<'a> {
    pub(super) fn new(state: &'a ClusterState) -> Self {
        Coverage {
            state,
            known: FxHashMap::default(),
        }
    }

    pub(crate) fn lost_with(
        &mut self,
        id: NodeId,
        successor: Successor<'_>,
        accept: &Acceptances,
    ) -> Vec<Blocker> {
        let state = self.state;
        let Some(node) = state.node(id) else {
            return Vec::new();
        };
        let (pool, place) = match successor {
            Successor::Generation(launch) => (
                launch.pool.as_str(),
                format!("the new nodes of pool {}", launch.pool),
            ),
            // A pool with no pods to move takes its DaemonSets' whole job with it.
            Successor::OtherPools(_)
                if !state.pods_on(id).any(|entry| is_movable(state, entry)) =>
            {
                return Vec::new();
            }
            Successor::OtherPools(_) => (
                node.label(names::POOL).unwrap_or_default(),
                "the nodes that remain".into(),
            ),
        };
        let known = self
            .known
            .entry((pool.to_owned(), node.zone().unwrap_or_default()))
            .or_default();
        let lost = daemons_on(state, id, node).filter(|(_, set, template)| {
            !*known
                .entry(*set)
                .or_insert_with(|| is_covered(state, *set, template, node, successor))
        });
        lost.filter_map(|(pod, set, _)| lost_daemon_set(state, pod, set, &place, accept))
            .collect()
    }
}

/// The DaemonSets that would leave a node once it has the labels and taints of `changed`.
pub(crate) fn lost_in_place(
    state: &ClusterState,
    id: NodeId,
    mut changed: Node,
    accept: &Acceptances,
) -> Vec<Blocker> {
    let Some(node) = state.node(id) else {
        return Vec::new();
    };
    // Other taints leave a running pod where it is.
    changed
        .taints
        .retain(|taint| taint.effect == Effect::NoExecute);
    let lost = daemons_on(state, id, node).filter(|(_, _, template)| !runs_on(template, &changed));
    let place = "that node once it has its pool's new labels and taints";
    lost.filter_map(|(pod, set, _)| lost_daemon_set(state, pod, set, place, accept))
        .collect()
}

/// The pods on a node whose DaemonSets still select it.
fn daemons_on<'a>(
    state: &'a ClusterState,
    id: NodeId,
    node: &'a Node,
) -> impl Iterator<Item = (&'a PodEntry, WorkloadId, &'a PodTemplate)> {
    let fixtures = state
        .pods_on(id)
        .filter(|entry| !entry.pod.is_finished() && state.class(entry.class).stays_with_node);
    fixtures.filter_map(move |pod| {
        let set = state.class(pod.class).workload?;
        let template = daemon_template(state, state.workload(set))
            .filter(|template| runs_on(template, node))?;
        Some((pod, set, &**template))
    })
}

fn is_covered(
    state: &ClusterState,
    set: WorkloadId,
    template: &PodTemplate,
    node: &Node,
    successor: Successor<'_>,
) -> bool {
    let would_run = |launch: &Launch| {
        let mut next = expected_node(state, launch, "next", node.zone().unwrap_or_default());
        let discovered = node
            .labels
            .iter()
            .filter(|(key, _)| names::is_discovered(key));
        next.labels
            .extend(discovered.map(|(key, value)| (key.clone(), value.clone())));
        runs_on(template, &next)
    };
    let hosts = state
        .pods_of_workload(set)
        .filter_map(|entry| state.node(entry.node?));
    let mut hosts = hosts.filter(|host| host.name != node.name && runs_on(template, host));
    match successor {
        Successor::Generation(launch) => would_run(launch) || hosts.any(|host| is_of(host, launch)),
        Successor::OtherPools(launches) => {
            let is_of_its_pool = |host: &Node| {
                [names::FLEET, names::POOL]
                    .iter()
                    .all(|key| host.label(key) == node.label(key))
            };
            launches.iter().any(|launch| would_run(launch))
                || hosts.any(|host| !is_of_its_pool(host))
        }
    }
}

fn lost_daemon_set(
    state: &ClusterState,
    pod: &PodEntry,
    set: WorkloadId,
    place: &str,
    accept: &Acceptances,
) -> Option<Blocker> {
    let key = &state.workload(set).key;
    let node = pod.pod.node.as_ref()?;
    let name = format!("{}/{}", key.namespace, key.name);
    if accept.cover(BlockReason::DaemonsetLost, || [&name, node]) {
        return None;
    }
    let message = format!(
        "{key} runs on {node}, but its node selector, affinity or tolerations keep it off {place}."
    );
    let fix = accept::fix(
        BlockReason::DaemonsetLost,
        &name,
        "or give the pool the labels that it selects",
    );
    Some(blocker(
        BlockReason::DaemonsetLost,
        &pod.pod,
        key.to_string(),
        message,
        fix,
    ))
}

fn is_of(node: &Node, launch: &Launch) -> bool {
    node.label(names::GENERATION) == Some(&launch.generation.name)
        && node.label(names::POOL) == Some(&launch.pool)
}
