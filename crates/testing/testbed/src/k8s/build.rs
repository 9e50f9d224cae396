//! Builders for common objects. Each ends in `build()`, which gives JSON to edit or create.

use serde_json::{Value, json};

use super::object::now;

/// A Ready Linux node with room for 4 CPUs, 16 GiB and 110 pods.
pub fn node(name: &str) -> NodeBuilder {
    let room = json!({"cpu": "4", "memory": "16Gi", "ephemeral-storage": "80Gi", "pods": "110"});
    NodeBuilder(json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
        }},
        "spec": {},
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [ready_condition("True")],
            "nodeInfo": {"kubeletVersion": "v1.34.0", "operatingSystem": "linux", "architecture": "amd64"},
        },
    }))
}

pub(crate) fn ready_condition(status: &str) -> Value {
    let reason = match status {
        "True" => "KubeletReady",
        "False" => "KubeletNotReady",
        _ => "NodeStatusUnknown",
    };
    let now = now();
    json!({"type": "Ready", "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now})
}

/// See [`node`].
#[derive(Clone, Debug)]
pub struct NodeBuilder(Value);

impl NodeBuilder {
    /// Sets a label.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    /// Sets the zone label.
    pub fn zone(self, zone: &str) -> Self {
        self.label("topology.kubernetes.io/zone", zone)
    }

    /// Adds a taint, written `key=value:Effect` or `key:Effect`.
    pub fn taint(mut self, taint: &str) -> Self {
        let (pair, effect) = taint.rsplit_once(':').unwrap_or((taint, ""));
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        push(
            &mut self.0["spec"]["taints"],
            json!({"key": key, "value": value, "effect": effect}),
        );
        self
    }

    /// Sets the capacity and the allocatable amount of a resource.
    pub fn allocatable(mut self, resource: &str, quantity: &str) -> Self {
        for field in ["capacity", "allocatable"] {
            self.0["status"][field][resource] = quantity.into();
        }
        self
    }

    /// Sets `spec.providerID`.
    pub fn provider_id(mut self, id: &str) -> Self {
        self.0["spec"]["providerID"] = id.into();
        self
    }

    /// Makes the node start cordoned.
    pub fn cordoned(mut self) -> Self {
        self.0["spec"]["unschedulable"] = true.into();
        self
    }

    /// The Node.
    pub fn build(self) -> Value {
        self.0
    }
}

/// A Deployment whose pods carry `app=NAME` and ask for 100m of CPU and 64 MiB.
pub fn deployment(name: &str, replicas: u32) -> WorkloadBuilder {
    workload("Deployment", name).spec("replicas", replicas.into())
}

/// A StatefulSet, with pods as for [`deployment`].
pub fn stateful_set(name: &str, replicas: u32) -> WorkloadBuilder {
    workload("StatefulSet", name)
        .spec("replicas", replicas.into())
        .spec("serviceName", name.into())
}

/// A DaemonSet, with pods as for [`deployment`].
pub fn daemon_set(name: &str) -> WorkloadBuilder {
    workload("DaemonSet", name)
}

/// One such pod, with no owner.
pub fn pod(name: &str) -> WorkloadBuilder {
    workload("Pod", name)
}

fn workload(kind: &'static str, name: &str) -> WorkloadBuilder {
    let requests = json!({"cpu": "100m", "memory": "64Mi"});
    WorkloadBuilder {
        kind,
        metadata: json!({"name": name, "namespace": "default"}),
        spec: json!({"selector": {"matchLabels": {"app": name}}}),
        pod: json!({
            "metadata": {"labels": {"app": name}},
            "spec": {"containers": [{"name": "app", "image": "app:1", "resources": {"requests": requests}}]},
        }),
    }
}

/// See [`deployment`], [`stateful_set`], [`daemon_set`] and [`pod`].
#[derive(Clone, Debug)]
pub struct WorkloadBuilder {
    kind: &'static str,
    metadata: Value,
    spec: Value,
    pod: Value,
}

impl WorkloadBuilder {
    /// Puts it in another namespace than `default`.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.metadata["namespace"] = namespace.into();
        self
    }

    /// Sets a label on the pods.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.pod["metadata"]["labels"][key] = value.into();
        self
    }

    /// Sets an annotation on the pods, such as one of [`crate::annotation`].
    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.pod["metadata"]["annotations"][key] = value.into();
        self
    }

    /// Sets what each pod asks for of a resource.
    pub fn request(mut self, resource: &str, quantity: &str) -> Self {
        let resources = &mut self.pod["spec"]["containers"][0]["resources"];
        resources["requests"][resource] = quantity.into();
        // An extended resource needs a limit equal to its request.
        if resource.contains('/') {
            resources["limits"][resource] = quantity.into();
        }
        self
    }

    /// Adds to the pods' node selector.
    pub fn node_selector(mut self, key: &str, value: &str) -> Self {
        self.pod["spec"]["nodeSelector"][key] = value.into();
        self
    }

    /// Tolerates each taint with this key, or with "" all taints.
    pub fn tolerate(mut self, key: &str) -> Self {
        push(
            &mut self.pod["spec"]["tolerations"],
            json!({"key": key, "operator": "Exists"}),
        );
        self
    }

    /// Binds the pods to a node, past the scheduler.
    pub fn on_node(self, node: &str) -> Self {
        self.pod_spec("nodeName", node.into())
    }

    /// Sets any field of the pods' spec.
    pub fn pod_spec(mut self, field: &str, value: Value) -> Self {
        self.pod["spec"][field] = value;
        self
    }

    /// Sets any field of the controller's spec.
    pub fn spec(mut self, field: &str, value: Value) -> Self {
        self.spec[field] = value;
        self
    }

    /// The object.
    pub fn build(self) -> Value {
        let Self {
            kind,
            metadata,
            mut spec,
            mut pod,
        } = self;
        if kind == "Pod" {
            pod["apiVersion"] = "v1".into();
            pod["kind"] = kind.into();
            for field in ["name", "namespace"] {
                pod["metadata"][field] = metadata[field].clone();
            }
            return pod;
        }
        spec["template"] = pod;
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec})
    }
}

/// A PodDisruptionBudget for the pods that carry `app=NAME`.
pub fn budget(name: &str) -> BudgetBuilder {
    BudgetBuilder(json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": name}}},
    }))
}

/// See [`budget`].
#[derive(Clone, Debug)]
pub struct BudgetBuilder(Value);

impl BudgetBuilder {
    /// Puts it in another namespace than `default`.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.0["metadata"]["namespace"] = namespace.into();
        self
    }

    /// A count, or a percentage such as `"25%"`.
    pub fn max_unavailable(self, amount: impl Into<Value>) -> Self {
        self.spec("maxUnavailable", amount.into())
    }

    /// A count, or a percentage such as `"75%"`.
    pub fn min_available(self, amount: impl Into<Value>) -> Self {
        self.spec("minAvailable", amount.into())
    }

    /// Selects by this one label instead.
    pub fn selecting(self, key: &str, value: &str) -> Self {
        self.spec("selector", json!({"matchLabels": {key: value}}))
    }

    /// Sets any field of the spec.
    pub fn spec(mut self, field: &str, value: Value) -> Self {
        self.0["spec"][field] = value;
        self
    }

    /// The PodDisruptionBudget.
    pub fn build(self) -> Value {
        self.0
    }
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}
