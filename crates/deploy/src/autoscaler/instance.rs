//! One Cluster Autoscaler, whichever its provider.

use remuda_model::fleet::Autoscaler;
use remuda_model::version::minor_of;
use serde_json::{Value, json};

use crate::rbac::{READ, account, grant, named, rule};
use crate::{NAMESPACE, workload};

/// The newest patch that is known to be published, for each minor version from the first.
const PATCHES: (u32, [u32; 12]) = (25, [3, 8, 8, 7, 5, 5, 3, 5, 6, 5, 2, 1]);
const BALANCE: &str = "balance-similar-node-groups";

/// The release that goes with a cluster.
pub(super) struct Release {
    pub minor: u32,
    image: String,
}

impl Release {
    pub(super) fn of(version: &str) -> Result<Release, String> {
        let first = PATCHES.0;
        let last = PATCHES.0 + PATCHES.1.len() as u32 - 1;
        let minor = minor_of(version).filter(|minor| (first..=last).contains(minor)).ok_or_else(|| {
            format!("no Cluster Autoscaler image is known for Kubernetes {version}, only for 1.{first} to 1.{last}")
        })?;
        let patch = PATCHES.1[(minor - first) as usize];
        Ok(Release {
            minor,
            image: format!("registry.k8s.io/autoscaling/cluster-autoscaler:v1.{minor}.{patch}"),
        })
    }
}

/// What depends on the provider.
#[derive(Default)]
pub(super) struct Installation {
    pub name: &'static str,
    pub arguments: Vec<String>,
    pub environment: Value,
    pub mounts: Value,
    pub volumes: Value,
    pub pod_annotations: Value,
    pub iam_role: Option<String>,
}

impl Installation {
    pub(super) fn objects(self, release: &Release, settings: &Autoscaler) -> Vec<Value> {
        let name = self.name;
        let container = json!({
            "name": "cluster-autoscaler", "image": release.image, "command": ["/cluster-autoscaler"],
            "args": ([self.arguments, arguments(name, settings)].concat()),
            "env": self.environment, "volumeMounts": self.mounts,
            "resources": {"requests": {"cpu": "100m", "memory": "600Mi"}},
            "livenessProbe": {"httpGet": {"path": "/health-check", "port": 8085}},
        });
        let labels = json!({"app.kubernetes.io/name": "cluster-autoscaler", "app.kubernetes.io/instance": name});
        let template = json!({
            "metadata": {"annotations": self.pod_annotations},
            "spec": workload::pod(name, container, self.volumes),
        });
        let mut objects = vec![account(name, self.iam_role.as_deref())];
        objects.extend(grant(name, name, None, cluster_rules(release.minor)));
        objects.extend(grant(name, name, Some(NAMESPACE), own_rules(name)));
        objects.push(workload::deployment(name, &labels, 1, template));
        objects
    }
}

fn arguments(name: &str, settings: &Autoscaler) -> Vec<String> {
    // Two autoscalers in one cluster must share neither of the first two.
    let mut arguments = vec![
        format!("--leader-elect-resource-name={name}"),
        format!("--status-config-map-name={name}-status"),
        format!("--namespace={NAMESPACE}"),
    ];
    arguments.extend((!settings.options.contains_key(BALANCE)).then(|| format!("--{BALANCE}")));
    arguments.extend(
        (!settings.expanders.is_empty())
            .then(|| format!("--expander={}", settings.expanders.join(","))),
    );
    // The kubelet would expand `$(NAME)`.
    arguments.extend(
        settings
            .options
            .iter()
            .map(|(flag, value)| format!("--{flag}={}", value.replace('$', "$$"))),
    );
    arguments
}

fn cluster_rules(minor: u32) -> Vec<Value> {
    let mut rules = vec![
        rule(
            "",
            "nodes pods namespaces services replicationcontrollers persistentvolumes persistentvolumeclaims configmaps",
            &READ,
        ),
        rule("", "nodes pods/status", &["update"]),
        rule("", "pods/eviction", &["create"]),
        rule("", "events", &["create", "patch"]),
        rule(
            "apps",
            "daemonsets deployments replicasets statefulsets",
            &READ,
        ),
        rule("batch", "jobs cronjobs", &READ),
        rule("policy", "poddisruptionbudgets", &READ),
        rule(
            "storage.k8s.io",
            "storageclasses csinodes csidrivers csistoragecapacities",
            &READ,
        ),
    ];
    rules.extend((minor >= 32).then(|| rule("storage.k8s.io", "volumeattachments", &READ)));
    rules.extend((minor >= 34).then(|| {
        rule(
            "resource.k8s.io",
            "resourceslices resourceclaims deviceclasses",
            &READ,
        )
    }));
    rules
}

fn own_rules(name: &str) -> Vec<Value> {
    vec![
        rule("", "configmaps", &["create"]),
        named(
            rule("", "configmaps", &["get", "update", "delete"]),
            &[format!("{name}-status")],
        ),
        rule("coordination.k8s.io", "leases", &["create"]),
        named(
            rule("coordination.k8s.io", "leases", &["get", "update"]),
            &[name],
        ),
    ]
}
