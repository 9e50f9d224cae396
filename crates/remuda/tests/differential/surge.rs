//! A node's replacement by its like, as a platform's upgrade does it.

use remuda_testbed::object::{self, items};
use remuda_testbed::{Kind, PATIENCE, build, wait_until};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::drain::Roll;

impl Cluster<'_> {
    /// Makes a node a pool of its own, unless a controller would bind pods to it for ever once it is gone.
    pub(crate) fn put_in_pool(&self, node: &str) -> Roll {
        if self
            .controllers
            .iter()
            .any(|controller| controller["spec"]["template"]["spec"]["nodeName"] == node)
        {
            return Roll::Drain;
        }
        let labels = json!({"kubernetes.azure.com/agentpool": "old"});
        self.api
            .patch(Kind::NODE, node, &json!({"metadata": {"labels": labels}}));
        Roll::Upgrade
    }

    pub(crate) fn add_surge_node(&self, like: &str) {
        let (old, name) = (
            self.api.get(Kind::NODE, like).unwrap(),
            format!("{like}-new"),
        );
        let mut node = build::node(&name).cordoned().build();
        node["metadata"]["labels"] = old["metadata"]["labels"].clone();
        node["metadata"]["labels"]["kubernetes.io/hostname"] = name.as_str().into();
        let is_lasting = |taint: &&Value| taint["key"] != "node.kubernetes.io/unschedulable";
        node["spec"]["taints"] = items(&old["spec"]["taints"])
            .iter()
            .filter(is_lasting)
            .cloned()
            .collect();
        for field in ["capacity", "allocatable"] {
            node["status"][field] = old["status"][field].clone();
        }
        let mut drivers = self.api.get(Kind::CSI_NODE, like).unwrap();
        drivers["metadata"] =
            json!({"name": name, "annotations": drivers["metadata"]["annotations"]});
        self.api.create(&drivers);
        // A real node takes its DaemonSets' pods before it is Ready for any other.
        self.api.create(&node);
        self.settle();
        self.api.cordon(&name, false);
        wait_until("the node is open", PATIENCE, || {
            items(&self.api.get(Kind::NODE, &name).unwrap()["spec"]["taints"])
                .iter()
                .all(|taint| is_lasting(&taint))
        });
        self.settle();
        while self.retry_pending() {}
    }

    /// Whether a volume is on the node's own disks.
    pub(crate) fn holds_a_volume(&self, node: &str) -> bool {
        let host = "/spec/nodeAffinity/required/nodeSelectorTerms/0/matchExpressions/0/values/0";
        self.api
            .list(Kind::VOLUME)
            .iter()
            .any(|volume| volume.pointer(host).is_some_and(|name| name == node))
    }

    pub(crate) fn terminate(&self, node: &str) {
        self.api.delete(Kind::NODE, node);
        self.await_silence();
        for pod in self.api.pods_on(node) {
            _ = self.api.send(
                "DELETE",
                &Kind::POD.path(&object::key(&pod)),
                &json!({"gracePeriodSeconds": 0}),
            );
        }
        self.settle();
        while self.retry_pending() {}
    }
}
