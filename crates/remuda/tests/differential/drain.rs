//! A real drain through the Eviction API. It shares no code with the prediction.

use std::collections::BTreeMap;

use fastrand::Rng;
use remuda_testbed::object::{self, items, node_of};
use remuda_testbed::{Kind, PATIENCE, wait_until};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::settle::{holds_a_place, is_active, is_owned_by};

/// How many more evictions than pods are tried, for pods that come back.
const RETURNS: usize = 4;

/// What is done to the chosen nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Roll {
    Drain,
    /// A surge node comes first, and the drained one is terminated.
    Upgrade,
}

/// Drains the nodes together, and returns what went wrong.
pub(crate) fn drain(cluster: &Cluster, nodes: &[String], roll: Roll, rng: &mut Rng) -> Vec<String> {
    let api = cluster.api;
    let to_leave = || {
        let mut pods = api.list(Kind::POD);
        pods.retain(|pod| nodes.iter().any(|node| node_of(pod) == Some(node)));
        pods.retain(|pod| !is_owned_by(pod, "DaemonSet") && !is_owned_by(pod, "Node"));
        pods
    };
    let before = running(cluster, nodes);
    if roll == Roll::Upgrade {
        // A pod stops sooner than a machine boots.
        cluster.let_pods_go();
        cluster.settle();
        cluster.add_surge_node(&nodes[0]);
    }
    let first = Vec::from_iter(to_leave().iter().map(|pod| object::uid(pod).to_owned()));
    // A platform lists a node's pods once. Those that come back go down with the machine.
    let to_leave = || {
        let mut pods = to_leave();
        pods.retain(|pod| roll == Roll::Drain || first.iter().any(|uid| uid == object::uid(pod)));
        pods
    };
    let mut evictions = first.len() + RETURNS;

    nodes.iter().for_each(|node| close(cluster, node));
    cluster.let_pods_go();
    cluster.settle();
    loop {
        let mut pods = to_leave();
        rng.shuffle(&mut pods);
        // As kubectl does without --force, this leaves a running pod that has no controller.
        pods.retain(|pod| object::controller(pod).is_some() || !is_active(pod));
        let evicted = pods
            .iter()
            .take(evictions)
            .filter(|pod| api.evict(&object::key(pod)).is_ok())
            .count();
        evictions -= evicted;
        if evicted > 0 {
            cluster.settle();
        } else if !cluster.retry_pending() {
            break;
        }
    }
    let stayed = to_leave();
    if roll == Roll::Upgrade && stayed.is_empty() {
        cluster.terminate(&nodes[0]);
    }
    let after = running(cluster, nodes);
    let fewer = before
        .iter()
        .filter(|(app, count)| after.get(*app) < Some(count));
    let stayed = stayed
        .into_iter()
        .map(|pod| format!("{} stays", object::name(&pod)));
    stayed
        .chain(fewer.map(|(app, _)| format!("{app} lost a pod")))
        .chain(
            (roll == Roll::Upgrade && cluster.holds_a_volume(&nodes[0]))
                .then(|| "a volume is lost".to_owned()),
        )
        .collect()
}

/// Cordons a node and, as `remuda drain` does, steers away the pods that tolerate a cordon.
fn close(cluster: &Cluster, node: &str) {
    let taints =
        || items(&cluster.api.get(Kind::NODE, node).unwrap_or_default()["spec"]["taints"]).to_vec();
    let anti_affinity_against = [
        taints(),
        vec![json!({"key": "draining", "effect": "PreferNoSchedule"})],
    ]
    .concat();
    cluster.api.patch(
        Kind::NODE,
        node,
        &json!({"spec": {"unschedulable": true, "taints": anti_affinity_against}}),
    );
    wait_until("the cordon is a taint", PATIENCE, || {
        taints()
            .iter()
            .any(|taint| taint["key"] == "node.kubernetes.io/unschedulable")
    });
}

/// How many pods of each workload are on a node, but for mirror pods and placeholders.
fn running(cluster: &Cluster, drained: &[String]) -> BTreeMap<String, usize> {
    let budgets = cluster.api.list(Kind::BUDGET);
    let is_placeholder = |pod: &Value| {
        let protects =
            |budget: &Value| object::covers(budget, pod) && budget["status"]["desiredHealthy"] != 0;
        pod["spec"]["priority"].as_i64() < Some(0)
            && items(&pod["spec"]["volumes"])
                .iter()
                .all(|volume| volume["persistentVolumeClaim"].is_null())
            && !budgets.iter().any(protects)
    };
    // One that is terminating on another node may lose its room with no drain at all.
    let is_at_stake = |pod: &Value| {
        is_active(pod)
            || holds_a_place(pod) && drained.iter().any(|node| node_of(pod) == Some(node))
    };
    let mut counts = BTreeMap::new();
    for pod in cluster.api.list(Kind::POD).iter().filter(|pod| {
        is_at_stake(pod)
            && node_of(pod).is_some()
            && !is_owned_by(pod, "Node")
            && !is_placeholder(pod)
    }) {
        *counts
            .entry(object::label(pod, "app").unwrap_or_default().to_owned())
            .or_default() += 1;
    }
    counts
}
