//! Whether a control plane can lose a member and keep its etcd.

use remuda_model::prerequisite::{Prerequisite, obstacle};
use remuda_model::state::ClusterState;
use serde_json::Value;

use crate::cluster::kubectl;
use crate::json::{is_deleting, items, machine_id, replicas, title};

/// With fewer, etcd survives no loss.
const FEWEST_TO_LOSE_ONE: u32 = 3;

/// What rules out replacing its machines one at a time. `workload` is its own cluster, if that was read.
pub(crate) fn obstacles(
    plane: &Value,
    machines: &[Value],
    surge: u32,
    workload: Option<&ClusterState>,
) -> Vec<Prerequisite> {
    let subject = format!("quorum of {}", title(plane));
    let size = replicas(plane);
    let fault = |machine: &Value| {
        let is_off =
            |object: &&Value| object["type"] == "EtcdMemberHealthy" && object["status"] != "True";
        let node = workload
            .zip(machine_id(&machine["spec"]["providerID"]))
            .map(|(state, id)| state.node_of_machine(id));
        let faults = [
            (
                is_deleting(machine) || !machine["status"]["nodeRef"].is_object(),
                "has no node",
            ),
            (
                node.is_some_and(|value| value.is_none_or(|(_, node)| !node.is_ready())),
                "is not Ready",
            ),
            (
                items(&machine["status"]["conditions"])
                    .iter()
                    .any(|condition| is_off(&condition)),
                "has no healthy etcd member",
            ),
        ];
        let (_, what) = faults.into_iter().find(|(holds, _)| *holds)?;
        let message = format!(
            "{} {what}, so {} cannot spare another member.",
            title(machine),
            title(plane)
        );
        Some(obstacle(
            subject.clone(),
            message,
            kubectl("describe", machine),
        ))
    };
    let mut found = Vec::from_iter(machines.iter().filter_map(fault));
    let mut add = |message: String, fix: &str| {
        found.push(obstacle(subject.clone(), message, format!("# {fix}")))
    };
    if machines.len() < size as usize {
        add(
            format!(
                "{} has {} of its {size} machines.",
                title(plane),
                machines.len()
            ),
            "wait until it is whole",
        );
    }
    if surge == 0 && size < FEWEST_TO_LOSE_ONE {
        add(
            format!("With {size} of them and no surge, replacing a member would stop etcd."),
            "add a spare server, and set maxSurge to 1",
        );
    }
    if surge > 1 {
        add(
            "Control plane nodes are replaced one at a time.".to_owned(),
            "set maxSurge to 1",
        );
    }
    found
}
