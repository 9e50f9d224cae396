//! A real drain through the Eviction API. It shares no code with the prediction.

use std::collections::BTreeMap;

use fastrand::Rng;
use remuda_testbed::object::{self, items, node_of};
use remuda_testbed::{Kind, PATIENCE, wait_until};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::settle::{is_active, is_owned_by};

/// How many more evictions than pods are tried, for pods that come back.
const RETURNS: usize = 4;

/// Drains the nodes together, and returns what went wrong.
pub(crate) fn drain(cluster: &Cluster, nodes: &[String], rng: &mut Rng) -> Vec<String> {
    let api = cluster.api;
    let to_leave = || {
        let mut pods = api.list(Kind::POD);
        pods.retain(|pod| nodes.iter().any(|node| node_of(pod) == Some(node)));
        pods.retain(|pod| !is_owned_by(pod, "DaemonSet") && !is_owned_by(pod, "Node"));
        pods
    };
    let before = running(&api.list(Kind::POD));
    let mut evictions = to_leave().len() + RETURNS;
    nodes.iter().for_each(|node| close(cluster, node));
    cluster.await_silence();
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
    let after = running(&api.list(Kind::POD));
    let fewer = before
        .iter()
        .filter(|(app, count)| after.get(*app) < Some(count));
    let stayed = to_leave()
        .into_iter()
        .map(|pod| format!("{} stays", object::name(&pod)));
    stayed
        .chain(fewer.map(|(app, _)| format!("{app} lost a pod")))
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

/// How many pods of each workload are on a node.
fn running(pods: &[Value]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for pod in pods
        .iter()
        .filter(|pod| is_active(pod) && node_of(pod).is_some())
    {
        *counts
            .entry(object::label(pod, "app").unwrap_or_default().to_owned())
            .or_default() += 1;
    }
    counts
}
