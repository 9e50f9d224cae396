//! Finds the MachineDeployments of nodes, and which of their Machines are of an earlier template.

use std::collections::{BTreeMap, BTreeSet};

use remuda_engine::{Fault, Objects};
use remuda_model::api::Node;
use remuda_model::ids::{MachineId, ZoneSet};
use remuda_model::phrase::comment;
use remuda_model::prerequisite::{Prerequisite, obstacle};
use remuda_model::roll::{BorrowedGroup, ForeignGroup};
use serde_json::{Value, json};

use super::removal::Removal;
use super::{WAY, id_of, is_paused};
use crate::cluster::kubectl;
use crate::json::{is_deleting, items, label, name, namespace, text, title};
use crate::keys::{DEPLOYMENT_NAME, SET_NAME};
use crate::kinds::{CLUSTER, MACHINE, MACHINE_DEPLOYMENT, MACHINE_SET};

/// What Cluster API needs a new Machine for, under a template's `spec`.
const SHAPING: [&str; 6] = [
    "/version",
    "/failureDomain",
    "/infrastructureRef/kind",
    "/infrastructureRef/name",
    "/bootstrap/configRef/name",
    "/bootstrap/dataSecretName",
];

pub(super) fn groups(objects: &dyn Objects, nodes: &[&Node]) -> Result<Vec<ForeignGroup>, Fault> {
    let nodes = BTreeMap::from_iter(
        nodes
            .iter()
            .filter_map(|node| Some((node.machine_id()?, *node))),
    );
    let machines = objects.list(MACHINE, "")?;
    let node_of = |machine: &Value| nodes.get(id_of(machine)?).copied();
    let deployment_of = |machine| Some((namespace(machine), label(machine, DEPLOYMENT_NAME)?));
    let mut found = Vec::new();
    for (within, wanted) in BTreeSet::from_iter(
        machines
            .iter()
            .filter(|machine| node_of(machine).is_some())
            .filter_map(deployment_of),
    ) {
        let Some(deployment) = objects.get(MACHINE_DEPLOYMENT, within, wanted)? else {
            continue;
        };
        let cluster = objects
            .get(CLUSTER, within, text(&deployment["spec"]["clusterName"]))?
            .unwrap_or_default();
        let sets = objects.list(MACHINE_SET, within)?;
        let own = Vec::from_iter(machines.iter().filter(|machine| {
            deployment_of(machine) == Some((within, wanted)) && !is_deleting(machine)
        }));
        let is_outdated = |machine: &Value| {
            let set = sets
                .iter()
                .find(|set| Some(name(set)) == label(machine, SET_NAME));
            let [old, new] = [set.unwrap_or(&deployment), &deployment]
                .map(|owner| &owner["spec"]["template"]["spec"]);
            SHAPING
                .iter()
                .any(|field| old.pointer(field) != new.pointer(field))
        };
        let ids = |wanted: &dyn Fn(&Value) -> bool| {
            BTreeSet::from_iter(
                own.iter()
                    .filter(|machine| wanted(machine))
                    .filter_map(|machine| id_of(machine).map(MachineId::from)),
            )
        };
        let zones = Vec::from_iter(
            own.iter()
                .filter_map(|machine| Some(node_of(machine)?.zone()?.to_owned())),
        );
        let spec = &deployment["spec"]["template"]["spec"];
        let outdated = ids(&is_outdated);
        found.push(ForeignGroup {
            pool: wanted.into(),
            group: BorrowedGroup {
                way: WAY.to_owned(),
                title: title(&deployment),
                span: ZoneSet::of(&zones),
                details: json!({"namespace": within, "name": wanted}),
                others: ids(&|_| true),
                ..BorrowedGroup::default()
            },
            refusals: refusals(&deployment, &cluster, !outdated.is_empty()),
            outdated,
            target: format!(
                "{} {}",
                text(&spec["infrastructureRef"]["kind"]),
                text(&spec["infrastructureRef"]["name"])
            ),
            ..ForeignGroup::default()
        });
    }
    Ok(found)
}

fn refusals(deployment: &Value, cluster: &Value, has_outdated: bool) -> Vec<Prerequisite> {
    let spec = &deployment["spec"];
    let waits_for_deletions = [&spec["strategy"], &spec["rollout"]["strategy"]]
        .iter()
        .any(|strategy| strategy["type"] == "OnDelete");
    let in_topology = label(deployment, "topology.cluster.x-k8s.io/deployment-name");
    let mut workers = items(&cluster["spec"]["topology"]["workers"]["machineDeployments"]).iter();
    let all = [
        (
            has_outdated && !waits_for_deletions,
            "is being rolled by Cluster API itself",
            "let that finish, and set the strategy OnDelete to leave the next change to remuda",
        ),
        (
            is_paused(deployment) && Removal::of(deployment).is_none() || is_paused(cluster),
            "or its Cluster is paused",
            "resume it first",
        ),
        (
            workers.any(|worker| {
                worker["name"].as_str() == in_topology && worker["replicas"].is_number()
            }),
            "has its replicas set by its Cluster's topology, which would undo a surge",
            "leave replicas out of the topology; the present count then stays",
        ),
    ];
    let refuse = |(_, what, advice): (bool, &str, &str)| {
        obstacle(
            title(deployment),
            format!("{} {what}.", title(deployment)),
            kubectl("describe", deployment) + &comment(advice),
        )
    };
    all.into_iter()
        .filter(|(applies, ..)| *applies)
        .map(refuse)
        .collect()
}
