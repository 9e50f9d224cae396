//! Fleets, rotations and migrations through Cluster API's objects.

mod deployments;
mod migrate;
mod pools;
mod real;
mod rendered;
mod rotate;

use std::path::Path;

use remuda_testbed::capi::{CLUSTER, Management, NAMESPACE};
use remuda_testbed::{Api, Kind, build, object};
use serde_json::{Value, json};

const PROVIDER: &str = "capa-system/capa-controller-manager";

/// Writes `fleet.json`.
pub(crate) fn write_fleet(folder: &Path, pools: &[&Value]) {
    let aws = json!({"region": "eu-west-1", "eksCluster": CLUSTER});
    let spec = json!({"kubernetesVersion": "1.34", "aws": aws, "clusterApi": {"cluster": CLUSTER, "namespace": NAMESPACE}, "pools": pools});
    let fleet = json!({"apiVersion": "remuda.dev/v1", "kind": "Fleet", "metadata": {"name": CLUSTER}, "spec": spec});
    std::fs::write(folder.join("fleet.json"), format!("{fleet:#}")).unwrap();
}

/// Runs a controller's Deployment, on a node that takes nothing else.
fn run_controller(api: &Api, key: &str, image: &str, arguments: &[&str]) {
    let (namespace, name) = key.split_once('/').unwrap();
    api.namespace(namespace);
    if api.get(Kind::NODE, "system").is_none() {
        api.create(&build::node("system").taint("system:NoSchedule").build());
    }
    let containers = json!([{"name": "manager", "image": image, "args": arguments}]);
    let workload = build::deployment(name, 1)
        .namespace(namespace)
        .tolerate("system")
        .node_selector("kubernetes.io/hostname", "system");
    api.create(&workload.pod_spec("containers", containers).build());
    api.wait_for_ready_pods(&format!("app={name}"), 1);
}

/// Makes the Service kube-dns.
fn run_dns(api: &Api, address: &str) {
    let metadata = json!({"name": "kube-dns", "namespace": "kube-system"});
    let spec = json!({"clusterIP": address, "ports": [{"port": 53}]});
    api.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}));
}

/// Every object of the kinds that remuda may write, with its version.
fn revisions(management: &Management) -> Vec<(String, u64)> {
    let kinds = [
        "MachineDeployment",
        "KubeadmControlPlane",
        "AWSMachineTemplate",
        "TinkerbellMachineTemplate",
        "NodeadmConfigTemplate",
        "KeosCluster",
        "MachinePool",
    ];
    let journals = management
        .api
        .list(Kind::CONFIG_MAP)
        .into_iter()
        .filter(|map| object::name(map).starts_with("remuda"));
    kinds
        .into_iter()
        .flat_map(|kind| management.list(kind))
        .chain(journals)
        .map(|object| (object::key(&object), object::revision(&object)))
        .collect()
}

/// Creates a MachineDeployment that is no Fleet's, whose nodes have the label `tier=web`.
fn run_deployment(management: &Management, name: &str, replicas: u32) {
    let template = |kind: &str, spec: Value| {
        management.create(&management.object(
            kind,
            name,
            json!({"spec": {"template": {"spec": spec}}}),
        ))
    };
    template("AWSMachineTemplate", json!({"instanceType": "m6i.xlarge"}));
    template(
        "EKSConfigTemplate",
        json!({"kubeletExtraArgs": {"node-labels": "tier=web"}}),
    );
    let bootstrap = json!({"configRef": management.reference("EKSConfigTemplate", name)});
    let machine = json!({"infrastructureRef": management.reference("AWSMachineTemplate", name), "bootstrap": bootstrap});
    management.create(&management.object(
        "MachineDeployment",
        name,
        json!({"spec": {"clusterName": CLUSTER, "replicas": replicas, "template": {"spec": machine}}}),
    ));
}

/// Makes a bound PersistentVolume `disk`, on this node's own disks.
pub(crate) fn bind_local_volume(api: &Api, node: &str) {
    let claim = api.create(
        &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": {
            "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": "disk",
        }}),
    );
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    api.create(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/mnt/disk"},
        "claimRef": {"namespace": "default", "name": "data", "uid": object::uid(&claim)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }}));
    api.send(
        "PATCH",
        "/api/v1/persistentvolumes/disk/status",
        &json!({"status": {"phase": "Bound"}}),
    )
    .unwrap();
}
