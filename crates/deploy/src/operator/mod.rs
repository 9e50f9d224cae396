//! The operator: its CRD, rights and Deployment.

mod rights;

use remuda_aws::spec::AwsCluster;
use remuda_capi::render::Rendered;
use remuda_model::fleet::Fleet;
use remuda_provider::Registry;
use serde_json::{Value, json};

use crate::certificates::SERVER_SECRET;
use crate::rbac::account;
use crate::workload::{deployment, mount, object, pod};

pub(crate) const NAME: &str = "remuda";
pub(crate) const AUTOSCALER_PORT: u16 = 8086;
const METRICS_PORT: u16 = 8080;
const TLS: &str = "/etc/remuda/tls";

/// Every object of the operator. With `fleets`, it gets the rights of just those.
pub fn render(
    providers: &'static Registry,
    fleets: &[Fleet],
    image: &str,
    iam_role: Option<&str>,
) -> Rendered {
    let mut objects = vec![definition(providers), account(NAME, iam_role)];
    objects.extend(rights::roles(providers, fleets));
    objects.extend(workload(image));
    let notes = [
        (
            fleets.is_empty(),
            "it may edit every ConfigMap in kube-system, and has no rights to Cluster API or Tinkerbell; \
             pass each Fleet with -f to get just what those need",
        ),
        (
            iam_role.is_none()
                && (fleets.is_empty()
                    || fleets.iter().any(|fleet| AwsCluster::of(fleet).is_some())),
            "on AWS it needs the policy of `render iam --for remuda`; pass --role-arn, or use Pod Identity",
        ),
    ];
    Rendered {
        objects,
        notes: notes
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, text)| text.to_owned())
            .collect(),
    }
}

/// The CustomResourceDefinition of Fleets.
pub fn definition(providers: &'static Registry) -> Value {
    let column =
        |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    let ready = |field: &str| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let mut message = column("Message", "string", &ready("message"));
    message["priority"] = 1.into();
    let schema = json!({
        "type": "object",
        "description": "The node pools of this cluster.",
        "required": ["spec"],
        "properties": {"spec": remuda_config::resource_schema(providers), "status": remuda_operator::operator::status_schema()},
    });
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
        "additionalPrinterColumns": [
            column("Ready", "string", &ready("status")),
            column("Phase", "string", ".status.phase"),
            column("Nodes", "integer", ".status.readyNodes"),
            column("Old", "integer", ".status.oldNodes"),
            column("Age", "date", ".metadata.creationTimestamp"),
            message,
        ],
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "fleets.remuda.dev"},
        "spec": {
            "group": "remuda.dev", "scope": "Cluster",
            "names": {"kind": "Fleet", "listKind": "FleetList", "plural": "fleets", "singular": "fleet"},
            "versions": [version],
        },
    })
}

/// Two replicas and a budget, so that one can drain the other's node, or its own.
fn workload(image: &str) -> [Value; 3] {
    let labels = json!({"app.kubernetes.io/name": NAME});
    let probe = |path: &str| json!({"httpGet": {"path": path, "port": "metrics"}});
    let container = json!({
        "name": NAME, "image": image,
        "args": [
            "serve", format!("--metrics-listen=:{METRICS_PORT}"), format!("--autoscaler-listen=:{AUTOSCALER_PORT}"),
            format!("--tls-cert={TLS}/tls.crt"), format!("--tls-key={TLS}/tls.key"),
            format!("--tls-client-ca={TLS}/ca.crt"), "--tls-wait",
        ],
        "ports": [
            {"name": "metrics", "containerPort": METRICS_PORT},
            {"name": "autoscaler", "containerPort": AUTOSCALER_PORT},
        ],
        "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"),
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "volumeMounts": [mount("tls", TLS)],
    });
    let mut pod = pod(
        NAME,
        container,
        json!([{"name": "tls", "secret": {"secretName": SERVER_SECRET, "optional": true}}]),
    );
    let apart =
        json!({"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"});
    pod["affinity"] = json!({"podAntiAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}],
    }});
    let ports = [("metrics", METRICS_PORT), ("autoscaler", AUTOSCALER_PORT)]
        .map(|(name, port)| json!({"name": name, "port": port, "targetPort": name}));
    let service =
        json!({"metadata": {"labels": labels}, "spec": {"selector": labels, "ports": ports}});
    let budget = json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels": labels}}});
    [
        deployment(NAME, &labels, 2, json!({"spec": pod})),
        object("v1", "Service", NAME, service),
        object("policy/v1", "PodDisruptionBudget", NAME, budget),
    ]
}
