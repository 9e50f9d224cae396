//! Reads Hardware objects as servers.

use std::collections::HashMap;

use remuda_model::cloud::Inventory;
use remuda_model::ids::{MachineId, PoolName};
use remuda_model::phrase::quote;
use remuda_model::supply::{Server, SetAside};
use remuda_provider::json::{
    annotation, is_deleting, items, label, machine_id, name, namespace, text,
};
use remuda_provider::{Fault, Objects};
use serde::Deserialize;
use serde_json::Value;

use crate::claim::{LAST_POOL, OWNER_NAME, OWNER_NAMESPACE, SET_ASIDE, ServerClaim};
use crate::progress::{Actions, has_ended, state_of};
use crate::{HARDWARE, WORKFLOW};

/// The servers that these objects describe, by name. `nodes` are the cluster's, and `fleet` is the one that asks.
pub fn servers(hardware: &[Value], nodes: &[Value], fleet: &str) -> Vec<Server> {
    let (nodes, mut names) = (NodeIndex::new(nodes), HashMap::<&str, u32>::new());
    hardware
        .iter()
        .for_each(|hardware| *names.entry(name(hardware)).or_default() += 1);
    let read = |object: &Value| {
        let runs = || nodes.on(object).map(|node| format!("node {}", name(node)));
        let is_twin =
            || (names[name(object)] > 1).then(|| "a namesake in another namespace".to_owned());
        let last_pool = annotation(object, LAST_POOL)
            .and_then(|owner| owner.strip_prefix(fleet)?.strip_prefix('/'));
        let claim = ServerClaim::on(object);
        Server {
            id: name(object).into(),
            labels: Deserialize::deserialize(&object["metadata"]["labels"]).unwrap_or_default(),
            held_by: match &claim {
                Some(claim) if claim.fleet == fleet => Some(format!("pool {}", claim.pool)),
                Some(claim) => Some(format!("Fleet {}", claim.fleet)),
                None => owner(object)
                    .or_else(runs)
                    .or_else(is_twin)
                    .or_else(|| is_deleting(object).then(|| "its deletion".into())),
            },
            pool: claim.map_or(last_pool.map(PoolName::from), |claim| {
                (claim.fleet == fleet).then_some(claim.pool)
            }),
            set_aside: set_aside(object),
            is_manual: bmc(object).is_none(),
            ..Server::default()
        }
    };
    let mut servers = Vec::from_iter(hardware.iter().map(read));
    servers.sort_by(|a, b| a.id.cmp(&b.id));
    servers
}

/// Reads every server, with the step of any Workflow that is at work on it.
pub fn read(tinkerbell: &dyn Objects, nodes: &[Value], fleet: &str) -> Result<Vec<Server>, Fault> {
    let hardware = tinkerbell.list(HARDWARE, "")?;
    let mut servers = servers(&hardware, nodes, fleet);
    add_workflows(&mut servers, &hardware, &tinkerbell.list(WORKFLOW, "")?);
    Ok(servers)
}

/// Whether Tinkerbell would serve a Workflow to this server, which it knows by its agent's id alone.
pub(crate) fn is_for(workflow: &Value, hardware: &Value) -> bool {
    let spec = &workflow["spec"];
    let mapped = spec["hardwareMap"]
        .as_object()
        .into_iter()
        .flat_map(|hardware_map| hardware_map.values());
    let of_tasks = items(&workflow["status"]["tasks"])
        .iter()
        .flat_map(|task| [&task["agentID"], &task["worker"]]);
    let is_its = |id: &str| {
        [mac(hardware), text(&hardware["spec"]["agentID"])]
            .iter()
            .any(|agent| agent.eq_ignore_ascii_case(id))
    };
    spec["hardwareRef"] == name(hardware)
        || mapped
            .chain(of_tasks)
            .map(text)
            .any(|id| !id.is_empty() && is_its(id))
}

/// An unfinished Workflow holds its server, whoever wrote it.
pub(crate) fn add_workflows(servers: &mut [Server], hardware: &[Value], workflows: &[Value]) {
    for workflow in workflows
        .iter()
        .filter(|workflow| state_of(&workflow["status"]) != "SUCCESS")
    {
        let state = state_of(&workflow["status"]);
        let actions = Actions::of(&workflow["status"]);
        let targets = Vec::from_iter(
            hardware
                .iter()
                .filter(|hardware| is_for(workflow, hardware))
                .map(name),
        );
        for server in servers
            .iter_mut()
            .filter(|server| targets.contains(&server.id.as_str()))
        {
            if !has_ended(workflow) {
                server
                    .held_by
                    .get_or_insert_with(|| format!("Workflow {}", name(workflow)));
            }
            server.needs_hand = server.held_by.is_some()
                && has_ended(workflow)
                && actions.open().is_some_and(|at| !actions.is_last(at));
            server.step = server
                .held_by
                .as_ref()
                .map(|_| match (state, actions.open()) {
                    ("RUNNING", Some(at)) => actions.named(at),
                    ("FAILED" | "TIMEOUT", Some(at)) => {
                        format!("{}, did not succeed", actions.named(at))
                    }
                    ("POST", _) => "installed".to_owned(),
                    _ => "booting the installer".to_owned(),
                });
        }
    }
}

/// Who has marked a server as theirs, in any of the ways that Cluster API's provider has had.
pub(crate) fn owner(hardware: &Value) -> Option<String> {
    let references = items(&hardware["metadata"]["ownerReferences"]);
    let is_in_use = annotation(hardware, "v1alpha1.tinkerbell.org/provisioned") == Some("true")
        || hardware["spec"]["metadata"]["state"] == "in_use"
        || items(&hardware["metadata"]["finalizers"])
            .iter()
            .any(|finalizer| text(finalizer).contains("tinkerbellmachine"));
    match (
        label(hardware, OWNER_NAME),
        references
            .iter()
            .find(|reference| reference["controller"] == true),
    ) {
        (Some(owner), _) => Some(format!(
            "machine {}/{owner}",
            label(hardware, OWNER_NAMESPACE).unwrap_or_default()
        )),
        (_, Some(owner)) => Some(format!("{} {}", text(&owner["kind"]), text(&owner["name"]))),
        _ => is_in_use.then(|| "whatever marked it as in use".to_owned()),
    }
}

/// A person may write the annotation too, with any text.
fn set_aside(hardware: &Value) -> Option<SetAside> {
    let Some(note) = annotation(hardware, SET_ASIDE) else {
        let spec = &hardware["spec"];
        let address = items(&spec["interfaces"])
            .iter()
            .find_map(|interface| interface["dhcp"]["ip"]["address"].as_str());
        // The metadata service finds a server by its address, and cloud-init takes no user data without an id.
        let lacks = [
            (mac(hardware), "MAC address"),
            (text(&spec["disks"][0]["device"]), "disk"),
            (address.unwrap_or_default(), "IP address"),
            (
                text(&spec["metadata"]["instance"]["id"]),
                "metadata.instance.id",
            ),
        ];
        let (_, what) = lacks.into_iter().find(|(value, _)| value.is_empty())?;
        return Some(SetAside {
            cause: format!("its Hardware names no {what}"),
            ..SetAside::default()
        });
    };
    let read = serde_json::from_str(note).unwrap_or_else(|_| SetAside {
        cause: note.to_owned(),
        ..SetAside::default()
    });
    let within = quote(namespace(hardware));
    let name = quote(name(hardware));
    Some(SetAside {
        undo: format!("kubectl -n {within} annotate hardware.tinkerbell.org {name} {SET_ASIDE}-"),
        ..read
    })
}

/// The name of its BMC's Machine.
pub(crate) fn bmc(hardware: &Value) -> Option<&str> {
    hardware["spec"]["bmcRef"]["name"]
        .as_str()
        .filter(|name| !name.is_empty())
}

/// Its first interface's settings.
pub(crate) fn dhcp(hardware: &Value) -> &Value {
    &hardware["spec"]["interfaces"][0]["dhcp"]
}

pub(crate) fn mac(hardware: &Value) -> &str {
    text(&dhcp(hardware)["mac"])
}

pub(crate) fn provider_id(hardware: &Value) -> String {
    format!("tinkerbell://{}/{}", namespace(hardware), name(hardware))
}

/// Whether Tinkerbell would answer its request to boot from the network.
pub(crate) fn may_netboot(hardware: &Value) -> bool {
    items(&hardware["spec"]["interfaces"])
        .iter()
        .any(|interface| interface["netboot"]["allowPXE"] == true)
}

/// Adds that setting to a patch. Tinkerbell switches it on every interface, and older releases crash on one without.
pub(crate) fn allow_netboot(hardware: &Value, allowed: bool, patch: &mut Value) {
    let mut interfaces = items(&hardware["spec"]["interfaces"]).to_vec();
    for interface in interfaces
        .iter_mut()
        .filter(|interface| interface.is_object())
    {
        if interface["netboot"].is_object() || interface["netboot"].is_null() {
            interface["netboot"]["allowPXE"] = allowed.into();
            interface["netboot"]["allowWorkflow"] = true.into();
        }
    }
    patch["spec"]["interfaces"] = interfaces.into();
}

/// A cluster's Nodes, by all that can tie one to a server.
pub(crate) struct NodeIndex<'a>(HashMap<String, &'a Value>);

impl<'a> NodeIndex<'a> {
    pub(crate) fn new(nodes: &'a [Value]) -> NodeIndex<'a> {
        let keys = |node: &'a Value| {
            let addresses = items(&node["status"]["addresses"])
                .iter()
                .map(|address| text(&address["address"]));
            let all = addresses
                .chain([name(node)])
                .chain(text(&node["spec"]["providerID"]).rsplit('/').next())
                .filter(|address| !address.is_empty());
            all.map(move |key| (key.to_lowercase(), node))
        };
        NodeIndex(nodes.iter().flat_map(keys).collect())
    }

    /// The Node that a server may be running: by its providerID, a host name or an address.
    pub(crate) fn on(&self, hardware: &Value) -> Option<&'a Value> {
        let spec = &hardware["spec"];
        let interfaces = items(&spec["interfaces"])
            .iter()
            .map(|interface| &interface["dhcp"]);
        let of_interfaces = interfaces.flat_map(|interface| {
            [
                text(&interface["hostname"]),
                text(&interface["ip"]["address"]),
            ]
        });
        let mut keys = [
            name(hardware),
            text(&spec["metadata"]["instance"]["hostname"]),
        ]
        .into_iter()
        .chain(of_interfaces);
        keys.find_map(|key| self.0.get(&key.to_lowercase()).copied())
    }

    /// The Node that is surely a server's own, and so may be written to. One with another's providerID is not.
    pub(crate) fn of(&self, hardware: &Value) -> Option<&'a Value> {
        let is_its = |id: &str| id.is_empty() || id.rsplit('/').next() == Some(name(hardware));
        self.on(hardware)
            .filter(|node| is_its(text(&node["spec"]["providerID"])))
    }

    /// A server goes by its name, but while it runs a Node that another tool has joined, by that one's providerID.
    pub(crate) fn machine_id(&self, hardware: &'a Value) -> &'a str {
        self.of(hardware)
            .and_then(|node| machine_id(&node["spec"]["providerID"]))
            .unwrap_or(name(hardware))
    }

    /// Gives servers and machines, which are listed by name, those ids.
    pub(crate) fn identify(&self, hardware: &'a [Value], inventory: &mut Inventory) {
        let ids: HashMap<&str, &str> = hardware
            .iter()
            .map(|server| (name(server), self.machine_id(server)))
            .collect();
        let servers = inventory
            .servers
            .iter_mut()
            .flatten()
            .map(|server| &mut server.id);
        for id in servers.chain(inventory.machines.iter_mut().map(|machine| &mut machine.id)) {
            if let Some(whole) = ids.get(id.as_str()) {
                *id = MachineId::from(*whole);
            }
        }
        inventory
            .servers
            .iter_mut()
            .for_each(|servers| servers.sort_by(|a, b| a.id.cmp(&b.id)));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn holder(metadata: Value, node: Value) -> Option<String> {
        let dhcp =
            json!({"mac": "02:00:00:00:00:01", "hostname": "Rack1", "ip": {"address": "10.0.0.5"}});
        let mut hardware = json!({"metadata": metadata, "spec": {"interfaces": [{"dhcp": dhcp}]}});
        hardware["metadata"]["name"] = "a".into();
        hardware["metadata"]["namespace"] = "tink".into();
        servers(&[hardware], &[node], "shop").remove(0).held_by
    }

    fn complete() -> Value {
        let dhcp = json!({"mac": "02:00:00:00:00:0a", "ip": {"address": "10.0.0.5"}});
        let spec = json!({
            "disks": [{"device": "/dev/sda"}], "interfaces": [{"dhcp": dhcp}],
            "metadata": {"instance": {"id": dhcp["mac"]}},
        });
        json!({"metadata": {"name": "a"}, "spec": spec})
    }

    #[test]
    fn a_server_that_could_not_join_is_never_erased() {
        assert_eq!(set_aside(&complete()), None);
        for (field, what) in [
            ("/spec/interfaces/0/dhcp/mac", "MAC address"),
            ("/spec/disks", "disk"),
            ("/spec/interfaces/0/dhcp/ip", "IP address"),
            ("/spec/metadata", "metadata.instance.id"),
        ] {
            let mut hardware = complete();
            hardware.pointer_mut(field).unwrap().take();
            assert_eq!(
                set_aside(&hardware).unwrap().cause,
                format!("its Hardware names no {what}")
            );
        }
    }

    #[test]
    fn an_unfinished_workflow_holds_the_server_that_would_run_it() {
        let by_mac = json!({"hardwareMap": {"device_1": "02:00:00:00:00:0A"}});
        for (spec, status, is_held) in [
            (json!({"hardwareRef": "a"}), json!({}), true),
            (by_mac.clone(), json!({"state": "PENDING"}), true),
            (
                json!({}),
                json!({"state": "RUNNING", "tasks": [{"agentID": "02:00:00:00:00:0a"}]}),
                true,
            ),
            (by_mac, json!({"state": "FAILED"}), false),
            (
                json!({"hardwareRef": "b", "hardwareMap": {"device_1": ""}}),
                json!({"tasks": [{}]}),
                false,
            ),
        ] {
            let hardware = [complete()];
            let workflow = json!({"spec": spec, "status": status});
            let mut all = servers(&hardware, &[], "shop");
            add_workflows(&mut all, &hardware, std::slice::from_ref(&workflow));
            assert_eq!(all[0].held_by.is_some(), is_held, "{workflow}");
        }
    }

    #[test]
    fn a_server_that_runs_a_node_or_has_an_owner_is_held() {
        let stranger =
            json!({"metadata": {"name": "b"}, "status": {"addresses": [{"address": "10.0.0.6"}]}});
        assert_eq!(holder(json!({}), stranger.clone()), None);
        for node in [
            json!({"metadata": {"name": "a"}}),
            json!({"metadata": {"name": "rack1"}}),
            json!({"metadata": {"name": "x"}, "spec": {"providerID": "tinkerbell://tink/a"}}),
            json!({"metadata": {"name": "x"}, "status": {"addresses": [{"address": "10.0.0.5"}]}}),
        ] {
            assert_eq!(
                holder(json!({}), node.clone()),
                Some(format!("node {}", name(&node)))
            );
        }
        for metadata in [
            json!({"labels": {OWNER_NAME: "m"}}),
            json!({"annotations": {"v1alpha1.tinkerbell.org/provisioned": "true"}}),
            json!({"finalizers": ["infrastructure.cluster.x-k8s.io/tinkerbellmachine"]}),
            json!({"ownerReferences": [{"controller": true, "kind": "Rack", "name": "r"}]}),
            json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}),
        ] {
            assert!(
                holder(metadata.clone(), stranger.clone()).is_some(),
                "{metadata}"
            );
        }
    }
}
