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
            (concat!("cluster.x-k8s.io/", $version), "Cluster", "clusters"),
            (concat!("cluster.x-k8s.io/", $version), "Machine", "machines"),
            (concat!("cluster.x-k8s.io/", $version), "MachineSet", "machinesets"),
            (concat!("cluster.x-k8s.io/", $version), "MachineDeployment", "machinedeployments"),
            (concat!("cluster.x-k8s.io/", $version), "MachinePool", "machinepools"),
            (concat!("controlplane.cluster.x-k8s.io/", $version), "KubeadmControlPlane", "kubeadmcontrolplanes"),
            (concat!("bootstrap.cluster.x-k8s.io/", $version), "KubeadmConfigTemplate", "kubeadmconfigtemplates"),
            ("controlplane.cluster.x-k8s.io/v1beta2", "AWSManagedControlPlane", "awsmanagedcontrolplanes"),
            (AWS, "AWSMachine", "awsmachines"),
            (AWS, "AWSMachineTemplate", "awsmachinetemplates"),
            (AWS, "AWSMachinePool", "awsmachinepools"),
            (AWS, "AWSManagedMachinePool", "awsmanagedmachinepools"),
            (EKS, "EKSConfig", "eksconfigs"),
            (EKS, "EKSConfigTemplate", "eksconfigtemplates"),
            (EKS, "NodeadmConfig", "nodeadmconfigs"),
            (EKS, "NodeadmConfigTemplate", "nodeadmconfigtemplates"),
            (METAL, "TinkerbellMachine", "tinkerbellmachines"),
            (METAL, "TinkerbellMachineTemplate", "tinkerbellmachinetemplates"),
            ("tinkerbell.org/v1alpha1", "Hardware", "hardware"),
            ("installer.stratio.com/v1beta1", "KeosCluster", "keosclusters"),
            ("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases"),
        ]
    };
}

fn all(version: &str) -> impl Iterator<Item = Kind> + use<> {
    let table: &[_] = if version == "v1beta1" { kinds!("v1beta1") } else { kinds!("v1beta2") };
    table.iter().map(|&(api_version, name, plural)| Kind { api_version, name, plural, namespaced: true })
}

/// One of the kinds that [`install`] makes.
#[track_caller]
pub fn kind(name: &str, version: &str) -> Kind {
    all(version).find(|it| it.name == name).unwrap_or_else(|| panic!("no CRD for {name}"))
}

fn post(api: &Api, path: &str, object: &Value) {
    api.send("POST", path, object).unwrap_or_else(|error| panic!("cannot create in {path}: {error}"));
}

/// Makes a cluster the management cluster of a ready EKS cluster with the zones a and b of eu-west-1.
pub fn install(api: &Api, version: &'static str) -> Management {
    api.namespace(NAMESPACE);
    for Kind { api_version, name, plural, .. } in all(version) {
        let (group, served) = api_version.split_once('/').unwrap_or_default();
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = [json!({"name": served, "served": true, "storage": true, "schema": schema})];
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": name, "plural": plural}, "versions": versions});
        let crd = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
        post(api, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
    }
    for each in all(version) {
        let is_discovered = || {
            api.send("GET", &format!("/apis/{}", each.api_version), &Value::Null)
                .is_ok_and(|it| it.to_string().contains(&format!("\"{}\"", each.plural)))
        };
        wait_until("the CRD is served", PATIENCE, is_discovered);
    }
    let management = Management { api: api.clone(), version };
    freeze_templates(&management);
    let subnets =
        ["a", "b"].map(|it| json!({"id": format!("subnet-{it}"), "availabilityZone": format!("eu-west-1{it}")}));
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
    let (api, root) = (&management.api, "/apis/admissionregistration.k8s.io/v1");
    let rule = json!({
        "apiGroups": ["infrastructure.cluster.x-k8s.io"], "apiVersions": ["*"], "operations": ["UPDATE"],
        "resources": ["awsmachinetemplates", "tinkerbellmachinetemplates"],
    });
    let check = json!({"expression": "object.spec == oldObject.spec", "messageExpression": "object.kind + '.Spec is immutable'"});
    let (metadata, spec) =
        (json!({"name": "immutable"}), json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}));
    post(api, &format!("{root}/validatingadmissionpolicies"), &json!({"metadata": metadata, "spec": spec}));
    let binding = json!({"metadata": metadata, "spec": {"policyName": "immutable", "validationActions": ["Deny"]}});
    post(api, &format!("{root}/validatingadmissionpolicybindings"), &binding);
    management.create(&management.object("AWSMachineTemplate", "probe", json!({"spec": {}})));
    let path = format!("{}?dryRun=All", management.kind("AWSMachineTemplate").path(&format!("{NAMESPACE}/probe")));
    wait_until("templates are immutable", PATIENCE, || {
        api.send("PATCH", &path, &json!({"spec": {"changed": true}})).is_err()
    });
    management.delete("AWSMachineTemplate", "probe");
}
