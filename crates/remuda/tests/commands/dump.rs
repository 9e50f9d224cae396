//! Small clusters, written as `cluster.json`.

use remuda_testbed::build::{self, NodeBuilder, WorkloadBuilder};
use remuda_testbed::object::{self, items, text};
use serde_json::{Value, json};

use crate::desk::{Desk, Output};

#[derive(Clone)]
pub(crate) struct Dump(pub Vec<Value>);

/// A time on the day of the dump.
pub(crate) fn at(clock: &str) -> String {
    format!("2026-12-01T{clock}Z")
}

impl Dump {
    /// The nodes `n0`, `n1` and so on.
    pub(crate) fn of(count: usize, shape: impl Fn(NodeBuilder) -> NodeBuilder) -> Dump {
        let node = |index| {
            let mut node = shape(build::node(&format!("n{index}"))).build();
            node["status"]["conditions"] =
                json!([{"type": "Ready", "status": "True", "lastTransitionTime": at("08:00:00")}]);
            node
        };
        // A budget that selects nothing shows that budgets were listed.
        Dump((0..count).map(node).collect()).with(build::budget("none").max_unavailable(1).build())
    }

    pub(crate) fn plain(count: usize) -> Dump {
        Dump::of(count, |node| node)
    }

    pub(crate) fn with(mut self, object: Value) -> Dump {
        self.0.push(object);
        self
    }

    /// Adds a Deployment or a StatefulSet with a pod on each of these nodes, `NAME-0` first. Each took 10 s to start.
    pub(crate) fn running(mut self, workload: WorkloadBuilder, nodes: &[usize]) -> Dump {
        let mut workload = workload.spec("replicas", nodes.len().into()).build();
        let name = object::name(&workload).to_owned();
        workload["metadata"]["uid"] = name.as_str().into();
        let mut controller = workload.clone();
        if workload["kind"] == "Deployment" {
            controller["kind"] = "ReplicaSet".into();
            controller["metadata"]["ownerReferences"] = owned_by("apps/v1", "Deployment", &name);
            for field in ["name", "uid"] {
                controller["metadata"][field] = format!("{name}-abc").into();
            }
            self.0.push(controller.clone());
        }
        for (index, node) in nodes.iter().enumerate() {
            let mut pod = workload["spec"]["template"].clone();
            (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
            let metadata = &mut pod["metadata"];
            metadata["namespace"] = workload["metadata"]["namespace"].clone();
            (metadata["name"], metadata["uid"]) = (
                format!("{name}-{index}").into(),
                format!("pod-{name}-{index}").into(),
            );
            metadata["ownerReferences"] = owned_by(
                "apps/v1",
                text(&controller["kind"]),
                object::name(&controller),
            );
            metadata["creationTimestamp"] = at("09:00:00").into();
            pod["spec"]["nodeName"] = format!("n{node}").into();
            pod["status"] = json!({"phase": "Running", "conditions": [
                {"type": "Ready", "status": "True", "lastTransitionTime": at("09:00:10")},
                {"type": "PodScheduled", "status": "True", "lastTransitionTime": at("09:00:00")},
            ]});
            self.0.push(pod);
        }
        self.with(workload)
    }

    /// Changes each object of this name.
    pub(crate) fn edit(mut self, name: &str, change: impl Fn(&mut Value)) -> Dump {
        assert!(
            self.0.iter().any(|object| object::name(object) == name),
            "no {name}"
        );
        self.0
            .iter_mut()
            .filter(|object| object::name(object) == name)
            .for_each(change);
        self
    }

    /// Makes a pod one that has long been unready.
    pub(crate) fn sick(self, pod: &str) -> Dump {
        self.edit(pod, |pod| {
            pod["status"]["conditions"][0]["status"] = "False".into();
            let waiting = json!({"waiting": {"reason": "CrashLoopBackOff"}});
            pod["status"]["containerStatuses"] =
                json!([{"name": "app", "restartCount": 9, "state": waiting}]);
        })
    }

    /// Adds a webhook on `pods/eviction`.
    pub(crate) fn watched_by(self, name: &str) -> Dump {
        let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"]});
        self.with(json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": name},
            "webhooks": [{"name": name, "failurePolicy": "Ignore", "clientConfig": {"url": "https://hook.invalid"}, "rules": [rule]}],
        }))
    }

    pub(crate) fn desk(&self) -> Desk {
        let desk = Desk::empty();
        desk.write(
            "cluster.json",
            &json!({"apiVersion": "v1", "kind": "List", "items": self.0}).to_string(),
        );
        desk
    }

    pub(crate) fn run(&self, arguments: &str) -> Output {
        self.desk()
            .run(&format!("{arguments} --snapshot cluster.json"))
    }

    /// The reasons of what blocks in `check`, each once.
    #[track_caller]
    pub(crate) fn blocked_by(&self, arguments: &str) -> Vec<String> {
        let output = self.run(&format!("check -o json {arguments}"));
        assert!([0, 3].contains(&output.code), "{}", output.err);
        let found = reasons(&output.json(), "blockers");
        assert_eq!(output.code == 0, found.is_empty());
        found
    }
}

pub(crate) fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true}])
}

/// The `blockers` or the `warnings` of all nodes in a check.
pub(crate) fn findings<'a>(check: &'a Value, list: &str) -> Vec<&'a Value> {
    items(&check["nodes"])
        .iter()
        .flat_map(|node| items(&node[list]))
        .collect()
}

/// Their reasons, each once.
pub(crate) fn reasons(check: &Value, list: &str) -> Vec<String> {
    let all = findings(check, list)
        .into_iter()
        .map(|found| text(&found["reason"]).to_owned());
    Vec::from_iter(std::collections::BTreeSet::from_iter(all))
}
