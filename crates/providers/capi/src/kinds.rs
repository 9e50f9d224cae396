//! The kinds that this crate knows by name, and where they refer to each other.

use remuda_engine::ObjectKind;
use serde_json::{Value, json};

use crate::json::{kind_of, name};

type Kind = ObjectKind<'static>;

/// The API group of Cluster API's own kinds.
pub const CORE: &str = "cluster.x-k8s.io";
/// That of the providers' machines and pools.
pub const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
/// That of the configs that become user data.
pub const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io";

pub(crate) const CLUSTER: Kind = Kind::new(CORE, "Cluster");
pub(crate) const CLUSTER_CLASS: Kind = Kind::new(CORE, "ClusterClass");
pub(crate) const MACHINE: Kind = Kind::new(CORE, "Machine");
pub(crate) const MACHINE_SET: Kind = Kind::new(CORE, "MachineSet");
pub(crate) const MACHINE_DEPLOYMENT: Kind = Kind::new(CORE, "MachineDeployment");
pub(crate) const MACHINE_POOL: Kind = Kind::new(CORE, "MachinePool");
pub(crate) const KUBEADM_CONTROL_PLANE: Kind =
    Kind::new("controlplane.cluster.x-k8s.io", "KubeadmControlPlane");
pub(crate) const ETCD_CLUSTER: Kind = Kind::new("etcdcluster.cluster.x-k8s.io", "EtcdadmCluster");
pub(crate) const MANAGED_POOL: Kind = Kind::new(INFRASTRUCTURE, "AWSManagedMachinePool");
pub(crate) const SCALING_POOL: Kind = Kind::new(INFRASTRUCTURE, "AWSMachinePool");
pub(crate) const AWS_TEMPLATE: Kind = Kind::new(INFRASTRUCTURE, "AWSMachineTemplate");
pub(crate) const METAL_TEMPLATE: Kind = Kind::new(INFRASTRUCTURE, "TinkerbellMachineTemplate");
pub(crate) const EKS_CONFIG: Kind = Kind::new(BOOTSTRAP, "EKSConfig");
pub(crate) const EKS_CONFIG_TEMPLATE: Kind = Kind::new(BOOTSTRAP, "EKSConfigTemplate");
pub(crate) const NODEADM_CONFIG: Kind = Kind::new(BOOTSTRAP, "NodeadmConfig");
pub(crate) const NODEADM_CONFIG_TEMPLATE: Kind = Kind::new(BOOTSTRAP, "NodeadmConfigTemplate");
pub(crate) const KUBEADM_CONFIG_TEMPLATE: Kind = Kind::new(BOOTSTRAP, "KubeadmConfigTemplate");
pub(crate) const HARDWARE: Kind = Kind::new("tinkerbell.org", "Hardware");
pub(crate) const KEOS_CLUSTER: Kind = Kind::new("installer.stratio.com", "KeosCluster");
pub(crate) const ANYWHERE_CLUSTER: Kind = Kind::new("anywhere.eks.amazonaws.com", "Cluster");
pub(crate) const HELM_RELEASE: Kind = Kind::new("helm.toolkit.fluxcd.io", "HelmRelease");
pub(crate) const DEPLOYMENT: Kind = Kind::new("apps", "Deployment");
pub(crate) const SERVICE: Kind = Kind::new("", "Service");
pub(crate) const CONFIG_MAP: Kind = Kind::new("", "ConfigMap");

/// A version of Cluster API's own kinds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CoreVersion {
    V1Beta1,
    V1Beta2,
}

impl CoreVersion {
    /// The version of this name.
    pub fn named(name: &str) -> Option<CoreVersion> {
        [CoreVersion::V1Beta1, CoreVersion::V1Beta2]
            .into_iter()
            .find(|version| version.name() == name)
    }

    /// Such as `v1beta2`.
    pub fn name(self) -> &'static str {
        match self {
            CoreVersion::V1Beta1 => "v1beta1",
            CoreVersion::V1Beta2 => "v1beta2",
        }
    }

    pub(crate) fn reference(self, object: &Value) -> Value {
        match self {
            CoreVersion::V1Beta1 => {
                json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": name(object)})
            }
            CoreVersion::V1Beta2 => {
                json!({"apiGroup": kind_of(object).group, "kind": object["kind"], "name": name(object)})
            }
        }
    }
}

/// What a reference in a machine's owner is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RefRole {
    Infrastructure,
    Bootstrap,
}

impl RefRole {
    pub(crate) const ALL: [RefRole; 2] = [RefRole::Infrastructure, RefRole::Bootstrap];

    /// Where an owner or a Machine has this reference, as a JSON pointer, and the reference.
    pub(crate) fn find(self, holder: &Value) -> Option<(&'static str, &Value)> {
        let places: &[&str] = match self {
            RefRole::Infrastructure => &[
                "/spec/template/spec/infrastructureRef",
                "/spec/machineTemplate/infrastructureRef",
                "/spec/machineTemplate/spec/infrastructureRef",
                "/spec/infrastructureRef",
            ],
            RefRole::Bootstrap => &[
                "/spec/template/spec/bootstrap/configRef",
                "/spec/bootstrap/configRef",
            ],
        };
        places.iter().find_map(|place| {
            Some((
                *place,
                holder.pointer(place).filter(|object| object.is_object())?,
            ))
        })
    }

    /// The reference, or null.
    pub(crate) fn of(self, holder: &Value) -> &Value {
        self.find(holder)
            .map_or(&Value::Null, |(_, reference)| reference)
    }
}
