//! The shared control plane, and steps that many tests take.

use std::fs;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use remuda_engine::{Cluster, Fault};
use remuda_k8s::{Connection, LiveCluster, OpenError};
use remuda_model::api::{Actor, Node, NodeEdit, Pod, Stage};
use remuda_model::state::ClusterState;
use remuda_model::step::{ClusterStep, Eviction};
use remuda_model::time::Time;
use remuda_testbed::{Api, ControlPlane, Kubelet, KubeletOptions, PATIENCE, object, wait_until};
use serde_json::{Value, json};

pub(crate) struct Bed {
    _kubelet: Kubelet,
    pub plane: ControlPlane,
}

/// The control plane that another test is using, or a new one. It ends with its last user.
pub(crate) fn bed() -> Arc<Bed> {
    static SHARED: Mutex<Weak<Bed>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    shared.upgrade().unwrap_or_else(|| {
        let plane = ControlPlane::start();
        let bed = Arc::new(Bed {
            _kubelet: plane.kubelet(KubeletOptions::default()),
            plane,
        });
        *shared = Arc::downgrade(&bed);
        bed
    })
}

impl Bed {
    pub(crate) fn api(&self) -> &Api {
        self.plane.api()
    }

    pub(crate) fn connect(&self) -> Connection {
        self.open(|_, _| {}).unwrap()
    }

    pub(crate) fn connect_as(&self, name: &str) -> Connection {
        self.open(|_, user| user["as"] = name.into()).unwrap()
    }

    pub(crate) fn connect_at(&self, url: &str) -> Connection {
        self.open(|cluster, _| cluster["server"] = url.into())
            .unwrap()
    }

    /// Opens the admin's kubeconfig, after a change to its cluster and user.
    pub(crate) fn open(
        &self,
        change: impl FnOnce(&mut Value, &mut Value),
    ) -> Result<Connection, OpenError> {
        let mut config: Value =
            serde_json::from_slice(&fs::read(self.plane.kubeconfig()).unwrap()).unwrap();
        let mut cluster = config["clusters"][0]["cluster"].take();
        let mut user = config["users"][0]["user"].take();
        change(&mut cluster, &mut user);
        open(cluster, user)
    }

    /// Lets a user apply verbs to resources of any group.
    pub(crate) fn grant(&self, user: &str, verbs: &[&str], resources: &[&str]) {
        let group = "rbac.authorization.k8s.io";
        let role = self.api().create(&json!({
            "kind": "ClusterRole", "metadata": {"generateName": "test-"},
            "rules": [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}],
        }));
        self.api().create(&json!({
            "kind": "ClusterRoleBinding", "metadata": {"name": object::name(&role)},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": object::name(&role)},
            "subjects": [{"apiGroup": group, "kind": "User", "name": user}],
        }));
        self.wait_until_allowed(user, json!({"verb": verbs[0], "resource": resources[0]}));
    }

    pub(crate) fn wait_until_allowed(&self, user: &str, attributes: Value) {
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        let ask = || {
            self.api().send(
                "POST",
                "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                &review,
            )
        };
        wait_until("the grant holds", PATIENCE, || {
            ask().unwrap()["status"]["allowed"] == true
        });
    }
}

pub(crate) fn open(cluster: Value, user: Value) -> Result<Connection, OpenError> {
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    Connection::open(Some(file.path()), None)
}

/// Refreshes until the state can be trusted and the condition holds.
#[track_caller]
pub(crate) fn see(
    live: &mut LiveCluster,
    description: &str,
    holds: impl Fn(&ClusterState) -> bool,
) {
    wait_until(description, PATIENCE, || {
        live.wait(live.now() + PATIENCE);
        live.refresh().is_ok() && holds(live.state())
    });
}

pub(crate) fn take(live: &mut LiveCluster, step: ClusterStep) -> Result<(), Fault> {
    live.perform(&[step]).remove(0)
}

pub(crate) fn node<'a>(state: &'a ClusterState, name: &str) -> Option<&'a Node> {
    state.node_named(name).map(|(_, node)| node)
}

pub(crate) fn pod<'a>(state: &'a ClusterState, pod: &Value) -> Option<&'a Pod> {
    Some(&state.pod(state.pod_id(object::uid(pod))?)?.pod)
}

pub(crate) fn edit(node: &Value, edits: &[NodeEdit]) -> ClusterStep {
    ClusterStep::EditNode {
        name: object::name(node).into(),
        uid: object::uid(node).into(),
        edits: edits.to_vec(),
    }
}

pub(crate) fn draining() -> NodeEdit {
    NodeEdit::Enter {
        actor: Actor::Drain,
        stage: Stage::Draining,
        at: Time(1),
    }
}

pub(crate) fn eviction(pod: &Value) -> Eviction {
    Eviction {
        namespace: object::namespace(pod).unwrap().into(),
        name: object::name(pod).into(),
        uid: object::uid(pod).into(),
        node: object::node_of(pod).unwrap_or_default().into(),
        grace_period: None,
        bypass_budgets: false,
        only_if_refused: false,
    }
}
