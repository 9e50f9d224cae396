//! What is going on in a cluster as it is dumped: a pod is terminating, or a quota is full.

use fastrand::Rng;
use remuda_testbed::object::{self, is_deleting, node_of};
use remuda_testbed::{Kind, annotation};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::settle::{is_active, is_owned_by};
use crate::workloads::pick;

/// The quota's name. It is in the namespace `default`, and counts pods.
pub(crate) const QUOTA: &str = "pods";

/// Whether a pod is terminating, and stays so until [`Cluster::let_pods_go`].
pub(crate) fn lingers(pod: &Value) -> bool {
    is_deleting(pod) && object::annotation(pod, annotation::NEVER_TERMINATE).is_some()
}

/// How many pods the quota counts.
pub(crate) fn counted(pods: &[Value]) -> usize {
    let counts = |pod: &&Value| {
        object::namespace(pod) == Some("default") && (is_active(pod) || is_deleting(pod))
    };
    pods.iter().filter(counts).count()
}

impl Cluster<'_> {
    /// Deletes a pod that is slow to stop. Returns whether there was one.
    pub(crate) fn start_terminating(&self, rng: &mut Rng) -> bool {
        let mut pods = self.api.list(Kind::POD);
        pods.retain(|pod| {
            node_of(pod).is_some()
                && (is_owned_by(pod, "ReplicaSet") || is_owned_by(pod, "StatefulSet"))
        });
        let Some(key) = rng.choice(&pods).map(object::key) else {
            return false;
        };
        let slow = json!({"metadata": {"annotations": {annotation::NEVER_TERMINATE: ""}}});
        self.api.patch(Kind::POD, &key, &slow);
        self.api
            .send(
                "DELETE",
                &Kind::POD.path(&key),
                &json!({"gracePeriodSeconds": 120}),
            )
            .unwrap();
        self.settle();
        true
    }

    pub(crate) fn let_pods_go(&self) {
        let patch = json!({"metadata": {"annotations": {annotation::NEVER_TERMINATE: null}}});
        for pod in self.api.list(Kind::POD).iter().filter(|pod| lingers(pod)) {
            self.api.patch(Kind::POD, &object::key(pod), &patch);
        }
    }

    /// Sets a quota that is nearly full, full or exceeded. Returns whether it did.
    pub(crate) fn ration(&self, rng: &mut Rng) -> bool {
        let pods = self.api.list(Kind::POD);
        // The drain has such pods made anew, which would free the quota.
        if pods.iter().any(|pod| node_of(pod).is_none()) {
            return false;
        }
        let most = counted(&pods).saturating_add_signed(pick(rng, &[-2, -1, 0, 0, 1]));
        let spec = json!({"hard": {"pods": most.to_string()}});
        self.api
            .create(&json!({"kind": "ResourceQuota", "metadata": {"name": QUOTA}, "spec": spec}));
        self.settle();
        true
    }
}
