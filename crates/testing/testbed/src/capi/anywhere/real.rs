//! EKS Anywhere's own controller and webhooks, over the stand-in for Cluster API.
//!
//! Its bundles only name images, so made-up ones do. Cilium is left unmanaged.

use std::fs;

use serde_json::{Value, json};

use super::super::crds::define;
use super::super::{CLUSTER, Management, Outcome};
use super::{KINDS, PAUSED, SYSTEM, as_its_tool_sends, kind};
use crate::object::{condition, key, label, name};
use crate::poller::Poller;
use crate::tinkerbell::BMC;
use crate::upstream::{Program, Running};
use crate::{Api, ControlPlane, Kind};

const fn other(api_version: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind {
        api_version,
        name,
        plural,
        namespaced: true,
    }
}

const BUNDLES: Kind = kind("Bundles", "bundles");
const RELEASE: Kind = other("distro.eks.amazonaws.com/v1alpha1", "Release", "releases");
const PROVIDER: Kind = other(
    "clusterctl.cluster.x-k8s.io/v1alpha3",
    "Provider",
    "providers",
);
const WRITTEN: [Kind; 2] = [
    other(
        "cluster.x-k8s.io/v1beta2",
        "MachineHealthCheck",
        "machinehealthchecks",
    ),
    other(
        "infrastructure.cluster.x-k8s.io/v1beta1",
        "TinkerbellCluster",
        "tinkerbellclusters",
    ),
];
const OWNERS: [(&str, &str); 2] = [
    ("MachineDeployment", "cluster.x-k8s.io/deployment-name"),
    ("KubeadmControlPlane", "cluster.x-k8s.io/control-plane-name"),
];
/// No flag sets it.
const WEBHOOK_PORT: u16 = 9443;

/// The running controller.
#[must_use = "the controller stops when it is dropped"]
pub struct Controller {
    pub management: Management,
    _statuses: Poller,
    running: Running,
}

fn create(api: &Api, kind: Kind, namespace: &str, mut object: Value) {
    object["apiVersion"] = kind.api_version.into();
    object["kind"] = kind.name.into();
    api.send("POST", &kind.collection(Some(namespace)), &object)
        .unwrap_or_else(|error| panic!("cannot make {}: {error}", kind.name));
}

impl Controller {
    /// Starts `$REMUDA_EKS_ANYWHERE`. Only in [`crate::upstream::test`].
    pub fn start(plane: &ControlPlane) -> Controller {
        let api = plane.api();
        let management = define(plane.api(), "v1beta2", SYSTEM);
        api.define(&[&[BUNDLES, RELEASE, PROVIDER, BMC], &WRITTEN[..]].concat());
        OWNERS
            .iter()
            .for_each(|(kind, _)| split_status(api, management.kind(kind)));
        seed(plane);
        let program = Program::new("REMUDA_EKS_ANYWHERE", plane)
            .with_webhook_port(WEBHOOK_PORT)
            .install();
        let mut running = program.start(
            &[
                "--health-probe-bind-address=127.0.0.1:0",
                "--diagnostics-address=0",
            ],
            &[],
        );
        running.wait_for_port(WEBHOOK_PORT);
        let own = management.clone();
        let statuses = Poller::start(move || {
            report(&own).unwrap_or_else(|error| eprintln!("cluster api: {error}"))
        });
        Controller {
            management,
            _statuses: statuses,
            running,
        }
    }

    /// Stores a file's objects as its command line does: with the Cluster paused at first.
    pub fn create(&self, objects: &[Value]) {
        for (kind, mut object) in objects.iter().map(as_its_tool_sends) {
            if kind.name == KINDS[0].name {
                object["metadata"]["annotations"] = json!({
                    PAUSED: "true", "anywhere.eks.amazonaws.com/skip-ip-check": "true",
                    "anywhere.eks.amazonaws.com/eksa-cilium": "",
                });
                object["spec"]["bundlesRef"] = json!({"apiVersion": BUNDLES.api_version, "name": "made-up", "namespace": SYSTEM});
            }
            create(&self.management.api, kind, "default", object);
        }
        self.management.api.patch(
            KINDS[0],
            &format!("default/{CLUSTER}"),
            &json!({"metadata": {"annotations": {PAUSED: null}}}),
        );
    }

    /// Waits until its Cluster is Ready and reconciled. From then on, only an event wakes it.
    #[track_caller]
    pub fn settle(&mut self) {
        let api = &self.management.api;
        self.running.wait_for("make its Cluster ready", || {
            let cluster = api.get(KINDS[0], &format!("default/{CLUSTER}"))?;
            let is_reconciled =
                cluster["status"]["reconciledGeneration"] == cluster["metadata"]["generation"];
            (is_reconciled && condition(&cluster, "Ready") == Some("True")).then_some(())
        });
    }
}

/// It compares an owner's generation with the one in its status, so a write to that must not count.
fn split_status(api: &Api, kind: Kind) {
    let group = kind.api_version.split('/').next().unwrap_or_default();
    let path = format!(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}.{group}",
        kind.plural
    );
    let patch =
        json!([{"op": "add", "path": "/spec/versions/0/subresources", "value": {"status": {}}}]);
    api.send_as("PATCH", &path, "application/json-patch+json", &patch)
        .expect("edit the CRD");
}

fn seed(plane: &ControlPlane) {
    let named = |kind: Kind, name: &str, mut object: Value| {
        object["metadata"] =
            json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": CLUSTER}});
        create(plane.api(), kind, SYSTEM, object);
    };
    named(
        PROVIDER,
        "tinkerbell",
        json!({"type": "InfrastructureProvider", "providerName": "tinkerbell"}),
    );
    let image = |name: &str| json!({"uri": format!("images.example.com/{name}:v1.34.0")});
    let bundle = json!({"kubeVersion": "1.34", "eksD": {"name": "made-up"}, "tinkerbell": {"kubeVip": image("kube-vip")}});
    named(
        BUNDLES,
        "made-up",
        json!({"spec": {"versionsBundles": [bundle]}}),
    );
    let assets = [
        "pause",
        "etcd",
        "aws-iam-authenticator",
        "kube-proxy",
        "coredns",
        "kube-apiserver",
    ]
    .map(|text| json!({"name": format!("{text}-image"), "image": image(text)}));
    named(
        RELEASE,
        "made-up",
        json!({"spec": {"channel": "1-34"}, "status": {"components": [{"assets": assets}]}}),
    );
    let kubeconfig = fs::read_to_string(plane.kubeconfig()).expect("read the kubeconfig");
    named(
        Kind::SECRET,
        &format!("{CLUSTER}-kubeconfig"),
        json!({"stringData": {"value": kubeconfig}}),
    );
}

/// The statuses that it waits for.
fn report(management: &Management) -> Outcome {
    for cluster in management.list("Cluster") {
        management.update(
            &cluster,
            "/status",
            json!({"initialization": {"infrastructureProvisioned": true}}),
        )?;
    }
    for (kind, marker) in OWNERS {
        for owner in management.list(kind) {
            let count = management
                .list("Machine")
                .iter()
                .filter(|machine| label(machine, marker) == Some(name(&owner)))
                .count();
            let available = json!({"type": "Available", "status": "True", "reason": "Available", "lastTransitionTime": "2026-01-01T00:00:00Z"});
            let status = json!({
                "observedGeneration": owner["metadata"]["generation"], "version": "v1.34.0", "conditions": [available],
                "replicas": count, "readyReplicas": count, "upToDateReplicas": count,
            });
            if owner["status"] != status {
                management.api.send(
                    "PATCH",
                    &format!("{}/status", management.kind(kind).path(&key(&owner))),
                    &json!({"status": status}),
                )?;
            }
        }
    }
    Ok(())
}
