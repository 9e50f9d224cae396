//! Cluster Autoscaler for a Fleet of Cluster API objects.
//!
//! Its `clusterapi` provider cannot remove a chosen node from an AWS MachinePool, which has no Machines. So that one
//! scales the MachineDeployments, and a second autoscaler with the `aws` provider scales the MachinePools.

use remuda_core::fleet::{ClusterApi, Fleet, Size};
use remuda_core::version::minor_of;
use serde_json::{Value, json};

use crate::json::compact;
use crate::keys;
use crate::kinds::{CORE, INFRASTRUCTURE};
use crate::render::{Rendered, is_machine_pool};

const NAMESPACE: &str = "kube-system";
const READ: [&str; 3] = ["get", "list", "watch"];
const RBAC: &str = "rbac.authorization.k8s.io";
/// The newest patch that is known to be published, for each minor version from the first.
const PATCHES: (u32, [u32; 12]) = (25, [3, 8, 8, 7, 5, 5, 3, 5, 6, 5, 2, 1]);

/// What a Fleet does not say.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The cluster's minor version, such as `1.34`.
    pub version: String,
    /// The IAM role of the `aws` provider's service account.
    pub role: Option<String>,
    /// A Secret whose key `value` is a kubeconfig for the management cluster, if that is another.
    pub management_secret: Option<String>,
}

/// One autoscaler.
struct Instance {
    name: String,
    arguments: Vec<String>,
    /// More of its container, and of its pod.
    container: Value,
    volumes: Value,
    annotations: Value,
}

/// Every object of the autoscalers. An error says why there is no image.
pub fn render(fleet: &Fleet, api: &ClusterApi, options: &Options) -> Result<Rendered, String> {
    let (first, last) = (PATCHES.0, PATCHES.0 + PATCHES.1.len() as u32 - 1);
    let unknown = || {
        format!(
            "no Cluster Autoscaler image is known for Kubernetes {}, only for 1.{first} to 1.{last}",
            options.version
        )
    };
    let minor = minor_of(&options.version).filter(|it| (first..=last).contains(it)).ok_or_else(unknown)?;
    let image =
        format!("registry.k8s.io/autoscaling/cluster-autoscaler:v1.{minor}.{}", PATCHES.1[(minor - first) as usize]);
    let scaled = Vec::from_iter(fleet.pools.iter().filter(|pool| matches!(pool.settings.size, Size::Range { .. })));
    let region =
        fleet.aws.as_ref().map(|aws| &aws.region).filter(|_| scaled.iter().any(|it| is_machine_pool(&it.machine)));

    let for_deployments = cluster_api(fleet, api, options);
    let mut rendered = Rendered { objects: for_deployments.objects(&image, minor), notes: Vec::new() };
    rendered.objects.extend(grant("Role", &for_deployments.name, Some(&api.namespace), "-machines", machine_rules()));
    rendered.objects.extend(region.into_iter().flat_map(|region| aws(fleet, region, options).objects(&image, minor)));
    let mut note = |holds: bool, note: &str| rendered.notes.extend(holds.then(|| note.to_owned()));
    note(scaled.is_empty(), "no pool has a `size` with `min` and `max`, so there is nothing to scale yet");
    note(
        region.is_some() && options.role.is_none(),
        "the autoscaler of the MachinePools needs the policy of `render iam --for autoscaler`; \
         pass --role-arn, or use Pod Identity",
    );
    note(
        options.management_secret.is_some(),
        "the Role in the Cluster's namespace belongs in the management cluster, bound to the user of that kubeconfig",
    );
    Ok(rendered)
}

fn cluster_api(fleet: &Fleet, api: &ClusterApi, options: &Options) -> Instance {
    let discovery = format!(
        "clusterapi:namespace={},clusterName={},{}={}",
        api.namespace,
        api.cluster,
        keys::AUTOSCALED,
        fleet.name
    );
    let mut arguments =
        vec!["--cloud-provider=clusterapi".to_owned(), format!("--node-group-auto-discovery={discovery}")];
    let secret = options.management_secret.as_ref();
    let mount = json!({"name": "management", "mountPath": "/etc/management", "readOnly": true});
    arguments.extend(secret.map(|_| "--cloud-config=/etc/management/value".to_owned()));
    Instance {
        name: "cluster-autoscaler-clusterapi".to_owned(),
        arguments,
        container: json!({"volumeMounts": secret.map(|_| [mount])}),
        volumes: json!(secret.map(|name| json!([{"name": "management", "secret": {"secretName": name}}]))),
        annotations: Value::Null,
    }
}

fn aws(fleet: &Fleet, region: &str, options: &Options) -> Instance {
    let cluster = fleet.aws.as_ref().map_or("", |aws| &aws.eks_cluster);
    let discovery = format!("asg:tag={}={},kubernetes.io/cluster/{cluster}", keys::AUTOSCALED, fleet.name);
    Instance {
        name: "cluster-autoscaler-aws".to_owned(),
        arguments: vec!["--cloud-provider=aws".to_owned(), format!("--node-group-auto-discovery={discovery}")],
        container: json!({"env": [{"name": "AWS_REGION", "value": region}]}),
        volumes: Value::Null,
        annotations: json!(options.role.as_ref().map(|arn| json!({"eks.amazonaws.com/role-arn": arn}))),
    }
}

impl Instance {
    fn objects(&self, image: &str, minor: u32) -> Vec<Value> {
        let (name, labels) = (
            &self.name,
            json!({"app.kubernetes.io/name": "cluster-autoscaler", "app.kubernetes.io/instance": self.name}),
        );
        // Two autoscalers in one cluster must share neither.
        let own = [format!("--leader-elect-resource-name={name}"), format!("--status-config-map-name={name}-status")];
        let common = [format!("--namespace={NAMESPACE}"), "--balance-similar-node-groups".to_owned()];
        let mut container = json!({
            "name": "cluster-autoscaler", "image": image, "command": ["/cluster-autoscaler"],
            "args": ([&self.arguments[..], &own, &common].concat()),
            "resources": {"requests": {"cpu": "100m", "memory": "600Mi"}},
            "livenessProbe": {"httpGet": {"path": "/health-check", "port": 8085}},
            "securityContext": {
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
            },
        });
        self.container.as_object().into_iter().flatten().for_each(|(key, value)| container[key] = value.clone());
        let pod = json!({
            "serviceAccountName": name, "priorityClassName": "system-cluster-critical",
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "securityContext": {
                "runAsNonRoot": true, "runAsUser": 65534, "fsGroup": 65534,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container], "volumes": self.volumes,
        });
        let metadata = json!({"name": name, "namespace": NAMESPACE, "annotations": self.annotations});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
            "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template},
        });
        let grants = [
            grant("ClusterRole", name, None, "", cluster_rules(minor)),
            grant("Role", name, Some(NAMESPACE), "", own_rules(name)),
        ];
        std::iter::once(account).chain(grants.into_iter().flatten()).chain([deployment]).map(compact).collect()
    }
}

/// A role, and its binding to a service account.
fn grant(kind: &str, account: &str, namespace: Option<&str>, suffix: &str, rules: Vec<Value>) -> [Value; 2] {
    let name = format!("{account}{suffix}");
    let (version, metadata) = (format!("{RBAC}/v1"), compact(json!({"name": name, "namespace": namespace})));
    let binding = json!({
        "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": NAMESPACE}],
    });
    [json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}), binding]
}

fn rule(group: &str, resources: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": Vec::from_iter(resources.split(' ')), "verbs": verbs})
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
        rule("apps", "daemonsets deployments replicasets statefulsets", &READ),
        rule("batch", "jobs cronjobs", &READ),
        rule("policy", "poddisruptionbudgets", &READ),
        rule("storage.k8s.io", "storageclasses csinodes csidrivers csistoragecapacities", &READ),
    ];
    rules.extend((minor >= 32).then(|| rule("storage.k8s.io", "volumeattachments", &READ)));
    rules.extend((minor >= 34).then(|| rule("resource.k8s.io", "resourceslices resourceclaims deviceclasses", &READ)));
    rules
}

fn own_rules(name: &str) -> Vec<Value> {
    let named = |mut rule: Value, name: String| {
        rule["resourceNames"] = json!([name]);
        rule
    };
    vec![
        rule("", "configmaps", &["create"]),
        named(rule("", "configmaps", &["get", "update", "delete"]), format!("{name}-status")),
        rule("coordination.k8s.io", "leases", &["create"]),
        named(rule("coordination.k8s.io", "leases", &["get", "update"]), name.to_owned()),
    ]
}

/// The provider watches every scalable kind that is served, and does not start if it may not.
fn machine_rules() -> Vec<Value> {
    vec![
        rule(CORE, "machinedeployments machinepools machinesets machines", &["get", "list", "watch", "update"]),
        rule(CORE, "machinedeployments/scale machinepools/scale machinesets/scale", &["get", "update", "patch"]),
        rule(
            INFRASTRUCTURE,
            "awsmachinetemplates awsmachinepools awsmanagedmachinepools tinkerbellmachinetemplates",
            &READ,
        ),
    ]
}
