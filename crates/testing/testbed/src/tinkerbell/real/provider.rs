//! Cluster API's core, its kubeadm bootstrap provider and its Tinkerbell provider, in the cluster that servers join.

use std::fs;

use serde_json::{Value, json};

use super::super::authority_of;
use crate::capi::{CLUSTER, NAMESPACE, kind};
use crate::upstream::{Program, Running};
use crate::{Api, ControlPlane, Kind, object};

const CONTROL_PLANE: Kind = Kind {
    api_version: "controlplane.cluster.x-k8s.io/v1beta2",
    name: "StandInControlPlane",
    plural: "standincontrolplanes",
    namespaced: true,
};
const METAL_CLUSTER: Kind = Kind {
    api_version: "infrastructure.cluster.x-k8s.io/v1beta1",
    name: "TinkerbellCluster",
    plural: "tinkerbellclusters",
    namespaced: true,
};
/// No flag sets it.
const WEBHOOK_PORT: u16 = 9443;

/// The controllers. Dropping this ends them.
#[must_use = "the controllers stop when they are dropped"]
pub struct Provider {
    _running: [Running; 3],
}

impl Provider {
    /// Starts `$REMUDA_CLUSTER_API`, `$REMUDA_KUBEADM_BOOTSTRAP` and `$REMUDA_CLUSTER_API_TINKERBELL`, once Tinkerbell
    /// runs. It returns when their Cluster is ready for workers.
    pub fn start(plane: &ControlPlane) -> Provider {
        let [core, bootstrap] = ["REMUDA_CLUSTER_API", "REMUDA_KUBEADM_BOOTSTRAP"]
            .map(|text| Program::new(text, plane).install());
        let metal = Program::new("REMUDA_CLUSTER_API_TINKERBELL", plane)
            .with_webhook_port(WEBHOOK_PORT)
            .install();
        let [mut core, bootstrap] =
            [core, bootstrap].map(|program| program.start_manager(&[], &[]));
        let mut metal = metal.start(
            &[
                "--metrics-bind-addr=0",
                "--health-addr=127.0.0.1:0",
                "--external-kubeconfig=",
            ],
            &[],
        );
        metal.wait_for_port(WEBHOOK_PORT);

        create_cluster(plane);
        core.wait_for("reach the cluster", || {
            let cluster = plane.api().get(
                kind("Cluster", "v1beta2"),
                &format!("{NAMESPACE}/{CLUSTER}"),
            )?;
            let holds = |kind: &&str| object::condition(&cluster, kind) == Some("True");
            ["ControlPlaneInitialized", "RemoteConnectionProbe"]
                .iter()
                .all(holds)
                .then_some(())
        });
        Provider {
            _running: [core, bootstrap, metal],
        }
    }
}

/// As a provider's manifest does: with its contract, and the right to read it.
fn define_control_plane(api: &Api) {
    let group = "controlplane.cluster.x-k8s.io";
    let rbac = "rbac.authorization.k8s.io";
    api.define(&[CONTROL_PLANE]);
    let crd = format!(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}.{group}",
        CONTROL_PLANE.plural
    );
    let contract = json!({"metadata": {"labels": {"cluster.x-k8s.io/v1beta2": "v1beta2"}}});
    api.send("PATCH", &crd, &contract).expect("label the CRD");
    let version = Kind::CLUSTER_ROLE.api_version;
    let metadata = json!({"name": CONTROL_PLANE.plural});
    let rules = [
        json!({"apiGroups": [group], "resources": [CONTROL_PLANE.plural], "verbs": ["get", "list", "watch"]}),
    ];
    api.create(&json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules}));
    api.create(&json!({
        "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": CONTROL_PLANE.plural},
        "subjects": [{"apiGroup": rbac, "kind": "Group", "name": "system:serviceaccounts"}],
    }));
}

fn create_cluster(plane: &ControlPlane) {
    let api = plane.api();
    api.namespace(NAMESPACE);
    define_control_plane(api);
    let create = |kind: Kind, name: &str, mut object: Value| {
        object["apiVersion"] = kind.api_version.into();
        object["kind"] = kind.name.into();
        object["metadata"] =
            json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": CLUSTER}});
        api.send("POST", &kind.collection(Some(NAMESPACE)), &object)
            .unwrap_or_else(|error| panic!("cannot make {name}: {error}"));
    };
    let kubeconfig = fs::read_to_string(plane.kubeconfig()).expect("read the kubeconfig");
    create(
        Kind::SECRET,
        &format!("{CLUSTER}-kubeconfig"),
        json!({"stringData": {"value": kubeconfig}}),
    );
    create(
        Kind::SECRET,
        &format!("{CLUSTER}-ca"),
        json!({"stringData": {"tls.crt": authority_of(plane), "tls.key": "unused"}}),
    );
    let status = json!({"initialization": {"controlPlaneInitialized": true}, "externalManagedControlPlane": true});
    create(
        CONTROL_PLANE,
        CLUSTER,
        json!({"spec": {}, "status": status}),
    );
    let port: Option<u16> = plane
        .url()
        .rsplit(':')
        .next()
        .and_then(|part| part.parse().ok());
    create(
        METAL_CLUSTER,
        CLUSTER,
        json!({"spec": {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": port}}}),
    );
    let reference = |kind: Kind| json!({"apiGroup": kind.api_version.split('/').next(), "kind": kind.name, "name": CLUSTER});
    let spec = json!({"controlPlaneRef": reference(CONTROL_PLANE), "infrastructureRef": reference(METAL_CLUSTER)});
    create(kind("Cluster", "v1beta2"), CLUSTER, json!({"spec": spec}));
}
