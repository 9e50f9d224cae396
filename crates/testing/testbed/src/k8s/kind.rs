//! Kinds of Kubernetes object, and their URL paths.

use serde_json::Value;

/// A kind of object. Fill in the fields for one that has no constant here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

macro_rules! kinds {
    ($($constant:ident $version:literal $name:literal $plural:literal $namespaced:literal;)*) => {
        impl Kind {
            $(#[doc = concat!("`", $name, "` in `", $version, "`.")]
            pub const $constant: Kind = Kind {
                api_version: $version,
                name: $name,
                plural: $plural,
                namespaced: $namespaced,
            };)*
            const ALL: &[Kind] = &[$(Kind::$constant),*];
        }
    };
}

kinds! {
    NODE "v1" "Node" "nodes" false;
    POD "v1" "Pod" "pods" true;
    NAMESPACE "v1" "Namespace" "namespaces" false;
    SERVICE "v1" "Service" "services" true;
    SERVICE_ACCOUNT "v1" "ServiceAccount" "serviceaccounts" true;
    CONFIG_MAP "v1" "ConfigMap" "configmaps" true;
    SECRET "v1" "Secret" "secrets" true;
    EVENT "v1" "Event" "events" true;
    QUOTA "v1" "ResourceQuota" "resourcequotas" true;
    VOLUME "v1" "PersistentVolume" "persistentvolumes" false;
    CLAIM "v1" "PersistentVolumeClaim" "persistentvolumeclaims" true;
    REPLICATION_CONTROLLER "v1" "ReplicationController" "replicationcontrollers" true;
    DEPLOYMENT "apps/v1" "Deployment" "deployments" true;
    REPLICA_SET "apps/v1" "ReplicaSet" "replicasets" true;
    STATEFUL_SET "apps/v1" "StatefulSet" "statefulsets" true;
    DAEMON_SET "apps/v1" "DaemonSet" "daemonsets" true;
    CONTROLLER_REVISION "apps/v1" "ControllerRevision" "controllerrevisions" true;
    JOB "batch/v1" "Job" "jobs" true;
    AUTOSCALER "autoscaling/v2" "HorizontalPodAutoscaler" "horizontalpodautoscalers" true;
    BUDGET "policy/v1" "PodDisruptionBudget" "poddisruptionbudgets" true;
    LEASE "coordination.k8s.io/v1" "Lease" "leases" true;
    ENDPOINT_SLICE "discovery.k8s.io/v1" "EndpointSlice" "endpointslices" true;
    PRIORITY_CLASS "scheduling.k8s.io/v1" "PriorityClass" "priorityclasses" false;
    STORAGE_CLASS "storage.k8s.io/v1" "StorageClass" "storageclasses" false;
    CSI_NODE "storage.k8s.io/v1" "CSINode" "csinodes" false;
    CSI_DRIVER "storage.k8s.io/v1" "CSIDriver" "csidrivers" false;
    VOLUME_ATTACHMENT "storage.k8s.io/v1" "VolumeAttachment" "volumeattachments" false;
    ROLE "rbac.authorization.k8s.io/v1" "Role" "roles" true;
    ROLE_BINDING "rbac.authorization.k8s.io/v1" "RoleBinding" "rolebindings" true;
    CLUSTER_ROLE "rbac.authorization.k8s.io/v1" "ClusterRole" "clusterroles" false;
    CLUSTER_ROLE_BINDING "rbac.authorization.k8s.io/v1" "ClusterRoleBinding"
        "clusterrolebindings" false;
    VALIDATING_WEBHOOK "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration"
        "validatingwebhookconfigurations" false;
    MUTATING_WEBHOOK "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration"
        "mutatingwebhookconfigurations" false;
}

impl Kind {
    /// The kind that an object names.
    #[track_caller]
    pub fn of(object: &Value) -> Kind {
        match Kind::ALL.iter().find(|kind| object["kind"] == kind.name) {
            Some(kind) => *kind,
            None => panic!("unknown kind {}: use Api::send", object["kind"]),
        }
    }

    /// The path of a collection: in one namespace, or with `None` in all.
    pub fn collection(self, namespace: Option<&str>) -> String {
        let root = if self.api_version == "v1" {
            "api"
        } else {
            "apis"
        };
        let version = self.api_version;
        let plural = self.plural;
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
            None => format!("/{root}/{version}/{plural}"),
        }
    }

    /// The path of the object `namespace/name`, or of `name` in `default`.
    pub fn path(self, key: &str) -> String {
        let (namespace, name) = key.split_once('/').unwrap_or(("default", key));
        format!("{}/{name}", self.collection(Some(namespace)))
    }
}
