//! MachineDeployments and KubeadmControlPlanes, whose Machines become Nodes at once.

use serde_json::{Value, json};

use super::{CLUSTER, NAMESPACE, Outcome, State, node_labels};
use crate::object::{annotation, controller, label, name, text};
use crate::{Kind, build};

const OWNERS: [(&str, &str); 2] = [
    ("MachineDeployment", "cluster.x-k8s.io/deployment-name"),
    ("KubeadmControlPlane", "cluster.x-k8s.io/control-plane-name"),
];
/// What a Machine was made from. An owner rolls when that changes.
const MADE_FROM: &str = "testbed.remuda.dev/made-from";

pub(super) fn infrastructure_of(owner: &Value) -> &Value {
    let spec = &owner["spec"];
    let holders = [
        &spec["template"]["spec"],
        &spec["machineTemplate"],
        &spec["machineTemplate"]["spec"],
    ];
    holders
        .into_iter()
        .map(|holder| &holder["infrastructureRef"])
        .find(|infrastructure_ref| infrastructure_ref.is_object())
        .unwrap_or(&Value::Null)
}

fn made_from(owner: &Value) -> String {
    let machine = &owner["spec"]["template"]["spec"];
    json!([
        infrastructure_of(owner)["name"],
        machine["bootstrap"]["configRef"]["name"],
        machine["version"],
        machine["failureDomain"]
    ])
    .to_string()
}

impl State {
    pub(super) fn reconcile_deployments(&mut self) -> Outcome {
        for (kind, key) in OWNERS {
            let machines = self.management.list("Machine");
            let owners = self.management.list(kind);
            let is_orphan = |object: &&Value| {
                label(object, key).is_some_and(|own| owners.iter().all(|owner| name(owner) != own))
            };
            machines
                .iter()
                .filter(is_orphan)
                .for_each(|machine| self.remove(machine));
            for owner in owners
                .iter()
                .filter(|owner| owner["spec"]["paused"] != true)
            {
                // Read after the owner, so that a mark is seen before the size that it goes with.
                let own = Vec::from_iter(
                    self.management
                        .list("Machine")
                        .into_iter()
                        .filter(|machine| label(machine, key) == Some(name(owner))),
                );
                let is_outdated =
                    |object: &Value| annotation(object, MADE_FROM) != Some(&made_from(owner));
                let wanted = owner["spec"]["replicas"].as_u64().unwrap_or(0) as usize;
                if own.len() < wanted || own.len() == wanted && own.iter().any(is_outdated) {
                    self.launch(owner, key)?;
                } else if own.len() > wanted {
                    let rank = |object: &&Value| {
                        (
                            annotation(object, "cluster.x-k8s.io/delete-machine").is_some(),
                            is_outdated(object),
                            self.pods_of(object).len(),
                        )
                    };
                    own.iter()
                        .max_by_key(rank)
                        .into_iter()
                        .for_each(|object| self.remove(object));
                }
            }
        }
        Ok(())
    }

    fn pods_of(&self, machine: &Value) -> Vec<String> {
        let pods = self.workload.pods_on(name(machine));
        pods.iter()
            .filter(|pod| controller(pod).is_none_or(|object| object["kind"] != "DaemonSet"))
            .map(|pod| name(pod).to_owned())
            .collect()
    }

    fn remove(&self, machine: &Value) {
        let pods = self.pods_of(machine);
        self.forced.lock().unwrap().extend(
            (!pods.is_empty()).then(|| format!("{} went with {}", name(machine), pods.join(", "))),
        );
        self.workload.delete(Kind::NODE, name(machine));
        self.management.delete("Machine", name(machine));
    }

    fn launch(&mut self, owner: &Value, key: &str) -> Outcome {
        let management = &self.management;
        let spec = &owner["spec"]["template"]["spec"];
        let template = management
            .follow(infrastructure_of(owner))
            .ok_or("a machine template is missing")?;
        self.serial += 1;
        let id = format!("machine-{}", self.serial);
        let kind = text(&template["kind"]).trim_end_matches("Template");
        let zone = spec["failureDomain"].as_str().unwrap_or("eu-west-1a");
        let provider_id = if kind == "AWSMachine" {
            format!("aws:///{zone}/{id}")
        } else {
            format!("tinkerbell://{NAMESPACE}/{id}")
        };
        let cloned = json!({"metadata": {"annotations": {"cluster.x-k8s.io/cloned-from-name": name(&template)}}});
        management.try_create(&management.object(kind, &id, cloned))?;
        let mut machine = json!({
            "metadata": {"labels": {key: name(owner)}, "annotations": {MADE_FROM: made_from(owner)}},
            "spec": {"clusterName": CLUSTER, "providerID": provider_id, "infrastructureRef": management.reference(kind, &id)},
            "status": {"nodeRef": {"name": id}},
        });
        if crate::tinkerbell::stays_off(&template, &management.list("Hardware")) {
            machine["spec"]["providerID"] = Value::Null;
            machine["status"] = json!({});
            return management.try_create(&management.object("Machine", &id, machine));
        }
        let labels = management
            .follow(&spec["bootstrap"]["configRef"])
            .map(|object| node_labels(&object))
            .unwrap_or_default();
        let node = build::node(&id).provider_id(&provider_id);
        let node = if kind == "AWSMachine" {
            node.zone(zone)
        } else {
            node
        };
        let node = labels
            .split(',')
            .filter_map(|pair| pair.split_once('='))
            .fold(node, |node, (key, value)| node.label(key, value));
        self.workload.try_create(&node.build())?;
        management.try_create(&management.object("Machine", &id, machine))
    }
}
