//! A Kubernetes Node.

use std::sync::Arc;

use super::{Labels, Managed, Marks, MovedPod, Resources, Taint, label_in};
use crate::names;
use crate::time::Time;

/// The node's `Ready` condition.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    #[default]
    NotReady,
    /// `Unknown`: the kubelet has stopped reporting.
    Unreachable,
}

/// A node, with remuda's own annotations parsed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub uid: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
    pub provider_id: Option<String>,
    pub allocatable: Resources,
    pub readiness: Readiness,
    /// When the `Ready` condition last changed.
    pub readiness_since: Option<Time>,
    pub created: Option<Time>,
    pub kubelet_version: Option<String>,
    /// Such as `Bottlerocket OS 1.50.0 (aws-k8s-1.34)`.
    pub os_image: Option<String>,
    /// The names in `status.volumesAttached`.
    pub volumes_attached: Vec<String>,
    /// Whether Cluster Autoscaler's `scale-down-disabled` annotation is `true`.
    pub scale_down_disabled: bool,
    /// The MachineSet or control plane that Cluster API says it belongs to.
    pub machine_owner: Option<String>,
    /// Karpenter leaves it alone.
    pub do_not_disrupt: bool,
    /// A roll has set that.
    pub is_held: bool,
    /// It changes whenever the machine starts.
    pub boot_id: Option<String>,
    pub marks: Option<Marks>,
    pub managed: Option<Managed>,
    /// The pods that remuda moves off it. Others than the run that noted them heed them too.
    pub moved: Arc<[MovedPod]>,
    /// A newer release wrote those notes, so they may say less than its annotations do.
    pub has_newer_notes: bool,
}

impl Node {
    /// A label's value.
    pub fn label(&self, key: &str) -> Option<&str> {
        label_in(&self.labels, key)
    }

    /// Whether the `Ready` condition is true.
    pub fn is_ready(&self) -> bool {
        self.readiness == Readiness::Ready
    }

    /// The node's zone, from its labels.
    pub fn zone(&self) -> Option<&str> {
        self.label(names::ZONE)
            .or_else(|| self.label(names::LEGACY_ZONE))
    }

    /// See [`machine_id`].
    pub fn machine_id(&self) -> Option<&str> {
        machine_id(self.provider_id.as_deref()?)
    }

    /// The kubelet's minor version, such as `1.34`.
    pub fn minor_version(&self) -> Option<String> {
        let mut parts = self
            .kubelet_version
            .as_deref()?
            .trim_start_matches('v')
            .split('.');
        Some(format!("{}.{}", parts.next()?, parts.next()?))
    }

    /// Whether the node carries the label that takes it out of load balancers.
    pub fn is_out_of_load_balancers(&self) -> bool {
        self.label(names::EXCLUDE_FROM_LOAD_BALANCERS).is_some()
    }

    pub fn is_control_plane(&self) -> bool {
        let has_role = |role: &&str| {
            self.label(&format!("node-role.kubernetes.io/{role}"))
                .is_some()
        };
        ["control-plane", "controlplane", "master", "etcd"]
            .iter()
            .any(has_role)
    }

    /// What manages this node in a way that `replaces` must never override.
    pub fn untouchable_as(&self) -> Option<&'static str> {
        self.labels
            .iter()
            .rev()
            .find_map(|(key, value)| match key.as_str() {
                "node-role.kubernetes.io/control-plane" | "node-role.kubernetes.io/master" => {
                    Some("control plane")
                }
                "karpenter.sh/nodepool" | "karpenter.sh/provisioner-name" => Some("Karpenter"),
                "eks.amazonaws.com/compute-type" if value == "fargate" => Some("Fargate"),
                _ => None,
            })
    }
}

/// Under these schemes, format 1 stores a machine by the last segment of its providerID, which is unique there.
const SHORTENED_SCHEMES: [&str; 3] = ["aws://", "tinkerbell://", "simulated://"];

/// The id of the machine behind a providerID. That is the whole providerID, as its end need not be unique: each Azure
/// scale set has a machine `0`.
pub fn machine_id(provider_id: &str) -> Option<&str> {
    let is_shortened = SHORTENED_SCHEMES
        .iter()
        .any(|scheme| provider_id.starts_with(scheme));
    let id = if is_shortened {
        provider_id.rsplit('/').next()?
    } else {
        provider_id
    };
    Some(id).filter(|id| !id.is_empty())
}

#[cfg(test)]
mod tests {
    use super::machine_id;

    #[test]
    fn only_ids_that_format_1_stores_are_shortened() {
        let stored = [
            "aws:///eu-west-1a/i-0a",
            "tinkerbell://tink/rack1",
            "simulated:///a",
        ];
        assert_eq!(
            stored.map(machine_id),
            [Some("i-0a"), Some("rack1"), Some("a")]
        );
        for whole in [
            "azure:///virtualMachineScaleSets/a/virtualMachines/0",
            "gce://shop/europe-west1-b/web",
        ] {
            assert_eq!(machine_id(whole), Some(whole));
        }
        assert_eq!(["", "aws:///eu-west-1a/"].map(machine_id), [None; 2]);
    }
}
