//! Minimal CRDs, which take any field, and the admission rule that makes machine templates immutable.

use serde_json::{Value, json};

use super::{CLUSTER, Management, NAMESPACE};
use crate::{Api, Kind, PATIENCE, wait_until};

const AWS: &str = "infrastructure.cluster.x-k8s.io/v1beta2";
const METAL: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
const EKS: &str = "bootstrap.cluster.x-k8s.io/v1beta2";

macro_rules! kinds {
    ($version:literal) => {
        &[
            (
                concat!("cluster.x-k8s.io/", $version),
                "Cluster",
                "clusters",
            ),
            (
                concat!("cluster.x-k8s.io/", $version),
                "Machine",
                "machines",
            ),
            (
                concat!("cluster.x-k8s.io/", $version),
                "MachineSet",
                "machinesets",
            ),
            (
                concat!("cluster.x-k8s.io/", $version),
                "MachineDeployment",
                "machinedeployments",
            ),
            (
                concat!("cluster.x-k8s.io/", $version),
                "MachinePool",
                "machinepools",
            ),
            (
                concat!("controlplane.cluster.x-k8s.io/", $version),
                "KubeadmControlPlane",
                "kubeadmcontrolplanes",
            ),
            (
                concat!("bootstrap.cluster.x-k8s.io/", $version),
                "KubeadmConfigTemplate",
                "kubeadmconfigtemplates",
            ),
            (
                "controlplane.cluster.x-k8s.io/v1beta2",
                "AWSManagedControlPlane",
                "awsmanagedcontrolplanes",
            ),
            (AWS, "AWSManagedCluster", "awsmanagedclusters"),
            (AWS, "AWSMachine", "awsmachines"),
            (AWS, "AWSMachineTemplate", "awsmachinetemplates"),
            (AWS, "AWSMachinePool", "awsmachinepools"),
            (AWS, "AWSManagedMachinePool", "awsmanagedmachinepools"),
            (EKS, "EKSConfig", "eksconfigs"),
            (EKS, "EKSConfigTemplate", "eksconfigtemplates"),
            (EKS, "NodeadmConfig", "nodeadmconfigs"),
            (EKS, "NodeadmConfigTemplate", "nodeadmconfigtemplates"),
            (METAL, "TinkerbellMachine", "tinkerbellmachines"),
            (
                METAL,
                "TinkerbellMachineTemplate",
                "tinkerbellmachinetemplates",
            ),
            ("tinkerbell.org/v1alpha1", "Hardware", "hardware"),
            (
                "installer.stratio.com/v1beta1",
                "KeosCluster",
                "keosclusters",
            ),
            ("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases"),
        ]
    };
}

fn all(version: &str) -> impl Iterator<Item = Kind> + use<> {
    let table: &[_] = if version == "v1beta1" {
        kinds!("v1beta1")
    } else {
        kinds!("v1beta2")
    };
    table.iter().map(|&(api_version, name, plural)| Kind {
        api_version,
        name,
        plural,
        namespaced: true,
    })
}

/// One of the kinds that [`install`] makes.
#[track_caller]
pub fn kind(name: &str, version: &str) -> Kind {
    all(version)
        .find(|kind| kind.name == name)
        .unwrap_or_else(|| panic!("no CRD for {name}"))
}

fn post(api: &Api, path: &str, object: &Value) {
    api.send("POST", path, object)
        .unwrap_or_else(|error| panic!("cannot create in {path}: {error}"));
}

/// Serves every kind, for objects in one namespace.
pub(super) fn define(api: &Api, version: &'static str, namespace: &'static str) -> Management {
    api.namespace(namespace);
    api.define(&Vec::from_iter(all(version)));
    let management = Management {
        api: api.clone(),
        version,
        namespace,
    };
    freeze_templates(&management);
    management
}

/// Makes a cluster the management cluster of a ready EKS cluster with the zones a and b of eu-west-1.
pub fn install(api: &Api, version: &'static str) -> Management {
    let management = define(api, version, NAMESPACE);
    let subnets =
        ["a", "b"].map(|text| json!({"id": format!("subnet-{text}"), "availabilityZone": format!("eu-west-1{text}")}));
    let plane = json!({"spec": {"region": "eu-west-1", "eksClusterName": CLUSTER, "network": {"subnets": subnets}}});
    management.create(&management.object("AWSManagedControlPlane", CLUSTER, plane));
    let spec = json!({"controlPlaneRef": management.reference("AWSManagedControlPlane", CLUSTER)});
    management.create(&management.object(
        "Cluster",
        CLUSTER,
        json!({"spec": spec, "status": {"controlPlaneReady": true}}),
    ));
    management
}

/// The providers do this in webhooks.
fn freeze_templates(management: &Management) {
    let frozen = [
        management.kind("AWSMachineTemplate"),
        management.kind("TinkerbellMachineTemplate"),
    ];
    admit_updates(
        &management.api,
        "immutable",
        &frozen,
        "object.spec == oldObject.spec",
        "Spec",
    );
    management.create(&management.object("AWSMachineTemplate", "probe", json!({"spec": {}})));
    await_refusal(
        &management.api,
        frozen[0],
        &management.key("probe"),
        &json!({"spec": {"changed": true}}),
    );
    management.delete("AWSMachineTemplate", "probe");
}

/// Refuses each update of these kinds for which `rule` is false, and calls `field` immutable.
pub(super) fn admit_updates(api: &Api, name: &str, kinds: &[Kind], rule: &str, field: &str) {
    let root = "/apis/admissionregistration.k8s.io/v1";
    let metadata = json!({"name": name});
    let rules = Value::from_iter(kinds.iter().map(|kind| {
        let group = kind.api_version.split('/').next();
        json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [kind.plural]})
    }));
    let check = json!({"expression": rule, "messageExpression": format!("object.kind + '.{field} is immutable'")});
    let spec = json!({"matchConstraints": {"resourceRules": rules}, "validations": [check]});
    post(
        api,
        &format!("{root}/validatingadmissionpolicies"),
        &json!({"metadata": metadata, "spec": spec}),
    );
    let binding =
        json!({"metadata": metadata, "spec": {"policyName": name, "validationActions": ["Deny"]}});
    post(
        api,
        &format!("{root}/validatingadmissionpolicybindings"),
        &binding,
    );
}

/// A policy takes a moment to come into force.
pub(super) fn await_refusal(api: &Api, kind: Kind, key: &str, patch: &Value) {
    let path = format!("{}?dryRun=All", kind.path(key));
    wait_until("the change is refused", PATIENCE, || {
        api.send("PATCH", &path, patch).is_err()
    });
}
