//! A control plane that real nodes can join.

use std::net::Ipv4Addr;

use super::instances::Instances;
use super::node::{Boot, Node, Starter};
use crate::rerun::{end_with_starter, is_isolated};
use crate::{Api, Aws, ControlPlane, Instance};

/// As in `isolate.sh`.
const BRIDGE: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 1);

/// A control plane, and one tainted node named `control-plane`. That node shares the network of this process, which
/// so reaches Services through its kube-proxy.
pub struct Cluster {
    // Declared before `plane`, so that it ends before its files go.
    _own_node: Node,
    starter: Starter,
    pub plane: ControlPlane,
}

impl Cluster {
    /// Only for [an isolated process](super::rerun_isolated), and once in each.
    pub fn start() -> Self {
        assert!(
            is_isolated(),
            "real nodes run only in namespaces of their own: use kubelets::test"
        );
        end_with_starter();
        let plane = ControlPlane::start_for_real_nodes(BRIDGE);
        let starter = Starter::new(&plane);
        let taint = "--register-with-taints=node-role.kubernetes.io/control-plane=:NoSchedule";
        let boot = Boot {
            name: "control-plane".into(),
            kubelet_flags: vec![taint.into()],
            has_volume_driver: false,
        };
        let mut own_node = starter.start(boot);
        own_node.wait_until_ready(plane.api());
        Self {
            _own_node: own_node,
            starter,
            plane,
        }
    }

    /// A client with all rights.
    pub fn api(&self) -> &Api {
        self.plane.api()
    }

    /// Starts nodes, and returns once they take pods.
    #[must_use = "the nodes end when they are dropped"]
    pub fn add_nodes(&self, names: &[&str]) -> Vec<Node> {
        let boot = |name: &&str| Boot {
            name: name.to_string(),
            kubelet_flags: Vec::new(),
            has_volume_driver: true,
        };
        let mut nodes: Vec<_> = names
            .iter()
            .map(|name| self.starter.start(boot(name)))
            .collect();
        nodes
            .iter_mut()
            .for_each(|node| node.wait_until_ready(self.api()));
        nodes
    }

    /// Runs a node for each of moto's instances, until the result is dropped.
    pub fn boot_instances(&self, aws: &Aws, has_volume_driver: fn(&Instance) -> bool) -> Instances {
        Instances::start(aws, self.starter.clone(), has_volume_driver)
    }
}
